"""Fits and applies estimators with scikit-learn's interface."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from reduce_cli.data.columns import are_whole_numbers
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.data.target import spell_label
from reduce_cli.errors import UsageError
from reduce_cli.learners.base import Learner, Model, create_fit_error, expand_probabilities
from reduce_cli.learners.constraints import list_constraints


class Design(Protocol):
    def transform(self, x: np.ndarray) -> Any:
        """Convert encoded features `x` to the estimator's input."""


@dataclass(frozen=True)
class EstimatorModel:
    """A fitted estimator.

    Attributes:
        design: Converts encoded features to its input.
        estimator: The fitted estimator.
        seen_codes: The class code of each entry of its `classes_`.
        class_count: The number of classes in the whole table; 0 for regression.
    """

    design: Design
    estimator: Any
    seen_codes: np.ndarray
    class_count: int

    def predict(self, x: np.ndarray) -> np.ndarray:
        features = self.design.transform(x)
        if not self.class_count:
            return np.asarray(self.estimator.predict(features), dtype=float).reshape(-1, 1)
        if hasattr(self.estimator, "predict_proba"):
            probabilities = np.asarray(self.estimator.predict_proba(features))
        else:
            probabilities = np.asarray(self.estimator.predict(features))[:, None] == self.estimator.classes_
        return expand_probabilities(probabilities, self.seen_codes, self.class_count)


class ScikitLearner(Learner):
    """A built-in learner that is one scikit-learn estimator."""

    @abstractmethod
    def _create_estimator(self) -> Any:
        """Create the estimator with its defaults for the task and the objective."""

    @abstractmethod
    def _create_design(self, train_set: FeatureMatrix) -> Any:
        """Learn the preprocessing from `train_set`."""

    def _get_design_params(self, design: Any) -> dict[str, Any]:
        """Return the estimator's parameters that depend on `design`."""
        return {}

    @property
    def monotone_constraints(self) -> Any:
        return self.params.get("monotonic_cst")

    def validate_params(self) -> None:
        super().validate_params()
        apply_params(self._create_estimator(), self.params, self.name)

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        design = self._create_design(train_set)
        params = {**self._get_design_params(design), **self.params}
        if (constraints := self.monotone_constraints) is not None:  # only trees take them
            params["monotonic_cst"] = list_constraints(constraints, train_set.encoder.names, design.is_used)
        estimator = apply_params(self._create_estimator(), params, self.name)
        seed_estimator(estimator, seed)
        y, seen_codes = encode_labels(estimator, train_set)
        with guard_fit(self.name):
            estimator.fit(design.transform(train_set.x), y, sample_weight=train_set.weights)
        return EstimatorModel(design, estimator, seen_codes, train_set.class_count)


def apply_params(estimator: Any, params: Mapping[str, Any], learner_name: str) -> Any:
    """Set `params` on `estimator`, which belongs to the learner `learner_name`, and return it."""
    try:
        return estimator.set_params(**params)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{learner_name} refused its parameters ({error}); check --param.") from error


def seed_estimator(estimator: Any, seed: int) -> None:
    """Give `seed` to every `random_state` of `estimator` that is None, also in nested estimators."""
    params = estimator.get_params(deep=True)
    unseeded = [
        key for key, value in params.items() if key.split("__")[-1] == "random_state" and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, seed))


def encode_labels(estimator: Any, train_set: FeatureMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Return the target of `train_set` with its original labels, and the sorted codes of those that occur.

    The keys of a `class_weight` of `estimator` are matched to the labels as text, since JSON keys are text.
    """
    if train_set.classes is None:
        return train_set.y, np.empty(0, np.intp)
    labels = train_set.classes.to_numpy(zero_copy_only=False)
    is_whole_float = labels.dtype.kind == "f" and are_whole_numbers(labels)
    if labels.dtype.kind not in "biu" and not isinstance(labels[0], str) and not is_whole_float:
        labels = np.arange(len(labels))  # scikit-learn takes no other type for classes
    seen_codes = np.unique(train_set.y)
    code_by_text = {text: code for code, label in enumerate(labels.tolist()) for text in spell_label(label)}
    for key, value in estimator.get_params(deep=True).items():
        if key.split("__")[-1] == "class_weight" and isinstance(value, Mapping):
            class_weight = {}
            for label, weight in value.items():
                if (code := code_by_text.get(str(label))) is None:
                    class_weight[label] = weight  # the estimator refuses it
                elif code in seen_codes:  # a sample or a fold may lack a rare class
                    class_weight[labels[code]] = weight
            estimator.set_params(**{key: class_weight})
    return labels[train_set.y], seen_codes


@contextmanager
def guard_fit(learner_name: str) -> Iterator[None]:
    """Report a library's refusal to fit `learner_name` as a usage error, and ignore its warnings."""
    with warnings.catch_warnings(action="ignore"):  # a fit that does not converge shows in the measured loss
        try:
            yield
        except MemoryError, UsageError:
            raise
        except Exception as error:
            raise create_fit_error(learner_name, error) from error
