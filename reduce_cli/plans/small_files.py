"""Shrinks a small file, whose dictionaries cost as much as its rows. Each value stays in its bin."""

import io
import math
from collections.abc import Mapping

import pyarrow as pa

from reduce_cli import rdz
from reduce_cli.io import Source
from reduce_cli.quantization.quantizers import BinQuantizer, Quantizer, create_codebooks, quantize_table
from reduce_cli.rdz.layout import Layout
from reduce_cli.seeds import create_rng

type Quantizers = Mapping[str, Quantizer]  # by column name

# Above these, dictionaries are a small part of a file, and trial encodings are not worth their time.
MAX_ROW_COUNT, MAX_CELL_COUNT = 1_000, 50_000
MAX_TINY_ROW_COUNT = 100  # up to here, most bins hold one row, and a model of earlier rows learns too little
MIN_FILE_COUNT = 100  # so many files mix both points of a bin as evenly as rows do
MAX_ORDERED_SIZE_RATIO = 0.97  # to the estimate for a set, whose encoder searches harder


def adapt_quantizers(
    rows: Source, quantizers: Quantizers, expected_row_count: float, seed: int
) -> Quantizers:
    """Adapt `quantizers` to the file of `rows`, and omit those that would not make their column smaller.

    Args:
        rows: The rows to keep.
        quantizers: Those of the plan.
        expected_row_count: The kept rows of all files together.
        seed: Differs from file to file.
    """
    if not (quantizers and _is_small(rows)):
        return quantizers
    if rows.row_count <= min(MAX_TINY_ROW_COUNT, expected_row_count / MIN_FILE_COUNT):
        draws = create_rng(seed, "reconstruction point").integers(2, size=len(quantizers))
        quantizers = dict(
            zip(quantizers, map(_select_point, quantizers.values(), draws, strict=True), strict=True)
        )
    table = rows.read_table()
    # The fastest codec ranks the two much as the best one does.
    exact, quantized = (_encode_table(table, option, "huffman").columns for option in ({}, quantizers))
    return {
        column.name: quantizers[column.name]
        for column, exact_column in zip(quantized, exact, strict=True)
        if column.name in quantizers and column.bytes < exact_column.bytes
    }


def is_smaller_in_order(rows: Source, quantizers: Quantizers) -> bool:
    """Test whether `rows` under `quantizers` are smaller in order than as a set, as a time series is."""
    if rows.row_count <= MAX_TINY_ROW_COUNT or not _is_small(rows):
        return False
    table = rows.read_table()
    shuffled = table.take(create_rng(0, "trial order").permutation(table.num_rows))
    ordered_bytes, shuffled_bytes = (
        sum(column.bytes for column in _encode_table(option, quantizers, "context").columns)
        for option in (table, shuffled)
    )
    permutation_bytes = math.lgamma(table.num_rows + 1) / math.log(256)
    return ordered_bytes < MAX_ORDERED_SIZE_RATIO * (shuffled_bytes - permutation_bytes)


def _is_small(rows: Source) -> bool:
    return 0 < rows.row_count <= min(MAX_ROW_COUNT, MAX_CELL_COUNT // len(rows.schema))


def _select_point(quantizer: Quantizer, is_high: bool) -> Quantizer:
    """Draw between the two equally likely points of a bin once for the file, instead of once for each row."""
    if not isinstance(quantizer, BinQuantizer) or not quantizer.high_values or quantizer.high_sixteenths:
        return quantizer
    return quantizer.replace(values=quantizer.high_values if is_high else quantizer.values, high_values=())


def _encode_table(table: pa.Table, quantizers: Quantizers, codec: str) -> Layout:
    tables, codebooks = [quantize_table(table, quantizers)], create_codebooks(quantizers, table.schema)
    return rdz.write_tables(tables, table.schema, io.BytesIO(), codec=codec, codebooks=codebooks)
