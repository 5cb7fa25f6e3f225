"""Recognizes a last row of totals by its arithmetic. A label is no proof: Total is also a brand."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.arrays import build_string_array
from reduce_cli.io.csv.conversion import Conversion
from reduce_cli.io.csv.inference import TypeInferrer
from reduce_cli.io.csv.profile import ColumnProfile
from reduce_cli.io.csv.shapes import classify_cell, parse_formatted_number
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.spool import Chunk, MemoryChunk

_TOTAL_LABEL = re.compile(
    r"\b(?:(?:sub)?tota+l[ei]?s?|sum(?:me|ma)?|somme|gesamt\w*|insgesamt|overall|all)\b", re.IGNORECASE
)
_STATISTIC_LABEL = re.compile(
    r"(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count):?$", re.IGNORECASE
)
_MAX_SUMMARY_ROWS = 5
_MAX_CHECKED_COLUMNS = 16  # each costs several passes over the file
_MIN_ADDENDS = 2  # a row that repeats the only other one is no evidence
# One sum of this many non-zero values is no coincidence, whatever rates the row's other cells hold.
_MIN_CONCLUSIVE_ADDENDS = 10
_RELATIVE_TOLERANCE = 1e-9  # for the order of floating-point additions

type _Relation = Literal["conclusive sum", "sum", "compatible", "unrelated"]


def count_summary_rows(chunks: Sequence[Chunk], options: ReadOptions) -> int:
    """Count the last rows of `chunks`, the cell tables of one file, that summarize the others.

    They are a row of totals, and the labelled statistics next to it.
    """
    row_count = sum(chunk.row_count for chunk in chunks)
    candidates: list[pa.Table] = []
    while len(candidates) < min(_MAX_SUMMARY_ROWS, row_count - _MIN_ADDENDS):
        chunks, row = split_last_row(chunks)
        candidates.append(row)
        cells = _get_cells(row)
        if cells[0] and not any(_TOTAL_LABEL.search(cell) or _STATISTIC_LABEL.match(cell) for cell in cells):
            break
        if any(_holds_totals(candidate, chunks, options) for candidate in candidates):
            return len(candidates)
        if not cells[0]:
            break
    return 0


def split_last_row(chunks: Sequence[Chunk]) -> tuple[list[Chunk], pa.Table]:
    """Return `chunks` without their last row, and that row."""
    table = chunks[-1].read_table(None)
    return [*chunks[:-1], *([MemoryChunk(table[:-1])] if len(table) > 1 else [])], table[-1:]


def _get_cells(row: pa.Table) -> list[str]:
    return [column[0].as_py() for column in row.columns[:-1]]


def _holds_totals(row: pa.Table, body: Sequence[Chunk], options: ReadOptions) -> bool:
    cells, chunks = _get_cells(row), [*body, MemoryChunk(row)]
    classes = [classify_cell(cell) for cell in cells]
    words = [
        cell
        for cell, cell_class in zip(cells, classes, strict=True)
        if cell_class not in ("number", "clock", "missing")
    ]
    has_label = any(map(_TOTAL_LABEL.search, words))
    if words and not has_label:
        return False
    row_count = sum(chunk.row_count for chunk in chunks)
    indices = [index for index, cell_class in enumerate(classes) if cell_class == "number"]
    relations = set()
    for index in indices[:_MAX_CHECKED_COLUMNS]:
        relations.add(relation := _relate_to_column(chunks, index, cells[index], row_count, options))
        if relation == ("conclusive sum" if has_label else "unrelated"):
            return has_label
    if not has_label:
        return "conclusive sum" in relations
    return all(map(_TOTAL_LABEL.search, words)) and "sum" in relations and "unrelated" not in relations


def _relate_to_column(
    chunks: Sequence[Chunk], index: int, cell: str, row_count: int, options: ReadOptions
) -> _Relation:
    """Compare `cell`, the last of the column at `index`, with the sum and the mean of the others."""
    profile = ColumnProfile(row_count, options.missing)
    for chunk in chunks:
        table = chunk.read_table(None)
        profile.add_cells(table[index].combine_chunks(), table[-1].combine_chunks())
    profile.resolve_padded_decimals(
        lambda: (chunk.read_table(None)[index].combine_chunks() for chunk in chunks)
    )
    relations = set()
    # The table's decimal mark is not known yet, and a false one does not give an equal sum.
    for mark in options.decimal or ".,":
        lenient_options = replace(options, decimal=mark, allow_invalid_tokens=True)
        conversion = TypeInferrer([], lenient_options, "", str).infer_conversion("", profile)
        if conversion.decimal_mark and cell not in conversion.missing_tokens:
            relations.add(_compare_values(chunks, index, cell, replace(conversion, type=pa.float64())))
    ranking: tuple[_Relation, ...] = ("conclusive sum", "sum", "compatible", "unrelated")
    return next((relation for relation in ranking if relation in relations), "compatible")


def _compare_values(chunks: Sequence[Chunk], index: int, cell: str, conversion: Conversion) -> _Relation:
    last = conversion.convert_cells(build_string_array([cell]))[0].as_py()
    total, magnitude, value_count, addend_count = -last, 0.0, -1, -bool(last)
    are_integers = True
    for chunk in chunks:
        values = conversion.convert_cells(chunk.read_table(None)[index].combine_chunks()).drop_null()
        total += pc.sum(values, min_count=0).as_py()
        magnitude += pc.sum(pc.abs(values), min_count=0).as_py()
        value_count += len(values)
        addend_count += values.cast(pa.bool_()).true_count
        are_integers &= pc.floor(values).equals(values)
    if not math.isfinite(magnitude) or not value_count:
        return "unrelated"
    half_step = _get_last_digit_value(cell, conversion) / 2
    # A spreadsheet sums unrounded values, and shows each rounded; the errors add like a random walk.
    # Integers are counts unless they are so large that a near miss is no coincidence.
    rounding_error = half_step * (1 + 2 * math.sqrt(value_count))
    is_exact = are_integers and rounding_error > abs(last) / 1000
    if abs(total - last) <= (0 if is_exact else rounding_error) + _RELATIVE_TOLERANCE * magnitude:
        return (
            "conclusive sum"
            if addend_count >= _MIN_CONCLUSIVE_ADDENDS and last
            else "sum"
            if addend_count >= _MIN_ADDENDS
            else "compatible"
        )
    return (
        "compatible"
        if abs(total / value_count - last) <= 2 * half_step or last == value_count
        else "unrelated"
    )


def _get_last_digit_value(cell: str, conversion: Conversion) -> float:
    number = parse_formatted_number(cell)
    plain = (number.plain if number else cell).replace(conversion.thousands_separator or " ", "")
    return 10.0 ** int(Decimal(plain.replace(",", ".")).as_tuple().exponent)
