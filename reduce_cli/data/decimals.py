"""Finds numbers with few digits. They cost few bytes, and they disclose no row's exact value."""

import numpy as np

MAX_DIGIT_COUNT = 13  # floats hold no more in every operation used here
FLOAT32_DIGIT_COUNT, FLOAT32_PRECISION = 6, 1.2e-7  # float32 holds decimals of so many digits, this precisely
MIN_MULTIPLE_FRACTION = 0.7  # interpolated values have more decimals than the instrument gives


def round_to_exponent(values: np.ndarray, exponents: np.ndarray | int) -> np.ndarray:
    """Round `values` to the nearest floats to multiples of 10 ** `exponents`."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.abs(exponents)
        rounded = np.where(
            np.less(exponents, 0), np.rint(values * scale) / scale, np.rint(values / scale) * scale
        )
    return np.where(np.isfinite(rounded), rounded, values) + 0.0


def floor_log10(values: np.ndarray) -> np.ndarray:
    """Compute the exponent of the leading digit of positive `values`."""
    return np.floor(np.log10(np.maximum(values, 1e-300)) + 1e-9)


def find_shortest_decimals(above: np.ndarray, at_most: np.ndarray) -> np.ndarray:
    """Find a number with the fewest digits in each interval (`above`, `at_most`], near its middle."""
    middles, shortest = above / 2 + at_most / 2, at_most.copy()
    exponents = floor_log10(at_most / 2 - above / 2)
    for offset in (-1, 0, 1, 2):
        for candidates in (round_to_exponent(anchor, exponents + offset) for anchor in (at_most, middles)):
            shortest = np.where((candidates > above) & (candidates <= at_most), candidates, shortest)
    return shortest


def find_common_exponent(values: np.ndarray) -> int | None:
    """Find the largest exponent of 10 of which all `values` are multiples; None if they are not decimals."""
    leading_exponent = int(floor_log10(np.abs(values).max(initial=0) or np.ones(())))
    exponents = range(leading_exponent, leading_exponent - MAX_DIGIT_COUNT, -1)
    # float32 columns hold their decimals only approximately.
    as_float32 = np.abs(values).max(initial=0) < 1e38 and np.array_equal(values.astype(np.float32), values)
    dtype = np.float32 if as_float32 else np.float64
    is_common = (
        np.array_equal(round_to_exponent(values, exponent).astype(dtype), values) for exponent in exponents
    )
    return next((exponent for exponent, is_match in zip(exponents, is_common, strict=True) if is_match), None)


def find_resolution(numbers: np.ndarray) -> int | None:
    """Find the largest exponent of ten that most of `numbers` are multiples of, if there is one."""
    numbers = numbers[numbers != 0][:, None]
    if not len(numbers):
        return None
    exponents = floor_log10(np.sort(np.abs(numbers), axis=0)[len(numbers) // 2]) - np.arange(
        FLOAT32_DIGIT_COUNT
    )
    return next(
        map(int, exponents[is_multiple(numbers, exponents).mean(axis=0) >= MIN_MULTIPLE_FRACTION]), None
    )


def is_multiple(numbers: np.ndarray, exponents: np.ndarray | int) -> np.ndarray:
    """Test whether each of `numbers` is a multiple of 10 ** `exponents`, as far as float32 can tell."""
    return np.isclose(round_to_exponent(numbers, exponents), numbers, rtol=FLOAT32_PRECISION, atol=0)
