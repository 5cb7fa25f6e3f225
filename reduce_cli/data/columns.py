"""Converts Arrow columns to the numbers that learners see, and back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.schema import get_value_type

_TICKS_PER_SECOND = frozendict(s=1, ms=10**3, us=10**6, ns=10**9)
_SECONDS_PER_DAY = 86_400


def _get_temporal_storage(data_type: pa.DataType) -> tuple[pa.DataType, int]:
    """Return the integer storage of a temporal type, and its ticks per unit that learners see."""
    if pa.types.is_date(data_type):
        return (pa.int32(), 1) if data_type == pa.date32() else (pa.int64(), 1_000 * _SECONDS_PER_DAY)
    return pa.int32() if data_type.bit_width == 32 else pa.int64(), _TICKS_PER_SECOND[data_type.unit]


def convert_to_numbers(column: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """Convert `column` to floats, with NaN for missing values. Dates count days, and other times seconds."""
    column = column.cast(get_value_type(column.type))
    ticks_per_unit = 1
    if pa.types.is_temporal(column.type):
        storage_type, ticks_per_unit = _get_temporal_storage(column.type)
        column = column.cast(storage_type)
    numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return numbers if ticks_per_unit == 1 else numbers / ticks_per_unit


def convert_from_numbers(numbers: np.ndarray, data_type: pa.DataType) -> pa.Array:
    """Convert finite `numbers` to the nearest values of `data_type`; the inverse of `convert_to_numbers`."""
    if pa.types.is_floating(data_type):
        limit = np.finfo(data_type.to_pandas_dtype()).max
        return pa.array(np.clip(numbers, -limit, limit).astype(data_type.to_pandas_dtype()))
    if pa.types.is_boolean(data_type):
        return pa.array(numbers >= 0.5)
    if pa.types.is_decimal(data_type):
        limit = np.nextafter(10.0 ** (data_type.precision - data_type.scale), 0) - 10.0**-data_type.scale
        return pa.array(np.clip(numbers, -limit, limit)).cast(data_type)
    is_temporal = pa.types.is_temporal(data_type)
    storage_type, ticks_per_unit = _get_temporal_storage(data_type) if is_temporal else (data_type, 1)
    limits = np.iinfo(storage_type.to_pandas_dtype())
    low, high = limits.min, limits.max
    if pa.types.is_time(data_type):
        low, high = 0, _SECONDS_PER_DAY * ticks_per_unit - 1
    if pa.types.is_date(data_type):
        numbers = np.rint(numbers)
    # Python integers, because the limits of 64-bit types are not floats.
    integers = [min(max(round(value * ticks_per_unit), low), high) for value in numbers.tolist()]
    return pa.array(integers, storage_type).cast(data_type)


def are_whole_numbers(numbers: np.ndarray) -> bool:
    """Whether none of `numbers` has a fractional part. Missing and infinite values have none."""
    return not (np.floor(numbers) < numbers).any()


def find_distinct_values(column: pa.ChunkedArray) -> pa.Array:
    """Return the sorted values that occur in `column`, without missing values."""
    values = pc.unique(column.cast(get_value_type(column.type))).drop_null()
    return values.take(pc.sort_indices(values))


def encode_categories(column: pa.ChunkedArray, categories: pa.Array) -> np.ndarray:
    """Return each value's index in `categories`; NaN for a missing value or an unknown category."""
    return convert_to_numbers(pc.index_in(column.cast(categories.type), categories))


def count_categories(codes: np.ndarray, category_count: int = 0) -> np.ndarray:
    """Count each code in `codes`, which has NaN for missing values, for `category_count` codes or more."""
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=category_count)
