"""`lightgbm`, the default: early-stopped LightGBM with native categoricals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import lightgbm

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.errors import ReduceError, UsageError
from reduce_cli.learners.base import Capabilities, Learner, create_fit_error, expand_probabilities
from reduce_cli.learners.constraints import list_constraints
from reduce_cli.learners.design import OrdinalDesign
from reduce_cli.learners.early_stopping import EARLY_STOPPING_ROUNDS, BoosterInput, BoosterRows
from reduce_cli.learners.metrics.base import Objective

DEFAULT_PARAMS = frozendict(
    learning_rate=0.08,
    num_leaves=63,
    feature_fraction=0.8,
    lambda_l2=1.0,
    num_iterations=1_500,
    early_stopping_round=EARLY_STOPPING_ROUNDS,
)
# With a forced column- or row-wise mode, these make LightGBM reproducible, silent and single-threaded.
_RUNTIME_PARAMS = frozendict(deterministic=True, num_threads=1, verbosity=-1)
_OBJECTIVE_PARAMETER_NAMES = frozendict(tweedie="tweedie_variance_power", quantile="alpha")


@dataclass(frozen=True)
class LightGbmModel:
    design: OrdinalDesign
    booster: Any
    seen_codes: np.ndarray
    class_count: int

    def predict(self, x: np.ndarray) -> np.ndarray:
        outputs = np.asarray(self.booster.predict(self.design.transform(x), num_threads=1))
        return (
            expand_probabilities(outputs, self.seen_codes, self.class_count)
            if self.class_count
            else outputs[:, None]
        )


class LightGbmLearner(Learner):
    objective_kinds = ("poisson", "gamma", "tweedie", "quantile")

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(is_tree_ensemble=True, is_stochastic=True, releases_gil=True)

    @property
    def monotone_constraints(self) -> Any:
        return resolve_aliases(self.params).get("monotone_constraints")

    def validate_params(self) -> None:
        super().validate_params()
        require_lightgbm()
        resolve_aliases(self.params)

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> LightGbmModel:
        data = BoosterInput.from_matrix(train_set, seed)
        params = {**DEFAULT_PARAMS, **resolve_aliases(self.params)}
        if (constraints := self.monotone_constraints) is not None:
            names = train_set.encoder.names
            params["monotone_constraints"] = list_constraints(constraints, names, data.design.is_used)
        params = get_objective_params(self.objective, len(data.seen_codes)) | {"seed": seed} | params
        try:
            booster = train_booster(params, data.train, data.validation, data.design.is_categorical)
        except (lightgbm.basic.LightGBMError, TypeError, ValueError) as error:
            raise create_fit_error(self.name, error) from error
        return LightGbmModel(data.design, booster, data.seen_codes, train_set.class_count)


def get_objective_params(objective: Objective | None, class_count: int) -> dict[str, Any]:
    """Return LightGBM's parameters for `objective`, or for `class_count` classes if that is not 0."""
    if class_count:
        return (
            {"objective": "binary"}
            if class_count == 2
            else {"objective": "multiclass", "num_class": class_count}
        )
    if objective is None:
        return {"objective": "l2"}
    parameter_name = _OBJECTIVE_PARAMETER_NAMES.get(objective.kind)
    return {"objective": objective.kind} | ({parameter_name: objective.parameter} if parameter_name else {})


def train_booster(
    params: Mapping[str, Any], train: BoosterRows, validation: BoosterRows, is_categorical: np.ndarray
) -> Any:
    """Train a booster with `params` on `train`, and stop early on `validation`."""
    categorical_indices = np.flatnonzero(is_categorical).tolist()
    train_data, validation_data = (
        lightgbm.Dataset(rows.x, rows.y, weight=rows.weights, categorical_feature=categorical_indices)
        for rows in (train, validation)
    )
    all_params = {**_RUNTIME_PARAMS, "force_col_wise": not params.get("force_row_wise"), **params}
    return lightgbm.train(all_params, train_data, valid_sets=[validation_data.set_reference(train_data)])


def require_lightgbm() -> None:
    """Load LightGBM, or say how to install the OpenMP runtime that its wheel needs."""
    try:
        _ = lightgbm.Booster
    except OSError as error:
        raise ReduceError(
            f"LightGBM cannot load the OpenMP runtime ({str(error).splitlines()[0]}); install it with "
            "`apt-get install libgomp1`, `dnf install libgomp` or `brew install libomp`."
        ) from error


def resolve_aliases(params: Mapping[str, Any]) -> dict[str, Any]:
    """Give `params` their main names. LightGBM would ignore an alias beside one of the defaults."""
    if not params:
        return {}
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()
    main_names = {alias: name for name, names in aliases.items() for alias in names}
    if unknown_keys := [key for key in params if key not in main_names]:
        raise UsageError(f"LightGBM has no parameter {unknown_keys[0]!r}; check --param.")
    return {main_names[key]: value for key, value in params.items()}
