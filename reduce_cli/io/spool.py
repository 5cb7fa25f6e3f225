"""Storage for rows that are read more than once: in memory up to a limit, then in a temporary file."""

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
lazy import tempfile

import pyarrow as pa

from reduce_cli.errors import ReduceError

CHUNK_BYTES = 32 << 20  # amortizes per-chunk overhead, while a few copies still fit a small --memory
MEMORY_BYTES = 128 << 20  # most tables fit, and so never touch the disk
_MIN_BATCH_ROW_COUNT = 1000  # below this, per-batch overhead outweighs one copy
_LONG_TEXT_BYTES = 256  # per value; above this, hashing costs less than writing
# Long text counts this many times against both limits. Arrow's text builders grow by doubling, and its
# allocator retains the large blocks that they free.
_LONG_TEXT_SIZE_FACTOR = 4
_VARIABLE_LENGTH_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())

type Columns = Sequence[str] | None  # None selects every column


class Chunk(Protocol):
    """A picklable handle to consecutive rows that fit in memory."""

    @property
    def row_count(self) -> int: ...

    def read_table(self, columns: Columns) -> pa.Table:
        """Load `columns` of the rows."""


@dataclass(frozen=True)
class MemoryChunk:
    table: pa.Table

    @property
    def row_count(self) -> int:
        return self.table.num_rows

    def read_table(self, columns: Columns) -> pa.Table:
        return self.table if columns is None else self.table.select(columns)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling a slice would copy the whole of its parent table.
        return _load_chunk, (serialize_table(self.table),)


def _load_chunk(data: pa.Buffer | bytes) -> MemoryChunk:
    return MemoryChunk(deserialize_table(data))


class _SpoolFile:
    """An anonymous temporary file, which not even SIGKILL leaves behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as its chunks
        weakref.finalize(self, self._file.close)

    def append_table(self, table: pa.Table) -> _FileChunk:
        encoded_table, encoded_names = _encode_long_text(table)
        data, offset = memoryview(serialize_table(encoded_table)), self._file.tell()
        written_bytes = 0
        try:
            while written_bytes < len(data):
                written_bytes += self._file.write(data[written_bytes:])
        except OSError as error:
            raise ReduceError(
                f"Cannot write a temporary file in {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to a directory with more free space."
            ) from error
        return _FileChunk(self, offset, len(data), table.num_rows, encoded_names)

    def read_bytes(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)


@dataclass(frozen=True)
class _FileChunk:
    file: _SpoolFile
    offset: int
    size: int
    row_count: int
    encoded_names: frozenset[str]  # the columns that are stored as dictionaries

    def read_table(self, columns: Columns) -> pa.Table:
        table = _load_chunk(self.file.read_bytes(self.offset, self.size)).read_table(columns)
        for index, field in enumerate(table.schema if self.encoded_names else ()):
            if field.name in self.encoded_names:
                value_type = field.type.value_type
                table = table.set_column(index, field.with_type(value_type), table[index].cast(value_type))
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        # No other process can open the file, so the rows themselves are pickled.
        return MemoryChunk(self.read_table(None)).__reduce__()


def _encode_long_text(table: pa.Table) -> tuple[pa.Table, frozenset[str]]:
    """Store repeated long text once: the temporary directory may itself be in memory."""
    encoded_names = _find_long_text(table)
    for index, field in enumerate(table.schema):
        if field.name in encoded_names:
            table = table.set_column(
                index,
                field.with_type(pa.dictionary(pa.int32(), field.type)),
                table[index].dictionary_encode().combine_chunks(),
            )
    return table, encoded_names


def _find_long_text(table: pa.Table) -> frozenset[str]:
    return frozenset(
        field.name
        for index, field in enumerate(table.schema)
        if field.type in _VARIABLE_LENGTH_TYPES and table[index].nbytes > _LONG_TEXT_BYTES * table.num_rows
    )


def _get_size_factor(table: pa.Table) -> int:
    return _LONG_TEXT_SIZE_FACTOR if _find_long_text(table) else 1


class Spool:
    """Stores tables as chunks. The first `memory_bytes`, at most MEMORY_BYTES, stay in memory."""

    def __init__(self, memory_bytes: int = MEMORY_BYTES) -> None:
        self._free_bytes = min(memory_bytes, MEMORY_BYTES)
        self._file: _SpoolFile | None = None

    def store_tables(self, tables: Iterable[pa.Table]) -> list[Chunk]:
        """Consume `tables`, which share a schema, and return their rows in order."""
        return [self._store_table(table) for table in rechunk_tables(tables)]

    def _store_table(self, table: pa.Table) -> Chunk:
        self._free_bytes -= table.nbytes * _get_size_factor(table)
        if self._free_bytes >= 0:
            return MemoryChunk(table)
        self._file = self._file or _SpoolFile()
        return self._file.append_table(table)


def rechunk_tables(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yield the rows of `tables` in tables of about CHUNK_BYTES, by concatenating and slicing."""
    pending: list[pa.Table] = []
    pending_bytes = 0
    for table in tables:
        table_bytes = table.nbytes * _get_size_factor(table)
        step = max(1, table.num_rows // max(1, table_bytes // CHUNK_BYTES))
        for start in range(0, table.num_rows, step):
            row_count = min(step, table.num_rows - start)
            pending.append(table.slice(start, row_count))
            pending_bytes += table_bytes * row_count // table.num_rows
            if pending_bytes >= CHUNK_BYTES // 2:
                yield concatenate_tables(pending)
                pending, pending_bytes = [], 0
    if pending:
        yield concatenate_tables(pending)


def concatenate_tables(tables: Sequence[pa.Table]) -> pa.Table:
    table = tables[0] if len(tables) == 1 else pa.concat_tables(tables)
    is_fragmented = len(tables) > 1 and table.num_rows < len(tables) * _MIN_BATCH_ROW_COUNT
    return (
        table.combine_chunks()
        if is_fragmented and not any(map(pa.types.is_dictionary, table.schema.types))
        else table
    )


def serialize_table(table: pa.Table) -> pa.Buffer:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return stream.getvalue()


def deserialize_table(data: pa.Buffer | bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
