"""The contract of every BlockCodec."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reduce_cli.errors import InputError
from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.streams import Stream
from reduce_cli.rdz.v1 import FORMAT_1
from reduce_cli.rdz.v2 import CODECS

for_each_codec = pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.name)


@st.composite
def draw_streams(draw):
    """Draw correlated streams, with skewed distributions and unused codes."""
    row_count = draw(st.sampled_from([2, 3, 17, 200, 513, 1500]))
    rng, streams = np.random.default_rng(draw(st.integers(0, 99))), []
    latent = rng.random(row_count)
    for size in draw(st.lists(st.sampled_from([2, 3, 16, 255, 256, 257, 5000]), min_size=1, max_size=4)):
        values = (latent + rng.random(row_count) * draw(st.sampled_from([0, 0.05, 1]))) % 1
        codes = values ** draw(st.sampled_from([1, 30])) * size
        streams.append(Stream([len(streams)], size, codes.astype(get_code_dtype(size))))
    return streams


def encode_streams(codec, streams, keep_order):
    writer = BitWriter()
    codec.encode_streams(writer, streams, len(streams[0].codes), keep_order)
    return writer.to_bytes()


def decode_streams(codec, data, templates, keep_order):
    reader, streams = BitReader(data), [Stream(stream.column_indices, stream.size) for stream in templates]
    codec.decode_streams(reader, streams, len(templates[0].codes), keep_order)
    reader.require_end()
    return streams


def list_rows(streams):
    return list(zip(*(stream.codes.tolist() for stream in streams), strict=True))


def test_codec_ids_are_permanent():
    assert {codec.name: codec.id for codec in CODECS} == {"huffman": 0, "packed": 1, "context": 3}
    assert [decoder.id for decoder in FORMAT_1.decoders] == [0, 1, 2]


@for_each_codec
@settings(derandomize=True, deadline=None, max_examples=30)
@given(streams=draw_streams(), keep_order=st.booleans())
def test_rows_and_costs_round_trip(codec, streams, keep_order):
    rows = list_rows(streams)
    data = encode_streams(codec, streams, keep_order)
    decoded = decode_streams(codec, data, streams, keep_order)
    arrange = list if keep_order else sorted
    assert list_rows(streams) == rows
    assert arrange(list_rows(decoded)) == arrange(rows)
    assert [(stream.bit_count, stream.coding) for stream in decoded] == [
        (stream.bit_count, stream.coding) for stream in streams
    ]
    assert sum(stream.bit_count for stream in streams) <= 8 * len(data)


@for_each_codec
@settings(derandomize=True, deadline=None, max_examples=30)
@given(streams=draw_streams(), keep_order=st.booleans(), random=st.randoms())
def test_corrupt_data_is_refused_or_gives_valid_codes(codec, streams, keep_order, random):
    data = bytearray(encode_streams(codec, streams, keep_order))
    data[int(len(data) * random.uniform(0, 0.99) ** 3)] ^= random.randrange(1, 256)
    try:
        decoded = decode_streams(codec, bytes(data), streams, keep_order)
    except InputError:
        return
    assert all(
        len(stream.codes) == len(streams[0].codes) and stream.codes.max() < stream.size for stream in decoded
    )
