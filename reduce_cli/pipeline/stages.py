"""The stages. Each takes a table with its run metadata, and gives a smaller table with more metadata."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from reduce_cli.config import Settings
from reduce_cli.data.loading import compute_row_capacity
from reduce_cli.errors import UsageError
from reduce_cli.io import Source
from reduce_cli.learners.context import create_load_options
from reduce_cli.learners.metrics import create_metric
from reduce_cli.learners.registry import create_learners
from reduce_cli.methods import default
from reduce_cli.methods.base import ReductionMethod, ReductionRequest, ReductionResult
from reduce_cli.pipeline.context import RunContext
from reduce_cli.pipeline.preparation import prepare_request
from reduce_cli.plans.builder import build_run_plan
from reduce_cli.search.optimizer import CurveNotFlatError
lazy from reduce_cli.methods import paper, stratpca

type Step = Callable[[ReductionRequest], ReductionResult]

# Above this many rows, `all` first tries a sample, since the learning curve may be flat long before the end.
LARGE_TABLE_ROW_COUNT = 3_000_000
FIRST_SAMPLE_ROW_COUNT, DIFFERENTIABLE_FIRST_ROW_COUNT = 300_000, 100_000


def downsample_rows(source: Source, context: RunContext) -> Source:
    """Keep the fewest rows of `source` that the fraction --share of the margin allows."""
    return _run_first_stage("downsample", _get_method(context).downsample_rows, source, context)


def apply_stratpca(source: Source, context: RunContext) -> Source:
    """Keep a stratified sample of `source`, with principal components for its numeric columns."""
    return _run_first_stage("stratpca", stratpca.downsample_rows, source, context)


def quantize_columns(source: Source, context: RunContext) -> Source:
    """Give each column of `source` the fewest values that the rest of the margin allows."""
    settings, stored = context.settings, source.metadata and source.metadata.settings
    if source.reference_rows is None or not (stored and stored.method == settings.method == "best"):
        return _run_step("quantize", _get_method(context).quantize_columns, source, context)
    if settings.class_frequencies:
        raise UsageError("--class-frequencies belongs to the first stage of a pipe; move it there.")
    sample = source.select_columns([name for name in source.schema.names if name not in settings.drop])
    original = replace(source.reference_rows, metadata=source.metadata)
    return _run_step("quantize", partial(default.quantize_sample, sample=sample), original, context)


def reduce_table(source: Source, context: RunContext) -> Source:
    """Do all that `reduce all` does to `source` before it encodes."""
    settings = context.settings
    if settings.max_bytes is not None:
        if settings.method == "paper" or settings.stratpca:
            raise UsageError("--max-bytes works with neither --method paper nor --stratpca; leave one out.")
        return _run_step(
            "all", partial(default.fit_size_limit, max_bytes=settings.max_bytes), source, context
        )
    if settings.method == "paper" and settings.all_rows:
        return quantize_columns(source, context)
    if settings.method == "paper" or settings.stratpca:
        sample = (apply_stratpca if settings.stratpca else downsample_rows)(source, context)
        assert sample.metadata and sample.metadata.settings
        tasks = Settings.from_stored(sample.metadata.settings).target_tasks
        settings = replace(settings, target_tasks=tasks, drop=(), class_frequencies=(), weighted=False)
        return quantize_columns(sample, replace(context, settings=settings))
    if first_row_count := _choose_first_sample_size(source, context):
        with suppress(CurveNotFlatError):
            step = partial(_reduce_and_plan, max_kept_row_count=source.row_count // 2)
            return _run_step("all", step, source, context, first_row_count)
    return _run_step("all", _reduce_and_plan, source, context)


def _get_method(context: RunContext) -> ReductionMethod:
    return paper if context.settings.method == "paper" else default


def _choose_first_sample_size(source: Source, context: RunContext) -> int | None:
    settings = context.settings
    if source.row_count <= LARGE_TABLE_ROW_COUNT:
        return None
    learners = create_learners(settings, settings.task or "regression", create_metric(settings.metric))
    is_differentiable = all(learner.capabilities.is_differentiable for learner in learners)
    row_count = DIFFERENTIABLE_FIRST_ROW_COUNT if is_differentiable else FIRST_SAMPLE_ROW_COUNT
    return (
        row_count
        if compute_row_capacity(source, settings, create_load_options(settings)) > row_count
        else None
    )


def _reduce_and_plan(request: ReductionRequest, max_kept_row_count: int | None = None) -> ReductionResult:
    """Search, and put a plan for further tables like a raw input into the report."""
    result = default.reduce_table(replace(request, max_kept_row_count=max_kept_row_count))
    if request.metadata.loss or result.search is None:
        return result
    plan = build_run_plan(request, result.search).to_document()
    return replace(result, metadata=result.metadata.replace(plan=plan))


def _run_first_stage(name: str, step: Step, source: Source, context: RunContext) -> Source:
    """Under the default method, pass the input along too, for the next stage to evaluate the chain on."""

    def run_and_attach_input(request: ReductionRequest) -> ReductionResult:
        result, loss = step(request), request.metadata.loss
        is_original = request.dataset.is_complete and not (loss and loss.upper)
        reference_rows = Source.from_table(request.dataset.table) if is_original else None
        return replace(result, rows=replace(result.rows, reference_rows=reference_rows))

    return _run_step(
        name, step if context.settings.method == "paper" else run_and_attach_input, source, context
    )


def _run_step(
    name: str, step: Step, source: Source, context: RunContext, max_row_count: int | None = None
) -> Source:
    start_time = time.perf_counter()
    request = prepare_request(source, context, max_row_count)
    result = step(request)
    fit_count = request.context.fit_counter.row_count / (
        len(request.context.pairs) * request.dataset.labelled_row_count
    )
    metadata = request.metadata.merge_update(result.metadata.replace(fit_count=fit_count))
    return replace(result.rows, metadata=metadata.append_stage(name, time.perf_counter() - start_time))
