"""The learners as scikit-learn estimators over DataFrames, for users who train on a reduced table."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from reduce_cli.config import DEFAULT_LEARNER, SAMPLE_WEIGHT_COLUMN, Settings, get_learner_name
from reduce_cli.data.features import FeatureEncoder, FeatureMatrix
from reduce_cli.errors import InputError
from reduce_cli.io.frames import convert_to_arrow
from reduce_cli.learners.base import Learner
from reduce_cli.learners.metrics import create_metric
from reduce_cli.learners.registry import LEARNER_CLASSES, create_learner
from reduce_cli.metadata import Task


class _TableEstimator(BaseEstimator):
    task: ClassVar[Task]

    def __init__(
        self, learner: Any = DEFAULT_LEARNER, seed: int = 0, params: Mapping[str, Any] | None = None
    ):
        self.learner = learner
        self.seed = seed
        self.params = params

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on the table `X` and the target `y`.

        Without `sample_weight`, a column of that name gives the weights. It is never a feature.
        """
        table, labels = convert_to_arrow(X), np.asarray(y).ravel()
        if SAMPLE_WEIGHT_COLUMN in table.column_names and sample_weight is None:
            sample_weight = table[SAMPLE_WEIGHT_COLUMN].to_numpy()
        if pd.isna(labels).any():
            raise InputError("The target has missing values; remove those rows before fitting.")
        if len(labels) != table.num_rows and table.num_columns:
            raise InputError(f"X has {table.num_rows} rows and y has {len(labels)} values; give one per row.")
        names = [name for name in table.column_names if name != SAMPLE_WEIGHT_COLUMN]
        self.encoder_ = FeatureEncoder.from_table(table, names)
        self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        classes = None
        if self.task == "classification":
            self.classes_, labels = np.unique(labels, return_inverse=True)
            classes = pa.array(self.classes_)
        train_set = FeatureMatrix(
            self.encoder_.encode_table(table) if names else np.empty((len(labels), 0)),
            self.encoder_,
            labels if classes is not None else labels.astype(float),
            classes,
            None if sample_weight is None else np.asarray(sample_weight, dtype=float),
        )
        self.model_ = self.create_learner().adapt_to_data(train_set).fit_model(train_set, self.seed)
        return self

    def create_learner(self) -> Learner:
        """Create and validate the learner."""
        params = dict(self.params or {})
        # A user's own estimator may have a parameter of that name.
        is_built_in = get_learner_name(self.learner) in LEARNER_CLASSES
        metric = create_metric(params.pop("metric", "mse") if is_built_in else "mse")
        learner = create_learner(self.learner, self.task, metric, params)
        learner.validate_params()
        return learner

    def _predict_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if not self.encoder_.names:
            return self.model_.predict(np.empty((len(X), 0)))
        table = self.encoder_.cast_features(convert_to_arrow(X, self.encoder_.names), "the rows to predict")
        return self.model_.predict(self.encoder_.encode_table(table))


class TableRegressor(RegressorMixin, _TableEstimator):
    task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        return self._predict_outputs(X)[:, 0]


class TableClassifier(ClassifierMixin, _TableEstimator):
    task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict_outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self._predict_outputs(X).argmax(axis=1)]


def make_learner(
    name: Any = DEFAULT_LEARNER, *, task: Task, seed: int = 0, **params: Any
) -> TableRegressor | TableClassifier:
    """Create the model that the margin is promised for. It ignores columns that it was not trained on.

    Args:
        name: A learner as for --learner, an estimator, or a function that returns one.
        task: "regression" or "classification".
        seed: Seeds the learner.
        **params: Its parameters. For a built-in learner, `metric` selects the objective as --metric does.
    """
    Settings(task=task, seed=seed)  # validates both
    estimator = (TableClassifier if task == "classification" else TableRegressor)(name, seed, params)
    estimator.create_learner()
    return estimator
