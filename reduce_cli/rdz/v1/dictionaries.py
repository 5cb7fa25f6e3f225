"""The values of a dictionary in format 1."""

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import build_binary_array, get_storage_type, has_integer_keys
from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.decimals import (
    MAX_DECIMALS,
    MAX_DIGITS,
    MAX_TRAILING_ZEROS,
    convert_digits_to_keys,
)
from reduce_cli.rdz.common.integers import (
    MAX_SHORT_LENGTH,
    read_indices,
    read_integers,
    read_lengths,
    read_zstd,
    require_increasing,
)
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.dictionary import Values
from reduce_cli.rdz.limits import require_valid


def read_sized_text(reader: BitReader, byte_count: int, text_coder: TextCoder) -> bytes:
    """Read `byte_count` bytes, with `text_coder` if it can still take them."""
    if byte_count <= text_coder.remaining_bytes:
        return text_coder.read_text(reader, byte_count)
    return read_zstd(reader, byte_count)


def read_values(
    reader: BitReader, arrow_type: pa.DataType, count: int, max_bytes: int, text_coder: TextCoder
) -> tuple[Values, None]:
    """Implement `FormatVersion.read_values`."""
    storage_type = get_storage_type(arrow_type)
    if pa.types.is_floating(storage_type):
        return _read_floats(reader, count, storage_type.byte_width), None
    if has_integer_keys(storage_type) or (pa.types.is_decimal(storage_type) and reader.read_flag()):
        return _read_increasing(reader, count), None
    lengths, byte_count = read_lengths(reader, count, max_bytes)
    return build_binary_array(lengths, read_sized_text(reader, byte_count, text_coder)), None


def _read_increasing(reader: BitReader, count: int) -> np.ndarray:
    if not (1 < count <= MAX_SHORT_LENGTH and reader.read_flag()):
        return require_increasing(read_integers(reader, count))
    units = 10 ** read_indices(reader, count, MAX_TRAILING_ZEROS + 1).astype(np.int64)
    steps = [reader.read_signed(), *read_integers(reader, count - 1).tolist()]
    values, value = np.zeros(count, np.int64), 0
    for index, (unit, step) in enumerate(zip(units.tolist(), steps, strict=True)):
        values[index] = value = ((value // unit + step) * unit + 2**63) % 2**64 - 2**63
    return require_increasing(values)


def _read_floats(reader: BitReader, count: int, byte_width: int) -> np.ndarray:
    keys = read_integers(reader, reader.read_unsigned(count))
    if len(keys) < count:
        decimals = reader.read_signed(MAX_DECIMALS)
        digits = _read_increasing(reader, count - len(keys))
        require_valid(digits[0] >= -MAX_DIGITS and digits[-1] <= MAX_DIGITS, "a decimal has too many digits")
        keys = np.sort(np.concatenate([keys, convert_digits_to_keys(digits, decimals, byte_width)]))
    return require_increasing(keys)
