"""A fast boosted model that stands in for any learner without a derivative.

It is fitted on `Dataset.cells`, so its thresholds are cell edges, and one walk of its trees gives a row's
prediction for every cell of a feature.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from reduce_cli.data.features import FeatureMatrix
from reduce_cli.learners.early_stopping import BoosterRows, split_training_rows
from reduce_cli.learners.lightgbm import get_objective_params, require_lightgbm, train_booster
from reduce_cli.learners.metrics.base import Objective
from reduce_cli.learners.network import compute_softmax
lazy from reduce_cli.learners.tree_kernel import accumulate_scores

# A high learning rate needs a quarter of the trees, and they split on the same features.
DEFAULT_PARAMS = frozendict(
    learning_rate=0.2,
    num_leaves=40,
    feature_fraction=0.8,
    lambda_l2=1.0,
    num_iterations=400,
    early_stopping_round=25,
    min_data_in_bin=1,
)
_LOG_LINK_OBJECTIVES = ("poisson", "gamma", "tweedie")
# Bits of `decision_type` in LightGBM's model text
_IS_CATEGORICAL, _DEFAULT_LEFT, _MISSING_IS_NAN = 1, 2, 8


@dataclass(frozen=True)
class SurrogateModel:
    """The trees in the arrays that `accumulate_scores` takes, and the `link` from scores to predictions."""

    roots: np.ndarray
    nodes: np.ndarray
    bitsets: np.ndarray
    leaf_values: np.ndarray
    output_count: int
    link: str

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Predict from the cells `x`."""
        return self.predict_responses(x, -1, 1)[:, 0]

    def predict_responses(self, cells: np.ndarray, column_index: int, cell_count: int) -> np.ndarray:
        """Predict each row of `cells` with the feature at `column_index` in each of `cell_count` cells.

        The result has the shape (row_count, cell_count, output_count).
        """
        steps = np.zeros((len(cells), cell_count + 1, self.output_count))
        cells = np.ascontiguousarray(cells, np.int32)
        accumulate_scores(cells, column_index, self.roots, self.nodes, self.bitsets, self.leaf_values, steps)
        scores = np.cumsum(steps[:, :-1], axis=1)
        if self.link == "binary":
            probabilities = 1 / (1 + np.exp(-np.maximum(scores, -500)))
            return np.concatenate([1 - probabilities, probabilities], axis=2)
        if self.link == "multiclass":
            return compute_softmax(scores, axis=2)
        return np.exp(np.minimum(scores, 500)) if self.link in _LOG_LINK_OBJECTIVES else scores

    def uses_column(self, column_index: int) -> bool:
        """Whether any tree splits on the feature at `column_index`."""
        return bool((self.nodes[:, 0] == column_index).any())


def fit_surrogate(
    train_set: FeatureMatrix, objective: Objective | None, params: Mapping[str, Any], seed: int
) -> SurrogateModel:
    """Fit a surrogate.

    Args:
        train_set: Rows whose `x` holds cells, with -1 or NaN for missing values.
        objective: The training loss; None for the task's default.
        params: Overrides for `DEFAULT_PARAMS`.
        seed: Seeds the fit.
    """
    require_lightgbm()
    if objective and not train_set.y.any():  # a log link has no finite optimum
        objective = None
    x, weights = np.where(train_set.x < 0, np.nan, train_set.x).astype(np.float32), train_set.weights
    parts = [
        BoosterRows(x[indices], train_set.y[indices], None if weights is None else weights[indices])
        for indices in split_training_rows(train_set.y, weights, seed)
    ]
    objective_params = get_objective_params(objective, train_set.class_count)
    all_params = {**DEFAULT_PARAMS, **objective_params, **params, "seed": seed}
    booster = train_booster(all_params, parts[0], parts[1], train_set.encoder.is_categorical)
    trees = _parse_trees(booster.model_to_string())
    return SurrogateModel(*trees, objective_params.get("num_class", 1), objective_params["objective"])


def _parse_trees(model_text: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Read LightGBM's model text, which takes a tenth of the time of its JSON dump."""
    roots, tables, bitsets, leaf_values = [], [], [], []
    node_count = word_count = leaf_count = 0
    for tree_text in model_text.partition("end of trees")[0].split("Tree=")[1:]:
        fields = dict(line.split("=", 1) for line in tree_text.splitlines() if "=" in line)
        features, thresholds, types, left, right, values, boundaries, words = (
            np.array(fields.get(key, "").split(), dtype=float)
            for key in (
                *("split_feature", "threshold", "decision_type", "left_child", "right_child"),
                *("leaf_value", "cat_boundaries", "cat_threshold"),
            )
        )
        flags, thresholds = types.astype(int), np.floor(np.clip(thresholds, -1, 2**30))
        is_categorical = flags & _IS_CATEGORICAL > 0
        # Without missing values in its training rows, a numeric split reads one as 0.
        missing_goes_left = np.where(flags & _MISSING_IS_NAN, flags & _DEFAULT_LEFT > 0, thresholds >= 0)
        bitset_indices, word_counts = thresholds[is_categorical].astype(int), np.zeros(len(flags))
        thresholds[is_categorical] = word_count + boundaries[bitset_indices]
        word_counts[is_categorical] = np.diff(boundaries)[bitset_indices]
        children = [np.where(child < 0, child - leaf_count, child + node_count) for child in (left, right)]
        roots.append(node_count if len(features) else ~leaf_count)
        tables.append(
            np.column_stack(
                [features, thresholds, *children, missing_goes_left & ~is_categorical, word_counts]
            )
        )
        bitsets.append(words)
        leaf_values.append(values)
        node_count, word_count, leaf_count = (
            node_count + len(features),
            word_count + len(words),
            leaf_count + len(values),
        )
    nodes = np.concatenate(tables).astype(np.int32)
    return (
        np.array(roots, np.int32),
        nodes,
        np.concatenate(bitsets).astype(np.int64),
        np.concatenate(leaf_values),
    )
