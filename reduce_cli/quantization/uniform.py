"""Uniform bins with centroids: the best for the features of a smooth model, and for a regression target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from reduce_cli.data.decimals import floor_log10, round_to_exponent
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.quantization.curves import RateDistortionCurve, RateDistortionPoint
from reduce_cli.quantization.quantizers import BinQuantizer
from reduce_cli.quantization.reconstruction import BinContents, Reconstruction, build_bin_quantizer

type Warp = Callable[[np.ndarray], np.ndarray]  # increasing; bins are uniform in its output

COARSEST_STEP, STEP_RATIO, MAX_STEP_COUNT = 4, 0.75, 60  # the first in standard deviations
NEGLIGIBLE_DISTORTION = 1e-6
# The fraction of a column's variance that quantization may remove where the column must keep its spread
SPREAD_VARIANCE_FRACTION = 0.2


@dataclass(frozen=True)
class UniformFamily:
    """Bins of one width.

    Attributes:
        column: The column's distribution.
        sample: Some of its numbers, on which bits and distortion are estimated.
        compute_distortion: Maps the quantization errors of `sample` to a relative loss.
        max_variance_fraction: No quantizer removes more of the column's variance.
        warp: The scale on which the bins are uniform; None for the column's own.
    """

    column: ColumnStatistics
    sample: np.ndarray
    compute_distortion: Callable[[np.ndarray], float]
    max_variance_fraction: float = np.inf
    warp: Warp | None = None

    def build_rd_curve(self) -> RateDistortionCurve:
        column, curve = self.column, []
        is_inlier = (self.sample >= column.values[0]) & (self.sample <= column.values[-1])
        values, inverse, counts = np.unique(self.sample[is_inlier], return_inverse=True, return_counts=True)
        if len(values) < 3:
            return []
        sample = ColumnStatistics(
            column.data_type, values, counts, len(self.sample), False, column.point_masses
        )
        # With outliers, a scaler would shrink a coarse column to nothing beside them.
        max_fraction = min(
            self.max_variance_fraction, SPREAD_VARIANCE_FRACTION if column.has_outliers else np.inf
        )
        for step in self._iter_steps():
            bins = BinContents.from_intervals(
                sample, *compute_uniform_intervals(sample, step, column.median, self.warp)
            )
            if len(bins.counts) == len(values):
                break
            errors = np.zeros(len(self.sample))
            errors[is_inlier] = (bins.means[np.searchsorted(bins.maximums, values)] - values)[inverse]
            if (
                len(bins.counts) > 1
                and np.mean((errors[is_inlier] / column.standard_deviation) ** 2) <= max_fraction
            ):
                build = partial(build_uniform_quantizer, column, step, self.warp)
                curve.append(
                    RateDistortionPoint.from_counts(
                        self.compute_distortion(errors), bins.counts, len(errors), build
                    )
                )
                if curve[-1].distortion < NEGLIGIBLE_DISTORTION:
                    break
        return curve

    def _iter_steps(self) -> Iterator[float]:
        deviation = self.column.standard_deviation
        if self.warp:
            deviation = float(np.sqrt(np.cov(self.warp(self.column.values), fweights=self.column.counts)))
        yield from (
            (deviation * COARSEST_STEP * STEP_RATIO ** np.arange(MAX_STEP_COUNT)).tolist()
            if deviation
            else ()
        )


def build_uniform_quantizer(
    column: ColumnStatistics, step: float, warp: Warp | None = None
) -> BinQuantizer | None:
    """Build the quantizer of `column` with bins `step` wide on the scale of `warp`."""
    intervals = compute_uniform_intervals(column, step, column.median, warp)
    return build_bin_quantizer(column, *intervals, Reconstruction.CENTROID)


def compute_uniform_intervals(
    column: ColumnStatistics, step: float, center: float, warp: Warp | None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the half-open intervals of width `step`, around `center`, that hold the values of `column`."""
    values = column.values
    warped = warp(values) if warp else values
    origin = float(np.interp(center, values, warped)) if warp else center
    with np.errstate(over="ignore"):
        indices = np.rint((warped - origin) / step)
        indices = indices[np.diff(indices, prepend=-np.inf) > 0]
        edges = np.nan_to_num(origin + step * np.union1d(indices - 0.5, indices + 0.5))
    if warp:
        edges = np.interp(edges, warped, values)
        edges[-1] += abs(edges[-1]) / 100
    edges = round_to_exponent(edges, floor_log10(np.gradient(edges / 2)) - 2)
    edges[0], edges[-1] = min(edges[0], values[0]), max(edges[-1], np.nextafter(values[-1], np.inf))
    edges = np.unique(np.concatenate([edges, column.point_masses, np.nextafter(column.point_masses, np.inf)]))
    return edges[:-1], edges[1:]
