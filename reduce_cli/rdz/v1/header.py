"""The header of format 1: one text with the column names and the metadata as JSON, then the fields."""

import json

from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.framing import HEADER_OFFSET, FramedFile
from reduce_cli.rdz.common.schema import read_fields
from reduce_cli.rdz.common.text import TERMINATOR, TextCoder
from reduce_cli.rdz.common.version import Header
from reduce_cli.rdz.limits import MAX_COLUMNS, MAX_HEADER_BYTES, build_corruption_error, require_valid
from reduce_cli.rdz.v1.dictionaries import read_sized_text
from reduce_cli.rdz.v1.preset import TEXT_MODEL


def read_header(file: FramedFile) -> Header:
    """Read the header of `file`."""
    data, end_offset = file.read_section(HEADER_OFFSET)
    reader = BitReader(data)
    text = read_sized_text(reader, reader.read_unsigned(MAX_HEADER_BYTES), TextCoder(TEXT_MODEL))
    *words, metadata_text = text.split(TERMINATOR, 2 * MAX_COLUMNS)
    schema = read_fields(reader, reader.read_unsigned(MAX_COLUMNS), words)
    reader.require_end()
    try:
        metadata = json.loads(metadata_text.decode() or "{}")
    except (ValueError, RecursionError) as error:
        raise build_corruption_error("its metadata does not parse") from error
    require_valid(isinstance(metadata, dict), "its metadata is not an object")
    return Header(schema, metadata, end_offset)
