"""Encodes blocks of rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.errors import InputError
from reduce_cli.rdz.arrays import (
    get_byte_width,
    is_ordered_dictionary,
    view_as_arrow,
    view_as_comparable,
)
from reduce_cli.rdz.common.bits import BitWriter
from reduce_cli.rdz.common.block import DICTIONARY_SIZE_ORDER, add_stream_costs
from reduce_cli.rdz.common.builder import ColumnBuilder
from reduce_cli.rdz.common.codec import CODEC_ID_BITS, BlockCodec
from reduce_cli.rdz.common.derived import assign_parents, write_derived_streams
from reduce_cli.rdz.common.huffman import HuffmanCodec
from reduce_cli.rdz.common.integers import write_integers
from reduce_cli.rdz.common.packed import PackedCodec
from reduce_cli.rdz.common.streams import Stream, write_one_hot_groups
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.dictionary import Dictionary, HighPoints, convert_to_values, factorize_column
from reduce_cli.rdz.layout import ColumnCost
from reduce_cli.rdz.limits import MAX_UNUSED_CATEGORIES
from reduce_cli.rdz.two_point import TwoPointCodebook, find_bins
from reduce_cli.rdz.v2.context.codec import MAX_STREAM_COUNT, ContextCodec
from reduce_cli.rdz.v2.dictionaries import write_values
from reduce_cli.rdz.v2.preset import TEXT_MODEL

# A table that was not reduced is stored for speed once its codes have more bits than this.
_MAX_UNREDUCED_CODE_BITS = 2**22
# Above this many cells in a set, the packed codec does not beat the context model, so it is not tried.
_MAX_PACKED_TRIAL_CELLS = 2**20
# Sorting more distinct texts is slow, and scrambles the codes of rows that keep their order.
_MAX_SORTED_TEXT_COUNT = 2**14


class BlockEncoder:
    """Encodes the blocks of one file, in their order. `write_tables` describes the parameters."""

    def __init__(
        self,
        codec: str,
        keep_order: bool,
        seed: int,
        job_count: int,
        codebooks: Mapping[str, TwoPointCodebook],
    ) -> None:
        self._codec_name, self._keep_order, self._seed = codec, keep_order, seed
        self._job_count, self._codebooks = job_count, codebooks
        # For each column of ordered categories: all that the input lists, and those that a row has used.
        self._categories: dict[int, tuple[pa.Array, pa.Array]] = {}

    def encode_block(self, table: pa.Table) -> tuple[bytes, list[ColumnCost]]:
        """Encode the non-empty `table`. Return its bytes and the cost of each column."""
        writer, row_count = BitWriter(), table.num_rows
        writer.write_flag(not self._keep_order)
        writer.write_unsigned(self._seed)
        costs, column_streams = self._write_dictionaries(writer, table)
        streams = write_one_hot_groups(writer, column_streams)
        free_streams = write_derived_streams(writer, streams, assign_parents(streams, row_count))
        trials = []
        for codec in self._select_codecs(free_streams, row_count):
            trial = writer.copy()
            trial.write_fixed(codec.id, CODEC_ID_BITS)
            codec.encode_streams(trial, free_streams, row_count, self._keep_order)
            trials.append((trial.to_bytes(), add_stream_costs(costs, streams, table.schema)))
        return min(trials, key=lambda trial: len(trial[0]))

    def _select_codecs(self, streams: list[Stream], row_count: int) -> list[BlockCodec]:
        if self._codec_name == HuffmanCodec.name:
            return [HuffmanCodec()]
        if self._codec_name == PackedCodec.name or not 0 < len(streams) <= MAX_STREAM_COUNT:
            return [PackedCodec()]
        context_codec = ContextCodec(self._job_count)
        if self._codec_name == ContextCodec.name:
            return [context_codec]
        if self._keep_order and not self._codebooks:
            if row_count * sum(stream.width for stream in streams) > _MAX_UNREDUCED_CODE_BITS:
                return [PackedCodec()]
        elif row_count * len(streams) > _MAX_PACKED_TRIAL_CELLS:
            return [context_codec]
        return [PackedCodec(), context_codec]

    def _write_dictionaries(
        self, writer: BitWriter, table: pa.Table
    ) -> tuple[list[ColumnCost], list[Stream]]:
        """Write each column's dictionary. Return their costs, and a stream for each column that varies."""
        costs, streams, text_coder = [], [], TextCoder(TEXT_MODEL)
        previous: Dictionary | None = None
        for index, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
            start = writer.position
            dictionary, codes = self._factorize_column(index, field, column)
            _validate_dictionary(dictionary, field)
            is_repeat = False
            if previous is not None and field.type == table.field(index - 1).type:
                writer.write_flag(is_repeat := dictionary.is_repeat_of(previous))
            if not is_repeat:
                writer.write_flag(dictionary.has_null)
                writer.write_golomb(len(dictionary.values), DICTIONARY_SIZE_ORDER)
                write_values(writer, dictionary, field.type, text_coder)
                if dictionary.category_order is not None:
                    write_integers(writer, dictionary.category_order)
            costs.append(ColumnCost(dictionary.size, writer.position - start, "constant"))
            if dictionary.size > 1:
                streams.append(Stream([index], dictionary.size, codes))
            previous = dictionary
        return costs, streams

    def _factorize_column(
        self, index: int, field: pa.Field, column: pa.ChunkedArray
    ) -> tuple[Dictionary, np.ndarray]:
        if is_ordered_dictionary(field.type):
            return factorize_column(column, self._list_categories(index, column))
        codebook = self._codebooks.get(field.name)
        if codebook is None or not len(codebook.low):
            is_text_in_order = self._keep_order and get_byte_width(field.type) is None
            return factorize_column(column, None, _MAX_SORTED_TEXT_COUNT if is_text_in_order else None)
        return _collapse_dictionary(*factorize_column(column), codebook, field.type)

    def _list_categories(self, index: int, column: pa.ChunkedArray) -> pa.Array:
        """List the ordered categories that rows have used up to this block. Others never reach the file."""
        listed = [view_as_comparable(chunk.dictionary) for chunk in column.chunks]
        used = [
            entries.take(chunk.indices.unique()) for entries, chunk in zip(listed, column.chunks, strict=True)
        ]
        all_listed, all_used = self._categories.get(index, (listed[0], used[0]))
        all_listed = pa.chunked_array([all_listed, *listed]).unique().drop_null()
        if len(all_used) <= MAX_UNUSED_CATEGORIES:
            used.append(all_used)
        all_used = all_listed.filter(pc.is_in(all_listed, pa.concat_arrays(used)))
        self._categories[index] = all_listed, all_used
        return all_used


def _collapse_dictionary(
    dictionary: Dictionary, codes: np.ndarray, codebook: TwoPointCodebook, arrow_type: pa.DataType
) -> tuple[Dictionary, np.ndarray]:
    """Merge each high point of `dictionary` into its low point, and attach the bins that occur."""
    entries = ColumnBuilder(dictionary, arrow_type).build_array(np.arange(dictionary.size))
    dictionary, code_map = factorize_column(pa.chunked_array([codebook.collapse_array(entries)]))
    codes = code_map.take(codes)
    entries = ColumnBuilder(dictionary, arrow_type).build_array(
        np.arange(dictionary.has_null, dictionary.size)
    )
    bins = find_bins(entries, codebook.low)
    indices = np.flatnonzero(bins >= 0)
    if not len(indices):
        return dictionary, codes
    highs = convert_to_values(
        view_as_comparable(codebook.high.take(view_as_arrow(bins[indices]))), arrow_type
    )
    return replace(
        dictionary, high_points=HighPoints(indices, highs, codebook.get_sixteenths()[bins[indices]])
    ), codes


def _validate_dictionary(dictionary: Dictionary, field: pa.Field) -> None:
    """Refuse what the reader would refuse, since Arrow does not validate its arrays on construction."""
    if dictionary.has_null and not field.nullable:
        raise InputError(
            f"Column {field.name!r} is declared non-nullable but has missing values; make it nullable."
        )
    try:
        if get_byte_width(field.type) is None:
            ColumnBuilder(dictionary, field.type)
    except InputError as error:
        raise InputError(
            f"Column {field.name!r} holds text that is not UTF-8; store it as binary."
        ) from error
