"""Times of day and durations: 13:05, 1:05 PM, 25:30:00.5, "2 days 01:00:00" and ISO 8601's PT10M."""

from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.io.arrays import build_integer_array, convert_to_numpy
from reduce_cli.io.text import SECONDS_PER_DAY, TICKS_PER_SECOND

_FRACTION = "(?:[.,](?P<fraction>[0-9]{1,9}))?"
_MINUTES_ONWARD = f":(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?{_FRACTION}"
# Five digits of days or hours still fit 64 bits of nanoseconds.
FORMS = (
    f"(?:(?P<days>-?[0-9]{{1,5}}) days?,? [+]?|(?P<sign>-))?(?P<hours>[0-9]{{1,5}}){_MINUTES_ONWARD}",
    f"(?P<sign>-)?(?P<days>[0-9]{{1,5}})[.](?P<hours>[0-2][0-9]){_MINUTES_ONWARD}",  # .NET
    f"(?P<hours>0?[1-9]|1[0-2]){_MINUTES_ONWARD} ?(?P<meridiem>(?i:am|pm))",
    "(?P<sign>-)?P(?:(?P<days>[0-9]{1,5})D)?T(?P<hours>[0-9]{1,5})H"
    f"(?:(?P<minutes>[0-9]{{1,6}})M)?(?:(?P<seconds>[0-9]{{1,8}}){_FRACTION}S)?",
    f"(?P<sign>-)?P(?:(?P<days>[0-9]{{1,5}})D)?T(?P<minutes>[0-9]{{1,6}})M(?:(?P<seconds>[0-9]{{1,8}}){_FRACTION}S)?",
    f"(?P<sign>-)?P(?:(?P<days>[0-9]{{1,5}})D)?T(?P<seconds>[0-9]{{1,8}}){_FRACTION}S",
)

# What some cell of a column may show, which decides its type
TRAITS = frozendict({
    "duration": "^(?:-|P|[0-9]+(?: d|[.])|[0-9]{3,}:|2[4-9]:|[3-9][0-9]:)",
    "meridiem": "(?i:[ap]m)$",
    "nanoseconds": "[.,][0-9]{7}",
    "two fields": "^-?[0-9]+:[0-9]+(?:[.,][0-9]+)?$",
    "two fields with a fraction": "^-?[0-9]+:[0-9]+[.,][0-9]+$",
    "two fields past 24": "^-?(?:2[5-9]|[3-9][0-9]|[0-9]{3,}):[0-9]+$",
    "three fields, unpadded": "^-?[0-9]:[0-9]+:[0-9.,]+$",
})  # fmt: skip


def has_minutes_first(traits: Set[str]) -> bool:
    """Return whether cells of two fields are minutes and seconds, as 59:30 is beside 1:02:10."""
    evidence = {"two fields with a fraction", "two fields past 24", "three fields, unpadded"}
    return "two fields" in traits and bool(evidence & traits)


def infer_type(traits: Set[str]) -> pa.DataType | None:
    """Return the type of a column with `traits`, or None if it mixes times of day and durations."""
    unit = "ns" if "nanoseconds" in traits else "us"
    if "duration" not in traits and not has_minutes_first(traits):
        return pa.time64(unit)
    return None if "meridiem" in traits else pa.duration(unit)


def parse_cells(cells: pa.Array, data_type: pa.DataType, minutes_first: bool) -> pa.Array:
    """Convert `cells`, each of which is null or has one of the FORMS, to `data_type`."""
    encoded = cells.dictionary_encode()
    nanoseconds = np.zeros(len(encoded.dictionary), np.int64)
    for form in FORMS:
        matches = pc.extract_regex(encoded.dictionary, f"^(?:{form})$")
        if matches.null_count < len(matches):
            is_match = convert_to_numpy(matches.is_valid()).astype(bool)
            nanoseconds[is_match] = _compute_nanoseconds(
                matches.drop_null(), minutes_first and form == FORMS[0]
            )
    ticks = nanoseconds // (TICKS_PER_SECOND["ns"] // TICKS_PER_SECOND[data_type.unit])
    return build_integer_array(ticks).cast(data_type).take(encoded.indices)


def _compute_nanoseconds(matches: pa.StructArray, minutes_first: bool) -> np.ndarray:
    groups = {field.name: values for field, values in zip(matches.type, matches.flatten(), strict=True)}
    zeros = np.zeros(len(matches), np.int64)

    def parse_group(name: str) -> np.ndarray:
        return convert_to_numpy(pc.ascii_lpad(groups[name], 1, "0")) if name in groups else zeros

    def match_group(name: str, pattern: str) -> np.ndarray:
        return (
            convert_to_numpy(pc.match_substring_regex(groups[name], pattern)) if name in groups else zeros
        ) > 0

    hours = parse_group("hours")
    if "meridiem" in groups:
        hours = hours % 12 + 12 * match_group("meridiem", "[pP]")
    seconds = (hours * 60 + parse_group("minutes")) * 60 + parse_group("seconds")
    if minutes_first:
        seconds = np.where(match_group("seconds", "."), seconds, seconds // 60)
    # A negative count of days leaves the clock positive, as pandas and Python write it.
    seconds += parse_group("days") * SECONDS_PER_DAY
    magnitude = seconds * TICKS_PER_SECOND["ns"] + convert_to_numpy(pc.ascii_rpad(groups["fraction"], 9, "0"))
    return np.where(match_group("sign", "-"), -magnitude, magnitude)
