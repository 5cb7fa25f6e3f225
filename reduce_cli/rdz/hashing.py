"""Integer hashes that no library version or platform can change. They are part of the format."""

import numpy as np

SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_SPLITMIX_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)
_INDEX_MASK = np.uint64(2**21 - 1)  # a block has at most 2**21 rows


def mix_bits(states: np.ndarray) -> np.ndarray:
    """Apply the output function of SplitMix64 to an array of uint64."""
    for shift, multiplier in _SPLITMIX_ROUNDS:
        states = states ^ (states >> shift)
        states *= multiplier
    return states ^ (states >> np.uint64(31))


def compute_permutation(count: int, seed: int) -> np.ndarray:
    """Sort `range(count)` by the high bits of the SplitMix64 sequence that starts at `seed`."""
    indices = np.arange(count, dtype=np.uint64)
    keys = mix_bits((indices + np.uint64(1)) * SPLITMIX_INCREMENT + np.uint64(seed))
    return (np.sort(keys & ~_INDEX_MASK | indices) & _INDEX_MASK).view(np.int64)
