"""The fast codec: sorted rows, minus a prediction from one other stream, under zstd."""

import math

import numpy as np

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.codec import BlockCodec
from reduce_cli.rdz.common.integers import (
    MAX_SHORT_LENGTH,
    narrow_codes,
    read_indices,
    read_planes,
    write_integers,
    write_planes,
)
from reduce_cli.rdz.common.streams import Stream, sort_by_size
from reduce_cli.rdz.limits import require_valid

_MAX_KEYS_PER_ROW = 2**12  # any sparser, and the differences of sorted keys cost more than the streams alone
_MAX_PREDICTOR_DISTANCE = 16  # how many earlier streams the writer tries
_MIN_PREDICTED_ROWS = 2**15  # fewer do not repay a table of predictions


class PackedCodec(BlockCodec):
    id = 1
    name = "packed"

    def encode_streams(
        self, writer: BitWriter, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        streams = sort_by_size(streams)
        key_streams = _select_key_streams(streams, row_count, keep_order)
        columns = [stream.codes for stream in streams]
        if key_streams:
            keys = np.zeros(row_count, np.int64)
            for stream in key_streams:
                keys *= stream.size
                keys += stream.codes
            shift = row_count.bit_length()
            tagged = np.sort(keys << shift | np.arange(row_count))
            order, start = tagged & ((1 << shift) - 1), writer.position
            write_integers(writer, tagged >> shift)
            _apportion_key_bits(key_streams, writer.position - start)
            columns = [codes.take(order) for codes in columns]
        for index, stream in enumerate(streams[len(key_streams) :], len(key_streams)):
            start, codes = writer.position, columns[index]
            predictor = _find_best_predictor(columns, streams, index)
            writer.write_golomb(0 if predictor is None else index - predictor[0])
            if predictor is not None:
                write_integers(writer, predictor[1])
                codes = _add_modulo(
                    codes, (stream.size - predictor[1]).take(columns[predictor[0]]), stream.size
                )
            write_stream(writer, stream, codes)
            stream.bit_count = writer.position - start

    def decode_streams(
        self, reader: BitReader, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        streams = sort_by_size(streams)
        key_streams = _select_key_streams(streams, row_count, keep_order)
        if key_streams:
            start = reader.position
            keys = read_indices(reader, row_count, math.prod(stream.size for stream in key_streams) + 1)
            for stream in reversed(key_streams):
                rest = keys // stream.size
                stream.codes, keys = (keys - rest * stream.size).astype(get_code_dtype(stream.size)), rest
            require_valid(not keys.any(), "a sorting key is out of range")
            _apportion_key_bits(key_streams, reader.position - start)
        for index, stream in enumerate(streams[len(key_streams) :], len(key_streams)):
            start = reader.position
            distance = reader.read_golomb(max_value=index if stream.size <= 256 else 0)
            predictor = streams[index - distance]
            predictions = read_indices(reader, predictor.size, stream.size) if distance else None
            read_stream(reader, stream, row_count)
            if predictions is not None:
                stream.codes = _add_modulo(stream.codes, predictions.take(predictor.codes), stream.size)
            stream.bit_count = reader.position - start


def write_stream(writer: BitWriter, stream: Stream, codes: np.ndarray) -> None:
    """Write `codes`, which are below the size of `stream`, and record their cost in it."""
    start = writer.position
    if stream.size <= 256 and len(codes) > MAX_SHORT_LENGTH:
        write_planes(writer, codes, stream.width)
    else:
        write_integers(writer, codes)
    stream.bit_count, stream.coding = writer.position - start, "packed"


def read_stream(reader: BitReader, stream: Stream, row_count: int) -> None:
    """Read the `row_count` codes of `stream`."""
    start = reader.position
    if stream.size <= 256 and row_count > MAX_SHORT_LENGTH:
        stream.codes = narrow_codes(read_planes(reader, row_count, stream.width), stream.size)
    else:
        stream.codes = read_indices(reader, row_count, stream.size)
    stream.bit_count, stream.coding = reader.position - start, "packed"


def _select_key_streams(streams: list[Stream], row_count: int, keep_order: bool) -> list[Stream]:
    """Select the streams whose codes are the digits of the key that sorts the rows."""
    keys = 1
    for count, stream in enumerate(streams):
        keys *= stream.size
        if keep_order or keys > row_count * _MAX_KEYS_PER_ROW:
            return streams[:count]
    return streams


def _apportion_key_bits(key_streams: list[Stream], bits: int) -> None:
    for stream in key_streams:
        stream.bit_count, stream.coding = (
            bits * stream.width // sum(member.width for member in key_streams),
            "sorted",
        )


def _add_modulo(codes: np.ndarray, addends: np.ndarray, size: int) -> np.ndarray:
    """Add modulo `size`. Below `size` the subtraction wraps to a large number, and so loses."""
    total = np.add(codes, addends, dtype=np.uint16)
    return np.minimum(total, total - np.uint16(size)).astype(np.uint8)


def _find_best_predictor(
    columns: list[np.ndarray], streams: list[Stream], index: int
) -> tuple[int, np.ndarray] | None:
    """Find the earlier stream that best predicts stream `index`, and the mode for each of its codes."""
    row_count, size = len(columns[index]), streams[index].size
    if size > 256 or row_count < _MIN_PREDICTED_ROWS:
        return None
    sample = slice(None, None, row_count // _MIN_PREDICTED_ROWS)
    codes = columns[index][sample]
    best, min_bits = None, 0.95 * _compute_entropy(codes)
    for predictor in range(max(index - _MAX_PREDICTOR_DISTANCE, 0), index):
        predictor_codes = columns[predictor][sample].astype(np.intp)
        joint = np.bincount(predictor_codes * size + codes, minlength=streams[predictor].size * size)
        predictions = joint.reshape(-1, size).argmax(axis=1).astype(np.uint16)
        bits = _compute_entropy(_add_modulo(codes, (size - predictions).take(predictor_codes), size))
        if bits < min_bits:
            best, min_bits = (predictor, predictions), bits
    return best


def _compute_entropy(codes: np.ndarray) -> float:
    fractions = np.bincount(codes) / len(codes)
    return float(-(fractions * np.log2(np.maximum(fractions, 1e-12))).sum())
