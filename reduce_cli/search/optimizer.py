"""The whole search: estimates the columns and the learning curve, builds a path, and searches it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reduce_cli.data.dataset import Dataset
from reduce_cli.evaluation.criteria import Criterion, CriterionBound, CriterionKind, summarize_margin
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.evaluation.splits import can_fix_holdout
from reduce_cli.learners.context import FitContext
from reduce_cli.quantization.curves import LAGRANGE_MULTIPLIERS, ColumnCurves
from reduce_cli.quantization.estimation import estimate_rd_curves
from reduce_cli.quantization.lattice import LATTICE_MULTIPLIERS
from reduce_cli.search.budget import compound_losses
from reduce_cli.search.constraints import MIN_ROW_COUNT, SearchConstraints
from reduce_cli.search.curve_correction import correct_curves, is_underestimated
from reduce_cli.search.extrapolation import PowerLawExtrapolation
from reduce_cli.search.fallback import try_uniform_bins
from reduce_cli.search.learning_curve import FLAT_CURVE, LearningCurve, measure_learning_curve
from reduce_cli.search.line_search import LineSearchResult, run_direct_search
from reduce_cli.search.path import PathPoint, apply_allocation, build_search_path, find_candidate_index
from reduce_cli.search.pooled_search import evaluate_first_point, run_pooled_search

HORIZON = 1.5  # in margins; greater losses need not be known
# Of the horizon, for the quantizers under which the learning curve is measured
FINE_DISTORTION_FRACTION = 1 / 8
STREAMED_ROW_FRACTION = 1 / 3  # of the margin, for rows that are chosen by extrapolation alone


class CurveNotFlatError(Exception):
    """The working rows are too few for `SearchConstraints.max_kept_row_count`."""


@dataclass(frozen=True)
class SearchResult:
    """What a search found.

    Attributes:
        recipe: None if no reduction could be shown to hold.
        bounds: On each criterion, against all rows that the margin is about.
        reason: Why more was kept than the user might expect.
        is_streamed: Whether the keep rate is of all those rows, drawn at random, and not of the working rows.
        evaluator: None if nothing was evaluated.
        curves: The columns' rate-distortion curves, if they were estimated.
        learning_curve: The loss against the keep rate.
        line_search: The points that were bounded.
        extrapolation: The learning curve beyond the working rows, where the margin is about more.
    """

    recipe: Recipe | None = None
    bounds: Sequence[CriterionBound] = ()
    reason: str | None = None
    is_streamed: bool = False
    evaluator: Evaluator | None = None
    curves: ColumnCurves | None = None
    learning_curve: LearningCurve = FLAT_CURVE
    line_search: LineSearchResult | None = None
    extrapolation: PowerLawExtrapolation | None = None

    @property
    def estimate(self) -> float:
        return summarize_margin(self.bounds)[0] if self.bounds else 0.0

    @property
    def upper(self) -> float:
        return summarize_margin(self.bounds)[1] if self.bounds else 0.0

    def accept(self, line_search: LineSearchResult, further_loss: float = 0.0) -> SearchResult:
        """Take the outcome of `line_search`, and compound its losses with `further_loss`."""
        if (accepted := line_search.accepted) is None:
            reason = "there is nothing to spare"
            if line_search.points:
                closest = min(point.scaled_upper for point in line_search.points)
                reason = f"no reduction could be shown to hold (the best bound on the loss was {closest:.2%})"
            return replace(self, line_search=line_search, reason=reason)
        bounds = [
            replace(
                bound,
                estimate=compound_losses(bound.estimate, further_loss),
                upper=compound_losses(bound.upper, further_loss),
            )
            for bound in accepted.bounds
        ]
        return replace(self, recipe=accepted.recipe, bounds=bounds, line_search=line_search)


def find_recipe(dataset: Dataset, context: FitContext, constraints: SearchConstraints) -> SearchResult:
    """Find the smallest recipe for `dataset` and the learners of `context` that meets `constraints`."""
    if constraints.margin <= 0 or dataset.row_count < MIN_ROW_COUNT:
        too_few = f"{dataset.row_count} rows are too few to measure a loss on"
        return SearchResult(
            reason=too_few if constraints.margin > 0 else "earlier stages spent the margin or the confidence"
        )
    may_fix_rows = constraints.is_final and constraints.may_drop_rows
    use_fixed_holdout = may_fix_rows and can_fix_holdout(dataset, context, constraints.margin)
    evaluator = Evaluator(
        dataset, context, use_fixed_holdout, hides_redundant_columns=not constraints.is_conservative
    )
    extrapolation, unseen_gain = None, 0.0
    if constraints.total_row_count:
        extrapolation = PowerLawExtrapolation.from_evaluator(evaluator)
        unseen_gain = extrapolation.predict_unseen_gain(constraints.total_row_count)
        if unseen_gain * evaluator.distortion_scale > constraints.margin / 2 or not constraints.may_drop_rows:
            return _find_streamed_recipe(evaluator, constraints, extrapolation, constraints.total_row_count)
    constraints = _reserve_margin(constraints, unseen_gain * evaluator.distortion_scale)
    line_search, result = _build_and_search_path(evaluator, constraints, HORIZON * constraints.margin)
    may_fall_back = constraints.may_quantize and not constraints.is_conservative
    if line_search.accepted is None and may_fall_back and not context.capabilities.is_tree_ensemble:
        line_search = try_uniform_bins(evaluator, constraints, line_search)
    return replace(result, extrapolation=extrapolation).accept(line_search, unseen_gain)


def prepare_search(
    evaluator: Evaluator, constraints: SearchConstraints, horizon: float, curves: ColumnCurves | None = None
) -> tuple[list[PathPoint], SearchResult]:
    """Build the path for `constraints` up to a loss of `horizon`, and a result that has its curves.

    The columns' `curves` are estimated unless they are given.
    """
    base_recipe, fitter = constraints.base_recipe, evaluator.fitter
    if constraints.may_quantize and curves is None:
        if base_recipe.transforms:
            fitter = replace(fitter, dataset=evaluator.get_transformed_dataset(base_recipe.transforms))
        curves = estimate_rd_curves(
            fitter,
            constraints.is_conservative,
            constraints.exact_columns,
            constraints.may_merge_categories,
            constraints.prefers_lattices,
        )
    options = [_build_path(evaluator, constraints, base_recipe, curves, horizon)]
    if base_recipe.sampler == "weighted" and constraints.is_final:  # where rows are cheap, weights do not pay
        options.append(
            _build_path(evaluator, constraints, base_recipe.replace(sampler="balanced"), curves, horizon)
        )
    path, learning_curve = min(options, key=lambda option: _get_size_at(option[0], horizon / HORIZON / 2))
    if constraints.is_conservative:
        candidates = [point for point in path if point.expected_loss <= horizon / 2]
        # On few rows, noise hides the candidates' losses, and only a coarser point shows their scale.
        may_calibrate = (
            candidates
            and constraints.total_row_count
            and not (evaluator.context.capabilities.is_differentiable or evaluator.is_expensive)
        )
        path = candidates + [
            replace(point, is_candidate=False) for point in path[len(candidates) :] if may_calibrate
        ]
    return path, SearchResult(evaluator=evaluator, curves=curves, learning_curve=learning_curve)


def _build_and_search_path(
    evaluator: Evaluator, constraints: SearchConstraints, horizon: float
) -> tuple[LineSearchResult, SearchResult]:
    """Search the path. If its first evaluation loses far more than expected, correct the curves first."""
    path, result = prepare_search(evaluator, constraints, horizon)
    margin, confidence = constraints.margin, constraints.confidence
    is_differentiable = evaluator.context.capabilities.is_differentiable
    if result.curves and path and not (is_differentiable or constraints.base_recipe.transforms):
        first = evaluate_first_point(evaluator, path, margin, confidence)
        if is_underestimated(evaluator, first):
            curves = correct_curves(evaluator, result.curves, margin)
            options = [(path, result), prepare_search(evaluator, constraints, horizon, curves)]
            path, result = min(
                options, key=lambda option: _predict_final_size(evaluator, option[0], constraints)
            )
    return run_line_search(evaluator, path, margin, confidence), result


def _predict_final_size(
    evaluator: Evaluator, path: Sequence[PathPoint], constraints: SearchConstraints
) -> float:
    """Predict where a search of `path` ends, from the ratio of true to expected loss at its first point."""
    if not path:
        return math.inf
    first = evaluate_first_point(evaluator, path, constraints.margin, constraints.confidence)
    ratio = max(first.result.scaled_estimate / max(first.point.expected_loss, 1e-9), 1)
    return _get_size_at(path, constraints.margin / 2 / ratio)


def run_line_search(
    evaluator: Evaluator, path: Sequence[PathPoint], margin: float, confidence: float
) -> LineSearchResult:
    """Search `path` for a loss within `margin` at `confidence`, in the way that suits the learners."""
    search = run_direct_search if evaluator.context.capabilities.is_differentiable else run_pooled_search
    return search(evaluator, path, margin, confidence)


def _build_path(
    evaluator: Evaluator,
    constraints: SearchConstraints,
    base_recipe: Recipe,
    curves: ColumnCurves | None,
    horizon: float,
) -> tuple[list[PathPoint], LearningCurve]:
    learning_curve = FLAT_CURVE
    if constraints.may_drop_rows:
        measured_recipe, row_count = base_recipe, evaluator.dataset.row_count
        if curves and evaluator.context.capabilities.is_differentiable:  # dropped columns then need no rows
            max_distortion = FINE_DISTORTION_FRACTION * horizon / evaluator.distortion_scale
            measured_recipe = apply_allocation(
                base_recipe, curves, curves.find_lagrange_multiplier(max_distortion, row_count), row_count
            )
        learning_curve = measure_learning_curve(evaluator, measured_recipe, horizon)
    multipliers = LATTICE_MULTIPLIERS if constraints.prefers_lattices else LAGRANGE_MULTIPLIERS
    path = build_search_path(
        evaluator, base_recipe, learning_curve, curves, constraints.base_loss, multipliers
    )
    return path, learning_curve


def _get_size_at(path: Sequence[PathPoint], expected_loss: float) -> float:
    return path[find_candidate_index(path, expected_loss)].expected_bytes if path else math.inf


def _reserve_margin(constraints: SearchConstraints, loss: float) -> SearchConstraints:
    return replace(constraints, margin=(1 + constraints.margin) / (1 + loss) - 1)


def _find_streamed_recipe(
    evaluator: Evaluator,
    constraints: SearchConstraints,
    extrapolation: PowerLawExtrapolation,
    total_row_count: int,
) -> SearchResult:
    """The curve still falls where the working rows end. Rows then come from it, and bits from a line search.

    Detail that is worthless on few rows can matter on many. So no point is accepted whose conservative
    distortion alone would take over half of the margin, however well it scores on the working rows.
    """
    row_count: float = total_row_count
    if constraints.may_drop_rows:
        row_margin = STREAMED_ROW_FRACTION * constraints.margin / evaluator.distortion_scale
        row_count = extrapolation.find_row_count(row_margin, total_row_count)
    if row_count > constraints.max_sampled_rate * total_row_count:
        row_count = total_row_count
    if constraints.max_kept_row_count and row_count > constraints.max_kept_row_count:
        raise CurveNotFlatError
    row_loss, base_recipe = (
        extrapolation.predict_loss(row_count, total_row_count),
        constraints.base_recipe.replace(sampler="random"),
    )
    constraints = _reserve_margin(constraints, row_loss * evaluator.distortion_scale)
    constraints = replace(constraints, base_recipe=base_recipe, may_drop_rows=False, is_conservative=True)
    line_search, result = _build_and_search_path(evaluator, constraints, constraints.margin)
    result = result.accept(line_search, row_loss)
    pairs = range(len(evaluator.context.pairs))
    bounds = result.bounds or [
        CriterionBound(Criterion(CriterionKind.MARGIN, index), 0, 0) for index in pairs
    ]
    return replace(
        result,
        recipe=(result.recipe or base_recipe).replace(
            keep_rate=base_recipe.keep_rate * row_count / total_row_count
        ),
        bounds=[
            replace(bound, estimate=max(bound.estimate, row_loss), upper=max(bound.upper, row_loss))
            for bound in bounds
        ],
        reason=f"the learning curve still falls at the {evaluator.dataset.row_count:,} rows that were fitted",
        is_streamed=True,
        extrapolation=extrapolation,
    )
