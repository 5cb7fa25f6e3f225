"""From blocks of text to tables of trimmed text cells."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv

from reduce_cli.errors import InputError
from reduce_cli.io.arrays import build_integer_array, build_string_array, convert_to_numpy
from reduce_cli.io.csv.dialect import Dialect
from reduce_cli.io.csv.records import (
    BACKSLASH_QUOTE,
    QUOTE,
    Record,
    RecordParser,
    Syntax,
    build_escape_error,
    build_unclosed_quote_error,
)

MAX_RECORD_LENGTH = 32 << 20  # bounds the memory that an unclosed quote can take


def iter_cell_tables(blocks: Iterable[str], dialect: Dialect) -> Iterator[pa.Table]:
    """Split `blocks`, which start at the first row of data.

    The columns of each table are named by index, and a last one holds each row's line number.
    """
    line_number, remainder = dialect.first_data_line, ""
    for block in chain(blocks, [None]):
        text = remainder + ("\n" if block is None else block)
        end = text.rfind("\n") + 1
        columns = _parse_with_arrow(text[:end], dialect, line_number)
        if columns is None:
            parser = RecordParser(text[:end], dialect.syntax, line_number)
            columns = _collect_columns(parser.iter_records(is_final=block is None), dialect)
            end = parser.position
        line_number, remainder = line_number + text.count("\n", 0, end), text[end:]
        if len(remainder) > MAX_RECORD_LENGTH:
            raise (build_unclosed_quote_error if QUOTE in remainder else build_long_line_error)(line_number)
        if len(columns[-1]):
            yield pa.Table.from_arrays(columns, [str(index) for index in range(len(columns))])


def build_long_line_error(line_number: int) -> InputError:
    return InputError(
        f"Line {line_number} is longer than {MAX_RECORD_LENGTH >> 20} MiB; give a table, as CSV or Parquet."
    )


def find_filled_cells(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return a mask of the `cells` that are not empty."""
    return pc.binary_length(cells).cast(pa.bool_())


def _collect_columns(records: Iterable[Record], dialect: Dialect) -> list[pa.Array]:
    name_count, rows, line_numbers = len(dialect.names), [], []
    for line_number, cells, _ in records:
        # In a table of one column, "" is a missing value; in any other, a row of empty cells is blank.
        if not (cells if dialect.width == 1 else any(cells)):
            continue
        if len(cells) != dialect.width or any(cells[name_count:]):
            raise _build_width_error(line_number, cells, dialect)
        rows.append(cells[:name_count])
        line_numbers.append(line_number)
    return [*map(build_string_array, zip(*rows, strict=True)), build_integer_array(np.array(line_numbers))]


def _build_width_error(line_number: int, cells: list[str], dialect: Dialect) -> InputError:
    if dialect.syntax.escape is None and any(cell.endswith("\\") for cell in cells):
        return build_escape_error(line_number)
    expected_count = len(dialect.names) if len(cells) == dialect.width else dialect.width
    hint = ", or set --delimiter or --skip-rows" if line_number <= dialect.first_data_line + 1 else ""
    actual = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    return InputError(
        f"Line {line_number} has {actual} where the table has {expected_count}; fix or remove it{hint}."
    )


def _parse_with_arrow(text: str, dialect: Dialect, line_number: int) -> list[pa.Array] | None:
    """Return the columns, if `text` is regular enough for Arrow to read it as `RecordParser` would."""
    syntax = dialect.syntax
    if dialect.width == 1 or syntax.delimiter == " " or text.startswith("\ufeff") or syntax.has_escapes(text):
        return None
    if QUOTE in text and not _has_regular_quotes(text, syntax):
        return None
    data, names = text.encode(), [str(index) for index in range(dialect.width)]
    try:
        table = pa_csv.read_csv(
            pa.BufferReader(data),
            pa_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pa_csv.ParseOptions(
                delimiter=syntax.delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pa_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    line_numbers = line_number + np.arange(table.num_rows)
    if table.num_rows != text.count("\n"):
        break_counts = sum(convert_to_numpy(pc.count_substring(column, "\n")) for column in columns)
        line_numbers += np.cumsum(break_counts) - break_counts
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    name_count = len(dialect.names)
    if any(find_filled_cells(column).true_count for column in columns[name_count:]):
        return None
    columns = [*columns[:name_count], build_integer_array(line_numbers)]
    if not find_filled_cells(columns[0]).false_count:
        return columns
    is_filled_row = reduce(pc.or_, map(find_filled_cells, columns[:-1]))
    return [column.filter(is_filled_row) for column in columns]


def _has_regular_quotes(text: str, syntax: Syntax) -> bool:
    delimiter = re.escape(syntax.delimiter)
    excluded = QUOTE if BACKSLASH_QUOTE in text else ""  # `RecordParser` reports it in an unquoted cell
    cell = rf'"(?:[^"]|"")*"|[{syntax.padding}]*(?:[^" \t{delimiter}\n][^{excluded}{delimiter}\n]*)?'
    return pc.match_substring_regex(build_string_array([text]), rf"\A(?:(?:{cell})[{delimiter}\n])*\z")[
        0
    ].as_py()
