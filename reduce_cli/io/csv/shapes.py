"""The lexical shape of one cell. The patterns are valid in both Python's `re` and Arrow's RE2."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.csv import clock, dates

MAX_QUOTED_LENGTH = 40  # of a cell in an error message

# Missing values in every column
MISSING_TOKENS = frozenset({
    "", "?", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N",
    "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!",
})  # fmt: skip
# Missing values, in any letter case, in a typed column; among other words they are categories.
_TYPED_MISSING_TOKENS = frozenset({
    "na", "n.a.", "n/a", "none", "null", "(null)", "nil", "nan", "-nan", "missing",
    "-", "--", "–", "—", ".", "..", "0000-00-00", "0000-00-00 00:00:00",
})  # fmt: skip

_DIGITS = "(?:0|[1-9][0-9]*)"
_EXPONENT = "[eE][+-]?[0-9]{1,3}"
_FIRST_GROUP = "[1-9][0-9]{0,2}"
_LAKHS = "[1-9][0-9]?(?:,[0-9]{2}){1,6},[0-9]{3}"


def _build_fraction_pattern(mark: str, grouped: str) -> str:
    return f"[+-]?(?:(?:{_DIGITS}{mark}[0-9]*|{mark}[0-9]+)(?:{_EXPONENT})?|(?:{grouped}){mark}[0-9]+)"


def _remove_group_names(pattern: str) -> str:
    return re.sub(r"\?P<\w+>", "?:", pattern)


class Shape(Enum):
    """A cell has the first shape that it matches."""

    CODE = "0[0-9]+|[+][0-9]{9,}"  # postcodes and telephone numbers
    PADDED_POINT = "[+-]?0[0-9]+[.][0-9]+"  # 005.3: a fixed-width decimal, or a code
    PADDED_COMMA = "[+-]?0[0-9]+,[0-9]+"
    INTEGER = "0|[1-9][0-9]{0,17}|[+](?:0|[1-9][0-9]{0,7})"
    NEGATIVE = "-(?:0|[1-9][0-9]{0,17})"
    LONG = "-?[1-9][0-9]{18,37}"
    ONE_POINT = f"[+-]?{_FIRST_GROUP}[.][0-9]{{3}}"  # 1.234: a fraction, or over a thousand
    ONE_COMMA = f"[+-]?{_FIRST_GROUP},[0-9]{{3}}"
    POINT_FRACTION = _build_fraction_pattern("[.]", f"{_FIRST_GROUP}(?:,[0-9]{{3}})+|{_LAKHS}")
    COMMA_FRACTION = _build_fraction_pattern(",", f"{_FIRST_GROUP}(?:[.][0-9]{{3}})+")
    COMMA_GROUPS = f"[+-]?(?:{_FIRST_GROUP}(?:,[0-9]{{3}}){{2,5}}|{_LAKHS})"
    POINT_GROUPS = f"[+-]?{_FIRST_GROUP}(?:[.][0-9]{{3}}){{2,5}}"
    REAL = f"[+-]?(?:{_DIGITS}{_EXPONENT}|(?i:inf|infinity))"
    BOOLEAN = "(?i:true|false)"
    DATE = _remove_group_names(dates.PATTERN)
    CLOCK = _remove_group_names("|".join(clock.FORMS))


type CellClass = Literal["missing", "number", "boolean", "date", "clock", "word"]

PADDED_SHAPES = frozenset({Shape.PADDED_POINT, Shape.PADDED_COMMA})
NON_NUMERIC_CLASSES: frozendict[Shape, CellClass] = frozendict(
    {Shape.BOOLEAN: "boolean", Shape.DATE: "date", Shape.CLOCK: "clock"}
)
NUMBER_SHAPES = frozenset(Shape) - {Shape.CODE, *PADDED_SHAPES, *NON_NUMERIC_CLASSES}
_ANY_SHAPE = re.compile("|".join(f"(?P<{shape.name}>{shape.value})" for shape in Shape), re.ASCII)

CURRENCIES = "$€£¥₹"
_FORMATTED_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-]?)(?:(?P<before>[{CURRENCIES}]) ?)?(?P<inner_sign>-?)"
    r"(?P<digits>[0-9]{1,3}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|[0-9.,]+(?:[eE][+-]?[0-9]+)?)(?P<late_sign>-?)"
    rf"(?: ?(?P<after>[%{CURRENCIES}])| (?P<word>°?[^\W\d]+(?:/[^\W\d]+)?))?(?(open)\))"
)


class FormattedNumber(NamedTuple):
    plain: str
    unit: str  # "" if there is none


def detect_shape(cell: str) -> Shape | None:
    match = _ANY_SHAPE.fullmatch(cell)
    return Shape[match.lastgroup] if match and match.lastgroup else None


def match_shapes(cells: pa.Array, shapes: Iterable[Shape]) -> pa.Array:
    """Return a mask of the `cells` that match one of `shapes`, even if an earlier shape matches too."""
    return pc.match_substring_regex(cells, f"^(?:{'|'.join(sorted(shape.value for shape in shapes))})$")


def is_missing_token(cell: str) -> bool:
    """Return whether `cell` is a missing value in a column of numbers, dates, times or booleans."""
    return cell in MISSING_TOKENS or cell.lower() in _TYPED_MISSING_TOKENS


def parse_formatted_number(cell: str) -> FormattedNumber | None:
    """Extract the number from a `cell` such as $5, 12 kg, 1 234,5 or (17.25)."""
    if (shape := detect_shape(cell)) is not None:
        return FormattedNumber(cell, "") if shape in NUMBER_SHAPES | PADDED_SHAPES else None
    match = _FORMATTED_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("−", "-"))
    if not match or (match["sign"] == "+" and " " in match["digits"]):
        return None
    minus_count = sum(match[group] in ("(", "-") for group in ("open", "sign", "inner_sign", "late_sign"))
    plain = "-" * minus_count + re.sub("[ '’]", "", match["digits"])
    unit = (match["before"] or "") + (match["after"] or match["word"] or "")
    return FormattedNumber(plain, unit) if detect_shape(plain) in NUMBER_SHAPES else None


def classify_cell(cell: str) -> CellClass:
    if is_missing_token(cell):
        return "missing"
    if shape := detect_shape(cell):
        return NON_NUMERIC_CLASSES.get(shape, "number")
    return "number" if parse_formatted_number(cell) else "word"
