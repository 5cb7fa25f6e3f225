"""Decodes one block of rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from reduce_cli.rdz.arrays import get_binary_offsets, get_byte_width, get_code_dtype, is_ordered_dictionary
from reduce_cli.rdz.common.bits import BitReader
from reduce_cli.rdz.common.builder import ColumnBuilder
from reduce_cli.rdz.common.codec import CODEC_ID_BITS
from reduce_cli.rdz.common.derived import read_derived_streams
from reduce_cli.rdz.common.framing import compute_fixed_row_bytes
from reduce_cli.rdz.common.integers import read_indices
from reduce_cli.rdz.common.streams import Stream, read_one_hot_groups
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.common.version import FormatVersion
from reduce_cli.rdz.dictionary import Dictionary
from reduce_cli.rdz.hashing import compute_permutation
from reduce_cli.rdz.layout import ColumnCost
from reduce_cli.rdz.limits import MAX_BLOCK_BYTES, MAX_UNUSED_CATEGORIES, require_valid
from reduce_cli.rdz.two_point import compute_row_states, draw_sixteenths, hash_dictionary

DICTIONARY_SIZE_ORDER = 3  # of its Exp-Golomb code
_MAX_TABLE_BYTES = 2**26  # of each table that a block yields, on average


def add_stream_costs(costs: list[ColumnCost], streams: list[Stream], schema: pa.Schema) -> list[ColumnCost]:
    """Add the bits of each of `streams` to the dictionary's cost in `costs` of its first column."""
    costs = list(costs)
    for stream in streams:
        first_index, *other_indices = stream.column_indices
        coding, bit_count, parent = stream.coding, stream.bit_count, stream.parent
        if parent is not None and parent.column_indices:
            coding = f"derived from {schema.field(parent.column_indices[0]).name}"
        elif parent is not None:
            child_count = sum(other.parent is parent for other in streams)
            coding = f"{parent.coding}, one key for {child_count}"
            bit_count += parent.bit_count // child_count
        if other_indices:
            coding += f", one-hot group of {len(stream.column_indices)}"
        cost = costs[first_index]
        costs[first_index] = replace(cost, bit_count=cost.bit_count + bit_count, coding=coding)
        for index in other_indices:
            costs[index] = replace(costs[index], coding=f"one-hot with {schema.field(first_index).name}")
    return costs


class BlockReader:
    """Reads the block of `row_count` rows in `data`: its dictionaries at once, and its codes on demand."""

    def __init__(self, data: bytes, schema: pa.Schema, row_count: int, version: FormatVersion) -> None:
        self._schema, self._row_count, self._version = schema, row_count, version
        self._reader = BitReader(data)
        self._keep_order = not self._reader.read_flag()
        self._seed = self._reader.read_unsigned() if version.always_has_seed or not self._keep_order else 0
        self._dictionaries: list[Dictionary] = []
        self._dictionary_bit_counts: list[int] = []
        self._builders: list[ColumnBuilder] = []
        self._stream_by_column: dict[int, tuple[Stream, int]] = {}
        self._read_dictionaries()

    def adopt_categories(self, other: BlockReader) -> None:
        """List the ordered categories of the block `other`, so that their tables can be concatenated."""
        for arrow_type, builder, other_builder in zip(
            self._schema.types, self._builders, other._builders, strict=True
        ):
            if is_ordered_dictionary(arrow_type):
                builder.adopt_categories(other_builder)

    def compute_costs(self) -> list[ColumnCost]:
        """Decode the block, and return the cost of each column."""
        streams, _ = self._decode_streams()
        costs = [
            ColumnCost(dictionary.size, bit_count, "constant")
            for dictionary, bit_count in zip(self._dictionaries, self._dictionary_bit_counts, strict=True)
        ]
        self._check_decoded_bytes()
        return add_stream_costs(costs, streams, self._schema)

    def iter_tables(self) -> Iterator[pa.Table]:
        """Decode and validate the whole block, then yield its rows as tables of bounded size."""
        _, free_streams = self._decode_streams()
        table_count = -(-self._check_decoded_bytes() // _MAX_TABLE_BYTES)
        if not self._keep_order:
            order = compute_permutation(self._row_count, self._seed)
            for stream in free_streams:
                stream.codes = stream.codes.take(order)
        row_states = self._compute_row_states()
        step = -(-self._row_count // table_count)
        for start in range(0, self._row_count, step):
            rows = slice(start, min(start + step, self._row_count))
            arrays = [
                builder.build_array(self._get_expanded_codes(index, rows, row_states))
                for index, builder in enumerate(self._builders)
            ]
            yield pa.Table.from_arrays(arrays, schema=self._schema)

    def _read_dictionaries(self) -> None:
        remaining_bytes, text_coder = 2 * MAX_BLOCK_BYTES, TextCoder(self._version.text_model)
        previous_type = None
        for field in self._schema:
            start, arrow_type = self._reader.position, field.type
            if previous_type is not None and arrow_type == previous_type and self._reader.read_flag():
                dictionary = self._dictionaries[-1]
            else:
                dictionary = self._read_dictionary(arrow_type, remaining_bytes, text_coder)
            require_valid(field.nullable or not dictionary.has_null, "a non-nullable column has nulls")
            remaining_bytes -= dictionary.values.nbytes
            require_valid(remaining_bytes >= 0, "a block's dictionaries are past the limit")
            self._dictionaries.append(dictionary)
            self._dictionary_bit_counts.append(self._reader.position - start)
            self._builders.append(ColumnBuilder(dictionary, arrow_type))
            previous_type = arrow_type

    def _read_dictionary(self, arrow_type: pa.DataType, max_bytes: int, text_coder: TextCoder) -> Dictionary:
        reader, is_ordered = self._reader, is_ordered_dictionary(arrow_type)
        has_null = reader.read_flag()
        max_count = self._row_count - has_null + is_ordered * MAX_UNUSED_CATEGORIES
        count = reader.read_golomb(DICTIONARY_SIZE_ORDER, max_count)
        require_valid(count or has_null, "a dictionary is empty")
        values, high_points = self._version.read_values(reader, arrow_type, count, max_bytes, text_coder)
        category_order = None
        if is_ordered:
            category_order = read_indices(reader, count, count)
            require_valid(np.bincount(category_order, minlength=count).all(), "a category is listed twice")
        return Dictionary(values, has_null, category_order, high_points)

    def _decode_streams(self) -> tuple[list[Stream], list[Stream]]:
        sizes = (dictionary.size for dictionary in self._dictionaries)
        streams = read_one_hot_groups(
            self._reader, [Stream([index], size) for index, size in enumerate(sizes) if size > 1]
        )
        free_streams = read_derived_streams(self._reader, streams, self._row_count)
        codec_id = self._reader.read_fixed(CODEC_ID_BITS)
        decoders = [decoder for decoder in self._version.decoders if decoder.id == codec_id]
        require_valid(decoders, f"its format version has no codec {codec_id}")
        decoders[0].decode_streams(self._reader, free_streams, self._row_count, self._keep_order)
        self._reader.require_end()
        self._stream_by_column = {
            index: (stream, member)
            for stream in streams
            for member, index in enumerate(stream.column_indices)
        }
        return streams, free_streams

    def _check_decoded_bytes(self) -> int:
        byte_count = self._row_count * compute_fixed_row_bytes(self._schema)
        for index, (dictionary, arrow_type) in enumerate(
            zip(self._dictionaries, self._schema.types, strict=True)
        ):
            if isinstance(dictionary.values, pa.Array) and get_byte_width(arrow_type) is None:
                counts = np.bincount(
                    self._get_codes(index, slice(0, self._row_count)), minlength=dictionary.size
                )
                byte_count += int(
                    counts[dictionary.has_null :] @ np.diff(get_binary_offsets(dictionary.values))
                )
        require_valid(byte_count <= MAX_BLOCK_BYTES, f"a block decodes to over {MAX_BLOCK_BYTES:,} bytes")
        return byte_count

    def _get_codes(self, index: int, rows: slice) -> np.ndarray:
        if index not in self._stream_by_column:
            return np.zeros(rows.stop - rows.start, np.uint8)
        stream, member = self._stream_by_column[index]
        return stream.get_column_codes(member, rows)

    def _compute_row_states(self) -> np.ndarray | None:
        if all(dictionary.high_points is None for dictionary in self._dictionaries):
            return None
        column_hashes = (
            hash_dictionary(name, dictionary).take(self._get_codes(index, slice(0, self._row_count)))
            for index, (name, dictionary) in enumerate(
                zip(self._schema.names, self._dictionaries, strict=True)
            )
        )
        return compute_row_states(column_hashes, self._seed)

    def _get_expanded_codes(self, index: int, rows: slice, row_states: np.ndarray | None) -> np.ndarray:
        codes, dictionary = self._get_codes(index, rows), self._dictionaries[index]
        if (points := dictionary.high_points) is None or row_states is None:
            return codes
        low_codes, expanded_size = points.indices + dictionary.has_null, dictionary.size + len(points.indices)
        sixteenths, high_codes = np.zeros((2, dictionary.size), get_code_dtype(expanded_size))
        sixteenths[low_codes], high_codes[low_codes] = (
            points.sixteenths,
            np.arange(dictionary.size, expanded_size),
        )
        is_high = draw_sixteenths(row_states[rows], self._schema.field(index).name) < sixteenths.take(codes)
        return np.where(is_high, high_codes.take(codes), codes)
