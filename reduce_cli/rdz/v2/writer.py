"""Writes a file."""

import sys
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import pyarrow as pa

from reduce_cli.errors import InputError, UsageError
from reduce_cli.rdz.common.framing import CHECKSUM_BYTES, SIGNATURE, encode_varint
from reduce_cli.rdz.layout import Layout, LayoutBuilder
from reduce_cli.rdz.limits import MAX_ROWS
from reduce_cli.rdz.two_point import TwoPointCodebook
from reduce_cli.rdz.v2 import CODECS, VERSION
from reduce_cli.rdz.v2.block_encoder import BlockEncoder
from reduce_cli.rdz.v2.dictionaries import supports_bins
from reduce_cli.rdz.v2.header import encode_header
from reduce_cli.rdz.v2.splitting import split_blocks

CODEC_NAMES = ("auto", *(codec.name for codec in CODECS))


def write_tables(
    tables: Iterable[pa.Table],
    schema: pa.Schema,
    sink: BinaryIO,
    *,
    metadata: Mapping[str, Any] = frozendict(),
    codec: str = "auto",
    keep_order: bool = True,
    seed: int = 0,
    memory_limit: int = sys.maxsize,
    job_count: int = 1,
    codebooks: Mapping[str, TwoPointCodebook] = frozendict(),
) -> Layout:
    """Write `tables` as one file of format 2, block by block.

    Args:
        tables: The rows. The output does not depend on how they are divided or chunked.
        schema: The columns of every table.
        sink: Receives the bytes. It need not be seekable.
        metadata: A JSON object to embed.
        codec: "auto" chooses for each block; "huffman", "packed" and "context" name a codec.
        keep_order: If false, each block is stored as a set, and its rows decode in a shuffled order.
        seed: Of that shuffle and of the choice between two points, below 2**64.
        memory_limit: Blocks are small enough to encode in this many bytes.
        job_count: The threads that fit models. The output does not depend on it.
        codebooks: The two-point bins of columns, by name. The file stores the bin of each point, and decodes
            as `expand_table` does. Without codebooks, coding is lossless.
    """
    if codec not in CODEC_NAMES:
        raise UsageError(f"--codec cannot be {codec!r}; use auto or huffman.")
    for field in schema:
        if field.name in codebooks and not supports_bins(field.type):
            raise ValueError(f"Column {field.name!r} has type {field.type}, which cannot have a codebook.")
    checksum = byte_count = 0

    def write_bytes(data: bytes) -> None:
        nonlocal checksum, byte_count
        sink.write(data)
        checksum, byte_count = zlib.crc32(data, checksum), byte_count + len(data)

    write_bytes(SIGNATURE + bytes([VERSION]) + encode_header(schema, metadata))
    layout, encoder = LayoutBuilder(schema), BlockEncoder(codec, keep_order, seed, job_count, codebooks)
    for table, is_last in split_blocks(tables, schema, memory_limit):
        row_count = table.num_rows
        if layout.row_count + row_count > MAX_ROWS:
            raise InputError(f"The table has over {MAX_ROWS:,} rows; split it into several files.")
        data, costs = encoder.encode_block(table)
        layout.add_block(row_count, costs)
        write_bytes(
            encode_varint(2 * row_count + (not is_last)) + (b"" if is_last else encode_varint(len(data)))
        )
        write_bytes(data)
        del table, data  # or they stay in memory while the next block is read
    if not layout.row_count:
        write_bytes(encode_varint(0))
    write_bytes(checksum.to_bytes(CHECKSUM_BYTES, "little"))
    return layout.build_layout(byte_count)
