"""Bernoulli sampling of a table of any size, in one pass."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reduce_cli.data.target import MAX_CLASS_COUNT, has_any_label, is_labelled
from reduce_cli.io import Source
from reduce_cli.io.schema import get_value_type
from reduce_cli.parallel import Executor
from reduce_cli.seeds import hash_row_indices

type ClassKey = tuple[str, Any]  # a target's name and one of its labels


@dataclass(frozen=True)
class _PartitionSample:
    table: pa.Table
    labelled_row_count: int
    first_row_by_class: dict[ClassKey, pa.Table]
    sampled_classes: set[ClassKey]


@dataclass
class BernoulliSampler:
    """Draws rows by a hash of their index, so that files and row groups do not affect the sample.

    Attributes:
        target_names: Rows without a value for any of these columns are never drawn.
        keep_rate: The inclusion probability of each other row.
        seed: The user's seed.
        class_target_names: The targets of which no class may be lost.
        labelled_row_count: The rows that have a target, once `iter_tables` is exhausted.
    """

    target_names: tuple[str, ...]
    keep_rate: float
    seed: int
    class_target_names: tuple[str, ...] = ()
    labelled_row_count: int = field(default=0, init=False)

    def iter_tables(self, source: Source, executor: Executor) -> Iterator[pa.Table]:
        """Yield the rows drawn from `source`, then the first row of each class that the draw missed."""
        first_rows: dict[ClassKey, pa.Table] = {}
        sampled_classes: set[ClassKey] = set()
        for sample in executor.scan_source(source, self._sample_partition, "Reading"):
            self.labelled_row_count += sample.labelled_row_count
            if len(first_rows) <= MAX_CLASS_COUNT * len(self.class_target_names):
                first_rows = sample.first_row_by_class | first_rows
                sampled_classes |= sample.sampled_classes
            yield sample.table
        yield from (first_rows[key] for key in sorted(first_rows.keys() - sampled_classes))

    def read_table(self, source: Source, executor: Executor) -> pa.Table:
        """Read the whole sample of `source` into memory."""
        return pa.concat_tables([source.schema.empty_table(), *self.iter_tables(source, executor)])

    def _sample_partition(self, table: pa.Table, start_index: int) -> _PartitionSample:
        is_kept = has_label = has_any_label(table, self.target_names)
        first_rows: dict[ClassKey, pa.Table] = {}
        sampled_classes: set[ClassKey] = set()
        if self.keep_rate < 1:
            draws = hash_row_indices(self.seed, "bernoulli", start_index, table.num_rows)
            is_kept = has_label & (draws < self.keep_rate)
            for name in self.class_target_names:
                labels = table[name].cast(get_value_type(table[name].type))
                for label in pc.unique(labels.filter(is_labelled(labels)))[: MAX_CLASS_COUNT + 1]:
                    first_rows[name, label.as_py()] = table.take([pc.index(labels, label).as_py()])
                sampled_classes |= {(name, label) for label in pc.unique(labels.filter(is_kept)).to_pylist()}
        sample = table if is_kept.all() else table.take(np.flatnonzero(is_kept))
        return _PartitionSample(sample, int(has_label.sum()), first_rows, sampled_classes)
