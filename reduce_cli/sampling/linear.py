"""Rows for a linear learner. Where their gradients cancel at an optimum, few rows have that optimum too."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.base import Learner, Model
from reduce_cli.learners.design import OneHotDesign
from reduce_cli.learners.metrics.base import Metric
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

MAX_GRADIENT_CELL_COUNT = 4_000_000  # candidates × parameters held at once, unless the model is very wide
MIN_FREE_STRATUM_COUNT = 2_000
WHITENING_ROW_COUNT, WHITENING_RIDGE = 2_000, 1e-3


@dataclass(frozen=True, eq=False)
class GradientBalancer:
    """Gradients are taken at the decoded values, so the choice of rows also undoes the bias of quantization.

    Attributes:
        model: The model of all training rows.
        lean_model: The same without `redundant_indices`, whose slopes cancel only while all are kept.
    """

    order: np.ndarray
    importances: np.ndarray
    metric: Metric
    model: Model
    lean_model: Model
    redundant_indices: Sequence[int]

    @classmethod
    def from_rows(
        cls,
        dataset: Dataset,
        learner: Learner,
        redundant_indices: Sequence[int],
        row_indices: np.ndarray,
        fold_index: int,
        model: Model | None,
    ) -> GradientBalancer:
        """Fit the balancer of `learner` on the `row_indices` of `dataset`, given their `model` or None."""
        rows = dataset.rows.take_rows(row_indices).get_matrix()
        model = model or learner.fit_model(rows, 0)
        predictions = model.predict(rows.x)
        sort_keys = predictions[np.arange(len(rows)), rows.y] if rows.class_count else predictions[:, 0]
        lean_model = (
            learner.fit_model(rows.mask_columns(redundant_indices), 0) if redundant_indices else model
        )
        importances = compute_importances(rows, predictions, learner.metric)
        return cls(
            np.argsort(sort_keys, kind="stable"),
            importances,
            learner.metric,
            model,
            lean_model,
            redundant_indices,
        )

    def order_rows(self, decoded: DecodedRows, rng: np.random.Generator) -> np.ndarray:
        return self.order

    def pick_rows(
        self, decoded: DecodedRows, candidates: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        is_kept = decoded.is_kept
        model = self.model if is_kept[list(self.redundant_indices)].all() else self.lean_model
        sample = decoded.take_rows(rng.integers(len(self.order), size=WHITENING_ROW_COUNT))
        design = OneHotDesign.from_matrix(sample)

        def compute_residuals(rows: FeatureMatrix) -> np.ndarray:
            x = np.full((len(rows), len(is_kept)), np.nan)  # the model reads a missing value as the mean
            x[:, is_kept] = rows.x
            residuals = self.metric.compute_residuals(rows.y_true, model.predict(x))[
                :, bool(rows.class_count) :
            ]
            return residuals if rows.weights is None else residuals * rows.weights[:, None]

        def compute_gradients(rows: FeatureMatrix) -> np.ndarray:
            return multiply_outer(compute_residuals(rows), append_intercept(design.transform(rows.x)))

        picks, parameter_count = (
            candidates[:, 0].copy(),
            compute_gradients(sample.take_rows(slice(1))).shape[1],
        )
        # The sum to cancel grows as a square root, so a few strata can compensate for all the others.
        free_count = max(MIN_FREE_STRATUM_COUNT, math.isqrt(len(candidates) * parameter_count))
        is_free = rng.permutation(len(candidates)) < free_count
        candidates = limit_candidates(
            candidates[is_free], parameter_count, max(MAX_GRADIENT_CELL_COUNT, 8 * parameter_count**2)
        )
        if candidates.shape[1] < 2:
            return picks
        whitening = compute_whitening(compute_gradients(sample), WHITENING_RIDGE)

        def whiten_gradients(rows: FeatureMatrix) -> np.ndarray:
            if not design.is_sparse:
                return compute_gradients(rows) @ whitening
            inputs, by_output = design.transform_sparse(rows.x), compute_residuals(rows).T[:, :, None]
            blocks = zip(by_output, np.split(whitening, len(by_output)), strict=True)
            return reduce(
                np.add, (residuals * (inputs @ block[:-1] + block[-1]) for residuals, block in blocks)
            )

        vectors = np.empty((*candidates.shape, parameter_count), np.float32)
        for chunk in split_chunks(candidates):
            vectors[chunk] = whiten_gradients(decoded.take_rows(candidates[chunk].ravel())).reshape(
                vectors[chunk].shape
            )
        vectors *= weights[is_free, None, None]
        if not is_free.all():
            fixed_rows = decoded.take_rows(picks[~is_free])
            residuals = compute_residuals(fixed_rows).T * weights[~is_free]
            total = np.column_stack(
                [residuals @ design.transform_fastest(fixed_rows.x), residuals.sum(axis=1)]
            )
            vectors[0] += (
                total.ravel() @ whitening
            )  # to every candidate of one stratum, so the sum always has it
        picks[is_free] = candidates[
            np.arange(len(candidates)), cancel_vectors(vectors, np.zeros(len(candidates), np.intp), rng)
        ]
        return picks
