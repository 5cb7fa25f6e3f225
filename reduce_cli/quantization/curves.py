"""Rate-distortion curves, and the allocation of bits among columns by one Lagrange multiplier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from reduce_cli.quantization.quantizers import Quantizer

# The relative loss that saving one bit in every row is worth, from nearly lossless to nearly nothing kept
LAGRANGE_MULTIPLIERS = np.geomspace(1e-7, 0.3, 70)
BITS_PER_DICTIONARY_ENTRY = 16  # with its part of the coder's model
EXACT_VALUE_BITS = 32  # what a value that occurs only once costs beyond its entropy


@dataclass(frozen=True)
class RateDistortionPoint:
    """One way to store a column.

    Attributes:
        distortion: The expected relative loss. It only steers the search.
        bits_per_row: The entropy of the stored values.
        fixed_bits: The size of their dictionary.
        build_quantizer: None if the column is exact or dropped.
        is_dropped: Whether the column is left out.
    """

    distortion: float
    bits_per_row: float
    fixed_bits: float
    build_quantizer: Callable[[], Quantizer | None] | None = None
    is_dropped: bool = False

    @classmethod
    def from_counts(
        cls,
        distortion: float,
        counts: np.ndarray,
        row_count: int,
        build_quantizer: Callable[[], Quantizer | None] | None,
    ) -> RateDistortionPoint:
        """Describe bins with `counts` rows. The rest of `row_count` rows are missing values or outliers."""
        entropy = compute_entropy(np.append(counts, row_count - counts.sum()))
        return cls(float(distortion), entropy, BITS_PER_DICTIONARY_ENTRY * len(counts), build_quantizer)

    @cached_property
    def quantizer(self) -> Quantizer | None:
        return self.build_quantizer() if self.build_quantizer else None


type RateDistortionCurve = list[RateDistortionPoint]


class QuantizerFamily(Protocol):
    """One kind of quantizer for one column."""

    def build_rd_curve(self) -> RateDistortionCurve:
        """List the family's quantizers, each with its estimated distortion and bits."""


@dataclass(frozen=True)
class Allocation:
    """One point for each column, by name."""

    points: Mapping[str, RateDistortionPoint]

    @property
    def distortion(self) -> float:
        return sum(point.distortion for point in self.points.values())

    @property
    def bits_per_row(self) -> float:
        return sum(point.bits_per_row for point in self.points.values())

    @property
    def fixed_bits(self) -> float:
        return sum(point.fixed_bits for point in self.points.values())

    @property
    def dropped_columns(self) -> tuple[str, ...]:
        return tuple(name for name, point in self.points.items() if point.is_dropped)

    @property
    def quantizers(self) -> frozendict[str, Quantizer]:
        return frozendict({name: point.quantizer for name, point in self.points.items() if point.quantizer})


@dataclass(frozen=True)
class ColumnCurves:
    """The rate-distortion curve of every feature and regression target.

    Attributes:
        curves: By column name.
        feature_importances: The expected relative loss without each feature.
        has_signal: Whether the features predict the targets at all.
        fold_curves: The same, estimated without the rows of each held-out fold; empty if these serve all.
    """

    curves: Mapping[str, RateDistortionCurve]
    feature_importances: Mapping[str, float]
    has_signal: bool
    fold_curves: tuple[ColumnCurves, ...] = ()

    def allocate_bits(self, lagrange_multiplier: float, row_count: float) -> Allocation:
        """Minimize each column's distortion + `lagrange_multiplier` × bits, for `row_count` rows."""
        distortions, bits_per_row, fixed_bits, is_dropped = self._arrays
        costs = distortions + lagrange_multiplier * (bits_per_row + fixed_bits / row_count)
        indices = dict(zip(self.curves, costs.argmin(axis=1).tolist(), strict=True))
        if all(self.curves[name][indices[name]].is_dropped for name in self.feature_importances):
            # A table without features trains nothing.
            name = max(self.feature_importances, key=self.feature_importances.__getitem__)
            indices[name] = int(np.where(is_dropped, np.inf, costs)[list(self.curves).index(name)].argmin())
        return Allocation({name: self.curves[name][index] for name, index in indices.items()})

    def find_lagrange_multiplier(self, max_distortion: float, row_count: float) -> float:
        """Find a high multiplier whose allocation for `row_count` rows stays within `max_distortion`."""
        multipliers = LAGRANGE_MULTIPLIERS[::-3].tolist()
        return next(
            (
                value
                for value in multipliers
                if self.allocate_bits(value, row_count).distortion <= max_distortion
            ),
            0.0,
        )

    @cached_property
    def _arrays(self) -> np.ndarray:
        arrays = np.zeros((4, len(self.curves), max(map(len, self.curves.values()))))
        arrays[0] = np.inf
        for index, curve in enumerate(self.curves.values()):
            rows = [
                (point.distortion, point.bits_per_row, point.fixed_bits, point.is_dropped) for point in curve
            ]
            arrays[:, index, : len(curve)] = np.nan_to_num(np.transpose(rows), nan=1e300, posinf=1e300)
        return arrays


def compute_entropy(counts: np.ndarray) -> float:
    """Compute the entropy, in bits, of the distribution with `counts`."""
    fractions = counts[counts > 0] / counts.sum()
    return float(-(fractions * np.log2(fractions)).sum())
