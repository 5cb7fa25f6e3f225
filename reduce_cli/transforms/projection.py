"""Applies transforms to tables, sources and datasets, and converts them to and from JSON."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import pyarrow as pa

from reduce_cli.data.dataset import Dataset
from reduce_cli.errors import InputError
from reduce_cli.io import Source
from reduce_cli.metadata import Document
from reduce_cli.transforms.class_frequencies import ClassFrequencies
from reduce_cli.transforms.pca import PcaBasis

type Transform = PcaBasis | ClassFrequencies


def parse_transforms(documents: Sequence[Document] | None) -> tuple[Transform, ...]:
    """Validate the stored `documents`, of which None has none."""
    try:
        return msgspec.convert(documents or (), tuple[Transform, ...])
    except (msgspec.ValidationError, OverflowError) as error:
        raise InputError(
            f"A stored transform is corrupt or of an unknown kind ({error}); create that file again."
        ) from error


def serialize_transforms(transforms: Sequence[Transform]) -> tuple[Document, ...]:
    """Convert `transforms` to the documents that run metadata stores."""
    return tuple(msgspec.json.decode(msgspec.json.encode(transform)) for transform in transforms)


def get_frequency_columns(documents: Sequence[Document] | None) -> list[str]:
    """Return the columns that the stored `documents` derive from categories, and which are thus discrete."""
    transforms = parse_transforms(documents)
    return [
        name
        for transform in transforms
        if isinstance(transform, ClassFrequencies)
        for name in transform.names
    ]


def apply_transforms(table: pa.Table, transforms: Sequence[Transform]) -> pa.Table:
    """Apply `transforms` to `table` in order. New columns take the index of the first that they replace."""
    for transform in transforms:
        indices = {name: index for index, name in enumerate(table.column_names)}
        if missing_names := [name for name in transform.columns if name not in indices]:
            raise InputError(
                f"The rows lack {missing_names[0]!r}; give rows with the columns of the run's input."
            )
        if existing_names := [name for name in transform.names if name in indices]:
            raise InputError(f"The rows already have a column {existing_names[0]!r}; rename it.")
        values, first_index = (
            transform.compute_columns(table),
            min(indices[name] for name in transform.columns),
        )
        for offset, name in enumerate(transform.names):
            table = table.add_column(first_index + offset, name, pa.array(values[:, offset]))
        table = table.drop_columns(list(transform.columns))
    return table.replace_schema_metadata()


def project_source(source: Source, documents: Sequence[Document] | None) -> Source:
    """Apply the stored `documents` to `source` and to its reference rows, lazily."""
    if not documents:
        return source
    function = partial(apply_transforms, transforms=parse_transforms(documents))
    projected = source.map_tables(function)
    return replace(
        projected, reference_rows=source.reference_rows and project_source(source.reference_rows, documents)
    )


def transform_dataset(dataset: Dataset, transforms: Sequence[Transform]) -> Dataset:
    """Return `dataset`, with the same rows and folds, after `transforms`."""
    if not transforms:
        return dataset
    return replace(
        dataset.replace_table(apply_transforms(dataset.table, transforms)),
        source=project_source(dataset.source, serialize_transforms(transforms)),
        test_table=None if dataset.test_table is None else apply_transforms(dataset.test_table, transforms),
    )
