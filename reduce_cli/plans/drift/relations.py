"""Fits the regressions between columns that `shifts` checks."""

from collections.abc import Mapping

import numpy as np

from reduce_cli.plans.drift.baseline import Relation

MAX_COLUMN_COUNT = 200  # fitting is quadratic in the columns
MIN_FITTED_ROW_COUNT = 200  # on fewer, predictors would be chosen by chance
MAX_PREDICTOR_COUNT = 4  # keeps a plan's size linear in its columns
MIN_VARIANCE_GAIN = 0.05  # the fraction of the residual variance that a further predictor must explain
MIN_DEVIATION = 0.1  # a nearly exact relation may be nonlinear outside the pilots' range
MAX_FITTED_SCORE = 5  # limits the influence of outliers
DECIMAL_COUNT = 2


def fit_relations(scores: Mapping[str, np.ndarray]) -> dict[str, Relation]:
    """Regress each column of standard `scores` on a few others, chosen by forward selection."""
    names = list(scores)[:MAX_COLUMN_COUNT]
    if len(names) < 2 or len(scores[names[0]]) < MIN_FITTED_ROW_COUNT:
        return {}
    matrix = np.clip(np.column_stack([scores[name] for name in names]), -MAX_FITTED_SCORE, MAX_FITTED_SCORE)
    covariance, relations = np.cov(np.nan_to_num(matrix), rowvar=False), {}
    for index, name in enumerate(names):
        predictors = _select_predictors(covariance, index)
        rows = matrix[:, [index, *predictors]]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if predictors and len(rows) >= MIN_FITTED_ROW_COUNT:
            design = np.column_stack([np.ones(len(rows)), rows[:, 1:]])
            weights = np.linalg.lstsq(design, rows[:, 0])[0].round(DECIMAL_COUNT)
            deviation = max(float(np.std(rows[:, 0] - design @ weights)), MIN_DEVIATION)
            relations[name] = Relation(
                coefficients=dict(
                    zip((names[other] for other in predictors), weights[1:].tolist(), strict=True)
                ),
                intercept=float(weights[0]),
                deviation=round(deviation, DECIMAL_COUNT),
            )
    return relations


def _select_predictors(covariance: np.ndarray, index: int) -> list[int]:
    predictors: list[int] = []
    while len(predictors) < MAX_PREDICTOR_COUNT:
        variances = np.maximum(covariance.diagonal(), MIN_DEVIATION**2)
        gains = covariance[index] ** 2 / variances
        gains[index] = 0
        best = int(gains.argmax())
        if gains[best] < MIN_VARIANCE_GAIN * variances[index]:
            break
        predictors.append(best)
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variances[best]
    return predictors
