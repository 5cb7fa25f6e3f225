"""Detects, from a file's first lines, its delimiter, where its table starts and whether it has a header."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.checks import MAX_COLUMN_COUNT, require_column_count
from reduce_cli.io.csv import header
from reduce_cli.io.csv.records import Record, RecordParser, Syntax
from reduce_cli.io.csv.shapes import classify_cell
from reduce_cli.io.options import ReadOptions

_DELIMITERS = ",\t;|"
# A sample ends after this many records, or earlier, if it has both the characters and the minimum.
_MAX_SAMPLE_RECORDS = 200
_MIN_SAMPLE_RECORDS = 10
_SAMPLE_CHARACTERS = 1 << 18
_EXCEL_HINT = re.compile(r'"?sep=([,;|\t])"?\n')
_COMMA_OUTSIDE_NUMBER = re.compile("(?<![0-9]),|,(?![0-9])")
_SPACED_QUOTED_HEADER = re.compile(r'"[^"\n]*"(?: "[^"\n]*")++\n')  # the default of R's write.table


@dataclass(frozen=True)
class Dialect:
    syntax: Syntax
    names: tuple[str, ...]  # "" where the header gives none
    width: int  # the cell count of a row; cells beyond the names must be empty
    has_header: bool
    lines_above: int  # titles and comments
    first_data_line: int


def detect_dialect(text: str, input_name: str, options: ReadOptions) -> Dialect:
    """Detect what `options` leaves open from `text`, the first whole lines of the input `input_name`."""
    hint = _EXCEL_HINT.match(text)
    skipped_count = int(bool(hint)) if options.skip_rows is None else options.skip_rows
    text = skip_lines(text, skipped_count)
    delimiter = options.delimiter or (hint[1] if hint else _detect_delimiter(text, options.escape))
    if options.escape is not None and (len(options.escape) != 1 or options.escape in f"{delimiter}\r\n"):
        raise UsageError(f"--escape is {options.escape!r}; give one character other than the delimiter.")
    syntax = Syntax(delimiter, options.escape)
    records = _sample_records(text, syntax, skipped_count + 1)
    if not records:
        list(RecordParser(text, syntax, skipped_count + 1).iter_records())  # raises a more specific error
        raise InputError(
            f"{input_name} is empty{' below --skip-rows' if skipped_count else ''}; give a table."
        )
    require_column_count(max(record.extent for record in records), input_name)
    if options.skip_rows is None:
        records = records[header.count_title_records(records, delimiter) :]
    top, body = records[0], records[1:]
    has_row_labels = options.header is not False and header.has_unnamed_row_labels(top, body, delimiter)
    if not (has_row_labels or (header.is_header(top, body) if options.header is None else options.header)):
        width = header.find_modal_width(records)
        return Dialect(syntax, ("",) * width, width, False, top.line_number - 1, top.line_number)
    if has_row_labels:
        top = top._replace(cells=["", *top.cells])
    if options.header is None and not options.text and not options.missing:
        header.refuse_unit_row(body)
    width = max(header.find_modal_width(body, len(top.cells)), top.extent)
    parser = RecordParser(skip_lines(text, top.line_number - 1 - skipped_count), syntax, top.line_number)
    next(parser.iter_records())
    return Dialect(syntax, tuple(top.cells[:width]), width, True, top.line_number - 1, parser.line_number)


def skip_lines(text: str, line_count: int) -> str:
    parts = text.split("\n", line_count)
    return parts[-1] if len(parts) > line_count else ""


def _sample_records(text: str, syntax: Syntax, line_number: int = 1) -> list[Record]:
    parser, records = RecordParser(text, syntax, line_number), []
    with suppress(InputError):  # if this is the delimiter, the full pass reports the error
        for record in islice(
            filter(lambda record: record.filled_count, parser.iter_records()), _MAX_SAMPLE_RECORDS
        ):
            records.append(record)
            is_complete = parser.position > _SAMPLE_CHARACTERS and len(records) >= _MIN_SAMPLE_RECORDS
            if is_complete or record.extent > MAX_COLUMN_COUNT:
                break
    return records


def _detect_delimiter(text: str, escape: str | None) -> str:
    """Choose the delimiter that splits the most records into the same number of cells."""
    if _SPACED_QUOTED_HEADER.match(text):
        return " "
    escape = escape or '"'  # an undeclared escape is reported later, under the right delimiter
    commas_are_decimal = not _COMMA_OUTSIDE_NUMBER.search(text, 0, _SAMPLE_CHARACTERS)
    scores = {}
    for delimiter in _DELIMITERS:
        records = _sample_records(text, Syntax(delimiter, escape)) if delimiter in text else []
        if (width := header.find_modal_width(records)) > 1:
            matching_count = sum(
                width <= len(record.cells) + 1 and record.extent <= width and len(record.cells) > 1
                for record in records
            )
            scores[delimiter] = (
                matching_count / len(records),
                delimiter != "," or not commas_are_decimal,
                width,
            )
    if scores:
        return max(scores, key=scores.__getitem__)
    if _is_aligned_table(_sample_records(text, Syntax(" ", escape))):
        return " "
    return max(_DELIMITERS, key=text.partition("\n")[0].count)


def _is_aligned_table(records: Sequence[Record]) -> bool:
    if len(records) < 2 or Counter(map(classify_cell, records[-1].cells))["number"] < 2:
        return False
    is_rectangular = len({len(record.cells) for record in records}) == 1
    return is_rectangular or header.has_unnamed_row_labels(records[0], records[1:], " ")
