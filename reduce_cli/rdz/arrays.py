"""Views between Arrow and NumPy. They use buffers, because `pa.array` and `to_numpy` import pandas."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pyarrow as pa


def get_storage_type(arrow_type: pa.DataType) -> pa.DataType:
    """Get the type that holds the values of `arrow_type`, if it is a dictionary or an extension type."""
    if isinstance(arrow_type, pa.DictionaryType):
        arrow_type = arrow_type.value_type
    return arrow_type.storage_type if isinstance(arrow_type, pa.BaseExtensionType) else arrow_type


def get_byte_width(arrow_type: pa.DataType) -> int | None:
    """Get the bytes of one value of `arrow_type`, or None if that varies."""
    storage_type = get_storage_type(arrow_type)
    if storage_type.id in _SUB_BYTE_TYPE_IDS:
        return 1
    return None if storage_type.id in _VARIABLE_WIDTH_TYPE_IDS else storage_type.byte_width


_SUB_BYTE_TYPE_IDS = frozenset({pa.null().id, pa.bool_().id})
_VARIABLE_WIDTH_TYPE_IDS = frozenset(
    create_type().id
    for create_type in (
        pa.string,
        pa.large_string,
        pa.string_view,
        pa.binary,
        pa.large_binary,
        pa.binary_view,
    )
)
_FIXED_SIZE_BINARY_ID = pa.binary(1).id


def has_integer_keys(arrow_type: pa.DataType) -> bool:
    """Test whether every value of `arrow_type` maps to an int64 key."""
    return (
        get_byte_width(arrow_type) in (1, 2, 4, 8)
        and get_storage_type(arrow_type).id != _FIXED_SIZE_BINARY_ID
    )


def is_ordered_dictionary(arrow_type: pa.DataType) -> bool:
    """Test whether `arrow_type` is a dictionary whose categories have an order."""
    return isinstance(arrow_type, pa.DictionaryType) and arrow_type.ordered


def get_integer_dtype(arrow_type: pa.DataType) -> np.dtype:
    """Get the integer dtype with the width of `arrow_type`."""
    return np.dtype(f"{'u' if pa.types.is_unsigned_integer(arrow_type) else 'i'}{get_byte_width(arrow_type)}")


@lru_cache(maxsize=1024)
def get_code_dtype(size: int) -> np.dtype:
    """Get the smallest dtype for codes in `range(size)`."""
    return np.min_scalar_type(max(size - 1, 0))


def flip_float_bits(bits: np.ndarray) -> np.ndarray:
    """Map the `bits` of floats to integers that sort like the floats. The function is its own inverse."""
    sign_index = 8 * bits.itemsize - 1
    return bits ^ ((bits >> sign_index) & ((1 << sign_index) - 1))


def view_as_numpy(array: pa.Array, dtype: np.dtype | str) -> np.ndarray:
    """View the data buffer of `array` as `dtype`. The values at nulls are arbitrary."""
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def view_as_arrow(values: np.ndarray, is_valid: np.ndarray | None = None) -> pa.Array:
    """View numeric `values` as an Arrow array, with nulls where `is_valid` is false."""
    buffers = [
        None if is_valid is None else pack_bitmap(is_valid),
        pa.py_buffer(np.ascontiguousarray(values)),
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def pack_bitmap(flags: np.ndarray) -> pa.Buffer:
    """Pack boolean `flags` as an Arrow bitmap."""
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def get_validity(array: pa.Array) -> np.ndarray:
    """Get a mask that is false at the nulls of `array`."""
    if not array.null_count:
        return np.ones(len(array), bool)
    return view_as_numpy(array.is_valid().cast(pa.uint8()), "?")


def get_binary_offsets(binaries: pa.Array) -> np.ndarray:
    """Get the offsets of a large_binary array."""
    return np.frombuffer(binaries.buffers()[1], np.int64, len(binaries) + 1, 8 * binaries.offset)


def get_binary_data(binaries: pa.Array) -> memoryview:
    """Get the concatenated values of a large_binary array, without a copy."""
    if not len(binaries):
        return memoryview(b"")
    offsets = get_binary_offsets(binaries)
    return memoryview(binaries.buffers()[2]).cast("B")[offsets[0] : offsets[-1]]


def split_binary_data(binaries: pa.Array) -> Iterator[memoryview]:
    """Yield each value of a large_binary array, without a copy."""
    data, offsets = get_binary_data(binaries), get_binary_offsets(binaries)
    return (data[start:end] for start, end in pairwise((offsets - offsets[0]).tolist()))


def build_binary_array(lengths: np.ndarray | list[int], data: bytes) -> pa.Array:
    """Split `data` into a large_binary array with values of `lengths`."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    buffers = [None, pa.py_buffer(offsets.cumsum()), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers)


def compute_value_lengths(array: pa.Array) -> np.ndarray:
    """Compute the bytes of each value of a variable-width `array`. A null has none."""
    if pa.types.is_dictionary(array.type):
        lengths = view_as_arrow(compute_value_lengths(array.dictionary)).take(array.indices)
        return np.where(get_validity(lengths), view_as_numpy(lengths, "i8"), 0)
    if not len(array):
        return np.zeros(0, np.int64)
    return np.diff(get_binary_offsets(view_as_comparable(array))) * get_validity(array)


def view_as_comparable(array: pa.Array) -> pa.Array:
    """View `array` as integers or large_binary, which are equal exactly where its values have equal bits."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.type.id in _SUB_BYTE_TYPE_IDS:
        return array.cast(pa.int8())
    if has_integer_keys(array.type):
        return array.view(pa.from_numpy_dtype(get_integer_dtype(array.type)))
    byte_width = get_byte_width(array.type)
    return (array if byte_width is None else array.view(pa.binary(byte_width))).cast(pa.large_binary())
