"""The relative increase in an error, and its confidence bound."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
lazy from scipy.special import chdtri, stdtrit

MAX_WINDFALL_ROW_COUNT = 10
# With one fit per fold, a few folds cannot show how much fits scatter. Their variance is pooled with a prior
# of this many degrees of freedom, which adds this fraction to the variance from the test rows.
PRIOR_DEGREES_OF_FREEDOM, PRIOR_FIT_VARIANCE_FRACTION = 4, 0.2


@dataclass(frozen=True)
class PairedTerms:
    """A metric's terms on the test rows of one split.

    Attributes:
        reduced: For models of the reduced rows, in the shape (repeat_count, row_count).
        baseline: For models of all rows, with a repeat count of its own.
        cluster_indices: Rows with the same index are not independent; None if all are.
    """

    reduced: np.ndarray
    baseline: np.ndarray
    cluster_indices: np.ndarray | None = None


@dataclass(frozen=True)
class LossEstimate:
    """A relative increase in error, and the variances that blur it.

    Attributes:
        estimate: The mean over the splits and repeats.
        test_variance: Its variance from which rows were held out, with `test_degrees` degrees of freedom.
        skewness: The skewness of that part.
        min_skewness: What heavy tails make plausible. A sample that lacks the long tail appears symmetric.
        fit_variance: Its variance from the fits that were averaged, with `fit_degrees` degrees of freedom.
        sample_variance: The variance of the true loss from one reduced table to the next.
        repeat_variance: Its variance if the same test rows scored other repeats, which a search can exploit.
    """

    estimate: float
    test_variance: float = 0.0
    test_degrees: float = 1.0
    skewness: float = 0.0
    min_skewness: float = 0.0
    fit_variance: float = 0.0
    fit_degrees: float = 1.0
    sample_variance: float = 0.0
    repeat_variance: float = 0.0

    def compute_width(self, confidence: float, covers_next_sample: bool = True) -> float:
        """Compute the distance from the estimate to its one-sided upper bound at `confidence`.

        With `covers_next_sample`, that bounds the next reduced table, rather than the mean of those measured.
        """
        fit_variance = self.fit_variance + self.sample_variance * covers_next_sample
        variance = self.test_variance + fit_variance
        if not 0 < variance < math.inf:
            return 0.0 if variance == 0 else math.inf
        # Welch's degrees of freedom, and Johnson's correction for skewness, which only ever widens.
        degrees = 1 / (
            (self.test_variance / variance) ** 2 / self.test_degrees
            + (fit_variance / variance) ** 2 / self.fit_degrees
        )
        normal_quantile = NormalDist().inv_cdf(confidence)
        correction = (
            max(self.skewness, self.min_skewness) * (2 * normal_quantile**2 + 1) / 6 * (confidence > 0.5)
        )
        return float((stdtrit(degrees, confidence) + correction) * math.sqrt(variance))

    def compute_upper_bound(self, confidence: float, evaluation_count: int = 1) -> float:
        """Compute the bound at `confidence` on the best of `evaluation_count` recipes along one path.

        Those share their test rows, so the selection bias comes from the repeats alone.
        """
        expected_maximum = NormalDist().inv_cdf((evaluation_count - 0.375) / (evaluation_count + 0.25))
        return (
            self.estimate
            + self.compute_width(confidence)
            + expected_maximum * math.sqrt(self.repeat_variance)
        )

    def compute_interval(self, confidence: float) -> tuple[float, float]:
        """Compute an interval on the loss of the measured tables, each end of which holds at `confidence`."""
        below = replace(self, skewness=-self.skewness).compute_width(confidence, False)
        return self.estimate - below, self.estimate + self.compute_width(confidence, False)


def estimate_loss(
    splits: Sequence[PairedTerms], error_floor: float = 1e-300, is_stochastic: bool = False
) -> LossEstimate:
    """Estimate the relative increase in error from the terms of `splits`.

    Args:
        splits: Splits with disjoint test rows, and the same number of repeats each.
        error_floor: The least baseline error to divide by.
        is_stochastic: Whether the loss is a mean over the learner's seeds, whose scatter no file can help.
    """
    baseline = np.concatenate([split.baseline.mean(axis=0) for split in splits])
    increases = np.concatenate([split.reduced.mean(axis=0) for split in splits]) - baseline
    scale = max(float(baseline.mean()), error_floor)
    with np.errstate(all="ignore"):
        estimate = float(increases.mean() / scale)
        influences = (increases - estimate * baseline) / scale
        influences = (influences - influences.mean()) / len(baseline)
        split_sums = np.add.reduceat(
            influences, np.cumsum([0, *(split.baseline.shape[1] for split in splits[:-1])])
        )
        if splits[0].cluster_indices is not None:
            clusters = np.concatenate(
                [split.cluster_indices for split in splits if split.cluster_indices is not None]
            )
            influences = np.bincount(np.unique(clusters, return_inverse=True)[1], influences)
        degrees = max(len(influences) - 1, 1)
        test_variance = float(influences @ influences) * len(influences) / degrees
        if not test_variance < 1e100:
            return LossEstimate(math.inf, math.inf)
        standardized = influences / math.sqrt(max(test_variance, 1e-100))
        squares = standardized**2
        excess_kurtosis = max(float(squares @ squares) - 3 / len(squares), 0)
        skewness = float(squares @ standardized)
        loss = LossEstimate(estimate, test_variance, degrees, skewness, math.sqrt(excess_kurtosis))
        if len(splits[0].reduced) > 1:
            return _add_repeat_scatter(loss, splits, scale, is_stochastic)
        return _add_split_scatter(loss, split_sums) if len(splits) > 1 else loss


def remove_windfalls(splits: Sequence[PairedTerms]) -> list[PairedTerms]:
    """Zero each row of `splits` that alone would hide any loss on all the others.

    One extreme feature value can ruin a prediction, and a reduction earns nothing by softening that.
    """
    baseline = np.concatenate([split.baseline.mean(axis=0) for split in splits])
    ordinary_count = len(baseline) - min(MAX_WINDFALL_ROW_COUNT, len(baseline) // 100)
    ordinary_total = np.partition(baseline, ordinary_count - 1)[:ordinary_count].sum()
    result = []
    for split in splits:
        before, after = split.baseline.mean(axis=0), split.reduced.mean(axis=0)
        is_windfall = (before > ordinary_total / 4) & (after <= 1.001 * before)
        if is_windfall.any():
            split = replace(
                split,
                reduced=np.where(is_windfall, 0, split.reduced),
                baseline=np.where(is_windfall, 0, split.baseline),
            )
        result.append(split)
    return result


def _add_repeat_scatter(
    loss: LossEstimate, splits: Sequence[PairedTerms], scale: float, is_stochastic: bool
) -> LossEstimate:
    """Add the variances that several repeats on each split show."""
    observed, true = np.mean(
        [_compute_repeat_variances(split.reduced / scale) for split in splits], axis=0
    ).tolist()
    baseline = max(
        float(np.mean([_compute_repeat_variances(split.baseline / scale)[1] for split in splits])), 0
    )
    fit_count = sum(len(split.reduced) for split in splits)
    return replace(
        loss,
        fit_variance=max(true, 0) / fit_count + baseline / sum(len(split.baseline) for split in splits),
        fit_degrees=fit_count - 1,
        # A deterministic learner's reduced fits count as scattering about as much as its baseline's.
        sample_variance=max(true - baseline if is_stochastic else max(true, (true + baseline) / 2), 0),
        repeat_variance=observed / fit_count,
    )


def _add_split_scatter(loss: LossEstimate, split_sums: np.ndarray) -> LossEstimate:
    """Add the variances that one fit on each split shows: the splits' scatter beyond that of their rows."""
    degrees = len(split_sums) - 1
    observed = float(split_sums @ split_sums) * len(split_sums) / degrees
    prior = (1 + PRIOR_FIT_VARIANCE_FRACTION) * loss.test_variance
    pooled = (PRIOR_DEGREES_OF_FREEDOM * prior + degrees * observed) / (PRIOR_DEGREES_OF_FREEDOM + degrees)
    significant_excess = max(observed - prior * float(chdtri(degrees, 0.02)) / degrees, 0)
    return replace(
        loss,
        fit_variance=max(pooled - loss.test_variance, 0),
        fit_degrees=PRIOR_DEGREES_OF_FREEDOM + degrees,
        sample_variance=significant_excess * len(split_sums),
    )


def _compute_repeat_variances(terms: np.ndarray) -> tuple[float, float]:
    """Compute the variance of the repeats' errors, and what infinitely many test rows would leave of it."""
    repeat_count, row_count = terms.shape
    if repeat_count < 2:
        return 0.0, 0.0
    errors = terms.mean(axis=1)
    interaction = (terms - errors[:, None]).var(axis=0, ddof=1).mean() / row_count
    return float(errors.var(ddof=1)), float(errors.var(ddof=1) - interaction)
