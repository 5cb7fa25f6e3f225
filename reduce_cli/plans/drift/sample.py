"""The rows of a table that drift is judged on, as numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.io.schema import is_categorical_type

# These bound the time and memory of the checks, whatever the size of the table.
MAX_SAMPLE_ROW_COUNT, MAX_SAMPLE_CELL_COUNT, MIN_SAMPLE_ROW_COUNT = 20_000, 2_000_000, 500
MAX_CATEGORY_LENGTH = 40  # characters; identifies a label, and keeps long text out of the plan


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """Values of one column, in the order of their rows.

    Attributes:
        numbers: The values, or their indices in `categories`; NaN where they are missing or infinite.
        categories: None unless the column is categorical.
    """

    numbers: np.ndarray
    categories: pa.Array | None = None

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> ColumnSample:
        """Convert `column`, which may have any type."""
        if column.null_count == len(column):
            return cls(np.full(len(column), np.nan))
        if is_categorical_type(column.type):
            categories = find_distinct_values(column)
            return cls(encode_categories(column, categories), categories)
        numbers = convert_to_numbers(column)
        return cls(np.where(np.isfinite(numbers), numbers, np.nan))

    def slice_rows(self, start_index: int, stop_index: int) -> ColumnSample:
        """Return the rows from `start_index` to before `stop_index`."""
        return ColumnSample(self.numbers[start_index:stop_index], self.categories)

    @cached_property
    def present(self) -> np.ndarray:
        """The numbers that are not missing."""
        return self.numbers[~np.isnan(self.numbers)]

    @cached_property
    def value_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct numbers, and the rows that hold each."""
        return np.unique(self.present, return_counts=True)

    @property
    def missing_fraction(self) -> float:
        return 1 - len(self.present) / max(len(self.numbers), 1)

    @cached_property
    def is_integral(self) -> bool:
        return self.categories is None and bool((self.present % 1 == 0).all())

    @cached_property
    def is_monotonic(self) -> bool:
        """Whether the numbers never fall, or never rise."""
        earlier, later = self.present[:-1], self.present[1:]
        return bool((earlier <= later).all() or (earlier >= later).all())

    @property
    def is_counter(self) -> bool:
        """Whether the numbers are integers in order, as those of a counter or a batch are."""
        return self.is_integral and self.is_monotonic

    def get_value(self, number: float) -> float | str:
        """Return the value that `number` stands for, as a baseline stores it."""
        if self.categories is None:
            return float(number)
        return str(self.categories[int(number)].as_py())[:MAX_CATEGORY_LENGTH]


def compute_sample_row_count(column_count: int) -> int:
    """Compute how many rows of a table with `column_count` columns to judge drift on."""
    return min(MAX_SAMPLE_ROW_COUNT, max(MAX_SAMPLE_CELL_COUNT // column_count, MIN_SAMPLE_ROW_COUNT))


def convert_to_samples(table: pa.Table) -> dict[str, ColumnSample]:
    """Convert each column of `table`."""
    return dict(zip(table.column_names, map(ColumnSample.from_column, table.columns), strict=True))
