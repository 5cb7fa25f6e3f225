"""Rows for trees: their residuals add up as the whole table's do, in every region that a tree might cut out.

A tree learns the mean residual of each leaf, and a random sample adds noise to those means.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reduce_cli.data.dataset import Dataset
from reduce_cli.learners.base import Model
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.sampling.balanced import compute_importances
from reduce_cli.sampling.base import DecodedRows
lazy from reduce_cli.sampling.leaf_kernels import grow_random_tree, match_leaf_sums

TREE_COUNT = 10
LEAF_SIZES = np.array([200, 32, 7])  # in kept rows; each tree is cut at these three depths
ORDERING_LEAF_SIZE = 4
MAX_DIRECTION_COUNT = 4  # of the residuals among many classes
LEAF_SHRINKAGE = 5  # a leaf's mean counts as if the leaf had this many more rows
PASS_COUNT = 2


@dataclass(frozen=True, eq=False)
class LeafBalancer:
    """Matches leaf sums of random trees, which are grown to a surrogate's out-of-sample predictions.

    Attributes:
        cells: The features of the training rows.
        predictions: The surrogate's predictions of them.
        directions: Projects residuals onto the few directions in which they vary most.
        residuals: The projected and weighted residuals before quantization.
    """

    cells: np.ndarray
    predictions: np.ndarray
    directions: np.ndarray
    residuals: np.ndarray
    importances: np.ndarray
    metric: Metric

    @classmethod
    def from_rows(
        cls,
        dataset: Dataset,
        metric: Metric,
        output_scales: np.ndarray,
        fold_predictions: Sequence[np.ndarray],
        row_indices: np.ndarray,
        fold_index: int,
        model: Model | None,
    ) -> LeafBalancer:
        """Fit the balancer on the `row_indices` of `dataset`.

        `fold_predictions` cover all working rows, by models that did not see each fold, or one for all folds.
        `output_scales` weights the outputs, and `model` is not used.
        """
        predictions = fold_predictions[fold_index % len(fold_predictions)][row_indices]
        rows = (
            dataset.rows.select_columns(np.zeros(len(dataset.encoder.names), bool))
            .take_rows(row_indices)
            .get_matrix()
        )
        residuals = metric.compute_residuals(rows.y_true, predictions)
        if rows.weights is not None:
            residuals = residuals * rows.weights[:, None]
        scales = output_scales / (np.abs(residuals * output_scales).max() or 1.0)  # keeps squares finite
        axes = np.linalg.eigh((residuals * scales).T @ (residuals * scales))[1]
        directions = scales[:, None] * axes[:, -np.clip(len(axes) - 1, 1, MAX_DIRECTION_COUNT) :]
        importances = compute_importances(rows, predictions, metric, output_scales)
        return cls(
            dataset.cells[row_indices], predictions, directions, residuals @ directions, importances, metric
        )

    def order_rows(self, decoded: DecodedRows, rng: np.random.Generator) -> np.ndarray:
        return self._grow_tree(decoded, np.array([ORDERING_LEAF_SIZE]), rng)[0]

    def pick_rows(
        self, decoded: DecodedRows, candidates: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        row_count = len(self.cells)
        keep_rate = len(candidates) / row_count
        leaves, leaf_count = np.empty((row_count, TREE_COUNT, len(LEAF_SIZES)), np.int32), 0
        for tree_index in range(TREE_COUNT):
            tree_leaves = self._grow_tree(decoded, (LEAF_SIZES / keep_rate).astype(np.int64), rng)[1]
            leaves[:, tree_index] = tree_leaves + leaf_count
            leaf_count += int(tree_leaves.max()) + 1
        # The kept rows count with their quantized targets, so they also undo the bias of that quantization.
        rows = decoded.take_targets(np.arange(row_count))
        decoded_residuals = self.metric.compute_residuals(rows.y_true, self.predictions) @ self.directions
        if rows.weights is not None:
            decoded_residuals *= rows.weights[:, None]
        schedule = np.concatenate([rng.permutation(len(candidates)) for _ in range(PASS_COUNT)])
        return match_leaf_sums(
            np.ascontiguousarray(candidates, np.int64),
            weights,
            leaves.reshape(row_count, -1),
            leaf_count,
            np.ascontiguousarray(decoded_residuals),
            np.ascontiguousarray(self.residuals),
            float(LEAF_SHRINKAGE),
            schedule,
        )

    def _grow_tree(
        self, decoded: DecodedRows, leaf_sizes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        order = rng.permutation(len(self.cells))
        scores = self.metric.stabilize_variance(self.predictions) @ (
            self.directions @ rng.normal(size=self.directions.shape[1])
        )
        leaves = grow_random_tree(
            self.cells, np.flatnonzero(decoded.is_kept), scores, leaf_sizes, order, int(rng.integers(2**31))
        )
        return order, leaves
