"""The keys and values that embedded metadata is expected to hold. These tables are part of the format.

They only shorten codes: any other key or value can be stored too.
"""

from enum import Enum
from typing import Any


class Kind(Enum):
    """The encodings of a JSON value."""

    DECIMAL, INTEGER, STRING, REFERENCE, HEX, ARRAY, OBJECT, NUMERAL = range(8)


_COLUMNS = (Kind.ARRAY, Kind.REFERENCE, Kind.STRING)
_PROCEDURES = ("random", "balanced", "all", "stratified", "weighted", "pca", "class_frequencies")
_LEARNERS = ("lightgbm", "linear", "xgboost", "boosting", "mlp", "forest")
_METRICS = ("logloss", "mae", "error", "auc", "average-precision", "poisson", "gamma", "mse")

# For each object, by the key that holds it: its keys in their usual order, each with its likely values.
# The items of an array count as values of the array's key. The root object has the key "".
_EXPECTED: frozendict[str, frozendict[str, tuple[Any, ...]]] = frozendict({
    "": frozendict(
        settings=(Kind.OBJECT,), loss=(Kind.OBJECT,), rows_in=(Kind.INTEGER,), selection=(Kind.OBJECT,),
        dropped_columns=(Kind.ARRAY, Kind.STRING), transforms=(Kind.ARRAY, Kind.OBJECT), plan_id=(Kind.HEX,),
        drifted_columns=_COLUMNS, family_id=(Kind.HEX,), revision=(Kind.INTEGER,), row_loss=(),
        quantization_loss=(), decay=(), reference_rows=(Kind.INTEGER,), plan_loss=(), plan=(Kind.OBJECT,),
    ),
    "settings": frozendict(
        target=(Kind.REFERENCE,), task=("regression", "classification"), other_targets=(Kind.OBJECT,),
        alpha=(0.05, 0.02, 0.1), method=("paper", "stratpca"), learners=(Kind.ARRAY, *_LEARNERS),
        params=(Kind.OBJECT,), metric=_METRICS, positive=(Kind.STRING,), confidence=(0.95,),
        max_skill_loss=(1.0,), max_class_loss=(1.0,), weight=_COLUMNS[1:], keep=_COLUMNS, exact=_COLUMNS,
        group=_COLUMNS[1:], time=_COLUMNS[1:], independent_rows=(True,), allow_leak=(True,),
        seed=(Kind.INTEGER,), keep_order=(True,),
    ),
    "params": frozendict(hidden=(Kind.INTEGER,)),
    "loss": frozendict(upper=(), confidence=(0.95,), estimate=()),
    "selection": frozendict(
        kind=_PROCEDURES, rate=(Kind.DECIMAL, 1.0), pinned=(True,), leaves=(True,),
        expected_rows=(Kind.INTEGER,), input=(Kind.HEX,),
    ),
    "transforms": frozendict(
        kind=_PROCEDURES, columns=(Kind.ARRAY, Kind.STRING), names=_COLUMNS, mean=(Kind.ARRAY, Kind.DECIMAL),
        scale=(Kind.ARRAY, Kind.DECIMAL), loadings=(Kind.ARRAY, Kind.DECIMAL),
        levels=(Kind.ARRAY, Kind.STRING), per_mille=(Kind.ARRAY, Kind.INTEGER),
    ),
})  # fmt: skip
_LIKELY_VALUES = frozendict({key: values for keys in _EXPECTED.values() for key, values in keys.items()})
_OTHER_OPTIONS = (*Kind, True, False, None)

# Strings that a reference can name, after the column names.
KNOWN_STRINGS = ("regression", "classification", *_LEARNERS, *_METRICS, *_LIKELY_VALUES)


def get_expected_keys(parent_key: str) -> tuple[str, ...]:
    """Get the usual keys of an object under `parent_key`."""
    return tuple(_EXPECTED.get(parent_key, ()))


def list_options(key: str, is_item: bool) -> tuple[Any, ...]:
    """List the constants and kinds of a value under `key`, shortest code first. `is_item` is of an array."""
    likely_values = _LIKELY_VALUES.get(key, ())
    return (*likely_values[is_item:], *likely_values[:is_item], *_OTHER_OPTIONS)
