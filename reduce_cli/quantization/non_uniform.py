"""Non-uniform bins for learners that split: narrow where predictions change, and wide where they do not."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.quantization.curves import (
    BITS_PER_DICTIONARY_ENTRY,
    LAGRANGE_MULTIPLIERS,
    RateDistortionCurve,
    RateDistortionPoint,
)
from reduce_cli.quantization.reconstruction import Reconstruction, build_bin_quantizer
lazy from reduce_cli.quantization.partition_kernel import find_optimal_partitions

MULTIPLIERS = np.ascontiguousarray(LAGRANGE_MULTIPLIERS[8::2])  # lower ones only give every cell a bin
SPREAD_BIN_COUNT = 8  # quantile bins that a column keeps under --all-columns
TAIL_ROW_COUNT = 120  # at each end of a column; a model of half of the rows can hardly split so few
TAIL_SLOPE_FRACTION = 0.5  # of the squared average slope, since many effects saturate


@dataclass(frozen=True)
class NonUniformFamily:
    """Bins that are runs of the column's cells.

    Attributes:
        column: The column's distribution.
        bin_distortions: At [a, b], the relative loss from joining the cells a to b into one bin.
        cell_distortion: The relative loss from the cells themselves.
        reconstruction: How a bin decodes.
        keeps_spread: Whether no bin may hold more than about an eighth of the rows.
    """

    column: ColumnStatistics
    bin_distortions: np.ndarray
    cell_distortion: float
    reconstruction: Reconstruction
    keeps_spread: bool = False

    def build_rd_curve(self) -> RateDistortionCurve:
        column, edges = self.column, self.column.cell_edges
        counts = column.count_rows(edges)
        totals = np.cumsum(counts)
        fractions = np.maximum(totals - (totals - counts)[:, None], 1) / column.row_count
        # A file keeps about half of the rows.
        bits = -fractions * np.log2(fractions) + 2 * BITS_PER_DICTIONARY_ENTRY / column.row_count
        is_point_mass = np.isin(
            np.arange(len(counts)), np.searchsorted(edges, column.point_masses, side="right") - 1
        )
        is_forced_start = is_point_mass | np.roll(is_point_mass, 1)
        if self.keeps_spread:
            is_forced_start |= np.diff((totals - counts / 2) * SPREAD_BIN_COUNT // totals[-1], prepend=0) > 0
        curve = []
        for is_start in np.unique(
            find_optimal_partitions(self.bin_distortions, bits, is_forced_start, MULTIPLIERS), axis=0
        ):
            starts = np.flatnonzero(is_start)
            if 1 < len(starts) < len(column.values):
                stops = np.append(starts[1:], len(counts))
                distortion = self.bin_distortions[starts, stops - 1].sum() + self.cell_distortion
                build = partial(build_bin_quantizer, column, edges[starts], edges[stops], self.reconstruction)
                curve.append(
                    RateDistortionPoint.from_counts(
                        distortion, np.add.reduceat(counts, starts), column.row_count, build
                    )
                )
        return curve


def estimate_tail_distortions(column: ColumnStatistics) -> np.ndarray:
    """Estimate, at [a, b], the fraction of its importance that `column` loses if its cells a to b are joined.

    This counts the tails alone. Split-half models are flat there, but a model of all rows is not, and a
    regression's errors are often largest there. So the feature's effect is assumed to continue linearly.
    """
    counts = column.count_rows(column.cell_edges)
    totals = np.cumsum(counts)
    middle_ranks = np.searchsorted(np.cumsum(column.counts), totals - counts / 2)
    positions = column.values[middle_ranks] / max(column.standard_deviation, np.finfo(float).tiny)
    tail_count = min(TAIL_ROW_COUNT, totals[-1] // 20)
    inner = positions[np.searchsorted(totals, [tail_count, totals[-1] - tail_count])]
    effects = positions - np.clip(positions, *inner)
    row_counts, sums, squares = (
        (running := np.cumsum(terms)) - (running - terms)[:, None]
        for terms in (counts * effects**power for power in range(3))
    )
    variation = np.triu(np.maximum(squares - sums**2 / np.maximum(row_counts, 1), 0), 1)
    return TAIL_SLOPE_FRACTION * variation / column.row_count
