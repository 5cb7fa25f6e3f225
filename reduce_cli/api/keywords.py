"""Checks the keywords of a Python call, and converts them to the values that the command line passes."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from reduce_cli.config import CHOICES, Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions

_READING = {
    "encoding",
    "delimiter",
    "escape",
    "decimal",
    "header",
    "skip_rows",
    "date_order",
    "missing",
    "text",
}
_COMMON = _READING | {"drop", "keep", "method", "seed", "memory", "jobs"}
_MODEL = {"target", "task", "learner", "params", "weight", "allow_leak"}
_MARGIN = {"alpha", "metric", "positive", "confidence", "max_skill_loss", "max_class_loss"}
_EVALUATION = _COMMON | _MODEL | _MARGIN | {"group", "time", "test", "independent_rows"}
_REDUCTION = _EVALUATION | {"class_frequencies", "scheduler"}
_SAMPLING = {"share", "weighted", "procedure", "n0", "growth", "curve_confidence"}
_QUANTIZATION = {"exact", "all_columns"}
_STRATPCA = {"share", "rows", "strata", "eigenvalue", "min_correlation"}
_ENCODING = {"codec", "keep_order"}

# By command, the keywords for the flags that are settings or reading options
COMMAND_KEYWORDS = frozendict(
    all=_REDUCTION
    | _SAMPLING
    | _QUANTIZATION
    | _STRATPCA
    | _ENCODING
    | {"all_rows", "max_bytes", "stratpca"},
    downsample=_REDUCTION | _SAMPLING,
    quantize=_REDUCTION | _QUANTIZATION,
    stratpca=_REDUCTION | _STRATPCA | {"sampling"},
    encode=_COMMON | _ENCODING,
    plan=_REDUCTION | _QUANTIZATION | {"all_rows"},
    verify=_EVALUATION,
    project=_READING,
)
FIELD_NAMES = frozendict(target="targets", learner="learners")  # where they differ from the keyword
_FIELD_TYPES = frozendict(get_type_hints(ReadOptions) | get_type_hints(Settings))
# A DataFrame's column names and a target's labels need not be strings.
_LABEL_KEYWORDS = ("weight", "group", "time", "positive")


def convert_keywords(command: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the `keywords` of the function for `command` to explicit values. None means the default."""
    for keyword in keywords:
        if keyword not in COMMAND_KEYWORDS[command]:
            matches = get_close_matches(keyword, COMMAND_KEYWORDS[command], n=1)
            hint = f"did you mean {matches[0]!r}?" if matches else f"see `reduce {command} --help`."
            raise UsageError(f"`reduce {command}` has no setting {keyword!r}; {hint}")
    return {
        FIELD_NAMES.get(keyword, keyword): _convert_value(keyword, value)
        for keyword, value in keywords.items()
        if value is not None
    }


def _convert_value(keyword: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if keyword == "test" or keyword in CHOICES:  # opening the table, or `Settings`, validates these
        return value
    if keyword == "learner":  # a Pipeline is iterable, but is one learner
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if keyword in _LABEL_KEYWORDS:
        if _is_collection(value):
            raise UsageError(f"{keyword} is {value!r}; give one value.")
        return str(value)
    annotation = _FIELD_TYPES[FIELD_NAMES.get(keyword, keyword)]
    if isinstance(annotation, UnionType):
        annotation = get_args(annotation)[0]
    expected_type = get_origin(annotation) or annotation
    if expected_type is tuple:
        return tuple(map(str, value if _is_collection(value) else [value]))
    if not isinstance(value, int | float if expected_type is float else expected_type):
        raise UsageError(f"{keyword} is {value!r}; give a value of type {expected_type.__name__}.")
    return float(value) if expected_type is float else value


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
