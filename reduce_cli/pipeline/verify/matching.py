"""Assigns each row of a reduced file its own row of the original, or shows that there is none."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from reduce_cli.errors import InputError
from reduce_cli.pipeline.verify.bins import ColumnBins
from reduce_cli.pipeline.verify.candidates import Candidates, find_candidates, rank_equal_keys
from reduce_cli.rdz.hashing import SPLITMIX_INCREMENT, mix_bits
from reduce_cli.seeds import create_rng

UNMATCHED = -1
PROBE_ROW_COUNT = 50  # rows that are searched first, so that a foreign file is refused without a full search
# This many distinct rows do not all repeat alike by chance, if as many in a random sample do not repeat.
MIN_REPEATED_ROW_COUNT = 12
MAX_REASSIGNMENT_DEPTH = 12  # the longest chain of rows that may give up their match to make room for one
# Rows compete only where a bin edge is misjudged, which moving a few neighbours of each resolves.
MAX_MOVED_ROW_COUNT, MAX_MOVED_ROWS_PER_UNMATCHED = 500, 10


class ForeignFileError(InputError):
    """The file is not a reduction of the original."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The file did not come from the original: {cause}; give --against the table that was reduced, "
            "and the file as it was written."
        )


def match_rows(columns: Mapping[str, ColumnBins], original_indices: np.ndarray, seed: int) -> np.ndarray:
    """Return a distinct one of `original_indices` for each row of the file, or raise ForeignFileError.

    `columns` is by name. Where several original rows would decode alike, `seed` picks one at random.
    """
    file_row_count = len(next(iter(columns.values())).value_indices)
    if file_row_count > len(original_indices):
        raise ForeignFileError(
            f"it has {file_row_count:,} rows and the original {len(original_indices):,}, so rows were "
            "duplicated or added"
        )
    _reject_repeated_file(columns.values(), seed)
    matches = _find_matches(columns, original_indices, seed)
    joined = {name: column.join_crossed_bins(matches) for name, column in columns.items()}
    if any(joined[name] is not column for name, column in columns.items()):
        with suppress(ForeignFileError):
            return _find_matches(joined, original_indices, seed)
    return matches


def _find_matches(columns: Mapping[str, ColumnBins], original_indices: np.ndarray, seed: int) -> np.ndarray:
    bins, rng = list(columns.values()), create_rng(seed, "matching")
    matches = _join_bins(bins, rng.permutation(original_indices))
    unmatched = np.flatnonzero(matches == UNMATCHED)
    if len(unmatched) > PROBE_ROW_COUNT:
        _require_candidates(columns, rng.choice(unmatched, PROBE_ROW_COUNT, False), original_indices, rng)
    while len(unmatched):
        free_indices = np.setdiff1d(original_indices, matches, assume_unique=True)
        candidates = find_candidates(bins, unmatched, free_indices, rng)
        _assign_nearest(candidates, matches)
        unmatched = np.unique(candidates.file_indices[matches[candidates.file_indices] == UNMATCHED])
    if len(unmatched := np.flatnonzero(matches == UNMATCHED)):
        _require_candidates(columns, unmatched, original_indices, rng)
        _reassign_rows(bins, matches, original_indices, rng)
    return matches


def _hash_rows(columns: Iterable[np.ndarray]) -> np.ndarray:
    keys = np.zeros(1, np.uint64)
    for codes in columns:
        keys = mix_bits(keys + SPLITMIX_INCREMENT + codes.astype(np.uint64))
    return keys


def _reject_repeated_file(columns: Collection[ColumnBins], seed: int) -> None:
    """Refuse a file that holds several copies of itself. If its rows are coarse, each copy finds a match."""
    counts = np.unique_counts(_hash_rows(column.value_indices for column in columns)).counts
    if (copy_count := np.gcd.reduce(counts)) == 1 or len(counts) < MIN_REPEATED_ROW_COUNT:
        return
    original_keys = _hash_rows(column.get_original_bins() for column in columns)
    sample_keys = create_rng(seed, "copies").choice(original_keys, counts.sum(), replace=False)
    if np.count_nonzero(np.unique_counts(sample_keys).counts == 1) >= MIN_REPEATED_ROW_COUNT:
        raise ForeignFileError(f"each of its rows occurs {copy_count} times or more, so rows were duplicated")


def _join_bins(columns: Sequence[ColumnBins], original_indices: np.ndarray) -> np.ndarray:
    """Match the k-th row of the file in each combination of bins to the k-th of `original_indices` in it."""
    file_keys = _hash_rows(column.get_file_bins() for column in columns)
    original_keys = _hash_rows(column.get_original_bins() for column in columns)
    ordered_indices = original_indices[np.argsort(original_keys[original_indices], kind="stable")]
    sorted_keys = original_keys[ordered_indices]
    offsets = np.searchsorted(sorted_keys, file_keys) + rank_equal_keys(file_keys)
    is_matched = offsets < np.searchsorted(sorted_keys, file_keys, "right")
    matches = ordered_indices.take(offsets, mode="clip")
    for column in columns:
        is_matched &= column.allows_pairs(np.arange(len(matches)), matches)
    return np.where(is_matched, matches, UNMATCHED)


def _assign_nearest(candidates: Candidates, matches: np.ndarray) -> None:
    """Enter `candidates` in `matches`, nearest first, without using a row of either table twice."""
    while len(candidates.distances):
        nearest = candidates.select_pairs(
            (rank_equal_keys(candidates.file_indices) == 0)
            & (rank_equal_keys(candidates.original_indices) == 0)
        )
        matches[nearest.file_indices] = nearest.original_indices
        candidates = candidates.select_pairs(
            (matches[candidates.file_indices] == UNMATCHED)
            & ~np.isin(candidates.original_indices, nearest.original_indices)
        )


def _reassign_rows(
    columns: Sequence[ColumnBins], matches: np.ndarray, original_indices: np.ndarray, rng: np.random.Generator
) -> None:
    """Complete `matches` by moving other rows, over a growing neighbourhood of the unmatched ones."""
    movable = np.flatnonzero(matches == UNMATCHED)
    unmatched_count, matched = len(movable), np.flatnonzero(matches != UNMATCHED)
    owners = np.full(len(columns[0].original_ranks), UNMATCHED)
    owners[matches[matched]] = matched
    free_indices = original_indices[owners[original_indices] == UNMATCHED]
    parts: list[Candidates] = []
    new_indices = movable
    for _ in range(MAX_REASSIGNMENT_DEPTH):
        fixed_indices = np.setdiff1d(matches[matched], matches[movable])
        searches = ((movable, fixed_indices), (new_indices, original_indices))
        parts += [find_candidates(columns, *search, rng) for search in searches]
        reached_indices = owners[np.concatenate([part.original_indices for part in parts[-2:]])]
        new_indices = np.setdiff1d(reached_indices[reached_indices != UNMATCHED], movable)
        movable = np.union1d(movable, new_indices)
        distances = np.ones(len(new_indices)) * np.finfo(np.float32).eps
        for column in columns:
            distances += column.compute_distances(new_indices, matches[new_indices])
        parts.append(Candidates(new_indices, matches[new_indices], distances))
        parts.append(find_candidates(columns, new_indices, free_indices, rng))
        pairs = Candidates.from_parts(parts)
        coordinates = np.searchsorted(movable, pairs.file_indices), pairs.original_indices
        graph = csr_array((pairs.distances, coordinates), (len(movable), len(owners)))
        with suppress(ValueError):  # there is no full matching
            matches[movable] = min_weight_full_bipartite_matching(graph)[1]
            return
        if len(movable) > MAX_MOVED_ROW_COUNT + MAX_MOVED_ROWS_PER_UNMATCHED * unmatched_count:
            break
    raise ForeignFileError(
        f"{unmatched_count:,} of its {len(matches):,} rows match only original rows that its other rows "
        "stand for, so rows were duplicated or edited"
    )


def _require_candidates(
    columns: Mapping[str, ColumnBins],
    file_indices: np.ndarray,
    original_indices: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Raise ForeignFileError unless each of `file_indices` can stand for one of `original_indices`."""
    candidates = find_candidates(list(columns.values()), file_indices, original_indices, rng)
    foreign_indices = np.setdiff1d(file_indices, candidates.file_indices)[:PROBE_ROW_COUNT]
    if not len(foreign_indices):
        return
    is_suspect = np.ones(len(columns), bool)
    for file_index in foreign_indices:
        is_different = ~np.array(
            [column.allows_pairs(file_index, original_indices) for column in columns.values()]
        )
        is_suspect &= is_different[:, is_different.sum(axis=0) == 1].any(axis=1)
    cause = "some of its rows match no original row"
    if 0 < is_suspect.sum() < len(columns):
        names = " or ".join(
            repr(name) for name, is_named in zip(columns, is_suspect, strict=True) if is_named
        )
        raise ForeignFileError(f"{cause} unless {names} is ignored, so that column was shuffled or altered")
    raise ForeignFileError(f"{cause}, so they were edited or come from another table")
