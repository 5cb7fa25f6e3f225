"""Infers each column's type from its profile."""

from collections.abc import Callable, Collection

import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.io.csv import clock, dates
from reduce_cli.io.csv.conversion import Conversion
from reduce_cli.io.csv.profile import VALUES_PER_INVALID_CELL, ColumnProfile, Example
from reduce_cli.io.csv.shapes import CURRENCIES, MAX_QUOTED_LENGTH, MISSING_TOKENS, NUMBER_SHAPES, Shape
from reduce_cli.io.options import ReadOptions

# By decimal mark: the shapes that prove it, that are fractions under it, and that may group thousands
_PROVING_SHAPES = frozendict({
    ".": {Shape.POINT_FRACTION, Shape.COMMA_GROUPS},
    ",": {Shape.COMMA_FRACTION, Shape.POINT_GROUPS},
})  # fmt: skip
_FRACTION_SHAPES = frozendict({
    ".": {Shape.POINT_FRACTION, Shape.ONE_POINT, Shape.REAL},
    ",": {Shape.COMMA_FRACTION, Shape.ONE_COMMA, Shape.REAL},
})  # fmt: skip
_GROUPED_SHAPES = frozendict({
    ".": {Shape.ONE_COMMA, Shape.COMMA_GROUPS, Shape.POINT_FRACTION},
    ",": {Shape.ONE_POINT, Shape.POINT_GROUPS, Shape.COMMA_FRACTION},
})  # fmt: skip
_ORDERED_FAMILIES = frozendict(numbers=NUMBER_SHAPES, dates={Shape.DATE}, times={Shape.CLOCK})


class TypeInferrer:
    """A column that is ambiguous by itself follows the other `profiles` of its table, if they agree.

    `format_location` turns the location of an `Example` into words such as "Line 5".
    """

    def __init__(
        self,
        profiles: Collection[ColumnProfile],
        options: ReadOptions,
        delimiter: str,
        format_location: Callable[[int], str],
    ) -> None:
        self._options, self._delimiter, self._format_location = options, delimiter, format_location
        valid = [profile for profile in profiles if not profile.is_text and not profile.invalid_tokens]
        mark_sets = [
            _find_proven_marks(profile) for profile in valid if profile.shapes.keys() <= NUMBER_SHAPES
        ]
        order_sets = [
            self._find_date_orders(profile) for profile in valid if "needs order" in profile.date_traits
        ]
        self._table_marks = {mark for marks in mark_sets if len(marks) == 1 for mark in marks}
        self._table_orders = {order for orders in order_sets if len(orders) == 1 for order in orders}

    def infer_conversion(self, name: str, profile: ColumnProfile) -> Conversion:
        """Infer the type of the column `name`. Raise InputError if its `profile` is ambiguous."""
        shapes, missing_tokens = (
            profile.shapes.keys(),
            frozenset({*profile.missing_tokens, *self._options.missing}),
        )
        if profile.is_text:
            return self._keep_as_text()
        if not shapes and not profile.invalid_tokens and profile.missing_tokens <= MISSING_TOKENS:
            return Conversion(pa.float64(), missing_tokens)
        if invalid := self._find_invalid_cell(profile):
            example, family = invalid
            hint = f"give --missing {example.cell[:MAX_QUOTED_LENGTH]!r} if it is a missing value"
            return self._refuse_or_keep_text(
                name, f"{self._describe_cell(name, example)}, among {family}", hint
            )
        if not shapes or profile.invalid_tokens:
            return self._keep_as_text()
        if shapes <= NUMBER_SHAPES:
            return self._infer_number(name, profile, missing_tokens)
        if shapes == {Shape.BOOLEAN}:
            return Conversion(pa.bool_(), missing_tokens)
        if shapes == {Shape.DATE}:
            return self._infer_date(name, profile, missing_tokens)
        if shapes == {Shape.CLOCK} and (data_type := clock.infer_type(profile.clock_traits)):
            minutes_first = clock.has_minutes_first(profile.clock_traits)
            note = (
                f"Cells such as 12:30 in {name!r} are read as minutes and seconds." if minutes_first else None
            )
            return Conversion(data_type, missing_tokens, minutes_first=minutes_first, note=note)
        return Conversion(pa.string(), missing_tokens)

    def _keep_as_text(self, note: str | None = None) -> Conversion:
        return Conversion(pa.string(), MISSING_TOKENS | set(self._options.missing), note=note)

    def _refuse_or_keep_text(self, name: str, reason: str, hint: str) -> Conversion:
        """Text loses nothing, but a learner would take each value for a category."""
        if self._options.allow_invalid_tokens:
            return self._keep_as_text(f"{reason}, so the column is read as text.")
        raise InputError(f"{reason}; {hint}, or give --text {name!r} to read the column as text.")

    def _find_invalid_cell(self, profile: ColumnProfile) -> tuple[Example, str] | None:
        """Return the first of a few cells that are outside the family of all others, and that family."""
        if Shape.CODE in profile.shapes:
            return None
        counts = {
            "numbers": profile.value_count - profile.shape_counts.total(),
            "dates": profile.shape_counts[Shape.DATE],
            "times": profile.shape_counts[Shape.CLOCK],
        }
        family = max(counts, key=counts.__getitem__)
        examples = [
            example for shape, example in profile.shapes.items() if shape not in _ORDERED_FAMILIES[family]
        ]
        examples += profile.invalid_tokens.values()
        other_count = profile.value_count + profile.invalid_count - counts[family]
        is_rare = counts[family] >= VALUES_PER_INVALID_CELL * max(1, other_count)
        return (min(examples), family) if examples and is_rare else None

    def _infer_number(self, name: str, profile: ColumnProfile, missing_tokens: frozenset[str]) -> Conversion:
        shapes, units = profile.shapes.keys(), set(profile.units)
        if len(units := units - {""} if units <= {"", *CURRENCIES} else units) > 1:
            return self._infer_mixed_units(name, profile)
        mark = self._options.decimal or self._infer_decimal_mark(name, profile)
        other_mark = ".,".replace(mark, "")
        if conflicts := [profile.shapes[shape] for shape in _PROVING_SHAPES[other_mark] & shapes]:
            reason = f"{self._describe_cell(name, min(conflicts))}, but the decimal mark is {mark!r}"
            return self._refuse_or_keep_text(name, reason, "fix it, set --decimal")
        if shapes & _FRACTION_SHAPES[mark]:
            data_type = pa.float64()
        elif profile.min_long >= -(2**63) and profile.max_long < 2**63:
            data_type = pa.int64()
        elif profile.min_long == 0 and profile.max_long < 2**64 and shapes <= {Shape.INTEGER, Shape.LONG}:
            data_type = pa.uint64()
        else:
            return Conversion(pa.string(), missing_tokens)  # no number type holds such identifiers exactly
        separator = other_mark if shapes & _GROUPED_SHAPES[mark] else None
        note = next(
            (f"{name!r} is read as numbers, without the unit {unit!r}." for unit in units if unit), None
        )
        return Conversion(data_type, missing_tokens, mark, separator, bool(profile.unit_counts), note=note)

    def _infer_mixed_units(self, name: str, profile: ColumnProfile) -> Conversion:
        counts = {unit: count for unit, count in profile.unit_counts.items() if unit}
        counts[""] = profile.value_count - sum(counts.values())
        main_unit = max(counts, key=counts.__getitem__)
        if counts[main_unit] < VALUES_PER_INVALID_CELL * (profile.value_count - counts[main_unit]):
            return self._keep_as_text(f"{name!r} has numbers in different units, so it is read as text.")
        example = min(example for unit, example in profile.units.items() if unit != main_unit)
        reason = f"{self._describe_cell(name, example)}, whose unit is not that of the other numbers"
        return self._refuse_or_keep_text(name, reason, "convert it")

    def _infer_decimal_mark(self, name: str, profile: ColumnProfile) -> str:
        if marks := _find_proven_marks(profile):
            # In a file of commas and decimal points, "1,2" is more likely a list than a number.
            return "." if self._delimiter == "," and "." in self._table_marks else max(marks)
        ambiguous_shapes = profile.shapes.keys() & {Shape.ONE_POINT, Shape.ONE_COMMA}
        if ambiguous_shapes and len(self._table_marks) == 1:
            return next(iter(self._table_marks))
        # Semicolons are the convention where 1.234 is over a thousand.
        if Shape.ONE_COMMA not in ambiguous_shapes and (self._delimiter != ";" or not ambiguous_shapes):
            return "."
        example = min(profile.shapes[shape] for shape in ambiguous_shapes)
        raise InputError(
            f"{self._describe_cell(name, example)}, which may be a fraction or over a thousand; "
            "give the decimal mark with --decimal . or --decimal ,"
        )

    def _find_date_orders(self, profile: ColumnProfile) -> set[str]:
        if self._options.date_order:
            return profile.date_orders & {self._options.date_order}
        return profile.date_orders - (set() if "short year with dashes" in profile.date_traits else {"ymd"})

    def _infer_date(self, name: str, profile: ColumnProfile, missing_tokens: frozenset[str]) -> Conversion:
        orders, example = self._find_date_orders(profile), profile.shapes[Shape.DATE]
        if not orders:
            if len(example.cell) <= len("18.00.00"):
                return self._keep_as_text()  # a code, or a time of day with dots
            reason = f"{name!r} has dates such as {example.cell!r}, but not all are valid and alike"
            return self._refuse_or_keep_text(name, reason, "fix them, check --date-order")
        needs_order = "needs order" in profile.date_traits
        if needs_order and len(orders) > 1 and len(orders := orders & self._table_orders) != 1:
            raise InputError(
                f"{self._describe_cell(name, example)}, and no date shows whether the day or the month comes "
                "first; give --date-order dmy, mdy or ymd."
            )
        order = orders.pop() if needs_order else None
        first_year = dates.infer_first_year(profile.years.get(order or dates.ORDERS[0], set()))
        return Conversion(
            dates.infer_type(profile.date_traits), missing_tokens, date_order=order, first_year=first_year
        )

    def _describe_cell(self, name: str, example: Example) -> str:
        cell = example.cell[:MAX_QUOTED_LENGTH]
        return f"{self._format_location(example.location)} has {cell!r} in the column {name!r}"


def _find_proven_marks(profile: ColumnProfile) -> set[str]:
    return {mark for mark, shapes in _PROVING_SHAPES.items() if shapes & profile.shapes.keys()}
