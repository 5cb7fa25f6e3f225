"""What every transform has: the columns that it replaces, and those that it adds."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.errors import InputError
from reduce_cli.io.schema import get_value_type, is_categorical_type
from reduce_cli.metadata import Record


class ColumnTransform(Record, frozen=True, kw_only=True, tag_field="kind", omit_defaults=True):
    """Replaces the input `columns` by new columns called `names`."""

    columns: tuple[str, ...]
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not all(0 < len(set(names)) == len(names) for names in (self.columns, self.names)):
            raise ValueError("`columns` and `names` must each hold distinct names")

    def compute_columns(self, table: pa.Table) -> np.ndarray:
        """Compute the new columns from `table`, in the shape (row_count, len(names))."""
        raise NotImplementedError


def make_unique_names(names: Sequence[str], used_names: Collection[str]) -> tuple[str, ...]:
    """Prefix `names` with underscores until none is in `used_names`."""
    while any(name in used_names for name in names):
        names = [f"_{name}" for name in names]
    return tuple(names)


def read_numeric_columns(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    """Read the columns `names` of `table` as a matrix."""
    for name in names:
        if is_categorical_type(get_value_type(table[name].type)):
            raise InputError(
                f"{name!r} holds text where the transform requires numbers; correct that column."
            )
    return np.column_stack([convert_to_numbers(table[name]) for name in names])


def require_shape(values: Sequence[object], *shape: int) -> None:
    """Raise `ValueError` unless `values` are finite numbers in `shape`."""
    numbers = np.array(values, dtype=float)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise ValueError(f"expected finite numbers in the shape {shape}")
