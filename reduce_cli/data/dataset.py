"""A table prepared for learning: as many of its rows as memory allows, as numbers."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from reduce_cli.config import SAMPLE_WEIGHT_COLUMN, Settings
from reduce_cli.data.bernoulli import BernoulliSampler
from reduce_cli.data.columns import convert_to_numbers
from reduce_cli.data.dependence import InferredColumns
from reduce_cli.data.features import FeatureEncoder, FeatureMatrix
from reduce_cli.data.folds import Folds
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.data.target import Target
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.schema import is_categorical_type
from reduce_cli.parallel import Executor


@dataclass(frozen=True, eq=False)
class EncodedRows:
    """Rows as numbers, for every target.

    Attributes:
        x: The features, of shape (row_count, feature_count).
        encoder: Describes the columns of `x`.
        y: The values or class codes, of shape (row_count, target_count); NaN where a row lacks a target.
        targets: Describes the columns of `y`.
        weights: Non-negative weights of shape (row_count,); None if the table has none.
    """

    x: np.ndarray
    encoder: FeatureEncoder
    y: np.ndarray
    targets: tuple[Target, ...]
    weights: np.ndarray | None

    @classmethod
    def from_table(
        cls, table: pa.Table, encoder: FeatureEncoder, targets: Sequence[Target], weight_name: str | None
    ) -> EncodedRows:
        """Encode the features, the `targets` and the weight column `weight_name` of `table`."""
        y = np.column_stack([target.encode_table(table) for target in targets])
        weights = None if weight_name is None else _read_weights(table[weight_name], weight_name)
        return cls(encoder.encode_table(table), encoder, y, tuple(targets), weights)

    def __len__(self) -> int:
        return len(self.y)

    def take_rows(self, row_indices: np.ndarray) -> EncodedRows:
        """Copy the rows at `row_indices`."""
        weights = None if self.weights is None else self.weights[row_indices]
        # Unlike indexing, `take` keeps each column contiguous.
        return replace(self, x=self.x.T.take(row_indices, axis=1).T, y=self.y[row_indices], weights=weights)

    def select_columns(self, is_selected: np.ndarray) -> EncodedRows:
        """Keep the features for which the mask `is_selected` is true."""
        if is_selected.all():
            return self
        return replace(self, x=self.x[:, is_selected], encoder=self.encoder.select_columns(is_selected))

    def get_matrix(self, target_index: int = 0) -> FeatureMatrix:
        """Return every row for one target. A row that lacks this target gets a weight of 0."""
        y, classes, weights = self.y[:, target_index], self.targets[target_index].classes, self.weights
        if (is_missing := np.isnan(y)).any():
            weights = ~is_missing * (1.0 if weights is None else weights)
            y = np.where(is_missing, np.fmin.reduce(y, initial=np.inf) if not is_missing.all() else 0, y)
        return FeatureMatrix(
            self.x, self.encoder, y if classes is None else y.astype(np.intp), classes, weights
        )

    def get_training_matrix(self, target_index: int = 0) -> FeatureMatrix:
        """Return the rows that have a value for the target at `target_index`."""
        is_present = ~np.isnan(self.y[:, target_index])
        labelled = self if is_present.all() else self.take_rows(np.flatnonzero(is_present))
        return labelled.get_matrix(target_index)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The data of one run.

    Attributes:
        source: Every input row, without the columns of --drop.
        settings: The run's settings, with the task of each target resolved.
        table: The working rows: all that have a target, or a random sample of them.
        labelled_row_count: The rows of `source` that have a target.
        rows: `table` as numbers.
        folds: The hold-out that the margin is defined by.
        test_table: The rows of --test, in the types of `table`.
        inferred_columns: The features that were found to be entity ids or times.
        inferred_folds: Further hold-outs, by those columns.
    """

    source: Source
    settings: Settings
    table: pa.Table
    labelled_row_count: int
    rows: EncodedRows
    folds: Folds
    test_table: pa.Table | None = None
    inferred_columns: InferredColumns = InferredColumns()
    inferred_folds: tuple[Folds, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """A fit on another machine needs only the working rows, and the others may not fit in memory."""
        return {**vars(self), "source": Source(self.source.schema, ())}

    @property
    def row_count(self) -> int:
        """The number of working rows."""
        return self.table.num_rows

    @property
    def is_complete(self) -> bool:
        """Whether the working rows are the whole input."""
        return self.row_count == self.labelled_row_count

    @property
    def target_fingerprint(self) -> str:
        """A hash of the first target's values, in any order, by which `verify` recognises the input."""
        y = self.rows.y[:, 0]
        return hashlib.sha256((np.sort(y[~np.isnan(y)]) + 0.0).astype("<f4").tobytes()).hexdigest()[:16]

    @property
    def encoder(self) -> FeatureEncoder:
        return self.rows.encoder

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.rows.targets

    @cached_property
    def feature_statistics(self) -> tuple[ColumnStatistics | None, ...]:
        """The distribution of each feature; None for a categorical one."""
        fields = zip(self.rows.x.T, self.encoder.schema.types, self.encoder.is_categorical, strict=True)
        return tuple(
            None if is_categorical else ColumnStatistics.from_numbers(column, data_type)
            for column, data_type, is_categorical in fields
        )

    @cached_property
    def cells(self) -> np.ndarray:
        """The features as cell numbers or category codes, row by row, with -1 for missing values."""
        cells = np.empty(self.rows.x.shape, np.int32)
        for index, (column, statistics) in enumerate(
            zip(self.rows.x.T, self.feature_statistics, strict=True)
        ):
            cells[:, index] = (
                np.nan_to_num(column, nan=-1) if statistics is None else statistics.encode_cells(column)
            )
        return cells

    def encode_table(self, table: pa.Table) -> EncodedRows:
        """Encode other rows, which must have this dataset's features and targets in the same types."""
        weight_name = find_weight_column(table.column_names, self.settings)
        return EncodedRows.from_table(table, self.encoder, self.targets, weight_name)

    def replace_table(self, table: pa.Table) -> Dataset:
        """Use `table`, which may have other features, as the working rows for the same targets."""
        encoder = FeatureEncoder.from_table(table, get_feature_names(table.column_names, self.settings))
        weight_name = find_weight_column(table.column_names, self.settings)
        return replace(
            self, table=table, rows=EncodedRows.from_table(table, encoder, self.targets, weight_name)
        )

    def sample_source(self, keep_rate: float, executor: Executor) -> Source:
        """Stream a Bernoulli sample of the whole input, in which no class is lost."""
        class_names = tuple(target.name for target in self.targets if target.classes is not None)
        sampler = BernoulliSampler(self.settings.targets, keep_rate, self.settings.seed, class_names)
        return Source.from_tables(self.source.schema, sampler.iter_tables(self.source, executor))


def get_feature_names(column_names: Sequence[str], settings: Settings) -> list[str]:
    """Return those of `column_names` that a learner sees under `settings`."""
    hidden = {*settings.targets, *settings.keep, *settings.drop, settings.weight, SAMPLE_WEIGHT_COLUMN}
    return [name for name in column_names if name not in hidden]


def find_weight_column(column_names: Sequence[str], settings: Settings) -> str | None:
    """Find the weights among `column_names`. `sample_weight` takes precedence, as it includes --weight."""
    candidates = (SAMPLE_WEIGHT_COLUMN, settings.weight)
    return next((name for name in candidates if name in column_names and name not in settings.targets), None)


def _read_weights(column: pa.ChunkedArray, name: str) -> np.ndarray:
    weights = np.full(1, np.nan) if is_categorical_type(column.type) else convert_to_numbers(column)
    if not (np.isfinite(weights) & (weights >= 0)).all() or (len(weights) and not weights.any()):
        raise InputError(
            f"The weights in {name!r} must be finite numbers of 0 or more, and not all 0; "
            f"correct them, or give --drop {name}."
        )
    return weights
