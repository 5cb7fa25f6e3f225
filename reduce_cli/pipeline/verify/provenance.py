"""Shows that a reduced file came from the original, and finds the original row behind each of its rows."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN
from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import MERGED_CATEGORY
from reduce_cli.data.target import has_any_label
from reduce_cli.io import Source
from reduce_cli.io.schema import get_value_type, is_categorical_type, is_text_type
from reduce_cli.metadata import RunMetadata, Selection
from reduce_cli.pipeline.verify.bins import POINTS_PER_BIN, ColumnBins
from reduce_cli.pipeline.verify.matching import UNMATCHED, ForeignFileError, match_rows

# While the original is sampled for memory, this column numbers its rows.
ROW_INDEX_COLUMN = "\0row_index"
KEEP_RATE_TOLERANCE = 0.01  # relative; the stored rate is rounded


@dataclass(frozen=True)
class RowOrigins:
    """Where the rows of a file came from.

    Attributes:
        working_indices: For each row, its index among the working rows, or `UNMATCHED` if it is not one.
        avoids_first_fold: Whether the run fixed these rows on a hold-out, which is the dataset's first fold.
    """

    working_indices: np.ndarray
    avoids_first_fold: bool = False


def find_row_origins(reduced: Source, dataset: Dataset, metadata: RunMetadata) -> RowOrigins:
    """Match the rows of `reduced`, which has the types of `dataset`, or raise ForeignFileError.

    `metadata` is that of the run that wrote the file.
    """
    settings = dataset.settings
    _reject_added_rows(reduced.row_count, metadata)
    original = Source.from_table(dataset.table) if dataset.is_complete else dataset.source
    class_names = {target.name for target in dataset.targets if target.classes is not None}
    columns, is_weighted = {}, SAMPLE_WEIGHT_COLUMN in reduced.schema.names
    # One column at a time, so that an original far larger than the working rows fits in memory.
    for name in reduced.schema.names:
        is_target = name in settings.targets
        if name == SAMPLE_WEIGHT_COLUMN and not is_target:
            continue
        original_column, column = (source.read_table([name])[name] for source in (original, reduced))
        if name in class_names or is_categorical_type(column.type):
            columns[name] = _infer_category_bins(original_column, column, metadata)
        else:
            columns[name] = _infer_numeric_bins(
                original_column, column, name, is_target, is_weighted, metadata
            )
    if not dataset.is_complete:
        is_labelled = has_any_label(original.read_table(list(settings.targets)), settings.targets)
        working_indices = np.full(original.row_count, UNMATCHED)
        working_indices[dataset.table[ROW_INDEX_COLUMN].to_numpy()] = np.arange(dataset.row_count)
        return RowOrigins(working_indices[match_rows(columns, np.flatnonzero(is_labelled), settings.seed)])
    if _may_avoid_first_fold(dataset, metadata):
        with suppress(ForeignFileError):
            return RowOrigins(match_rows(columns, dataset.folds.split_rows(0)[0], settings.seed), True)
    return RowOrigins(match_rows(columns, np.arange(dataset.row_count), settings.seed))


def _reject_added_rows(row_count: int, metadata: RunMetadata) -> None:
    # Under a plan, the keep rate is only the expected one.
    rate = metadata.selection and not (metadata.plan_id or metadata.merged) and metadata.selection.rate
    if rate and metadata.rows_in and row_count > (1 + KEEP_RATE_TOLERANCE) * rate * metadata.rows_in:
        raise ForeignFileError(
            f"it has {row_count:,} rows and its run kept {rate:.2%} of {metadata.rows_in:,}, so rows were "
            "duplicated or added"
        )


def _may_avoid_first_fold(dataset: Dataset, metadata: RunMetadata) -> bool:
    """Whether the run fixed the file's rows on folds that were drawn as those of `dataset` are."""
    stored, settings = metadata.settings, dataset.settings
    if not (stored and metadata.selection and metadata.selection.pinned and dataset.folds.count):
        return False
    return (stored.seed, stored.target, stored.group, stored.time) == (
        settings.seed,
        settings.targets[0],
        settings.group,
        settings.time,
    )


def _count_quantizer_sets(metadata: RunMetadata) -> int:
    """Count the most ways in which the parts of a merged file can have quantized one column."""
    file_count = len(metadata.merged or ()) or 1
    if not (metadata.plan_id or metadata.family_id):
        return file_count
    return min(file_count, (metadata.revision or 0) + 1 + bool(metadata.drifted_columns))


def _infer_numeric_bins(
    original: pa.ChunkedArray,
    reduced: pa.ChunkedArray,
    name: str,
    is_target: bool,
    is_weighted: bool,
    metadata: RunMetadata,
) -> ColumnBins:
    numbers, part_count = convert_to_numbers(reduced), _count_quantizer_sets(metadata)
    bins = ColumnBins.from_numbers(
        convert_to_numbers(original), numbers, 1 if is_target else POINTS_PER_BIN, part_count, is_weighted
    )
    if part_count == 1 or is_target:
        return bins
    # `merge` fills a column that some of its files lack.
    fill_value = ((metadata.selection or Selection()).fill_values or {}).get(name, np.nan)
    return bins.allow_any_rank(np.isnan(numbers) | np.isclose(numbers, fill_value, atol=0))


def _infer_category_bins(
    original: pa.ChunkedArray, reduced: pa.ChunkedArray, metadata: RunMetadata
) -> ColumnBins:
    categories = find_distinct_values(reduced)
    merged_code = categories.index(MERGED_CATEGORY).as_py() if is_text_type(categories.type) else -1
    other_code, missing_code = merged_code if merged_code >= 0 else len(categories), len(categories) + 1

    def encode_column(column: pa.ChunkedArray) -> np.ndarray:
        codes = np.nan_to_num(encode_categories(column, categories), nan=other_code).astype(np.intp)
        is_missing = pc.is_null(column.cast(get_value_type(column.type)), nan_is_null=True)
        return np.where(is_missing.to_numpy(), missing_code, codes)

    codes = encode_column(reduced)
    bins = ColumnBins.from_codes(encode_column(original), codes)
    if _count_quantizer_sets(metadata) == 1:
        return bins
    return bins.allow_any_rank(np.isin(codes, (merged_code, missing_code)))
