"""DS1 and DS2: the searches for n_min along a learning curve."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import stdtrit

from reduce_cli.methods.paper.loss import compute_relative_increase

type ErrorFunction = Callable[[int], float]  # trains on that many rows, and returns the test error
type Point = tuple[int, float]  # a row count and its test error

TERM_COUNT = 3  # of equation 2
# DS2 has converged when this many consecutive estimates of n_min are within this ratio of each other.
CONVERGED_ESTIMATE_COUNT, CONVERGED_RATIO = 3, 1.1
MAX_REFINEMENT_COUNT = 20  # a noisy curve may never converge


@dataclass(frozen=True)
class Schedule:
    """Sample sizes from `first_row_count` (n0), by factors of `growth` (a), up to `pool_row_count`."""

    first_row_count: int
    growth: float
    pool_row_count: int

    def compute_next_size(self, row_count: int) -> int:
        """Compute the sample size that follows `row_count`."""
        return max(row_count + 1, round(min(row_count * self.growth, self.pool_row_count)))


@dataclass(frozen=True)
class PolynomialFit:
    """Equation 2, MSE(n) = γ0 + γ1/n + γ2/n², with the t statistic of each coefficient."""

    gamma: np.ndarray
    t_statistics: np.ndarray
    degrees_of_freedom: int

    @classmethod
    def from_points(cls, points: Sequence[Point]) -> PolynomialFit:
        """Fit `points` by least squares, each multiplied by √n, since its variance falls with 1/n."""
        row_counts, errors = np.array(points).T
        powers, weights = np.arange(TERM_COUNT), np.sqrt(row_counts)
        design = weights[:, None] * (row_counts.min() / row_counts)[:, None] ** powers
        inverse = np.linalg.pinv(design)
        coefficients = inverse @ (weights * errors)
        residuals, degrees = weights * errors - design @ coefficients, len(points) - TERM_COUNT
        standard_errors = np.sqrt(residuals @ residuals / degrees * (inverse**2).sum(axis=1))
        t_statistics = coefficients / np.maximum(standard_errors, 1e-150)
        return cls(coefficients * row_counts.min() ** powers, t_statistics, degrees)

    def predict_error(self, row_count: float) -> float:
        """Predict the test error of a model of `row_count` rows."""
        return float(self.gamma @ float(row_count) ** -np.arange(TERM_COUNT))

    def is_significant(self, confidence: float) -> bool:
        """Whether γ0 and γ1 are positive in a two-sided t-test at `confidence`."""
        return bool((self.t_statistics[:2] > stdtrit(self.degrees_of_freedom, (1 + confidence) / 2)).all())

    def compute_n_min(self, margin: float) -> float:
        """Compute the n from which the curve stays within `margin` of γ0."""
        asymptote, linear_term, quadratic_term = self.gamma.tolist()
        excess = margin * asymptote
        discriminant = linear_term**2 + 4 * excess * quadratic_term
        if discriminant < 0:  # γ2 is so negative that the curve never leaves the margin, so only γ1 is used
            return linear_term / excess
        return (linear_term + math.sqrt(discriminant)) / (2 * excess)


@dataclass(frozen=True)
class CurveSearchResult:
    """The outcome of DS1 or DS2.

    Attributes:
        procedure: "ds1" or "ds2".
        n_min: None if the curve does not flatten within the pool.
        loss: The loss at `n_min`.
        points: Every measurement, in order.
        fit: The last fit of DS2.
    """

    procedure: str
    n_min: int | None
    loss: float
    points: Sequence[Point]
    fit: PolynomialFit | None = None


def run_ds1(
    measure_error: ErrorFunction, schedule: Schedule, margin: float, max_row_count: int
) -> CurveSearchResult:
    """Follow `schedule`, below `max_row_count`, until `measure_error` is within `margin` of the pool's."""
    baseline = (schedule.pool_row_count, measure_error(schedule.pool_row_count))
    points: list[Point] = []
    row_count = schedule.first_row_count
    while row_count < max_row_count:
        points.append((row_count, measure_error(row_count)))
        if (loss := compute_relative_increase(points[-1][1], baseline[1])) < margin:
            return CurveSearchResult("ds1", row_count, loss, [*points, baseline])
        row_count = schedule.compute_next_size(row_count)
    return CurveSearchResult("ds1", None, 0.0, [*points, baseline])


def run_ds2(
    measure_error: ErrorFunction,
    schedule: Schedule,
    margin: float,
    confidence: float,
    rng: np.random.Generator,
) -> CurveSearchResult:
    """Grow the sample until γ0 and γ1 are significant, then refine n_min at sizes in [n_min, 2·n_min].

    Args:
        measure_error: Draws an independent sample at each call.
        schedule: The sizes of the first phase.
        margin: The loss against γ0 that defines n_min.
        confidence: The confidence of the t-tests.
        rng: Draws the sizes of the second phase.
    """
    points: list[Point] = []
    estimates: list[float] = []
    fit, row_count = None, schedule.first_row_count
    while row_count < schedule.pool_row_count:
        points.append((row_count, measure_error(row_count)))
        fit = PolynomialFit.from_points(points) if len(points) > TERM_COUNT else None
        n_min = fit.compute_n_min(margin) if fit and fit.is_significant(confidence) else math.inf
        if fit is None or n_min >= schedule.pool_row_count - 1:
            row_count = schedule.compute_next_size(max(points)[0])
            continue
        estimates.append(n_min := max(n_min, schedule.first_row_count))
        # The first estimate precedes every refinement, so it does not count towards convergence.
        latest = estimates[1:][-CONVERGED_ESTIMATE_COUNT:]
        has_converged = len(latest) == CONVERGED_ESTIMATE_COUNT and max(latest) <= CONVERGED_RATIO * min(
            latest
        )
        if has_converged or len(estimates) > MAX_REFINEMENT_COUNT:
            loss = compute_relative_increase(fit.predict_error(n_min), float(fit.gamma[0]))
            return CurveSearchResult("ds2", math.ceil(n_min), loss, points, fit)
        row_count = int(rng.uniform(n_min, min(2 * n_min, schedule.pool_row_count)))
    return CurveSearchResult("ds2", None, 0.0, points, fit)
