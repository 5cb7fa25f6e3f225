"""Opens a file of any format version."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.rdz.arrays import is_ordered_dictionary
from reduce_cli.rdz.common.block import BlockReader
from reduce_cli.rdz.common.framing import CHECKSUM_BYTES, HEADER_OFFSET, Frame, FramedFile, is_rdz
from reduce_cli.rdz.layout import Layout, LayoutBuilder
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v2 import FORMAT_2, VERSION
lazy from reduce_cli.rdz.v1 import FORMAT_1


class Reader:
    """Reads a seekable `file`. Its checksum, header and framing are verified on opening.

    Attributes:
        version: The format version.
        checksum: The SHA-256 of the whole file, in hexadecimal.
        schema: The columns.
        embedded_metadata: The JSON object that the writer was given.
        row_count: The rows of all blocks.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = FramedFile(file)
        file.seek(0)
        self.version = self._parse_version(file.read(HEADER_OFFSET))
        self._format = FORMAT_1 if self.version == 1 else FORMAT_2
        self.checksum = self._file.verify_checksum()
        header = self._format.read_header(self._file)
        self.schema, self.embedded_metadata = header.schema, header.embedded_metadata
        self._frames = list(
            self._file.iter_frames(header.end_offset, self.schema, self._format.has_last_length)
        )
        self.row_count = sum(frame.row_count for frame in self._frames)

    def iter_tables(self) -> Iterator[pa.Table]:
        """Yield the rows, in tables of bounded size."""
        last_block = None
        if len(self._frames) > 1 and any(map(is_ordered_dictionary, self.schema.types)):
            last_block = self._open_block(self._frames[-1])  # it lists the ordered categories of all blocks
        for frame in self._frames:
            block = self._open_block(frame)
            if last_block is not None:
                block.adopt_categories(last_block)
            yield from block.iter_tables()
            del block  # before the next one is read

    def compute_layout(self) -> Layout:
        """Compute the bytes of each column. This decodes, and so validates, every block."""
        builder = LayoutBuilder(self.schema)
        for frame in self._frames:
            builder.add_block(frame.row_count, self._open_block(frame).compute_costs())
        return builder.build_layout(self._file.end + CHECKSUM_BYTES)

    def _open_block(self, frame: Frame) -> BlockReader:
        data = self._file.read_range(frame.offset, frame.byte_count)
        return BlockReader(data, self.schema, frame.row_count, self._format)

    def _parse_version(self, prefix: bytes) -> int:
        if not is_rdz(prefix):
            raise InputError(
                "The input is not an .rdz file; give one that `reduce encode` or `reduce all` wrote."
            )
        require_valid(self._file.end > HEADER_OFFSET, "it is truncated")
        version = prefix[-1]
        if version > VERSION:
            raise InputError(
                f"The .rdz file has format version {version}, newer than the version {VERSION} "
                "that this program reads; upgrade reduce-tables."
            )
        require_valid(version, "there is no format version 0")
        return version
