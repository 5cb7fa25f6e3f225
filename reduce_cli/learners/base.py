"""The interfaces of a learner and of its fitted models."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.errors import UsageError
from reduce_cli.learners.constraints import map_constraints
from reduce_cli.learners.metrics.base import Metric, Objective
from reduce_cli.metadata import Task


class Model(Protocol):
    def predict(self, x: np.ndarray) -> np.ndarray:
        """Predict from features `x`: one column of values, or a column for each class's probability."""


@dataclass(frozen=True)
class ConstantModel:
    """Predicts `value`, of shape (output_count,), for every row."""

    value: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.tile(self.value, (len(x), 1))


@dataclass(frozen=True)
class Capabilities:
    """What the rest of the program may assume of a learner.

    Attributes:
        is_linear: Its score is linear in the one-hot, standardized features.
        is_differentiable: Its predictions are smooth in the features. It then implements `count_parameters`.
        is_tree_ensemble: It splits at thresholds, so quantized columns get two-point reconstruction.
        is_stochastic: Its seed alone changes its error.
        has_fast_fit: A fit takes less time than starting a process for it.
        releases_gil: Fits can run in parallel threads.
        supports_sample_weight: It can train on weighted rows.
        min_curve_decay: Each doubling of the rows gains at least this fraction of what the last one did.
        surrogate_params: Overrides for the surrogate that estimates what it learns from each column.
    """

    is_linear: bool = False
    is_differentiable: bool = False
    is_tree_ensemble: bool = False
    is_stochastic: bool = False
    has_fast_fit: bool = False
    releases_gil: bool = False
    supports_sample_weight: bool = True
    min_curve_decay: float = 0.75
    surrogate_params: Mapping[str, Any] = frozendict()


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """A training procedure for one task and metric.

    Attributes:
        name: The learner as --learner spells it.
        task: What it predicts.
        metric: The error that it is scored by. A built-in learner trains with the matching objective.
        params: The user's parameters.
    """

    name: str
    task: Task
    metric: Metric
    params: Mapping[str, Any] = frozendict()

    # The kinds of `Objective` that it can train with
    objective_kinds: ClassVar[tuple[str, ...]] = ()
    # The most design columns that it makes of one categorical feature
    max_one_hot_width: ClassVar[int] = 0

    @property
    @abstractmethod
    def capabilities(self) -> Capabilities: ...

    @abstractmethod
    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        """Fit on rows whose target varies and that have a feature with a value."""

    @property
    def objective(self) -> Objective | None:
        return self.metric.objective

    @property
    def monotone_constraints(self) -> Any:
        """The parameter of a built-in learner that `map_constraints` takes; None if it has none."""
        return None

    def fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        """Fit a model on `train_set`. The same rows and `seed` give the same model."""
        if not len(train_set):
            class_count = train_set.class_count
            return ConstantModel(np.full(class_count, 1 / class_count) if class_count else np.zeros(1))
        weights = train_set.weights
        weighted_y = train_set.y if weights is None else train_set.y[weights > 0]
        if not len(weighted_y):
            return ConstantModel(self.metric.compute_constant(train_set.y_true, None))
        if np.ptp(weighted_y) == 0 or np.isnan(train_set.x).all():
            return ConstantModel(self.metric.compute_constant(train_set.y_true, weights))
        return self._fit_model(train_set, seed)

    def validate_params(self) -> None:
        """Raise `UsageError` for a parameter or a metric that the learner cannot train with."""
        if self.objective and self.objective.kind not in self.objective_kinds:
            raise UsageError(
                f"The learner {self.name} cannot train for --metric {self.metric.name}; "
                "choose another --learner, such as lightgbm."
            )

    def adapt_to_data(self, train_set: FeatureMatrix) -> Learner:
        """Return the learner to use on samples and column subsets of `train_set`, or raise `UsageError`."""
        map_constraints(self.monotone_constraints, train_set.encoder.names)
        return self

    def find_required_columns(self, train_set: FeatureMatrix) -> tuple[str, ...]:
        """Find the features of `train_set` without which a fit fails, and which may not be dropped."""
        return tuple(map_constraints(self.monotone_constraints, train_set.encoder.names))

    def count_parameters(self, train_set: FeatureMatrix) -> int:
        """Count the weights that a differentiable learner fits on `train_set`."""
        raise NotImplementedError


def expand_probabilities(probabilities: np.ndarray, seen_codes: np.ndarray, class_count: int) -> np.ndarray:
    """Give `probabilities` of the classes `seen_codes` a column for each of `class_count` classes.

    One-dimensional `probabilities` are those of the second of two classes.
    """
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    expanded = np.zeros((len(probabilities), class_count))
    expanded[:, seen_codes] = probabilities
    return expanded


def create_fit_error(learner_name: str, error: Exception) -> UsageError:
    """Turn a library's `error` in a fit of `learner_name` into one line."""
    return UsageError(
        f"{learner_name} could not be fitted ({summarize_error(error)}); check --learner and --param."
    )


def summarize_error(error: BaseException) -> str:
    """Return the first line of a library's `error`, or else its type."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
