"""The text form of typed values, for CSV output and --text. The CSV reader parses each form back."""

from collections.abc import Callable
lazy from uuid import UUID

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.io.arrays import (
    build_integer_array,
    build_string_array,
    convert_to_numpy,
)

TICKS_PER_SECOND = frozendict(s=1, ms=10**3, us=10**6, ns=10**9)
SECONDS_PER_DAY = 86_400


def format_as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Format each value of `column`. Raise ArrowInvalid for bytes that are not UTF-8."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_duration(column.type):
        return _map_distinct(column, _format_durations)
    if column.type == pa.uuid():
        return _map_distinct(column.cast(pa.binary(16)), _format_uuids)
    if pa.types.is_time(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), pa.nulls(1, column.type)[0], column)
    return column.cast(getattr(column.type, "storage_type", column.type)).cast(pa.string())


def parse_uuids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse the text of `column` into 16 bytes for each value. Raise ArrowInvalid if one is not a UUID."""

    def parse_distinct(cells: pa.Array) -> pa.Array:
        data = b"".join(UUID(cell).bytes for cell in cells.to_pylist())
        return pa.Array.from_buffers(pa.binary(16), len(cells), [None, pa.py_buffer(data)])

    try:
        return _map_distinct(column, parse_distinct)
    except ValueError as error:
        raise pa.ArrowInvalid(str(error)) from error


def _map_distinct(column: pa.ChunkedArray, function: Callable[[pa.Array], pa.Array]) -> pa.ChunkedArray:
    distinct = column.unique().drop_null()
    return function(distinct).take(pc.index_in(column, value_set=distinct))


def _format_uuids(values: pa.Array) -> pa.Array:
    return build_string_array(str(UUID(bytes=value)) for value in values.to_pylist())


def _format_durations(values: pa.Array) -> pa.Array:
    """Use the form of pandas: "1 days 00:00:05", and "-1 days +23:50:00" for minus ten minutes."""
    ticks_per_second = TICKS_PER_SECOND[values.type.unit]
    total_seconds, ticks = np.divmod(convert_to_numpy(values), ticks_per_second)
    days, seconds = np.divmod(total_seconds, SECONDS_PER_DAY)
    time_of_day = build_integer_array(seconds * 10**9 + ticks * (10**9 // ticks_per_second))
    clock = pc.replace_substring_regex(
        format_as_text(time_of_day.cast(pa.time64("ns"))), r"(\.\d{6})000$", r"\1"
    )
    separators = build_string_array([" days ", " days +"]).take(build_integer_array(days < 0))
    return pc.binary_join_element_wise(build_integer_array(days).cast(pa.string()), clock, separators)
