"""Dictionary encoding: an Arrow column as its distinct values and one code for each row."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.rdz.arrays import (
    flip_float_bits,
    get_binary_data,
    get_code_dtype,
    get_integer_dtype,
    get_storage_type,
    get_validity,
    has_integer_keys,
    view_as_arrow,
    view_as_comparable,
    view_as_numpy,
)

type Values = np.ndarray | pa.Array  # int64 keys that sort like the values, or large_binary


@dataclass(frozen=True, eq=False)
class HighPoints:
    """The dictionary entries that are low points of two-point bins."""

    indices: np.ndarray  # into the dictionary's values
    values: Values  # the high point of each
    sixteenths: np.ndarray  # the probability of each high point


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The distinct values of a column. With `has_null`, code 0 is the null and the values follow it."""

    values: Values
    has_null: bool
    category_order: np.ndarray | None = None  # of an ordered dictionary type: indices into `values`
    high_points: HighPoints | None = None

    @property
    def size(self) -> int:
        return len(self.values) + self.has_null

    def is_repeat_of(self, other: Dictionary) -> bool:
        """Test whether a file may store this dictionary as a reference to `other`."""
        if self.has_null != other.has_null or self.category_order is not None:
            return False
        points, other_points = self.high_points, other.high_points
        if points is None or other_points is None:
            return points is other_points and _are_equal(self.values, other.values)
        return (
            _are_equal(self.values, other.values)
            and _are_equal(points.indices, other_points.indices)
            and _are_equal(points.values, other_points.values)
            and _are_equal(points.sixteenths, other_points.sixteenths)
        )


def _are_equal(first: Values, second: Values) -> bool:
    if type(first) is not type(second):
        return False
    return np.array_equal(first, second) if isinstance(first, np.ndarray) else first.equals(second)


def take_values(values: Values, indices: np.ndarray) -> Values:
    """Select `indices` of `values`."""
    return values.take(indices if isinstance(values, np.ndarray) else view_as_arrow(indices))


def convert_to_values(comparable: pa.Array, storage_type: pa.DataType) -> Values:
    """Convert a result of `view_as_comparable`, which has no nulls, to keys if `storage_type` allows."""
    if has_integer_keys(storage_type):
        keys = view_as_numpy(comparable, get_integer_dtype(storage_type))
        return (flip_float_bits(keys) if pa.types.is_floating(storage_type) else keys).astype(np.int64)
    if pa.types.is_decimal(storage_type):
        words = np.frombuffer(get_binary_data(comparable), np.int64).reshape(-1, storage_type.byte_width // 8)
        if (words[:, 1:] == words[:, :1] >> 63).all():
            return words[:, 0].copy()
    return comparable


def factorize_column(
    column: pa.ChunkedArray, categories: pa.Array | None = None, max_sorted_text_count: int | None = None
) -> tuple[Dictionary, np.ndarray]:
    """Compute the sorted dictionary of a non-empty `column` and the code of each row.

    Args:
        column: Of any flat type. Categories that no row uses are left out.
        categories: For an ordered dictionary type, the comparable values to list, in their order. They
            include every value of `column`.
        max_sorted_text_count: More distinct binary values than this stay in order of first occurrence.
    """
    storage_type = get_storage_type(column.type)
    if not pa.types.is_dictionary(column.type):
        chunks = [view_as_comparable(chunk) for chunk in column.chunks]
        return _factorize_chunks(chunks, storage_type, max_sorted_text_count)
    # Only the entries in use are copied, since the text of the rows may be many times larger.
    encoded_chunks = [chunk.indices.dictionary_encode("encode") for chunk in column.chunks]
    entries = [
        view_as_comparable(chunk.dictionary).take(encoded.dictionary)
        for chunk, encoded in zip(column.chunks, encoded_chunks, strict=True)
    ]
    dictionary, entry_codes = _factorize_chunks(
        entries if categories is None else [*entries, categories], storage_type, None
    )
    codes = []
    for encoded in encoded_chunks:
        codes.append(entry_codes.take(view_as_numpy(encoded.indices, "i4")))
        entry_codes = entry_codes[len(encoded.dictionary) :]
    if categories is not None:
        dictionary = replace(dictionary, category_order=entry_codes.astype(np.int64) - dictionary.has_null)
    return dictionary, np.concatenate(codes)


def _factorize_chunks(
    chunks: list[pa.Array], storage_type: pa.DataType, max_sorted_text_count: int | None
) -> tuple[Dictionary, np.ndarray]:
    encoded = pa.chunked_array(chunks).dictionary_encode()
    values = convert_to_values(encoded.chunks[-1].dictionary, storage_type)
    # The values are distinct, so no sort has ties.
    if isinstance(values, np.ndarray):
        order = np.argsort(values)
    elif max_sorted_text_count is None or len(values) <= max_sorted_text_count:
        order = view_as_numpy(pc.sort_indices(values), "i8")
    else:
        order = None
    dictionary = Dictionary(values if order is None else take_values(values, order), encoded.null_count > 0)
    code_by_index = np.zeros(len(values) + 1, get_code_dtype(dictionary.size))
    code_by_index[slice(-1) if order is None else order] = np.arange(dictionary.has_null, dictionary.size)
    codes = []
    for chunk in encoded.chunks:
        indices = view_as_numpy(chunk.indices, "i4")
        if chunk.null_count:
            indices = np.where(get_validity(chunk.indices), indices, -1)
        codes.append(code_by_index.take(indices))
    return dictionary, np.concatenate(codes)
