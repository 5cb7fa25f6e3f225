"""One minus the AUC, and one minus the average precision.

Neither is a mean of per-row losses. Each row's term is its pseudo-value: the error plus the row's influence
on it (the infinitesimal jackknife). For the AUC, their variance is DeLong's.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from reduce_cli.learners.metrics.base import Metric
from reduce_cli.learners.metrics.pointwise import LogLoss

_LOG_LOSS = LogLoss("logloss")


class RankingMetric(Metric):
    required_task = "classification"
    is_ranking = True
    score_name: ClassVar[str]

    def compute_terms(self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> np.ndarray:
        is_positive = y_true[:, self.positive_index] > 0
        ranks = np.unique(-predictions[:, self.positive_index], return_inverse=True)[1]
        positive, negative = (np.bincount(ranks, weights * mask) for mask in (is_positive, ~is_positive))
        if not (positive.any() and negative.any()):
            return np.zeros(len(y_true))  # these rows cannot tell two models apart
        score, positive_influence, negative_influence = self._compute_score(positive, negative)
        influence = np.where(is_positive, positive_influence[ranks], negative_influence[ranks])
        return 1 - score - len(y_true) * weights * influence

    def format_change(self, baseline_error: float, reduced_error: float) -> str:
        return f"{self.score_name} {1 - baseline_error:.3f} to {1 - reduced_error:.3f}"

    @abstractmethod
    def _compute_score(
        self, positive: np.ndarray, negative: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Compute the score and its derivatives by `positive` and `negative`.

        Those hold each class's weight at each distinct prediction, from the highest down.
        """


class AreaUnderCurve(RankingMetric):
    score_name = "AUC"

    def stabilize_variance(self, predictions: np.ndarray) -> np.ndarray:
        # The order among small probabilities matters as much as among large ones, as for the log loss.
        return _LOG_LOSS.stabilize_variance(predictions)

    def compute_distortion_scale(
        self, y_true: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
    ) -> float:
        return _LOG_LOSS.compute_error(y_true, predictions, weights) / 2  # it is about twice as sensitive

    def _compute_score(
        self, positive: np.ndarray, negative: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        negative_below = 1 - (np.cumsum(negative) - negative / 2) / negative.sum()
        positive_above = (np.cumsum(positive) - positive / 2) / positive.sum()
        score = float(positive @ negative_below / positive.sum())
        return score, (negative_below - score) / positive.sum(), (positive_above - score) / negative.sum()


class AveragePrecision(RankingMetric):
    score_name = "average precision"

    def _compute_score(
        self, positive: np.ndarray, negative: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        retrieved = np.maximum(np.cumsum(positive + negative), 1e-300)
        precision = np.cumsum(positive) / retrieved
        score = float(positive @ precision / positive.sum())
        # A row changes the precision at its own threshold and at every lower one.
        gain, cost = (
            np.cumsum((positive * part / retrieved)[::-1])[::-1] for part in (1 - precision, precision)
        )
        return score, (precision - score + gain) / positive.sum(), -cost / positive.sum()
