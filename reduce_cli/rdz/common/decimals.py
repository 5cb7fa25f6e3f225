"""Floats as decimal digits, which are far shorter than their bits if the floats were rounded."""

import numpy as np

from reduce_cli.rdz.arrays import flip_float_bits

MAX_DECIMALS = 22  # 10**22 is the last power of ten that a double holds exactly
MAX_DIGITS = 2**53 - 1
MAX_TRAILING_ZEROS = 18  # of an int64
_SAMPLE_SIZE = 64
_DECIMALS_BY_PREFERENCE = (*range(MAX_DECIMALS + 1), *range(-1, -MAX_DECIMALS - 1, -1))


def convert_digits_to_keys(digits: np.ndarray, decimals: int, byte_width: int) -> np.ndarray:
    """Compute the keys of the floats of `byte_width` nearest to `digits / 10**decimals`.

    This is one correctly rounded operation on two exact doubles, so every platform agrees.
    """
    power = float(10 ** abs(decimals))
    floats = digits / power if decimals > 0 else digits * power
    if byte_width < 8:
        with np.errstate(over="ignore", under="ignore"):
            floats = floats.astype(f"f{byte_width}")
    return flip_float_bits(floats.view(f"i{byte_width}")).astype(np.int64)


def convert_keys_to_digits(keys: np.ndarray, decimals: int, byte_width: int) -> tuple[np.ndarray, np.ndarray]:
    """Invert `convert_digits_to_keys`. Return the digits, and a mask of those that give back their key."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = flip_float_bits(keys.astype(f"i{byte_width}")).view(f"f{byte_width}").astype(np.float64)
        scaled = np.rint(floats * 10.0**decimals)
        digits = np.where(np.abs(scaled) <= MAX_DIGITS, scaled, 0).astype(np.int64)
    return digits, convert_digits_to_keys(digits, decimals, byte_width) == keys


def choose_decimals(keys: np.ndarray, byte_width: int) -> int | None:
    """Choose the decimals with the fewest estimated bits for `keys`, or None if the keys are shorter."""
    sample = keys[:: len(keys) // _SAMPLE_SIZE + 1]
    best_decimals, min_bits = None, 7.0 * byte_width * len(sample)
    for decimals in _DECIMALS_BY_PREFERENCE:
        digits, is_exact = convert_keys_to_digits(sample, decimals, byte_width)
        bit_count = np.where(is_exact, np.log2(np.abs(digits) + 1), 8 * byte_width + 8).sum()
        if bit_count < min_bits:
            best_decimals, min_bits = decimals, bit_count
        if is_exact.all() and decimals >= 0:
            break
    return best_decimals
