"""`mlp`: a network with one hidden layer of tanh units."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.errors import UsageError
from reduce_cli.learners.base import Capabilities, Learner, Model
from reduce_cli.learners.design import MAX_CATEGORY_COUNT, OneHotDesign, count_design_columns
from reduce_cli.learners.network import Network, compute_softmax, train_network

DEFAULT_PARAMS = frozendict(hidden=5, decay=25.0, decay_per_row=0.0005, steps=300)


@dataclass(frozen=True)
class NetworkModel:
    """A `network` on the features that `design` makes. A regression target is standardized."""

    design: OneHotDesign
    network: Network
    target_mean: float
    target_scale: float

    def predict(self, x: np.ndarray) -> np.ndarray:
        scores = self.network.compute_scores(self.design.transform(x))
        return (
            compute_softmax(scores) if scores.shape[1] > 1 else scores * self.target_scale + self.target_mean
        )


class NetworkLearner(Learner):
    max_one_hot_width = MAX_CATEGORY_COUNT

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(is_differentiable=True, is_stochastic=True, min_curve_decay=0.6)

    def validate_params(self) -> None:
        super().validate_params()
        for key, value in self.params.items():
            if key not in DEFAULT_PARAMS:
                raise UsageError(f"{self.name} has no parameter {key!r}; use {', '.join(DEFAULT_PARAMS)}.")
            is_count = isinstance(DEFAULT_PARAMS[key], int)
            if not isinstance(value, int if is_count else int | float) or not value >= is_count:
                raise UsageError(f"--param {key} is {value!r}; use a number like {DEFAULT_PARAMS[key]}.")

    def count_parameters(self, train_set: FeatureMatrix) -> int:
        hidden_count = self._get_param("hidden")
        return (count_design_columns(train_set) + 1) * hidden_count + (hidden_count + 1) * max(
            train_set.class_count, 1
        )

    def compute_weight_decay(self, row_count: int) -> float:
        """Compute the penalty for `row_count` rows. The part that grows keeps large fits in one minimum."""
        return self._get_param("decay") + self._get_param("decay_per_row") * row_count

    def _get_param(self, key: str) -> Any:
        return self.params.get(key, DEFAULT_PARAMS[key])

    def _fit_model(self, train_set: FeatureMatrix, seed: int) -> Model:
        design = OneHotDesign.from_matrix(train_set)
        mean, scale = (0.0, 1.0) if train_set.class_count else (train_set.y.mean(), train_set.y.std())
        network = train_network(
            design.transform(train_set.x),
            (train_set.y_true - mean) / scale,
            np.ones(len(train_set)) if train_set.weights is None else train_set.weights,
            hidden_count=self._get_param("hidden"),
            weight_decay=self.compute_weight_decay(len(train_set)),
            max_steps=self._get_param("steps"),
            seed=seed,
        )
        return NetworkModel(design, network, mean, scale)
