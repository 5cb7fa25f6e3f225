"""The range decoder of format 1: how many rows of each group take the upper branch."""

from bisect import bisect_right
from operator import length_hint

import numpy as np

from reduce_cli.rdz.common.fixed_point import MAX_LOGIT, NEGATIVE_POWERS, PROBABILITY_ONE, compute_log_ratio
from reduce_cli.rdz.limits import build_corruption_error, require_valid

_INITIAL_SPAN = 1 << 56
_MIN_SPAN = 1 << 40
_LOOKAHEAD_BYTES = 7
_INVALID_CODE = "the coded rows do not decode"


def _compute_count_weights(
    sizes: np.ndarray, probabilities: np.ndarray, concentration: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute all groups' beta-binomial weights of 0..n as one running sum, and each group's offset."""
    offsets = np.cumsum(sizes + 1) - (sizes + 1)
    upper_counts = np.arange(offsets[-1] + sizes[-1] + 1) - np.repeat(offsets, sizes + 1)
    lower_counts = np.repeat(sizes, sizes + 1) - upper_counts
    total = 64 << 2 * concentration
    alpha, beta = (total * probabilities >> 16) + 1, (total * (PROBABILITY_ONE - probabilities) >> 16) + 1
    # The ratio of each weight to the one before it. At a count of 0 its value is irrelevant.
    numerators = (np.maximum(upper_counts - 1, 0) * 256 + np.repeat(alpha, sizes + 1)) * (lower_counts + 1)
    denominators = (lower_counts * 256 + np.repeat(beta, sizes + 1)) * np.maximum(upper_counts, 1)
    logs = np.cumsum(compute_log_ratio(numerators, denominators))
    deficits = np.repeat(np.maximum.reduceat(logs, offsets), sizes + 1) - logs
    weights = NEGATIVE_POWERS.take(np.minimum(deficits >> 8, MAX_LOGIT)) >> 14 | 1
    return np.concatenate([[0], np.cumsum(weights)]), offsets


class RangeDecoder:
    """Decodes `data`."""

    def __init__(self, data: bytes) -> None:
        padded = data + bytes(_LOOKAHEAD_BYTES)
        self._code, self._span = int.from_bytes(padded[:_LOOKAHEAD_BYTES]), _INITIAL_SPAN
        self._word_count = len(data) // 2
        self._words = iter(np.frombuffer(padded[_LOOKAHEAD_BYTES:][: 2 * self._word_count], ">u2").tolist())

    @property
    def position(self) -> int:
        return 16 * (self._word_count - length_hint(self._words)) + 57 - self._span.bit_length()

    def decode_counts(self, sizes: np.ndarray, probabilities: np.ndarray, concentration: int) -> np.ndarray:
        """Decode the upper counts of one batch of groups of `sizes`: the single rows, then the others."""
        is_single, counts = sizes == 1, np.empty(len(sizes), np.int64)
        try:
            counts[is_single] = self._decode_singles(probabilities[is_single])
            if not is_single.all():
                counts[~is_single] = self._decode_groups(
                    sizes[~is_single], probabilities[~is_single], concentration
                )
        except StopIteration:
            raise build_corruption_error("the coded rows end too early") from None
        return counts

    def require_end(self) -> None:
        """Refuse the file unless all of its data was decoded."""
        require_valid(self._code < self._span, _INVALID_CODE)
        require_valid(length_hint(self._words) <= 1, "the coded rows have trailing bytes")

    def _decode_singles(self, probabilities: np.ndarray) -> np.ndarray:
        code, span, words = self._code, self._span, self._words
        counts = bytearray()
        for probability in probabilities.tolist():
            unit = span >> 16
            span = unit * probability
            if code < span:
                counts.append(1)
            else:
                counts.append(0)
                code -= span
                span = (unit << 16) - span
            if span < _MIN_SPAN:
                require_valid(code < span, _INVALID_CODE)
                code, span = code << 16 | next(words), span << 16
        self._code, self._span = code, span
        return np.frombuffer(counts, np.uint8)

    def _decode_groups(self, sizes: np.ndarray, probabilities: np.ndarray, concentration: int) -> list[int]:
        weight_sums, offsets = _compute_count_weights(sizes, probabilities, concentration)
        code, span, words, sums = self._code, self._span, self._words, weight_sums.tolist()
        counts = []
        for start, end in zip(offsets.tolist(), (offsets + sizes + 1).tolist(), strict=True):
            base = sums[start]
            span //= sums[end] - base
            index = bisect_right(sums, base + code // span, start, end) - 1
            code -= span * (sums[index] - base)
            span *= sums[index + 1] - sums[index]
            counts.append(index - start)
            while span < _MIN_SPAN:
                require_valid(code < span, _INVALID_CODE)
                code, span = code << 16 | next(words), span << 16
        self._code, self._span = code, span
        return counts
