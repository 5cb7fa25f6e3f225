"""The sums from which a correlation matrix follows. They add up over the partitions of a table."""

from dataclasses import dataclass

import numpy as np

from reduce_cli.transforms.pca import MAX_STANDARD_SCORE


@dataclass(frozen=True)
class ColumnScaling:
    """A `unit` for each column, and an `origin` in that unit. They keep the sums precise and finite."""

    origin: np.ndarray
    unit: np.ndarray

    @classmethod
    def from_matrix(cls, x: np.ndarray) -> ColumnScaling:
        """Choose the scaling for values like those of `x`, of shape (row_count, column_count)."""
        is_present = np.isfinite(x)
        values = np.where(is_present, x, 0)
        # Division by a power of two is exact.
        unit = np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0, initial=0))[1] - 1)
        return cls((values / unit).sum(axis=0) / np.maximum(is_present.sum(axis=0), 1), unit)


@dataclass(frozen=True)
class Moments:
    """A missing or infinite value counts as its column's mean. That is known last, so sums are by pair.

    Attributes:
        scaling: Applied to the values before they are summed.
        row_count: The rows that were summed.
        counts: At [i, j], the rows that have both columns.
        sums: At [i, j], the sum of column i over those rows.
        products: At [i, j], the sum of the products of both columns.
        minimums: The least value of each column.
        maximums: The greatest value of each column.
    """

    scaling: ColumnScaling
    row_count: int
    counts: np.ndarray
    sums: np.ndarray
    products: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray

    @classmethod
    def from_matrix(cls, x: np.ndarray, scaling: ColumnScaling | None = None) -> Moments:
        """Sum the rows of `x` under `scaling`, which moments must share to be added."""
        scaling, is_present = scaling or ColumnScaling.from_matrix(x), np.isfinite(x)
        with np.errstate(over="ignore"):
            scaled = np.clip(x / scaling.unit - scaling.origin, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        scaled = np.where(is_present, scaled, 0)
        if is_present.all():
            counts, sums = np.full((1, 1), float(len(x))), scaled.sum(axis=0)[:, None]
        else:
            indicators = is_present.astype(float)
            counts, sums = indicators.T @ indicators, scaled.T @ indicators
        minimums = scaled.min(axis=0, where=is_present, initial=np.inf)
        maximums = scaled.max(axis=0, where=is_present, initial=-np.inf)
        return cls(scaling, len(x), counts, sums, scaled.T @ scaled, minimums, maximums)

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.scaling,
            self.row_count + other.row_count,
            self.counts + other.counts,
            self.sums + other.sums,
            self.products + other.products,
            np.minimum(self.minimums, other.minimums),
            np.maximum(self.maximums, other.maximums),
        )

    def compute_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Compute the means, standard deviations and correlations. A constant column correlates with none."""
        counts, sums = (np.broadcast_to(part, self.products.shape) for part in (self.counts, self.sums))
        means = sums.diagonal() / np.maximum(counts.diagonal(), 1)
        cross_terms = sums * means
        covariance = self.products - cross_terms - cross_terms.T + np.outer(means, means) * counts
        covariance /= max(self.row_count, 1)
        is_varying = (self.maximums > self.minimums) & (covariance.diagonal() > 0)
        deviations = np.sqrt(np.where(is_varying, covariance.diagonal(), 0))
        reciprocals, unit = is_varying / np.where(is_varying, deviations, 1), self.scaling.unit
        correlations = covariance * reciprocals * reciprocals[:, None]
        return (self.scaling.origin + means) * unit, deviations * unit, correlations

    def compute_correlations(self) -> np.ndarray:
        """Compute the correlation matrix."""
        return self.compute_statistics()[2]
