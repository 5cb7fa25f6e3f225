"""A column to predict: inferring its task, and refusing one that cannot be learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.config import Settings
from reduce_cli.data.columns import (
    are_whole_numbers,
    convert_to_numbers,
    encode_categories,
    find_distinct_values,
)
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.schema import get_value_type, is_categorical_type
from reduce_cli.metadata import Task

MAX_CLASS_COUNT = 200
# Up to this many repeated integers may be class labels as well as counts or ratings.
MAX_AMBIGUOUS_VALUE_COUNT = 20
MAX_TARGET_MAGNITUDE = 1e30  # tree learners hold gradients in single precision
_PREVIEW_ROW_COUNT = 10_000  # enough to rule out classes without a pass over the whole column


@dataclass(frozen=True)
class Target:
    """The column `name`, with its sorted labels in `classes`, which is None for regression."""

    name: str
    classes: pa.Array | None

    @classmethod
    def from_column(cls, column: pa.ChunkedArray, name: str, task: Task) -> Target:
        """Describe `column` for `task`, or raise an error if nothing can be learned from it."""
        column = column.filter(is_labelled(column))
        if len(column) < 2:
            raise InputError(
                f"{name!r} has a value in {len(column)} rows and 2 are required; "
                "give more rows, or use `reduce encode`."
            )
        if task == "classification":
            return cls(name, _find_classes(column, name))
        _validate_regression_target(column, name)
        return cls(name, None)

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    def encode_table(self, table: pa.Table) -> np.ndarray:
        """Return the target's values, or class codes, in `table` as floats; NaN where it has none."""
        if self.classes is not None:
            return encode_categories(table[self.name], self.classes)
        values = convert_to_numbers(table[self.name])
        return np.where(np.isfinite(values), values, np.nan)


def spell_label(label: Any) -> set[str]:
    """Return the ways to write the class `label` in a flag or in JSON, such as "1" and "1.0" for 1.0."""
    if not isinstance(label, int | float):
        return {str(label)}
    whole_spellings = {str(int(label)), str(float(label))} if label % 1 == 0 and abs(label) < 2**53 else set()
    return {str(label), str(label).lower(), *whole_spellings}


def is_labelled(column: pa.ChunkedArray) -> np.ndarray:
    """Mark the rows of a target `column` that are neither missing nor infinite."""
    if pa.types.is_floating(get_value_type(column.type)):
        return np.isfinite(convert_to_numbers(column))
    return pc.is_valid(column).to_numpy(zero_copy_only=False)


def has_any_label(table: pa.Table, target_names: Sequence[str]) -> np.ndarray:
    """Mark the rows of `table` that have a value for at least one of `target_names`."""
    return np.logical_or.reduce([is_labelled(table[name]) for name in target_names])


def has_class_like_values(column: pa.ChunkedArray) -> bool:
    """Whether `column` holds categories, booleans, or a few integers that repeat."""
    if is_categorical_type(column.type) or pa.types.is_boolean(column.type):
        return True
    column = column.filter(is_labelled(column))
    preview = column[:_PREVIEW_ROW_COUNT]
    if pa.types.is_temporal(column.type) or len(pc.unique(preview)) > MAX_AMBIGUOUS_VALUE_COUNT:
        return False
    values = convert_to_numbers(pc.unique(column))
    return len(values) <= min(MAX_AMBIGUOUS_VALUE_COUNT, len(column) / 3) and are_whole_numbers(values)


def infer_task(column: pa.ChunkedArray, name: str, settings: Settings, implied_task: Task | None) -> Task:
    """Decide the task of the target `column`.

    Args:
        column: The target's values.
        name: The target's name.
        settings: A task that they state is final, except for one of several targets that cannot have it.
        implied_task: The only task that the metric or a learner supports, if any. It settles numbers only.
    """
    if task := settings.get_task(name):
        # There is one --task, so it must be able to settle an ambiguous target beside one of the other kind.
        return task if len(settings.targets) == 1 else _find_only_task(column) or task
    if is_categorical_type(column.type):
        return "classification"
    if not has_class_like_values(column):
        return "regression"
    if implied_task:
        return implied_task
    values = find_distinct_values(column.filter(is_labelled(column)))
    if len(values) <= 2 or settings.class_frequencies:
        return "classification"
    raise UsageError(
        f"{name!r} holds {len(values)} different integers, from {values[0]} to {values[-1]}, which may be "
        "counts or class labels; give --task regression or --task classification."
    )


def _find_only_task(column: pa.ChunkedArray) -> Task | None:
    """Return the task of a `column` of text or of fractions, which allow no other."""
    if is_categorical_type(get_value_type(column.type)):
        return "classification"
    if not has_class_like_values(column) and not are_whole_numbers(convert_to_numbers(column)):
        return "regression"
    return None


def _find_classes(column: pa.ChunkedArray, name: str) -> pa.Array:
    classes = find_distinct_values(column)
    if len(classes) == 1:
        raise InputError(
            f"{name!r} has one class, {classes[0].as_py()!r}, so there is nothing to learn; "
            "choose another --target, or use `reduce encode`."
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"{name!r} has {len(classes):,} classes and the limit is {MAX_CLASS_COUNT}; "
            "choose another --target or, if it holds numbers, give --task regression."
        )
    return classes


def _validate_regression_target(column: pa.ChunkedArray, name: str) -> None:
    value_type = get_value_type(column.type)
    if is_categorical_type(value_type):
        raise UsageError(f"{name!r} holds text, so it cannot be regressed on; give --task classification.")
    values = convert_to_numbers(column)
    if values.min() == values.max():
        raise InputError(
            f"{name!r} is constant, so there is nothing to learn; choose another --target, "
            "or use `reduce encode`."
        )
    if (magnitude := np.abs(values).max()) > MAX_TARGET_MAGNITUDE:
        raise InputError(
            f"{name!r} reaches {magnitude:.3g} and learners overflow beyond {MAX_TARGET_MAGNITUDE:g}; "
            "rescale it, or blank that value if it marks a missing value."
        )
