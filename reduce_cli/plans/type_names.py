"""Parses the names under which a plan stores Arrow types."""

import re
from collections.abc import Callable, Mapping

import pyarrow as pa

# Types with parameters, as Arrow prints them. `pa.type_for_alias` parses the others.
_PARSERS: Mapping[str, Callable[..., pa.DataType]] = frozendict({
    r"timestamp\[(\w+), tz=(.+)\]": pa.timestamp,
    r"(decimal(?:32|64|128|256))\((\d+), (-?\d+)\)": lambda name, *digits: (
        getattr(pa, name)(*map(int, digits))
    ),
    r"fixed_size_binary\[(\d+)\]": lambda size: pa.binary(int(size)),
    r"dictionary<values=([^<]+), indices=(\w+), ordered=([01])>": lambda values, indices, ordered: (
        pa.dictionary(parse_type_name(indices), parse_type_name(values), ordered == "1")
    ),
    r"extension<arrow\.(uuid|json|bool8)>": lambda name: getattr(pa, name.replace("json", "json_"))(),
})  # fmt: skip


def parse_type_name(name: str) -> pa.DataType:
    """Parse `name`, which is the `str` of an Arrow type."""
    for pattern, parse in _PARSERS.items():
        if match := re.fullmatch(pattern, name):
            return parse(*match.groups())
    return pa.type_for_alias(name)
