"""Format 2, which docs/format.md specifies."""

from reduce_cli.rdz.common.huffman import HuffmanCodec
from reduce_cli.rdz.common.packed import PackedCodec
from reduce_cli.rdz.common.version import FormatVersion
from reduce_cli.rdz.v2.context.codec import ContextCodec
from reduce_cli.rdz.v2.dictionaries import read_values
from reduce_cli.rdz.v2.header import read_header
from reduce_cli.rdz.v2.preset import TEXT_MODEL

VERSION = 2
CODECS = (HuffmanCodec(), PackedCodec(), ContextCodec())

FORMAT_2 = FormatVersion(
    read_header=read_header,
    read_values=read_values,
    text_model=TEXT_MODEL,
    decoders=CODECS,
    has_last_length=False,
    always_has_seed=True,
)
