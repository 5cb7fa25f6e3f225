"""What the LightGBM and XGBoost learners share: the validation rows that stop their training."""

from dataclasses import dataclass

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.design import OrdinalDesign
from reduce_cli.seeds import create_rng

VALIDATION_FRACTION = 0.1
EARLY_STOPPING_ROUNDS = 30


@dataclass(frozen=True)
class BoosterRows:
    """Features `x`, a target `y` whose classes are numbered from 0, and `weights` or None."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class BoosterInput:
    """A training set as a booster takes it.

    Attributes:
        design: Converts encoded features to the booster's input.
        seen_codes: The codes of the classes that occur; empty for regression.
        train: The rows to fit on.
        validation: The rows that decide when to stop.
    """

    design: OrdinalDesign
    seen_codes: np.ndarray
    train: BoosterRows
    validation: BoosterRows

    @classmethod
    def from_matrix(cls, train_set: FeatureMatrix, seed: int) -> BoosterInput:
        """Split `train_set` at random by `seed`, with categories of any cardinality."""
        design = OrdinalDesign.from_matrix(train_set, None)
        seen_codes, y = np.empty(0, np.intp), train_set.y
        if train_set.class_count:
            seen_codes, y = np.unique(y, return_inverse=True)
        x, weights = design.transform(train_set.x), train_set.weights
        parts = (
            BoosterRows(
                x.T.take(indices, axis=1).T, y[indices], None if weights is None else weights[indices]
            )
            for indices in split_training_rows(y, weights, seed)
        )
        return cls(design, seen_codes, *parts)


def split_training_rows(
    y: np.ndarray, weights: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Split the rows of the target `y` as `split_validation_indices` does for `seed`.

    Boosters refuse training rows whose weighted counts are all 0. So where the training rows with `weights`
    above 0 have a constant target, the validation rows join them.
    """
    train_indices, validation_indices = split_validation_indices(len(y), seed)
    weighted_y = y[train_indices if weights is None else train_indices[weights[train_indices] > 0]]
    is_constant = not len(weighted_y) or weighted_y.min() == weighted_y.max()
    return np.arange(len(y)) if is_constant else train_indices, validation_indices


def split_validation_indices(row_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the indices of `row_count` rows into training rows and a random tenth, of one row or more."""
    is_validation = (
        create_rng(seed, "early stopping").permutation(row_count) < VALIDATION_FRACTION * row_count
    )
    return np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
