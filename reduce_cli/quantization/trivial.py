"""The families with one member: a column that is dropped, and a numeric one that stays exact."""

from dataclasses import dataclass, replace

from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.quantization.curves import EXACT_VALUE_BITS, RateDistortionCurve, RateDistortionPoint


@dataclass(frozen=True)
class DroppedFamily:
    """`feature_importance` is the expected relative loss without the column."""

    feature_importance: float

    def build_rd_curve(self) -> RateDistortionCurve:
        return [RateDistortionPoint(self.feature_importance, 0, 0, is_dropped=True)]


@dataclass(frozen=True)
class ExactFamily:
    column: ColumnStatistics

    def build_rd_curve(self) -> RateDistortionCurve:
        point = RateDistortionPoint.from_counts(0, self.column.counts, self.column.row_count, None)
        distinct_fraction = len(self.column.values) / max(self.column.counts.sum(), 1)
        return [replace(point, bits_per_row=point.bits_per_row + EXACT_VALUE_BITS * distinct_fraction**2)]
