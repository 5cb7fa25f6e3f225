"""Typed input (Parquet, Delta, tables in memory) in the column types that every later stage supports."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.errors import InputError
from reduce_cli.io import pandas_types
from reduce_cli.io.arrays import build_null_scalar, build_string_array
from reduce_cli.io.checks import require_column_count, require_unique_names
from reduce_cli.io.dictionaries import encode_sorted
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.schema import get_value_type, is_text_type
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Chunk, Columns
from reduce_cli.io.text import format_as_text

# Polars lays text out as views, which Arrow can neither sort nor take from.
_REPLACED_TYPES = frozendict({
    "string_view": pa.large_string(),
    "binary_view": pa.large_binary(),
    "extension<arrow.bool8>": pa.bool_(),
})  # fmt: skip
_SUPPORTED_EXTENSIONS = ("arrow.uuid", "arrow.json")


@dataclass(frozen=True)
class Normalizer:
    """Converts tables of `stored_schema` to `schema`."""

    stored_schema: pa.Schema
    schema: pa.Schema
    missing_values: tuple[str, ...] = ()

    @classmethod
    def from_schema(
        cls,
        stored_schema: pa.Schema,
        options: ReadOptions,
        input_name: str,
        categorical_types: Mapping[str, pa.DataType] = frozendict(),
    ) -> Normalizer:
        """Choose the columns and types under `options`. Raise InputError for an unusable column.

        `categorical_types` has the dictionary types of columns that are stored as plain values.
        """
        require_column_count(len(stored_schema), input_name)
        require_unique_names(stored_schema.names)
        unused_index = set(_get_pandas_index(stored_schema)) - set(options.keep)
        types = {
            field.name: pandas_types.find_plain_type(field)
            or _normalize_type(categorical_types.get(field.name, field.type))
            for field in stored_schema
            if field.name not in unused_index
        }
        nested = {name for name, data_type in types.items() if pa.types.is_nested(get_value_type(data_type))}
        if refused := sorted(nested - set(options.drop)):
            raise InputError(
                f"Nested columns (lists, structs or maps) cannot be read: {', '.join(map(repr, refused))}; "
                "flatten them, or leave each out with --drop."
            )
        schema = pa.schema(item for item in types.items() if item[0] not in nested)
        return cls(stored_schema, _apply_text_option(schema, options.text), options.missing)

    def convert_table(self, table: pa.Table, columns: Columns = None) -> pa.Table:
        """Select `columns` of `schema`, or all of them, from `table` and convert them."""
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        if not len(schema):
            return table.select([])
        return pa.Table.from_arrays([self._convert_column(table[f.name], f) for f in schema], schema=schema)

    def convert_source(self, source: Source) -> Source:
        """Apply `convert_table` to each partition of `source` when it is read."""
        return source.wrap_chunks(lambda chunk: _NormalizedChunk(chunk, self), self.schema)

    def describe_omitted_columns(self) -> dict[str, Any]:
        """Return the keys of the report's `reading` that say which columns are left out."""
        kept_names = set(self.schema.names)
        left_out = [name for name in self.stored_schema.names if name not in kept_names]
        notes = [
            f"{name!r} is a pandas index, and is left out; --keep {name!r} carries it."
            for name in _get_pandas_index(self.stored_schema)
            if name in left_out and not name.startswith("__index_level_")
        ]
        return {"columns_left_out": left_out, "notes": notes}

    def _convert_column(self, column: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
        stored_field = self.stored_schema.field(field.name)
        if pandas_types.find_plain_type(stored_field):
            column = pandas_types.convert_stored_column(column, stored_field)
        elif pa.types.is_run_end_encoded(column.type):
            column = pc.run_end_decode(column)
        elif isinstance(column.type, pa.BaseExtensionType) and column.type not in (field.type, pa.uuid()):
            column = column.cast(column.type.storage_type)
        if column.type != field.type:
            column = _cast_stored_column(column, field)
        return _mask_values(column, self.missing_values) if self.missing_values else column


def convert_text_columns(source: Source, text_names: Collection[str]) -> Source:
    """Convert the columns `text_names` of `source`, and of its reference rows, to text."""
    schema = _apply_text_option(source.schema, text_names)
    if schema.equals(source.schema):
        return source
    return replace(
        Normalizer(source.schema, schema).convert_source(source),
        reference_rows=source.reference_rows and convert_text_columns(source.reference_rows, text_names),
        codebooks=frozendict(
            {name: book for name, book in source.codebooks.items() if name not in text_names}
        ),
    )


def get_pandas_metadata(schema: pa.Schema) -> dict[str, Any]:
    """Return what pandas recorded in `schema`, or an empty dictionary."""
    with suppress(TypeError, KeyError, ValueError):
        return dict(json.loads(schema.metadata[b"pandas"]))
    return {}


@dataclass(frozen=True)
class _NormalizedChunk:
    chunk: Chunk
    normalizer: Normalizer

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns) -> pa.Table:
        names = self.normalizer.schema.names if columns is None else columns
        return self.normalizer.convert_table(self.chunk.read_table(names), columns)


def _normalize_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(data_type):
        is_signed = pa.types.is_signed_integer(data_type.index_type)  # pandas takes no other indices
        index_type = data_type.index_type if is_signed else pa.int32()
        return pa.dictionary(index_type, _normalize_type(data_type.value_type), data_type.ordered)
    if pa.types.is_run_end_encoded(data_type):
        return _normalize_type(data_type.value_type)
    if replacement := _REPLACED_TYPES.get(str(data_type)):
        return replacement
    if isinstance(data_type, pa.BaseExtensionType) and data_type.extension_name not in _SUPPORTED_EXTENSIONS:
        return _normalize_type(data_type.storage_type)
    return data_type


def _apply_text_option(schema: pa.Schema, text_names: Collection[str]) -> pa.Schema:
    return pa.schema(
        field.with_type(pa.string()) if field.name in text_names and not is_text_type(field.type) else field
        for field in schema
    )


def _cast_stored_column(column: pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    try:
        if field.type == pa.string():
            return format_as_text(column).cast(field.type)
        if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(column.type):
            column = encode_sorted(column)
        return column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"The column {field.name!r} cannot be read as {field.type} ({error}); convert it, or drop it."
        ) from error


def _mask_values(column: pa.ChunkedArray, spellings: tuple[str, ...]) -> pa.ChunkedArray:
    """Replace by null each value that one of `spellings` denotes in the type of `column`."""
    for spelling in spellings:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # no value of this type is spelled so
            value_set = build_string_array([spelling]).cast(get_value_type(column.type))
            column = pc.if_else(pc.is_in(column, value_set=value_set), build_null_scalar(column.type), column)
    return column


def _get_pandas_index(schema: pa.Schema) -> list[str]:
    index_columns = get_pandas_metadata(schema).get("index_columns")
    return (
        [name for name in index_columns if isinstance(name, str)] if isinstance(index_columns, list) else []
    )
