"""The header of format 2: the schema, then the embedded metadata."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.framing import HEADER_OFFSET, FramedFile, encode_varint
from reduce_cli.rdz.common.schema import read_fields, write_fields
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.common.version import Header
from reduce_cli.rdz.limits import MAX_COLUMNS, MAX_HEADER_BYTES
from reduce_cli.rdz.v2.metadata import read_metadata, write_metadata
from reduce_cli.rdz.v2.preset import TEXT_MODEL
from reduce_cli.rdz.v2.words import pack_words, read_words, write_words

_COLUMN_COUNT_ORDER = 3  # of its Exp-Golomb code


def encode_header(schema: pa.Schema, metadata: Mapping[str, Any]) -> bytes:
    """Encode `schema` and the JSON object `metadata`."""
    if len(schema) > MAX_COLUMNS:
        raise InputError(f"The table has {len(schema):,} columns; .rdz holds {MAX_COLUMNS:,}, so drop some.")
    field_writer, schema_writer, metadata_writer = BitWriter(), BitWriter(), BitWriter()
    words, text_coder = write_fields(field_writer, schema), TextCoder(TEXT_MODEL)
    if sum(map(len, words)) > MAX_HEADER_BYTES:
        raise InputError(f"The column names take over {MAX_HEADER_BYTES:,} bytes; shorten them.")
    schema_writer.write_golomb(len(schema), _COLUMN_COUNT_ORDER)
    schema_writer.write_zigzag(len(words) - len(schema))
    write_words(schema_writer, pack_words(words), text_coder)
    schema_writer.append_bits(field_writer)
    write_metadata(metadata_writer, metadata, schema.names, text_coder)
    schema_data = schema_writer.to_bytes()
    return encode_varint(len(schema_data)) + schema_data + metadata_writer.to_bytes()


def read_header(file: FramedFile) -> Header:
    """Read the header of `file`."""
    schema_data, offset = file.read_section(HEADER_OFFSET)
    schema, text_coder = _decode_schema(schema_data)
    reader = BitReader(file.read_range(offset, min(file.end - offset, MAX_HEADER_BYTES)))
    metadata = read_metadata(reader, schema.names, text_coder.copy())
    reader.read_bytes(0)
    return Header(schema, metadata, offset + reader.position // 8)


@lru_cache(maxsize=1)  # the files of a merge share one schema, whose text is slow to decode
def _decode_schema(data: bytes) -> tuple[pa.Schema, TextCoder]:
    reader, text_coder = BitReader(data), TextCoder(TEXT_MODEL)
    column_count = reader.read_golomb(_COLUMN_COUNT_ORDER, MAX_COLUMNS)
    word_count = column_count + reader.read_zigzag(column_count)
    words = read_words(reader, word_count, MAX_HEADER_BYTES, text_coder)
    schema = read_fields(reader, column_count, words.to_pylist())
    reader.require_end()
    return schema, text_coder
