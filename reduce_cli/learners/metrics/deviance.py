"""The deviances of the Tweedie family, for counts, positive amounts and claim costs."""

from typing import ClassVar

import numpy as np

from reduce_cli.errors import InputError
from reduce_cli.learners.metrics.base import Metric, Objective

MIN_PREDICTION = 1e-12  # a learner without a log link can predict 0 or less, where no deviance is defined


class TweedieDeviance(Metric):
    """`parameter` is the variance power."""

    required_task = "regression"
    parameter_range: ClassVar[tuple[float, float] | None] = (1.0, 2.0)

    @property
    def power(self) -> float:
        return self.parameter

    @property
    def objective(self) -> Objective:
        return Objective(self.name.partition(":")[0], self.power)

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return (
            2
            * weights
            * self._compute_half_deviance(y_true[:, 0], np.maximum(predictions[:, 0], MIN_PREDICTION))
        )

    def validate_target(self, y: np.ndarray, name: str) -> None:
        if y.min() < 0 or (self.power == 2 and y.min() == 0):
            domain = "above 0" if self.power == 2 else "of 0 or more"
            raise InputError(
                f"--metric {self.name} requires values {domain}, and {name!r} has {y.min():g}; "
                "correct those rows, or choose another --metric."
            )

    def compute_residuals(self, y_true: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return (y_true - predictions) * np.maximum(predictions, MIN_PREDICTION) ** (1 - self.power)

    def stabilize_variance(self, predictions: np.ndarray) -> np.ndarray:
        means, exponent = np.maximum(predictions, MIN_PREDICTION), 1 - self.power / 2
        return means**exponent / exponent if exponent else np.log(means)

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        return self.compute_error(y_true, predictions, weights)

    def _compute_half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        first, second = 1 - self.power, 2 - self.power
        return y**second / (first * second) - y * mean**first / first + mean**second / second


class PoissonDeviance(TweedieDeviance):
    parameter_range = None

    @property
    def power(self) -> float:
        return 1.0

    def _compute_half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return y * np.log(np.where(y > 0, y, 1) / mean) - y + mean


class GammaDeviance(TweedieDeviance):
    parameter_range = None

    @property
    def power(self) -> float:
        return 2.0

    def _compute_half_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return np.log(mean / y) + y / mean - 1
