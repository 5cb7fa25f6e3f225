"""The distribution of a numeric column, and the fine cells that its bins are joined from."""

import heapq
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_from_numbers, convert_to_numbers
from reduce_cli.data.decimals import find_shortest_decimals

POINT_MASS_FRACTION = (
    0.4  # a value this common, such as a zero that means "none", is never binned with others
)
OUTLIER_GAP_RATIO = 2  # an empty interval this many times wider than the central 80% sets outliers apart
MAX_CELL_COUNT = 250  # with the outliers on both sides, boosters give each cell a histogram bin of its own
QUANTILE_CELL_COUNT = 190  # the other cells split the widest of these, which lie in the tails
EDGE_TOLERANCE = 0.3  # the fraction of a cell by which an edge may move to become a short decimal


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """The values of a numeric column that may be quantized.

    Attributes:
        data_type: The column's type.
        values: Its sorted distinct values, without infinities and outliers. Those stay exact.
        counts: The rows that hold each value.
        row_count: All rows of the column.
        has_outliers: Whether finite values were set apart.
        point_masses: The values that get a bin of their own.
    """

    data_type: pa.DataType
    values: np.ndarray
    counts: np.ndarray
    row_count: int
    has_outliers: bool
    point_masses: np.ndarray

    @classmethod
    def from_numbers(
        cls, numbers: np.ndarray, data_type: pa.DataType, keeps_zero: bool = False
    ) -> ColumnStatistics:
        """Describe the `numbers` of a column of `data_type`. With `keeps_zero`, 0 is always a point mass."""
        values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
        is_point_mass = (counts >= POINT_MASS_FRACTION * counts.sum()) | ((values == 0) & keeps_zero)
        inliers = _find_inlier_range(values)
        has_outliers = len(values[inliers]) < len(values)
        point_masses = values[inliers][is_point_mass[inliers]]
        return cls(data_type, values[inliers], counts[inliers], len(numbers), has_outliers, point_masses)

    @cached_property
    def median(self) -> float:
        return float(self.values[np.searchsorted(self._cumulative_counts[1:], self.counts.sum() / 2)])

    @cached_property
    def standard_deviation(self) -> float:
        unit = np.abs(self.values).max(initial=0)  # keeps the square of 1e300 finite
        if not unit:
            return 0.0
        deviations = self.values / unit - np.average(self.values / unit, weights=self.counts)
        return float(unit * np.sqrt(np.average(deviations**2, weights=self.counts)))

    def count_rows(self, edges: np.ndarray) -> np.ndarray:
        """Count the rows in each interval [`edges[k]`, `edges[k + 1]`)."""
        return np.diff(self._cumulative_counts[np.searchsorted(self.values, edges)])

    def round_to_type(self, numbers: np.ndarray) -> np.ndarray:
        """Round finite `numbers` to the nearest that the column's type can hold."""
        return convert_to_numbers(convert_from_numbers(numbers, self.data_type))

    @cached_property
    def cell_edges(self) -> np.ndarray:
        """The edges of up to `MAX_CELL_COUNT` cells over `values`, each half-open and not empty."""
        values = self.values
        if len(values) <= 2:  # such a column is never quantized, so its edges are never stored
            return np.append(values, np.nextafter(values[-1:], np.inf))
        starts = self._choose_cell_starts()
        lows, highs = values[np.append(0, starts)], values[np.append(starts, len(values)) - 1]
        slack = EDGE_TOLERANCE * 2 * (highs / 2 - lows / 2)
        outer_slack = np.maximum(slack[[0, -1]], np.diff(values / 2)[[0, -1]] * 2)
        with np.errstate(over="ignore"):
            above = np.concatenate([lows[:1] - outer_slack[0], highs[:-1] - slack[:-1], highs[-1:]])
            at_most = np.concatenate([lows[:1], lows[1:] + slack[1:], highs[-1:] + outer_slack[1]])
        is_fixed = np.isin(highs[:-1], self.point_masses) | np.isin(lows[1:], self.point_masses)
        above[1:-1][is_fixed], at_most[1:-1][is_fixed] = highs[:-1][is_fixed], lows[1:][is_fixed]
        above, at_most = np.nan_to_num(above), np.nan_to_num(at_most)
        edges = find_shortest_decimals(above, at_most)
        rounded = self.round_to_type(edges)
        is_valid = (rounded > above) & (rounded <= at_most)
        edges = np.where(is_valid, rounded, np.append(lows, max(edges[-1], np.nextafter(highs[-1], np.inf))))
        return np.append(edges[:-1][self.count_rows(edges) > 0], edges[-1])

    def encode_cells(self, numbers: np.ndarray) -> np.ndarray:
        """Number the cells from 1. Outliers get 0 and the next free number, and missing values -1."""
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.cell_edges, numbers, side="right"))

    @cached_property
    def _cumulative_counts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.counts))

    def _choose_cell_starts(self) -> np.ndarray:
        """Return the index in `values` at which each cell but the first starts."""
        values, totals = self.values, self._cumulative_counts
        if len(values) <= MAX_CELL_COUNT:
            return np.arange(1, len(values))
        quantiles = ((totals[1:] - self.counts / 2) * QUANTILE_CELL_COUNT / totals[-1]).astype(np.intp)
        is_point_mass = np.isin(values, self.point_masses)
        starts = np.flatnonzero((np.diff(quantiles) > 0) | is_point_mass[1:] | is_point_mass[:-1]) + 1

        def create_entry(start: int, stop: int) -> tuple[float, int, int]:
            width = values[stop - 1] / 2 - values[start] / 2
            return -width * np.sqrt((totals[stop] - totals[start]) / totals[-1]), start, stop

        widest = list(map(create_entry, [0, *starts], [*starts, len(values)], strict=True))
        heapq.heapify(widest)
        while len(widest) < MAX_CELL_COUNT and widest[0][0] < 0:
            _, start, stop = heapq.heappop(widest)
            middle = int(
                np.clip(
                    np.searchsorted(values, values[start] / 2 + values[stop - 1] / 2), start + 1, stop - 1
                )
            )
            heapq.heappush(widest, create_entry(start, middle))
            heapq.heappush(widest, create_entry(middle, stop))
        return np.sort([start for _, start, _ in widest])[1:]


def _find_inlier_range(values: np.ndarray) -> slice:
    """Return the longest run of sorted `values` without an outlier boundary, as a sentinel would make."""
    if len(values) <= 4:
        return slice(None)
    tail_count = max(1, len(values) // 10)
    central_width = values[-1 - tail_count] / 2 - values[tail_count] / 2
    boundaries = np.flatnonzero(np.diff(values / 2) / OUTLIER_GAP_RATIO > central_width) + 1
    limits = np.concatenate([[0], boundaries, [len(values)]])
    longest = int(np.diff(limits).argmax())
    return slice(limits[longest], limits[longest + 1])
