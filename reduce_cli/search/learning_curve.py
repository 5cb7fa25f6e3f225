"""How the loss grows as rows are left out."""

import math
from dataclasses import dataclass

import numpy as np

from reduce_cli.evaluation.criteria import EvaluationResult
from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe

# Trees need enough rows for their validation tenth, and for a few leaves.
MIN_DIFFERENTIABLE_ROW_COUNT, MIN_TREE_ROW_COUNT = 30, 150
RATE_STEP = 0.4
MAX_MEASURED_RATE = 0.6  # above it, the loss is too small to measure
MAX_FIRST_ROW_COUNT = 100_000
# Rows per feature around which a smooth learner's curve begins to rise
FAST_FIT_ROWS_PER_FEATURE, DIFFERENTIABLE_ROWS_PER_FEATURE = 10, 100
# The loss is about a power of (rows left out / rows kept). Weighted samples first leave out rows that teach
# next to nothing, so their exponent is higher.
PRIOR_EXPONENT, WEIGHTED_PRIOR_EXPONENT, EXPONENT_DEVIATION = 0.95, 1.4, 0.2
POWER_LAW_ERROR = 0.1  # the relative error of that law


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """The loss at each keep rate that was measured, from all rows down.

    Attributes:
        keep_rates: Descending from 1.
        measured_losses: The loss at each, on the scale of the margin.
        losses: The same after smoothing.
        exponent: Between those rates, the loss follows this power of the rows left out per row kept.
        min_keep_rate: The lowest rate worth considering.
    """

    keep_rates: np.ndarray
    measured_losses: np.ndarray
    losses: np.ndarray
    exponent: float = 1.0
    min_keep_rate: float = 1.0

    def predict_losses(self, keep_rates: np.ndarray) -> np.ndarray:
        """Predict the loss at each of `keep_rates`."""
        if len(self.keep_rates) < 2:
            return np.zeros(len(keep_rates))
        known, requested = ((1 / rates - 1) ** self.exponent for rates in (self.keep_rates, keep_rates))
        return np.interp(requested, known, self.losses) * np.maximum(requested / known[-1], 1)


FLAT_CURVE = LearningCurve(np.ones(1), np.zeros(1), np.zeros(1))


def measure_learning_curve(evaluator: Evaluator, base_recipe: Recipe, horizon: float) -> LearningCurve:
    """Measure `base_recipe` at ever lower keep rates, until its loss passes `horizon`."""
    dataset, capabilities = evaluator.dataset, evaluator.context.capabilities
    class_count = max(len(target.classes or ()) for target in dataset.targets)
    min_row_count = MIN_DIFFERENTIABLE_ROW_COUNT if capabilities.is_differentiable else MIN_TREE_ROW_COUNT
    min_rate = max(min_row_count, 2 * class_count) / dataset.row_count
    if min_rate >= RATE_STEP:
        return FLAT_CURVE
    results: dict[float, EvaluationResult] = {}

    def measure_loss(rate: float) -> float:
        if rate not in results:
            [results[rate]] = evaluator.estimate_losses([base_recipe.replace(keep_rate=rate)])
        return results[rate].scaled_estimate

    first_row_count = MAX_FIRST_ROW_COUNT
    if capabilities.is_differentiable:
        rows_per_feature = (
            FAST_FIT_ROWS_PER_FEATURE if capabilities.has_fast_fit else DIFFERENTIABLE_ROWS_PER_FEATURE
        )
        first_row_count = rows_per_feature * (len(dataset.encoder.names) + 1)
    rate = first_rate = max(min_rate, min(RATE_STEP, first_row_count / dataset.row_count))
    while measure_loss(rate) < horizon and rate > min_rate:
        rate = max(rate * RATE_STEP, min_rate)
    rate = first_rate
    # A power law bridges a longer way to all rows than interpolation does.
    small_loss, max_rate = (
        (horizon / 6, MAX_MEASURED_RATE) if capabilities.is_differentiable else (horizon, RATE_STEP)
    )
    while measure_loss(rate) > small_loss and rate / RATE_STEP <= max_rate:
        rate /= RATE_STEP
    rates = np.array([1.0, *sorted(results, reverse=True)])
    losses = np.nan_to_num([0.0, *map(measure_loss, rates[1:].tolist())], nan=1e6, posinf=1e6)
    if capabilities.is_differentiable:
        return LearningCurve(rates, losses, _make_monotone(rates, losses), min_keep_rate=float(rates[-1]))
    errors = [
        evaluator.distortion_scale
        * max(math.sqrt(loss.test_variance) for loss in results[rate].margin_losses)
        for rate in rates[1:].tolist()
    ]
    prior_exponent = WEIGHTED_PRIOR_EXPONENT if base_recipe.sampler == "weighted" else PRIOR_EXPONENT
    smoothed, exponent = _fit_power_law(
        rates[1:], losses[1:], np.nan_to_num(errors, posinf=1e6), prior_exponent
    )
    return LearningCurve(
        rates, losses, np.append(0, smoothed), exponent, max(min_rate, float(rates[-1]) * RATE_STEP)
    )


def _make_monotone(keep_rates: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """A flat curve's points are mostly noise, so a steep law through each bounds the earlier ones."""
    odds = 1 / keep_rates - 1
    floors = np.max(losses[1:] * np.minimum(odds[:, None] / odds[1:], 1) ** 1.5, axis=1, initial=0)
    return np.maximum.accumulate(np.maximum(losses, floors)) + 1e-4 * odds / max(odds[-1], 1)


def _fit_power_law(
    keep_rates: np.ndarray, losses: np.ndarray, errors: np.ndarray, prior_exponent: float
) -> tuple[np.ndarray, float]:
    """Fit `losses`, which have standard `errors`. Return the fitted losses and the exponent."""
    exponents = prior_exponent + EXPONENT_DEVIATION * np.linspace(-3, 3, 25)
    shapes = (1 / keep_rates - 1) ** exponents[:, None]
    precisions = 1 / (errors**2 + (POWER_LAW_ERROR * losses) ** 2 + 1e-12)
    information = shapes**2 @ precisions
    # A loss that cannot be told from zero still counts as about one standard error.
    fitted = (
        shapes * np.maximum(shapes @ (precisions * losses) / information, 1 / np.sqrt(information))[:, None]
    )
    best = int(
        np.argmin(
            (fitted - losses) ** 2 @ precisions + ((exponents - prior_exponent) / EXPONENT_DEVIATION) ** 2
        )
    )
    return fitted[best], float(exponents[best])
