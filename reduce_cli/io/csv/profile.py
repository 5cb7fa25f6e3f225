"""What a whole column of text cells looks like."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.arrays import build_string_array
from reduce_cli.io.csv import clock, dates
from reduce_cli.io.csv.shapes import (
    NON_NUMERIC_CLASSES,
    PADDED_SHAPES,
    Shape,
    detect_shape,
    is_missing_token,
    match_shapes,
    parse_formatted_number,
)

# Cells of another kind are errors in the data, and not categories, among this many times as many values.
VALUES_PER_INVALID_CELL = 20
# With more distinct units, or tokens that look like identifiers, the column is text.
_MAX_DISTINCT_CODES = 5
# Tokens are inspected one by one in Python, so a column of free text must be recognized early.
_MAX_DISTINCT_TOKENS = 200
_FIRST_BATCH_SIZE = 64
_IDENTIFIER = re.compile(r"[^\W\d_].*\d|\d.*[^\W\d_]|\d[-/ ]+\d")


class Example(NamedTuple):
    location: int  # increases with the line number
    cell: str


class ColumnProfile:
    """Accumulates over a column of `cell_count` cells.

    `missing_tokens` are the values of --missing. If `is_text` is true, no cell is inspected.
    """

    def __init__(self, cell_count: int, missing_tokens: Iterable[str], is_text: bool = False) -> None:
        self.cell_count = cell_count
        self.is_text = is_text
        self.missing_tokens: set[str] = set()  # the spellings that occur
        self.missing_count = 0
        self.shapes: dict[Shape, Example] = {}
        self.shape_counts: Counter[Shape] = Counter()  # of the non-numeric shapes
        self.invalid_tokens: dict[str, Example] = {}
        self.invalid_count = 0
        self.units: dict[str, Example] = {}  # "" for a number that has none
        self.unit_counts: Counter[str] = Counter()  # of the formatted numbers
        self.min_long = self.max_long = 0  # of the integers with over 18 digits
        self.clock_traits: set[str] = set()
        self.date_traits: set[str] = set()
        self.date_orders = set(dates.ORDERS)  # those in which every cell is a date
        self.years: dict[str, set[int]] = {}  # by date order, if some have two digits
        self._declared_missing = set(missing_tokens)
        self._identifier_count = 0
        self._skipped_shapes: set[Shape] = set()  # further cells of these shapes add no information

    @property
    def value_count(self) -> int:
        return self.cell_count - self.missing_count - self.invalid_count

    def add_cells(self, cells: pa.Array, locations: pa.Array) -> None:
        """Profile the next `cells`. `locations` has an integer for each, which its `Example` records."""
        # Each step inspects a few cells in Python, and Arrow then skips all that are like them.
        remaining = pa.record_batch([cells, locations], ["cell", "location"])
        batch_size, known_counts = _FIRST_BATCH_SIZE, (0, 0, 0)
        while remaining.num_rows and not self.is_text:
            counts = (len(self._skipped_shapes), len(self.missing_tokens), len(self.invalid_tokens))
            if counts != known_counts:
                remaining, known_counts = self._skip_known_cells(remaining), counts
            self._inspect_cells(remaining[:batch_size])
            remaining, batch_size = remaining[batch_size:], 2 * batch_size
        if self.is_text:
            return
        if Shape.LONG in self._skipped_shapes:
            self._measure_long_integers(cells)
        for shape in self.shapes.keys() & NON_NUMERIC_CLASSES.keys():
            matching = cells.filter(match_shapes(cells, [shape]))
            self.shape_counts[shape] += len(matching)
            if shape == Shape.DATE:
                self._validate_dates(matching.unique())
            elif shape == Shape.CLOCK:
                self.clock_traits |= _find_traits(self._select_values(matching.unique()), clock.TRAITS)

    def resolve_padded_decimals(self, iter_cells: Callable[[], Iterator[pa.Array]]) -> None:
        """Decide whether cells such as 005.3 are decimals of one width, or codes such as ICD-9's.

        `iter_cells` starts another pass over the column, which only such a column needs.
        """
        if self.is_text or not (padded_shapes := self.shapes.keys() & PADDED_SHAPES):
            return
        signed_widths, unsigned_widths = set(), set()
        for cells in map(self._select_values, iter_cells()):
            signed_widths |= set(pc.binary_length(cells).unique().to_pylist())
            unsigned_widths |= set(pc.binary_length(pc.ascii_ltrim(cells, "+-")).unique().to_pylist())
        has_one_width = len(signed_widths) == 1 or len(unsigned_widths) == 1
        for shape in padded_shapes:
            fraction_shape = Shape.POINT_FRACTION if shape == Shape.PADDED_POINT else Shape.COMMA_FRACTION
            self.shapes.setdefault(fraction_shape if has_one_width else Shape.CODE, self.shapes.pop(shape))

    def _select_values(self, cells: pa.Array) -> pa.Array:
        tokens = build_string_array([*self.missing_tokens, *self._declared_missing, *self.invalid_tokens])
        return cells.filter(pc.invert(pc.is_in(cells, value_set=tokens)))

    def _skip_known_cells(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        present = _exclude_cells(batch, self.missing_tokens)
        valid = _exclude_cells(present, self.invalid_tokens)
        self.missing_count += batch.num_rows - present.num_rows
        self.invalid_count += present.num_rows - valid.num_rows
        if not self._skipped_shapes or not valid.num_rows:
            return valid
        return valid.filter(pc.invert(match_shapes(valid[0], self._skipped_shapes)))

    def _inspect_cells(self, batch: pa.RecordBatch) -> None:
        cells = batch[0].to_pylist()
        first_locations = dict(zip(reversed(cells), reversed(batch[1].to_pylist()), strict=True))
        for cell, count in Counter(cells).items():
            self._inspect_cell(Example(first_locations[cell], cell), count)
            if self._has_text_evidence():
                break
        self.is_text = self._has_text_evidence()

    def _inspect_cell(self, example: Example, count: int) -> None:
        cell = example.cell
        if cell in self._declared_missing or is_missing_token(cell):
            self.missing_tokens.add(cell)
            self.missing_count += count
        elif shape := detect_shape(cell):
            self.shapes.setdefault(shape, example)
            self._skipped_shapes.add(shape)
            self.units.setdefault("", example)
        elif (
            (number := parse_formatted_number(cell))
            and (shape := detect_shape(number.plain))
            and shape != Shape.LONG
        ):
            self.shapes.setdefault(shape, example)
            self.units.setdefault(number.unit, example)
            self.unit_counts[number.unit] += count
        else:
            self._identifier_count += cell not in self.invalid_tokens and bool(_IDENTIFIER.search(cell[:100]))
            self.invalid_tokens.setdefault(cell, example)
            self.invalid_count += count

    def _has_text_evidence(self) -> bool:
        return (
            max(len(self.units), self._identifier_count) > _MAX_DISTINCT_CODES
            or len(self.invalid_tokens) > _MAX_DISTINCT_TOKENS
            or VALUES_PER_INVALID_CELL * self.invalid_count > self.cell_count
        )

    def _measure_long_integers(self, cells: pa.Array) -> None:
        if len(long_cells := cells.filter(match_shapes(cells, [Shape.LONG]))):
            extremes = pc.min_max(long_cells.cast(pa.decimal128(38, 0))).as_py()
            self.min_long = min(self.min_long, int(extremes["min"]))
            self.max_long = max(self.max_long, int(extremes["max"]))

    def _validate_dates(self, cells: pa.Array) -> None:
        # MySQL's missing value has the shape of a date, so it may have been skipped.
        self.missing_tokens.update(
            filter(is_missing_token, cells.filter(pc.starts_with(cells, "0000")).to_pylist())
        )
        cells = self._select_values(cells)
        if not len(cells) or not self.date_orders:
            return
        traits = _find_traits(cells, dates.TRAITS)
        # Earlier cells were validated against the type that they needed, and may not fit a new one.
        zones_differ = bool(self.date_traits) and ("zone" in traits) != ("zone" in self.date_traits)
        self.date_traits |= traits | {"date"}
        valid_orders = set()
        for order in self.date_orders if "needs order" in traits else dates.ORDERS[:1]:
            with suppress(pa.ArrowInvalid):
                values = dates.parse_cells(cells, order, dates.infer_type(self.date_traits))
                valid_orders |= {order} if "needs order" in traits else self.date_orders
                if "short year" in traits:
                    years = pc.year(values.cast(pa.date32())).unique().to_pylist()
                    self.years.setdefault(order, set()).update(years)
        self.date_orders = set() if zones_differ else valid_orders


def _exclude_cells(batch: pa.RecordBatch, cells: Collection[str]) -> pa.RecordBatch:
    return (
        batch.filter(pc.invert(pc.is_in(batch[0], value_set=build_string_array(cells)))) if cells else batch
    )


def _find_traits(cells: pa.Array, patterns: Mapping[str, str]) -> set[str]:
    return {name for name, pattern in patterns.items() if pc.match_substring_regex(cells, pattern).true_count}
