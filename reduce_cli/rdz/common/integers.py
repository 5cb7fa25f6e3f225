"""Sequences of 64-bit integers whose length the reader knows. Arithmetic wraps around."""

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.limits import build_corruption_error, require_valid

MAX_SHORT_LENGTH = 512  # longer sequences go to zstd, whose frames cost more than they save on short ones
_POWERS = np.uint64(1) << np.arange(64, dtype=np.uint64)


def write_zstd(writer: BitWriter, data: bytes | memoryview | np.ndarray, level: int = 1) -> None:
    """Write `data` as a Zstandard frame of compression `level`."""
    writer.write_blob(pa.Codec("zstd", level).compress(data, asbytes=True))


def read_zstd(reader: BitReader, size: int) -> bytes:
    """Read a Zstandard frame that holds exactly `size` bytes."""
    try:
        return pa.Codec("zstd").decompress(reader.read_blob(), size, asbytes=True)
    except (OSError, pa.ArrowException) as error:
        raise build_corruption_error("a zstd frame does not decode") from error


def write_planes(writer: BitWriter, values: np.ndarray, width: int) -> None:
    """Write unsigned `values` of `width` bits, one zstd frame for each byte of them."""
    if width <= 4:
        # Several values share a byte, or zstd's Huffman stage would spend a whole bit on each.
        values_per_byte = 8 // width
        parts = np.zeros((values_per_byte, -(-len(values) // values_per_byte)), np.uint8)
        parts.ravel()[: len(values)] = values
        write_zstd(writer, np.bitwise_or.reduce(parts << _get_packing_shifts(width)))
    else:
        for shift in range(0, width, 8):
            write_zstd(writer, (values >> shift).astype(np.uint8))


def read_planes(reader: BitReader, count: int, width: int) -> np.ndarray:
    """Read `count` values that `write_planes` wrote with `width`."""
    if width <= 4:
        packed = np.frombuffer(read_zstd(reader, -(-count // (8 // width))), np.uint8)
        return ((packed >> _get_packing_shifts(width)) & ((1 << width) - 1)).ravel()[:count]
    planes = -(-width // 8)
    values = np.zeros((count, 1 << (planes - 1).bit_length()), np.uint8)
    for plane in range(planes):
        values[:, plane] = np.frombuffer(read_zstd(reader, count), np.uint8)
    return values.view(f"<u{values.shape[1]}").ravel()


def _get_packing_shifts(width: int) -> np.ndarray:
    return np.arange(0, 9 - width, width, dtype=np.uint8)[:, None]


def write_integers(writer: BitWriter, values: np.ndarray) -> None:
    """Write `values` or their differences, whichever is shorter."""
    values = values.astype(np.int64, copy=False)
    if len(values) > MAX_SHORT_LENGTH:
        sample = (
            values[:: len(values) // MAX_SHORT_LENGTH],
            np.diff(values)[:: len(values) // MAX_SHORT_LENGTH],
        )
        value_bits, difference_bits = (np.log2(np.abs(part - np.median(part)) + 1).mean() for part in sample)
        _write_offsets(writer, values, differences=difference_bits < value_bits)
    elif len(values) > 1:
        trials = BitWriter(), BitWriter()
        for differences, trial in enumerate(trials):
            _write_offsets(trial, values, bool(differences))
        writer.append_bits(min(trials, key=lambda trial: trial.position))
    elif len(values):
        writer.write_signed(int(values[0]))


def _write_offsets(writer: BitWriter, values: np.ndarray, differences: bool) -> None:
    is_long = len(values) > MAX_SHORT_LENGTH
    writer.write_flag(differences)
    if differences:
        writer.write_signed(int(values[0]))
        values = np.diff(values)
    base = values.min()
    offsets = (values - base).view(np.uint64)
    step = int(np.gcd.reduce(offsets[:64]))
    if step != 1:
        step = int(np.gcd.reduce(offsets))
    writer.write_signed(int(base))
    writer.write_unsigned(step)
    if not step:
        return
    offsets //= np.uint64(step)
    width = int(offsets.max()).bit_length()
    if is_long:
        writer.write_golomb(width - 1, 1)
        write_planes(writer, offsets, width)
        return
    orders = np.arange(width, dtype=np.uint64)
    lengths = np.searchsorted(_POWERS, (offsets >> orders[:, None]) + np.uint64(1), "right")
    costs = (2 * lengths - 1).sum(axis=1) + np.arange(width) * len(offsets)
    is_golomb = width < 63 and costs.min() < width * len(offsets)
    order = int(costs.argmin()) if is_golomb else width - 1
    writer.write_golomb(order, 1)
    writer.write_flag(is_golomb)
    for offset in offsets.tolist():
        if is_golomb:
            writer.write_golomb(offset, order)
        else:
            writer.write_fixed(offset, width)


def read_integers(reader: BitReader, count: int) -> np.ndarray:
    """Read `count` values that `write_integers` wrote."""
    values = np.zeros(count, np.uint64)
    differences = count == 1 or (count > 1 and reader.read_flag())
    if differences:
        values[0] = reader.read_signed() % 2**64
    if count > 1:
        rest = values[int(differences) :]
        base, step = reader.read_signed() % 2**64, reader.read_unsigned()
        if step:
            order = reader.read_golomb(1, max_value=63)
            if count > MAX_SHORT_LENGTH:
                rest[:] = read_planes(reader, len(rest), order + 1)
            elif reader.read_flag():
                rest[:] = np.array([reader.read_golomb(order) for _ in rest], np.uint64)
            else:
                rest[:] = np.array([reader.read_fixed(order + 1) for _ in rest], np.uint64)
        rest *= np.uint64(step)
        rest += np.uint64(base)
    return (np.cumsum(values) if differences else values).view(np.int64)


def read_indices(reader: BitReader, count: int, size: int) -> np.ndarray:
    """Read `count` integers that must lie in `range(size)`."""
    return narrow_codes(read_integers(reader, count), size)


def narrow_codes(values: np.ndarray, size: int) -> np.ndarray:
    """Check that `values` lie in `range(size)`, and convert them to the smallest dtype."""
    require_valid(not len(values) or (values.min() >= 0 and values.max() < size), "a code is out of range")
    return values.astype(get_code_dtype(size), copy=False)


def read_lengths(reader: BitReader, count: int, max_bytes: int) -> tuple[np.ndarray, int]:
    """Read the lengths of `count` strings. Return them and their sum, which is at most `max_bytes`."""
    lengths = read_indices(reader, count, max_bytes + 1)
    byte_count = int(lengths.sum(dtype=np.int64))
    require_valid(byte_count <= max_bytes, "text is past the limit")
    return lengths, byte_count


def require_increasing(values: np.ndarray) -> np.ndarray:
    """Return `values`, or refuse the file unless they strictly increase."""
    require_valid(len(values) < 2 or (values[1:] > values[:-1]).all(), "a dictionary is out of order")
    return values
