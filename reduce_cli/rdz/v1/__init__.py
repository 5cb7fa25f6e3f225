"""The decoder of format 1, which docs/format-1.md specifies. Releases up to 0.3.1 wrote it."""

from reduce_cli.rdz.common.huffman import HuffmanCodec
from reduce_cli.rdz.common.packed import PackedCodec
from reduce_cli.rdz.common.version import FormatVersion
from reduce_cli.rdz.v1.context_codec import BatchedContextDecoder
from reduce_cli.rdz.v1.dictionaries import read_values
from reduce_cli.rdz.v1.header import read_header
from reduce_cli.rdz.v1.preset import TEXT_MODEL

FORMAT_1 = FormatVersion(
    read_header=read_header,
    read_values=read_values,
    text_model=TEXT_MODEL,
    decoders=(HuffmanCodec(), PackedCodec(), BatchedContextDecoder()),
    has_last_length=True,
    always_has_seed=False,
)
