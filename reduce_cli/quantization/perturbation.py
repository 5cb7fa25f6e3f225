"""Measures how far the predictions of split-half models move when one feature does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reduce_cli.learners.base import Model
from reduce_cli.learners.linear import LeastSquaresModel
from reduce_cli.learners.split_half import SplitHalfModels
from reduce_cli.learners.surrogate import SurrogateModel


@dataclass(frozen=True, eq=False)
class FeaturePerturbation:
    """Distortions are products of two models' changes, so noise that only one has learned counts for little.

    Every result has one entry for each pair of models.

    Attributes:
        model_set: The models.
        column_index: The feature to perturb.
        row_indices: The rows to perturb it in.
        row_weights: The fraction of the table that each of those rows stands for.
        disagreement_weight: Halves see less detail than the whole table, so this much of the squared
            difference between their changes counts as signal too.
    """

    model_set: SplitHalfModels
    column_index: int
    row_indices: np.ndarray
    row_weights: np.ndarray
    disagreement_weight: float

    @cached_property
    def values(self) -> np.ndarray:
        """The feature in the perturbed rows, in the form that the models take."""
        return self.model_set.x[self.row_indices, self.column_index]

    def measure_distortion(self, new_values: np.ndarray) -> np.ndarray:
        """Estimate the relative loss when the feature holds `new_values`."""
        is_changed = (new_values != self.values) & ~(np.isnan(new_values) & np.isnan(self.values))
        changes = [self._compute_change(model, new_values, is_changed) for model in self.model_set.models]
        weights = self.row_weights[is_changed]
        return np.array(
            [
                self._combine_terms(
                    *(weights @ term for term in _multiply_changes(changes[first], changes[second]))
                )
                for first, second in self.model_set.halves.pairs
            ]
        )

    def measure_bin_distortions(self, cell_fractions: np.ndarray) -> np.ndarray:
        """Estimate, at [pair, a, b], the relative loss from joining a surrogate's cells a to b.

        `cell_fractions` holds the fraction of the rows in each cell. A refit predicts a bin's average,
        which errs half as much as the prediction at a random other cell of the bin.
        """
        cell_count = len(cell_fractions)
        is_inside = (self.values > 0) & (self.values <= cell_count)
        order = np.flatnonzero(is_inside)[np.argsort(self.values[is_inside], kind="stable")]
        present_cells, starts = np.unique(self.values[order] - 1, return_index=True)
        changes = [self._compute_responses(model, order, cell_count) for model in self.model_set.models]
        totals = np.cumsum(cell_fractions)
        bin_fractions = np.maximum(totals - (totals - cell_fractions)[:, None], 1e-12)

        def sum_over_bins(products: np.ndarray) -> np.ndarray:
            by_cells = np.zeros((cell_count, cell_count))
            by_cells[present_cells] = np.add.reduceat(products, starts) * cell_fractions
            by_cells = np.triu(by_cells + by_cells.T)
            return np.cumsum(np.cumsum(by_cells[::-1], axis=0)[::-1], axis=1) / (2 * bin_fractions)

        return np.array(
            [
                self._combine_terms(*map(sum_over_bins, _multiply_changes(changes[first], changes[second])))
                for first, second in self.model_set.halves.pairs
            ]
        )

    def _combine_terms(self, product: np.ndarray, squared_difference: np.ndarray) -> np.ndarray:
        return np.maximum(product, 0) + self.disagreement_weight * squared_difference

    def _is_ignored(self, model: Model) -> bool:
        return isinstance(model, SurrogateModel) and not model.uses_column(self.column_index)

    def _scale_predictions(self, predictions: np.ndarray) -> np.ndarray:
        return self.model_set.metric.stabilize_variance(predictions) * self.model_set.output_scales

    def _compute_change(self, model: Model, new_values: np.ndarray, is_changed: np.ndarray) -> np.ndarray:
        if not is_changed.any() or self._is_ignored(model):
            return np.zeros((is_changed.sum(), len(self.model_set.output_scales)))
        if isinstance(
            model, LeastSquaresModel
        ):  # it adds up its features' terms, so the others do not matter
            model, x, column_index = model.select_column(self.column_index), self.values[is_changed, None], 0
        else:
            x, column_index = self._x[is_changed], self.column_index
        before = self._scale_predictions(model.predict(x))
        x[:, column_index] = new_values[is_changed]
        return self._scale_predictions(model.predict(x)) - before

    def _compute_responses(self, model: Model, order: np.ndarray, cell_count: int) -> np.ndarray:
        """Compute each row's weighted change at each cell, in the shape (row_count, cell_count, outputs)."""
        if not isinstance(model, SurrogateModel) or self._is_ignored(model):
            return np.zeros((len(order), cell_count, 1), np.float32)
        responses = model.predict_responses(self._x[order], self.column_index, cell_count + 1)
        responses = self._scale_predictions(responses)
        changes = responses[:, 1:] - responses[np.arange(len(order)), self.values[order], None]
        changes *= np.sqrt(self.row_weights[order, None, None])
        return changes.astype(np.float32)

    @cached_property
    def _x(self) -> np.ndarray:
        return self.model_set.x[self.row_indices]


def _multiply_changes(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the product of two changes and their squared difference, each summed over the outputs."""
    first, second = np.broadcast_arrays(first, second)
    difference = first - second
    return np.einsum("...k,...k->...", first, second), np.einsum("...k,...k->...", difference, difference)
