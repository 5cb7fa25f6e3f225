"""`Reducer`: `reduce` behind imbalanced-learn's sampler interface."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
lazy import polars as pl  # only for a Polars argument

from reduce_cli.api.functions import reduce
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.frames import convert_to_arrow


@dataclass(eq=False, repr=False, kw_only=True)
class Reducer(BaseEstimator):
    """A sampler that returns the fewest, coarsest rows on which `learner` meets the margin `alpha`.

    A pipeline skips samplers when it predicts, so its later steps then see raw rows. The result therefore
    has every column of X, in order. Each parameter is the keyword of `reduce` of the same name, and None
    means its default. Settings that would add or remove a column are not available.

    Attributes:
        reduction_: The `Reduction` of the last call, with the .rdz file and the report.
        n_features_in_: The number of columns of X.
    """

    alpha: float | None = None
    learner: Any = None
    params: Mapping[str, Any] | None = None
    task: str | None = None
    metric: str | None = None
    positive: Any = None
    confidence: float | None = None
    max_skill_loss: float | None = None
    max_class_loss: float | None = None
    max_bytes: int | None = None
    weight: str | None = None
    keep: str | Iterable[str] | None = None
    exact: str | Iterable[str] | None = None
    group: str | None = None
    time: str | None = None
    independent_rows: bool | None = None
    allow_leak: bool | None = None
    all_rows: bool | None = None
    keep_order: bool | None = None
    method: str | None = None
    seed: int | None = None
    memory: int | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Like `fit_resample`, but return the sampler."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Reduce the rows, and return the new X and y, each in the container type that it came in.

        Args:
            X: The features, of shape (rows, columns): a pandas or Polars DataFrame, an Arrow table or
                an array. An array's columns are named "0", "1" and so on.
            y: The target, of shape (rows,), or (rows, targets) for several. It is matched by position.
        """
        features, targets = _convert_argument(X, "X"), _convert_argument(y, "y")
        if features.num_rows != targets.num_rows:
            raise InputError(f"X has {features.num_rows:,} rows and y has {targets.num_rows:,}; align them.")
        feature_names, target_names = features.column_names, targets.column_names
        while set(target_names) & set(feature_names):
            target_names = [f"target_{name}" for name in target_names]
        table = pa.table([*features.columns, *targets.columns], [*feature_names, *target_names])
        self.reduction_ = reduce(table, target=target_names, all_columns=True, **self.get_params(deep=False))
        self.n_features_in_ = features.num_columns
        rows = self.reduction_.table
        reduced_targets = rows.select(target_names).rename_columns(targets.column_names)
        return _convert_like(rows.select(feature_names), X), _convert_like(reduced_targets, y)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _is_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars.")


def _convert_argument(value: Any, name: str) -> pa.Table:
    """Convert the argument `name` to a table. A one-dimensional `value` gives one column."""
    if value is None or sparse.issparse(value):
        raise UsageError(f"{name} is a {type(value).__name__}; give a DataFrame or a dense array.")
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return pa.table({name: value})
    if isinstance(value, pd.Series) or (_is_polars(value) and isinstance(value, pl.Series)):
        return convert_to_arrow(value.to_frame(str(value.name or name)))
    if not hasattr(value, "__arrow_c_stream__"):
        value = pd.DataFrame({name: value} if np.ndim(value) == 1 else value).infer_objects()
    return convert_to_arrow(value)


def _convert_like(table: pa.Table, original: Any) -> Any:
    """Convert `table` to the container type of `original`."""
    if isinstance(original, pd.DataFrame):
        columns = [
            _convert_to_series(table[index], original.iloc[:, index]) for index in range(table.num_columns)
        ]
        return pd.concat(columns, axis=1).set_axis(original.columns, axis=1)
    if isinstance(original, pd.Series):
        return _convert_to_series(table[0], original).rename(original.name)
    if _is_polars(original):
        frame = pl.DataFrame(table)
        return frame.to_series().alias(original.name) if isinstance(original, pl.Series) else frame
    if isinstance(original, pa.Array | pa.ChunkedArray):
        return table[0]
    if hasattr(original, "__arrow_c_stream__"):
        return table
    array = table.to_pandas().to_numpy(copy=True)
    return array[:, 0] if np.ndim(original) == 1 else array


def _convert_to_series(column: pa.ChunkedArray, original: pd.Series) -> pd.Series:
    """Convert `column` to the dtype of `original`."""
    dtype = original.dtype
    if isinstance(dtype, pd.IntervalDtype):
        return _convert_to_series(column, original.astype("category")).astype(dtype)
    if not isinstance(dtype, pd.CategoricalDtype):
        return column.to_pandas(integer_object_nulls=True).astype(dtype)  # float64 rounds large integers
    # Arrow holds some categories, such as intervals, as text. The codes keep their meaning, and a
    # category that stands for merged rare ones comes last.
    labels = _convert_argument(pd.Series(dtype.categories, dtype=dtype), "categories")[0].to_pylist()
    values = column.to_pylist()
    new_labels = sorted(set(values) - {None, *labels})
    codes = {label: code for code, label in enumerate([*labels, *new_labels])}
    categories = dtype.categories.append(pd.Index(new_labels)) if new_labels else dtype.categories
    return pd.Series(
        pd.Categorical.from_codes([codes.get(value, -1) for value in values], categories, dtype.ordered)
    )
