"""The samplers that use a model: one row from each stratum of similar rows, picked so that errors cancel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Model
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.sampling.base import DecodedRows, Sample
from reduce_cli.sampling.strata import (
    build_proportional_strata,
    build_weighted_strata,
    complete_sample,
    find_rows_for_spread,
)
from reduce_cli.seeds import create_rng

MAX_CANDIDATE_COUNT = 16  # rows of a stratum that a balancer may pick from
MIN_IMPORTANCE_FRACTION = 0.15  # of the mean residual, so that no weight is huge


class Balancer(Protocol):
    """What a model knows about some training rows. All indices count within those rows."""

    @property
    def importances(self) -> np.ndarray:
        """How much each row teaches."""

    def order_rows(self, decoded: DecodedRows, rng: np.random.Generator) -> np.ndarray:
        """Order the rows so that similar ones are neighbours."""

    def pick_rows(
        self, decoded: DecodedRows, candidates: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Pick one index from each row of `candidates`, a stratum with the sampling weight in `weights`."""


type BalancerFactory = Callable[[np.ndarray, int, Model | None], Balancer]  # takes what `fit_rows` does


@dataclass(frozen=True, eq=False)
class BalancedSampler:
    """Samples for one target.

    Attributes:
        dataset: The working rows.
        create_balancer: Fits the balancer that suits the learner.
        is_weighted: Whether important rows are likelier to be kept, with inverse-probability weights.
        keeps_spread: Whether no feature may become constant.
    """

    dataset: Dataset
    create_balancer: BalancerFactory
    is_weighted: bool
    keeps_spread: bool

    def fit_rows(
        self, row_indices: np.ndarray, fold_index: int, baseline_model: Model | None
    ) -> FittedBalancedSampler:
        class_codes = self.dataset.rows.y[row_indices, 0] * (self.dataset.targets[0].classes is not None)
        balancer = self.create_balancer(row_indices, fold_index, baseline_model)
        return FittedBalancedSampler(
            row_indices, class_codes.astype(np.intp), balancer, self.is_weighted, self.keeps_spread
        )


@dataclass(frozen=True, eq=False)
class FittedBalancedSampler:
    row_indices: np.ndarray
    class_codes: np.ndarray
    balancer: Balancer
    is_weighted: bool
    keeps_spread: bool

    def select_rows(self, keep_rate: float, seed: int, decoded: DecodedRows) -> Sample:
        rng, subset = create_rng(seed, "sample"), _DecodedSubset(decoded, self.row_indices)
        order = self.balancer.order_rows(subset, rng)
        if self.is_weighted:
            strata = build_weighted_strata(order, self.class_codes, keep_rate, self.balancer.importances)
        else:
            strata = build_proportional_strata(order, self.class_codes, keep_rate)
        weights = np.ones(len(strata.starts)) if strata.weights is None else strata.weights
        picks = self.balancer.pick_rows(
            subset, strata.draw_candidates(MAX_CANDIDATE_COUNT, rng), weights, rng
        )
        drawn = self.row_indices[picks]
        extra = find_rows_for_spread(decoded, drawn, self.row_indices) if self.keeps_spread else drawn[:0]
        return complete_sample(drawn, strata.weights, extra)


@dataclass(frozen=True)
class _DecodedSubset:
    decoded: DecodedRows
    row_indices: np.ndarray

    @property
    def is_kept(self) -> np.ndarray:
        return self.decoded.is_kept

    def take_rows(self, row_indices: np.ndarray) -> FeatureMatrix:
        return self.decoded.take_rows(self.row_indices[row_indices])

    def take_targets(self, row_indices: np.ndarray) -> FeatureMatrix:
        return self.decoded.take_targets(self.row_indices[row_indices])


def compute_importances(
    rows: FeatureMatrix, predictions: np.ndarray, metric: Metric, output_scales: np.ndarray | float = 1.0
) -> np.ndarray:
    """Rate `rows` by their gradient under `metric`, and by how uncertain `predictions` are of their class.

    `output_scales` weights the outputs.
    """
    sizes = np.linalg.norm(metric.compute_residuals(rows.y_true, predictions) * output_scales, axis=1)
    if rows.class_count:
        variances = np.maximum(predictions * (1 - predictions), 0) * output_scales**2
        sizes, mean_size = np.hypot(sizes, np.sqrt(variances.sum(axis=1))), sizes.mean()
    else:
        mean_size = sizes.mean()
    if rows.weights is not None:
        sizes = sizes * rows.weights / (rows.weights.mean() or 1.0)
    return np.hypot(sizes, MIN_IMPORTANCE_FRACTION * mean_size + 1e-300)
