"""Loads a `Dataset` from a `Source`, within the memory limit."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN, Settings
from reduce_cli.data.bernoulli import BernoulliSampler
from reduce_cli.data.dataset import Dataset, EncodedRows, find_weight_column, get_feature_names
from reduce_cli.data.dependence import InferredColumns, infer_dependent_columns
from reduce_cli.data.features import FeatureEncoder, choose_unseen_type
from reduce_cli.data.folds import (
    Folds,
    build_group_folds,
    build_random_folds,
    build_test_folds,
    build_time_folds,
)
from reduce_cli.data.target import Target, has_class_like_values, infer_task, is_labelled
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import Source
from reduce_cli.io.checks import require_columns
from reduce_cli.io.schema import cast_source, cast_table, get_value_type, is_categorical_type
from reduce_cli.metadata import Task
from reduce_cli.parallel import LIBRARY_BYTES, Executor, get_memory_limit

MIN_WORKING_ROW_COUNT = 1_000
MIN_PREVIEW_ROW_COUNT, PREVIEW_ROW_COUNT = 20, 10_000
PREVIEW_BYTES = 16_000_000  # long text gets fewer rows
MAX_INFERRED_ENTITY_FOLDS = 2  # each further hold-out adds fits to every evaluation
# Peak memory per working row, as measured with two concurrent fits: copies of each cell, of each cell of a
# learner's design matrix, and of the text, plus indices and predictions.
CELL_COPY_COUNT, DESIGN_COPY_COUNT, TEXT_COPY_COUNT, ROW_OVERHEAD_BYTES = 9, 6, 4, 400
_TEST_ROWS = "the --test rows"
_VARIABLE_LENGTH_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


@dataclass(frozen=True)
class LoadOptions:
    """What loading must know of the learners.

    Attributes:
        max_one_hot_width: The most design columns that a learner makes of one categorical feature.
        implied_task: The only task that the metric or a learner supports, if any.
        max_row_count: A limit on the working rows, besides that of memory.
    """

    max_one_hot_width: int = 0
    implied_task: Task | None = None
    max_row_count: int | None = None


def load_dataset(
    source: Source, settings: Settings, executor: Executor, test: Source | None, options: LoadOptions
) -> Dataset:
    """Read the working rows of `source`, and the rows of `test`, and assign the folds."""
    validate_column_flags(source.schema.names, settings)
    source = source.select_columns([name for name in source.schema.names if name not in settings.drop])
    _refuse_ambiguous_weights(source, settings)
    row_limit = min(
        compute_row_capacity(source, settings, options), options.max_row_count or source.row_count
    )
    keep_rate = row_limit / max(source.row_count, 1)
    class_names = _preview_class_targets(source, settings) if keep_rate < 1 else ()
    sampler = BernoulliSampler(settings.targets, keep_rate, settings.seed, class_names)
    table = sampler.read_table(source, executor)

    tasks = {name: infer_task(table[name], name, settings, options.implied_task) for name in settings.targets}
    common_task = settings.task if set(tasks.values()) == {settings.task} else None
    settings = replace(settings, task=common_task, target_tasks=frozendict(tasks))
    targets = [Target.from_column(table[name], name, task) for name, task in tasks.items()]
    # A quantity that was stored as a dictionary is quantized, and written, as plain numbers.
    schema = pa.schema(
        field.with_type(get_value_type(field.type)) if tasks.get(field.name) == "regression" else field
        for field in source.schema
    )
    if not schema.equals(source.schema):
        source, table = cast_source(source, schema, "the input"), cast_table(table, schema, "the input")
    encoder = FeatureEncoder.from_table(table, get_feature_names(table.column_names, settings))
    rows = EncodedRows.from_table(table, encoder, targets, find_weight_column(table.column_names, settings))
    if test is not None:
        dataset = Dataset(
            source, settings, table, sampler.labelled_row_count, rows, build_test_folds(len(rows))
        )
        return replace(dataset, test_table=load_test_table(test, dataset, executor, options))
    folds = _build_folds(table, rows, settings)
    inferred = _infer_columns(rows, settings)
    inferred_folds = [
        *(
            build_group_folds(table[name], name, settings.seed)
            for name in inferred.entities[:MAX_INFERRED_ENTITY_FOLDS]
        ),
        *(build_time_folds(table[name], name) for name in inferred.times[: settings.time is None]),
    ]
    return Dataset(
        source,
        settings,
        table,
        sampler.labelled_row_count,
        rows,
        folds,
        None,
        inferred,
        tuple(inferred_folds),
    )


def load_test_table(test: Source, dataset: Dataset, executor: Executor, options: LoadOptions) -> pa.Table:
    """Read as many labelled rows of `test` as fit in memory, cast to the types of `dataset`."""
    settings = dataset.settings
    weight_name = find_weight_column(test.schema.names, settings)
    names = [*settings.targets, *dataset.encoder.names, *filter(None, [settings.weight])]
    if missing_names := [name for name in names if name not in test.schema.names]:
        raise InputError(f"The --test rows lack the column {missing_names[0]!r}; give rows like the input's.")
    keep_rate = compute_row_capacity(test, settings, options) / max(test.row_count, 1)
    sample = BernoulliSampler(settings.targets, keep_rate, settings.seed).read_table(test, executor)
    table = dataset.encoder.cast_features(sample, _TEST_ROWS)
    for name in dict.fromkeys(filter(None, [settings.weight, weight_name])):
        table = table.append_column(name, sample[name])
    for target in dataset.targets:
        table = table.append_column(
            target.name, _cast_target(sample, target, dataset.table[target.name].type)
        )
        is_unknown = is_labelled(table[target.name]) & np.isnan(target.encode_table(table))
        if is_unknown.any():
            label = table[target.name][int(is_unknown.argmax())].as_py()
            raise InputError(
                f"{is_unknown.sum():,} --test rows have a label of {target.name!r} that the input lacks, "
                f"such as {label!r}; spell the labels alike in both, or remove those rows."
            )
    if table.num_rows < 2:
        raise InputError(
            f"Fewer than two --test rows have a value for {settings.targets[0]!r}; give more rows."
        )
    return table


def build_prediction_schema(training_schema: pa.Schema) -> pa.Schema:
    """Widen the numeric fields of `training_schema` to a type that takes any unseen number."""
    return pa.schema(
        field.with_type(choose_unseen_type(field.type, pa.float64()))
        if not pa.types.is_floating(field.type)
        else field
        for field in training_schema
    )


def _cast_target(sample: pa.Table, target: Target, training_type: pa.DataType) -> pa.ChunkedArray:
    data_type, categories = training_type, {}
    if target.classes is None:
        data_type = choose_unseen_type(training_type, sample.schema.field(target.name).type)
    else:
        categories = {target.name: target.classes.to_pylist()}
    return cast_table(sample, pa.schema({target.name: data_type}), _TEST_ROWS, categories)[0]


def validate_column_flags(column_names: list[str], settings: Settings) -> None:
    """Refuse a flag that names none of `column_names`, or gives a column two roles that conflict."""
    if not settings.targets:
        raise UsageError("No target is named; give --target with the column to predict.")
    names_by_flag = {"--target": settings.targets, "--drop": settings.drop, "--keep": settings.keep}
    names_by_flag["--exact"] = settings.exact
    for flag in ("weight", "group", "time"):
        names_by_flag[f"--{flag}"] = tuple(filter(None, [getattr(settings, flag)]))
    for flag, names in names_by_flag.items():
        require_columns(names, column_names, flag)
    conflicts = [("--drop", flag) for flag in names_by_flag if flag != "--drop"]
    for first, second in [
        *conflicts,
        ("--keep", "--target"),
        ("--weight", "--target"),
        ("--weight", "--exact"),
    ]:
        if shared_names := [name for name in names_by_flag[first] if name in names_by_flag[second]]:
            raise UsageError(f"{shared_names[0]!r} is named by both {second} and {first}; give only one.")
    if not get_feature_names(column_names, settings):
        raise InputError(f"No column is left to predict {settings.targets[0]!r} from; use `reduce encode`.")


def compute_row_capacity(source: Source, settings: Settings, options: LoadOptions) -> int:
    """Compute how many rows of `source` can be worked on within the memory limit of `settings`."""
    names = [field.name for field in source.schema if is_categorical_type(field.type)]
    # A first, short preview bounds the bytes of the second. Neither depends on how `source` is partitioned.
    text_bytes = _preview_categories(source, names, MIN_PREVIEW_ROW_COUNT)[1]
    preview_row_count = np.clip(PREVIEW_BYTES // max(text_bytes, 1), MIN_PREVIEW_ROW_COUNT, PREVIEW_ROW_COUNT)
    columns, text_bytes = _preview_categories(source, names, int(preview_row_count))
    design_width = len(source.schema) + sum(
        min(options.max_one_hot_width, 2 * len(pc.unique(column))) for column in columns
    )
    row_bytes = 8 * (CELL_COPY_COUNT * len(source.schema) + DESIGN_COPY_COUNT * design_width)
    row_bytes += TEXT_COPY_COUNT * text_bytes + ROW_OVERHEAD_BYTES
    capacity = (get_memory_limit(settings) - LIBRARY_BYTES) // row_bytes
    if capacity < min(MIN_WORKING_ROW_COUNT, source.row_count):
        megabytes = (LIBRARY_BYTES + MIN_WORKING_ROW_COUNT * row_bytes) // 10**6 + 1
        raise UsageError(f"There is too little memory for this table; give --memory {megabytes}MB or more.")
    return capacity


def _preview_categories(
    source: Source, names: list[str], row_count: int
) -> tuple[list[pa.ChunkedArray], int]:
    """Read the first `row_count` values of the columns `names`, and measure their mean bytes per row."""
    preview = source.read_head(row_count, names).columns if names else []
    columns = [column.cast(get_value_type(column.type)) for column in preview]
    text_bytes = sum(
        pc.mean(pc.binary_length(column)).as_py() or 0
        for column in columns
        if column.type in _VARIABLE_LENGTH_TYPES
    )
    return columns, round(text_bytes)


def _refuse_ambiguous_weights(source: Source, settings: Settings) -> None:
    """`sample_weight` overrides --weight, which is right only where an earlier stage multiplied the two."""
    stored = source.metadata and source.metadata.settings
    weight_name = find_weight_column(source.schema.names, settings)
    if settings.weight not in (None, weight_name) and not (stored and stored.weight == settings.weight):
        raise UsageError(
            f"--weight names {settings.weight!r}, but the column {SAMPLE_WEIGHT_COLUMN!r} holds weights too; "
            f"give --drop {SAMPLE_WEIGHT_COLUMN}, or leave out --weight."
        )


def _preview_class_targets(source: Source, settings: Settings) -> tuple[str, ...]:
    preview = source.read_head(PREVIEW_ROW_COUNT, list(settings.targets))
    return tuple(
        name
        for name in settings.targets
        if settings.get_task(name) == "classification"
        or (settings.get_task(name) is None and has_class_like_values(preview[name]))
    )


def _build_folds(table: pa.Table, rows: EncodedRows, settings: Settings) -> Folds:
    if settings.time is not None:
        return build_time_folds(table[settings.time], settings.time)
    if settings.group is not None:
        return build_group_folds(table[settings.group], settings.group, settings.seed)
    y = np.ascontiguousarray(rows.y[:, 0])
    return build_random_folds(rows.x, y, rows.targets[0].classes is not None, settings.seed)


def _infer_columns(rows: EncodedRows, settings: Settings) -> InferredColumns:
    if settings.independent_rows or settings.method == "paper":
        return InferredColumns()
    inferred = infer_dependent_columns(rows.x, rows.encoder)
    named = (settings.group, settings.time)
    return InferredColumns(
        *(tuple(name for name in names if name not in named) for names in (inferred.entities, inferred.times))
    )
