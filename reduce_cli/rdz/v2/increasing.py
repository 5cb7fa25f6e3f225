"""Strictly increasing int64 sequences. Short ones are often round numbers, and cost about 5 bits each."""

import math
from itertools import pairwise

import numpy as np

from reduce_cli.rdz.common.bits import BitReader, BitWriter, count_golomb_bits
from reduce_cli.rdz.common.decimals import MAX_TRAILING_ZEROS
from reduce_cli.rdz.common.integers import MAX_SHORT_LENGTH, read_integers, require_increasing, write_integers
from reduce_cli.rdz.limits import require_valid

_COMMON_UNIT, _INTEGERS, _DECIMAL_UNITS = range(3)
_MAX_MAGNITUDE = 2**62  # so that every difference fits 63 bits


def count_trailing_zeros(value: int) -> int:
    """Count the decimal zeros that end `value`. 0 has the most."""
    text = str(value)
    return len(text) - len(text.rstrip("0")) if value else MAX_TRAILING_ZEROS


def write_increasing(writer: BitWriter, values: np.ndarray) -> None:
    """Write `values` in the shortest of three encodings."""
    if not 1 < len(values) <= MAX_SHORT_LENGTH:
        write_integers(writer, values)
        return
    numbers = values.tolist()
    trials = [BitWriter()]
    _write_encoding(trials[0], _INTEGERS)
    write_integers(trials[0], values)
    if numbers[0] > -_MAX_MAGNITUDE and numbers[-1] < _MAX_MAGNITUDE:
        trials.append(_encode_with_common_unit(numbers))
        if any(number and not number % 10 for number in numbers):
            trials.append(_encode_with_decimal_units(numbers))
    writer.append_bits(min(trials, key=lambda trial: trial.position))


def read_increasing(reader: BitReader, count: int) -> np.ndarray:
    """Read `count` values that `write_increasing` wrote."""
    encoding = _INTEGERS
    if 1 < count <= MAX_SHORT_LENGTH:
        encoding = _INTEGERS + reader.read_flag() if reader.read_flag() else _COMMON_UNIT
    if encoding == _INTEGERS:
        return require_increasing(read_integers(reader, count))
    zero_count = reader.read_golomb(0, MAX_TRAILING_ZEROS)
    unit = 10**zero_count
    value = reader.read_signed() * unit
    origin, values = 0, [value]
    if encoding == _COMMON_UNIT:
        origin, unit = value, unit * (reader.read_golomb() + 1)
    mean_difference = unit << reader.read_golomb(1, 63)
    for _ in range(count - 1):
        if encoding == _DECIMAL_UNITS:
            zero_count += reader.read_zigzag(MAX_TRAILING_ZEROS)
            require_valid(0 <= zero_count <= MAX_TRAILING_ZEROS, "a decimal unit is out of range")
            unit = 10**zero_count
        step = reader.read_golomb(_compute_order(mean_difference, unit)) + 1
        difference = step * unit - (value - origin) % unit
        value, mean_difference = value + difference, _update_mean(mean_difference, difference)
        values.append(value)
    require_valid(
        values[0] > -_MAX_MAGNITUDE and value < _MAX_MAGNITUDE, "a dictionary entry is out of range"
    )
    return np.array(values, np.int64)


def _write_encoding(writer: BitWriter, encoding: int) -> None:
    writer.write_flag(encoding != _COMMON_UNIT)
    if encoding != _COMMON_UNIT:
        writer.write_flag(encoding == _DECIMAL_UNITS)


def _compute_order(mean_difference: int, unit: int) -> int:
    return (mean_difference // (2 * unit)).bit_length()


def _update_mean(mean_difference: int, difference: int) -> int:
    return (mean_difference + difference) >> 1


def _write_initial_mean(writer: BitWriter, numbers: list[int], unit: int) -> int:
    shift = max(((numbers[1] - numbers[0]) // unit).bit_length() - 1, 0)
    writer.write_golomb(shift, 1)
    return unit << shift


def _encode_with_common_unit(numbers: list[int]) -> BitWriter:
    writer, differences = BitWriter(), [second - first for first, second in pairwise(numbers)]
    unit = math.gcd(*differences)
    zero_count = count_trailing_zeros(math.gcd(unit, numbers[0]))
    _write_encoding(writer, _COMMON_UNIT)
    writer.write_golomb(zero_count)
    writer.write_signed(numbers[0] // 10**zero_count)
    writer.write_golomb(unit // 10**zero_count - 1)
    mean_difference = _write_initial_mean(writer, numbers, unit)
    for difference in differences:
        writer.write_golomb(difference // unit - 1, _compute_order(mean_difference, unit))
        mean_difference = _update_mean(mean_difference, difference)
    return writer


def _encode_with_decimal_units(numbers: list[int]) -> BitWriter:
    """Give each number a power of ten that divides it. The Viterbi algorithm chooses the powers."""
    writer = BitWriter()
    first_zero_count = count_trailing_zeros(numbers[0] or numbers[1])
    _write_encoding(writer, _DECIMAL_UNITS)
    writer.write_golomb(first_zero_count)
    writer.write_signed(numbers[0] // 10**first_zero_count)
    mean_difference = _write_initial_mean(writer, numbers, 10**first_zero_count)
    # For each zero count of the latest number: the fewest bits so far, and the fields as a linked list.
    paths: dict[int, tuple[int, tuple]] = {first_zero_count: (0, ())}
    for previous, number in pairwise(numbers):
        next_paths = {}
        for zero_count in range(count_trailing_zeros(number or previous) + 1):
            unit = 10**zero_count
            step, order = number // unit - previous // unit - 1, _compute_order(mean_difference, unit)
            bit_count, origin = min(
                (bits + count_golomb_bits(2 * abs(zero_count - origin)), origin)
                for origin, (bits, _) in paths.items()
            )
            fields = (paths[origin][1], zero_count - origin, step, order)
            next_paths[zero_count] = (bit_count + count_golomb_bits(step, order), fields)
        paths, mean_difference = next_paths, _update_mean(mean_difference, number - previous)
    path, steps = min(paths.values(), key=lambda path: path[0])[1], []
    while path:
        steps.append(path[1:])
        path = path[0]
    for change, step, order in reversed(steps):
        writer.write_zigzag(change)
        writer.write_golomb(step, order)
    return writer
