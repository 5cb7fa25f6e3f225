"""The squared error, the absolute error, the log loss and the error rate."""

import numpy as np

from reduce_cli.learners.metrics.base import Metric

MIN_PROBABILITY = 1e-15  # keeps the log loss finite


class SquaredError(Metric):
    """For classes it compares the probabilities with the one-hot target: the Brier score."""

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * ((predictions - y_true) ** 2).sum(axis=1)

    def compute_error_floor(self, y_true: np.ndarray) -> float:
        return max(1e-10 * super().compute_error_floor(y_true), 1e-300)  # the square of the others' noise


class AbsoluteError(Metric):
    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * np.abs(predictions - y_true).sum(axis=1)

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        if y_true.shape[1] > 1:
            return super().compute_distortion_scale(y_true, predictions, weights)
        return np.pi * self.compute_error(y_true, predictions, weights) ** 2  # exact for normal errors


class LogLoss(Metric):
    required_task = "classification"

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return -weights * np.log(np.maximum((predictions * y_true).sum(axis=1), MIN_PROBABILITY))

    def stabilize_variance(self, predictions: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * np.maximum(predictions, 0))

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        return self.compute_error(y_true, predictions, weights)


class ErrorRate(Metric):
    required_task = "classification"

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * (predictions.argmax(axis=1) != y_true.argmax(axis=1))
