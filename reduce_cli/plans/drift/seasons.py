"""Tells whether a file is from a time of year that the pilots lack."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.plans.drift.baseline import DriftBaseline

MONTH_COUNT = 12


def list_months(column: pa.ChunkedArray) -> tuple[int, ...]:
    """List the months in `column`, if it holds dates, timestamps, or only integers that could be months."""
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # needs no time zone database
    if is_instant_type(column.type):
        column = pc.month(column)
    if not pa.types.is_integer(column.type):
        return ()
    months = sorted(pc.unique(column).drop_null()[: MONTH_COUNT + 1].to_pylist())
    return tuple(months) if months and months[0] >= 1 and months[-1] <= MONTH_COUNT else ()


def count_new_months(baselines: Mapping[str, DriftBaseline], table: pa.Table) -> int:
    """Count how many months the rows of `table` reach beyond the nearest month in `baselines`."""
    distances = [0]
    for name in table.column_names:
        if (baseline := baselines.get(name)) and baseline.months and (months := list_months(table[name])):
            offsets = np.subtract.outer(months, baseline.months) % MONTH_COUNT
            distances.append(int(np.minimum(offsets, MONTH_COUNT - offsets).min(axis=1).max()))
    return max(distances)


def is_instant_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` holds dates or timestamps."""
    return pa.types.is_timestamp(data_type) or pa.types.is_date(data_type)
