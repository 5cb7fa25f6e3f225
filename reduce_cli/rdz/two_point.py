"""Two-point reconstruction: each bin of a quantized column decodes to one of two points inside its edges.

A tree learner then places its thresholds at the bin edges, whether it splits at a value or between two.
The choice between the points is a hash of the row, so a file stores only the bin.
"""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.rdz.arrays import (
    get_validity,
    split_binary_data,
    view_as_arrow,
    view_as_comparable,
    view_as_numpy,
)
from reduce_cli.rdz.dictionary import Dictionary, factorize_column
from reduce_cli.rdz.hashing import SPLITMIX_INCREMENT, mix_bits

PROBABILITY_SCALE = 16


@dataclass(frozen=True, eq=False)
class TwoPointCodebook:
    """The two reconstruction values of each bin of one column. A value in no bin is exact.

    Attributes:
        low: The lower point of each bin, in the column's numeric, decimal or temporal type.
        high: The upper point of each bin, with `low[k] < high[k] < low[k + 1]`.
        high_sixteenths: The probability of `high[k]`, from 0 to 16. None means 8 for every bin.
    """

    low: pa.Array
    high: pa.Array
    high_sixteenths: np.ndarray | None = None

    def get_sixteenths(self) -> np.ndarray:
        """Get the probability of each high point, with the default filled in."""
        if self.high_sixteenths is None:
            return np.full(len(self.low), PROBABILITY_SCALE // 2, np.uint8)
        return np.asarray(self.high_sixteenths, np.uint8)

    def collapse_array(self, array: pa.Array) -> pa.Array:
        """Replace each high point in `array` by its low point."""
        return _replace_values(array, find_bins(array, self.high), self.low)


def collapse_table(table: pa.Table, codebooks: Mapping[str, TwoPointCodebook]) -> pa.Table:
    """Replace each high point of `codebooks`, which maps column names, by its low point."""
    for index, field in enumerate(table.schema):
        if (codebook := codebooks.get(field.name)) is not None and len(codebook.low):
            table = table.set_column(
                index, field, codebook.collapse_array(table.column(index).combine_chunks())
            )
    return table


def expand_table(table: pa.Table, codebooks: Mapping[str, TwoPointCodebook], seed: int) -> pa.Table:
    """Replace each low point of a collapsed `table` by itself or its high point.

    The choice depends on `seed`, the column's name, the row's values and its rank among equal rows. It does
    not depend on the order of rows or columns. A file of one block decodes to exactly these rows.
    """
    if not codebooks or not table.num_rows:
        return table
    factorized = (factorize_column(column) for column in table.columns)
    states = compute_row_states(
        (
            hash_dictionary(name, dictionary).take(codes)
            for name, (dictionary, codes) in zip(table.column_names, factorized, strict=True)
        ),
        seed,
    )
    for index, field in enumerate(table.schema):
        if (codebook := codebooks.get(field.name)) is not None and len(codebook.low):
            column = table.column(index).combine_chunks()
            bins = find_bins(column, codebook.low)
            is_high = draw_sixteenths(states, field.name) < codebook.get_sixteenths().take(bins)
            expanded = _replace_values(column, np.where(is_high, bins, -1), codebook.high)
            table = table.set_column(index, field, expanded)
    return table


def find_bins(column: pa.Array, points: pa.Array) -> np.ndarray:
    """Find the index in `points` of each value of `column`, comparing bits; -1 where there is none."""
    if column.type != points.type:
        raise ValueError(f"A codebook of type {points.type} does not match a column of type {column.type}.")
    indices = pc.index_in(view_as_comparable(column), view_as_comparable(points))
    return np.where(get_validity(indices), view_as_numpy(indices, "i4"), -1)


def _replace_values(column: pa.Array, bins: np.ndarray, points: pa.Array) -> pa.Array:
    indices = np.where(bins < 0, np.arange(len(points), len(points) + len(column)), bins)
    return pa.concat_arrays([points, column]).take(view_as_arrow(indices))


def _hash_name(name: str) -> np.uint64:
    return np.uint64((zlib.crc32(name.encode()) + 1) * int(SPLITMIX_INCREMENT) % 2**64)


def hash_dictionary(name: str, dictionary: Dictionary) -> np.ndarray:
    """Hash each entry of the `dictionary` of the column `name`. A null hashes to 0."""
    keys = dictionary.values
    if isinstance(keys, pa.Array):
        keys = np.fromiter(map(zlib.crc32, split_binary_data(keys)), np.int64)
    hashes = np.zeros(dictionary.size, np.uint64)
    hashes[dictionary.has_null :] = mix_bits(keys.view(np.uint64) + _hash_name(name))
    return hashes


def compute_row_states(column_hashes: Iterable[np.ndarray], seed: int) -> np.ndarray:
    """Combine each row's hashes, one array for each column, with `seed` and its rank among equal rows."""
    row_hashes = sum(column_hashes, np.zeros(1, np.uint64))
    order = np.argsort(row_hashes, kind="stable")
    sorted_hashes, indices = row_hashes.take(order), np.arange(len(order))
    is_first = np.concatenate([[True], sorted_hashes[1:] != sorted_hashes[:-1]])
    ranks = np.empty_like(row_hashes)
    ranks[order] = indices - np.maximum.accumulate(indices * is_first)
    return mix_bits(mix_bits(row_hashes + np.uint64(seed)) + ranks * SPLITMIX_INCREMENT)


def draw_sixteenths(row_states: np.ndarray, name: str) -> np.ndarray:
    """Draw a number from 0 to 15 for each row of the column `name`."""
    return (mix_bits(row_states + _hash_name(name)) >> np.uint64(60)).astype(np.uint8)
