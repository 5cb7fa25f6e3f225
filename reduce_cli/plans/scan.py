"""The single pass over a site's input: it draws the rows to keep, and a sample to judge drift on."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from reduce_cli.config import Settings
from reduce_cli.data.columns import convert_to_numbers, encode_categories, find_distinct_values
from reduce_cli.data.target import MAX_CLASS_COUNT, has_any_label, is_labelled
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.io.schema import is_categorical_type
from reduce_cli.parallel import Executor
from reduce_cli.plans.drift.sample import compute_sample_row_count
from reduce_cli.plans.plan import Plan, format_class_labels
from reduce_cli.seeds import hash_row_indices

type ClassKey = tuple[str, str]  # a target's name and one of its labels

SALT_ROW_COUNT = 1_000  # enough to tell two sites' inputs apart


@dataclass(frozen=True)
class ScanResult:
    """What one pass found.

    Attributes:
        rows: The rows to keep.
        sample: Rows in their input order, however few are kept.
        labelled_sample: Those of them that have a target.
        labelled_row_count: The input rows that have a target.
        new_classes: By target, the labels that the plan lacks.
        seed: The site's seed, salted with the input's first values.
    """

    rows: Source
    sample: pa.Table
    labelled_sample: pa.Table
    labelled_row_count: int
    new_classes: Mapping[str, list[str]]
    seed: int


@dataclass(frozen=True)
class _PartitionResult:
    rows: pa.Table
    sample: pa.Table
    labelled_row_count: int
    first_row_by_new_class: dict[ClassKey, pa.Table]
    kept_new_classes: set[ClassKey]


@dataclass(frozen=True)
class _PartitionScanner:
    """All rows have one inclusion probability: an extra row per file would inflate a rare class."""

    target_names: tuple[str, ...]
    classes_by_target: Mapping[str, tuple[str, ...]]
    keep_rate: float
    sample_rate: float
    seed: int

    def __call__(self, table: pa.Table, start_index: int) -> _PartitionResult:
        has_label = has_any_label(table, self.target_names)
        is_kept = has_label & (
            hash_row_indices(self.seed, "plan", start_index, table.num_rows) < self.keep_rate
        )
        first_rows, kept_classes = {}, set()
        for name, known_labels in self.classes_by_target.items():
            classes = find_distinct_values(table[name].filter(is_labelled(table[name])))
            if len(classes) > MAX_CLASS_COUNT:
                raise InputError(f"{name!r} has over {MAX_CLASS_COUNT} classes; check that column.")
            for code, label in enumerate(format_class_labels(classes)):
                if label not in known_labels:
                    is_member = encode_categories(table[name], classes) == code
                    first_rows[name, label] = table.take([is_member.argmax()])
                    if (is_member & is_kept).any():
                        kept_classes.add((name, label))
        sample = sample_table(table, self.sample_rate, start_index)
        return _PartitionResult(table.filter(is_kept), sample, int(has_label.sum()), first_rows, kept_classes)


def scan_input(plan: Plan, source: Source, settings: Settings) -> ScanResult:
    """Draw the rows of `source` at the keep rate of `plan`, and at least one row of each new class."""
    # Without the salt, sites that share a seed would keep the same row indices, and so the same hours.
    salt = compute_fingerprint(source.read_head(SALT_ROW_COUNT, plan.column_names), source.row_count)
    sample_rate = compute_sample_row_count(len(source.schema)) / max(source.row_count, 1)
    scanner = _PartitionScanner(
        settings.targets, plan.classes_by_target, plan.keep_rate, sample_rate, salt + settings.seed
    )
    samples, labelled_counts = [source.schema.empty_table()], []
    first_rows: dict[ClassKey, pa.Table] = {}

    def iter_kept_rows() -> Iterator[pa.Table]:
        kept_classes: set[ClassKey] = set()
        for result in Executor.from_settings(settings).scan_source(source, scanner, "Reading"):
            samples.append(result.sample)
            labelled_counts.append(result.labelled_row_count)
            first_rows.update(result.first_row_by_new_class | first_rows)
            kept_classes |= result.kept_new_classes
            yield result.rows
        yield from (first_rows[key] for key in sorted(first_rows.keys() - kept_classes))

    rows, new_classes = Source.from_tables(source.schema, iter_kept_rows()), dict[str, list[str]]()
    for name, label in sorted(first_rows):
        new_classes.setdefault(name, []).append(label)
    sample = pa.concat_tables(samples)
    return ScanResult(
        rows,
        sample,
        sample.filter(has_any_label(sample, settings.targets)),
        sum(labelled_counts),
        new_classes,
        scanner.seed,
    )


def sample_table(table: pa.Table, rate: float, start_index: int = 0) -> pa.Table:
    """Draw the fraction `rate` of `table`, whose first row has `start_index` in its source, in order."""
    return table.filter(hash_row_indices(0, "drift", start_index, table.num_rows) < rate)


def compute_fingerprint(table: pa.Table, row_count: int) -> int:
    """Hash `row_count` and the values of `table` to 64 bits, however they are chunked or encoded."""
    digest = hashlib.sha256(str(row_count).encode())
    for column in table.columns:
        if is_categorical_type(column.type):
            digest.update(ascii(column.to_pylist()).encode())
        else:
            digest.update(np.nan_to_num(convert_to_numbers(column)).astype("<f8").tobytes())
    return int.from_bytes(digest.digest()[:8])
