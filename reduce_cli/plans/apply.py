"""`reduce all --plan`: one pass over a site's rows, with no fit and no search."""

import time
from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa

from reduce_cli.config import Settings
from reduce_cli.errors import InputError, MarginError
from reduce_cli.io import Source
from reduce_cli.io.schema import ValueRangeError, cast_source, cast_table
from reduce_cli.metadata import RunMetadata, Selection
from reduce_cli.plans.drift.detection import detect_drift
from reduce_cli.plans.plan import Plan
from reduce_cli.plans.scan import ScanResult, compute_fingerprint, scan_input
from reduce_cli.plans.small_files import Quantizers, adapt_quantizers, is_smaller_in_order
from reduce_cli.quantization.quantizers import quantize_source
from reduce_cli.reporting.report import get_initial_metadata
from reduce_cli.transforms import project_source

FINGERPRINT_DIGIT_COUNT = 12  # two of 100,000 files then match by chance in one of 50,000 merges


def apply_plan(plan: Plan, source: Source, settings: Settings) -> Source:
    """Sample and quantize the raw rows of `source` under `plan`. `settings` are the site's."""
    start_time, metadata = time.perf_counter(), get_initial_metadata(source)
    if metadata.loss or metadata.selection:
        raise InputError("The input is reduced already, and --plan takes raw rows; give the original.")
    source = project_source(source, plan.transforms)
    known_names = {*plan.column_names, *plan.dropped_columns, *plan.unused_columns, *settings.drop}
    unknown_names = [name for name in source.schema.names if name not in known_names]
    try:
        scan = scan_input(plan, _cast_input(plan, source, settings.drop), settings)
    except ValueRangeError as error:
        raise MarginError(
            f"{str(error).rpartition(';')[0]}; run `reduce plan --revise` with this table among the pilots."
        ) from error
    symptoms = find_drift(plan, scan.sample)
    warnings = [f"Drift: {name!r} {symptom}, so it is stored exactly." for name, symptom in symptoms.items()]
    warnings += [
        f"Drift: {name!r} has the new class {labels[0]!r}, which may keep too few rows."
        for name, labels in scan.new_classes.items()
    ]
    if unknown_names:
        warnings.append(
            f"The plan does not know {', '.join(map(repr, unknown_names))}, so the file omits that."
        )
    dropped_names = tuple(name for name in plan.dropped_columns if name not in symptoms)
    rows = scan.rows.select_columns(name for name in scan.rows.schema.names if name not in dropped_names)
    quantizers: Quantizers = {
        name: quantizer for name, quantizer in plan.recipe.quantizers.items() if name not in symptoms
    }
    quantizers = adapt_quantizers(rows, quantizers, plan.keep_rate * plan.expected_rows, scan.seed)
    keep_order = settings.keep_order or is_smaller_in_order(rows, quantizers)
    rows_left_out = dict(metadata.rows_left_out or {})
    if unlabelled_count := source.row_count - scan.labelled_row_count:
        rows_left_out["no target"] = unlabelled_count
    update = RunMetadata(
        settings=settings.to_stored().replace(keep_order=keep_order),
        loss=plan.loss,
        n_min=scan.rows.row_count,
        selection=_describe_selection(plan, scan, source.row_count, dropped_names),
        rows_left_out=rows_left_out,
        dropped_columns=dropped_names,
        transforms=plan.transforms or None,
        plan_id=plan.id,
        family_id=plan.family_id,
        revision=plan.revision or None,
        drifted_columns=tuple({**symptoms, **scan.new_classes}),
        warnings=tuple(warnings),
        notes=(
            f"The margin is for the merge of about {plan.expected_rows:,} input rows.",
            *plan.notes,
            *warnings,
        ),
    )
    if not plan.version_1_id:  # its files must be modelled alike, whichever release wrote them
        update = plan.loss_model.store_in(update)
    return replace(
        quantize_source(rows, quantizers, seed=settings.seed),
        metadata=metadata.merge_update(update).append_stage("all", time.perf_counter() - start_time),
    )


def _cast_input(plan: Plan, source: Source, unused_names: Collection[str]) -> Source:
    """Cast the columns that `plan` keeps. Those that it only monitors may be absent, and keep their types."""
    types = dict(zip(source.schema.names, source.schema.types, strict=True))
    if missing_names := [name for name in plan.column_names if name not in types]:
        raise InputError(
            f"The input lacks {missing_names[0]!r}, which the plan keeps; add it, or create a new plan."
        )
    fields = [(column.name, column.data_type or types[column.name]) for column in plan.columns]
    fields += [
        (column.name, types[column.name])
        for column in plan.monitored_columns
        if column.name in types and column.name not in unused_names
    ]
    return cast_source(source, pa.schema(fields), "the input")


def find_drift(plan: Plan, sample: pa.Table) -> dict[str, str]:
    """Describe each column of the input rows `sample` that has drifted from `plan`, by name.

    A monitored column that is absent or of another family is no drift, since no file holds it.
    """
    columns = {name: sample[name] for name in plan.column_names}
    for column in plan.monitored_columns:
        if column.name in sample.column_names and column.data_type:
            try:
                schema = pa.schema([(column.name, column.data_type)])
                columns[column.name] = cast_table(sample, schema, "the input")[0]
            except ValueRangeError:
                columns[column.name] = sample[column.name]
            except InputError:
                continue
    baselines = {
        column.name: column.baseline for column in (*plan.columns, *plan.monitored_columns) if column.baseline
    }
    return detect_drift(baselines, pa.table(columns))


def _describe_selection(
    plan: Plan, scan: ScanResult, row_count: int, dropped_names: Collection[str]
) -> Selection:
    # Version 1 hashes the columns in the plan's order. Sorted by name, all revisions hash alike.
    names = list(plan.column_names) if plan.version_1_id else sorted(scan.sample.column_names)
    digit_count = None if plan.version_1_id else FINGERPRINT_DIGIT_COUNT
    return Selection(
        kind="random" if plan.keep_rate < 1 else "all",
        rate=plan.keep_rate,
        expected_rows=plan.expected_rows,
        input=f"{compute_fingerprint(scan.labelled_sample.select(names), row_count):016x}"[:digit_count],
        fill_values={name: value for name, value in plan.fill_values.items() if name not in dropped_names}
        or None,
    )
