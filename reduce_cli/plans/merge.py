"""`reduce merge`: the files of many sites and nights as one training table."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN
from reduce_cli.data.columns import convert_from_numbers, convert_to_numbers
from reduce_cli.errors import InputError, MarginError, UsageError
from reduce_cli.io import Source
from reduce_cli.io.dictionaries import fit_index_type
from reduce_cli.io.schema import cast_table, is_categorical_type, unify_sources
from reduce_cli.metadata import RunMetadata, Selection
from reduce_cli.plans.merge_inputs import MergeInput, read_inputs
from reduce_cli.plans.merge_margin import assess_margin, require_same_meaning

MAX_RATE_RATIO = 1.01  # keep rates within it count as equal
MAX_LISTED_DRIFT_COUNT = 10  # keeps stderr and the report short


def merge_files(
    names: Sequence[str],
    read_source: Callable[[str], Source],
    weighted: bool = False,
    source_column: str | None = None,
    allow_unverified: bool = False,
) -> Source:
    """Concatenate reduced tables, and estimate the loss of the result.

    Args:
        names: Files, or any other names that `read_source` knows.
        read_source: Opens one file.
        weighted: Whether to add `sample_weight`, which corrects for different keep rates.
        source_column: The name of a column to add, with each row's file name.
        allow_unverified: Whether to merge although no margin holds, instead of raising MarginError.
    """
    start_time = time.perf_counter()
    inputs = read_inputs(names, read_source)
    require_same_meaning(inputs, allow_unverified)
    schema = _unify_schemas(inputs)
    if source_column in (*schema.names, SAMPLE_WEIGHT_COLUMN):
        raise UsageError(f"There is a column {source_column!r} already; give --source-column another name.")
    metadata, objection = assess_margin(inputs)
    if objection and not allow_unverified:
        raise MarginError(f"{objection}, or give --allow-unverified.")
    if not weighted and (imbalance := _describe_unequal_rates(inputs)):
        if not allow_unverified:
            raise UsageError(f"{imbalance}; give --weighted, and train with {SAMPLE_WEIGHT_COLUMN}.")
        # Without the loss model, no later merge of the result claims a margin either.
        objection = objection or f"{imbalance}; give --weighted"
        metadata = metadata.replace(selection=Selection(kind="random", rate=inputs[0].keep_rate))
    fill_values = {
        name: value for file in inputs for name, value in (file.selection.fill_values or {}).items()
    }
    metadata = _describe_merge(inputs, schema, metadata, objection, fill_values)

    fields = [field for field in schema if field.name != SAMPLE_WEIGHT_COLUMN]
    fields += [pa.field(source_column, pa.string())] if source_column else []
    if weighted or SAMPLE_WEIGHT_COLUMN in schema.names:
        fields.append(pa.field(SAMPLE_WEIGHT_COLUMN, pa.float64()))
    merged_rate = None
    if weighted and (row_count := sum(file.source.row_count for file in inputs)):
        merged_rate = min(row_count / sum(file.source.row_count / file.keep_rate for file in inputs), 1.0)
        selection = metadata.selection or Selection()
        metadata = metadata.replace(selection=selection.replace(kind="weighted", rate=merged_rate))
    schema = pa.schema(fields)

    def iter_tables() -> Iterator[pa.Table]:
        for file in inputs:
            for table in file.source.iter_tables():
                if source_column:
                    label = pa.scalar(file.name.encode(errors="replace").decode())
                    table = table.append_column(source_column, pa.repeat(label, table.num_rows))
                if SAMPLE_WEIGHT_COLUMN in schema.names:
                    table = _set_weights(table, file, merged_rate / file.keep_rate if merged_rate else 1.0)
                if not table.schema.equals(schema):
                    table = cast_table(_add_absent_columns(table, schema, fill_values), schema, file.name)
                yield table

    merged = Source.from_tables(schema, iter_tables())
    return replace(merged, metadata=metadata.append_stage("merge", time.perf_counter() - start_time))


def _unify_schemas(inputs: Sequence[MergeInput]) -> pa.Schema:
    """Unify every column of any file, in the order of first appearance."""
    names = list(dict.fromkeys(name for file in inputs for name in file.column_names))
    groups: dict[tuple[tuple[str, ...], tuple[pa.DataType, ...]], list[MergeInput]] = {}
    for file in inputs:
        groups.setdefault((file.column_names, tuple(file.source.schema.types)), []).append(file)
    null_schema = pa.schema((name, pa.null()) for name in names)

    def complete_table(table: pa.Table) -> pa.Table:
        return _add_absent_columns(table, null_schema, {}).select(names)

    sources = []
    for files in groups.values():
        source = Source.from_sources(files[0].source.schema, (file.source for file in files))
        no_rows = pa.Table.from_batches([], source.schema)  # Schema.empty_table would import pandas
        sources.append(source.map_tables(complete_table, complete_table(no_rows).schema))
    schema = unify_sources(sources, [files[0].name for files in groups.values()])
    # Together, the files can have more categories than the index type of any one can address.
    return (
        pa.schema(field.with_type(fit_index_type(field.type)) for field in schema)
        if len(inputs) > 1
        else schema
    )


def _add_absent_columns(table: pa.Table, schema: pa.Schema, fill_values: Mapping[str, float]) -> pa.Table:
    present_names = set(table.column_names)
    for field in schema:
        if field.name in present_names:
            continue
        if _is_fillable(field, fill_values):
            column = pa.repeat(
                convert_from_numbers(np.array([fill_values[field.name]]), field.type)[0], table.num_rows
            )
        else:
            column = pa.nulls(table.num_rows, field.type)
        table = table.append_column(field.name, column)
    return table


def _is_fillable(field: pa.Field, fill_values: Mapping[str, float]) -> bool:
    return field.name in fill_values and field.type != pa.null() and not is_categorical_type(field.type)


def _set_weights(table: pa.Table, file: MergeInput, sampling_weight: float) -> pa.Table:
    """Write the rows' own weights, times `sampling_weight`, to `sample_weight`."""
    candidates = (SAMPLE_WEIGHT_COLUMN, file.metadata.settings and file.metadata.settings.weight)
    weights = np.ones(table.num_rows)
    if name := next((name for name in candidates if name in table.column_names), None):
        weights = (
            np.nan * weights if is_categorical_type(table[name].type) else convert_to_numbers(table[name])
        )
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(
                f"{name!r} in {file.name} must hold weights of 0 or more; create the file again."
            )
    table = table.select([name for name in table.column_names if name != SAMPLE_WEIGHT_COLUMN])
    return table.append_column(SAMPLE_WEIGHT_COLUMN, pa.array(weights * sampling_weight))


def _describe_unequal_rates(inputs: Sequence[MergeInput]) -> str | None:
    lowest, highest = (choose(inputs, key=lambda file: file.keep_rate) for choose in (min, max))
    if highest.keep_rate <= MAX_RATE_RATIO * lowest.keep_rate:
        return None
    return (
        f"{lowest.name} keeps {lowest.keep_rate:.3g} of its rows and {highest.name} {highest.keep_rate:.3g}"
    )


def _describe_merge(
    inputs: Sequence[MergeInput],
    schema: pa.Schema,
    metadata: RunMetadata,
    objection: str | None,
    fill_values: Mapping[str, float],
) -> RunMetadata:
    """Complete `metadata`, which states the margin. An `objection` voids that."""
    drifted = [file for file in inputs if file.metadata.drifted_columns]
    warnings = [
        f"{file.name} had drifted from the plan in "
        f"{', '.join(map(repr, file.metadata.drifted_columns or ()))}."
        for file in drifted[:MAX_LISTED_DRIFT_COUNT]
    ]
    if len(drifted) > MAX_LISTED_DRIFT_COUNT:
        warnings.append(f"{len(drifted) - MAX_LISTED_DRIFT_COUNT:,} more files had drifted from the plan.")
    shared_names = set.intersection(*map(set, {file.column_names for file in inputs}))
    partial_fields = [
        field for field in schema if field.name not in shared_names and field.name != SAMPLE_WEIGHT_COLUMN
    ]
    for is_filled, outcome in ((True, "the pilots' typical value"), (False, "missing values")):
        if names := [field.name for field in partial_fields if _is_fillable(field, fill_values) == is_filled]:
            warnings.append(
                f"Some files lack {', '.join(map(repr, names))}, and their rows have {outcome} there."
            )
    selection = (metadata.selection or Selection()).replace(fill_values=dict(fill_values) or None)
    if objection:
        warnings.append(f"{objection.rpartition(';')[0]}, so no margin holds for the merge.")
        metadata = metadata.replace(loss=None)
    sizes = [file.source.bytes_in for file in inputs]
    dropped_names = dict.fromkeys(name for file in inputs for name in file.metadata.dropped_columns or ())
    return metadata.replace(
        rows_in=sum(file.input_row_count for file in inputs),
        columns_in=len(schema),
        bytes_in=None if None in sizes else sum(filter(None, sizes)),
        reading={"files": len(inputs)},
        selection=selection,
        dropped_columns=tuple(name for name in dropped_names if name not in schema.names),
        drifted_columns=tuple(
            sorted({name for file in drifted for name in file.metadata.drifted_columns or ()})
        ),
        transforms=inputs[0].metadata.transforms,
        pandas_dtypes=inputs[0].metadata.pandas_dtypes,
        merged=tuple(fingerprint for file in inputs for fingerprint in file.fingerprints),
        warnings=tuple(warnings),
        notes=tuple(warnings),
    )
