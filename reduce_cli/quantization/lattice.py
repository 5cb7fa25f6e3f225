"""Bins of one width on a decimal lattice, for tree ensembles that will see far more rows than the search.

Non-uniform bins follow the splits of the rows at hand, and are wide wherever those rows show nothing. More
rows split elsewhere. A lattice has one parameter to overfit, and its values are cheap in a small file.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from reduce_cli.data.decimals import find_resolution, floor_log10, round_to_exponent
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.quantization.curves import LAGRANGE_MULTIPLIERS, RateDistortionCurve, RateDistortionPoint
from reduce_cli.quantization.quantizers import BinQuantizer

COARSEST_STEP, STEP_RATIO, STEP_COUNT = 1.5, 0.8, 35  # the first in standard deviations
MIN_UNITS_PER_STEP = 5  # unless the values' own resolution is coarser
MAX_BIN_COUNT = 500  # a plan lists each bin
MAX_UNIT_COUNT = 1e12  # in the largest value, so that every lattice point is an exact decimal
RESOLUTION_SAMPLE_SIZE = 1_000
# A lattice's steps are far apart, so a search changes about one column at a time.
LATTICE_MULTIPLIERS = np.geomspace(
    LAGRANGE_MULTIPLIERS[0], LAGRANGE_MULTIPLIERS[-1], 4 * len(LAGRANGE_MULTIPLIERS)
)


@dataclass(frozen=True)
class LatticeFamily:
    """Bins whose reconstruction values are multiples of one power of ten, a whole step apart.

    Attributes:
        column: The column's distribution.
        compute_distortion: Maps a quantizer to a relative loss.
        is_target: Whether a bin decodes to its middle and keeps its sign. Otherwise it has two points.
    """

    column: ColumnStatistics
    compute_distortion: Callable[[BinQuantizer], float]
    is_target: bool = False

    def build_rd_curve(self) -> RateDistortionCurve:
        quantizers = (self._build_quantizer(*step) for step in dict.fromkeys(self._iter_steps()))
        return [self._describe_quantizer(quantizer) for quantizer in quantizers if quantizer]

    def _describe_quantizer(self, quantizer: BinQuantizer) -> RateDistortionPoint:
        indices, is_inside = quantizer.find_bins(self.column.values)
        counts = np.bincount(indices[is_inside], self.column.counts[is_inside])
        return RateDistortionPoint.from_counts(
            self.compute_distortion(quantizer), counts[counts > 0], self.column.row_count, lambda: quantizer
        )

    def _iter_steps(self) -> Iterator[tuple[int, int]]:
        """Yield each step as the exponent of its unit, and its number of units."""
        column = self.column
        is_counted = ~np.isin(column.values, column.point_masses)
        numbers = np.repeat(column.values[is_counted], column.counts[is_counted])
        resolution = find_resolution(numbers[:: 1 + len(numbers) // RESOLUTION_SAMPLE_SIZE])
        if resolution is not None and 10.0**resolution > column.standard_deviation:
            resolution = None  # far from 0, all values pass for multiples of their leading digit
        for step in column.standard_deviation * COARSEST_STEP * STEP_RATIO ** np.arange(STEP_COUNT):
            exponent = int(floor_log10(step / MIN_UNITS_PER_STEP))
            exponent = exponent if resolution is None else max(exponent, resolution)
            unit_count = max(round(step / 10.0**exponent), 1)
            yield exponent, unit_count | self.is_target  # the middle of an odd number of units is a unit

    def _build_quantizer(self, exponent: int, unit_count: int) -> BinQuantizer | None:
        column, unit, origin = self.column, 10.0**exponent, int(self.is_target)
        if np.abs(column.values[[0, -1]]).max() / MAX_UNIT_COUNT > unit:
            return None
        first, last = (
            math.floor((value / unit + 0.5 - origin) / unit_count) for value in column.values[[0, -1]]
        )
        if not 0 < last - first < MAX_BIN_COUNT:
            return None
        units = np.arange(first * unit_count, (last + 1) * unit_count + 1) + origin
        points = column.round_to_type(round_to_exponent(units * unit, exponent))
        edges = round_to_exponent((units[::unit_count] - 0.5) * unit, exponent - 1)
        for mass in np.union1d(column.point_masses, [0.0] * self.is_target):
            if edges[0] <= mass < edges[-1]:
                edges = np.union1d(edges[np.abs(edges - mass) >= unit], [mass, np.nextafter(mass, np.inf)])
        starts, stops = np.searchsorted(points, edges[:-1]), np.searchsorted(points, edges[1:])
        if (is_kept := starts < stops).sum() < 2:
            return None
        starts, ends = starts[is_kept], stops[is_kept] - 1
        return BinQuantizer(
            lower=tuple(edges[:-1][is_kept].tolist()),
            upper=tuple(np.nextafter(edges[1:][is_kept], -np.inf).tolist()),
            values=tuple(points[(starts + ends) // 2 if self.is_target else starts].tolist()),
            high_values=() if self.is_target else tuple(points[ends].tolist()),
        )


def estimate_cell_distortion(
    column: ColumnStatistics, bin_distortions: np.ndarray, quantizer: BinQuantizer
) -> float:
    """Estimate the loss of `quantizer`, whose bins need not align with the cells of `column`.

    `bin_distortions` holds, at [a, b], the relative loss from joining the cells a to b.
    """
    indices, is_inside = quantizer.find_bins(column.values)
    bins = np.where(is_inside, indices, -1 - np.arange(len(indices)))
    cell_starts = np.searchsorted(column.values, column.cell_edges)
    totals = np.append(0, np.cumsum(column.counts))
    cell_counts = np.diff(totals[cell_starts])
    cell_bins = bins[np.searchsorted(totals, totals[cell_starts[:-1]] + cell_counts / 2) - 1]
    is_separate = cell_bins[1:] != cell_bins[:-1]
    starts = np.flatnonzero(np.append(True, is_separate))
    distortion = bin_distortions[starts, np.append(starts[1:], len(cell_counts)) - 1].sum()
    # A bin that only straddles two cells joins a part of their rows.
    bin_starts = np.flatnonzero(np.concatenate([[True], bins[1:] != bins[:-1], [True]]))
    boundaries = cell_starts[1:-1]
    following = np.searchsorted(bin_starts, boundaries, side="right")
    left = np.minimum(totals[boundaries] - totals[bin_starts[following - 1]], cell_counts[:-1])
    right = np.minimum(totals[bin_starts[following]] - totals[boundaries], cell_counts[1:])
    fractions = left * right / (left + right) * (1 / cell_counts[:-1] + 1 / cell_counts[1:])
    return float(distortion + (bin_distortions.diagonal(1) * fractions)[is_separate].sum())
