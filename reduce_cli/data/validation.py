"""`--validation`: rows that are set aside before anything is learned."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from reduce_cli.config import Settings
from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.data.folds import convert_to_times
from reduce_cli.data.loading import validate_column_flags
from reduce_cli.data.target import has_class_like_values, is_labelled
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.metadata import RunMetadata

VALIDATION_FRACTION = 0.15
CHUNK_ROW_COUNT = 2**20  # few enough to sort in little memory
# `verify` recognises the validation rows of stored files by drawing them again, so this never changes.
_SEED_STREAM = 9


def split_validation_rows(source: Source, settings: Settings) -> tuple[Source, Source]:
    """Split `source` into the rows to reduce and the validation rows.

    Those are whole groups, the latest rows, or a fraction of each stratum of the first target.
    """
    validate_column_flags(source.schema.names, settings)
    if source.reference_rows is not None:
        raise InputError("Earlier stages have seen these rows already; give --validation to the first stage.")
    target = settings.targets[0]
    has_label = np.concatenate([is_labelled(column) for column in _iter_chunks(source, target)])
    rng = np.random.default_rng([settings.seed, _SEED_STREAM])
    if settings.group:
        column = source.read_table([settings.group])[settings.group]
        groups = find_distinct_values(column)
        is_validation_group = rng.permutation(max(len(groups), 1)) < np.ceil(
            VALIDATION_FRACTION * len(groups)
        )
        is_validation = is_validation_group[np.nan_to_num(encode_categories(column, groups)).astype(np.intp)]
    elif settings.time:
        times = convert_to_times(source.read_table([settings.time])[settings.time], settings.time)
        is_validation = times >= np.nanquantile(times, 1 - VALIDATION_FRACTION, method="higher")
    else:
        is_validation = np.zeros(source.row_count, dtype=bool)
        columns = (column.filter(is_labelled(column)) for column in _iter_chunks(source, target))
        is_validation[has_label] = np.concatenate(
            [_sample_strata(column, settings, rng) for column in columns]
        )
    is_validation &= has_label

    def filter_rows(is_selected: np.ndarray) -> Source:
        tables = (
            table.filter(is_selected[partition.start_index : partition.start_index + partition.row_count])
            for partition, table in zip(source.partitions, source.iter_tables(), strict=True)
        )
        return Source.from_tables(source.schema, tables)

    metadata = source.metadata or RunMetadata()
    metadata = metadata.replace(
        rows_in=metadata.rows_in or source.row_count,
        columns_in=metadata.columns_in or len(source.schema),
        rows_left_out={**(metadata.rows_left_out or {}), "validation": int(is_validation.sum())},
    )
    remaining = replace(source, partitions=filter_rows(~is_validation).partitions, metadata=metadata)
    return remaining, filter_rows(is_validation)


def _iter_chunks(source: Source, name: str) -> Iterator[pa.ChunkedArray]:
    """Yield the column `name` in chunks that do not depend on how `source` is partitioned."""
    pending = source.read_head(0, [name])
    for table in source.iter_tables([name]):
        pending = pa.concat_tables([pending, table])
        while pending.num_rows > CHUNK_ROW_COUNT:
            yield pending[name][:CHUNK_ROW_COUNT]
            pending = pending[CHUNK_ROW_COUNT:]
    yield pending[name]


def _sample_strata(column: pa.ChunkedArray, settings: Settings, rng: np.random.Generator) -> np.ndarray:
    """Mark a systematic sample in the order of the target `column`. The first row of a class is spared."""
    task = settings.get_task(settings.targets[0])
    is_classification = task == "classification" if task else has_class_like_values(column)
    keys = (
        encode_categories(column, find_distinct_values(column))
        if is_classification
        else convert_to_numbers(column)
    )
    order = rng.permutation(len(keys))
    order = order[np.argsort(keys[order], kind="stable")]
    is_drawn = np.diff(np.floor(np.arange(len(keys) + 1) * VALIDATION_FRACTION + rng.random())) > 0
    if is_classification:
        is_drawn &= np.diff(keys[order], prepend=-1) == 0
    is_validation = np.zeros(len(keys), dtype=bool)
    is_validation[order[is_drawn]] = True
    return is_validation
