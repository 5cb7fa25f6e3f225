"""The pinball loss of a quantile forecast."""

from statistics import NormalDist

import numpy as np

from reduce_cli.learners.metrics.base import Metric, Objective


class PinballLoss(Metric):
    """`parameter` is the quantile."""

    required_task = "regression"
    parameter_range = (0.0, 1.0)
    min_target_noise_fraction = 1.0  # a quantile of quantized values is itself quantized

    @property
    def objective(self) -> Objective:
        return Objective("quantile", self.parameter)

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * ((y_true - predictions) * self.compute_residuals(y_true, predictions))[:, 0]

    def compute_constant(self, y_true: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.quantile(y_true, self.parameter, axis=0, weights=weights, method="inverted_cdf")

    def compute_residuals(self, y_true: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.parameter - (y_true < predictions)

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        normal = NormalDist()  # exact for normal errors, whose loss is their deviation times this density
        deviation = self.compute_error(y_true, predictions, weights) / normal.pdf(
            normal.inv_cdf(self.parameter)
        )
        return 2 * deviation**2
