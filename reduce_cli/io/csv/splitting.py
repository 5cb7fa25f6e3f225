"""The first pass over one CSV file: its dialect, and its cells as spooled text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli import progress
from reduce_cli.io.arrays import build_integer_array
from reduce_cli.io.checks import require_unique_names
from reduce_cli.io.csv.cells import (
    MAX_RECORD_LENGTH,
    build_long_line_error,
    find_filled_cells,
    iter_cell_tables,
)
from reduce_cli.io.csv.decoding import detect_compression, iter_text_blocks
from reduce_cli.io.csv.dialect import Dialect, detect_dialect, skip_lines
from reduce_cli.io.csv.totals import count_summary_rows, split_last_row
from reduce_cli.io.inputs import Input
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.spool import Chunk, Spool

DIALECT_CHARACTERS = 1 << 20  # more than any block of titles, with a sample of rows below it


@dataclass(frozen=True)
class SplitFile:
    name: str
    size: int
    column_names: tuple[str, ...]
    unused_names: frozenset[str]  # unnamed columns that are empty, or only count the rows
    chunks: tuple[Chunk, ...]  # as `iter_cell_tables` gives them
    reading: dict[str, Any]


def split_file(data: Input, options: ReadOptions, spool: Spool) -> SplitFile:
    """Split all of `data`, under `options`, into cells that `spool` stores."""
    dialect, blocks = read_dialect(data, options)
    names = [name or f"column_{number}" for number, name in enumerate(dialect.names, 1)]
    require_unique_names(names)
    chunks = spool.store_tables(_track_reading(iter_cell_tables(blocks, dialect), data))
    notes = list(_iter_dialect_notes(dialect, options))
    for _ in range(count_summary_rows(chunks, options)):
        chunks, row = split_last_row(chunks)
        notes.append(f"Line {row[-1][0].as_py()} is a row of totals, and is left out.")
    unused_indices = _find_empty_columns(dialect, chunks)
    if dialect.has_header and not dialect.names[0] and _starts_with_row_numbers(chunks):
        notes.append("The first column has no name and only counts the rows, so it is left out.")
        unused_indices.append(0)
    reading = {
        "format": "csv",
        "compression": detect_compression(data),
        "encoding": options.encoding,
        "delimiter": dialect.syntax.delimiter,
        "header": dialect.has_header,
        "lines_above": dialect.lines_above,
        "notes": notes,
    }
    unused_names = frozenset(names[index] for index in unused_indices)
    return SplitFile(data.name, data.size, tuple(names), unused_names, tuple(chunks), reading)


def read_dialect(data: Input, options: ReadOptions) -> tuple[Dialect, Iterator[str]]:
    """Return the dialect of `data`, and its text from the first row of data on."""
    blocks, text = iter_text_blocks(data, options.encoding), ""
    for block in blocks:
        text += block
        if len(text) > DIALECT_CHARACTERS and text.count("\n") > 2 + (options.skip_rows or 0):
            break
        if len(text) - text.rfind("\n") > MAX_RECORD_LENGTH:
            raise build_long_line_error(text.count("\n") + 1)
    else:
        text += "\n"
    dialect = detect_dialect(text[: text.rfind("\n") + 1], data.name, options)
    return dialect, chain([skip_lines(text, dialect.first_data_line - 1)], blocks)


def _track_reading(tables: Iterable[pa.Table], data: Input) -> Iterator[pa.Table]:
    with progress.track_step("Reading", data.expected_size) as advance:
        reported_size = 0
        for table in tables:
            yield table
            advance(data.size - reported_size)
            reported_size = data.size


def _find_empty_columns(dialect: Dialect, chunks: Sequence[Chunk]) -> list[int]:
    indices = [index for index, name in enumerate(dialect.names) if not name]
    for chunk in chunks:
        if indices:
            table = chunk.read_table(None)
            indices = [index for index in indices if not pc.any(find_filled_cells(table[index])).as_py()]
    if dialect.has_header:
        return indices
    # Without a header a column's index is its name, so only trailing ones can be left out.
    last_filled_index = max(set(range(len(dialect.names))) - set(indices), default=0)
    return [index for index in indices if index > last_filled_index]


def _starts_with_row_numbers(chunks: Sequence[Chunk]) -> bool:
    """The index that pandas writes counts from 0, and R's from 1."""
    start = None
    for chunk in chunks:
        cells = chunk.read_table(None)[0].combine_chunks()
        start = int(cells[0].as_py() == "1") if start is None else start
        if not cells.equals(build_integer_array(start + np.arange(len(cells))).cast(pa.string())):
            return False
        start += len(cells)
    return start is not None


def _iter_dialect_notes(dialect: Dialect, options: ReadOptions) -> Iterator[str]:
    if dialect.lines_above and options.skip_rows is None:
        yield f"The table starts at line {dialect.lines_above + 1}; --skip-rows sets this."
    if not dialect.has_header and options.header is None:
        yield "The first row is data, so columns are named column_1 and so on; --header says otherwise."
