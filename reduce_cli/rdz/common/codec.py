"""The interface of the entropy coders."""

from abc import ABC, abstractmethod
from typing import ClassVar

from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.streams import Stream

CODEC_ID_BITS = 2


class BlockDecoder(ABC):
    """Decodes the streams of one block. An `id` keeps its meaning in every version of the format."""

    id: ClassVar[int]

    @abstractmethod
    def decode_streams(
        self, reader: BitReader, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        """Set the `codes`, `bit_count` and `coding` of each stream, or raise InputError.

        Args:
            reader: Positioned after the codec's id. The codec's data is the rest of the block.
            streams: Their sizes are known.
            row_count: The number of codes in each stream.
            keep_order: False if the encoder was free to permute the rows.
        """


class BlockCodec(BlockDecoder):
    """A decoder whose encoder is in use."""

    name: ClassVar[str]

    @abstractmethod
    def encode_streams(
        self, writer: BitWriter, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        """Write the `codes` of each stream, and set its `bit_count` and `coding`.

        The parameters mirror those of `decode_streams`.
        """
