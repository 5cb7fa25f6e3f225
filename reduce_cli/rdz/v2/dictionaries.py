"""The values of a dictionary in format 2, with the high points of its two-point bins."""

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import get_storage_type, has_integer_keys
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.decimals import (
    MAX_DECIMALS,
    MAX_DIGITS,
    choose_decimals,
    convert_digits_to_keys,
    convert_keys_to_digits,
)
from reduce_cli.rdz.common.integers import read_indices, read_integers, require_increasing, write_integers
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.dictionary import Dictionary, HighPoints, Values
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.two_point import PROBABILITY_SCALE
from reduce_cli.rdz.v2.bins import read_entries, select_edge_coded_bins, write_entries
from reduce_cli.rdz.v2.increasing import read_increasing, write_increasing
from reduce_cli.rdz.v2.words import read_words, write_words

_NO_KEYS = np.zeros(0, np.int64)


def supports_bins(arrow_type: pa.DataType) -> bool:
    """Test whether a column of `arrow_type` may have two-point bins."""
    is_numeric = pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)
    is_temporal = pa.types.is_temporal(arrow_type) and not pa.types.is_interval(arrow_type)
    return is_numeric or is_temporal or pa.types.is_decimal(arrow_type)


def write_values(
    writer: BitWriter, dictionary: Dictionary, arrow_type: pa.DataType, text_coder: TextCoder
) -> None:
    """Write the values and high points of `dictionary`, for a column of `arrow_type`."""
    points, storage_type = dictionary.high_points, get_storage_type(arrow_type)
    if supports_bins(arrow_type):
        writer.write_flag(points)
    if points is None:
        _write_list(writer, dictionary.values, storage_type, text_coder)
        return
    keys, high_keys = dictionary.values, points.values
    if isinstance(keys, np.ndarray) and isinstance(high_keys, np.ndarray):
        writer.write_flag(True)
        is_listed = ~_write_keys(writer, keys, storage_type, points.indices, high_keys)
        listed_indices, listed_highs = points.indices[is_listed], high_keys[is_listed]
    else:
        writer.write_flag(False)
        _write_list(writer, keys, storage_type, text_coder)
        listed_indices, listed_highs = points.indices, high_keys
    writer.write_golomb(len(listed_indices))
    if len(listed_indices):
        write_increasing(writer, listed_indices)
        _write_listed_highs(writer, listed_highs, storage_type, text_coder)
    is_uniform = (points.sixteenths == PROBABILITY_SCALE // 2).all()
    writer.write_flag(is_uniform)
    if not is_uniform:
        write_integers(writer, points.sixteenths)


def read_values(
    reader: BitReader, arrow_type: pa.DataType, count: int, max_bytes: int, text_coder: TextCoder
) -> tuple[Values, HighPoints | None]:
    """Implement `FormatVersion.read_values`."""
    storage_type = get_storage_type(arrow_type)
    if not (supports_bins(arrow_type) and reader.read_flag()):
        return _read_list(reader, count, storage_type, max_bytes, text_coder), None
    if reader.read_flag():
        values, indices, highs = _read_keys(reader, count, storage_type, has_bins=True)
    else:
        values, indices, highs = (
            _read_list(reader, count, storage_type, max_bytes, text_coder),
            _NO_KEYS,
            _NO_KEYS,
        )
    if listed_count := reader.read_golomb(0, count):
        listed_indices = read_increasing(reader, listed_count)
        require_valid(listed_indices[0] >= 0 and listed_indices[-1] < count, "a bin is out of range")
        if reader.read_flag():
            listed_highs = _read_list(reader, listed_count, storage_type, max_bytes, text_coder)
        else:
            listed_highs = read_integers(reader, listed_count)
        if len(indices):
            require_valid(isinstance(listed_highs, np.ndarray), "high points mix integers and binary")
            indices = np.concatenate([indices, listed_indices])
            order = np.argsort(indices, kind="stable")
            indices, highs = require_increasing(indices[order]), np.concatenate([highs, listed_highs])[order]
        else:
            indices, highs = listed_indices, listed_highs
    if reader.read_flag():
        sixteenths = np.full(len(indices), PROBABILITY_SCALE // 2, np.uint8)
    else:
        sixteenths = read_indices(reader, len(indices), PROBABILITY_SCALE + 1)
    return values, HighPoints(indices, highs, sixteenths)


def _is_wide_decimal(storage_type: pa.DataType) -> bool:
    return pa.types.is_decimal(storage_type) and not has_integer_keys(storage_type)


def _write_list(writer: BitWriter, values: Values, storage_type: pa.DataType, text_coder: TextCoder) -> None:
    if _is_wide_decimal(storage_type):
        writer.write_flag(isinstance(values, np.ndarray))
    if isinstance(values, np.ndarray):
        _write_keys(writer, values, storage_type, _NO_KEYS, _NO_KEYS)
    else:
        write_words(writer, values, text_coder)


def _write_listed_highs(
    writer: BitWriter, highs: Values, storage_type: pa.DataType, text_coder: TextCoder
) -> None:
    is_list = isinstance(highs, pa.Array) or (highs[1:] > highs[:-1]).all()  # the keys of uint64 wrap around
    writer.write_flag(is_list)
    if is_list:
        _write_list(writer, highs, storage_type, text_coder)
    else:
        write_integers(writer, highs)


def _read_list(
    reader: BitReader, count: int, storage_type: pa.DataType, max_bytes: int, text_coder: TextCoder
) -> Values:
    if has_integer_keys(storage_type) or (_is_wide_decimal(storage_type) and reader.read_flag()):
        return _read_keys(reader, count, storage_type, has_bins=False)[0]
    return read_words(reader, count, max_bytes, text_coder)


def _write_keys(
    writer: BitWriter,
    keys: np.ndarray,
    storage_type: pa.DataType,
    bin_indices: np.ndarray,
    high_keys: np.ndarray,
) -> np.ndarray:
    """Write `keys`, and those `high_keys` that can be coded by edges. Return a mask of the latter."""
    entries = all_keys = np.concatenate([keys, high_keys])
    is_decimal = np.ones(len(all_keys), bool)
    if pa.types.is_floating(storage_type):
        decimals = choose_decimals(all_keys, storage_type.byte_width)
        entries, is_decimal = convert_keys_to_digits(all_keys, decimals or 0, storage_type.byte_width)
        is_decimal &= decimals is not None
        exceptions = keys[~is_decimal[: len(keys)]]
        writer.write_golomb(len(exceptions))
        write_integers(writer, exceptions)
        if len(exceptions) == len(keys):
            return np.zeros(len(high_keys), bool)
        writer.write_zigzag(-(decimals or 0))
    (entries, highs), (is_entry, is_high) = np.split(entries, [len(keys)]), np.split(is_decimal, [len(keys)])
    entries, entry_indices = entries[is_entry], (np.cumsum(is_entry) - 1)[bin_indices]
    is_candidate = is_high & is_entry[bin_indices]
    candidates = dict(zip(entry_indices[is_candidate].tolist(), highs[is_candidate].tolist(), strict=True))
    edge_coded = select_edge_coded_bins(entries, candidates)
    if len(bin_indices):
        writer.write_flag(edge_coded)
    if not edge_coded:
        write_increasing(writer, entries)
        return np.zeros(len(high_keys), bool)
    write_entries(writer, entries, edge_coded)
    return is_candidate & np.isin(entry_indices, list(edge_coded))


def _read_keys(
    reader: BitReader, count: int, storage_type: pa.DataType, has_bins: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Read `count` keys. Return them, the indices of the bins coded by edges, and their high keys."""
    is_floating, exceptions = pa.types.is_floating(storage_type), _NO_KEYS
    if is_floating:
        if exception_count := reader.read_golomb(0, count):
            exceptions = read_integers(reader, exception_count)
        if exception_count == count:
            return require_increasing(exceptions), _NO_KEYS, _NO_KEYS
        count, decimals = count - exception_count, -reader.read_zigzag(MAX_DECIMALS)
    if has_bins and reader.read_flag():
        entries, highs = read_entries(reader, count)
        indices, entries = (
            np.array(list(highs), np.int64),
            np.append(entries, np.array(list(highs.values()), np.int64)),
        )
    else:
        indices, entries = _NO_KEYS, read_increasing(reader, count)
    if not is_floating:
        return entries[:count], indices, entries[count:]
    require_valid(entries[0] >= -MAX_DIGITS and entries.max() <= MAX_DIGITS, "a decimal has too many digits")
    all_keys = convert_digits_to_keys(entries, decimals, storage_type.byte_width)
    keys = all_keys[:count]
    if len(exceptions):
        keys = np.sort(np.concatenate([keys, exceptions]))
        indices = np.searchsorted(keys, all_keys[indices])
    return require_increasing(keys), indices, all_keys[count:]
