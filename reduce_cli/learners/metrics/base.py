"""The interface of an error metric."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from reduce_cli.metadata import Task


@dataclass(frozen=True)
class Objective:
    """A training loss other than the squared error and the log loss.

    Attributes:
        kind: "poisson", "gamma", "tweedie" or "quantile".
        parameter: The variance power, or the quantile.
    """

    kind: str
    parameter: float


@dataclass(frozen=True)
class Metric(ABC):
    """An error on a test set; lower is better.

    In every method, `y_true` and `predictions` have the shape (row_count, output_count): one column of
    values, or a column for each class. `weights` has the shape (row_count,) and a mean of 1.

    Attributes:
        name: The metric as --metric spells it.
        parameter: The number after the colon in `name`, if any.
        positive_index: The class that a ranking metric treats as positive.
    """

    name: str
    parameter: float = 0.0
    positive_index: int = 0

    required_task: ClassVar[Task | None] = None
    # The open interval of `parameter`; None if the metric takes none.
    parameter_range: ClassVar[tuple[float, float] | None] = None
    is_ranking: ClassVar[bool] = False
    # The fraction of a target's quantization error that a model does not average away, where it is large.
    min_target_noise_fraction: ClassVar[float] = 0.0

    @abstractmethod
    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Compute a term for each row. Their mean is the error, and their variance that of its estimate."""

    @property
    def objective(self) -> Objective | None:
        """The loss that a built-in learner must train with; None for its default."""
        return None

    def compute_error(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None) -> float:
        """Compute the error, with `weights` of any scale or None."""
        return float(self.compute_terms(y_true, predictions, normalize_weights(weights, len(y_true))).mean())

    def compute_constant(self, y_true: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Compute the best constant prediction, of shape (output_count,)."""
        return np.average(y_true, axis=0, weights=weights)

    def validate_target(self, y: np.ndarray, name: str) -> None:  # noqa: B027
        """Raise `InputError` if a value `y` of the target `name` is outside the metric's domain."""

    def compute_residuals(self, y_true: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Compute the negative gradient of the training loss, which steers the choice of rows."""
        return y_true - predictions

    def stabilize_variance(self, predictions: np.ndarray) -> np.ndarray:
        """Transform `predictions` so that the error grows with the square of a change in the result."""
        return predictions

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        """Compute the mean squared change in stabilized predictions that would double the error."""
        return float(np.average(((y_true - predictions) ** 2).sum(axis=1), weights=weights))

    def compute_error_floor(self, y_true: np.ndarray) -> float:
        """Compute an error so small that only floating-point noise remains in it."""
        constant = np.broadcast_to(self.compute_constant(y_true, None), y_true.shape)
        return max(1e-10 * self.compute_error(y_true, constant, None), 1e-300)

    def format_change(self, baseline_error: float, reduced_error: float) -> str:
        """Describe the errors of the models of all rows and of the reduced rows, as users state them."""
        return f"{self.name} {baseline_error:.4g} to {reduced_error:.4g}"


def normalize_weights(weights: np.ndarray | None, row_count: int) -> np.ndarray:
    """Scale `weights` to a mean of 1; None gives `row_count` ones."""
    return np.ones(row_count) if weights is None else weights / (weights.mean() or 1.0)
