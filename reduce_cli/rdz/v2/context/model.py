"""The parameters of one stream's model, as a file stores them and as the kernel takes them.

A source is a code that the decoder has before the one it predicts. For stream `k`, sources 0 to `k - 1` are
the earlier streams in the same row, and sources `k` to `2 * k` are the streams 0 to `k` in the previous row.
"""

from dataclasses import dataclass

import numpy as np

from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.fixed_point import QUARTER_POWERS
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v2.context.kernel import CONTEXT_WIDTH, CONTEXTS_START

MAX_CONTEXTS = 12
MAX_PARTS = 6
MAX_TERMS = 48
MAX_COEFFICIENT = 2**15
PRECISION_COUNT = 27
SCALE_COUNT = 96
VARIANCE_COUNT = 16  # variance i is 2**(i - 10)
GROUP_VARIANCE_COUNT = 8  # group variance i is 4**(i - 5)
# Each update moves a weight's variance 2**-shift of the way back to its prior.
FORGETTING_SHIFTS = (40, 10, 7, 4)
_MAX_SHIFT = 20
_MAX_SLOT_BITS = 19
_HASH_MULTIPLIER = 0x4F1BBCDD  # 2**31 over the golden ratio
_KEY_MASK = 2**31 - 1

type Part = tuple[int, int]  # a source, and the low bits of its code to ignore


@dataclass(frozen=True)
class Sources:
    """The sources of stream `index`, where `sizes` has the size of each stream of `row_count` rows."""

    index: int
    sizes: list[int]
    row_count: int

    @property
    def count(self) -> int:
        return 2 * self.index + 1

    @property
    def target_size(self) -> int:
        return self.sizes[self.index]

    @property
    def target_offset(self) -> int:
        return self.index * (self.row_count + 1) + 1

    def get_size(self, source: int) -> int:
        """Get the number of distinct codes of `source`."""
        return self.sizes[source if source < self.index else source - self.index]

    def get_offset(self, source: int) -> int:
        """Get the index of `source` for row 0, in streams that are concatenated with a zero before each."""
        if source < self.index:
            return source * (self.row_count + 1) + 1
        return (source - self.index) * (self.row_count + 1)


@dataclass(frozen=True)
class LinearPredictor:
    """A t distribution around a linear function of sources, each centered and scaled to at most 1."""

    precision: int  # the unit of the intercept and the coefficients is 2**(precision - 16) codes
    scale: int  # of the t distribution: 2**(scale / 4 - 5) codes
    intercept: int
    terms: tuple[tuple[int, int], ...]  # a source and its coefficient, by increasing source


@dataclass(frozen=True)
class Context:
    """A table of adaptive weights, one for each combination of `parts` at each node of the code tree."""

    parts: tuple[Part, ...]
    variance: int  # of a weight before any update
    forgetting: int = 0  # an index into FORGETTING_SHIFTS


@dataclass(frozen=True)
class Model:
    predictor: LinearPredictor | None
    contexts: tuple[Context, ...]
    group_variance: int  # of the logit between groups that share their contexts

    def build_parameters(self, sources: Sources, row_count: int) -> tuple[np.ndarray, int]:
        """Lay out the kernel's parameters. Also return the length of its slots, sized for `row_count`."""
        size, predictor = sources.target_size, self.predictor
        intercept, inverse_scale, terms = 0, 0, []
        if predictor is not None:
            intercept = (size << 23) + (predictor.intercept << predictor.precision + 8)
            inverse_scale = max(QUARTER_POWERS[predictor.scale % 4] << 15 >> predictor.scale // 4, 1)
            for source, coefficient in predictor.terms:
                max_code = sources.get_size(source) - 1
                multiplier = coefficient << predictor.precision + 8 >> max_code.bit_length()
                intercept -= multiplier * max_code
                terms += [sources.get_offset(source), 2 * multiplier]
        max_slot_bits = min((2 * row_count * size.bit_length()).bit_length(), _MAX_SLOT_BITS)
        terms_start = CONTEXTS_START + CONTEXT_WIDTH * len(self.contexts)
        parts_start = terms_start + len(terms)
        contexts, parts, slot_length = [], [], 0
        for context in self.contexts:
            key_count = 1
            for source, shift in context.parts:
                parts += [sources.get_offset(source), shift, key_count & _KEY_MASK]
                key_count *= ((sources.get_size(source) - 1) >> shift) + 1
            slot_bits = (key_count * size - 1).bit_length()
            multiplier, shift = size, 0
            if slot_bits > max_slot_bits:
                slot_bits, multiplier, shift = max_slot_bits, _HASH_MULTIPLIER, 31 - max_slot_bits
            contexts += [parts_start + len(parts), multiplier, shift, (1 << slot_bits) - 1, slot_length]
            contexts += [1 << 14 + context.variance, FORGETTING_SHIFTS[context.forgetting], 0, 0]
            slot_length += 2 << slot_bits
        header = [intercept, inverse_scale, 1 << 14 + 2 * self.group_variance, terms_start, parts_start]
        return np.array([*header, *contexts, *terms, *parts], np.int64), slot_length


def write_model(writer: BitWriter, model: Model, sources: Sources, has_groups: bool) -> None:
    """Write `model`. Without `has_groups` every group is one row, and the group variance is left out."""
    if has_groups:
        writer.write_choice(model.group_variance, GROUP_VARIANCE_COUNT)
    writer.write_flag(model.predictor)
    if predictor := model.predictor:
        width = (sources.target_size - 1).bit_length()
        writer.write_zigzag(predictor.precision - _get_default_precision(sources))
        writer.write_signed(predictor.scale - _get_default_scale(width))
        writer.write_signed(predictor.intercept)
        writer.write_golomb(len(predictor.terms))
        previous = -1
        for source, coefficient in predictor.terms:
            writer.write_golomb(source - previous - 1)
            writer.write_golomb(abs(coefficient) - 1, 1)
            writer.write_flag(coefficient < 0)
            previous = source
    writer.write_golomb(len(model.contexts))
    for context in model.contexts:
        writer.write_choice(context.variance, VARIANCE_COUNT)
        writer.write_golomb(context.forgetting)
        writer.write_golomb(len(context.parts))
        for source, shift in context.parts:
            writer.write_choice(source, sources.count)
            writer.write_golomb(shift)


def read_model(reader: BitReader, sources: Sources, has_groups: bool) -> Model:
    """Read a model. Every field is range-checked, since the kernel trusts them."""
    group_variance = reader.read_choice(GROUP_VARIANCE_COUNT) if has_groups else 0
    predictor = _read_predictor(reader, sources) if reader.read_flag() else None
    contexts = []
    for _ in range(reader.read_golomb(0, MAX_CONTEXTS)):
        variance = reader.read_choice(VARIANCE_COUNT)
        forgetting = reader.read_golomb(0, len(FORGETTING_SHIFTS) - 1)
        part_count = reader.read_golomb(0, MAX_PARTS)
        parts = tuple(
            (reader.read_choice(sources.count), reader.read_golomb(0, _MAX_SHIFT)) for _ in range(part_count)
        )
        contexts.append(Context(parts, variance, forgetting))
    return Model(predictor, tuple(contexts), group_variance)


def _get_default_precision(sources: Sources) -> int:
    return 15 + (sources.target_size - 1).bit_length() - sources.row_count.bit_length() // 2


def _get_default_scale(width: int) -> int:
    return 4 * width + 8


def _read_predictor(reader: BitReader, sources: Sources) -> LinearPredictor:
    precision = _get_default_precision(sources) + reader.read_zigzag(2 * PRECISION_COUNT)
    scale = _get_default_scale((sources.target_size - 1).bit_length()) + reader.read_signed()
    require_valid(0 <= precision < PRECISION_COUNT and 0 <= scale < SCALE_COUNT, "a model is out of range")
    intercept, terms, source = reader.read_signed(MAX_COEFFICIENT), [], -1
    for _ in range(reader.read_golomb(0, MAX_TERMS)):
        source += 1 + reader.read_golomb(0, sources.count - source - 2)
        magnitude = 1 + reader.read_golomb(1, MAX_COEFFICIENT - 1)
        terms.append((source, -magnitude if reader.read_flag() else magnitude))
    return LinearPredictor(precision, scale, intercept, tuple(terms))
