"""Finds numeric features that a linear model can rebuild from the others, as a timestamp from month and day.

It gives such features huge slopes that cancel, so each appears expensive to drop, though one can go.
"""

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.design import OneHotDesign
from reduce_cli.learners.linear import build_normal_equations

MAX_ROW_COUNT = 100_000
MAX_UNEXPLAINED_FRACTION = 0.1  # of a feature's variance, for it to count as redundant
EXACT_COPY_FRACTION = 1e-6
RIDGE = 1e-9
# In units of one row's loss. A feature that is picked for appearing useless does so partly by chance, which
# an evaluation on the same rows would not detect.
SELECTION_PENALTY = 2.0


def find_redundant_columns(train_set: FeatureMatrix, max_loss: float) -> list[int]:
    """Find features of `train_set` without which least squares loses at most `max_loss` in total.

    Those with the most distinct values are tried first.
    """
    train_set = train_set.take_rows(slice(None, None, 1 + len(train_set) // MAX_ROW_COUNT))
    numeric_indices, row_count = np.flatnonzero(~train_set.encoder.is_categorical), len(train_set)
    weights = np.ones(row_count) if train_set.weights is None else train_set.weights
    centered_y = train_set.y_true - np.average(train_set.y_true, axis=0, weights=weights)
    gram, moments, _ = build_normal_equations(OneHotDesign.from_matrix(train_set), train_set, centered_y)
    numeric_count = len(numeric_indices)
    variances = gram.diagonal()[:numeric_count]
    inverse = np.linalg.inv(gram + RIDGE * weights.sum() * np.eye(len(gram)))
    slopes = inverse @ moments
    row_loss = (weights @ (centered_y**2).sum(axis=1) - (slopes * moments).sum()) / row_count
    inverse, slopes = inverse[:numeric_count, :numeric_count], slopes[:numeric_count]
    collinear = np.flatnonzero(inverse.diagonal() * variances > 1 / MAX_UNEXPLAINED_FRACTION).tolist()
    value_counts = {index: len(np.unique(train_set.x[:, numeric_indices[index]])) for index in collinear}
    redundant_indices, loss_budget = [], max_loss * row_loss * row_count
    for index in sorted(collinear, key=lambda index: -value_counts[index]):
        if not (pivot := inverse[index, index]) > 0:
            continue
        unexplained = 1 / (pivot * variances[index])
        loss = (slopes[index] ** 2).sum() / pivot + SELECTION_PENALTY * row_loss * (
            unexplained > EXACT_COPY_FRACTION
        )
        # Without one of a group of flags, each of the others would have to replace it.
        if value_counts[index] > 2 and unexplained < MAX_UNEXPLAINED_FRACTION and loss <= loss_budget:
            factors = inverse[:, index, None] / pivot
            inverse, slopes = inverse - factors * inverse[index], slopes - factors * slopes[index]
            redundant_indices.append(int(numeric_indices[index]))
            loss_budget -= loss
    return redundant_indices
