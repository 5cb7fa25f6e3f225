"""`downsample`, `quantize` and `all` under the default method."""

from dataclasses import replace

from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.io import Source
from reduce_cli.metadata import Loss, RunMetadata, Selection
from reduce_cli.methods.base import ReductionRequest, ReductionResult
from reduce_cli.methods.default.application import apply_search_result
from reduce_cli.quantization.quantizers import quantize_source
from reduce_cli.sampling.registry import BALANCED_KINDS, SAMPLER_KINDS, choose_sampler_kind
from reduce_cli.search.budget import ConsumedBudget
from reduce_cli.search.constraints import SearchConstraints
from reduce_cli.search.description import describe_search
from reduce_cli.search.optimizer import SearchResult, find_recipe
from reduce_cli.transforms import PcaBasis, parse_transforms, transform_dataset


def create_constraints(request: ReductionRequest, margin_fraction: float = 1.0) -> SearchConstraints:
    """Constrain a stage that samples rows to `margin_fraction` of what earlier stages have left."""
    constraints = SearchConstraints.from_budget(
        request.dataset, ConsumedBudget.from_metadata(request.metadata), margin_fraction
    )
    if request.settings.all_rows:
        # Rows without a target are kept too, and their new categories could pass the limit on merged rows.
        is_all_labelled = request.dataset.labelled_row_count == request.dataset.source.row_count
        return replace(constraints, may_drop_rows=False, may_merge_categories=is_all_labelled)
    return replace(
        constraints, base_recipe=Recipe(sampler=choose_sampler_kind(request.dataset, request.context))
    )


def reduce_table(request: ReductionRequest) -> ReductionResult:
    """Search rows and bits together."""
    constraints = replace(
        create_constraints(request), is_final=True, max_kept_row_count=request.max_kept_row_count
    )
    return _run_search(request, constraints, records_selection=True)


def downsample_rows(request: ReductionRequest) -> ReductionResult:
    constraints = replace(create_constraints(request, request.settings.share), may_quantize=False)
    return _run_search(request, constraints, records_selection=True)


def quantize_columns(request: ReductionRequest) -> ReductionResult:
    """Quantize with nothing but the rows themselves to evaluate on."""
    selection = request.metadata.selection
    constraints = SearchConstraints.from_budget(
        request.dataset, ConsumedBudget.from_metadata(request.metadata), is_last=False
    )
    # Folds upset the balance of selected rows, and a model that is off balance hides what quantization costs.
    is_balanced = selection is not None and selection.kind in BALANCED_KINDS
    return _run_search(
        request,
        replace(constraints, may_drop_rows=False, is_conservative=is_balanced),
        records_selection=False,
    )


def quantize_sample(request: ReductionRequest, sample: Source) -> ReductionResult:
    """Quantize the `sample` of an earlier stage, whose input is the dataset of `request`.

    Sampling and quantization are evaluated together, against the whole margin.
    """
    metadata, selection = request.metadata, request.metadata.selection or Selection()
    base_recipe = Recipe(
        transforms=tuple(
            transform
            for transform in parse_transforms(metadata.transforms)
            if isinstance(transform, PcaBasis)
        ),
        sampler=selection.kind if selection.kind in SAMPLER_KINDS else "random",
        keep_rate=selection.rate or 1.0,
        samples_first=True,
    )
    constraints = replace(
        SearchConstraints.from_budget(request.dataset, ConsumedBudget()),
        base_recipe=base_recipe,
        base_loss=max(ConsumedBudget.from_metadata(metadata).estimate, 0),
        may_drop_rows=False,
    )
    result = find_recipe(request.dataset, request.context, constraints)
    if result.recipe is None:
        notes = (f"No column was quantized: {result.reason}.",)
        return ReductionResult(replace(sample, reference_rows=None), RunMetadata(notes=notes), result)
    update = describe_search(
        transform_dataset(request.dataset, base_recipe.transforms), result, constraints.margin
    ).replace(
        loss=_describe_loss(request, constraints, result, ConsumedBudget()),
        dropped_columns=result.recipe.dropped_columns,
    )
    rows = quantize_source(
        sample, result.recipe.quantizers, result.recipe.dropped_columns, request.settings.seed
    )
    return ReductionResult(rows, update, result)


def describe_reduction(
    request: ReductionRequest,
    constraints: SearchConstraints,
    result: SearchResult,
    rows: Source,
    records_selection: bool = True,
) -> ReductionResult:
    """Record that the search `result`, under `constraints`, gave `rows`."""
    dataset, recipe, notes = request.dataset, result.recipe or Recipe(), []
    if result.reason:
        outcome = "Nothing was quantized or left out" if constraints.may_quantize else "Every row was kept"
        notes.append(f"{'More was kept' if result.recipe else outcome}: {result.reason}.")
    if result.curves and not result.curves.has_signal:
        notes.append(
            f"The columns say next to nothing about {', '.join(request.settings.targets)}; check the target."
        )
    selection = None
    if records_selection:
        kind = "all" if rows.row_count >= dataset.labelled_row_count else recipe.sampler
        selection = Selection(
            kind=kind,
            rate=float(f"{min(rows.row_count / dataset.labelled_row_count, 1):.4g}"),
            pinned=bool(recipe.fixed_row_indices),
            leaves=kind in BALANCED_KINDS and not request.context.capabilities.is_differentiable,
        )
    update = RunMetadata(
        loss=_describe_loss(request, constraints, result, ConsumedBudget.from_metadata(request.metadata)),
        selection=selection,
        n_min=rows.row_count,
        dropped_columns=recipe.dropped_columns,
        notes=tuple(notes),
    )
    return ReductionResult(
        rows, describe_search(dataset, result, constraints.margin).merge_update(update), result
    )


def _run_search(
    request: ReductionRequest, constraints: SearchConstraints, records_selection: bool
) -> ReductionResult:
    result = find_recipe(request.dataset, request.context, constraints)
    return describe_reduction(
        request, constraints, result, apply_search_result(request, result), records_selection
    )


def _describe_loss(
    request: ReductionRequest, constraints: SearchConstraints, result: SearchResult, consumed: ConsumedBudget
) -> Loss:
    dataset = request.dataset
    if result.recipe is None:
        return consumed.add_stage(0.0, 0.0, "nothing was lost", 1.0)
    if constraints.total_row_count:
        row_counts = f"{dataset.row_count:,} of {constraints.total_row_count:,} rows"
        basis = f"the learning curve on {row_counts}, extrapolated"
        return consumed.add_stage(result.estimate, result.upper, basis, None)
    basis = f"{request.settings.metric} after retraining, on {dataset.folds.description}"
    return consumed.add_stage(result.estimate, result.upper, basis, constraints.confidence)
