"""`linear`: least squares, logistic regression, or a generalized linear model with a log link."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Capabilities, Model
from reduce_cli.learners.design import MAX_CATEGORY_COUNT, OneHotDesign, count_design_columns
from reduce_cli.learners.scikit import ScikitLearner

MIN_RIDGE_SOLVER_WIDTH = 500  # from here, a vanishing ridge gives the same solution at a tenth of the cost
MAX_ITERATIONS = 1_000
GLM_PENALTY = 1e-6  # only makes the solution unique under one-hot columns


@dataclass(frozen=True)
class LeastSquaresModel:
    design: OneHotDesign
    slopes: np.ndarray
    intercept: float

    @classmethod
    def from_matrix(cls, train_set: FeatureMatrix) -> LeastSquaresModel:
        """Solve the normal equations, which is far faster than importing and running scikit-learn."""
        design = OneHotDesign.from_matrix(train_set)
        mean = np.average(train_set.y, weights=train_set.weights)
        gram, moments, center = build_normal_equations(design, train_set, train_set.y - mean)
        if len(gram) < MIN_RIDGE_SOLVER_WIDTH or not gram.any():
            slopes = np.linalg.pinv(gram, 1e-12, hermitian=True) @ moments
        else:
            gram[np.diag_indices_from(gram)] += 1e-11 * gram.diagonal().max()
            slopes = np.linalg.solve(gram, moments)
        return cls(design, slopes, float(mean - center @ slopes))

    def select_column(self, column_index: int) -> LeastSquaresModel:
        """Return the term of the feature at `column_index`, as a model of that feature alone."""
        design, design_slice = self.design.select_column(column_index)
        return LeastSquaresModel(design, self.slopes[design_slice], 0.0)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return (self.design.transform_fastest(x) @ self.slopes + self.intercept)[:, None]


def build_normal_equations(
    design: OneHotDesign, train_set: FeatureMatrix, centered_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centered design's products with itself and with `centered_y`, and its center."""
    weights = train_set.weights
    if design.is_sparse:  # centering would fill the matrix, so it is applied to the sums
        cells = design.transform_sparse(train_set.x)
        weights = np.ones(len(train_set)) if weights is None else weights
        weighted, center = cells * weights[:, None], weights @ cells / weights.sum()
        gram = (weighted.T @ cells).toarray() - weights.sum() * np.outer(center, center)
    else:
        dense = design.transform(train_set.x)
        center = np.average(dense, axis=0, weights=weights)
        dense -= center
        weighted = dense if weights is None else dense * weights[:, None]
        gram = weighted.T @ dense
    return gram, weighted.T @ centered_y, center


class LinearLearner(ScikitLearner):
    objective_kinds = ("poisson", "gamma", "tweedie")
    max_one_hot_width = MAX_CATEGORY_COUNT

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            is_linear=True, is_differentiable=True, has_fast_fit=self._is_least_squares, min_curve_decay=0.5
        )

    @property
    def _is_least_squares(self) -> bool:
        return self.task == "regression" and self.objective is None

    def validate_params(self) -> None:
        if self.params or not self._is_least_squares:
            super().validate_params()

    def count_parameters(self, train_set: FeatureMatrix) -> int:
        return (count_design_columns(train_set) + 1) * max(train_set.class_count, 1)

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        if self._is_least_squares and not self.params:
            return LeastSquaresModel.from_matrix(train_set)
        return super()._fit_model(train_set, seed)

    def _create_estimator(self) -> Any:
        if self.task == "classification":
            return LogisticRegression(max_iter=MAX_ITERATIONS)
        if self.objective is None:
            return LinearRegression()
        return TweedieRegressor(
            power=self.objective.parameter, alpha=GLM_PENALTY, link="log", max_iter=MAX_ITERATIONS
        )

    def _create_design(self, train_set: FeatureMatrix) -> OneHotDesign:
        return OneHotDesign.from_matrix(train_set)
