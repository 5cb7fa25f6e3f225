"""What the report says of a search."""

import math
from collections.abc import Sequence

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import MERGED_CATEGORY
from reduce_cli.evaluation.criteria import CriterionBound, CriterionKind, find_binding_bound, summarize_margin
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.metadata import (
    CandidateRecord,
    CurveFit,
    CurvePoint,
    LearningCurveRecord,
    PairLoss,
    RunMetadata,
)
from reduce_cli.quantization.quantizers import BinQuantizer, CategoryQuantizer
from reduce_cli.search.line_search import LineSearchResult
from reduce_cli.search.optimizer import SearchResult

DESCRIBED_ROW_COUNT = 50_000
FITTED_POINT_COUNT = 12


def describe_scores(evaluator: Evaluator, bounds: Sequence[CriterionBound]) -> RunMetadata:
    """Record the baseline's errors under `evaluator`, and the loss of each learner and target in `bounds`."""
    margin_bounds = [bound for bound in bounds if bound.criterion.kind is CriterionKind.MARGIN]
    worst = max(margin_bounds, key=lambda bound: bound.estimate, default=None)
    scorer = evaluator.scorers[worst.criterion.pair_index if worst else 0]
    gain = scorer.constant_error - scorer.baseline_error
    losses = [
        PairLoss(
            target=evaluator.dataset.targets[pair.target_index].name,
            learner=pair.learner.name,
            estimate=bound.estimate,
            upper=bound.upper,
        )
        for bound, pair in zip(margin_bounds, evaluator.context.pairs, strict=False)
    ]
    return RunMetadata(
        losses=tuple(losses) or None,
        baseline_error=scorer.baseline_error,
        constant_error=scorer.constant_error,
        skill_lost=(worst.estimate if worst else 0.0) * scorer.baseline_error / gain if gain > 0 else None,
    )


def describe_search(dataset: Dataset, result: SearchResult, margin: float) -> RunMetadata:
    """Record the columns, the learning curve and the evaluations of `result`, a search within `margin`.

    `dataset` has the columns that were searched.
    """
    metadata = _describe_columns(dataset, result)
    if result.evaluator is None or result.line_search is None:
        return metadata
    accepted, classes = result.line_search.accepted, dataset.targets[0].classes
    candidates = tuple(
        CandidateRecord(
            rows=point.result.row_count,
            bytes=round(point.point.expected_bytes) if result.curves else None,
            loss=summarize_margin(point.bounds)[0],
            upper=summarize_margin(point.bounds)[1],
            chosen=point is accepted,
        )
        for point in result.line_search.points
    )
    loss_by_class: dict[str, float | None] | None = None
    if accepted and accepted.result.loss_by_class and classes is not None:
        loss_by_class = dict(zip(map(str, classes.to_pylist()), accepted.result.loss_by_class, strict=True))
    return metadata.merge_update(
        describe_scores(result.evaluator, result.bounds).replace(
            candidates=candidates,
            loss_by_class=loss_by_class,
            learning_curve=_describe_learning_curve(result, result.evaluator, margin),
            notes=_describe_binding_guard(dataset, result.line_search, margin),
        )
    )


def _describe_binding_guard(
    dataset: Dataset, line_search: LineSearchResult, margin: float
) -> tuple[str, ...]:
    """Name the guard that ruled out the nearest smaller recipe, or that the accepted one is closest to."""
    if (accepted := line_search.accepted) is None:
        return ()
    rejected = (
        point for point in line_search.points if point.index > accepted.index and point.scaled_upper > margin
    )
    limiting = min(rejected, key=lambda point: point.index, default=accepted)
    if limiting is accepted and max(accepted.scaled_upper, accepted.point.expected_loss) < margin / 2:
        return ()  # the path ended first
    criterion, settings = find_binding_bound(limiting.bounds).criterion, dataset.settings
    requirement = {
        CriterionKind.SKILL: f"The model may lose only {settings.skill_loss_limit:.0%} of its gain over a "
        "constant (--max-skill-loss)",
        CriterionKind.RARE_CLASS: f"The class {criterion.subject!r} may lose only "
        f"{settings.max_class_loss:.0%} of its average precision (--max-class-loss)",
        CriterionKind.INFERRED_HOLDOUT: f"The file must also serve {criterion.subject} "
        "(unless --independent-rows is given)",
    }.get(criterion.kind)
    return (f"{requirement}, which decided the size.",) if requirement else ()


def _describe_learning_curve(
    result: SearchResult, evaluator: Evaluator, margin: float
) -> LearningCurveRecord | None:
    curve, baseline_error = result.learning_curve, evaluator.scorers[0].baseline_error
    if len(curve.keep_rates) < 2:
        return None

    def create_points(rates: np.ndarray, losses: np.ndarray) -> tuple[CurvePoint, ...]:
        pairs = zip(rates[::-1].tolist(), (losses[::-1] / evaluator.distortion_scale).tolist(), strict=True)
        return tuple(
            CurvePoint(rows=round(rate * evaluator.dataset.row_count), mse=baseline_error * (1 + loss))
            for rate, loss in pairs
        )

    rates = np.geomspace(1, curve.keep_rates[-1], FITTED_POINT_COUNT)
    return LearningCurveRecord(
        points=create_points(curve.keep_rates, curve.measured_losses),
        fit=CurveFit(points=create_points(rates, curve.predict_losses(rates))),
        reference_mse=baseline_error,
        margin=margin,
    )


def _describe_columns(dataset: Dataset, result: SearchResult) -> RunMetadata:
    """ξ_i is a feature's effect against the largest; M_i is its bins per standard deviation."""
    if result.curves is None:
        return RunMetadata()
    recipe, importances = result.recipe or Recipe(), result.curves.feature_importances
    largest = max(importances.values())
    sensitivities = {
        name: math.sqrt(value / largest) if largest > 0 else 0.0 for name, value in importances.items()
    }
    x, encoder = dataset.rows.x[:: max(1, dataset.row_count // DESCRIBED_ROW_COUNT)], dataset.encoder
    densities = {
        name: None if is_categorical else _compute_bin_density(column, name, recipe)
        for name, column, is_categorical in zip(encoder.names, x.T, encoder.is_categorical, strict=True)
    }
    top_name = max(sensitivities, key=lambda name: (bool(densities[name]), sensitivities[name]))
    categories = encoder.categories[encoder.names.index(top_name)]
    merged_names = [
        name for name, quantizer in recipe.quantizers.items() if isinstance(quantizer, CategoryQuantizer)
    ]
    return RunMetadata(
        xi_i=dict(sensitivities),
        M_i=densities,
        j=top_name,
        M_j=densities[top_name] if categories is None else float(len(categories)),
        notes=(f"Rare categories were merged into {MERGED_CATEGORY!r} in {', '.join(merged_names)}.",)
        * bool(merged_names),
    )


def _compute_bin_density(column: np.ndarray, name: str, recipe: Recipe) -> float:
    """For a feature that stays exact, the step is the usual one between its own values."""
    column = column[np.isfinite(column)]
    if name in recipe.dropped_columns or len(values := np.unique(column)) < 2:
        return 0.0
    unit, quantizer = np.abs(values).max(), recipe.quantizers.get(name)
    errors = (
        quantizer.quantize_numbers(column) / unit - column / unit
        if isinstance(quantizer, BinQuantizer)
        else np.zeros(1)
    )
    step = np.sqrt(12 * np.mean(errors**2)) or np.median(np.diff(values / unit))
    return float(min(np.std(column / unit) / max(step, 1e-300), 1e300))
