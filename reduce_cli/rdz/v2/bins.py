"""Stores two-point bins by their edges, in the integers or decimal digits of a dictionary.

A high point lies a power of ten below its bin's upper edge. That edge is often the next dictionary entry,
and the high point then costs nothing. Any other upper edge is inserted into the sequence of entries.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from reduce_cli.rdz.common.bits import BitReader, BitWriter, count_golomb_bits
from reduce_cli.rdz.common.decimals import MAX_TRAILING_ZEROS
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v2.increasing import count_trailing_zeros, read_increasing, write_increasing

MAX_ENTRY_COUNT = 4096  # of a sequence with bins, which is coded one entry at a time
_MAX_EDGE = 2**62
_EXPONENTS = frozendict({10**exponent: exponent for exponent in range(MAX_TRAILING_ZEROS + 1)})


def select_edge_coded_bins(entries: np.ndarray, highs: Mapping[int, int]) -> dict[int, int]:
    """Keep those `highs`, by index in `entries`, that lie between their entry and the next."""
    if not highs or len(entries) > MAX_ENTRY_COUNT:
        return {}
    bounds = [*entries.tolist(), _MAX_EDGE]
    return {
        index: high
        for index, high in highs.items()
        if bounds[index] < high < min(bounds[index + 1], _MAX_EDGE)
    }


def write_entries(writer: BitWriter, entries: np.ndarray, highs: Mapping[int, int]) -> None:
    """Write increasing `entries` and `highs`, a non-empty result of `select_edge_coded_bins`."""
    lows = entries.tolist()
    distances = {index: lows[index + 1] - high for index, high in highs.items() if index + 1 < len(lows)}
    exponent_counts = Counter(
        _EXPONENTS[distance] for distance in distances.values() if distance in _EXPONENTS
    )
    default_exponent = exponent_counts.most_common(1)[0][0] if exponent_counts else 0
    exponents = [
        _choose_exponent(high, distances.get(index), default_exponent) for index, high in highs.items()
    ]
    edges = {
        index: high + 10**exponent for (index, high), exponent in zip(highs.items(), exponents, strict=True)
    }
    inserted_edges = {index: edge for index, edge in edges.items() if lows[index + 1 : index + 2] != [edge]}
    _write_flags(writer, [index in highs for index in range(len(lows))])
    _write_flags(writer, [index in inserted_edges for index in distances])
    writer.write_golomb(default_exponent)
    _write_flags(writer, [exponent != default_exponent for exponent in exponents])
    for exponent in exponents:
        if exponent != default_exponent:
            writer.write_golomb(exponent, 1)
    write_increasing(writer, np.array(sorted([*lows, *inserted_edges.values()]), np.int64))


def read_entries(reader: BitReader, count: int) -> tuple[np.ndarray, dict[int, int]]:
    """Read the `count` entries and the high points that `write_entries` wrote."""
    require_valid(0 < count <= MAX_ENTRY_COUNT, "a dictionary with bins is past the limit")
    is_bin = _read_flags(reader, count)
    is_inserted = iter([*_read_flags(reader, sum(is_bin[:-1])), True])
    has_inserted_edge = [flag and next(is_inserted) for flag in is_bin]
    default_exponent = reader.read_golomb(0, MAX_TRAILING_ZEROS)
    exponents = [
        reader.read_golomb(1, MAX_TRAILING_ZEROS) if is_unusual else default_exponent
        for is_unusual in _read_flags(reader, sum(is_bin))
    ]
    points = read_increasing(reader, count + sum(has_inserted_edge)).tolist()
    entries: list[int] = []
    highs: dict[int, int] = {}
    offset = 0
    for index in range(count):
        entries.append(points[offset])
        if is_bin[index]:
            high = points[offset + 1] - 10 ** exponents[len(highs)]
            require_valid(high > points[offset], "a high point is not above its low point")
            highs[index] = high
        offset += 1 + has_inserted_edge[index]
    return np.array(entries, np.int64), highs


def _choose_exponent(high: int, distance: int | None, default_exponent: int) -> int:
    """Choose the power of ten from `high` to its edge, which is at most `distance` away."""
    if distance == 10**default_exponent:
        return default_exponent
    zero_count = count_trailing_zeros(high)
    exponent = (
        zero_count if high // 10**zero_count % 10 == 9 else default_exponent
    )  # the edge is then rounder
    return exponent if distance is None or 10**exponent <= distance else 0


def _write_flags(writer: BitWriter, flags: list[bool]) -> None:
    """Write `flags` one by one, or as the indices of the rarer value."""
    if not flags:
        return
    majority = 2 * sum(flags) > len(flags)
    indices = [index for index, flag in enumerate(flags) if flag != majority]
    is_sparse = 1 + count_golomb_bits(len(indices)) + len(indices) * (len(flags) - 1).bit_length() < len(
        flags
    )
    writer.write_flag(is_sparse)
    if is_sparse:
        writer.write_flag(majority)
        writer.write_golomb(len(indices))
        for index in indices:
            writer.write_choice(index, len(flags))
    else:
        for flag in flags:
            writer.write_flag(flag)


def _read_flags(reader: BitReader, count: int) -> list[bool]:
    if not count or not reader.read_flag():
        return [reader.read_flag() for _ in range(count)]
    majority = reader.read_flag()
    flags = [majority] * count
    for _ in range(reader.read_golomb(0, count)):
        flags[reader.read_choice(count)] = not majority
    return flags
