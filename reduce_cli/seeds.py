"""Stateless randomness: every draw is a pure function of (user seed, purpose, indices)."""

import zlib

import numpy as np

_SPLITMIX_INCREMENT = 0x9E3779B97F4A7C15
_SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def _create_sequence(seed: int, purpose: str, indices: tuple[int, ...]) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *indices))


def create_rng(seed: int, purpose: str, *indices: int) -> np.random.Generator:
    """Create a generator that is independent of those for any other `purpose` or `indices`."""
    return np.random.default_rng(_create_sequence(seed, purpose, indices))


def derive_seed(seed: int, purpose: str, *indices: int) -> int:
    """Derive a seed below 2**31, which every library accepts."""
    return int(_create_sequence(seed, purpose, indices).generate_state(1)[0]) >> 1


def hash_row_indices(seed: int, purpose: str, start_index: int, row_count: int) -> np.ndarray:
    """Map each of `row_count` row indices from `start_index` to a number in [0, 1), by SplitMix64.

    The result for a row does not depend on how the table is partitioned.
    """
    state = np.arange(start_index, start_index + row_count, dtype=np.uint64)
    state *= np.uint64(_SPLITMIX_INCREMENT)
    state += _create_sequence(seed, purpose, ()).generate_state(1, np.uint64)[0]
    for shift, multiplier in _SPLITMIX_ROUNDS:
        state ^= state >> np.uint64(shift)
        state *= np.uint64(multiplier)
    return (state >> np.uint64(11)) * 2.0**-53
