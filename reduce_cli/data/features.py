"""Features and one target as matrices: the input of every learner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa

from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.io.schema import cast_table, is_categorical_type, is_text_type

MERGED_CATEGORY = "(merged)"


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """Converts tables to matrices.

    Attributes:
        schema: The names and types of the features.
        categories: For each feature its sorted categories, or None if it is ordered. A category's code is
            its index; the code one past the last stands for `MERGED_CATEGORY`.
    """

    schema: pa.Schema
    categories: tuple[pa.Array | None, ...]

    @classmethod
    def from_table(cls, table: pa.Table, names: Sequence[str]) -> FeatureEncoder:
        """Learn the categories of the columns `names` from `table`."""
        features = table.select(list(names))
        categories = (
            find_distinct_values(column) if is_categorical_type(column.type) else None
            for column in features.columns
        )
        return cls(features.schema.remove_metadata(), tuple(categories))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(self.schema.names)

    @cached_property
    def is_categorical(self) -> np.ndarray:
        return np.array([categories is not None for categories in self.categories], dtype=bool)

    def cast_features(self, table: pa.Table, description: str) -> pa.Table:
        """Select the features of the unseen rows `table` by name, in types that `encode_table` takes.

        Raises `InputError`, which calls the rows `description`, for a column that has another meaning.
        """
        fields, known_categories = [], {}
        for field, categories in zip(self.schema, self.categories, strict=True):
            has_field = field.name in table.column_names
            given_type = table.schema.field(field.name).type if has_field else field.type
            if given_type != field.type and categories is not None and is_text_type(field.type):
                known_categories[field.name] = categories.to_pylist()
            fields.append(field.with_type(choose_unseen_type(field.type, given_type)))
        return cast_table(table, pa.schema(fields), description, known_categories)

    def encode_table(self, table: pa.Table) -> np.ndarray:
        """Encode `table` as floats of shape (row_count, feature_count), with NaN for missing values."""
        x = np.empty((table.num_rows, len(self.names)), order="F")  # nearly all access is by column
        for index, (name, categories) in enumerate(zip(self.names, self.categories, strict=True)):
            column = table[name]
            x[:, index] = (
                convert_to_numbers(column) if categories is None else encode_categories(column, categories)
            )
        return x

    def select_columns(self, is_selected: np.ndarray) -> FeatureEncoder:
        """Keep the features for which the mask `is_selected` is true."""
        schema = pa.schema(compress(self.schema, is_selected))
        return FeatureEncoder(schema, tuple(compress(self.categories, is_selected)))


def choose_unseen_type(training_type: pa.DataType, given_type: pa.DataType) -> pa.DataType:
    """Choose the type for unseen values of `given_type`, in a column that was trained as `training_type`.

    A learner takes any number for a quantity, so 1.5 is not refused for an integer column.
    """
    type_tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    are_numbers = (any(test(data_type) for test in type_tests) for data_type in (training_type, given_type))
    return given_type if all(are_numbers) else training_type


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Rows to fit on or to score.

    Attributes:
        x: The features, of shape (row_count, feature_count).
        encoder: Describes the columns of `x`.
        y: The target's values, or its class codes, of shape (row_count,).
        classes: The labels of the class codes; None for regression.
        weights: Non-negative weights of shape (row_count,); None if all are equal.
    """

    x: np.ndarray
    encoder: FeatureEncoder
    y: np.ndarray
    classes: pa.Array | None = None
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def class_count(self) -> int:
        """The number of classes; 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def y_true(self) -> np.ndarray:
        """The target in the shape of a prediction: one column of values, or one-hot classes."""
        return np.eye(self.class_count)[self.y] if self.class_count else self.y[:, None]

    def take_rows(self, row_indices: np.ndarray | slice) -> FeatureMatrix:
        """Select the rows at `row_indices`. A slice gives views, and an array gives copies."""
        # Unlike indexing, `take` keeps each column contiguous.
        x = self.x[row_indices] if isinstance(row_indices, slice) else self.x.T.take(row_indices, axis=1).T
        weights = None if self.weights is None else self.weights[row_indices]
        return replace(self, x=x, y=self.y[row_indices], weights=weights)

    def select_columns(self, is_selected: np.ndarray) -> FeatureMatrix:
        """Keep the features for which the mask `is_selected` is true."""
        if is_selected.all():
            return self
        return replace(self, x=self.x[:, is_selected], encoder=self.encoder.select_columns(is_selected))

    def mask_columns(self, column_indices: Sequence[int]) -> FeatureMatrix:
        """Replace the features at `column_indices` by missing values, so that no model learns from them."""
        if not column_indices:
            return self
        x = self.x.copy(order="K")
        x[:, column_indices] = np.nan
        return replace(self, x=x)
