"""Gives the reduced file, the original and the rows of --test the same columns and types."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN, Settings
from reduce_cli.data.bernoulli import BernoulliSampler
from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.dataset import Dataset, get_feature_names
from reduce_cli.data.loading import build_prediction_schema, compute_row_capacity, load_dataset
from reduce_cli.data.validation import split_validation_rows
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import Source
from reduce_cli.io.checks import require_columns
from reduce_cli.io.inputs import PathLike
from reduce_cli.io.schema import cast_source, is_categorical_type, is_text_type
from reduce_cli.io.text import format_as_text
from reduce_cli.learners.context import create_load_options
from reduce_cli.metadata import RunMetadata
from reduce_cli.parallel import Executor
from reduce_cli.pipeline.context import RunContext
from reduce_cli.pipeline.outputs import read_adjacent_report
from reduce_cli.pipeline.verify.matching import ForeignFileError
from reduce_cli.pipeline.verify.provenance import ROW_INDEX_COLUMN
from reduce_cli.reporting.report import Report
from reduce_cli.transforms import (
    PcaBasis,
    parse_transforms,
    project_source,
    serialize_transforms,
    transform_dataset,
)

MIN_ORIGINAL_ROW_COUNT = 20  # four rows in each fold
MAX_SUMMARY_ROW_COUNT = 5  # releases differ in which last rows of a CSV file they take for totals
VALIDATION_TOLERANCE = 1e-6  # relative; a float32 that went through CSV comes back as a float64


@dataclass(frozen=True)
class AlignedInputs:
    """The two sides of a verification.

    Attributes:
        baseline: The original, with the run's class frequencies.
        transformed: The same rows and folds, with the run's principal components too.
        reduced: The file's rows that have a target, in the types of `transformed`.
    """

    baseline: Dataset
    transformed: Dataset
    reduced: Source


def attach_report(source: Source, path: PathLike | None) -> Source:
    """Give `source` the report beside its file at `path` as metadata, if that has the file's hash."""
    report = read_adjacent_report(path) if path and Path(path).is_file() else None
    if path is None or report is None:
        return source
    with Path(path).open("rb") as file:
        is_matching = hashlib.file_digest(file, "sha256").hexdigest() == report.artifact.sha256
    return replace(source, metadata=report) if is_matching else source


def align_inputs(reduced: Source, original: Source, context: RunContext, executor: Executor) -> AlignedInputs:
    """Load `original` as the run that wrote `reduced` saw it, under `context`."""
    settings, test, metadata = context.settings, context.test, reduced.metadata or RunMetadata()
    if not settings.targets:
        raise UsageError("The file does not say what it was reduced for; give --target.")
    _require_same_row_count(original, test, metadata)
    is_first_input = not (original.metadata and original.metadata.loss)
    original = replace(original, metadata=None, reference_rows=None)
    if parts := _split_as_run(original, test, settings, metadata):
        original, test = parts
    elif original.row_count == metadata.rows_in and "validation" in (metadata.rows_left_out or {}):
        is_first_input = False

    transforms = parse_transforms(metadata.transforms)
    # An original that already has a transform's columns is the output of an earlier stage.
    transforms = tuple(
        transform for transform in transforms if not set(transform.names) <= set(original.schema.names)
    )
    bases = [transform for transform in transforms if isinstance(transform, PcaBasis)]
    frequencies = serialize_transforms([transform for transform in transforms if transform not in bases])
    original = project_source(original, frequencies)
    if test is not None:
        if any(name in test.schema.names for basis in bases for name in basis.names):
            raise InputError(
                "The --test rows are PCA scores, which the original's model cannot take; give raw rows."
            )
        if not set(test.schema.names) & {name for transform in transforms for name in transform.names}:
            test = project_source(test, frequencies)

    require_columns(settings.drop, [*original.schema.names, *reduced.schema.names], "--drop")
    dropped_names = {*settings.drop, *_find_excluded_columns(reduced, original, settings)}
    dataset = _load_original(original, settings, dropped_names, test, executor)
    if is_first_input:
        _require_same_targets(dataset, metadata)
    if frequencies:  # only the first fold took no part in them
        dataset = replace(dataset, folds=replace(dataset.folds, count=min(dataset.folds.count, 1)))
    transformed = transform_dataset(dataset, bases)
    reduced = reduced.select_columns(name for name in reduced.schema.names if name not in settings.drop)
    return AlignedInputs(dataset, transformed, _cast_reduced(reduced, transformed, executor))


def _require_same_row_count(original: Source, test: Source | None, metadata: RunMetadata) -> None:
    """Refuse an `original` of another size than the run read, as a few coarse rows match many tables."""
    if metadata.rows_in is None or (original.metadata and original.metadata.rows_in == metadata.rows_in):
        return
    # The original may come without the rows of --validation.
    added_counts = (0, (metadata.rows_left_out or {}).get("validation", 0), test.row_count if test else 0)
    if all(
        abs(original.row_count + count - metadata.rows_in) > MAX_SUMMARY_ROW_COUNT for count in added_counts
    ):
        raise ForeignFileError(
            f"it was made from a table of {metadata.rows_in:,} rows, not {original.row_count:,}"
        )


def _require_same_targets(dataset: Dataset, metadata: RunMetadata) -> None:
    stored, target = metadata.settings, dataset.targets[0]
    is_comparable = (
        dataset.is_complete and stored and (stored.target, stored.task) == (target.name, target.task)
    )
    if is_comparable and metadata.target_fingerprint not in (None, dataset.target_fingerprint):
        raise ForeignFileError(f"it was made from a table with other values of {target.name!r}")


def _split_as_run(
    original: Source, test: Source | None, settings: Settings, metadata: RunMetadata
) -> tuple[Source, Source | None] | None:
    """Return `original` without the rows that --validation set aside, and the test rows.

    Those are the raw validation rows if `test` holds them. None means that no such rows were recognized.
    """
    is_recorded = "validation" in (metadata.rows_left_out or {}) and metadata.rows_in == original.row_count
    stored = metadata.settings
    run_settings = Settings.from_stored(stored) if stored and stored.target else settings
    run_settings = replace(run_settings, keep=(), exact=(), drop=(), weight=None)
    target = run_settings.targets[0]
    if not (test or is_recorded) or not {*run_settings.targets, run_settings.group, run_settings.time} <= {
        *original.schema.names,
        None,
    }:
        return None
    # The run drew its rows before it inferred the task, unless --task was given.
    validations = []
    for variant in (run_settings, replace(run_settings, target_tasks=frozendict())):
        remaining, validation = split_validation_rows(original, variant)
        if test and target in test.schema.names and _has_equal_column(validation, test, target):
            return remaining, validation
        validations.append(validation)
    return (
        (remaining, test) if is_recorded and _has_equal_column(validations[0], validation, target) else None
    )


def _has_equal_column(left: Source, right: Source, name: str) -> bool:
    if left.row_count != right.row_count:
        return False
    columns = [source.read_table([name])[name] for source in (left, right)]
    if any(is_categorical_type(column.type) for column in columns):
        return format_as_text(columns[0]).to_pylist() == format_as_text(columns[1]).to_pylist()
    left_numbers, right_numbers = map(convert_to_numbers, columns)
    return np.allclose(left_numbers, right_numbers, VALIDATION_TOLERANCE, 0)


def _find_excluded_columns(reduced: Source, original: Source, settings: Settings) -> set[str]:
    """Find the columns of `original` that the run behind `reduced` was never given, as its metadata shows."""
    metadata = reduced.metadata
    if metadata is None or metadata.settings is None or metadata.settings.target is None:
        return set()
    needed_names = {*reduced.schema.names, *settings.targets, *settings.keep}
    needed_names.update(filter(None, (settings.group, settings.time, settings.weight)))
    absent_names = set(original.schema.names) - needed_names
    if metadata.excluded_columns is not None:
        return absent_names & set(metadata.excluded_columns)
    # Release 0.3.1 does not record --drop, so only a file that is as it wrote it can show that.
    absent_names -= {*(metadata.dropped_columns or ()), *(metadata.levels or ())}
    absent_names -= {
        name for transform in parse_transforms(metadata.transforms) for name in transform.columns
    }
    is_format_1 = reduced.reading.get("format") == "rdz" and reduced.reading.get("format_version", 1) == 1
    has_released_report = isinstance(metadata, Report) and metadata.versions.get("reduce", "").startswith(
        "0.3."
    )
    return absent_names if is_format_1 or has_released_report or metadata.levels else set()


def _load_original(
    original: Source, settings: Settings, dropped_names: set[str], test: Source | None, executor: Executor
) -> Dataset:
    original = original.select_columns(name for name in original.schema.names if name not in dropped_names)
    keep = tuple(name for name in settings.keep if name not in dropped_names)
    # The margin is defined on the main folds, so no further hold-out is inferred.
    settings = replace(settings, drop=(), keep=keep, exact=(), independent_rows=True)
    options = create_load_options(settings)
    capacity = compute_row_capacity(original, settings, options)
    if capacity < original.row_count:
        schema = original.schema.append(pa.field(ROW_INDEX_COLUMN, pa.int64()))
        original = Source.from_tables(schema, _iter_numbered_tables(original))
        settings = replace(settings, keep=(*keep, ROW_INDEX_COLUMN))
    dataset = load_dataset(original, settings, executor, test, options)
    if dataset.row_count < MIN_ORIGINAL_ROW_COUNT:
        raise InputError(
            f"The original has {dataset.row_count} rows with a target, and measuring a loss requires "
            f"{MIN_ORIGINAL_ROW_COUNT}; give more."
        )
    return dataset


def _iter_numbered_tables(source: Source) -> Iterator[pa.Table]:
    for partition, table in zip(source.partitions, source.iter_tables(), strict=True):
        row_indices = partition.start_index + np.arange(partition.row_count)
        yield table.append_column(ROW_INDEX_COLUMN, pa.array(row_indices))


def _cast_reduced(reduced: Source, dataset: Dataset, executor: Executor) -> Source:
    settings, schema = dataset.settings, dataset.table.schema
    if missing_names := [name for name in settings.targets if name not in reduced.schema.names]:
        raise InputError(f"The file lacks the target {missing_names[0]!r}; name a --target that it holds.")
    is_merged = bool(reduced.metadata and reduced.metadata.merged)
    fields = []
    for field in reduced.schema:
        if field.name in schema.names:
            fields.append(schema.field(field.name))
        elif field.name == SAMPLE_WEIGHT_COLUMN:
            fields.append(field)
        elif not (is_merged and is_text_type(field.type)):  # the --source-column of `merge`
            raise ForeignFileError(
                f"the original lacks its column {field.name!r} (--drop {field.name} ignores that column)"
            )
    class_names = {target.name for target in dataset.targets if target.classes is not None}
    widened = build_prediction_schema(pa.schema(fields))
    labels = {
        name: categories.to_pylist()
        for name, categories in zip(dataset.encoder.names, dataset.encoder.categories, strict=True)
        if name in widened.names
        and categories is not None
        and is_text_type(categories.type)
        and not is_text_type(reduced.schema.field(name).type)
    }
    fields = [field if field.name in class_names else widened.field(field.name) for field in fields]
    cast = cast_source(reduced, pa.schema(fields), "the file", labels)
    sampler = BernoulliSampler(settings.targets, 1.0, settings.seed)
    labelled = Source.from_tables(cast.schema, sampler.iter_tables(cast, executor))
    if not labelled.row_count:
        raise InputError(f"The file has no row with a value for {settings.targets[0]!r}; give another file.")
    if not get_feature_names(labelled.schema.names, settings):
        raise InputError("The file holds no feature of the original; give the file as it was written.")
    return labelled
