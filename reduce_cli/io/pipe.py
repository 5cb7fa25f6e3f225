"""The stream between stages.

A bare Arrow stream accepts truncation between batches and a flipped bit, so Arrow data travels in frames:
a kind, a length and a checksum of those; then the payload and its checksum. Each checksum continues the
previous one, so a lost frame is detected too. The frames are: metadata, rows, reference rows (optional),
codebooks (optional), end.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.io.arrays import build_integer_array, convert_to_numpy
from reduce_cli.io.checks import require_column_count
from reduce_cli.io.dictionaries import compact_source
from reduce_cli.io.formats import PIPE_MAGIC
from reduce_cli.io.inputs import Input
from reduce_cli.io.metadata import parse_json_object, parse_metadata, serialize_metadata
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Spool, deserialize_table, serialize_table
lazy from reduce_cli import rdz

_METADATA, _ROWS, _REFERENCE_ROWS, _CODEBOOK, _END = b"H", b"R", b"C", b"B", b"E"
_METADATA_KEY = "history"  # fixed by the streams that 0.3.1 stored
_FRAME_HEADER = struct.Struct("<cQ")
_CHECKSUM = struct.Struct("<I")
_MAX_READ_BYTES = 16 << 20  # so that a false length cannot allocate more than the stream holds
_CORRUPT_MESSAGE = "The stream from the previous stage is corrupt; run the pipeline again."


def write_stream(source: Source, file: BinaryIO) -> None:
    """Write `source` to `file`, with its metadata, reference rows and codebooks."""
    file.write(PIPE_MAGIC)
    checksum = 0
    for kind, payload in _iter_frames(source):
        for part in (_FRAME_HEADER.pack(kind, len(payload)), payload):
            checksum = zlib.crc32(part, checksum)
            file.write(part)
            file.write(_CHECKSUM.pack(checksum))


def read_stream(stream: BinaryIO | Input, spool: Spool | None = None) -> Source:
    """Read and validate all of `stream` into `spool`, so that a truncated one is never a short table."""
    reader, spool = _FrameReader(stream), spool or Spool()
    document = parse_json_object(reader.payload).get(_METADATA_KEY)
    reader.read_frame()
    try:
        source, reference_rows = reader.read_source(_ROWS, spool), reader.read_source(_REFERENCE_ROWS, spool)
        codebooks = frozendict(reader.iter_codebooks())
    except (pa.ArrowInvalid, KeyError, ValueError) as error:
        raise InputError(_CORRUPT_MESSAGE) from error
    if source is None or reader.kind != _END or not isinstance(document, dict | None):
        raise InputError(_CORRUPT_MESSAGE)
    if stream.read(1):
        raise InputError("More data follows the end of the stream; give each stage one input.")
    return replace(
        source,
        reading={"format": "pipe"},
        metadata=None if document is None else parse_metadata(document),
        reference_rows=reference_rows,
        codebooks=codebooks,
    )


def _iter_frames(source: Source) -> Iterator[tuple[bytes, bytes | pa.Buffer]]:
    document = b"null" if source.metadata is None else serialize_metadata(source.metadata)
    yield _METADATA, b'{"%b":%b}' % (_METADATA_KEY.encode(), document)
    for kind, part in ((_ROWS, source), (_REFERENCE_ROWS, source.reference_rows)):
        if part is not None:
            schema, tables = compact_source(part)
            # An empty table comes first, to carry the schema.
            yield kind, serialize_table(pa.Table.from_batches([], schema))
            yield from ((kind, serialize_table(table)) for table in tables)
    for name, codebook in source.codebooks.items():
        columns = {"low": codebook.low, "high": codebook.high}
        if codebook.high_sixteenths is not None:
            columns["high_sixteenths"] = build_integer_array(codebook.high_sixteenths)
        table = pa.Table.from_arrays(list(columns.values()), list(columns), metadata={"column": name})
        yield _CODEBOOK, serialize_table(table)
    yield _END, b""


class _FrameReader:
    """Holds the current frame in `kind` and `payload`."""

    def __init__(self, stream: BinaryIO | Input) -> None:
        self._stream = stream
        self._checksum = 0
        self._read_exactly(len(PIPE_MAGIC))
        self.read_frame()

    def read_frame(self) -> None:
        self.kind, size = _FRAME_HEADER.unpack(self._read_checksummed(_FRAME_HEADER.size))
        self.payload = self._read_checksummed(size)

    def read_source(self, kind: bytes, spool: Spool) -> Source | None:
        if self.kind != kind:
            return None
        schema = deserialize_table(self.payload).schema
        require_column_count(len(schema), "The stream")
        return Source.from_tables(schema, self._iter_tables(kind, schema), spool)

    def iter_codebooks(self) -> Iterator[tuple[str, rdz.TwoPointCodebook]]:
        for table in self._iter_tables(_CODEBOOK):
            low, high, *optional = (column.combine_chunks() for column in table.columns)
            high_sixteenths = convert_to_numpy(optional[0]).astype(np.uint8) if optional else None
            name = (table.schema.metadata or {})[b"column"].decode()
            yield name, rdz.TwoPointCodebook(low, high, high_sixteenths)

    def _iter_tables(self, kind: bytes, schema: pa.Schema | None = None) -> Iterator[pa.Table]:
        while self.kind == kind:
            table = deserialize_table(self.payload)
            table.validate(full=True)
            if schema is not None and table.schema.types != schema.types:
                raise InputError(_CORRUPT_MESSAGE)
            yield table
            self.read_frame()

    def _read_exactly(self, size: int) -> bytes:
        parts = []
        while size:
            if not (part := self._stream.read(min(size, _MAX_READ_BYTES))):
                raise InputError("The stream is truncated; see why the previous stage stopped.")
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def _read_checksummed(self, size: int) -> bytes:
        data = self._read_exactly(size)
        self._checksum = zlib.crc32(data, self._checksum)
        if self._read_exactly(_CHECKSUM.size) != _CHECKSUM.pack(self._checksum):
            raise InputError(_CORRUPT_MESSAGE)
        return data
