"""Opens the tables and documents that the API's functions take: paths, DataFrames and earlier results."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeIs

from reduce_cli.api.results import PlanResult, Reduction, TableResult, wrap_bytes
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions, Source
from reduce_cli.io.frames import open_table
from reduce_cli.io.inputs import Input, PathLike, open_input
from reduce_cli.io.opening import read_rdz
from reduce_cli.io.s3 import is_s3_uri
from reduce_cli.reporting.serialization import serialize_json


def is_path(value: Any) -> TypeIs[PathLike]:
    """Return whether `value` is a path or a URI."""
    return isinstance(value, str | os.PathLike)


def convert_path(path: PathLike) -> str:
    """Convert `path` to a string. To a function, "-" is a file name and not stdin."""
    return "./-" if (name := os.fspath(path)) == "-" else name


def open_table_argument(table: Any, options: ReadOptions) -> Source:
    """Open an earlier result, the bytes of an .rdz file, or anything that `open_table` takes."""
    if isinstance(table, TableResult):
        return table.source
    if isinstance(table, Reduction | bytes):
        with open_rdz_argument(table) as data:
            return read_rdz(data)
    return open_table(table, options)


@contextmanager
def open_rdz_argument(rdz: PathLike | bytes | Reduction) -> Iterator[Input]:
    """Open the .rdz file at a path, in bytes or in a `Reduction`."""
    if isinstance(rdz, Reduction | bytes):
        yield wrap_bytes(rdz.bytes if isinstance(rdz, Reduction) else rdz)
        return
    with open_as_path(rdz) as path, open_input(path) as data:
        yield data


@contextmanager
def open_as_path(document: Any) -> Iterator[str]:
    """Yield a path for `document`, so that one reader validates files and values in memory alike.

    A path is yielded as it is. Bytes, a dictionary, a plan or a result's report go to a temporary file.
    """
    if is_path(document):
        yield convert_path(document)
        return
    with tempfile.NamedTemporaryFile(prefix="reduce-argument-") as file:
        file.write(_serialize_document(document))
        file.flush()
        yield file.name


def list_input_paths(*arguments: Any) -> tuple[str, ...]:
    """List the local files behind `arguments` by absolute path, and the URIs, which `save` never replaces."""
    paths: list[str] = []
    for argument in arguments:
        if isinstance(argument, list | tuple):
            paths += list_input_paths(*argument)
        elif isinstance(argument, Reduction | TableResult | PlanResult):
            paths += argument._input_paths
        elif is_path(argument):
            name = os.fspath(argument)
            paths.append(name if is_s3_uri(name) else str(Path(name).absolute()))
    return tuple(paths)


def _serialize_document(document: Any) -> bytes:
    match document:
        case bytes():
            return document
        case PlanResult():
            return document.bytes
        case Reduction() | TableResult():
            return serialize_json(document.report)
        case Mapping():
            return serialize_json(document)
    raise UsageError(f"Expected a path or the result of an earlier call, got a {type(document).__name__}.")
