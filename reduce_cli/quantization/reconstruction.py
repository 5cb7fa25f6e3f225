"""Chooses the reconstruction values of bins, which makes a `BinQuantizer` of them."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from reduce_cli.data.decimals import find_common_exponent, floor_log10, round_to_exponent
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.quantization.quantizers import MIN_DISCLOSED_COUNT, BinQuantizer
from reduce_cli.rdz.two_point import PROBABILITY_SCALE

CENTROID_PRECISION = 6  # a centroid is rounded to at most this fraction of its bin, as digits cost bytes
POINT_PRECISION = 4  # the high point lies within this fraction of a bin from its edge
MIN_TIGHTENING_FRACTION = 0.15  # a point moves from the edge to the data where this much of the bin is empty


class Reconstruction(Enum):
    CENTROID = auto()  # best for smooth models
    # LightGBM splits halfway between two training values and XGBoost at one. Points just inside both edges
    # put either threshold on the edge.
    TWO_POINTS = auto()
    MEAN_PRESERVING_TWO_POINTS = auto()  # for both kinds of model at once


@dataclass(frozen=True)
class BinContents:
    """The rows of a column in half-open intervals, none of which is empty."""

    lower: np.ndarray
    upper: np.ndarray
    minimums: np.ndarray
    maximums: np.ndarray
    means: np.ndarray
    counts: np.ndarray
    has_common_minimum: np.ndarray
    has_common_maximum: np.ndarray

    @classmethod
    def from_intervals(cls, column: ColumnStatistics, lower: np.ndarray, upper: np.ndarray) -> BinContents:
        """Describe the intervals [`lower`, `upper`), which must cover the values of `column` in order."""
        values, counts = column.values, column.counts
        starts, stops = np.searchsorted(values, lower), np.searchsorted(values, upper)
        is_filled = stops > starts
        starts, stops = starts[is_filled], stops[is_filled]
        totals, minimums = np.add.reduceat(counts, starts), values[starts]
        fractions = counts / np.repeat(totals, stops - starts)
        means = minimums + np.add.reduceat((values - np.repeat(minimums, stops - starts)) * fractions, starts)
        is_common = counts >= MIN_DISCLOSED_COUNT
        ends = (is_common[starts], is_common[stops - 1])
        return cls(lower[is_filled], upper[is_filled], minimums, values[stops - 1], means, totals, *ends)

    @property
    def half_widths(self) -> np.ndarray:
        return self.upper / 2 - self.lower / 2


def build_bin_quantizer(
    column: ColumnStatistics, lower: np.ndarray, upper: np.ndarray, reconstruction: Reconstruction
) -> BinQuantizer | None:
    """Build the quantizer of `column` for the intervals [`lower`, `upper`); None if it would have no bin."""
    bins = BinContents.from_intervals(column, lower, upper)
    last_numbers = np.nextafter(bins.upper, -np.inf)
    is_single_value = bins.minimums == bins.maximums
    if reconstruction is Reconstruction.CENTROID:
        low = high = compute_centroids(column, bins)
    else:
        low, high = _choose_two_points(column, bins)
    is_inside = (bins.lower <= low) & (low <= high) & (high <= last_numbers)
    # The one value of such a bin is rare, and has no shorter neighbour. Without the bin, it stays exact.
    is_kept = is_inside & ~(
        is_single_value & ~bins.has_common_minimum & (low == high) & (low == bins.minimums)
    )
    if not is_kept.any():
        return None
    quantizer = BinQuantizer(
        lower=tuple(bins.lower[is_kept].tolist()),
        upper=tuple(last_numbers[is_kept].tolist()),
        values=tuple(low[is_kept].tolist()),
    )
    if reconstruction is not Reconstruction.CENTROID:
        quantizer = quantizer.replace(high_values=tuple(high[is_kept].tolist()))
    if reconstruction is Reconstruction.MEAN_PRESERVING_TWO_POINTS:
        fractions = (bins.means / 2 - low / 2) / np.where(high > low, high / 2 - low / 2, np.inf)
        sixteenths = np.rint(
            PROBABILITY_SCALE * np.clip(fractions, 1 / PROBABILITY_SCALE, 1 - 1 / PROBABILITY_SCALE)
        )
        quantizer = quantizer.replace(high_sixteenths=tuple(sixteenths[is_kept].astype(int).tolist()))
    return quantizer


def compute_centroids(column: ColumnStatistics, bins: BinContents) -> np.ndarray:
    """Compute the mean of each of `bins`, as a short decimal inside the bin that keeps its sign."""
    is_disclosed = bins.has_common_minimum & bins.has_common_maximum
    half_widths = np.where(is_disclosed, bins.maximums / 2 - bins.minimums / 2, bins.half_widths)
    exponents, centroids = (
        floor_log10(half_widths * (2 / CENTROID_PRECISION)),
        column.round_to_type(bins.means),
    )
    for extra_digits in (4, 2, 1, 0):
        rounded = column.round_to_type(round_to_exponent(bins.means, exponents - extra_digits))
        is_valid = (
            (rounded >= bins.lower) & (rounded < bins.upper) & (np.sign(rounded) == np.sign(bins.means))
        )
        centroids = np.where(is_valid, rounded, centroids)
    return np.where(half_widths > 0, centroids, bins.minimums)


def _choose_two_points(column: ColumnStatistics, bins: BinContents) -> tuple[np.ndarray, np.ndarray]:
    """Place the points one decimal unit apart across each edge, which the format stores most cheaply."""
    has_range = bins.minimums < bins.maximums
    narrowest = 2 * bins.half_widths[has_range if has_range.any() else slice(None)].min()
    exponent = int(floor_log10(narrowest / POINT_PRECISION))
    exponent = min(exponent, _get_or(find_common_exponent(bins.lower), exponent))
    exponent = max(
        exponent, _get_or(find_common_exponent(column.values[:: 1 + len(column.values) // 500]), exponent)
    )
    low = column.round_to_type(bins.lower)
    high = np.maximum(column.round_to_type(round_to_exponent(bins.upper - 10.0**exponent, exponent)), low)
    high = np.where(high < bins.upper, high, low)
    min_distances = np.where(has_range, 2 * MIN_TIGHTENING_FRACTION * bins.half_widths, -np.inf)
    low = np.where(bins.has_common_minimum & (bins.minimums - low > min_distances), bins.minimums, low)
    high = np.where(bins.has_common_maximum & (high - bins.maximums > min_distances), bins.maximums, high)
    return low, np.maximum(high, low)


def _get_or(exponent: int | None, default: int) -> int:
    return default if exponent is None else exponent
