"""Which rows a fit trains on, and which score it."""

import math
from dataclasses import dataclass

import numpy as np

from reduce_cli.data.columns import count_categories
from reduce_cli.data.dataset import Dataset, EncodedRows
from reduce_cli.data.folds import Folds
from reduce_cli.learners.context import FitContext

# Folds are held out in turn until this many rows have been. Trees get fewer, as their fits cost more.
DIFFERENTIABLE_TEST_ROW_COUNT, TREE_TEST_ROW_COUNT = 100_000, 60_000
MIN_TREE_FOLD_COUNT = 2  # shows how their fits scatter, and keeps two cores busy
LARGE_TABLE_ROW_COUNT = 100_000
# A fixed hold-out needs this many rows divided by the margin; the bound's width is then a fifth of that.
FIXED_HOLDOUT_ROWS_TIMES_MARGIN = 150
MAX_FIXED_HOLDOUT_COST = 0.1  # the fraction of the margin that training without that fold may cost


@dataclass(frozen=True, eq=False)
class Split:
    """One division of the working rows.

    Attributes:
        folds: The hold-out that it belongs to.
        fold_index: The fold that it holds out.
        train_indices: The rows to reduce and to train on.
        test_indices: The rows to score on; None for those of --test.
    """

    folds: Folds
    fold_index: int
    train_indices: np.ndarray
    test_indices: np.ndarray | None

    @property
    def cluster_indices(self) -> np.ndarray | None:
        clusters = self.folds.cluster_indices
        return None if clusters is None else clusters[self.test_indices]

    def get_test_rows(self, dataset: Dataset) -> EncodedRows:
        """Return the raw test rows, in the features of `dataset`."""
        if self.test_indices is not None:
            return dataset.rows.take_rows(self.test_indices)
        return dataset.encode_table(dataset.test_table)


def build_splits(folds: Folds, fold_count: int) -> list[Split]:
    """Hold out the first `fold_count` of `folds` in turn. Without folds, the one split tests on --test."""
    if not folds.count:
        return [Split(folds, 0, np.arange(len(folds.fold_indices)), None)]
    return [Split(folds, index, *folds.split_rows(index)) for index in range(min(fold_count, folds.count))]


def choose_fold_count(dataset: Dataset, context: FitContext) -> int:
    """Choose how many of the main folds of `dataset` to hold out for the learners of `context`."""
    folds, is_differentiable = dataset.folds, context.capabilities.is_differentiable
    test_row_count = DIFFERENTIABLE_TEST_ROW_COUNT if is_differentiable else TREE_TEST_ROW_COUNT
    # Related rows tell less than their number suggests.
    unit_count = dataset.row_count if folds.cluster_indices is None else int(folds.cluster_indices.max()) + 1
    fold_count = math.ceil(test_row_count * folds.count / unit_count)
    return min(max(fold_count, 1 if is_differentiable else MIN_TREE_FOLD_COUNT), folds.count)


def build_inferred_splits(dataset: Dataset, context: FitContext) -> list[list[Split]]:
    """Build the splits of each hold-out by an inferred column of `dataset`."""
    is_cheap = context.capabilities.has_fast_fit
    fold_count = 5 if is_cheap else 1 if dataset.row_count > LARGE_TABLE_ROW_COUNT else 2
    return [build_splits(folds, fold_count) for folds in dataset.inferred_folds]


def estimate_fixed_holdout_cost(dataset: Dataset, context: FitContext) -> float:
    """Estimate, at twice what theory gives, what a smooth learner would gain from a fifth more rows."""
    parameter_counts = (
        pair.learner.count_parameters(dataset.rows.get_matrix(pair.target_index)) for pair in context.pairs
    )
    return max(parameter_counts) / dataset.row_count / 2


def can_fix_holdout(dataset: Dataset, context: FitContext, margin: float) -> bool:
    """Whether `dataset` can leave one fold out of the file, so that the file's very rows can be evaluated.

    Trees gain too much from every row, and related rows tell too little.
    """
    folds = dataset.folds
    has_plain_folds = folds.count and folds.cluster_indices is None and not dataset.inferred_folds
    if not (context.capabilities.is_differentiable and has_plain_folds) or dataset.settings.all_columns:
        return False
    is_training = folds.fold_indices != 0
    for y, target in zip(dataset.rows.y.T, dataset.targets, strict=True):
        if target.classes is not None and not count_categories(y[is_training], len(target.classes)).all():
            return False
    has_enough_rows = np.count_nonzero(~is_training) * margin >= FIXED_HOLDOUT_ROWS_TIMES_MARGIN
    return (
        bool(has_enough_rows)
        and estimate_fixed_holdout_cost(dataset, context) <= MAX_FIXED_HOLDOUT_COST * margin
    )
