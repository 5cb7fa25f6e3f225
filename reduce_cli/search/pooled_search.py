"""The line search for learners whose fits are noisy and expensive. It bounds points by `LossCurve`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from reduce_cli.evaluation.criteria import HELD_OUT_ALLOWANCE, Criterion, CriterionBound, CriterionKind
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.search.line_search import BoundedPoint, LineSearchResult, evaluate_point
from reduce_cli.search.loss_curve import (
    MIN_EXPECTED_FRACTION,
    SAMPLE_DEVIATION_FRACTION,
    SHARED_NOISE_FRACTION,
    LossCurve,
)
from reduce_cli.search.path import PathPoint, find_candidate_index, find_point_index

FIRST_LOSS_FRACTION = 0.55  # of the margin, which is about where a search ends
# An evaluation is noisy if its standard error exceeds this fraction of the margin. A second one is then made
# where the loss is `SIGNAL_TO_NOISE_RATIO` standard errors, but at most `MAX_COARSE_LOSS` margins.
NOISY_ERROR_FRACTION, SIGNAL_TO_NOISE_RATIO, MAX_COARSE_LOSS = 0.2, 8, 12
# A point is accepted only if one within this ratio of its expected loss was evaluated, and one beyond it.
MAX_INTERPOLATION_RATIO = 1.8
MAX_EXTRAPOLATION_RATIO = 4  # from the most aggressive evaluation to the next
MAX_EVALUATION_COUNT, MAX_EXPENSIVE_EVALUATION_COUNT, MAX_INFEASIBLE_EVALUATION_COUNT = 4, 3, 7
# Stop when the next recipe's expected size exceeds this fraction of the best feasible recipe's.
MAX_SIZE_RATIO = 0.95
_REFERENCE_CONFIDENCE = 0.95  # at which a bound's width is converted to a standard error


@dataclass(frozen=True)
class _Posterior:
    """The `estimates` and `uppers` of each of `criteria`, in the shape (criterion_count, point_count)."""

    criteria: Sequence[Criterion]
    estimates: np.ndarray
    uppers: np.ndarray

    def get_bounds(self, index: int) -> list[CriterionBound]:
        columns = zip(
            self.criteria, self.estimates[:, index].tolist(), self.uppers[:, index].tolist(), strict=True
        )
        return [CriterionBound(*values) for values in columns]

    def scale_worst(self, values: np.ndarray) -> np.ndarray:
        """Return the worst of `values` at each point, on the scale of the margin."""
        return (np.array([criterion.scale for criterion in self.criteria])[:, None] * values).max(axis=0)


def evaluate_first_point(
    evaluator: Evaluator, path: Sequence[PathPoint], margin: float, confidence: float
) -> BoundedPoint:
    """Evaluate the point of `path` at which a search within `margin` starts, and bound it at `confidence`."""
    return evaluate_point(
        evaluator, path, find_candidate_index(path, FIRST_LOSS_FRACTION * margin), confidence
    )


def run_pooled_search(
    evaluator: Evaluator, path: Sequence[PathPoint], margin: float, confidence: float
) -> LineSearchResult:
    """Search `path` for the most aggressive point whose pooled bound at `confidence` is within `margin`."""
    if not path:
        return LineSearchResult(None, [])
    positions = np.maximum([point.expected_loss for point in path], 0) + MIN_EXPECTED_FRACTION * margin
    max_count = MAX_EXPENSIVE_EVALUATION_COUNT if evaluator.is_expensive else MAX_EVALUATION_COUNT
    points = [evaluate_first_point(evaluator, path, margin, confidence)]
    while True:
        posterior = _fit_posterior(path, points, margin, confidence)
        indices, uppers = np.array([point.index for point in points]), posterior.scale_worst(posterior.uppers)
        # Nothing beyond an evaluated point that fails is accepted.
        is_allowed = np.arange(len(path)) < indices[uppers[indices] > margin].min(initial=len(path))
        is_allowed &= [point.is_candidate for point in path]
        distances = np.abs(np.log(positions[:, None] / positions[indices])).min(axis=1)
        is_supported = (distances <= math.log(MAX_INTERPOLATION_RATIO)) & (
            np.arange(len(path)) <= indices.max()
        )
        best_index = _find_last(is_allowed & is_supported & (uppers <= margin))
        if len(points) >= (max_count if best_index is not None else MAX_INFEASIBLE_EVALUATION_COUNT):
            break
        next_index = _choose_coarse_index(path, points, margin)
        if next_index is None:
            next_index = _choose_next_index(posterior, points, positions, is_allowed, margin)
            if (
                best_index is not None
                and path[next_index].expected_bytes > MAX_SIZE_RATIO * path[best_index].expected_bytes
            ):
                break
        if next_index in indices:
            # Where only noise rules out even the finest recipes, their neighbours can narrow the bound.
            unevaluated = np.setdiff1d(
                np.flatnonzero(posterior.scale_worst(posterior.estimates) <= margin), indices
            )
            if best_index is not None or not len(unevaluated):
                break
            next_index = int(unevaluated[0])
        points.append(evaluate_point(evaluator, path, next_index, confidence))
    points = [replace(point, bounds=posterior.get_bounds(point.index)) for point in points]
    if best_index is None:
        return LineSearchResult(None, points)
    nearest = min(points, key=lambda point: abs(point.index - best_index))
    if nearest.index != best_index:
        recipe = path[best_index].build_recipe()
        result = replace(nearest.result, row_count=round(recipe.keep_rate * evaluator.dataset.row_count))
        points.append(
            nearest := BoundedPoint(
                best_index, path[best_index], recipe, result, posterior.get_bounds(best_index)
            )
        )
    return LineSearchResult(nearest, points)


def _fit_posterior(
    path: Sequence[PathPoint], points: Sequence[BoundedPoint], margin: float, confidence: float
) -> _Posterior:
    expected_losses, indices = (
        np.array([point.expected_loss for point in path]),
        np.array([point.index for point in points]),
    )
    criteria, estimates, uppers = list(points[0].result.losses), [], []
    for criterion in criteria:
        losses = [point.result.losses[criterion] for point in points]
        rows = [
            (loss.estimate, _compute_standard_error(point, criterion), math.sqrt(loss.sample_variance))
            for point, loss in zip(points, losses, strict=True)
        ]
        measured, errors, deviations = criterion.scale * np.transpose(rows)
        curve = LossCurve.from_evaluations(expected_losses, indices, measured, errors, deviations, margin)
        estimates.append(curve.estimates / criterion.scale)
        allowances = criterion.add_allowance(1.0) * np.abs(estimates[-1])
        uppers.append(
            curve.compute_upper_bounds(criterion.get_confidence(confidence)) / criterion.scale + allowances
        )
    return _Posterior(criteria, np.array(estimates), np.array(uppers))


def _compute_standard_error(point: BoundedPoint, criterion: Criterion) -> float:
    """Compute a standard error that includes the widening for heavy tails and for few degrees of freedom."""
    width = point.result.losses[criterion].compute_width(_REFERENCE_CONFIDENCE, covers_next_sample=False)
    return width / NormalDist().inv_cdf(_REFERENCE_CONFIDENCE)


def _compute_noise(point: BoundedPoint) -> float:
    """Compute the largest standard error of the loss itself at `point`, on the scale of the margin."""
    criteria = (
        criterion for criterion in point.result.losses if criterion.kind is not CriterionKind.RARE_CLASS
    )
    return max(criterion.scale * _compute_standard_error(point, criterion) for criterion in criteria)


def _choose_coarse_index(
    path: Sequence[PathPoint], points: Sequence[BoundedPoint], margin: float
) -> int | None:
    """After a noisy first evaluation, choose a point whose loss should be far above that noise."""
    noise, first = _compute_noise(points[0]), points[0]
    coarse_loss = min(SIGNAL_TO_NOISE_RATIO * noise, MAX_COARSE_LOSS * margin)
    if (
        len(points) > 1
        or noise <= NOISY_ERROR_FRACTION * margin
        or first.result.scaled_estimate > max(coarse_loss / 2, 3 * noise)
    ):
        return None
    index = find_point_index(path, coarse_loss)
    return index if index > first.index else None


def _choose_next_index(
    posterior: _Posterior,
    points: Sequence[BoundedPoint],
    positions: np.ndarray,
    is_allowed: np.ndarray,
    margin: float,
) -> int:
    """Choose the most aggressive point that should pass once its own evaluation has narrowed its bound."""
    # The part of the noise that evaluations share does not average out.
    noise = min(map(_compute_noise, points)) / (1 - SHARED_NOISE_FRACTION)
    quantile = NormalDist().inv_cdf(_REFERENCE_CONFIDENCE)
    scales = np.array([criterion.scale for criterion in posterior.criteria])[:, None]
    widths = np.maximum(posterior.uppers - posterior.estimates, 1e-12)
    # The allowances for the next sample and for the held-out rows do not shrink.
    allowances = HELD_OUT_ALLOWANCE * np.abs(posterior.estimates)
    sample_widths = quantile * SAMPLE_DEVIATION_FRACTION * np.abs(posterior.estimates)
    reducible = np.sqrt(np.maximum((widths - allowances) ** 2 - sample_widths**2, 1e-24))
    reduced = 1 / np.hypot(1 / reducible, scales / max(quantile * noise, 1e-12))
    narrowed = np.minimum(allowances + np.hypot(sample_widths, reduced), widths)
    is_in_reach = positions <= MAX_EXTRAPOLATION_RATIO * positions[max(point.index for point in points)]
    is_in_reach[: max(point.index for point in points) + 2] = True
    return (
        _find_last(
            is_allowed & is_in_reach & (posterior.scale_worst(posterior.estimates + narrowed) <= margin)
        )
        or 0
    )


def _find_last(is_match: np.ndarray) -> int | None:
    return int(np.flatnonzero(is_match)[-1]) if is_match.any() else None
