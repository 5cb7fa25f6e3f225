"""Defines the unseen rows: which rows are held out from which."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.errors import InputError
from reduce_cli.io.schema import get_value_type, is_categorical_type
from reduce_cli.seeds import create_rng

FOLD_COUNT = 5
NEVER_HELD_OUT = -1
TIME_BLOCK_COUNT = 50  # neighbouring rows in time have correlated errors, so the bound counts blocks
# Duplicate rows are held out together if they are this frequent, and this many times likelier than by chance.
MIN_DUPLICATE_FRACTION, MIN_DUPLICATE_ODDS = 0.02, 10


@dataclass(frozen=True, eq=False)
class Folds:
    """An assignment of rows to folds.

    Attributes:
        fold_indices: The fold of each row, or `NEVER_HELD_OUT`.
        count: How many folds can be held out in turn; 0 if the unseen rows come from --test.
        cluster_indices: Rows with the same index are not independent. None if all rows are.
        description: The unseen rows, in words.
    """

    fold_indices: np.ndarray
    count: int
    cluster_indices: np.ndarray | None
    description: str

    def split_rows(self, fold_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the training rows and of the held-out rows for the fold `fold_index`."""
        is_held_out = self.fold_indices == fold_index
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def build_test_folds(row_count: int) -> Folds:
    """Hold out none of `row_count` rows, because --test gives the unseen ones."""
    return Folds(np.full(row_count, NEVER_HELD_OUT), 0, None, "the rows of --test")


def build_random_folds(x: np.ndarray, y: np.ndarray, is_classification: bool, seed: int) -> Folds:
    """Assign the rows of features `x` and target `y` at random, stratified by class."""
    if (duplicate_indices := _find_duplicates(x, y, create_rng(seed, "duplicates"))) is not None:
        return _assign_clusters(duplicate_indices, seed, "held-out rows, with copies of a row kept together")
    order = create_rng(seed, "folds").permutation(len(y))
    if is_classification:
        order = order[np.argsort(np.nan_to_num(y[order], nan=-1).astype(np.int16), kind="stable")]
    fold_indices = np.empty(len(y), dtype=np.int8)
    fold_indices[order] = np.arange(len(y)) % FOLD_COUNT
    return Folds(fold_indices, FOLD_COUNT, None, "held-out rows")


def build_group_folds(column: pa.ChunkedArray, name: str, seed: int) -> Folds:
    """Assign whole groups: the rows that share a value in `column`, which is called `name`."""
    groups = find_distinct_values(column)
    if len(groups) < FOLD_COUNT:
        raise InputError(
            f"{name!r} has {len(groups)} groups and {FOLD_COUNT} are required; choose a finer --group."
        )
    group_indices = np.nan_to_num(encode_categories(column, groups), nan=len(groups)).astype(np.intp)
    return _assign_clusters(group_indices, seed, f"unseen groups of {name}")


def build_time_folds(column: pa.ChunkedArray, name: str) -> Folds:
    """Hold out the latest fifth of the rows by `column`, which is called `name`."""
    times = convert_to_times(column, name)
    second_time = np.min(times[times > np.nanmin(times)])
    is_latest = times >= max(np.nanquantile(times, 1 - 1 / FOLD_COUNT, method="higher"), second_time)
    latest_indices = np.flatnonzero(is_latest)[np.argsort(times[is_latest], kind="stable")]
    block_indices = np.zeros(len(times), dtype=np.intp)
    block_indices[latest_indices] = np.arange(len(latest_indices)) * TIME_BLOCK_COUNT // len(latest_indices)
    return Folds(np.where(is_latest, 0, NEVER_HELD_OUT), 1, block_indices, f"the latest rows by {name}")


def parse_iso_times(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Parse a text `column` of ISO 8601 times, all with an offset or all without; None if it is not one."""
    for time_zone in (None, "UTC"):
        try:
            return column.cast(get_value_type(column.type)).cast(pa.timestamp("ns", time_zone))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            continue
    return None


def convert_to_times(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """Convert the --time `column`, which is called `name`, to numbers that order its rows."""
    if is_categorical_type(get_value_type(column.type)) and (column := parse_iso_times(column)) is None:
        raise InputError(f"{name!r} holds text that is not ISO times; give --time a date or a number.")
    times = convert_to_numbers(column)
    if not np.fmax.reduce(times) > np.fmin.reduce(times):
        raise InputError(f"{name!r} has fewer than two different times; choose another --time.")
    return times


def _assign_clusters(cluster_indices: np.ndarray, seed: int, description: str) -> Folds:
    cluster_folds = create_rng(seed, "folds").permutation(cluster_indices.max() + 1) % FOLD_COUNT
    return Folds(cluster_folds[cluster_indices], FOLD_COUNT, cluster_indices, description)


def _find_duplicates(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return an index for each distinct row, if rows repeat far more often than their values explain."""
    row_count = len(y)
    row_hashes, shuffled_hashes = np.zeros((2, row_count), dtype=np.uint64)
    permutation = rng.permutation(row_count)
    for column in (*x.T, y):
        bits = np.ascontiguousarray(column).view(np.uint64)
        bits = (bits ^ (bits >> np.uint64(29))) * (rng.integers(2**63, dtype=np.uint64) | np.uint64(1))
        bits ^= bits >> np.uint64(32)
        row_hashes += bits
        shuffled_hashes += bits[np.roll(permutation, rng.integers(row_count))]
    duplicate_count, expected_count = (
        int((np.diff(np.sort(hashes)) == 0).sum()) for hashes in (row_hashes, shuffled_hashes)
    )
    is_significant = duplicate_count >= max(
        MIN_DUPLICATE_FRACTION * row_count, MIN_DUPLICATE_ODDS * expected_count
    )
    if not is_significant or row_count - duplicate_count < 4 * FOLD_COUNT:
        return None
    return np.unique(row_hashes, return_inverse=True)[1]
