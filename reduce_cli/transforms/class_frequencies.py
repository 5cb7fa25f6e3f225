"""`--class-frequencies`: replaces a categorical column by how often each class occurs with its category."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.data.dataset import Dataset
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io.checks import require_columns
from reduce_cli.transforms.base import ColumnTransform, make_unique_names, read_numeric_columns, require_shape

MIN_CATEGORY_SIZE = 5  # the frequencies of fewer rows would reveal their own classes


class ClassFrequencies(ColumnTransform, frozen=True, kw_only=True, tag="class_frequencies"):
    """The class frequencies of one categorical column, or of a group of one-hot columns.

    Attributes:
        levels: The column's categories; None for a one-hot group.
        per_mille: One row of frequencies for each category, and a last one for any other.
    """

    levels: tuple[str | None, ...] | None = None
    per_mille: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shape(
            self.per_mille, len(self.columns if self.levels is None else self.levels) + 1, len(self.names)
        )

    def compute_columns(self, table: pa.Table) -> np.ndarray:
        return np.array(self.per_mille)[_encode_rows(table, self.columns, self.levels)] / 1000


def fit_class_frequencies(dataset: Dataset) -> list[ClassFrequencies]:
    """Count a transform for each --class-frequencies of `dataset`, without the first fold's rows."""
    settings, target = dataset.settings, dataset.targets[0]
    if not settings.class_frequencies:
        return []
    if target.classes is None or len(dataset.targets) > 1:
        raise UsageError(
            f"--class-frequencies requires one target with classes, and got {list(settings.targets)} for "
            f"{target.task}; leave the flag out."
        )
    row_indices = dataset.folds.split_rows(0)[0]
    train_set = dataset.rows.take_rows(row_indices).get_matrix()
    feature_names = [name for name in dataset.encoder.names if name not in (settings.group, settings.time)]
    used_names, transforms = set(dataset.table.column_names), []
    for name in dict.fromkeys(settings.class_frequencies):
        columns = _find_column_group(name, feature_names)
        feature_names = [other for other in feature_names if other not in columns]
        table = dataset.table.select(columns).take(row_indices)
        categories = _find_common_categories(table[name], name) if columns == (name,) else None
        codes = _encode_rows(table, columns, categories)
        counts = np.zeros((len(columns if categories is None else categories) + 1, len(target.classes)))
        np.add.at(counts, (codes, train_set.y), 1 if train_set.weights is None else train_set.weights)
        is_rare = (np.bincount(codes, minlength=len(counts)) < MIN_CATEGORY_SIZE) | ~counts.any(axis=1)
        counts[is_rare] = counts.sum(axis=0)
        names = make_unique_names(
            [f"{name.rstrip('_')}_class_{label}" for label in target.classes.to_pylist()], used_names
        )
        used_names.update(names)
        per_mille = np.round(1000 * counts / counts.sum(axis=1, keepdims=True)).astype(int).tolist()
        transforms.append(
            ClassFrequencies(
                columns=columns, names=names, levels=categories, per_mille=tuple(map(tuple, per_mille))
            )
        )
    return transforms


def _find_column_group(name: str, feature_names: Sequence[str]) -> tuple[str, ...]:
    """Return the feature `name`, or else the one-hot columns whose names start with it."""
    group = tuple(other for other in feature_names if other.startswith(name))
    if name in feature_names or len(group) < 2:
        require_columns([name], feature_names, "--class-frequencies")
        return (name,)
    return group


def _cast_to_text(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Categories are matched as text, so that a code means the same in CSV and in Parquet."""
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"{name!r} holds neither text nor codes; name another --class-frequencies."
        ) from error


def _find_common_categories(column: pa.ChunkedArray, name: str) -> tuple[str | None, ...]:
    value_counts = pc.value_counts(_cast_to_text(column, name))
    common = value_counts.field("values").filter(
        pc.greater_equal(value_counts.field("counts"), MIN_CATEGORY_SIZE)
    )
    if not len(common):
        raise InputError(
            f"No value of {name!r} occurs {MIN_CATEGORY_SIZE} times; name another --class-frequencies."
        )
    return tuple(common.take(pc.sort_indices(common)).to_pylist())


def _encode_rows(
    table: pa.Table, columns: Sequence[str], categories: Sequence[str | None] | None
) -> np.ndarray:
    """Return the index of each row's category; one past the last if it has none."""
    if categories is not None:
        indices = pc.index_in(_cast_to_text(table[columns[0]], columns[0]), pa.array(categories, pa.string()))
        return indices.fill_null(len(categories)).to_numpy()
    codes = np.full(table.num_rows, len(columns))
    for code, name in enumerate(columns):
        flags = np.nan_to_num(read_numeric_columns(table, [name])[:, 0])
        if ((flags != 0) & ((flags != 1) | (codes < code))).any():
            raise InputError(
                f"{name!r} is not one-hot with the rest of its group; a row may hold one 1, and 0 elsewhere."
            )
        codes[flags == 1] = code
    return codes
