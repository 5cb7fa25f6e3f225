"""Conversions between Python and Arrow values. `pa.array` and `pa.scalar` would import pandas."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def build_string_array(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def build_string_scalar(value: str) -> pa.Scalar:
    return build_string_array([value])[0]


def build_null_scalar(data_type: pa.DataType) -> pa.Scalar:
    return pa.nulls(1, data_type)[0]


def build_integer_array(values: np.ndarray) -> pa.Array:
    data = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(data), [None, pa.py_buffer(data)])


def convert_to_numpy(integers: pa.Array) -> np.ndarray:
    """Return `integers`, which has no missing values, as int64."""
    widened = integers.cast(pa.int64())
    return np.frombuffer(widened.buffers()[1], np.int64, len(widened), 8 * widened.offset)
