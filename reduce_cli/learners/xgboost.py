"""`xgboost`: early-stopped XGBoost with native categoricals. It needs the `xgboost` extra."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import xgboost

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.errors import UsageError, create_missing_extra_error
from reduce_cli.learners.base import Capabilities, Learner, create_fit_error, expand_probabilities
from reduce_cli.learners.constraints import list_constraints
from reduce_cli.learners.design import OrdinalDesign
from reduce_cli.learners.early_stopping import EARLY_STOPPING_ROUNDS, BoosterInput

DEFAULT_PARAMS = frozendict(
    eta=0.1,
    max_depth=7,
    colsample_bytree=0.8,
    num_boost_round=1_000,
    early_stopping_rounds=EARLY_STOPPING_ROUNDS,
)
_ALIASES = frozendict(learning_rate="eta", n_estimators="num_boost_round", random_state="seed")
_SCHEDULE_KEYS = ("num_boost_round", "early_stopping_rounds")  # arguments of `train`, not parameters
_UNUSED_PARAMETER = re.compile(r'Parameters: \{ "([^"]+)"')
# By `Objective.kind`: XGBoost's objective, and the name of its parameter
_OBJECTIVES = frozendict(
    poisson=("count:poisson", None),
    gamma=("reg:gamma", None),
    tweedie=("reg:tweedie", "tweedie_variance_power"),
    quantile=("reg:quantileerror", "quantile_alpha"),
)


@dataclass(frozen=True)
class XgboostModel:
    design: OrdinalDesign
    booster: Any
    seen_codes: np.ndarray
    class_count: int

    def predict(self, x: np.ndarray) -> np.ndarray:
        outputs = self.booster.predict(_create_matrix(self.design, self.design.transform(x))).astype(float)
        return (
            expand_probabilities(outputs, self.seen_codes, self.class_count)
            if self.class_count
            else outputs[:, None]
        )


class XgboostLearner(Learner):
    objective_kinds = tuple(_OBJECTIVES)

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(is_tree_ensemble=True, is_stochastic=True, releases_gil=True)

    @property
    def monotone_constraints(self) -> Any:
        return self.params.get("monotone_constraints")

    def validate_params(self) -> None:
        super().validate_params()
        try:
            _ = xgboost.Booster
        except ImportError as error:
            raise create_missing_extra_error(f"--learner {self.name}", "xgboost") from error
        if self.params:
            self._refuse_unused_params()

    def _refuse_unused_params(self) -> None:
        """XGBoost has no list of its parameters, and only warns of a misspelled one."""
        params = self._build_params(2 if self.task == "classification" else 0, seed=0)
        params = {key: params[key] for key in params if key not in (*_SCHEDULE_KEYS, "monotone_constraints")}
        with warnings.catch_warnings(record=True, action="always") as caught, xgboost.config_context():
            try:
                xgboost.Booster(params | {"num_feature": 1, "verbosity": 1}).save_config()
            except TypeError, ValueError:
                return  # an invalid value may be valid for the real table, and a fit reports it otherwise
        if match := _UNUSED_PARAMETER.search(" ".join(str(warning.message) for warning in caught)):
            raise UsageError(f"XGBoost has no parameter {match[1]!r} for this task; check --param.")

    def _build_params(self, class_count: int, seed: int) -> dict[str, Any]:
        params = {**DEFAULT_PARAMS, **self._get_objective_params(class_count)}
        params |= {"nthread": 1, "verbosity": 0, "seed": seed}
        return params | {_ALIASES.get(key, key): value for key, value in self.params.items()}

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> XgboostModel:
        data = BoosterInput.from_matrix(train_set, seed)
        params = self._build_params(len(data.seen_codes), seed)
        if (constraints := self.monotone_constraints) is not None:
            directions = list_constraints(constraints, train_set.encoder.names, data.design.is_used)
            params["monotone_constraints"] = f"({','.join(map(str, directions))})"
        train, validation = (
            _create_matrix(data.design, rows.x, label=rows.y, weight=rows.weights)
            for rows in (data.train, data.validation)
        )
        schedule = {key: params.pop(key) for key in _SCHEDULE_KEYS}
        try:
            booster = xgboost.train(
                params, train, evals=[(validation, "validation")], verbose_eval=False, **schedule
            )
        except (TypeError, ValueError) as error:
            raise create_fit_error(self.name, error) from error
        if schedule["early_stopping_rounds"]:
            booster = booster[: booster.best_iteration + 1]
        return XgboostModel(data.design, booster, data.seen_codes, train_set.class_count)

    def _get_objective_params(self, class_count: int) -> dict[str, Any]:
        if class_count > 2:
            return {"objective": "multi:softprob", "num_class": class_count}
        if class_count or self.objective is None:
            return {"objective": "binary:logistic" if class_count else "reg:squarederror"}
        name, parameter_name = _OBJECTIVES[self.objective.kind]
        return {"objective": name} | ({parameter_name: self.objective.parameter} if parameter_name else {})


def _create_matrix(design: OrdinalDesign, x: np.ndarray, **labels: Any) -> Any:
    feature_types = ["c" if is_categorical else "q" for is_categorical in design.is_categorical]
    return xgboost.DMatrix(x, feature_types=feature_types, enable_categorical=True, nthread=1, **labels)
