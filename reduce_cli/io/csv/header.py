"""Tells titles, a header and a row of units from data, in a sample of records."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise

from reduce_cli.errors import InputError
from reduce_cli.io.csv.records import Record
from reduce_cli.io.csv.shapes import MAX_QUOTED_LENGTH, classify_cell

_MAX_TITLE_RECORDS = 100
_CLASSIFIED_CELL_COUNT = 30  # from the end of the sample, which is the farthest from any header
_MIN_NUMBERED_COLUMNS = 6  # a shorter arithmetic sequence could as well be data
_MIN_ROWS_PER_CATEGORY = 10  # with so many, a word that never recurs is probably a column name
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_SHORT_INTEGER = re.compile("[0-9]{1,9}")


def find_modal_width(records: Sequence[Record], preferred_width: int = 0) -> int:
    """Return the most frequent cell count of `records`. `preferred_width` breaks a tie."""
    counts = Counter(len(record.cells) for record in records)
    return max(
        counts, key=lambda width: (counts[width], width == preferred_width, width), default=preferred_width
    )


def count_title_records(records: Sequence[Record], delimiter: str) -> int:
    """Count the leading `records` that are comments, or that a certain header follows."""
    width = find_modal_width(records)
    used_width = max((record.extent for record in records if len(record.cells) == width), default=0)
    has_values = not _has_only_words(records[-1])
    for index, (record, below) in enumerate(pairwise(records[:_MAX_TITLE_RECORDS])):
        is_full = (
            len(record.cells) >= used_width
            and 2 * record.filled_count > used_width
            and record.extent <= width
        )
        has_better_successor = (
            has_values
            and below.filled_count > record.filled_count
            and _has_only_words(below)
            and len(below.cells) >= used_width
        )
        body = records[index + 1 :]
        if has_unnamed_row_labels(record, body, delimiter):
            return index
        if is_full and not has_better_successor:
            above = records[:index]
            are_comments = all(title.cells[0].startswith("#") for title in above)
            are_single_words = used_width > 2 and all(
                title.extent == 1 and _has_only_words(title) for title in above
            )
            return index if are_comments or are_single_words or _is_certain_header(record, body) else 0
    return 0


def has_unnamed_row_labels(top: Record, body: Sequence[Record], delimiter: str) -> bool:
    """Return whether each record of `body` starts with a label for which the header `top` has no cell."""
    width = len(top.cells) + 1
    if not body or any(len(record.cells) != width for record in body) or top.filled_count < width - 1:
        return False
    labels, *columns = _transpose_records(body, width)
    if not all(labels) or len(set(labels)) < len(labels) or top.cells[0].startswith("#"):
        return False
    if not any(columns[-1]):
        return False  # a delimiter at the end of each row
    are_row_numbers = any(labels == list(map(str, range(start, start + len(body)))) for start in (0, 1))
    if not are_row_numbers and _is_certain_header(body[0], body[1:]):
        return False  # `top` is a title
    if top.starts_with_quote and all(record.starts_with_quote for record in body):
        return True
    if width < 3 or not _is_certain_header(top._replace(cells=["", *top.cells]), body):
        return False
    if delimiter != ",":
        return are_row_numbers or all(classify_cell(label) == "word" for label in labels)
    # An unquoted decimal comma gives each row one more cell too.
    are_digits = [all(cell.lstrip("-").isdigit() for cell in column) for column in columns]
    return are_row_numbers and not any(map(all, pairwise(are_digits)))


def is_header(top: Record, body: Sequence[Record]) -> bool:
    """Return whether `top` names the columns of `body`. Raise InputError if that is ambiguous."""
    if _is_certain_header(top, body):
        return True
    words = [
        (cell, column)
        for cell, column in zip(top.cells, _transpose_records(body, len(top.cells)), strict=True)
        if classify_cell(cell) == "word"
    ]
    recurring_count = sum(cell in column for cell, column in words)
    if _has_only_words(top):
        return 2 * recurring_count <= len(words)  # a header, unless its cells are among the categories below
    if not recurring_count and any(
        _MIN_ROWS_PER_CATEGORY * len(set(column)) <= len(column) for _, column in words
    ):
        raise InputError(
            f"Line {top.line_number} could be a header or a row of data; give --header or --no-header."
        )
    return False


def refuse_unit_row(body: Sequence[Record]) -> None:
    """Raise InputError if the first record of `body` holds units or a second header."""
    if len(body) < 3 or not _has_only_words(body[0]):
        return
    first = body[0]
    classes = [
        set(map(classify_cell, column)) - {"missing"}
        for column in _transpose_records(body[1:], len(first.cells))
    ]
    has_values = [len(column_classes) == 1 and column_classes != {"word"} for column_classes in classes]
    units = [cell for cell in compress(first.cells, has_values) if classify_cell(cell) == "word"]
    if not "".join(first.cells).strip("-"):
        units = list(filter(None, first.cells))
    # One word in an otherwise ordinary row is an invalid token, which type inference reports.
    if units and (sum(has_values) > 1 or first.filled_count < len(first.cells)):
        raise InputError(
            f"Line {first.line_number} has {units[0][:MAX_QUOTED_LENGTH]!r} and no numbers, like units or a "
            "second header; remove it, or give --header to take it as data."
        )


def _transpose_records(records: Sequence[Record], width: int) -> list[list[str]]:
    return [
        [record.cells[index] for record in records if index < len(record.cells)] for index in range(width)
    ]


def _classify_column(cells: Sequence[str]) -> str:
    counts = Counter(map(classify_cell, cells[-_CLASSIFIED_CELL_COUNT:]))
    del counts["missing"]
    return max(counts, key=lambda cell_class: (counts[cell_class], cell_class != "word"), default="missing")


def _has_only_words(record: Record) -> bool:
    return all(classify_cell(cell) in ("word", "missing") for cell in record.cells)


def _is_certain_header(top: Record, body: Sequence[Record]) -> bool:
    """Words stand above values; or the numbers above them are years, or an arithmetic sequence."""
    numbers, cells_below = [], []
    for cell, column in zip(top.cells, _transpose_records(body, len(top.cells)), strict=True):
        cell_class, column_class = classify_cell(cell), _classify_column(column)
        if (
            cell_class != "missing"
            and column_class not in ("word", "missing", cell_class)
            and cell not in column
        ):
            return True
        if cell_class == "number":
            numbers.append(cell)
            cells_below += column
    if not numbers or not all(map(_SHORT_INTEGER.fullmatch, numbers)):
        return False
    if all(map(_YEAR.fullmatch, numbers)) and 2 * sum(map(bool, map(_YEAR.fullmatch, cells_below))) < len(
        cells_below
    ):
        return True
    steps = {int(right) - int(left) for left, right in pairwise(numbers)}
    is_pandas_default = numbers[0] == "0" and steps == {1} and any("." in cell for cell in cells_below)
    return is_pandas_default or (len(numbers) >= _MIN_NUMBERED_COLUMNS and len(steps) == 1 and min(steps) > 0)
