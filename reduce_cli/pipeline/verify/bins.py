"""Infers, from one column of a reduced file, which original values each of its values can stand for.

Every quantizer is monotone and decodes a bin to points inside it. So the original of a value lies between the
neighbouring distinct values of the file, whichever release or method wrote it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

POINTS_PER_BIN = 2  # the most reconstruction values that a bin has
MAX_TWO_POINT_VALUE_COUNT = 2_000  # tree learners have at most 255 bins; the rest allows for outliers
# Two points span three quarters of their bin or more; every other gap between centroids holds half the rows.
MIN_TWO_POINT_COVERAGE = 0.7
MAX_TWO_POINT_TAIL_FRACTION = 0.05  # of the rows that the file's values leave out, beyond its extremes
EDGE_STANDARD_ERRORS = 1.5  # how far an edge may lie from the quantile that a sample's counts give
# Two bins are one if this fraction of their matched rows, and this many, cross in each direction.
MIN_CROSSING_FRACTION, MIN_CROSSING_COUNT = 0.04, 3


@dataclass(frozen=True, eq=False)
class ColumnBins:
    """One column of the original and of the file. A rank is an index into the original's distinct values.

    Attributes:
        original_ranks: The rank of each original row.
        value_indices: For each row of the file, the index of its distinct value.
        allowed_starts: For each distinct value of the file, the first rank that it can stand for.
        allowed_stops: One past the last such rank.
        bin_indices: For each distinct value of the file, the bin that it most likely belongs to.
        bin_edges: The first rank of each bin, and one past the last rank.
    """

    original_ranks: np.ndarray
    value_indices: np.ndarray
    allowed_starts: np.ndarray
    allowed_stops: np.ndarray
    bin_indices: np.ndarray
    bin_edges: np.ndarray

    @classmethod
    def from_codes(cls, original_codes: np.ndarray, file_codes: np.ndarray) -> Self:
        """Describe a column whose non-negative integer codes must be equal in both tables."""
        ranks = np.arange(max(original_codes.max(), file_codes.max()) + 2)
        return cls(original_codes.astype(np.int32), file_codes, ranks[:-1], ranks[1:], ranks[:-1], ranks)

    @classmethod
    def from_numbers(
        cls,
        original_numbers: np.ndarray,
        file_numbers: np.ndarray,
        points_per_bin: int,
        part_count: int = 1,
        is_weighted: bool = False,
    ) -> Self:
        """Describe a numeric column, with NaN for missing values.

        Args:
            original_numbers: The column of the original.
            file_numbers: The column of the file.
            points_per_bin: The most reconstruction values that one bin can have.
            part_count: How many files with quantizers of their own were merged into the file.
            is_weighted: Whether the file's rows were kept with unequal probabilities.
        """
        originals, original_ranks, original_counts = _factorize_numbers(original_numbers)
        values, value_indices, value_counts = _factorize_numbers(file_numbers)
        radius = 1 if len(originals) <= 2 else points_per_bin * part_count  # two values are never binned
        starts = np.append(np.zeros(radius, np.intp), np.searchsorted(originals, values, "right"))[
            : len(values)
        ]
        stops = np.append(np.searchsorted(originals, values), np.full(radius, len(originals)))[radius:]
        totals = np.append(0, np.cumsum(original_counts))
        if part_count > 1:  # one part's exact values can lie inside another part's bins
            reach = radius * value_counts * (len(original_numbers) / len(file_numbers))
            centers = totals[np.searchsorted(originals, values)]
            starts = np.minimum(starts, np.searchsorted(totals[1:], centers - reach))
            stops = np.maximum(stops, np.searchsorted(totals[:-1], centers + reach, "right"))
        is_edge, edges = _estimate_edges(originals, totals, values, value_counts, radius > 1, is_weighted)
        bin_indices = np.cumsum([0, *is_edge])[: len(values)]
        # Missing values have the last rank, the last value index and the last bin.
        missing_rank = len(originals)
        bin_edges = np.concatenate([[0], edges[is_edge], [missing_rank, missing_rank + 1]])
        return cls(
            original_ranks,
            value_indices,
            np.append(starts, missing_rank),
            np.append(stops, missing_rank + 1),
            np.append(bin_indices, len(bin_edges) - 2),
            bin_edges.astype(np.intp),
        )

    def allow_any_rank(self, is_wildcard: np.ndarray) -> Self:
        """Let the values of the file's rows that are marked `is_wildcard` stand for any original value."""
        starts, stops = self.allowed_starts.copy(), self.allowed_stops.copy()
        starts[self.value_indices[is_wildcard]], stops[self.value_indices[is_wildcard]] = (
            0,
            self.bin_edges[-1],
        )
        return replace(self, allowed_starts=starts, allowed_stops=stops)

    def join_crossed_bins(self, matches: np.ndarray) -> Self:
        """Join the bins that the original rows at `matches` show to be one; `self` if there are none.

        The two points of a bin of two integers look like exact values, until the other columns identify rows.
        """
        file_bins, original_bins = self.get_file_bins(), self.get_original_bins()[matches]
        bin_count = len(self.bin_edges) - 1
        upward, downward = (
            np.bincount(file_bins[original_bins == file_bins + step], minlength=bin_count) for step in (1, -1)
        )
        limits = np.maximum(
            MIN_CROSSING_FRACTION * np.bincount(file_bins, minlength=bin_count), MIN_CROSSING_COUNT
        )
        is_edge = (upward < limits)[:-1] | (downward < limits)[1:]
        if is_edge.all():
            return self
        bin_indices = np.append(0, np.cumsum(is_edge))[self.bin_indices]
        return replace(self, bin_indices=bin_indices, bin_edges=self.bin_edges[np.r_[True, is_edge, True]])

    def get_original_bins(self) -> np.ndarray:
        """Return the bin of each original row."""
        return np.repeat(np.arange(len(self.bin_edges) - 1), np.diff(self.bin_edges))[self.original_ranks]

    def get_file_bins(self) -> np.ndarray:
        """Return the bin of each row of the file."""
        return self.bin_indices[self.value_indices]

    def get_allowed_ranks(self, file_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the half-open range of ranks that each row of the file at `file_indices` can stand for."""
        value_indices = self.value_indices[file_indices]
        return self.allowed_starts[value_indices], self.allowed_stops[value_indices]

    def allows_pairs(self, file_indices: np.ndarray, original_indices: np.ndarray) -> np.ndarray:
        """Mark the pairs of `file_indices` and `original_indices`, which broadcast, that can be one row."""
        (starts, stops), ranks = self.get_allowed_ranks(file_indices), self.original_ranks[original_indices]
        return (starts <= ranks) & (ranks < stops)

    def compute_distances(self, file_indices: np.ndarray, original_indices: np.ndarray) -> np.ndarray:
        """Compute how far each original value is from the bin of its pair's value, in widths of that bin."""
        bin_indices = self.bin_indices[self.value_indices[file_indices]]
        starts, stops = self.bin_edges[bin_indices], self.bin_edges[bin_indices + 1]
        ranks = self.original_ranks[original_indices]
        return np.maximum(np.maximum(starts - ranks, ranks + 1 - stops), 0) / np.maximum(stops - starts, 1)


def _factorize_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted distinct `numbers`, each one's index (one past the last for NaN), and the counts."""
    values, indices, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    is_present = ~np.isnan(values)
    return values[is_present], indices.astype(np.int32), counts[is_present]


def _estimate_edges(
    originals: np.ndarray,
    totals: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    may_pair: bool,
    is_weighted: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """For each gap between the file's `values`, return whether a bin ends there, and at which rank.

    `totals` counts the original rows below each of the distinct `originals`, and `counts` the rows of each
    of `values`. Those of a sample that `is_weighted` say nothing about the original's.
    """
    first_ranks, next_ranks = (np.searchsorted(originals, values, side) for side in ("left", "right"))
    is_pair = np.zeros(max(len(values) - 1, 0), bool)
    if may_pair and 2 <= len(values) <= MAX_TWO_POINT_VALUE_COUNT:
        is_pair = _find_point_pairs(totals[first_ranks], totals[next_ranks], totals[-1])
    with np.errstate(invalid="ignore"):
        midpoints = np.searchsorted(originals, values[:-1] / 2 + values[1:] / 2)
    edges = first_ranks[1:] if is_pair.any() else midpoints  # a low point lies on the edge of its bin
    row_count, file_totals = counts.sum(), np.cumsum(counts[:-1])
    if row_count == totals[-1]:  # with every row kept, the counts give each edge exactly
        counted = np.searchsorted(totals, file_totals)
        is_exact = (totals[counted] == file_totals) & (next_ranks[:-1] <= counted)
        is_exact &= counted <= first_ranks[1:]
        is_counted_pair = ~is_exact | (is_pair & (counted != first_ranks[1:]))
        if not (is_counted_pair[:-1] & is_counted_pair[1:]).any():  # a bin has no third point
            is_pair, edges = is_counted_pair & may_pair, np.where(is_exact, counted, edges)
    elif row_count < totals[-1] and not (is_pair.any() or is_weighted):
        fractions = file_totals / max(row_count, 1)
        variances = fractions * (1 - fractions) * (1 / max(row_count, 1) - 1 / totals[-1])
        lowest, highest = (
            np.searchsorted(
                totals[:-1] / 2 + totals[1:] / 2, totals[-1] * (fractions + sign * np.sqrt(variances))
            )
            for sign in (-EDGE_STANDARD_ERRORS, EDGE_STANDARD_ERRORS)
        )
        edges = np.clip(edges, lowest, highest)
    return ~is_pair, np.clip(edges, next_ranks[:-1], first_ranks[1:])


def _find_point_pairs(below_counts: np.ndarray, up_to_counts: np.ndarray, row_count: int) -> np.ndarray:
    """Mark the gaps that lie between the two points of one bin; none if the values look like centroids.

    `below_counts` and `up_to_counts` count the original rows below each of the file's values, and up to it.
    """
    spacing_counts = below_counts[1:] - up_to_counts[:-1]
    tail_count = below_counts[0] + row_count - up_to_counts[-1]
    # The most rows that non-adjacent gaps can hold, by dynamic programming
    best_counts = [0, 0]
    for count in spacing_counts.tolist():
        best_counts.append(max(best_counts[-1], best_counts[-2] + count))
    is_pair, total_count = np.zeros(len(spacing_counts), bool), spacing_counts.sum() + tail_count
    if (
        best_counts[-1] >= MIN_TWO_POINT_COVERAGE * total_count
        and tail_count <= MAX_TWO_POINT_TAIL_FRACTION * total_count
    ):
        index = len(spacing_counts) - 1
        while index >= 0:
            is_pair[index] = best_counts[index + 2] > best_counts[index + 1]
            index -= 1 + int(is_pair[index])
    return is_pair
