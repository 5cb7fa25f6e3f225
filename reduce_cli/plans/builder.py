"""Turns a recipe into a plan, and derives the plan that the report of a plain `reduce all` holds."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import ROUND_CEILING

import numpy as np
import pyarrow as pa

from reduce_cli.data.dataset import Dataset
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.metadata import Loss
from reduce_cli.methods.base import ReductionRequest
from reduce_cli.plans.drift.baseline import DriftBaseline
from reduce_cli.plans.drift.fitting import fit_baselines
from reduce_cli.plans.drift.sample import MAX_SAMPLE_ROW_COUNT, compute_sample_row_count
from reduce_cli.plans.loss_model import (
    RUN_QUANTIZATION_FRACTION,
    RUN_ROW_FRACTION,
    LossModel,
    round_to_digits,
)
from reduce_cli.plans.plan import Plan, PlanColumn, format_class_labels
from reduce_cli.plans.scan import sample_table
from reduce_cli.quantization.quantizers import BinQuantizer
from reduce_cli.sampling.registry import BALANCED_KINDS
from reduce_cli.search.optimizer import SearchResult
from reduce_cli.search.path import apply_allocation

NEARLY_CONSTANT_FRACTION = 0.99
RAREST_CLASS_ROW_COUNT = 10  # expected among all kept rows, so that the class is lost once in 22,000 merges
MAX_SAMPLED_RATE = 0.9  # above it, sampling saves less than it costs to encode times and counters with holes
# Random rows lose up to this multiple of what as many balanced rows lose for a tree ensemble.
RANDOM_LOSS_FACTOR = 4
# A smooth learner loses about parameters / rows; this allows for heteroscedastic noise and high leverage.
PARAMETER_LOSS_FACTOR = 2


def list_exact_columns(baselines: Mapping[str, DriftBaseline]) -> tuple[str, ...]:
    """List the columns of `baselines` that cost next to nothing in a site's file, and must not be dropped.

    They hardly vary within one file, and the pilots cannot show what their later values are worth.
    """
    return tuple(
        name
        for name, baseline in baselines.items()
        if baseline.kind in ("constant", "calendar") or baseline.mode_fraction >= NEARLY_CONSTANT_FRACTION
    )


def choose_keep_rate(dataset: Dataset, min_keep_rate: float, expected_row_count: int) -> float:
    """Round `min_keep_rate` up, so far that `expected_row_count` input rows keep each class of `dataset`."""
    for index, target in enumerate(dataset.targets):
        if target.classes is not None:
            codes = dataset.rows.y[:, index]
            rarest_fraction = np.unique(codes[~np.isnan(codes)], return_counts=True)[1].min() / len(codes)
            min_keep_rate = max(
                min_keep_rate, RAREST_CLASS_ROW_COUNT / (rarest_fraction * expected_row_count)
            )
    return 1.0 if min_keep_rate > MAX_SAMPLED_RATE else round_to_digits(min_keep_rate, ROUND_CEILING)


def assemble_plan(
    request: ReductionRequest,
    recipe: Recipe,
    baselines: Mapping[str, DriftBaseline],
    model: LossModel,
    loss: Loss,
) -> Plan:
    """Build the plan that applies `recipe` to tables like the dataset of `request`.

    Args:
        request: Gives the schema, the settings and the transforms.
        recipe: Its keep rate is of all expected rows.
        baselines: By column name.
        model: The loss against the number of input rows.
        loss: The loss at the expected rows.
    """
    dataset, settings, exact_names = request.dataset, request.settings, set(list_exact_columns(baselines))
    dropped_names = tuple(name for name in recipe.dropped_columns if name not in exact_names)
    columns = []
    for field, values in zip(dataset.table.schema, dataset.table.columns, strict=True):
        baseline, quantizer = baselines.get(field.name), recipe.quantizers.get(field.name)
        is_empty = values.null_count == len(values) and (
            field.type == pa.null() or pa.types.is_floating(field.type)
        )
        column = PlanColumn(name=field.name, type=None if is_empty else str(field.type), baseline=baseline)
        # Later times and ids would fall into the last bin, or into none.
        if (
            isinstance(quantizer, BinQuantizer)
            and field.name not in exact_names
            and not (baseline and baseline.kind == "sequence")
        ):
            column = column.replace_quantizer(quantizer)
        columns.append(column)
    classes = {
        target.name: format_class_labels(target.classes)
        for target in dataset.targets
        if target.classes is not None
    }
    return Plan(
        settings=settings.to_stored().replace(seed=0, keep_order=False),
        all_rows=settings.all_rows,
        all_columns=settings.all_columns,
        expected_rows=model.expected_rows,
        keep_rate=recipe.keep_rate,
        loss=loss,
        loss_model=model,
        classes=classes.pop(settings.targets[0], None),
        other_classes=classes,
        dropped_columns=dropped_names,
        unused_columns=settings.drop,
        fill_values={
            name: value
            for name in dropped_names
            if (value := _get_typical_value(baselines.get(name))) is not None
        },
        transforms=request.metadata.transforms or (),
        columns=tuple(column for column in columns if column.name not in dropped_names),
        monitored_columns=tuple(column for column in columns if column.name in dropped_names),
    )


def build_run_plan(request: ReductionRequest, search: SearchResult) -> Plan:
    """Derive a plan for further tables like the input of `request` from its `search`, without any fit.

    The run's own recipe would not do. It is as coarse as one input allows, and coarser still where balanced
    rows make up for it. Sites draw their rows at random.
    """
    dataset, alpha, recipe = request.dataset, request.settings.alpha, Recipe()
    sample = sample_table(
        dataset.table, compute_sample_row_count(dataset.table.num_columns) / dataset.row_count
    )
    if search.recipe and search.evaluator:
        scale = search.evaluator.distortion_scale
        if search.curves:
            multiplier = search.curves.find_lagrange_multiplier(
                RUN_QUANTIZATION_FRACTION * alpha / scale, dataset.row_count
            )
            recipe = apply_allocation(
                recipe, replace(search.curves, fold_curves=()), multiplier, dataset.row_count
            )
        min_keep_rate = _estimate_random_keep_rate(request, search, RUN_ROW_FRACTION * alpha)
        recipe = recipe.replace(keep_rate=choose_keep_rate(dataset, min_keep_rate, dataset.source.row_count))
    model = LossModel(
        expected_rows=dataset.source.row_count,
        row_loss=RUN_ROW_FRACTION * alpha * (recipe.keep_rate < 1),
        quantization_loss=RUN_QUANTIZATION_FRACTION
        * alpha
        * bool(recipe.quantizers or recipe.dropped_columns),
    )
    loss = Loss(basis="not measured: an earlier run's estimates, with finer quantizers and more rows")
    baselines = fit_baselines([sample], dataset.inferred_columns.entities)
    note = "This plan comes from one run, and no retraining has checked it; `reduce plan` checks its plans."
    return assemble_plan(request, recipe, baselines, model.round_for_storage(), loss).replace(notes=(note,))


def _estimate_random_keep_rate(request: ReductionRequest, search: SearchResult, margin: float) -> float:
    """Estimate the fraction of the input that random rows need for a loss within `margin`."""
    dataset, context, recipe, evaluator = request.dataset, request.context, search.recipe, search.evaluator
    assert recipe and evaluator
    if request.settings.all_rows or search.is_streamed:
        return recipe.keep_rate
    is_balanced = recipe.sampler in (*BALANCED_KINDS, "weighted")
    if is_balanced and context.capabilities.is_differentiable:
        loss_by_rows = 0.0
        for pair, scorer in zip(context.pairs, evaluator.scorers, strict=True):
            train_set = dataset.rows.take_rows(
                np.arange(0, dataset.row_count, 1 + dataset.row_count // MAX_SAMPLE_ROW_COUNT)
            ).get_matrix(pair.target_index)
            # A classifier's excess error is absolute, so it counts for more where the error is small.
            factor = PARAMETER_LOSS_FACTOR / (
                min(max(2 * scorer.baseline_error, 1e-6), 1) if train_set.class_count else 1
            )
            loss_by_rows = max(loss_by_rows, factor * pair.learner.count_parameters(train_set))
        return 1 / (1 + margin * dataset.labelled_row_count / (evaluator.distortion_scale * loss_by_rows))
    rates = np.geomspace(1, search.learning_curve.min_keep_rate, 100)
    losses = search.learning_curve.predict_losses(rates) * (RANDOM_LOSS_FACTOR if is_balanced else 1)
    return (
        max(recipe.keep_rate, float(rates[losses <= margin].min(initial=1)))
        * dataset.row_count
        / dataset.labelled_row_count
    )


def _get_typical_value(baseline: DriftBaseline | None) -> float | None:
    if baseline is None or baseline.scale is None:
        return None
    if baseline.mode_fraction >= 0.5 and baseline.common_values:
        return float(baseline.common_values[0][0])
    scale = baseline.scale
    return float(f"{scale.invert_score(0):.2g}") if scale.log_unit else scale.center
