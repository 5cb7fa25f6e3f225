"""Dates as people write them. They are rewritten as ISO 8601, which Arrow validates and converts."""

from collections.abc import Mapping, Set

import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.arrays import build_string_array, build_string_scalar

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = f"(?i:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in _MONTHS)}|sept)"
_TIME = (
    "(?:(?:T|,? )(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    "(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]{1,9}))?)?"
    " ?(?P<meridiem>(?i:am|pm))? ?(?P<zone>Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_DAY, _YEAR = "[0-9]{1,2}", "[0-9]{4}|[0-9]{2}"
_UNAMBIGUOUS_FORMS = (
    f"(?P<year>[0-9]{{4}})[-/.](?P<month>{_DAY}|{_MONTH})[-/.](?P<day>{_DAY})",
    f"(?P<day>{_DAY})[-/ ]?(?P<month>{_MONTH})[.,]?[-/ ]?(?P<year>{_YEAR})",
    f"(?P<month>{_MONTH})[.]? (?P<day>{_DAY}),? (?P<year>[0-9]{{4}})",
)
_FORMS_BY_ORDER = frozendict(
    dmy=f"(?P<day>{_DAY})[-/.](?P<month>{_DAY})[-/.](?P<year>{_YEAR})",
    mdy=f"(?P<month>{_DAY})[-/.](?P<day>{_DAY})[-/.](?P<year>{_YEAR})",
    ymd=f"(?P<year>[0-9]{{2}})[-/.](?P<month>{_DAY})[-/.](?P<day>{_DAY})",
)
ORDERS = tuple(_FORMS_BY_ORDER)
# With dots and a short year, only 31.01.24 is a date: 1.2.10 is a version.
_AMBIGUOUS_FORM = (
    f"{_DAY}[-/]{_DAY}[-/](?:{_YEAR})|{_DAY}[.]{_DAY}[.][0-9]{{4}}|[0-9]{{2}}[.][0-9]{{2}}[.][0-9]{{2}}"
)
PATTERN = f"(?:{'|'.join(_UNAMBIGUOUS_FORMS)}|{_AMBIGUOUS_FORM}){_TIME}"

# What some cell of a column may show, which decides its type
TRAITS = frozendict({
    "time": ":",
    "nanoseconds": ":[0-9]{2}[.,][0-9]{7}",
    "zone": ":.*(?:Z|UTC|GMT|[+-][0-9:]+)$",
    "needs order": f"^(?:{_AMBIGUOUS_FORM})",
    "short year": f"^{_DAY}[-/. ]?(?:{_DAY}[-/.]|{_MONTH}[.,]?[-/ ]?)[0-9]{{2}}(?:$|[^0-9])",
    "short year with dashes": "^[0-9]{2}-[0-9]{2}-[0-9]{2}(?:$|[^0-9])",
})  # fmt: skip

POSIX_FIRST_YEAR = 1969  # two-digit years run from this one for a century
_HISTORICAL_FIRST_YEAR = 1930  # as in Excel
_MIN_IMPLAUSIBLE_YEAR = 2050
_MONTH_NUMBERS = frozendict(
    {name[:length]: f"{number:02}" for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
)
_HOURS = frozendict({
    f"{hour:02}{meridiem}": f"{hour % 12 + offset:02}"
    for hour in range(1, 13)
    for meridiem, offset in (("am", 0), ("pm", 12))
})  # fmt: skip
_ZONES = frozendict(UTC="Z", GMT="Z")


def infer_type(traits: Set[str]) -> pa.DataType:
    """Return the type of a column that has `traits`."""
    if "time" not in traits:
        return pa.date32()
    return pa.timestamp("ns" if "nanoseconds" in traits else "us", "UTC" if "zone" in traits else None)


def infer_first_year(posix_years: Set[int]) -> int:
    """Choose the century of two-digit years that give `posix_years` under POSIX_FIRST_YEAR.

    Birth dates of 55 and 85 are not 2055 and 1985. Only a column that runs on from the present, as
    maturity dates do, reaches the 2050s.
    """
    is_from_present = bool(posix_years) and 2000 <= min(posix_years) < _HISTORICAL_FIRST_YEAR + 100
    is_historical = max(posix_years, default=0) >= _MIN_IMPLAUSIBLE_YEAR and not is_from_present
    return _HISTORICAL_FIRST_YEAR if is_historical else POSIX_FIRST_YEAR


def parse_cells(
    cells: pa.Array, order: str, data_type: pa.DataType, first_year: int = POSIX_FIRST_YEAR
) -> pa.Array:
    """Convert `cells` to `data_type`. Two-digit years run for a century from `first_year`.

    Raises ArrowInvalid if a cell is not a date in `order`, or if only some cells have a time zone.
    """
    try:
        cells[:16].cast(data_type)  # a cast that fails is slow, so try a few cells first
        return cells.cast(data_type)
    except pa.ArrowInvalid:
        encoded = cells.dictionary_encode()
    iso_cells = pa.nulls(len(encoded.dictionary), pa.string())
    for form in (_FORMS_BY_ORDER[order], *_UNAMBIGUOUS_FORMS):
        if iso_cells.null_count:
            matches = pc.extract_regex(encoded.dictionary, f"^{form}{_TIME}$")
            iso_cells = pc.coalesce(iso_cells, _format_as_iso(matches, data_type, first_year))
    if iso_cells.null_count:
        raise pa.ArrowInvalid(f"not a date in the order {order}")
    return iso_cells.cast(data_type).take(encoded.indices)


def _format_as_iso(matches: pa.StructArray, data_type: pa.DataType, first_year: int) -> pa.Array:
    groups = {field.name: values for field, values in zip(matches.type, matches.flatten(), strict=True)}
    full_years = {f"{year % 100:02}": str(year) for year in range(first_year, first_year + 100)}
    month = _translate_cells(pc.ascii_lower(groups["month"]), _MONTH_NUMBERS)
    date = _join_cells(
        "-", _translate_cells(groups["year"], full_years), _pad_cells(month), _pad_cells(groups["day"])
    )
    if data_type == pa.date32():
        return date
    hour = _translate_cells(
        _join_cells("", _pad_cells(groups["hour"]), pc.ascii_lower(groups["meridiem"])), _HOURS
    )
    second = _join_cells(".", _pad_cells(groups["second"]), pc.ascii_rpad(groups["fraction"], 1, "0"))
    time = _join_cells(":", hour, _pad_cells(groups["minute"]), second)
    return _join_cells("T", date, _join_cells("", time, _translate_cells(groups["zone"], _ZONES)))


def _translate_cells(cells: pa.Array, translations: Mapping[str, str]) -> pa.Array:
    indices = pc.index_in(cells, value_set=build_string_array(translations))
    return pc.coalesce(build_string_array(translations.values()).take(indices), cells)


def _pad_cells(cells: pa.Array) -> pa.Array:
    return pc.ascii_lpad(cells, 2, "0")


def _join_cells(separator: str, *parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, build_string_scalar(separator))
