"""Retrains on the rows of a reduced file, and scores no such model on a row that it was trained on.

Cross-fitting removes a fold from the file, which upsets a balanced sample and overstates its loss. The whole
file keeps its balance, but was sampled with the test rows in view, which understates its loss. So the first
gives the upper end of the interval, unless a smooth learner allows a tighter one, and the second the lower.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from operator import attrgetter

import numpy as np

from reduce_cli.data.dataset import Dataset, EncodedRows
from reduce_cli.errors import InputError
from reduce_cli.evaluation.criteria import Criterion
from reduce_cli.evaluation.fits import fit_and_predict
from reduce_cli.evaluation.scoring import PairScorer
from reduce_cli.evaluation.splits import Split
from reduce_cli.learners.context import FitContext
from reduce_cli.pipeline.verify.matching import UNMATCHED

# By pair and then by split, predictions in the shape (repeat_count, test_row_count, output_count)
type PairPredictions = list[list[np.ndarray]]
type Intervals = dict[Criterion, LossInterval]

MIN_PREDICTION = 1e-100  # keeps the ratio of two vanishing probabilities finite


@dataclass(frozen=True)
class LossInterval:
    """The `estimate` of a relative loss, and its one-sided bounds `lower` and `upper`."""

    estimate: float
    lower: float
    upper: float

    def add_bias(self, max_bias: float) -> LossInterval:
        """Allow for a loss that the measurement cannot show, and that lies between 0 and `max_bias`."""
        return LossInterval(self.estimate + max_bias / 2, self.lower, self.upper + max_bias)

    def scale_loss(self, factor: float) -> LossInterval:
        """Multiply the estimate and both ends by the positive `factor`."""
        return LossInterval(factor * self.estimate, factor * self.lower, factor * self.upper)


@dataclass(frozen=True, eq=False)
class FileEvaluator:
    """Measures one file.

    Attributes:
        baseline: The original.
        transformed: The same rows under the file's transforms.
        context: The learners.
        splits: The splits of those rows.
        rows: The file's rows, in the features of `transformed` that it holds.
        working_indices: The working row that each of `rows` came from, or `UNMATCHED`.
        repeat_count: The fits on each split, for either table.
        is_sampled_blind: Whether no test row took part in choosing the file's rows.
    """

    baseline: Dataset
    transformed: Dataset
    context: FitContext
    splits: Sequence[Split]
    rows: EncodedRows
    working_indices: np.ndarray
    repeat_count: int
    is_sampled_blind: bool

    def measure_intervals(self) -> Intervals:
        """Measure the margin and the guards for each learner and target."""
        cross_fitted = self._cross_fit(self.rows, self.working_indices)
        intervals = self._score_predictions(cross_fitted)
        if not self._needs_full_fit:
            return intervals
        full_fit = self._fit_all_rows(self.rows)
        optimistic = self._score_predictions(self._replace_contained(full_fit, cross_fitted))
        capabilities, pessimistic = self.context.capabilities, intervals
        if capabilities.is_linear:
            pessimistic = self._measure_deviation(full_fit)
        elif capabilities.is_differentiable:
            # No sample gains more from having seen the test rows than all rows do.
            out_of_sample, in_sample = map(self._score_predictions, self._fit_reference())
            pessimistic = {
                criterion: interval.add_bias(
                    max(out_of_sample[criterion].estimate - in_sample[criterion].estimate, 0)
                )
                for criterion, interval in optimistic.items()
            }
        for criterion, interval in intervals.items():
            tightest = min(interval, pessimistic[criterion], key=attrgetter("upper"))
            intervals[criterion] = replace(tightest, lower=min(tightest.lower, optimistic[criterion].lower))
        return intervals

    @property
    def _needs_full_fit(self) -> bool:
        """Whether the file is a sample that the folds may have thrown off balance."""
        if self.is_sampled_blind or np.concatenate(self._is_contained).all():
            return False
        # Trees would recognize a held-out group by its other rows, and balance matters less to them.
        return self.baseline.folds.cluster_indices is None or self.context.capabilities.is_differentiable

    @cached_property
    def _is_contained(self) -> list[np.ndarray]:
        """For each split, the mask of its test rows that the file contains."""
        is_contained = np.zeros(self.baseline.row_count, bool)
        is_contained[self.working_indices[self.working_indices != UNMATCHED]] = True
        return [is_contained[split.test_indices] for split in self.splits]

    @cached_property
    def _is_kept(self) -> np.ndarray:
        return np.isin(self.transformed.encoder.names, self.rows.encoder.names)

    @cached_property
    def _test_features(self) -> list[np.ndarray]:
        return [
            split.get_test_rows(self.transformed).select_columns(self._is_kept).x for split in self.splits
        ]

    @cached_property
    def _baseline_predictions(self) -> PairPredictions:
        dataset = self.baseline
        test_features = [split.get_test_rows(dataset).x for split in self.splits]
        return self._cross_fit(
            dataset.rows, np.arange(dataset.row_count), test_features, "Fitting on all rows"
        )

    @cached_property
    def _scorers(self) -> list[PairScorer]:
        return [
            PairScorer(self.baseline, pair, index, self.splits, self._baseline_predictions[index])
            for index, pair in enumerate(self.context.pairs)
        ]

    def _cross_fit(
        self,
        rows: EncodedRows,
        working_indices: np.ndarray,
        test_features: Sequence[np.ndarray] | None = None,
        label: str = "Retraining",
    ) -> PairPredictions:
        """Predict each split's test rows from those `rows` whose `working_indices` are not among them."""
        tasks = [
            partial(_fit_training_rows, self.context, rows, working_indices, x, split, repeat_index)
            for split, x in zip(self.splits, test_features or self._test_features, strict=True)
            for repeat_index in range(self.repeat_count)
        ]
        return [
            [np.array(repeats) for repeats in batched(fits, self.repeat_count, strict=True)]
            for fits in zip(*self.context.run_fits(tasks, label), strict=True)
        ]

    def _fit_all_rows(self, rows: EncodedRows) -> PairPredictions:
        """Predict every split's test rows from all `rows`."""
        if self.context.capabilities.is_stochastic:  # one seed would decide every fold
            return self._cross_fit(rows, np.full(len(rows), UNMATCHED))
        x = np.concatenate(self._test_features)
        tasks = [
            partial(fit_and_predict, self.context, rows, x, 0, index) for index in range(self.repeat_count)
        ]
        results = [result.predictions for result in self.context.run_fits(tasks, "Retraining")]
        boundaries = np.cumsum([len(features) for features in self._test_features[:-1]], dtype=int)
        return [np.split(np.array(fits), boundaries, axis=1) for fits in zip(*results, strict=True)]

    def _replace_contained(self, predictions: PairPredictions, others: PairPredictions) -> PairPredictions:
        """Take `others` for the test rows that the file contains, and `predictions` for the rest."""
        return [
            [
                np.where(is_contained[:, None], fallback, preferred)
                for is_contained, preferred, fallback in zip(self._is_contained, *pair, strict=True)
            ]
            for pair in zip(predictions, others, strict=True)
        ]

    def _fit_reference(self) -> tuple[PairPredictions, PairPredictions]:
        """Predict from all rows, in the file's columns and categories: cross-fitted, and in sample."""
        rows = self.transformed.rows.select_columns(self._is_kept)
        if rows.encoder.is_categorical.any():
            rows = replace(rows, x=rows.x.copy(order="K"))
            for index, categories in enumerate(rows.encoder.categories):
                if categories is not None:
                    codes = rows.x[:, index]
                    codes[~np.isin(codes, self.rows.x[:, index]) & ~np.isnan(codes)] = len(categories)
        is_baseline = rows is self.baseline.rows
        out_of_sample = (
            self._baseline_predictions if is_baseline else self._cross_fit(rows, np.arange(len(rows)))
        )
        return out_of_sample, self._fit_all_rows(rows)

    def _measure_deviation(self, full_fit: PairPredictions) -> Intervals:
        """Measure how far the linear model of the whole file, `full_fit`, is from that of all rows.

        Both have seen the test rows, so their difference has not. It is added to the cross-fitted model.
        """
        shifted = [
            [_add_deviation(*split_predictions) for split_predictions in zip(*pair, strict=True)]
            for pair in zip(*self._fit_reference(), full_fit, strict=True)
        ]
        # The rows that the file contains get the baseline's predictions, which dilutes the loss.
        scored_fraction = 1 - np.concatenate(self._is_contained).mean()
        intervals = self._score_predictions(self._replace_contained(shifted, self._baseline_predictions))
        return {
            criterion: interval.scale_loss(1 / scored_fraction) for criterion, interval in intervals.items()
        }

    def _score_predictions(self, predictions: PairPredictions) -> Intervals:
        confidence, intervals = self.baseline.settings.confidence, {}
        for scorer, pair_predictions in zip(self._scorers, predictions, strict=True):
            # The bound allows for the scatter of fits, which cancels if both tables train the same models.
            is_same = all(map(np.array_equal, pair_predictions, scorer.baseline, strict=True))
            for criterion, loss in scorer.measure_criteria(pair_predictions).items():
                ends = (0.0, 0.0) if is_same else loss.compute_interval(confidence)
                intervals[criterion] = LossInterval(loss.estimate, *ends)
        return intervals


def _add_deviation(out_of_sample: np.ndarray, in_sample: np.ndarray, full_fit: np.ndarray) -> np.ndarray:
    """Add `full_fit` - `in_sample` to `out_of_sample`, on a logarithmic scale if all are positive."""
    is_classification = out_of_sample.shape[-1] > 1
    if not is_classification and min(out_of_sample.min(), in_sample.min(), full_fit.min()) <= 0:
        return out_of_sample + full_fit - in_sample
    shifted = out_of_sample * (full_fit + MIN_PREDICTION) / (in_sample + MIN_PREDICTION)
    return shifted / shifted.sum(axis=-1, keepdims=True) if is_classification else shifted


def _fit_training_rows(
    context: FitContext,
    rows: EncodedRows,
    working_indices: np.ndarray,
    test_x: np.ndarray,
    split: Split,
    repeat_index: int,
) -> tuple[np.ndarray, ...]:
    """Fit on those `rows` whose `working_indices` `split` does not hold out, and predict `test_x`."""
    is_held_out = (working_indices != UNMATCHED) & (
        split.folds.fold_indices[working_indices] == split.fold_index
    )
    if np.isnan(rows.y[~is_held_out]).all(axis=0).any():
        raise InputError(
            f"All rows of the file are among the unseen rows ({split.folds.description}), so none is left to "
            "train on; give other unseen rows with --test."
        )
    train_rows = rows.take_rows(np.flatnonzero(~is_held_out)) if is_held_out.any() else rows
    return fit_and_predict(context, train_rows, test_x, split.fold_index, repeat_index).predictions
