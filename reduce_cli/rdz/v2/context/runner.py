"""Runs the kernel: interpreted while the work is small, since numba takes half a second to load."""

import math
import sys
from collections.abc import Callable, Iterable
from functools import cache
from threading import Lock
from typing import Any

import numpy as np

from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.fixed_point import SIGMOID, T_CUMULATIVE, compute_log_ratio
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v2.context.groups import Groups
from reduce_cli.rdz.v2.context.kernel import CODER_BYTES, INITIAL_SPAN, WEIGHTS_START, code_stream
from reduce_cli.rdz.v2.context.model import Model, Sources
lazy from reduce_cli.jit import compile_kernel

_MAX_INTERPRETED_DECISIONS = 120_000  # about a quarter of a second
_MAX_BYTES_PER_DECISION = 3  # for each row
_ODD_FRACTIONS = np.arange(1, 8192, 2)
_TABLES = (
    SIGMOID.astype(np.int32),
    (compute_log_ratio(_ODD_FRACTIONS, 8192 - _ODD_FRACTIONS) >> 8).astype(np.int32),
    T_CUMULATIVE,
)
_PARAMETERS_INDEX = 6  # among the kernel's arguments
_NO_TRACE = np.zeros(0, np.int32)

type Kernel = Callable[..., int]


class AdaptiveKernel:
    """Interprets until that has cost about half as much as loading numba would, and then compiles."""

    def __init__(self) -> None:
        self._remaining_decision_count = _MAX_INTERPRETED_DECISIONS
        self._lock = Lock()

    def announce_work(self, decision_count: int) -> None:
        """Compile at once if `decision_count` more binary decisions would lead to that anyway."""
        if decision_count > self._remaining_decision_count:
            self._remaining_decision_count = -1

    def __call__(self, *arguments: Any) -> int:
        if self._remaining_decision_count < 0 or "numba" in sys.modules:
            with self._lock:
                kernel = load_compiled_kernel()
            return kernel(*arguments)
        size, group_starts = arguments[3:5]
        self._remaining_decision_count -= len(group_starts) * (size - 1).bit_length()
        return interpret_kernel(*arguments)


ADAPTIVE_KERNEL = AdaptiveKernel()


def interpret_kernel(*arguments: Any) -> int:
    """Run `code_stream` on `arguments` in Python, whose integers cannot overflow."""
    views: list[Any] = [item.data if isinstance(item, np.ndarray) else item for item in arguments]
    views[_PARAMETERS_INDEX] = list(
        views[_PARAMETERS_INDEX]
    )  # the most used buffer: a list is faster to index
    return code_stream(*views)


@cache
def load_compiled_kernel() -> Kernel:
    """Load `code_stream` as machine code."""
    return compile_kernel(code_stream)


class RangeCoder:
    """Passes the streams in `codes`, which `Sources` describes, through `kernel`."""

    def __init__(self, kernel: Kernel, codes: np.ndarray) -> None:
        self._kernel, self._codes = kernel, codes
        self._state = np.array([0, INITIAL_SPAN, 0], np.int64)

    def _bind_kernel(
        self, is_decoding: bool, model: Model, sources: Sources, slot_row_count: int
    ) -> Callable[[Groups, np.ndarray, np.ndarray], int]:
        """Start a stream. The result takes its next groups, the data and the trace."""
        parameters, slot_length = model.build_parameters(sources, slot_row_count)
        stream = (is_decoding, self._codes, sources.target_offset, sources.target_size)
        buffers = (np.zeros(slot_length, np.int64), np.empty(WEIGHTS_START + sources.row_count + 1, np.int64))
        return lambda groups, data, trace: self._kernel(
            *stream, groups.starts, groups.counts, parameters, *buffers, *_TABLES, self._state, data, trace
        )

    def _count_bits(self, byte_count: int) -> float:
        return 8 * (byte_count + CODER_BYTES) - math.log2(self._state[1])


class RangeEncoder(RangeCoder):
    def __init__(self, kernel: Kernel, codes: np.ndarray) -> None:
        super().__init__(kernel, codes)
        self._chunks: list[np.ndarray] = []

    @property
    def position(self) -> float:
        return self._count_bits(sum(map(len, self._chunks)))

    def encode_stream(
        self, model: Model, sources: Sources, groups: Groups, trace: np.ndarray = _NO_TRACE
    ) -> int:
        """Encode `groups` of the stream of `sources` under `model`. Return the entries written to `trace`.

        A pass with a `trace` only measures, so its contexts get no more slots than its groups need.
        """
        capacity = _MAX_BYTES_PER_DECISION * int(groups.counts.sum()) * sources.target_size.bit_length()
        data = np.empty(capacity + CODER_BYTES, np.uint16)
        self._state[2] = 0
        slot_row_count = len(groups.starts) if len(trace) else sources.row_count
        trace_length = self._bind_kernel(False, model, sources, slot_row_count)(groups, data, trace)
        assert trace_length >= 0, "the output buffer holds the worst case"
        self._chunks.append(data[: self._state[2]].copy())
        return trace_length

    def write_data(self, writer: BitWriter) -> None:
        """Write the shortest bits that decode correctly when zeros follow them."""
        entries = np.concatenate(self._chunks)
        low, span, _ = self._state.tolist()
        spare_bits = span.bit_length() - 1
        value = int.from_bytes(entries.astype(np.uint8).tobytes())
        value += int.from_bytes((entries >> 8).astype(np.uint8).tobytes()) << 8
        tail_bits = 8 * CODER_BYTES - spare_bits
        writer.write_fixed((value << tail_bits) - (-low >> spare_bits), 8 * len(entries) + tail_bits)


class RangeDecoder(RangeCoder):
    """Decodes the remaining bits of `reader`."""

    def __init__(self, kernel: Kernel, codes: np.ndarray, reader: BitReader) -> None:
        super().__init__(kernel, codes)
        self._bit_count = reader.remaining_bit_count
        data = (reader.read_fixed(self._bit_count) << (-self._bit_count & 7)).to_bytes(
            -(-self._bit_count // 8)
        )
        data += bytes(CODER_BYTES)
        self._state[0] = int.from_bytes(data[:CODER_BYTES])
        self._data = np.frombuffer(data, np.uint8, offset=CODER_BYTES).astype(np.uint16)

    @property
    def position(self) -> float:
        return self._count_bits(int(self._state[2]))

    def decode_stream(self, model: Model, sources: Sources, chunks: Iterable[Groups]) -> None:
        """Decode the stream of `sources` under `model`, taking `chunks` one at a time."""
        run_kernel = self._bind_kernel(True, model, sources, sources.row_count)
        for groups in chunks:
            require_valid(run_kernel(groups, self._data, _NO_TRACE) >= 0, "the coded rows do not decode")

    def require_end(self) -> None:
        """Refuse the file unless its data has the length that the encoder would have written."""
        _, span, byte_count = self._state.tolist()
        padding = self._bit_count - 8 * (byte_count + CODER_BYTES) + span.bit_length() - 1
        require_valid(0 <= padding < 8, "the coded rows have the wrong length")
