"""Compares the predictions of reduced models with the baseline's, criterion by criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reduce_cli.data.columns import count_categories
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.features import FeatureMatrix
from reduce_cli.evaluation.bounds import LossEstimate, PairedTerms, estimate_loss, remove_windfalls
from reduce_cli.evaluation.criteria import Criterion, CriterionKind
from reduce_cli.evaluation.splits import Split
from reduce_cli.learners.context import TargetLearner
from reduce_cli.learners.metrics.base import Metric, normalize_weights
from reduce_cli.learners.metrics.ranking import AveragePrecision
from reduce_cli.learners.split_half import MIN_GUARDED_CLASS_SIZE

# Predictions of one learner on one target: for each split, (repeat_count, test_row_count, output_count)
type Predictions = Sequence[np.ndarray]

# A gain over a constant, in the error or in a class's average precision, is measurable at this confidence.
MEASURABLE_GAIN_CONFIDENCE = 0.975
RANKING_ERROR_FLOOR = 1e-9  # a perfect ranking has no error to divide by


@dataclass(frozen=True, eq=False)
class PairScorer:
    """Scores one learner on one target, on the splits of one hold-out.

    Attributes:
        dataset: The working rows.
        pair: The learner and the target.
        pair_index: Their index in the fit context.
        splits: The splits.
        baseline: The predictions of the models of all training rows.
    """

    dataset: Dataset
    pair: TargetLearner
    pair_index: int
    splits: Sequence[Split]
    baseline: Predictions

    @property
    def metric(self) -> Metric:
        return self.pair.learner.metric

    @cached_property
    def baseline_error(self) -> float:
        return _average_terms(self._baseline_terms)

    @cached_property
    def constant_error(self) -> float:
        return _average_terms(self._constant_terms)

    @cached_property
    def skill_criterion(self) -> Criterion | None:
        """The guard on the gain over a constant, if that is measurable and the guard is tighter than α."""
        settings = self.dataset.settings
        gain = self._compare_terms(self.metric, self._constant_terms, self._baseline_terms)
        limit = settings.skill_loss_limit * gain.estimate
        is_measurable = gain.compute_interval(MEASURABLE_GAIN_CONFIDENCE)[0] > 0
        if settings.skill_loss_limit >= 1 or limit >= settings.alpha or not is_measurable:
            return None
        return Criterion(CriterionKind.SKILL, self.pair_index, settings.alpha / limit)

    def estimate_loss(self, predictions: Predictions) -> LossEstimate:
        """Estimate the loss of `predictions`, which may cover only the first splits."""
        return self._compare_terms(
            self.metric, self._compute_terms(self.metric, predictions), self._baseline_terms
        )

    def measure_criteria(self, predictions: Predictions) -> dict[Criterion, LossEstimate]:
        """Measure the margin and the guards on `predictions`, which may cover only the first splits."""
        loss = self.estimate_loss(predictions)
        losses = {Criterion(CriterionKind.MARGIN, self.pair_index): loss}
        if self.skill_criterion:
            losses[self.skill_criterion] = loss
        for criterion, (metric, baseline_terms) in self._class_guards.items():
            losses[criterion] = self._compare_precisions(
                metric, self._compute_terms(metric, predictions), baseline_terms
            )
        return losses

    def compute_loss_by_class(self, predictions: Predictions) -> tuple[float, ...] | None:
        """Compute the loss of `predictions` on the rows of each class, unless the metric is a ranking."""
        class_count = self._test_sets[0].class_count
        if not class_count or self.metric.is_ranking:
            return None
        y = np.concatenate([test_set.y for test_set in self._test_sets])
        after, before = (
            np.bincount(y, np.concatenate([split_terms.mean(axis=0) for split_terms in terms]), class_count)
            for terms in (self._compute_terms(self.metric, predictions), self._baseline_terms)
        )
        with np.errstate(all="ignore"):
            return tuple((after / before - 1).tolist())

    @cached_property
    def _test_sets(self) -> list[FeatureMatrix]:
        test_rows = (split.get_test_rows(self.dataset) for split in self.splits)
        no_columns = np.zeros(len(self.dataset.encoder.names), bool)
        return [rows.select_columns(no_columns).get_matrix(self.pair.target_index) for rows in test_rows]

    @cached_property
    def _test_weights(self) -> list[np.ndarray]:
        """The weights of each split's test rows, with a mean of 1 over all splits."""
        weights = [np.ones(len(rows)) if rows.weights is None else rows.weights for rows in self._test_sets]
        joined = normalize_weights(np.concatenate(weights), 0)
        return np.split(joined, np.cumsum([len(part) for part in weights[:-1]], dtype=int))

    @cached_property
    def _baseline_terms(self) -> list[np.ndarray]:
        return self._compute_terms(self.metric, self.baseline)

    @cached_property
    def _constant_predictions(self) -> Predictions:
        no_columns = np.zeros(len(self.dataset.encoder.names), bool)
        rows = self.dataset.rows.select_columns(no_columns).get_training_matrix(self.pair.target_index)
        constant = self.metric.compute_constant(rows.y_true, rows.weights)
        return [np.broadcast_to(constant, (1, len(test_set), len(constant))) for test_set in self._test_sets]

    @cached_property
    def _constant_terms(self) -> list[np.ndarray]:
        return self._compute_terms(self.metric, self._constant_predictions)

    @cached_property
    def _class_guards(self) -> dict[Criterion, tuple[Metric, list[np.ndarray]]]:
        """The metric and baseline terms of each class that the baseline measurably detects."""
        settings, classes = self.dataset.settings, self.dataset.targets[self.pair.target_index].classes
        if classes is None or settings.max_class_loss >= 1:
            return {}
        guards: dict[Criterion, tuple[Metric, list[np.ndarray]]] = {}
        class_sizes = count_categories(self.dataset.rows.y[:, self.pair.target_index], len(classes))
        for index, label in enumerate(classes.to_pylist()):
            # A class that is this common keeps the guarded precision even under a constant prediction.
            if (
                not MIN_GUARDED_CLASS_SIZE
                <= class_sizes[index]
                < (1 - settings.max_class_loss) * class_sizes.sum()
            ):
                continue
            metric = AveragePrecision("average-precision", positive_index=index)
            terms, constant_terms = (
                self._compute_terms(metric, values) for values in (self.baseline, self._constant_predictions)
            )
            constant_loss = self._compare_precisions(metric, constant_terms, terms)
            if constant_loss.compute_interval(MEASURABLE_GAIN_CONFIDENCE)[0] > 0:
                scale = settings.alpha / settings.max_class_loss
                criterion = Criterion(CriterionKind.RARE_CLASS, self.pair_index, scale, str(label))
                guards[criterion] = metric, terms
        return guards

    def _compute_terms(self, metric: Metric, predictions: Predictions) -> list[np.ndarray]:
        """Compute the terms of each split, in the shape (repeat_count, test_row_count)."""
        terms = []
        with np.errstate(over="ignore", invalid="ignore"):
            for repeats, test_set, weights in zip(
                predictions, self._test_sets, self._test_weights, strict=False
            ):
                y_true = test_set.y_true
                terms.append(np.array([metric.compute_terms(y_true, values, weights) for values in repeats]))
        return terms

    def _compare_terms(
        self, metric: Metric, reduced: list[np.ndarray], baseline: list[np.ndarray]
    ) -> LossEstimate:
        pairs = [
            PairedTerms(after, before, split.cluster_indices)
            for after, before, split in zip(reduced, baseline, self.splits, strict=False)
        ]
        if metric.is_ranking:
            return estimate_loss(pairs, RANKING_ERROR_FLOOR, self.pair.learner.capabilities.is_stochastic)
        return estimate_loss(
            remove_windfalls(pairs), self._error_floor, self.pair.learner.capabilities.is_stochastic
        )

    def _compare_precisions(
        self, metric: Metric, reduced: list[np.ndarray], baseline: list[np.ndarray]
    ) -> LossEstimate:
        """Estimate the fraction of the average precision that is lost, from the terms of its error."""
        change = self._compare_terms(metric, *([1 - terms for terms in side] for side in (reduced, baseline)))
        return replace(change, estimate=-change.estimate, skewness=-change.skewness)

    @cached_property
    def _error_floor(self) -> float:
        return self.metric.compute_error_floor(
            np.concatenate([test_set.y_true for test_set in self._test_sets])
        )


def _average_terms(terms: Sequence[np.ndarray]) -> float:
    return float(np.concatenate([split_terms.mean(axis=0) for split_terms in terms]).mean())
