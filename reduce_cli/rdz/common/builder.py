"""Turns a dictionary and codes back into Arrow arrays."""

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import (
    flip_float_bits,
    get_binary_data,
    get_binary_offsets,
    get_byte_width,
    get_integer_dtype,
    get_storage_type,
    get_validity,
    has_integer_keys,
    pack_bitmap,
    view_as_arrow,
    view_as_comparable,
    view_as_numpy,
)
from reduce_cli.rdz.dictionary import Dictionary, Values
from reduce_cli.rdz.limits import build_corruption_error, require_valid
from reduce_cli.rdz.two_point import find_bins

# Arrow's `take` does not support views.
_TYPES_FOR_VIEWS = frozendict(
    {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
)


class ColumnBuilder:
    """Builds arrays of `arrow_type` from codes into `dictionary`, whose entries it validates at once.

    The codes from `dictionary.size` on stand for its high points.
    """

    def __init__(self, dictionary: Dictionary, arrow_type: pa.DataType) -> None:
        self._type, self._has_null = arrow_type, dictionary.has_null
        self._category_indices: np.ndarray | None = None
        storage_type = get_storage_type(arrow_type)
        try:
            self._values = _build_typed_array(dictionary.values, storage_type)
            if dictionary.high_points is not None:
                high_values = _build_typed_array(dictionary.high_points.values, storage_type)
                self._values = pa.concat_arrays([self._values, high_values])
        except pa.ArrowException as error:
            raise build_corruption_error("a dictionary entry is not valid for its column's type") from error
        if dictionary.category_order is not None:
            self._category_indices = np.argsort(dictionary.category_order, kind="stable")
            self._values = self._values.take(view_as_arrow(dictionary.category_order))

    def adopt_categories(self, other: ColumnBuilder) -> None:
        """List the ordered categories of `other` in place of these, if it has them all."""
        indices = find_bins(view_as_comparable(self._values), view_as_comparable(other._values))
        if self._category_indices is not None and (indices >= 0).all():
            self._category_indices, self._values = indices.take(self._category_indices), other._values

    def build_array(self, codes: np.ndarray) -> pa.Array | pa.ChunkedArray:
        """Build the array with one value for each of `codes`."""
        if not isinstance(self._type, pa.DictionaryType):
            return _cast_from_storage(self._values.take(self._build_indices(codes)), self._type)
        max_index = int(np.iinfo(get_integer_dtype(self._type.index_type)).max)
        if len(self._values) <= max_index + 1:
            return self._build_dictionary_array(self._build_indices(codes), self._values)
        # Each chunk of the input had its own dictionary, and together they overflow the index type.
        chunks = []
        for start in range(0, len(codes), max_index):
            indices = self._build_indices(codes[start : start + max_index])
            used_indices, inverse = np.unique(view_as_numpy(indices, "i4"), return_inverse=True)
            values = self._values.take(view_as_arrow(used_indices))
            chunks.append(self._build_dictionary_array(view_as_arrow(inverse, get_validity(indices)), values))
        return pa.chunked_array(chunks)

    def _build_indices(self, codes: np.ndarray) -> pa.Array:
        indices = codes.astype(np.int32)
        is_valid = codes != 0 if self._has_null else None
        if is_valid is not None:
            indices -= is_valid
        if self._category_indices is not None and len(self._category_indices):
            indices = self._category_indices.astype(np.int32).take(indices)
        return view_as_arrow(indices, is_valid)

    def _build_dictionary_array(self, indices: pa.Array, values: pa.Array) -> pa.Array:
        indices, values = (
            indices.cast(self._type.index_type),
            _cast_from_storage(values, self._type.value_type),
        )
        return pa.DictionaryArray.from_arrays(indices, values, ordered=self._type.ordered, safe=False)


def _build_typed_array(values: Values, storage_type: pa.DataType) -> pa.Array:
    byte_width = get_byte_width(storage_type)
    if pa.types.is_null(storage_type):
        require_valid(not len(values), "a column of type null has values")
        return pa.nulls(0)
    if isinstance(values, pa.Array):
        if byte_width is None:  # the cast validates UTF-8
            return values.cast(_TYPES_FOR_VIEWS.get(storage_type.id, storage_type))
        has_type_width = np.diff(get_binary_offsets(values)) == byte_width
        require_valid(has_type_width.all(), "a dictionary entry has the wrong width")
        data = pa.py_buffer(bytes(get_binary_data(values)))
    elif pa.types.is_boolean(storage_type):
        require_valid(np.isin(values, (0, 1)).all(), "a boolean is neither true nor false")
        data = pack_bitmap(values != 0)
    elif has_integer_keys(storage_type):
        keys = values.astype(get_integer_dtype(storage_type))
        require_valid(byte_width == 8 or (keys == values).all(), "a dictionary entry overflows its type")
        data = pa.py_buffer(flip_float_bits(keys) if pa.types.is_floating(storage_type) else keys)
    else:
        data = pa.py_buffer(np.column_stack([values] + [values >> 63] * (storage_type.byte_width // 8 - 1)))
    return pa.Array.from_buffers(storage_type, len(values), [None, data])


def _cast_from_storage(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if isinstance(arrow_type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(arrow_type, array)
    return array if array.type == arrow_type else array.cast(arrow_type)
