"""What rows beyond the working rows would add, by a power law through the learning curve."""

import math
from dataclasses import dataclass

import numpy as np

from reduce_cli.evaluation.evaluator import Evaluator
from reduce_cli.evaluation.recipe import Recipe

MAX_DECAY = 0.95
GAIN_CONFIDENCE = 0.84  # one standard error is added to the last gain


@dataclass(frozen=True)
class PowerLawExtrapolation:
    """Each doubling of the rows gains `decay` times what the one before did.

    `last_gain` is the fall in the log of the error over the doubling that ended at `row_count`.
    """

    row_count: float
    last_gain: float
    decay: float

    @classmethod
    def from_evaluator(cls, evaluator: Evaluator) -> PowerLawExtrapolation:
        """Measure half and an eighth of the rows. Every doubt is settled towards keeping more rows."""
        half, eighth = (evaluator.evaluate_recipe(Recipe(keep_rate=rate)) for rate in (1 / 2, 1 / 8))
        uppers = (loss.compute_interval(GAIN_CONFIDENCE)[1] for loss in half.margin_losses)
        last_gain = max(math.log1p(min(max(upper, 0), 1e6)) for upper in uppers)
        # The two doublings before gained last_gain × (1 / decay + 1 / decay²).
        earlier_gain = max(math.log1p(min(max(eighth.estimate, 0), 1e6)) - last_gain, 1e-12)
        decay = (last_gain + math.sqrt(last_gain**2 + 4 * last_gain * earlier_gain)) / (2 * earlier_gain)
        decay = min(max(decay, evaluator.context.capabilities.min_curve_decay), MAX_DECAY)
        last_gain = max(last_gain, earlier_gain / (1 / decay + 1 / decay**2))
        return cls(len(evaluator.splits[0].train_indices), last_gain, decay)

    def predict_loss(self, row_count: float, total_row_count: float) -> float:
        """Predict the relative loss of training on `row_count` rows instead of `total_row_count`."""
        gain = self._compute_remaining_gain(row_count) - self._compute_remaining_gain(total_row_count)
        return math.expm1(min(max(gain, 0), 50))

    def predict_unseen_gain(self, total_row_count: float) -> float:
        """Predict the loss of the rows that were fitted against `total_row_count` rows."""
        return self.predict_loss(self.row_count, total_row_count)

    def find_row_count(self, margin: float, total_row_count: float) -> float:
        """Find the fewest rows, from those that were fitted up, that lose at most `margin`."""
        counts = np.geomspace(min(self.row_count, total_row_count), total_row_count, 200).tolist()
        return next(
            (count for count in counts if self.predict_loss(count, total_row_count) <= margin),
            total_row_count,
        )

    def _compute_remaining_gain(self, row_count: float) -> float:
        return self.last_gain * self.decay ** (math.log2(row_count / self.row_count) + 1) / (1 - self.decay)
