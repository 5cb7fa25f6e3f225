"""Splits a stream of tables into blocks, at row indices that do not depend on how it was chunked."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.rdz.arrays import compute_value_lengths, get_byte_width
from reduce_cli.rdz.common.framing import compute_fixed_row_bytes
from reduce_cli.rdz.limits import MAX_BLOCK_BYTES, MAX_BLOCK_ROWS

# Peak bytes of memory while a block is encoded, for each byte of its decoded size and for each of its rows.
# They hold for the worst case, in which all values differ.
_MEMORY_PER_BLOCK_BYTE = 7
_MEMORY_PER_ROW = 96


def split_blocks(
    tables: Iterable[pa.Table], schema: pa.Schema, memory_limit: int
) -> Iterator[tuple[pa.Table, bool]]:
    """Yield each block of `tables` and whether it is the last. `memory_limit` is for encoding one."""
    fixed_bytes = compute_fixed_row_bytes(schema)
    text_indices = [
        index for index, arrow_type in enumerate(schema.types) if get_byte_width(arrow_type) is None
    ]
    row_memory = fixed_bytes * _MEMORY_PER_BLOCK_BYTE + _MEMORY_PER_ROW
    max_row_count = min(MAX_BLOCK_ROWS, max(memory_limit // row_memory, 1))
    max_bytes = min(MAX_BLOCK_BYTES, memory_limit // _MEMORY_PER_BLOCK_BYTE)
    pending: list[pa.RecordBatch] = []
    row_count = byte_count = 0
    for batch in _iter_batches(tables, schema):
        text_lengths = (compute_value_lengths(batch.column(index)) for index in text_indices)
        row_bytes = sum(text_lengths, np.full(batch.num_rows, fixed_bytes))
        while len(row_bytes):
            if row_bytes[0] > MAX_BLOCK_BYTES:
                raise InputError(f"A row takes over {MAX_BLOCK_BYTES:,} bytes; drop its largest column.")
            ends = byte_count + np.cumsum(row_bytes[: max_row_count - row_count])
            if taken_count := max(int(np.searchsorted(ends, max_bytes, "right")), not pending):
                pending.append(batch.slice(0, taken_count))
                row_count, byte_count = row_count + taken_count, int(ends[taken_count - 1])
                batch, row_bytes = batch.slice(taken_count), row_bytes[taken_count:]
            else:
                yield pa.Table.from_batches(pending), False
                pending, row_count, byte_count = [], 0, 0
    if pending:
        yield pa.Table.from_batches(pending), True


def _iter_batches(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for table in tables:
        if table.schema.names != schema.names or table.schema.types != schema.types:
            raise InputError(
                "The table's columns change part of the way through; give every part the same ones."
            )
        if len(schema):
            yield from pa.Table.from_arrays(table.columns, schema=schema).to_batches()
