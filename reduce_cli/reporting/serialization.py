"""Strict JSON for reports and for the results of `inspect` and `verify`."""

import json
import math
from collections.abc import Mapping
from typing import Any

import msgspec

# Deeper values take one line each: a recipe's arrays would otherwise be mostly indentation.
MAX_INDENTED_DEPTH = 2


def convert_to_json_value(value: Any) -> Any:
    """Convert structs, mappings, tuples and NumPy values to JSON's types. NaN and infinity become None."""
    return _normalize_value(msgspec.to_builtins(value, str_keys=True, enc_hook=_convert_foreign_value))


def serialize_json(value: Any) -> bytes:
    """Serialize anything that `convert_to_json_value` accepts as indented UTF-8 JSON."""
    return f"{_format_value(convert_to_json_value(value), 0)}\n".encode(errors="replace")


def _convert_foreign_value(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def _normalize_value(value: Any) -> Any:
    match value:
        case dict():
            return {key: _normalize_value(item) for key, item in value.items()}
        case list() | tuple():
            return [_normalize_value(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def _format_value(value: Any, depth: int) -> str:
    if depth == MAX_INDENTED_DEPTH or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        opening, closing = "{}"
        lines = [f"{_format_value(key, depth)}: {_format_value(value[key], depth + 1)}" for key in value]
    else:
        opening, closing = "[]"
        lines = [_format_value(item, depth + 1) for item in value]
    indent = "\n" + "  " * depth
    return opening + ",".join(f"{indent}  {line}" for line in lines) + indent + closing
