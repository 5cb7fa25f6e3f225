"""Models as their users write them. Only `mlp` and `forest` come from this package."""

import lzma
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy import lightgbm
lazy import xgboost
lazy from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing

import reduce_cli
from benchmarks.cases import Problem

EARLY_STOPPING_ROUNDS, VALIDATION_FRACTION = 30, 0.1
MAX_CATEGORY_COUNT = 255  # of a one-hot encoding
GLM_PENALTY = 1e-6  # only makes the solution unique


@dataclass(frozen=True)
class TrainingSet:
    """Features `x` with categorical dtypes, values or class codes `y`, `weights` or None, and what to fit."""

    x: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    is_classification: bool
    is_poisson: bool
    seed: int

    def split_validation(self) -> list[Any]:
        """Return x, y and weights, each first for training and then for early stopping."""
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        is_held_out = np.random.default_rng(self.seed).random(len(self.y)) < VALIDATION_FRACTION
        return [values[mask] for values in (self.x, self.y, weights) for mask in (~is_held_out, is_held_out)]


@dataclass(frozen=True)
class FittedModel:
    """An `estimator`, the `dtypes` of its features, its `classes` or None, and the CPU time of its fit."""

    estimator: Any
    dtypes: dict[str, Any]
    classes: np.ndarray | None
    cpu_seconds: float

    def predict_frame(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Predict raw `rows`: one column of values, or a column of probabilities for each class."""
        x = _convert_features(rows, self.dtypes)
        if self.classes is None:
            return pd.DataFrame(self.estimator.predict(x))
        return pd.DataFrame(self.estimator.predict_proba(x), columns=self.classes)

    def compute_compressed_size(self) -> int | None:
        """Compute the bytes of a LightGBM model file under xz; None for any other model."""
        booster = getattr(self.estimator, "booster_", None)
        return booster and len(lzma.compress(booster.model_to_string().encode()))


def fit_lightgbm(data: TrainingSet, learning_rate: float = 0.08, leaf_count: int = 63) -> Any:
    x, x_validation, y, y_validation, weights, validation_weights = data.split_validation()
    estimator = (lightgbm.LGBMClassifier if data.is_classification else lightgbm.LGBMRegressor)(
        objective="poisson" if data.is_poisson else None,
        n_estimators=1_500,
        learning_rate=learning_rate,
        num_leaves=leaf_count,
        colsample_bytree=0.8,
        reg_lambda=1.0,
        force_col_wise=True,
        n_jobs=1,
        random_state=data.seed,
        verbose=-1,
    )
    return estimator.fit(
        x,
        y,
        sample_weight=weights,
        eval_X=x_validation,
        eval_y=y_validation,
        eval_sample_weight=[validation_weights],
        callbacks=[lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)],
    )


def fit_xgboost(data: TrainingSet) -> Any:
    x, x_validation, y, y_validation, weights, validation_weights = data.split_validation()
    estimator = (xgboost.XGBClassifier if data.is_classification else xgboost.XGBRegressor)(
        **({"objective": "count:poisson"} if data.is_poisson else {}),
        n_estimators=1_000,
        learning_rate=0.1,
        max_depth=7,
        colsample_bytree=0.8,
        early_stopping_rounds=EARLY_STOPPING_ROUNDS,
        enable_categorical=True,
        n_jobs=1,
        random_state=data.seed,
    )
    return estimator.fit(
        x,
        y,
        sample_weight=weights,
        eval_set=[(x_validation, y_validation)],
        sample_weight_eval_set=[validation_weights],
        verbose=False,
    )


def fit_boosting(data: TrainingSet) -> Any:
    params = {"l2_regularization": 1.0, "early_stopping": False, "random_state": data.seed}
    if data.is_classification:
        estimator = ensemble.HistGradientBoostingClassifier(**params)
    else:
        estimator = ensemble.HistGradientBoostingRegressor(
            "poisson" if data.is_poisson else "squared_error", **params
        )
    return estimator.fit(data.x, data.y, sample_weight=data.weights)


def fit_linear(data: TrainingSet) -> Any:
    if data.is_classification:
        estimator = linear_model.LogisticRegression(max_iter=1_000)
    elif data.is_poisson:
        estimator = linear_model.PoissonRegressor(alpha=GLM_PENALTY, max_iter=1_000)
    else:
        estimator = linear_model.LinearRegression()
    encoder = preprocessing.OneHotEncoder(
        handle_unknown="ignore", max_categories=MAX_CATEGORY_COUNT, sparse_output=False
    )
    design = compose.make_column_transformer(
        (encoder, compose.make_column_selector(dtype_include="category")),
        remainder=pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()),
    )
    steps = pipeline.Pipeline([("design", design), ("estimator", estimator)])
    return steps.fit(data.x, data.y, estimator__sample_weight=data.weights)


def fit_built_in(name: str, data: TrainingSet, **params: Any) -> Any:
    task = "classification" if data.is_classification else "regression"
    params |= {"metric": "poisson"} if data.is_poisson else {}
    return reduce_cli.make_learner(name, task=task, seed=data.seed, **params).fit(
        data.x, data.y, data.weights
    )


MODELS = frozendict(
    {
        "lightgbm": fit_lightgbm,
        "lightgbm-255": partial(fit_lightgbm, learning_rate=0.03, leaf_count=255),
        "xgboost": fit_xgboost,
        "boosting": fit_boosting,
        "linear": fit_linear,
        "mlp": partial(fit_built_in, "mlp"),
        "mlp-3": partial(fit_built_in, "mlp", hidden=3),
        "forest": partial(fit_built_in, "forest"),
    }
)


def fit_model(
    name: str, rows: pd.DataFrame, problem: Problem, metric: str = "mse", seed: int = 0
) -> FittedModel:
    """Fit the model `name` of `MODELS` on `rows`, for `problem` and with the objective of `metric`."""
    weight_names = [column for column in ("sample_weight", problem.weight_column) if column in rows]
    dtypes = {
        column: _choose_dtype(values)
        for column, values in rows.items()
        if column not in (problem.target, *weight_names)
    }
    classes, y = None, rows[problem.target].to_numpy()
    if problem.is_classification:
        classes, y = np.unique(y, return_inverse=True)
    weights = rows[weight_names[0]].to_numpy(float) if weight_names else None
    data = TrainingSet(
        _convert_features(rows, dtypes), y, weights, classes is not None, metric == "poisson", seed
    )
    start_time = time.process_time()
    estimator = MODELS[name](data)
    return FittedModel(estimator, dtypes, classes, time.process_time() - start_time)


def _choose_dtype(values: pd.Series) -> Any:
    is_ordered = pd.api.types.is_numeric_dtype(values) or pd.api.types.is_datetime64_any_dtype(values)
    return float if is_ordered else pd.CategoricalDtype(sorted(values.dropna().unique()))


def _convert_features(rows: pd.DataFrame, dtypes: dict[str, Any]) -> pd.DataFrame:
    """An unknown category becomes a missing value. Columns are renamed, since boosters reject some names."""
    columns = []
    for name, dtype in dtypes.items():
        values = rows[name]
        if dtype is not float:
            values = values.astype(object).where(values.isin(dtype.categories))
        elif pd.api.types.is_datetime64_any_dtype(values):
            values = (values - pd.Timestamp(0, tz=values.dt.tz)).dt.total_seconds()
        columns.append(values.astype(dtype))
    # A file can drop every feature, and no estimator takes a frame without columns.
    columns = columns or [pd.Series(0.0, rows.index)]
    return pd.DataFrame({f"feature{index}": values for index, values in enumerate(columns)})
