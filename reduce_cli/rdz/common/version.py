"""What differs between the versions of the format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.codec import BlockDecoder
from reduce_cli.rdz.common.framing import FramedFile
from reduce_cli.rdz.common.text import TextCoder, TextModel
from reduce_cli.rdz.dictionary import HighPoints, Values


@dataclass(frozen=True)
class Header:
    schema: pa.Schema
    embedded_metadata: dict[str, Any]
    end_offset: int  # of the first frame


@dataclass(frozen=True)
class FormatVersion:
    """The parts of a reader that belong to one version.

    Attributes:
        read_header: Reads what lies between the version byte and the first frame.
        read_values: Reads a dictionary's values and high points, given the reader, the column's type, the
            number of values, the limit on their bytes and the block's text coder.
        text_model: Of a block's text coder.
        decoders: The codecs that a block may name.
        has_last_length: Whether the last frame states its length.
        always_has_seed: Whether a block that keeps its row order stores a seed too.
    """

    read_header: Callable[[FramedFile], Header]
    read_values: Callable[[BitReader, pa.DataType, int, int, TextCoder], tuple[Values, HighPoints | None]]
    text_model: TextModel
    decoders: tuple[BlockDecoder, ...]
    has_last_length: bool
    always_has_seed: bool
