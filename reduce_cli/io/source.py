"""A table of any size, as partitions that can be read repeatedly."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from reduce_cli.io.spool import Chunk, Columns, MemoryChunk, Spool, concatenate_tables, rechunk_tables
from reduce_cli.metadata import RunMetadata
lazy from reduce_cli import rdz


@dataclass(frozen=True)
class Partition:
    """Consecutive rows that fit in memory. It can be pickled and read in another process."""

    start_index: int  # of the first row in the whole table
    chunk: Chunk

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns = None) -> pa.Table:
        """Load `columns`, or every column for None."""
        return self.chunk.read_table(None if columns is None else list(columns))


@dataclass(frozen=True)
class _MappedChunk:
    chunk: Chunk
    function: Callable[[pa.Table], pa.Table]

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns) -> pa.Table:
        return MemoryChunk(self.function(self.chunk.read_table(None))).read_table(columns)


@dataclass(frozen=True)
class _ProjectedChunk:
    chunk: Chunk
    columns: tuple[str, ...]

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns) -> pa.Table:
        return self.chunk.read_table(list(self.columns) if columns is None else columns)


@dataclass(frozen=True)
class Source:
    """A partitioned table, and what travels with it. A `columns` argument of None selects every column."""

    schema: pa.Schema
    partitions: tuple[Partition, ...]
    bytes_in: int | None = None  # as stored
    reading: dict[str, Any] = field(default_factory=dict)  # how the input was parsed, for the report
    metadata: RunMetadata | None = None  # of the earlier stages
    reference_rows: Source | None = None  # unquantized rows for evaluation; only a pipe carries them
    # By column, the pairs of reconstruction values that the encoder stores as one code; also pipe only
    codebooks: Mapping[str, rdz.TwoPointCodebook] = frozendict()

    @classmethod
    def from_chunks(cls, schema: pa.Schema, chunks: Iterable[Chunk]) -> Source:
        """Make each non-empty chunk of `chunks`, which all have `schema`, a partition."""
        non_empty = [chunk for chunk in chunks if chunk.row_count]
        start_indices = accumulate((chunk.row_count for chunk in non_empty), initial=0)
        return cls(schema, tuple(map(Partition, start_indices, non_empty, strict=False)))

    @classmethod
    def from_table(
        cls, table: pa.Table, metadata: RunMetadata | None = None, reference_rows: Source | None = None
    ) -> Source:
        """Partition `table` without copying it. `metadata` and `reference_rows` set those fields."""
        source = cls.from_chunks(table.schema, map(MemoryChunk, rechunk_tables([table])))
        return replace(source, metadata=metadata, reference_rows=reference_rows)

    @classmethod
    def from_tables(cls, schema: pa.Schema, tables: Iterable[pa.Table], spool: Spool | None = None) -> Source:
        """Consume `tables`, which all have `schema`, into `spool` or a new one: in memory, or on disk."""
        return cls.from_chunks(schema, (spool or Spool()).store_tables(tables))

    @classmethod
    def from_sources(cls, schema: pa.Schema, sources: Iterable[Source]) -> Source:
        """Join the partitions of `sources`, which all have `schema`, without reading them."""
        return cls.from_chunks(schema, (part.chunk for source in sources for part in source.partitions))

    @property
    def row_count(self) -> int:
        return sum(partition.row_count for partition in self.partitions)

    def iter_tables(self, columns: Columns = None) -> Iterator[pa.Table]:
        """Yield `columns` of each partition in order, while a thread prefetches the next."""
        if len(self.partitions) < 2:
            yield from (partition.read_table(columns) for partition in self.partitions)
            return
        with ThreadPoolExecutor(1, "prefetch") as executor:
            future = executor.submit(self.partitions[0].read_table, columns)
            for partition in self.partitions[1:]:
                table = future.result()
                future = executor.submit(partition.read_table, columns)
                yield table
            yield future.result()

    def read_table(self, columns: Columns = None) -> pa.Table:
        """Load `columns` of all rows."""
        if not self.partitions:
            return MemoryChunk(pa.Table.from_batches([], self.schema)).read_table(columns)
        return concatenate_tables([partition.read_table(columns) for partition in self.partitions])

    def read_head(self, row_count: int, columns: Columns = None) -> pa.Table:
        """Load `columns` of the first `row_count` rows."""
        partitions = tuple(partition for partition in self.partitions if partition.start_index < row_count)
        return replace(self, partitions=partitions).read_table(columns)[:row_count]

    def map_tables(self, function: Callable[[pa.Table], pa.Table], schema: pa.Schema | None = None) -> Source:
        """Apply `function`, which keeps every row, to each partition when it is read.

        `schema` is that of its result; by default, that which it gives for an empty table.
        """
        if schema is None:
            schema = function(self.schema.empty_table()).schema
        return self.wrap_chunks(lambda chunk: _MappedChunk(chunk, function), schema)

    def select_columns(self, names: Iterable[str]) -> Source:
        """Keep the columns `names`, in that order. The others are never read."""
        columns = tuple(names)
        schema = pa.schema(map(self.schema.field, columns))
        return self.wrap_chunks(lambda chunk: _ProjectedChunk(chunk, columns), schema)

    def wrap_chunks(self, wrap_chunk: Callable[[Chunk], Chunk], schema: pa.Schema) -> Source:
        """Replace each chunk by `wrap_chunk(chunk)`, which has `schema` and the same rows."""
        partitions = tuple(
            replace(partition, chunk=wrap_chunk(partition.chunk)) for partition in self.partitions
        )
        names = set(schema.names)
        codebooks = frozendict({name: codebook for name, codebook in self.codebooks.items() if name in names})
        return replace(self, schema=schema, partitions=partitions, codebooks=codebooks)
