"""Tables in memory: pandas and Polars DataFrames, Arrow tables and streams, and NumPy arrays."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any
lazy import json

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy import polars as pl

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.checks import require_column_count, require_columns, require_unique_names
from reduce_cli.io.inputs import STDIN
from reduce_cli.io.normalization import Normalizer
from reduce_cli.io.opening import open_source
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.pandas_types import convert_series
from reduce_cli.io.parquet import build_typed_source
from reduce_cli.io.source import Source
from reduce_cli.io.spool import MemoryChunk, rechunk_tables

_TABLE_NAME = "The table"


def convert_to_arrow(table: Any, columns: Sequence[str] | None = None) -> pa.Table:
    """Convert a DataFrame, an Arrow table or stream, or a 2-D array. A pandas index is left out.

    `columns` selects columns by name, and those that the table lacks are ignored. For an array it names the
    columns in order; the default names are "0", "1" and so on.
    """
    if isinstance(table, np.ndarray):
        table = _wrap_array(table, columns)
    stored = _export_table(table, columns, ())
    return Normalizer.from_schema(
        stored.schema, ReadOptions(keep=tuple(columns or ())), _TABLE_NAME
    ).convert_table(stored)


def open_table(table_like: Any, options: ReadOptions = ReadOptions()) -> Source:  # noqa: B008
    """Open a path or URI, a list of them, or anything that `convert_to_arrow` takes, under `options`."""
    paths = table_like if isinstance(table_like, list | tuple) else [table_like]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        # To a function, "-" is a file name.
        return open_source([f"./{STDIN}" if path == STDIN else path for path in paths], options)
    table = _wrap_array(table_like, None) if isinstance(table_like, np.ndarray) else table_like
    stored = _export_table(table, None, options.drop)
    if _is_instance(table, "pandas", "DataFrame"):
        stored = _append_index(stored, table, options.keep)
    normalizer = Normalizer.from_schema(stored.schema, options, _TABLE_NAME)
    require_columns(options.text, normalizer.schema.names, "--text")
    chunks = [MemoryChunk(part) for part in rechunk_tables([stored.select(normalizer.schema.names)])]
    source = build_typed_source(chunks, normalizer, sum(chunk.table.nbytes for chunk in chunks))
    return replace(source, reading={**source.reading, "format": "memory", "files": 0})


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Test for a class of a library without importing it."""
    return module_name in sys.modules and isinstance(value, getattr(sys.modules[module_name], class_name))


def _wrap_array(array: np.ndarray, columns: Sequence[str] | None) -> pd.DataFrame:
    if array.ndim != 2:
        raise UsageError(f"An array of shape {array.shape} is not a table; give a 2-D array.")
    if columns is not None and len(columns) != array.shape[1]:
        raise InputError(f"The array has {array.shape[1]} columns, where {len(columns)} are expected.")
    return pd.DataFrame(array, columns=columns)


def _export_table(table: Any, columns: Sequence[str] | None, dropped_names: Collection[str]) -> pa.Table:
    """Export `columns` of `table`. A dropped column may hold anything, so a failure on it is ignored."""
    if _is_instance(table, "pandas", "DataFrame"):
        names = _select_names(list(map(str, table.columns)), columns)
        series_by_name = {str(name): series for name, series in table.items()}
        arrays = [
            _build_placeholder(len(table))
            if name in dropped_names and series_by_name[name].dtype == object
            else convert_series(series_by_name[name], name)
            for name in names
        ]
        return pa.Table.from_arrays(arrays, names)
    if _is_instance(table, "polars", "LazyFrame"):
        table = table.collect()
    if _is_instance(table, "polars", "DataFrame"):
        table = _replace_polars_types(
            table.select(table[name] for name in _select_names(table.columns, columns)), dropped_names
        )
    if not hasattr(table, "__arrow_c_stream__"):
        raise UsageError(
            f"A {type(table).__name__} is not a table; give a DataFrame, an Arrow table, an array or a path."
        )
    try:
        exported = table if isinstance(table, pa.Table) else pa.table(table)
    except pa.ArrowException as error:
        raise InputError(
            f"The {type(table).__name__} is not an Arrow table ({error}); convert it."
        ) from error
    return exported.select(_select_names(exported.column_names, columns))


def _select_names(available_names: list[str], columns: Sequence[str] | None) -> list[str]:
    require_column_count(len(available_names), _TABLE_NAME)
    require_unique_names(available_names)
    available = set(available_names)
    return available_names if columns is None else [name for name in columns if name in available]


def _build_placeholder(row_count: int) -> pa.Array:
    """Return a nested column, which `Normalizer` leaves out and reports."""
    return pa.nulls(row_count, pa.struct([]))


def _append_index(table: pa.Table, frame: pd.DataFrame, kept_names: Collection[str]) -> pa.Table:
    """Append the named index levels of `frame`, and record them and its dtypes as pandas does in Parquet."""
    index = frame.index
    names = [name for name in index.names if name is not None and str(name) not in table.schema.names]
    for name in names:
        level = index.get_level_values(name).to_series()
        column = (
            convert_series(level, str(name)) if str(name) in kept_names else _build_placeholder(len(index))
        )
        table = table.append_column(str(name), column)
    columns = [{"field_name": str(name), "numpy_type": str(dtype)} for name, dtype in frame.dtypes.items()]
    document = {"index_columns": list(map(str, names)), "columns": columns}
    return table.replace_schema_metadata({"pandas": json.dumps(document)})


def _replace_polars_types(frame: pl.DataFrame, dropped_names: Collection[str]) -> pl.DataFrame:
    """Arrow has no 128-bit integers, and would receive Python objects as their addresses."""
    for name, data_type in frame.schema.items():
        if data_type == pl.Object and name not in dropped_names:
            raise InputError(f"The column {name!r} holds Python objects; give it one type, or drop it.")
        if data_type in (pl.Int128, pl.UInt128):
            frame = frame.with_columns(frame[name].cast(pl.Decimal(38, 0)))
    return frame
