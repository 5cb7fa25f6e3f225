"""One path over rows and bits together: for each expected loss, the recipe that should be smallest."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.quantization.curves import LAGRANGE_MULTIPLIERS, ColumnCurves
from reduce_cli.sampling.registry import BALANCED_KINDS
from reduce_cli.search.learning_curve import LearningCurve

CONTEXT_CODING_FACTOR = 0.8  # columns coded given one another cost this fraction of their own entropies
WEIGHT_BITS = 1.3  # per row, once half of the rows are left out
HEADER_BYTES = 100
# Retraining loses this multiple of the estimated distortion. Rows that are balanced for a smooth learner
# after quantization undo much of it.
DISTORTION_FACTOR, BALANCED_DISTORTION_FACTOR = 1.3, 0.45
LOG_RATE_STEP = 0.04
MIN_SIZE_STEP = 0.01  # between neighbouring points of a path


@dataclass(frozen=True)
class PathPoint:
    """A recipe, built on demand, with the estimates that steer the search.

    A point that is not `is_candidate` is never accepted. Its evaluation only calibrates the others' losses.
    """

    expected_loss: float
    expected_bytes: float
    build_recipe: Callable[[], Recipe]
    is_candidate: bool = True


def build_search_path(
    evaluator: Evaluator,
    base_recipe: Recipe,
    learning_curve: LearningCurve,
    curves: ColumnCurves | None,
    base_loss: float = 0.0,
    multipliers: np.ndarray = LAGRANGE_MULTIPLIERS,
) -> list[PathPoint]:
    """List points from conservative to aggressive.

    Args:
        evaluator: Gives the rows and the learners.
        base_recipe: What every point starts from.
        learning_curve: The loss of further sampling. A flat curve keeps the base's rate.
        curves: The columns' options. None keeps the base's columns.
        base_loss: The expected loss of `base_recipe` itself.
        multipliers: The Lagrange multipliers to allocate bits by.
    """
    min_rate = learning_curve.min_keep_rate
    rates = np.geomspace(1, min_rate, 1 + math.ceil(-math.log(min_rate) / LOG_RATE_STEP))
    undoes_quantization = (
        evaluator.context.capabilities.is_differentiable
        and base_recipe.sampler in BALANCED_KINDS
        and not base_recipe.samples_first
    )
    factor = evaluator.distortion_scale * (
        BALANCED_DISTORTION_FACTOR if undoes_quantization else DISTORTION_FACTOR
    )
    points: list[PathPoint] = []
    allocations: dict[float, list[tuple[float, float, float]]] = {}
    for rate, row_loss in zip(
        rates.tolist(), (base_loss + learning_curve.predict_losses(rates)).tolist(), strict=True
    ):
        recipe = base_recipe.replace(keep_rate=base_recipe.keep_rate * rate)
        row_count = max(evaluator.dataset.row_count * recipe.keep_rate, 1)
        if curves is None:
            points += [PathPoint(row_loss, row_count, recipe.replace)] * (rate < 1)
            continue
        weight_bits = (recipe.sampler == "weighted") * WEIGHT_BITS * min(2 * (1 - recipe.keep_rate), 1)
        size_class = 4.0 ** round(math.log2(row_count) / 2)  # allocations hardly differ within one
        if size_class not in allocations:
            options = (curves.allocate_bits(multiplier, size_class) for multiplier in multipliers)
            allocations[size_class] = [
                (option.distortion, option.bits_per_row, option.fixed_bits) for option in options
            ]
        for multiplier, (distortion, bits, fixed_bits) in zip(
            multipliers, allocations[size_class], strict=True
        ):
            size = estimate_file_size(CONTEXT_CODING_FACTOR * bits + weight_bits, fixed_bits, row_count)
            points.append(
                PathPoint(
                    row_loss + factor * distortion,
                    size,
                    partial(apply_allocation, recipe, curves, multiplier, size_class),
                )
            )
    path: list[PathPoint] = []
    for point in sorted(points, key=lambda point: (point.expected_loss, point.expected_bytes)):
        if not path or point.expected_bytes < (1 - MIN_SIZE_STEP) * path[-1].expected_bytes:
            path.append(point)
    return path


def apply_allocation(
    base_recipe: Recipe, curves: ColumnCurves, lagrange_multiplier: float, row_count: float
) -> Recipe:
    """Give `base_recipe` the columns that `lagrange_multiplier` picks from `curves` for `row_count` rows."""
    allocation = curves.allocate_bits(lagrange_multiplier, row_count)
    fold_recipes = tuple(
        apply_allocation(Recipe(), fold_curves, lagrange_multiplier, row_count)
        for fold_curves in curves.fold_curves
    )
    return base_recipe.replace(
        quantizers=allocation.quantizers,
        dropped_columns=allocation.dropped_columns,
        fold_recipes=fold_recipes,
    )


def find_point_index(path: Sequence[PathPoint], expected_loss: float) -> int:
    """Find the most aggressive point of `path` within `expected_loss`, or else the first."""
    return max(bisect_right(path, expected_loss, key=lambda point: point.expected_loss) - 1, 0)


def find_candidate_index(path: Sequence[PathPoint], expected_loss: float) -> int:
    """Apply `find_point_index` to the candidates of `path`, which come first."""
    return find_point_index([point for point in path if point.is_candidate], expected_loss)


def estimate_file_size(bits_per_row: float, fixed_bits: float, row_count: float) -> float:
    """Estimate a file's bytes. A set needs no bits for its order, and repeated rows cost little."""
    excess = (bits_per_row - math.log2(row_count / math.e)) / 4
    soft_positive_part = max(excess, 0) + math.log1p(math.exp(-abs(excess)))
    return (4 * row_count * soft_positive_part + fixed_bits) / 8 + HEADER_BYTES
