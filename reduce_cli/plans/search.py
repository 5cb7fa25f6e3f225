"""`reduce plan`: one search on the pilots of all sites, against the rows that are expected in all."""

import math

import numpy as np

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.metadata import Loss
from reduce_cli.methods.base import ReductionRequest
from reduce_cli.plans.builder import MAX_SAMPLED_RATE, assemble_plan, choose_keep_rate, list_exact_columns
from reduce_cli.plans.drift.fitting import fit_baselines
from reduce_cli.plans.loss_model import LossModel
from reduce_cli.plans.pilots import Pilots
from reduce_cli.plans.plan import Plan, PlanColumn
from reduce_cli.plans.requantization import extend_quantizers
from reduce_cli.search.constraints import SearchConstraints
from reduce_cli.search.optimizer import SearchResult, find_recipe

# Where the learning curve is flat, rows are cheap. The margin is then made to hold from this fraction of the
# expected rows, so that an early retrain is valid.
EARLY_MERGE_FRACTION = 0.5
# The search leaves this much of the margin for rounding the loss model up.
SEARCH_MARGIN_FRACTION = 0.95
MIN_QUANTIZATION_FRACTION = 0.25  # of the expected loss of a recipe that quantizes
# A revision keeps up to this multiple of the rows that it needs, so that its files merge without weights.
MAX_INHERITED_RATE_RATIO = 2


def search_plan(
    request: ReductionRequest, pilots: Pilots, expected_row_count: int, parent: Plan | None
) -> Plan:
    """Search for the plan of `expected_row_count` input rows.

    Args:
        request: The joined `pilots`, prepared for learning.
        pilots: The separate pilots.
        expected_row_count: The input rows of all sites and nights.
        parent: The plan that is being revised, if any.
    """
    dataset, settings, prior_loss = request.dataset, request.settings, pilots.prior_loss or 0.0
    transforms = request.metadata.transforms or ()
    samples = pilots.read_samples(() if parent else transforms)
    baselines = fit_baselines(samples, dataset.inferred_columns.entities)
    if pilots.prior_loss is not None:  # quantization has changed their decimals
        baselines |= {
            name: baseline.replace(scale=baseline.scale.replace(resolution=None, irregular_values=()))
            for name, baseline in baselines.items()
            if baseline.scale
        }
    total_row_count = round(expected_row_count * dataset.labelled_row_count / dataset.source.row_count)
    constraints = SearchConstraints(
        SEARCH_MARGIN_FRACTION * settings.alpha - prior_loss,
        settings.confidence,
        may_drop_rows=not settings.all_rows,
        is_conservative=True,
        total_row_count=total_row_count,
        exact_columns=(*list_exact_columns(baselines), *pilots.incomplete_columns),
        may_merge_categories=False,
        prefers_lattices=True,
        max_sampled_rate=MAX_SAMPLED_RATE,
    )
    result = find_recipe(dataset, request.context, constraints)
    recipe = result.recipe or Recipe()
    if result.recipe and not result.is_streamed:  # so many rows suffice, out of however many
        recipe = recipe.replace(keep_rate=recipe.keep_rate * dataset.row_count / total_row_count)
    keep_rate = choose_keep_rate(
        dataset, recipe.keep_rate / (1 if result.is_streamed else EARLY_MERGE_FRACTION), expected_row_count
    )
    if (
        parent
        and not settings.all_rows
        and keep_rate <= parent.keep_rate <= MAX_INHERITED_RATE_RATIO * keep_rate
    ):
        keep_rate = parent.keep_rate
    model = _fit_loss_model(request, result, constraints, recipe.keep_rate, keep_rate, expected_row_count)
    if pilots.prior_loss is not None:
        recipe = extend_quantizers(dataset, recipe, baselines, pilots.incomplete_columns)
        model = model.replace(quantization_loss=model.quantization_loss + prior_loss)
    model = model.round_for_storage()
    upper = round(model.row_loss + model.quantization_loss, 12)
    accepted = result.line_search.accepted if result.line_search else None
    expected_loss = accepted.point.expected_loss if accepted and result.is_streamed else 0.0
    basis = f"the learning curve on {dataset.row_count:,} pilot rows, extrapolated to {total_row_count:,}"
    loss = Loss(
        estimate=min(max(result.estimate, expected_loss) + prior_loss, upper), upper=upper, basis=basis
    )
    plan = assemble_plan(request, recipe.replace(keep_rate=keep_rate), baselines, model, loss)
    if result.reason:
        plan = plan.replace(notes=(f"The plan keeps more because {result.reason}; larger pilots may help.",))
    return _add_incomplete_columns(plan, pilots, parent)


def _fit_loss_model(
    request: ReductionRequest,
    result: SearchResult,
    constraints: SearchConstraints,
    searched_rate: float,
    keep_rate: float,
    expected_row_count: int,
) -> LossModel:
    """Split the bound of `result` at `searched_rate` into rows and bits, and restate it at `keep_rate`."""
    if not (result.recipe and result.evaluator and result.extrapolation and constraints.total_row_count):
        return LossModel(expected_rows=expected_row_count)
    extrapolation, total_row_count = result.extrapolation, constraints.total_row_count
    upper = min(max(0, *(bound.scaled_upper for bound in result.bounds)), constraints.margin)
    kept_row_count = searched_rate * total_row_count
    row_loss = result.evaluator.distortion_scale * extrapolation.predict_loss(
        max(kept_row_count, extrapolation.row_count), total_row_count
    )
    if not result.is_streamed:
        row_loss += float(result.learning_curve.predict_losses(np.array([result.recipe.keep_rate]))[0])
    is_lossy = bool(result.recipe.quantizers or result.recipe.dropped_columns)
    row_loss = min(row_loss, upper) if is_lossy else upper
    quantization_loss = upper - row_loss
    if is_lossy and result.line_search and (accepted := result.line_search.accepted):
        # A measured loss can be below 0 by chance, and that of the rows overestimated.
        # Where the curve still falls, the pilots cannot show all that quantization costs on more rows.
        fraction = 1 if result.is_streamed else MIN_QUANTIZATION_FRACTION
        quantization_loss = max(
            quantization_loss, min(fraction * accepted.point.expected_loss, constraints.margin / 2)
        )
        row_loss = min(row_loss, constraints.margin - quantization_loss)
    decay = (
        extrapolation.decay
        if result.is_streamed
        else min(extrapolation.decay, request.context.capabilities.min_curve_decay)
    )
    exponent = math.log2(decay)
    row_loss *= (keep_rate**exponent - 1) / (searched_rate**exponent - 1) if searched_rate < 1 else 0
    return LossModel(
        expected_rows=expected_row_count,
        row_loss=row_loss,
        quantization_loss=quantization_loss,
        decay=decay,
        reference_rows=round(
            min(kept_row_count, extrapolation.row_count) / (keep_rate * total_row_count) * expected_row_count
        ),
    )


def _add_incomplete_columns(plan: Plan, pilots: Pilots, parent: Plan | None) -> Plan:
    """Keep the columns that reduced pilots have dropped exactly, since they can matter across sites."""
    columns = [
        column
        for column in plan.columns
        if not (pilots.has_sampling_weights and column.name == SAMPLE_WEIGHT_COLUMN)
    ]
    names = [name for name in pilots.incomplete_columns if not (parent and name in parent.dropped_columns)]
    columns += [PlanColumn(name=name) for name in names if name not in plan.column_names]
    note = (
        f"Reduced pilots lack {', '.join(map(repr, names))}, so the plan keeps that exactly; "
        "reduce pilots with --all-columns."
    )
    return plan.replace(columns=tuple(columns), notes=(*plan.notes, *[note] * bool(names)))
