"""Finds the original rows that a reduced row can stand for, by partitioning both tables like a k-d tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reduce_cli.pipeline.verify.bins import ColumnBins

MAX_LEAF_PAIR_COUNT = 100_000  # comparing this many pairs takes about as long as choosing a split
SPLIT_SAMPLE_SIZE = 64  # rows of each table by which a split is chosen
MAX_CANDIDATE_COUNT = 6  # for each row of the file
TIE_BREAK_DISTANCE = 1e-3  # random, so that equal rows do not all get the same candidates


@dataclass(frozen=True)
class Candidates:
    """Pairs of a row of the file and an original row, in ascending order of their positive `distances`."""

    file_indices: np.ndarray
    original_indices: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence[Candidates]) -> Candidates:
        """Join `parts`, of which there is at least one."""
        distances = np.concatenate([part.distances for part in parts])
        return cls(
            np.concatenate([part.file_indices for part in parts]),
            np.concatenate([part.original_indices for part in parts]),
            distances,
        ).select_pairs(np.argsort(distances, kind="stable"))

    def select_pairs(self, selection: np.ndarray) -> Candidates:
        """Keep the pairs of `selection`, which is a mask or holds indices."""
        return Candidates(
            self.file_indices[selection], self.original_indices[selection], self.distances[selection]
        )

    def keep_nearest(self) -> Candidates:
        """Keep the first `MAX_CANDIDATE_COUNT` pairs of each row of the file."""
        return self.select_pairs(rank_equal_keys(self.file_indices) < MAX_CANDIDATE_COUNT)


def find_candidates(
    columns: Sequence[ColumnBins],
    file_indices: np.ndarray,
    original_indices: np.ndarray,
    rng: np.random.Generator,
) -> Candidates:
    """Pair each of `file_indices` with the nearest of `original_indices` that all `columns` allow.

    `rng` breaks ties.
    """
    parts = [Candidates(file_indices[:0], original_indices[:0], np.zeros(0))]
    for file_leaf, original_leaf in _iter_leaves(columns, file_indices, original_indices):
        is_allowed = np.ones((len(file_leaf), len(original_leaf)), bool)
        for column in columns:
            is_allowed &= column.allows_pairs(file_leaf[:, None], original_leaf)
        file_offsets, original_offsets = np.nonzero(is_allowed)
        pair = file_leaf[file_offsets], original_leaf[original_offsets]
        distances = TIE_BREAK_DISTANCE * (1 + rng.random(len(file_offsets)))
        for column in columns:
            distances += column.compute_distances(*pair)
        parts.append(Candidates.from_parts([Candidates(*pair, distances)]).keep_nearest())
    return Candidates.from_parts(parts).keep_nearest()


def rank_equal_keys(keys: np.ndarray) -> np.ndarray:
    """Count, for each of `keys`, the equal keys before it."""
    order = np.argsort(keys, kind="stable")
    sorted_keys, ranks = keys[order], np.empty(len(keys), np.intp)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(sorted_keys, sorted_keys)
    return ranks


def _iter_leaves(
    columns: Sequence[ColumnBins], file_indices: np.ndarray, original_indices: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield small sets of rows of both tables, such that every allowed pair is in exactly one."""
    pending = [(file_indices, original_indices)]
    while pending:
        file_indices, original_indices = pending.pop()
        if len(file_indices) * len(original_indices) <= MAX_LEAF_PAIR_COUNT or len(original_indices) == 1:
            yield file_indices, original_indices
        elif split := _choose_split(columns, file_indices, original_indices):
            column, threshold = split
            starts, stops = column.get_allowed_ranks(file_indices)
            is_below = column.original_ranks[original_indices] < threshold
            pending.append((file_indices[starts < threshold], original_indices[is_below]))
            pending.append((file_indices[stops > threshold], original_indices[~is_below]))
        else:
            pending += [(file_indices, half) for half in np.array_split(original_indices, 2)]


def _choose_split(
    columns: Sequence[ColumnBins], file_indices: np.ndarray, original_indices: np.ndarray
) -> tuple[ColumnBins, int] | None:
    """Choose the column and the rank that leave the fewest pairs to compare; None if no split helps."""
    file_sample = file_indices[:: 1 + len(file_indices) // SPLIT_SAMPLE_SIZE]
    original_sample = original_indices[:: 1 + len(original_indices) // SPLIT_SAMPLE_SIZE]
    ranks = np.sort([column.original_ranks[original_sample] for column in columns], axis=1)
    starts, stops = np.swapaxes([column.get_allowed_ranks(file_sample) for column in columns], 0, 1)
    # Below the median or above it, since a frequent value leaves one side empty
    thresholds = ranks[:, ranks.shape[1] // 2, None] + np.array([0, 1])[:, None, None]
    below_fractions = (ranks < thresholds).mean(axis=2)
    pair_fractions = below_fractions * (starts < thresholds).mean(axis=2)
    pair_fractions += (1 - below_fractions) * (stops > thresholds).mean(axis=2)
    pair_fractions[(below_fractions == 0) | (below_fractions == 1)] = 1
    side, column_index = np.unravel_index(pair_fractions.argmin(), pair_fractions.shape)
    if pair_fractions[side, column_index] >= 1:
        return None
    return columns[column_index], int(thresholds[side, column_index, 0])
