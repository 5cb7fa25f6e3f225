"""Finds the most aggressive point of a path whose own evaluation bounds its loss within the margin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reduce_cli.evaluation.criteria import CriterionBound, EvaluationResult, find_binding_bound
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.search.path import PathPoint, find_point_index

TYPICAL_EVALUATION_COUNT = 3  # the selection bias is allowed for as if there were at least this many
MAX_EVALUATION_COUNT, MAX_INFEASIBLE_EVALUATION_COUNT = 7, 9
FIRST_LOSS_FRACTION = 0.45  # of the margin; the bound's width takes much of the rest
TARGET_FRACTION = 0.96  # of the margin; aiming at all of it would miss half of the time
# Stop when the next recipe's expected size exceeds this fraction of the best feasible recipe's.
MAX_SIZE_RATIO = 0.93


@dataclass(frozen=True)
class BoundedPoint:
    """A point of a path, with its recipe and the `bounds` on its criteria.

    `result` is its own evaluation or, for an interpolated point, the nearest one.
    """

    index: int
    point: PathPoint
    recipe: Recipe
    result: EvaluationResult
    bounds: Sequence[CriterionBound]

    @property
    def scaled_upper(self) -> float:
        """The worst bound, on the scale of the margin."""
        return find_binding_bound(self.bounds).scaled_upper


@dataclass(frozen=True)
class LineSearchResult:
    """The `accepted` point, or None, and all `points` that were bounded, in order."""

    accepted: BoundedPoint | None
    points: Sequence[BoundedPoint]


def evaluate_point(
    evaluator: Evaluator, path: Sequence[PathPoint], index: int, confidence: float, evaluation_count: int = 1
) -> BoundedPoint:
    """Evaluate `path[index]`, and bound it at `confidence` as the best of `evaluation_count`."""
    recipe = evaluator.fix_rows(path[index].build_recipe())
    result = evaluator.evaluate_recipe(recipe)
    return BoundedPoint(
        index, path[index], recipe, result, result.compute_bounds(confidence, evaluation_count)
    )


def run_direct_search(
    evaluator: Evaluator, path: Sequence[PathPoint], margin: float, confidence: float
) -> LineSearchResult:
    """Search `path` for a loss within `margin` at `confidence`.

    Once a point has failed, no more aggressive one is tried. So a wrong acceptance takes bad luck at the true
    boundary, not at just any point.
    """
    points: list[BoundedPoint] = []
    feasible = None
    index = find_point_index(path, FIRST_LOSS_FRACTION * margin) if path else None
    while index is not None:
        points.append(
            evaluate_point(evaluator, path, index, confidence, max(TYPICAL_EVALUATION_COUNT, len(points)))
        )
        infeasible = min(
            (point for point in points if point.scaled_upper > margin), key=_get_index, default=None
        )
        feasible = max(
            (point for point in points if not infeasible or point.index < infeasible.index),
            key=_get_index,
            default=None,
        )
        index = _choose_next_index(path, feasible, infeasible, TARGET_FRACTION * margin, len(points))
    return LineSearchResult(feasible, points)


def _get_index(point: BoundedPoint) -> int:
    return point.index


def _choose_next_index(
    path: Sequence[PathPoint],
    feasible: BoundedPoint | None,
    infeasible: BoundedPoint | None,
    target_upper: float,
    evaluation_count: int,
) -> int | None:
    low, high = feasible.index + 1 if feasible else 0, infeasible.index - 1 if infeasible else len(path) - 1
    if low > high or evaluation_count >= (
        MAX_EVALUATION_COUNT if feasible else MAX_INFEASIBLE_EVALUATION_COUNT
    ):
        return None
    index = min(
        max(_interpolate_index(path, feasible, infeasible, target_upper, evaluation_count), low), high
    )
    return (
        None
        if feasible and path[index].expected_bytes > MAX_SIZE_RATIO * feasible.point.expected_bytes
        else index
    )


def _interpolate_index(
    path: Sequence[PathPoint],
    feasible: BoundedPoint | None,
    infeasible: BoundedPoint | None,
    target_upper: float,
    evaluation_count: int,
) -> int:
    """Estimate where the bound reaches `target_upper`. Clipping keeps a noisy bound from stalling it."""
    if feasible and infeasible:
        # Between evaluated points, size is a better scale than expected loss, which can be flat or steep.
        fraction = (target_upper - feasible.scaled_upper) / (infeasible.scaled_upper - feasible.scaled_upper)
        fraction = min(fraction, 0.7 if feasible.scaled_upper > 0 else 0.85)
        fraction = max(fraction, 0.4) if feasible.scaled_upper < 0.85 * target_upper else fraction
        size = feasible.point.expected_bytes ** (1 - fraction) * infeasible.point.expected_bytes**fraction
        return int(np.argmin([abs(point.expected_bytes - size) for point in path]))
    if feasible:
        expected_loss = feasible.point.expected_loss
        slope = np.clip(expected_loss / max(feasible.scaled_upper, 1e-12), 0.7, 2.5)
        return find_point_index(path, expected_loss + (target_upper - feasible.scaled_upper) * slope)
    assert infeasible
    factor = np.clip((target_upper / infeasible.scaled_upper) ** 1.5, 0.1, 0.7) / max(1, evaluation_count - 1)
    return find_point_index(path, infeasible.point.expected_loss * factor)
