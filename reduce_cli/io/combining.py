"""One table from the sources of several files."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from reduce_cli.io.arrays import build_null_scalar, build_string_scalar
from reduce_cli.io.directories import DataFile
from reduce_cli.io.schema import cast_source, unify_sources
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Chunk, Columns

_INT64_LITERAL = re.compile("0|-?[1-9][0-9]{0,17}")


def concatenate_sources(
    sources: Sequence[Source], names: Sequence[str], dropped_names: Collection[str]
) -> Source:
    """Join the rows of `sources`, called `names`, in their common schema.

    A column in `dropped_names` is left out if the sources disagree on it. The metadata of one file does not
    describe several, so only a single source keeps it.
    """
    if len(sources) == 1:
        return sources[0]
    unused = [name for name in dropped_names if len({_find_type(source, name) for source in sources}) > 1]
    if unused:
        sources = [
            source.select_columns(n for n in source.schema.names if n not in unused) for source in sources
        ]
    schema = unify_sources(sources, names)
    parts = [cast_source(source, schema, name) for source, name in zip(sources, names, strict=True)]
    joined = Source.from_sources(schema, parts)
    reading = merge_readings([source.reading for source in sources], unused)
    return replace(joined, bytes_in=sum(source.bytes_in or 0 for source in sources), reading=reading)


def merge_readings(readings: Sequence[Mapping[str, Any]], unused_names: Sequence[str] = ()) -> dict[str, Any]:
    """Keep the keys on which all `readings` agree, and accumulate files, notes and columns left out."""
    merged = {key: value for key, value in readings[0].items() if all(r.get(key) == value for r in readings)}
    left_out = [name for reading in readings for name in reading.get("columns_left_out", ())]
    return merged | {
        "format": merged.get("format", "mixed"),
        "files": sum(reading.get("files", 1) for reading in readings),
        "columns_left_out": list(dict.fromkeys([*left_out, *unused_names])),
        "notes": list(dict.fromkeys(note for reading in readings for note in reading.get("notes", ()))),
    }


def add_partition_columns(sources: Sequence[Source], files: Sequence[DataFile]) -> list[Source]:
    """Append to each of `sources` the partition values of its file in `files` that it does not store."""
    types = {}
    for name in dict.fromkeys(name for file in files for name in file.partition_values):
        values = [value for file in files if (value := file.partition_values.get(name)) is not None]
        types[name] = pa.int64() if all(map(_INT64_LITERAL.fullmatch, values)) else pa.string()
    return [
        _add_constants(source, types, file) if types else source
        for source, file in zip(sources, files, strict=True)
    ]


@dataclass(frozen=True)
class _ExtendedChunk:
    chunk: Chunk
    schema: pa.Schema
    constants: Mapping[str, str | None]

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns) -> pa.Table:
        names = self.schema.names if columns is None else columns
        table = self.chunk.read_table([name for name in names if name not in self.constants])
        arrays = [self._repeat_constant(name) if name in self.constants else table[name] for name in names]
        return pa.Table.from_arrays(arrays, names) if names else table

    def _repeat_constant(self, name: str) -> pa.Array:
        value = self.constants[name]
        scalar = build_null_scalar(pa.string()) if value is None else build_string_scalar(value)
        return pa.repeat(scalar, self.row_count).cast(self.schema.field(name).type)


def _add_constants(source: Source, types: Mapping[str, pa.DataType], file: DataFile) -> Source:
    constants = {name: file.partition_values.get(name) for name in types if _find_type(source, name) is None}
    schema = pa.schema([*source.schema, *(pa.field(name, types[name]) for name in constants)])
    return source.wrap_chunks(lambda chunk: _ExtendedChunk(chunk, schema, constants), schema)


def _find_type(source: Source, name: str) -> pa.DataType | None:
    index = source.schema.get_field_index(name)
    return None if index < 0 else source.schema.field(index).type
