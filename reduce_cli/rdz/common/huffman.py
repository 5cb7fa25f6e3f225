"""The published method's codec: each stream by itself, under a canonical Huffman code."""

from itertools import islice

import numpy as np
lazy import dahuffman
lazy from bitarray import bitarray
lazy from bitarray.util import canonical_decode, int2ba

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.codec import BlockCodec
from reduce_cli.rdz.common.integers import read_indices, write_integers
from reduce_cli.rdz.common.packed import read_stream, write_stream
from reduce_cli.rdz.common.streams import Stream
from reduce_cli.rdz.limits import build_corruption_error, require_valid

_MAX_STREAM_SIZE = 4096  # past this a code table costs more than it saves
_MAX_CODE_LENGTH = 31  # a longer code takes more rows than a block has


class HuffmanCodec(BlockCodec):
    id = 0
    name = "huffman"

    def encode_streams(
        self, writer: BitWriter, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        for stream in streams:
            if stream.size > _MAX_STREAM_SIZE:
                write_stream(writer, stream, stream.codes)
                continue
            start = writer.position
            lengths = _compute_code_lengths(np.bincount(stream.codes, minlength=stream.size))
            write_integers(writer, lengths)
            payload = bitarray(endian="big")
            payload.encode(_build_canonical_code(lengths), stream.codes.data)
            writer.write_blob(payload.tobytes())
            stream.bit_count, stream.coding = writer.position - start, "huffman"

    def decode_streams(
        self, reader: BitReader, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        for stream in streams:
            if stream.size > _MAX_STREAM_SIZE:
                read_stream(reader, stream, row_count)
                continue
            start = reader.position
            lengths = read_indices(reader, stream.size, _MAX_CODE_LENGTH + 1).astype(np.int64)
            require_valid(
                (2**_MAX_CODE_LENGTH >> lengths[lengths > 0]).sum() <= 2**_MAX_CODE_LENGTH,
                "a Huffman code is overfull",
            )
            counts = [0, *np.bincount(lengths)[1:].tolist()]
            payload = bitarray(endian="big")
            payload.frombytes(reader.read_blob())
            try:
                symbols = islice(
                    canonical_decode(payload, counts, _compute_canonical_order(lengths)), row_count
                )
                if stream.size <= 256:
                    stream.codes = np.frombuffer(bytearray(symbols), np.uint8)
                else:
                    stream.codes = np.fromiter(symbols, get_code_dtype(stream.size))
            except ValueError as error:
                raise build_corruption_error("Huffman codes do not decode") from error
            require_valid(len(stream.codes) == row_count, "Huffman codes end too early")
            stream.bit_count, stream.coding = reader.position - start, "huffman"


def _compute_code_lengths(counts: np.ndarray) -> np.ndarray:
    frequencies = {symbol: count for symbol, count in enumerate(counts.tolist()) if count}
    # Naming a real symbol as the end mark keeps dahuffman from adding one.
    codec = dahuffman.HuffmanCodec.from_frequencies(frequencies, concat=list, eof=next(iter(frequencies)))
    lengths = np.zeros(len(counts), np.int64)
    for symbol, (length, _) in codec.get_code_table().items():
        lengths[symbol] = max(length, 1)
    return lengths


def _compute_canonical_order(lengths: np.ndarray) -> list[int]:
    return np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :].tolist()


def _build_canonical_code(lengths: np.ndarray) -> dict[int, bitarray]:
    code, word, previous = {}, 0, 0
    for symbol in _compute_canonical_order(lengths):
        length = int(lengths[symbol])
        word <<= length - previous
        code[symbol] = int2ba(word, length, "big")
        word, previous = word + 1, length
    return code
