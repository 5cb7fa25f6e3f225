"""`reduce project`: applies the column transforms of an earlier run to new rows."""

from collections.abc import Sequence
from dataclasses import replace

from reduce_cli import rdz
from reduce_cli.errors import InputError
from reduce_cli.io import ReadOptions, Source
from reduce_cli.io.formats import is_parquet
from reduce_cli.io.inputs import PathLike, open_input
from reduce_cli.io.metadata import parse_json_object, parse_metadata
from reduce_cli.metadata import Document, RunMetadata
from reduce_cli.reporting.report import get_initial_metadata
lazy from reduce_cli.io.parquet import read_parquet_stream
lazy from reduce_cli.transforms import project_source


def read_transforms(path: PathLike) -> tuple[Document, ...]:
    """Read the column transforms in the report, plan, .rdz file or Parquet output at `path`."""
    metadata: RunMetadata | None = None
    with open_input(path) as data:
        if rdz.is_rdz(data.prefix):
            with data.open_seekable() as file:
                metadata = parse_metadata(rdz.Reader(file).embedded_metadata)
        elif is_parquet(data.prefix):
            with data.open_seekable() as file:
                metadata = read_parquet_stream(file, data.name, ReadOptions()).metadata
        elif data.prefix.lstrip().startswith(b"{"):
            document = parse_json_object(data.read())
            if "transforms" in document:
                metadata = parse_metadata({"transforms": document["transforms"]})
    if metadata is None:
        raise InputError(
            f"{data.name} was not written by a run; give --using its report, or its .rdz or Parquet output."
        )
    return metadata.transforms or ()


def project_table(source: Source, transforms: Sequence[Document]) -> Source:
    """Apply `transforms` to `source`, and record them in its metadata."""
    metadata = get_initial_metadata(source)
    metadata = metadata.replace(
        stages=(*(metadata.stages or ()), "project"), transforms=(*(metadata.transforms or ()), *transforms)
    )
    if not transforms:
        note = "The run of --using replaced no column, so the rows are unchanged."
        return replace(source, metadata=metadata.replace(notes=(note,)))
    return replace(project_source(source, transforms), metadata=metadata)
