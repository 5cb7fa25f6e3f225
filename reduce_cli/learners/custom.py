"""The user's own model: an estimator, a Pipeline, or a function that returns one."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
lazy from sklearn.base import clone, is_classifier, is_regressor
lazy from sklearn.pipeline import Pipeline
lazy from sklearn.utils import get_tags
lazy from sklearn.utils.validation import has_fit_parameter

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.errors import UsageError
from reduce_cli.learners.base import Capabilities, Learner, Model, summarize_error
from reduce_cli.learners.constraints import list_constraints
from reduce_cli.learners.design import MAX_CATEGORY_COUNT, OneHotDesign, OrdinalDesign
from reduce_cli.learners.early_stopping import split_training_rows
from reduce_cli.learners.frame_design import FrameDesign
from reduce_cli.learners.lightgbm import require_lightgbm
from reduce_cli.learners.metrics.base import Objective
from reduce_cli.learners.scikit import (
    Design,
    EstimatorModel,
    apply_params,
    encode_labels,
    guard_fit,
    seed_estimator,
)
from reduce_cli.metadata import Task

DRY_RUN_ROW_COUNT = 200  # enough for a trial fit that shows which input an estimator accepts
_BOOSTER_PACKAGES = ("lightgbm", "xgboost")
# Boosters would take every core in every worker, and XGBoost refuses categories unless told otherwise.
_BOOSTER_PARAMS = frozendict(
    lightgbm=frozendict(n_jobs=1, deterministic=True, verbose=-1),
    xgboost=frozendict(n_jobs=1, enable_categorical=True),
)
_EARLY_STOPPING_KEYS = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change")


class InputFormat(Enum):
    """What an estimator is given, from the most faithful to the most processed."""

    NATIVE_FRAME = auto()
    NUMERIC_TIME_FRAME = auto()
    ORDINAL = auto()
    ONE_HOT = auto()


@dataclass(frozen=True, eq=False)
class CustomLearner(Learner):
    """Trains clones of the user's estimator, with its own objective.

    Attributes:
        definition: An estimator, its class, or a function that returns one.
        input_format: Set by `adapt_to_data`.
    """

    definition: Any = None
    input_format: InputFormat = InputFormat.ONE_HOT

    max_one_hot_width = MAX_CATEGORY_COUNT

    @property
    def objective(self) -> Objective | None:
        return None

    @cached_property
    def capabilities(self) -> Capabilities:
        final_step = _get_final_step(self._prototype)
        is_booster = _get_package(final_step) in _BOOSTER_PACKAGES
        # An unknown model may hold trees anywhere, so only the families that cannot are exempt.
        is_differentiable = type(final_step).__module__.startswith(
            ("sklearn.linear_model", "sklearn.svm", "sklearn.neural_network", "sklearn.neighbors")
        )
        return Capabilities(
            is_tree_ensemble=not is_differentiable,
            releases_gil=is_booster and final_step is self._prototype,
            supports_sample_weight=has_fit_parameter(final_step, "sample_weight"),
        )

    def get_supported_task(self) -> Task | None:
        """Return the task that the estimator declares, if any."""
        if not hasattr(self._prototype, "__sklearn_tags__"):
            return None
        if is_classifier(self._prototype):
            return "classification"
        return "regression" if is_regressor(self._prototype) else None

    def validate_params(self) -> None:
        if self.get_supported_task() not in (None, self.task):
            expected = "classifier" if self.task == "classification" else "regressor"
            raise UsageError(f"{self.name} is not a {expected}; name one with --learner, or change --task.")

    def adapt_to_data(self, train_set: FeatureMatrix) -> CustomLearner:
        dry_run_set, errors = _sample_dry_run_rows(train_set), []
        for input_format in self._list_input_formats():
            learner = replace(self, input_format=input_format)
            try:
                learner._fit_dry_run(dry_run_set)
            except UsageError as error:
                errors.append(error)
            else:
                return learner
        raise errors[0]

    def find_required_columns(self, train_set: FeatureMatrix) -> tuple[str, ...]:
        """Bisect the features, since a Pipeline or a constraint may refer to any of them by name."""
        dry_run_set, names = _sample_dry_run_rows(train_set), train_set.encoder.names

        def find_required(start: int, stop: int) -> list[str]:
            is_kept = ~np.isin(np.arange(len(names)), np.arange(start, stop))
            if is_kept.any():
                with suppress(UsageError):
                    self._fit_dry_run(dry_run_set.select_columns(is_kept))
                    return []
            middle = (start + stop) // 2
            return (
                [names[start]]
                if middle == start
                else find_required(start, middle) + find_required(middle, stop)
            )

        return tuple(find_required(0, len(names)))

    @cached_property
    def _prototype(self) -> Any:
        definition, params = self.definition, dict(self.params)
        if inspect.isclass(definition) or not hasattr(definition, "fit"):
            with guard_fit(self.name):
                accepted_keys = inspect.signature(definition).parameters
                arguments = {key: params.pop(key) for key in list(params) if key in accepted_keys}
                definition = definition(**arguments)
        if not (hasattr(definition, "fit") and hasattr(definition, "get_params")):
            raise UsageError(
                f"{self.name} does not give an estimator; name one with scikit-learn's interface."
            )
        estimator = apply_params(clone(definition), params, self.name)
        final_step = _get_final_step(estimator)
        if booster_params := _BOOSTER_PARAMS.get(_get_package(final_step)):
            final_step.set_params(**booster_params)
        if _get_package(final_step) == "lightgbm":  # it is reproducible only in a forced mode
            final_step.set_params(force_col_wise=not final_step.get_params().get("force_row_wise"))
        return estimator

    def _list_input_formats(self) -> list[InputFormat]:
        estimator = self._prototype
        frames = [InputFormat.NATIVE_FRAME, InputFormat.NUMERIC_TIME_FRAME]
        if _get_package(estimator) in _BOOSTER_PACKAGES:
            return frames[1:]
        if isinstance(estimator, Pipeline) or not hasattr(self.definition, "fit"):
            return [*frames, InputFormat.ONE_HOT]
        if not hasattr(estimator, "__sklearn_tags__") or not get_tags(estimator).input_tags.allow_nan:
            return [InputFormat.ONE_HOT, *frames]
        return [*frames, InputFormat.ORDINAL]

    def _fit_dry_run(self, dry_run_set: FeatureMatrix) -> None:
        self.fit_model(dry_run_set, 0).predict(dry_run_set.x)

    def _create_design(self, train_set: FeatureMatrix) -> Design:
        if self.input_format is InputFormat.ONE_HOT:
            return OneHotDesign.from_matrix(train_set)
        if self.input_format is InputFormat.ORDINAL:
            return OrdinalDesign.from_matrix(train_set, MAX_CATEGORY_COUNT)
        return FrameDesign.from_matrix(train_set, self.input_format is InputFormat.NATIVE_FRAME)

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        estimator, design = clone(self._prototype), self._create_design(train_set)
        seed_estimator(estimator, seed)
        y, seen_codes = encode_labels(estimator, train_set)
        final_step = _get_final_step(estimator)
        if train_set.class_count and _get_package(final_step) == "xgboost":  # it takes only labels from 0
            y = np.searchsorted(seen_codes, train_set.y)
        with guard_fit(self.name):
            features = design.transform(train_set.x)
            _fit_estimator(estimator, features, y, train_set.weights, seed)
        return _GuardedModel(self.name, EstimatorModel(design, estimator, seen_codes, train_set.class_count))


@dataclass(frozen=True)
class _GuardedModel:
    learner_name: str
    model: Model

    def predict(self, x: np.ndarray) -> np.ndarray:
        try:
            with guard_fit(self.learner_name):
                return self.model.predict(x)
        except UsageError as error:
            raise UsageError(
                f"{self.learner_name} could not predict ({summarize_error(error.__cause__ or error)}); "
                "it must accept categories that its training rows lack, as with handle_unknown='ignore'."
            ) from error


def import_definition(path: str) -> Any:
    """Import the estimator, class or function that `path` names as `module:name`."""
    module_name, _, name = path.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, so that a stray file cannot replace a library
    try:
        definition = getattr(import_module(module_name), name)
    except Exception as error:  # importing runs the user's code
        if isinstance(error, OSError):
            require_lightgbm()
        raise UsageError(
            f"Cannot load the learner {path} ({summarize_error(error)}); install it, or correct the name."
        ) from error
    if not (hasattr(definition, "fit") or callable(definition)):
        raise UsageError(
            f"{path} is neither an estimator nor a function; name one with scikit-learn's interface."
        )
    return definition


def _get_final_step(estimator: Any) -> Any:
    return _get_final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _get_package(estimator: Any) -> str:
    """Return the booster package that `estimator` derives from, or an empty string."""
    packages = (base.__module__.partition(".")[0] for base in type(estimator).__mro__)
    return next((package for package in packages if package in _BOOSTER_PACKAGES), "")


def _get_weight_key(estimator: Any) -> str:
    """Return the argument of `fit` that reaches the final step of `estimator` as its sample weights."""
    if not isinstance(estimator, Pipeline):
        return "sample_weight"
    return f"{estimator.steps[-1][0]}__{_get_weight_key(estimator[-1])}"


def _fit_estimator(
    estimator: Any, features: Any, y: np.ndarray, weights: np.ndarray | None, seed: int
) -> None:
    final_step = _get_final_step(estimator)
    package, params = _get_package(final_step), final_step.get_params()
    constraints = params.get("monotone_constraints")
    has_named_constraints = package == "lightgbm" and isinstance(constraints, Mapping)
    stops_early = package and any(params.get(key) for key in _EARLY_STOPPING_KEYS)
    if has_named_constraints or stops_early:  # both need the final step's own input
        while isinstance(estimator, Pipeline):
            if len(estimator) > 1:
                features = estimator[:-1].set_params(memory=None).fit_transform(features, y)
            estimator = estimator[-1]
    if has_named_constraints:
        names = list(features.columns)
        estimator.set_params(
            monotone_constraints=list_constraints(constraints, names, np.ones(len(names), bool))
        )
    if not stops_early:
        estimator.fit(features, y, **({} if weights is None else {_get_weight_key(estimator): weights}))
        return
    if is_classifier(estimator):  # LightGBM encodes `y` but not `eval_y`, so both are given as codes
        labels, first_indices, y = np.unique(y, return_index=True, return_inverse=True)
        if isinstance(class_weight := params.get("class_weight"), Mapping):
            code_by_label = {label: code for code, label in enumerate(labels.tolist())}
            estimator.set_params(class_weight={code_by_label[key]: class_weight[key] for key in class_weight})
    train_indices, validation_indices = split_training_rows(y, weights, seed)
    if is_classifier(estimator):  # the training rows must have every class
        train_indices = np.union1d(train_indices, first_indices)
    rows = getattr(features, "iloc", features)
    arguments: dict[str, Any] = {"eval_X": rows[validation_indices], "eval_y": y[validation_indices]}
    if package == "xgboost":
        arguments = {"eval_set": [tuple(arguments.values())], "verbose": False}
    if weights is not None:
        key = "sample_weight_eval_set" if package == "xgboost" else "eval_sample_weight"
        arguments |= {"sample_weight": weights[train_indices], key: [weights[validation_indices]]}
    estimator.fit(rows[train_indices], y[train_indices], **arguments)


def _sample_dry_run_rows(train_set: FeatureMatrix) -> FeatureMatrix:
    """Take a few rows that include every class, and a missing and an infinite value of each feature."""
    indices = [np.arange(0, len(train_set), 1 + len(train_set) // DRY_RUN_ROW_COUNT)]
    indices += [np.isnan(train_set.x).argmax(axis=0), np.isinf(train_set.x).argmax(axis=0)]
    # Estimators that cross-validate need several rows of each class.
    indices += [np.flatnonzero(train_set.y == code)[:10] for code in range(train_set.class_count)]
    return train_set.take_rows(np.unique(np.concatenate(indices)))
