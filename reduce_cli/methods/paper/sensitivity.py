"""Equations 3 to 6: how far a model's predictions move with each feature."""

import numpy as np

from reduce_cli.learners.base import Model
from reduce_cli.methods.paper.ranges import ColumnRanges
from reduce_cli.seeds import create_rng

DIFFERENTIAL_STEP = 1 / 1000  # δ, in standard deviations
TREE_STEP = 1 / 8  # trees have no derivative, so their step is as wide as a typical bin
PERMUTATION_SQUARED_STEP = 2.0  # the mean squared difference of two draws, in variances


def estimate_squared_slopes(
    model: Model, x: np.ndarray, ranges: ColumnRanges, is_differentiable: bool, seed: int
) -> np.ndarray:
    """Estimate E[(∂f/∂x_i)²]·var(x_i) for each feature.

    A feature that cannot take a small step is permuted, which gives the same figure for a linear model. That
    includes a binary feature under any learner, since the slope at 0 or 1 says nothing of a flip.

    Args:
        model: The function f.
        x: The rows to average over, of shape (row_count, feature_count).
        ranges: The ranges of the numeric features.
        is_differentiable: Whether `model` has a derivative.
        seed: The user's seed.
    """
    rng, slopes = create_rng(seed, "sensitivity"), np.zeros(x.shape[1])
    predictions, perturbed = model.predict(x), x.copy(order="K")
    for index in range(x.shape[1]):
        column = ranges.get(index)
        if column is None or (column.is_discrete and not is_differentiable) or column.value_count == 2:
            perturbed[:, index], squared_step = rng.permutation(x[:, index]), PERMUTATION_SQUARED_STEP
        else:
            step = DIFFERENTIAL_STEP if is_differentiable else TREE_STEP
            signs = 1 if is_differentiable else rng.choice([-1, 1], len(x))
            with np.errstate(over="ignore"):
                perturbed[:, index] += step * column.standard_deviation * signs
            squared_step = step**2
        slopes[index] = ((model.predict(perturbed) - predictions) ** 2).sum(axis=1).mean() / squared_step
        perturbed[:, index] = x[:, index]
    return slopes


def compute_correction_factors(squared_slopes: np.ndarray) -> np.ndarray:
    """Compute the ξ_i of equation 6 from `squared_slopes`. All are 1 for a model that uses no feature."""
    largest = squared_slopes.max()
    return np.sqrt(squared_slopes / largest) if largest > 0 else np.ones(len(squared_slopes))
