"""The model of one stream in format 1: the probability of the upper branch at a node of the code tree.

A t distribution around a linear prediction gives the first logit. Each context then corrects it by the
ratio of the observed odds to the expected odds.
"""

from dataclasses import dataclass

import numpy as np

from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.fixed_point import QUARTER_POWERS, T_CUMULATIVE, T_DENSITY, compute_log_ratio
from reduce_cli.rdz.common.streams import Stream

_MAX_CONTEXTS = 8
_MAX_PARTS = 4
_MAX_SHIFT = 20
_MAX_TERMS = 48
_MAX_COEFFICIENT = 2**15
_MAX_SCALE = 95
_PRECISION_COUNT = 27
_PRIOR_COUNT = 8
_CONCENTRATION_COUNT = 8


@dataclass(frozen=True)
class LinearPredictor:
    precision: int  # the unit of the intercept and the coefficients is 2**(precision - 16) codes
    scale: int  # of the t distribution: 2**(scale / 4 - 5) codes
    intercept: int
    terms: tuple[tuple[int, int], ...]  # the index of a known stream, and its coefficient

    def compute_means(self, known: list[Stream], starts: np.ndarray, size: int) -> np.ndarray:
        """Predict a stream of `size` at the rows `starts` from the `known` streams, in 65536ths of a code."""
        means = np.full(len(starts), (size << 15) + (self.intercept << self.precision))
        for index, coefficient in self.terms:
            parent = known[index]
            centered = 2 * parent.codes.take(starts).astype(np.int64) - (parent.size - 1)
            means += centered * (coefficient << self.precision) >> parent.width
        return means

    def compute_logits(self, means: np.ndarray, low: np.ndarray, high: np.ndarray, size: int) -> np.ndarray:
        """Compute the logit of the upper half of each `range(low, high)` of a stream of `size`."""
        middle = low + high >> 1
        low_mass = np.where(low == 0, 0, self._compute_mass_below(low, means))
        high_mass = np.where(high == size, T_CUMULATIVE[-1], self._compute_mass_below(high, means))
        middle_mass = self._compute_mass_below(middle, means)
        return (
            compute_log_ratio(high_mass - middle_mass + high - middle, middle_mass - low_mass + middle - low)
            >> 8
        )

    def _compute_mass_below(self, edges: np.ndarray, means: np.ndarray) -> np.ndarray:
        distance = ((edges << 16) - means) * QUARTER_POWERS[self.scale % 4] >> 5 + self.scale // 4
        ticks = np.minimum(np.maximum(distance + (1 << 21), 0), (1 << 22) - 1)
        return T_CUMULATIVE.take(ticks >> 12) + T_DENSITY.take(ticks >> 12) * (ticks & 4095)


@dataclass(frozen=True)
class Context:
    prior: int  # a correction starts from 3**prior / 8 rows that matched the expectation
    parts: tuple[tuple[int, int], ...]  # the index of a known stream, and the low bits of its code to ignore

    def compute_values(self, known: list[Stream], starts: np.ndarray) -> np.ndarray:
        """Number the distinct values that the context takes at the rows `starts` of the `known` streams."""
        values = np.zeros(len(starts), np.int64)
        for index, shift in self.parts:
            parent = known[index]
            values = renumber_keys(
                values * parent.size + (parent.codes.take(starts).astype(np.int64) >> shift)
            )
        return values

    def compute_correction(self, total: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Compute the log odds ratio of the `observed` to the `expected` upper count among `total` rows."""
        prior = 3**self.prior << 13
        numerator = (observed + prior >> 11) * (total - expected + prior >> 11)
        denominator = (expected + prior >> 11) * (total - observed + prior >> 11)
        return compute_log_ratio(numerator, denominator) >> 8


@dataclass(frozen=True)
class Model:
    concentration: int  # of the beta-binomial distribution: 4**concentration / 4 rows
    predictor: LinearPredictor | None
    contexts: tuple[Context, ...]


def renumber_keys(keys: np.ndarray) -> np.ndarray:
    """Replace each of the non-negative `keys` by its rank among the distinct ones."""
    if keys.max() > 4 * len(keys) + 4096:
        return np.unique(keys, return_inverse=True)[1]
    return (np.cumsum(np.bincount(keys) > 0) - 1).take(keys)


def read_model(reader: BitReader, known_count: int) -> Model:
    """Read the model of a stream that follows `known_count` known streams."""
    concentration = reader.read_choice(_CONCENTRATION_COUNT)
    predictor = _read_predictor(reader, known_count) if reader.read_flag() else None
    contexts = []
    for _ in range(reader.read_golomb(0, _MAX_CONTEXTS)):
        prior, part_count = reader.read_choice(_PRIOR_COUNT), reader.read_golomb(0, _MAX_PARTS)
        parts = tuple(
            (reader.read_choice(known_count), reader.read_golomb(0, _MAX_SHIFT)) for _ in range(part_count)
        )
        contexts.append(Context(prior, parts))
    return Model(concentration, predictor, tuple(contexts))


def _read_predictor(reader: BitReader, index: int) -> LinearPredictor:
    precision, scale = reader.read_choice(_PRECISION_COUNT), reader.read_golomb(4, _MAX_SCALE)
    intercept = reader.read_signed(_MAX_COEFFICIENT)
    terms = []
    for _ in range(reader.read_golomb(0, _MAX_TERMS)):
        index -= 1 + reader.read_golomb(0, index - 1)
        magnitude = 1 + reader.read_golomb(2, _MAX_COEFFICIENT - 1)
        terms.append((index, -magnitude if reader.read_flag() else magnitude))
    return LinearPredictor(precision, scale, intercept, tuple(terms))
