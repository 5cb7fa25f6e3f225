"""The byte level of a file: signature, variable-length integers, block frames and checksum."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from reduce_cli.rdz.arrays import get_byte_width
from reduce_cli.rdz.limits import (
    MAX_BLOCK_BYTES,
    MAX_BLOCK_ROWS,
    MAX_ROWS,
    MAX_STORED_BYTES,
    build_corruption_error,
    require_valid,
)

SIGNATURE = b"\x89RZ"
HEADER_OFFSET = len(SIGNATURE) + 1  # after the version
CHECKSUM_BYTES = 4
_MAX_VARINT_BYTES = 8
_READ_BYTES = 2**20


def is_rdz(prefix: bytes) -> bool:
    """Test whether a file that starts with `prefix` is an .rdz file."""
    return prefix.startswith(SIGNATURE)


def encode_varint(value: int) -> bytes:
    """Encode `value` in groups of 7 bits, lowest first."""
    return bytes([value]) if value < 128 else bytes([128 | value & 127]) + encode_varint(value >> 7)


def compute_fixed_row_bytes(schema: pa.Schema) -> int:
    """Compute what a row of `schema` counts towards the decoded size of a block, apart from its text."""
    return sum(max(get_byte_width(arrow_type) or 0, 8) for arrow_type in schema.types)


@dataclass(frozen=True)
class Frame:
    """The location of one block."""

    row_count: int
    offset: int
    byte_count: int


class FramedFile:
    """Bounds-checked access to the part of a seekable `file` before its checksum."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.end = file.seek(0, os.SEEK_END) - CHECKSUM_BYTES

    def read_range(self, offset: int, byte_count: int) -> bytes:
        """Read `byte_count` bytes from `offset`."""
        require_valid(
            0 <= byte_count <= min(self.end - offset, MAX_STORED_BYTES), "a length runs past the end"
        )
        self._file.seek(offset)
        data = self._file.read(byte_count)
        require_valid(len(data) == byte_count, "it is truncated")
        return data

    def read_varint(self, offset: int) -> tuple[int, int]:
        """Read the varint at `offset`. Return it and the offset after it."""
        value = 0
        for index, byte in enumerate(self.read_range(offset, min(_MAX_VARINT_BYTES, self.end - offset))):
            value |= (byte & 127) << (7 * index)
            if byte < 128:
                return value, offset + index + 1
        raise build_corruption_error("a length does not end")

    def read_section(self, offset: int) -> tuple[bytes, int]:
        """Read the length at `offset` and that many bytes. Return them and the offset after them."""
        byte_count, offset = self.read_varint(offset)
        return self.read_range(offset, byte_count), offset + byte_count

    def verify_checksum(self) -> str:
        """Verify the CRC-32, and return the SHA-256 of the whole file in hexadecimal."""
        checksum, digest = 0, hashlib.sha256()
        for offset in range(0, self.end, _READ_BYTES):
            chunk = self.read_range(offset, min(_READ_BYTES, self.end - offset))
            checksum = zlib.crc32(chunk, checksum)
            digest.update(chunk)
        stored = self._file.read(CHECKSUM_BYTES)
        is_intact = stored == checksum.to_bytes(CHECKSUM_BYTES, "little")
        require_valid(is_intact, "it is truncated or its checksum is wrong")
        digest.update(stored)
        return digest.hexdigest()

    def iter_frames(self, offset: int, schema: pa.Schema, has_last_length: bool) -> Iterator[Frame]:
        """Yield the frames from `offset` on. Without `has_last_length`, the last runs to the checksum."""
        total_row_count, has_next = 0, 1
        row_bytes = compute_fixed_row_bytes(schema)
        while has_next:
            tag, offset = self.read_varint(offset)
            if not tag and not total_row_count:
                break
            row_count, has_next = divmod(tag, 2)
            total_row_count += row_count
            require_valid(
                0 < row_count <= MAX_BLOCK_ROWS,
                f"a block claims {row_count:,} rows; the limit is {MAX_BLOCK_ROWS:,}",
            )
            require_valid(
                0 < row_count * row_bytes <= MAX_BLOCK_BYTES,
                f"a block decodes to over {MAX_BLOCK_BYTES:,} bytes",
            )
            require_valid(total_row_count <= MAX_ROWS, f"it claims over {MAX_ROWS:,} rows")
            byte_count = self.end - offset
            if has_next or has_last_length:
                byte_count, offset = self.read_varint(offset)
            yield Frame(row_count, offset, byte_count)
            offset += byte_count
        require_valid(offset == self.end, "its blocks do not fill it")
