"""Rows for a network, by iterative gradient matching.

A network has many minima, so rows that suit one can still train to another. Wherever the network of the
picked rows converges, rows are swapped until their gradient there is that of the error on the whole table,
and it is trained again.
"""

from dataclasses import dataclass, replace

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Model
from reduce_cli.learners.mlp import NetworkLearner, NetworkModel
from reduce_cli.sampling.balanced import compute_importances
from reduce_cli.sampling.base import DecodedRows
from reduce_cli.sampling.cancellation import (
    append_intercept,
    cancel_vectors,
    compute_whitening,
    limit_candidates,
    multiply_outer,
    split_chunks,
)
from reduce_cli.seeds import create_rng

POOL_ROW_COUNT = 100_000  # these stand for the whole table
MAX_CLASSIFICATION_ROUNDS, MAX_REGRESSION_ROUNDS = 12, 3
MAX_TRAINED_ROW_COUNT = 80_000  # over all rounds
HISTORY_LENGTH = 6  # networks to match at once, or the rows would lead back to an earlier minimum
HISTORY_DECAY = 0.8  # of a network's weight, with each round
MAX_GRADIENT_CELL_COUNT = 40_000_000  # candidates × parameters × networks held at once
WHITENING_ROW_COUNT, WHITENING_RIDGE = 4_000, 0.1
BRIER_TO_LOG_LOSS = 3  # the ratio of their gradients
REGRESSION_CANDIDATE_COUNT = 3  # those with the smallest residuals teach as much as many with large ones


@dataclass(frozen=True, eq=False)
class NetworkBalancer:
    """`pool` is not quantized, so the choice of rows also undoes the bias of quantization."""

    order: np.ndarray
    importances: np.ndarray
    learner: NetworkLearner
    pool: FeatureMatrix

    @classmethod
    def from_rows(
        cls,
        dataset: Dataset,
        learner: NetworkLearner,
        row_indices: np.ndarray,
        fold_index: int,
        model: Model | None,
    ) -> NetworkBalancer:
        """Fit the balancer of `learner` on the `row_indices` of `dataset`, given their `model` or None."""
        rows, seed = dataset.rows.take_rows(row_indices).get_matrix(), dataset.settings.seed
        predictions = (model or learner.fit_model(rows, seed)).predict(rows.x)
        order = create_rng(seed, "network pool").permutation(len(rows))
        return cls(
            order,
            compute_importances(rows, predictions, learner.metric),
            learner,
            rows.take_rows(order[:POOL_ROW_COUNT]),
        )

    def order_rows(self, decoded: DecodedRows, rng: np.random.Generator) -> np.ndarray:
        return self.order

    def pick_rows(
        self, decoded: DecodedRows, candidates: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        strata, pool = np.arange(len(candidates)), self.pool.select_columns(decoded.is_kept)
        if not pool.class_count:
            closest = self.importances[candidates].argsort(axis=1, kind="stable")[
                :, :REGRESSION_CANDIDATE_COUNT
            ]
            candidates = np.take_along_axis(candidates, closest, 1)
        max_rounds = MAX_CLASSIFICATION_ROUNDS if pool.class_count else MAX_REGRESSION_ROUNDS
        round_count = min(max_rounds, MAX_TRAINED_ROW_COUNT // len(candidates))
        parameter_count, slot_count = self.learner.count_parameters(pool), min(HISTORY_LENGTH, round_count)
        candidates = limit_candidates(
            candidates, parameter_count, MAX_GRADIENT_CELL_COUNT // max(slot_count, 1)
        )
        if not round_count or candidates.shape[1] < 2:
            return candidates[:, 0]
        candidate_rows = decoded.take_rows(candidates.ravel())
        vectors = np.zeros((*candidates.shape, slot_count, parameter_count), np.float32)
        picks, best_rows, best_error = np.zeros(len(candidates), np.intp), candidates[:, 0], np.inf
        for round_index in range(round_count + 1):
            train_set = replace(
                candidate_rows.take_rows(strata * candidates.shape[1] + picks), weights=weights
            )
            model = self.learner.fit_model(train_set, int(rng.integers(2**31)))
            if not isinstance(model, NetworkModel):
                break
            predictions = model.predict(pool.x)
            # An early network may do well by chance, before the rows have been made to lead to it.
            if (
                round_index >= round_count // 2
                and (error := np.mean((predictions - pool.y_true) ** 2)) < best_error
            ):
                best_rows, best_error = candidates[strata, picks], error
            if round_index < round_count:
                vectors *= HISTORY_DECAY
                reference = self._compute_reference_gradient(model, pool, predictions, train_set)
                _fill_vectors(
                    vectors[:, :, round_index % slot_count],
                    model,
                    candidate_rows,
                    weights,
                    reference,
                    rng,
                )
                picks = cancel_vectors(vectors.reshape(*candidates.shape, -1), picks, rng)
        return best_rows

    def _compute_reference_gradient(
        self, model: NetworkModel, pool: FeatureMatrix, predictions: np.ndarray, train_set: FeatureMatrix
    ) -> np.ndarray:
        """Compute the gradient that, with the weight decay of `train_set`, descends the MSE on `pool`."""
        errors = _compute_errors(model, predictions, pool)
        weight_decay = self.learner.compute_weight_decay(len(train_set)) / len(train_set)
        if train_set.class_count:
            errors = (
                BRIER_TO_LOG_LOSS * predictions * (errors - (predictions * errors).sum(axis=1, keepdims=True))
            )
        else:  # training profiles out the noise level
            weight_decay *= np.mean(_compute_errors(model, model.predict(train_set.x), train_set) ** 2)
        factors = _factor_gradients(model, pool, errors)
        mean = np.concatenate([(left.T @ right).ravel() for left, right in factors]) / len(errors)
        return mean - weight_decay * model.network.compute_decay_gradient()


def _fill_vectors(
    vectors: np.ndarray,
    model: NetworkModel,
    candidate_rows: FeatureMatrix,
    weights: np.ndarray,
    reference: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Write each candidate's whitened distance from `reference`. Categories that no row has leave zeros."""

    def compute_gradients(rows: FeatureMatrix) -> np.ndarray:
        factors = _factor_gradients(model, rows, _compute_errors(model, model.predict(rows.x), rows))
        return np.hstack([multiply_outer(left, right) for left, right in factors])

    sample = candidate_rows.take_rows(rng.integers(len(candidate_rows), size=WHITENING_ROW_COUNT))
    whitening = compute_whitening(compute_gradients(sample), WHITENING_RIDGE)[:, -vectors.shape[2] :].astype(
        np.float32
    )
    indices, reference = (
        np.arange(len(candidate_rows)).reshape(vectors.shape[:2]),
        reference.astype(np.float32),
    )
    vectors[:] = 0
    for chunk in split_chunks(indices):
        shape = indices[chunk].shape
        gradients = compute_gradients(candidate_rows.take_rows(indices[chunk].ravel())).reshape(*shape, -1)
        distances = (gradients * weights[chunk, None, None].astype(np.float32) - reference).reshape(
            -1, len(reference)
        )
        vectors[chunk, :, : whitening.shape[1]] = (distances @ whitening).reshape(*shape, -1)


def _compute_errors(model: NetworkModel, predictions: np.ndarray, rows: FeatureMatrix) -> np.ndarray:
    return (predictions - rows.y_true) / model.target_scale


def _factor_gradients(
    model: NetworkModel, rows: FeatureMatrix, errors: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each layer, the two factors whose outer product is a row's gradient."""
    inputs = model.design.transform(rows.x)
    activations = model.network.compute_activations(inputs)
    inner_errors = (errors @ model.network.outer[:, :-1]) * (1 - activations**2)
    factors = ((inner_errors, inputs), (errors, activations))
    return [(left.astype(np.float32), append_intercept(right.astype(np.float32))) for left, right in factors]
