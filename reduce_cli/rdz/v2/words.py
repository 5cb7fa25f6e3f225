"""Lists of byte strings: column names, strings of the metadata, and the text of a dictionary."""

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import build_binary_array, get_binary_data, get_binary_offsets, split_binary_data
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.integers import read_lengths, read_zstd, write_integers, write_zstd
from reduce_cli.rdz.common.text import TERMINATOR, TextCoder
from reduce_cli.rdz.limits import require_valid

# The largest size in bytes for each zstd level. Higher levels are slower, and are kept for short text.
_ZSTD_LEVELS = ((2**15, 19), (2**18, 12), (2**22, 3))
_FAST_ZSTD_LEVEL = 1


def pack_words(words: list[bytes]) -> pa.Array:
    """Convert `words` to a large_binary array."""
    return build_binary_array([len(word) for word in words], b"".join(words))


def write_words(writer: BitWriter, words: pa.Array, text_coder: TextCoder) -> None:
    """Write the large_binary `words`, with `text_coder` if it can still take them."""
    if not len(words):
        return
    data = get_binary_data(words)
    is_predicted = len(data) + len(words) <= text_coder.remaining_bytes and TERMINATOR not in bytes(data)
    writer.write_flag(is_predicted)
    if is_predicted:
        text_coder.write_text(writer, TERMINATOR.join(split_binary_data(words)) + TERMINATOR)
    else:
        write_integers(writer, np.diff(get_binary_offsets(words)))
        level = next((level for max_bytes, level in _ZSTD_LEVELS if len(data) <= max_bytes), _FAST_ZSTD_LEVEL)
        write_zstd(writer, data, level)


def read_words(reader: BitReader, count: int, max_bytes: int, text_coder: TextCoder) -> pa.Array:
    """Read `count` words of at most `max_bytes` in total, as a large_binary array."""
    if count and not reader.read_flag():
        lengths, byte_count = read_lengths(reader, count, max_bytes)
        return build_binary_array(lengths, read_zstd(reader, byte_count))
    *words, _ = text_coder.read_text(reader, text_coder.remaining_bytes, count).split(TERMINATOR)
    require_valid(len(words) == count, "predicted text is past its limit")
    return pack_words(words)
