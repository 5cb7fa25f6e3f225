"""The context model of format 1. It decodes each stream one depth of its code tree at a time."""

import numpy as np

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.codec import BlockDecoder
from reduce_cli.rdz.common.fixed_point import compute_log_ratio, compute_sigmoid
from reduce_cli.rdz.common.streams import Stream, sort_by_size
from reduce_cli.rdz.hashing import compute_permutation
from reduce_cli.rdz.limits import require_valid
from reduce_cli.rdz.v1.context_model import Model, read_model, renumber_keys
from reduce_cli.rdz.v1.range_decoder import RangeDecoder

_MAX_STREAMS = 256
_MAX_CELLS = 2**24
_MAX_CODE_BITS = 2**26
_MAX_CODE_BITS_IN_ORDER = 2**22


class BatchedContextDecoder(BlockDecoder):
    id = 2

    def decode_streams(
        self, reader: BitReader, streams: list[Stream], row_count: int, keep_order: bool
    ) -> None:
        code_bits = row_count * sum(stream.width for stream in streams)
        require_valid(
            0 < len(streams) <= _MAX_STREAMS
            and row_count * len(streams) <= _MAX_CELLS
            and code_bits <= (_MAX_CODE_BITS_IN_ORDER if keep_order else _MAX_CODE_BITS),
            "a block is past the limits of its codec",
        )
        streams = sort_by_size(streams)
        # Rows that keep their order differ in their index, which then serves as a known stream.
        known = [Stream([], row_count, np.arange(row_count))] if keep_order else []
        is_group_start = np.full(row_count, keep_order)
        is_group_start[0] = True
        models = []
        for index, stream in enumerate(streams):
            start = reader.position
            models.append(read_model(reader, len(known) + index))
            stream.bit_count, stream.coding = reader.position - start, "modelled"
        decoder = RangeDecoder(reader.read_remaining_bytes())
        for stream, model in zip(streams, models, strict=True):
            start = decoder.position
            stream.codes = _decode_stream(decoder, model, known, stream.size, is_group_start)
            stream.bit_count += decoder.position - start
            known.append(stream)
        decoder.require_end()


def _decode_stream(
    decoder: RangeDecoder, model: Model, known: list[Stream], size: int, is_group_start: np.ndarray
) -> np.ndarray:
    """Decode a stream of `size`, and mark the groups that it splits off in `is_group_start`."""
    row_count = len(is_group_start)
    starts = np.flatnonzero(is_group_start)
    order = compute_permutation(len(starts), 0)
    starts, sizes = starts[order], np.diff(starts, append=row_count)[order]
    context_values = [context.compute_values(known, starts) for context in model.contexts]
    means = model.predictor.compute_means(known, starts, size) if model.predictor else starts
    # One column for each run of rows whose code lies in range(low, high); `roots` indexes the first groups.
    groups = np.stack(
        [np.arange(len(starts)), starts, sizes, np.zeros_like(starts), np.full_like(starts, size)]
    )
    codes = np.zeros(row_count, get_code_dtype(size))
    while groups.size:
        roots, starts, sizes, low, high = groups
        middle = low + high >> 1
        if model.predictor:
            logits = model.predictor.compute_logits(means.take(roots), low, high, size)
        else:
            logits = compute_log_ratio(high - middle, middle - low) >> 8
        slots = [renumber_keys(values.take(roots) * size + middle) for values in context_values]
        upper_counts = _decode_depth(decoder, model, logits, sizes, slots)
        lower_counts = sizes - upper_counts
        groups = np.repeat(groups, 2, axis=1)
        roots, starts, sizes, low, high = groups
        starts[1::2] += lower_counts
        sizes[::2], sizes[1::2], high[::2], low[1::2] = lower_counts, upper_counts, middle, middle
        is_leaf = (sizes > 0) & (high - low == 1)
        is_group_start[starts[is_leaf]], codes[starts[is_leaf]] = True, low[is_leaf]
        groups = groups.compress((sizes > 0) & ~is_leaf, axis=1)
    starts = np.flatnonzero(is_group_start)
    return np.repeat(codes[starts], np.diff(starts, append=row_count))


def _decode_depth(
    decoder: RangeDecoder,
    model: Model,
    logits: np.ndarray,
    sizes: np.ndarray,
    context_slots: list[np.ndarray],
) -> np.ndarray:
    upper_counts = np.empty(len(sizes), np.int64)
    context_sums = [np.zeros((3, slots.max() + 1), np.int64) for slots in context_slots]
    start = 0
    while start < len(sizes):
        batch = slice(start, start + start // 4 + 1)
        probabilities = [compute_sigmoid(logits[batch])]
        for context, slots, sums in zip(model.contexts, context_slots, context_sums, strict=True):
            logits[batch] += context.compute_correction(*sums.take(slots[batch], axis=1))
            probabilities.append(compute_sigmoid(logits[batch]))
        upper_counts[batch] = decoder.decode_counts(sizes[batch], probabilities.pop(), model.concentration)
        # In 65536ths of a row. A group counts as 16 rows at most, since its rows are not independent.
        weights = (sizes[batch] << 20) // (sizes[batch] + 15)
        observed = weights * upper_counts[batch] // sizes[batch]
        for slots, sums, probability in zip(context_slots, context_sums, probabilities, strict=True):
            for totals, amounts in zip(sums, (weights, observed, weights * probability >> 16), strict=True):
                np.add.at(totals, slots[batch], amounts)
        start = batch.stop
    return upper_counts
