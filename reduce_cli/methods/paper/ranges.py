"""The range of each numeric feature, and uniform bins over it that decode to their midpoints."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_from_numbers, convert_to_numbers
from reduce_cli.data.dataset import EncodedRows
from reduce_cli.quantization.quantizers import BinQuantizer

MAX_DISCRETE_VALUE_COUNT = 32  # the paper quantizes continuous features only
OUTLIER_DISTANCE = 1_000  # beyond the central 98% of a feature's values, in widths of that interval
MIDPOINT_DIGITS = 2  # beyond the first digit of a bin's width; more would only enlarge the code table


@dataclass(frozen=True)
class ColumnRange:
    """The values of a feature, without missing values, infinities and outliers.

    Attributes:
        minimum: The least of them.
        maximum: The greatest of them.
        standard_deviation: Their standard deviation; 0 if they are all equal.
        value_count: How many are distinct.
        outlier_boundaries: The interval outside which a value is an outlier.
    """

    minimum: float
    maximum: float
    standard_deviation: float
    value_count: int
    outlier_boundaries: tuple[float, float]

    @classmethod
    def from_numbers(cls, numbers: np.ndarray) -> ColumnRange:
        """Describe a feature's `numbers`, which have NaN for missing values."""
        values, boundaries = np.unique(numbers[np.isfinite(numbers)]), (-math.inf, math.inf)
        if len(values) > MAX_DISCRETE_VALUE_COUNT:
            tail_count = max(2, len(values) // 100)
            low, high = float(values[tail_count]), float(values[-1 - tail_count])
            boundaries = (low - OUTLIER_DISTANCE * (high - low), high + OUTLIER_DISTANCE * (high - low))
            values = values[(values >= boundaries[0]) & (values <= boundaries[1])]
        if len(values) < 2:
            return cls(0.0, 0.0, 0.0, len(values), boundaries)
        minimum, maximum = float(values[0]), float(values[-1])
        unit = max(-minimum, maximum)  # keeps the square of 1e300 finite
        deviation = unit * float(np.std(numbers[(numbers >= minimum) & (numbers <= maximum)] / unit))
        return cls(minimum, maximum, deviation, len(values), boundaries)

    @property
    def is_discrete(self) -> bool:
        return self.value_count <= MAX_DISCRETE_VALUE_COUNT or not self.standard_deviation

    def build_quantizer(self, density: float, data_type: pa.DataType) -> BinQuantizer | None:
        """Build about `density` bins per standard deviation, for a column of `data_type`.

        Returns None if the bins would outnumber the values.
        """
        width = self.maximum / self.standard_deviation - self.minimum / self.standard_deviation
        bin_count = max(2, round(width * density))  # a constant column misleads a learner that scales it
        if bin_count >= self.value_count:
            return None
        # In halves, since the width of a range may exceed the largest float.
        points = 2 * np.linspace(self.minimum / 2, self.maximum / 2, 2 * bin_count + 1)
        half_width = (self.maximum / 2 - self.minimum / 2) / bin_count
        digit_count = MIDPOINT_DIGITS - math.floor(math.log10(half_width) + math.log10(2))
        midpoints = np.array([round(midpoint, digit_count) for midpoint in points[1::2].tolist()])
        edges = tuple(points[::2].tolist())
        values = convert_to_numbers(convert_from_numbers(midpoints, data_type))
        return BinQuantizer(lower=edges[:-1], upper=edges[1:], values=tuple(values.tolist()))


type ColumnRanges = Mapping[int, ColumnRange]  # by feature index; a categorical feature has none


def compute_column_ranges(rows: EncodedRows) -> ColumnRanges:
    """Compute the range of each numeric feature of `rows`."""
    indices = np.flatnonzero(~rows.encoder.is_categorical).tolist()
    return {index: ColumnRange.from_numbers(rows.x[:, index]) for index in indices}


def mask_outliers(rows: EncodedRows, ranges: ColumnRanges) -> EncodedRows:
    """Replace the values of `rows` that are outliers under `ranges` by missing values.

    One outlier would dominate a fit or a test error, and any sample would then seem within the margin.
    """
    x = rows.x
    for index, column_range in ranges.items():
        low, high = column_range.outlier_boundaries
        if (is_outlier := (x[:, index] < low) | (x[:, index] > high)).any():
            x = x.copy(order="K") if x is rows.x else x
            x[is_outlier, index] = np.nan
    return replace(rows, x=x)
