"""From a column's text cells to its values."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.arrays import build_null_scalar, build_string_array
from reduce_cli.io.csv import clock, dates
from reduce_cli.io.csv.shapes import parse_formatted_number


@dataclass(frozen=True)
class Conversion:
    """The inferred type of a column, and how its cells spell values of that type."""

    type: pa.DataType
    missing_tokens: frozenset[str]
    decimal_mark: str | None = None
    thousands_separator: str | None = None
    has_formatted_numbers: bool = False
    date_order: str | None = None
    first_year: int = dates.POSIX_FIRST_YEAR
    minutes_first: bool = False
    note: str | None = None  # for the report

    def convert_cells(self, cells: pa.Array) -> pa.Array:
        is_missing = (
            pc.is_in(cells, value_set=build_string_array(self.missing_tokens))
            if self.missing_tokens
            else None
        )
        if is_missing is not None and is_missing.true_count:
            cells = pc.if_else(is_missing, build_null_scalar(pa.string()), cells)
        if pa.types.is_time(self.type) or pa.types.is_duration(self.type):
            return clock.parse_cells(cells, self.type, self.minutes_first)
        if pa.types.is_temporal(self.type):
            return dates.parse_cells(cells, self.date_order or dates.ORDERS[0], self.type, self.first_year)
        if self.has_formatted_numbers:
            encoded = cells.dictionary_encode()
            numbers = filter(None, map(parse_formatted_number, encoded.dictionary.to_pylist()))
            cells = build_string_array(number.plain for number in numbers).take(encoded.indices)
        if self.thousands_separator and _may_contain(cells, self.thousands_separator):
            cells = pc.replace_substring(cells, self.thousands_separator, "")
        if self.decimal_mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        if self.decimal_mark and _may_contain(cells, "+"):
            cells = pc.ascii_ltrim(cells, "+")
        return cells.cast(self.type)


def _may_contain(cells: pa.Array, character: str) -> bool:
    """Scan the whole data buffer of `cells`, which is far faster than a search of each cell."""
    data = cells.buffers()[2]
    return data is not None and character.encode() in data.to_pybytes()
