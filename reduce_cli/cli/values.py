"""Parsers and shell completions for the flag values that click does not handle itself."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
lazy import ast
lazy import json

import click

lazy from reduce_cli.learners.metrics import METRIC_CLASSES
lazy from reduce_cli.learners.registry import LEARNER_CLASSES

_SIZE_PATTERN = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", re.IGNORECASE)
_EIGENVALUE_RULES = frozendict(kaiser=1.0, jolliffe=0.7)
_CHARACTER_NAMES = frozendict({"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"})
_CONSTANT_NAMES = frozendict(true=True, false=False, null=None, none=None)


def parse_size(text: str) -> int:
    """Parse a size in bytes: 500KB is 500,000, and 1GiB is 2**30."""
    if match := _SIZE_PATTERN.fullmatch(text.strip()):
        number, prefix, binary_marker = match.groups()
        exponent = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        if byte_count := round(float(number) * (1024 if binary_marker else 1000) ** exponent):
            return byte_count
    raise click.BadParameter(f"{text!r} is not a size, such as 500KB or 2GB.")


def parse_fraction(text: str) -> float:
    """Parse 0.05, or 5%."""
    try:
        return float(f"{text[:-1].strip()}e-2" if text.endswith("%") else text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number, such as 0.05 or 5%.") from None


def parse_eigenvalue(text: str) -> float:
    """Parse a non-negative number, or the name of a rule."""
    with suppress(ValueError):
        if (value := float(_EIGENVALUE_RULES.get(text, text))) >= 0:
            return value
    raise click.BadParameter(f"{text!r} is not kaiser, jolliffe or a non-negative number.")


def parse_delimiter(text: str) -> str:
    """Parse a CSV delimiter, or its name."""
    character = _CHARACTER_NAMES.get(text, text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise click.BadParameter(f"{text!r} is not one ASCII character, 'tab' or 'space'.")
    return character


def parse_escape(text: str) -> str:
    """Parse a CSV escape character."""
    if len(text) != 1 or not text.isascii() or text in "\r\n":
        raise click.BadParameter(f"{text!r} is not one ASCII character, such as a backslash.")
    return text


def parse_encoding(name: str) -> str:
    """Check that `name` is a text encoding."""
    try:
        "".encode(name)
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is not an encoding, such as utf-16 or cp1252.") from error
    return name


def parse_parameters(context: click.Context, option: click.Parameter, pairs: Sequence[str]) -> dict[str, Any]:
    """Parse the KEY=VALUE `pairs` of --param."""
    parameters = {}
    for pair in pairs:
        key, separator, value = pair.partition("=")
        if not key or not separator:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        parameters[key] = _parse_parameter_value(value)
    return parameters


def require_single_value(
    context: click.Context, option: click.Parameter, values: Sequence[str]
) -> str | None:
    """Refuse different `values` for a flag that a user could take for repeatable: one would be ignored."""
    if len(set(values)) > 1:
        raise click.BadParameter(f"it takes one value, but got {', '.join(map(repr, values))}.")
    return values[0] if values else None


def complete_learner(context: click.Context, option: click.Parameter, prefix: str) -> list[str]:
    """Return the built-in learners that start with `prefix`."""
    return [name for name in LEARNER_CLASSES if name.startswith(prefix)]


def complete_metric(context: click.Context, option: click.Parameter, prefix: str) -> list[str]:
    """Return the metrics that start with `prefix`. One that takes a parameter ends in a colon."""
    names = (f"{name}:" if metric.parameter_range else name for name, metric in METRIC_CLASSES.items())
    return [name for name in names if name.startswith(prefix)]


def _parse_parameter_value(text: str) -> Any:
    """Parse JSON, or a Python literal such as `(4, 2)` or `{0: 1}`. A bare word is a string."""
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError):
        if not isinstance(value := ast.literal_eval(text), set | bytes | complex):
            return value
    if text.lstrip().startswith(("[", "{")):
        raise click.BadParameter(
            f"{text!r} is not valid JSON; quote it for the shell, as in KEY='[\"a\", 1]'."
        )
    return _CONSTANT_NAMES.get(text.lower(), text)
