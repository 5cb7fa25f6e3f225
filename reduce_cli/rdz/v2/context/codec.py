"""Codes the streams in turn. In a set the rows are sorted, and only the sizes of their groups are coded."""

import os
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.codec import BlockCodec
from reduce_cli.rdz.common.streams import Stream, sort_by_size
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v2.context.groups import GroupTracker
from reduce_cli.rdz.v2.context.model import Model, Sources, read_model, write_model
from reduce_cli.rdz.v2.context.runner import ADAPTIVE_KERNEL, RangeDecoder, RangeEncoder
lazy from reduce_cli.parallel.threads import run_in_threads
lazy from reduce_cli.rdz.v2.context.effort import Effort
lazy from reduce_cli.rdz.v2.context.fitting import fit_model
lazy from reduce_cli.rdz.v2.context.regression import order_by_predictability

MAX_STREAM_COUNT = 256  # the encoder's search is quadratic
# From this many cells on, each stream has its own range coder. That costs 4 bytes, and lets threads overlap.
_MIN_PARALLEL_CELLS = 2**20


class ContextCodec(BlockCodec):
    """The codec with the smallest output. It encodes on `job_count` threads, and decodes on every CPU."""

    id = 3
    name = "context"

    def __init__(self, job_count: int = 1) -> None:
        self._job_count = job_count

    def encode_streams(
        self, writer: BitWriter, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        effort = Effort.from_streams(streams, row_count, keep_order)
        orders = [sort_by_size(streams)] if effort.tries_size_order else []
        if effort.is_thorough and (order := order_by_predictability(streams)) not in orders:
            orders.append(order)
        trials = []
        for order in orders:
            trial = writer.copy()  # blobs are aligned within the block
            _write_order(trial, streams, order)
            trials.append((trial, order, self._encode_in_order(trial, order, row_count, keep_order, effort)))
        trial, order, bit_counts = min(trials, key=lambda trial: trial[0].position)
        writer.replace_bits(trial)
        for stream, bit_count in zip(order, bit_counts, strict=True):
            stream.bit_count, stream.coding = bit_count, "modelled"

    def _encode_in_order(
        self, writer: BitWriter, streams: list[Stream], row_count: int, keep_order: bool, effort: Effort
    ) -> list[int]:
        ADAPTIVE_KERNEL.announce_work(effort.estimated_decision_count)
        matrix = np.zeros((len(streams), row_count + 1), np.int32)
        row_order = slice(None) if keep_order else _compute_row_order(streams)
        for row, stream in zip(matrix, streams, strict=True):
            row[1:] = stream.codes[row_order]
        sizes, codes = [stream.size for stream in streams], matrix.ravel()
        stream_groups = GroupTracker(matrix, keep_order).list_groups()
        is_separate = row_count * len(streams) >= _MIN_PARALLEL_CELLS
        shared_encoder = RangeEncoder(ADAPTIVE_KERNEL, codes)

        def prepare_stream(index: int) -> tuple[Model, Sources, bytes]:
            sources, groups = Sources(index, sizes, row_count), stream_groups[index]
            model, data = fit_model(ADAPTIVE_KERNEL, codes, sources, groups, keep_order, effort), BitWriter()
            if is_separate:
                encoder = RangeEncoder(ADAPTIVE_KERNEL, codes)
                encoder.encode_stream(model, sources, groups)
                encoder.write_data(data)
            return model, sources, data.to_bytes()

        bit_counts, blobs = [], []
        for model, sources, data in _map_streams(
            prepare_stream, len(streams), self._job_count if effort.is_thorough else 1
        ):
            start = writer.position + round(shared_encoder.position)
            write_model(writer, model, sources, not keep_order)
            if not is_separate:
                shared_encoder.encode_stream(model, sources, stream_groups[sources.index])
            bit_counts.append(writer.position + round(shared_encoder.position) - start + 8 * len(data))
            blobs.append(data)
        writer.write_flag(is_separate)
        if is_separate:
            for data in blobs:
                writer.write_blob(data)
        else:
            shared_encoder.write_data(writer)
        return bit_counts

    def decode_streams(
        self, reader: BitReader, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        require_valid(0 < len(streams) <= MAX_STREAM_COUNT, "a block is past the limits of its codec")
        streams = _read_order(reader, streams)
        sizes, steps = [stream.size for stream in streams], []
        for index, stream in enumerate(streams):
            start, sources = reader.position, Sources(index, sizes, row_count)
            steps.append((read_model(reader, sources, not keep_order), sources))
            stream.bit_count, stream.coding = reader.position - start, "modelled"
        ADAPTIVE_KERNEL.announce_work(row_count * sum(stream.width for stream in streams))
        matrix = np.zeros((len(streams), row_count + 1), np.int32)
        tracker, is_separate = GroupTracker(matrix, keep_order), reader.read_flag()
        blobs = [reader.read_blob() for _ in streams] if is_separate else []
        shared_decoder = None if is_separate else RangeDecoder(ADAPTIVE_KERNEL, matrix.ravel(), reader)

        def decode_stream(index: int) -> int:
            try:
                decoder = shared_decoder or RangeDecoder(
                    ADAPTIVE_KERNEL, matrix.ravel(), BitReader(blobs[index])
                )
                start = round(decoder.position)
                decoder.decode_stream(*steps[index], tracker.iter_chunks(index))
            finally:
                tracker.finish_stream(index)
            if is_separate or index == len(streams) - 1:
                decoder.require_end()
            return 8 * len(blobs[index]) if is_separate else round(decoder.position) - start

        bit_counts = _map_streams(
            decode_stream, len(streams), (os.process_cpu_count() or 1) if is_separate else 1
        )
        try:
            for stream, row, bit_count in zip(streams, matrix, bit_counts, strict=True):
                stream.codes = row[1:].astype(get_code_dtype(stream.size))
                stream.bit_count += bit_count
        finally:  # after an error, a thread may be waiting for a stream whose task was cancelled
            for index in range(len(streams)):
                tracker.finish_stream(index)


def _map_streams[T](function: Callable[[int], T], stream_count: int, thread_count: int) -> Iterable[T]:
    """Call `function` on the index of each stream. The calls start, and their results come, in that order."""
    if thread_count == 1:
        return map(function, range(stream_count))
    return run_in_threads([partial(function, index) for index in range(stream_count)], thread_count)


def _compute_row_order(streams: list[Stream]) -> np.ndarray:
    """Sort the rows lexicographically. Several streams share each 16-bit key, which NumPy sorts by radix."""
    keys, key_size = [streams[0].codes], streams[0].size
    for stream in streams[1:]:
        key_size *= stream.size
        if key_size < 2**16:
            keys[-1] = keys[-1].astype(np.uint16) * np.uint16(stream.size) + stream.codes
        else:
            keys.append(stream.codes)
            key_size = stream.size
    return np.lexsort(keys[::-1])


def _write_order(writer: BitWriter, streams: list[Stream], order: list[Stream]) -> None:
    remaining = sort_by_size(streams)
    writer.write_flag(order != remaining)
    if order != remaining:
        for stream in order:
            writer.write_choice(remaining.index(stream), len(remaining))
            remaining.remove(stream)


def _read_order(reader: BitReader, streams: list[Stream]) -> list[Stream]:
    remaining = sort_by_size(streams)
    if not reader.read_flag():
        return remaining
    return [remaining.pop(reader.read_choice(len(remaining))) for _ in streams]
