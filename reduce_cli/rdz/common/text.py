"""Short text by prediction by partial matching (PPM).

A small file is mostly names and categories, too few for zstd to learn from. The predictor starts from a
preset dictionary. It is slow, so each coder takes only a few kilobytes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.limits import build_corruption_error

TERMINATOR = b"\xff"  # never part of UTF-8
MAX_PREDICTED_BYTES = 4096
_HISTORY_LENGTH = 6
# Contexts are keyed by their bytes. These keys are longer, and so differ from all of those.
_CLASS_CONTEXTS = tuple(
    b"capital" if bytes([byte]).isupper() else b"numeral" if bytes([byte]).isdigit() else b"default"
    for byte in range(256)
)
_PRECISION = 32
_ESCAPE = -1
_DEFAULT_WEIGHTS = frozendict({byte: 8 if 32 <= byte < 127 else 1 for byte in range(256)})

type _Counts = dict[int, int]


@dataclass(frozen=True)
class TextModel:
    preset_dictionary: bytes  # the text that a predictor learns first
    has_class_context: bool  # whether a context is the class of the previous byte: capital, digit or other


class TextCoder:
    """Codes the texts of one section, each predicted from the preset of `model` and from those before it."""

    def __init__(self, model: TextModel) -> None:
        self._model = model
        # Only the contexts that changed since the preset. Counts are replaced and never mutated.
        self._counts: dict[bytes, _Counts] = {}
        self._history = TERMINATOR * _HISTORY_LENGTH
        self.remaining_bytes = MAX_PREDICTED_BYTES

    def copy(self) -> TextCoder:
        duplicate = TextCoder(self._model)
        duplicate._counts, duplicate._history = dict(self._counts), self._history
        duplicate.remaining_bytes = self.remaining_bytes
        return duplicate

    def write_text(self, writer: BitWriter, text: bytes) -> None:
        """Write `text`, which is at most `remaining_bytes` long."""
        low, span, bit_count = 0, 1 << _PRECISION, 2
        for byte in text:
            for weights in self._iter_distributions():
                sizes = list(weights.values())
                index = list(weights).index(byte if byte in weights else _ESCAPE)
                span //= sum(sizes)
                low += span * sum(sizes[:index])
                span *= sizes[index]
                shift = max(_PRECISION - span.bit_length(), 0)
                low, span, bit_count = low << shift, span << shift, bit_count + shift
                if byte in weights:
                    break
            self._learn_byte(byte)
        if text:  # whatever follows these bits, the number stays inside the range
            writer.write_fixed(-(-low >> _PRECISION - 2), bit_count)

    def read_text(self, reader: BitReader, byte_count: int, terminator_count: int = -1) -> bytes:
        """Read `byte_count` bytes, or fewer if `terminator_count` terminators come first."""
        text = bytearray()
        code, span, bit_count = reader.peek_fixed(0, _PRECISION), 1 << _PRECISION, 0
        while len(text) < byte_count and terminator_count:
            for weights in self._iter_distributions():
                unit = span // sum(weights.values())
                for symbol, weight in weights.items():  # noqa: B007
                    span = unit * weight
                    if code < span:
                        break
                    code -= span
                else:
                    raise build_corruption_error("text does not decode")
                if (shift := _PRECISION - span.bit_length()) > 0:
                    code = code << shift | reader.peek_fixed(_PRECISION + bit_count, shift)
                    span, bit_count = span << shift, bit_count + shift
                if symbol != _ESCAPE:
                    break
            else:
                raise build_corruption_error("text does not decode")
            text.append(symbol)
            terminator_count -= symbol == TERMINATOR[0]
            self._learn_byte(symbol)
        reader.read_fixed(bit_count + 2 if text else 0)
        return bytes(text)

    def _list_contexts(self) -> tuple[bytes, ...]:
        history = self._history
        if self._model.has_class_context:
            return history, history[-3:], history[-2:], history[-1:], _CLASS_CONTEXTS[history[-1]], b""
        return history, history[-3:], history[-2:], history[-1:], b""

    @cached_property
    def _preset_counts(self) -> dict[bytes, _Counts]:
        return _learn_preset(self._model) if self._model.preset_dictionary else {}

    def _iter_distributions(self) -> Iterator[_Counts]:
        """Yield weights from the longest context down, each excluding the bytes of the longer ones."""
        excluded: set[int] = set()
        for context in self._list_contexts():
            if not (counts := self._counts.get(context) or self._preset_counts.get(context)):
                continue
            factor = 4 if len(context) == _HISTORY_LENGTH else 1
            if weights := {
                byte: factor * (3 * count - 1) for byte, count in counts.items() if byte not in excluded
            }:
                excluded.update(weights)
                weights[_ESCAPE] = 2 * len(weights)
                yield weights
        yield {
            **{byte: weight for byte, weight in _DEFAULT_WEIGHTS.items() if byte not in excluded},
            _ESCAPE: 1,
        }

    def _learn_byte(self, byte: int) -> None:
        """Count `byte` in each context, down to the longest that had seen it."""
        for context in self._list_contexts():
            counts = self._counts.get(context) or self._preset_counts.get(context, {})
            self._counts[context] = {**counts, byte: counts.get(byte, 0) + 1}
            if byte in counts:
                break
        self._history = self._history[1:] + bytes([byte])
        self.remaining_bytes -= 1


@cache
def _learn_preset(model: TextModel) -> dict[bytes, _Counts]:
    coder = TextCoder(TextModel(b"", model.has_class_context))
    for byte in model.preset_dictionary:
        coder._learn_byte(byte)
    return coder._counts
