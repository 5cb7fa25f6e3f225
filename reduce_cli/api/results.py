"""What the API's functions return. Each result can be saved, or passed to the next function."""

import builtins
import io
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, cast

import pyarrow as pa

from reduce_cli.io import Source
from reduce_cli.io.inputs import Input, PathLike
from reduce_cli.io.opening import read_rdz
from reduce_cli.io.outputs import Output, Outputs
from reduce_cli.io.pandas_dtypes import export_table
from reduce_cli.pipeline.outputs import choose_format, open_report_output, write_reported_table
from reduce_cli.reporting.serialization import serialize_json


@dataclass(frozen=True, repr=False)
class Reduction:
    """The result of `reduce` or `encode`.

    Attributes:
        bytes: The .rdz file.
        report: Its report, as a dictionary of JSON values.
        validation: The rows that `validation=True` set aside, or None.
    """

    bytes: builtins.bytes
    report: dict[str, Any]
    validation: pa.Table | None = None
    _input_paths: tuple[str, ...] = ()

    @cached_property
    def table(self) -> pa.Table:
        """The rows, as `reduce decode` writes them."""
        return export_table(read_rdz(wrap_bytes(self.bytes)))

    def save(self, path: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Write the .rdz file to `path` and, if `report`, its report to PATH.json: both or neither.

        An existing file is replaced only with `overwrite`, and an input never is.
        """
        with Outputs(self._input_paths, overwrite) as outputs:
            output = outputs.open_output(os.fspath(path))
            choose_format(output, "rdz")
            report_output = open_report_output(outputs, output, report)
            _write_bytes(output, self.bytes)
            if report_output:
                _write_bytes(report_output, serialize_json(self.report))

    def __repr__(self) -> str:
        row_counts = f"{self.report['rows_out']:,} of {self.report['rows_in']:,} rows"
        return f"<Reduction: {row_counts} in {len(self.bytes):,} bytes>"


@dataclass(frozen=True, repr=False)
class TableResult:
    """The result of `downsample`, `quantize`, `stratpca` or `merge`.

    Passed to another function, it carries the settings and the consumed margin, as a pipe does.

    Attributes:
        source: The rows with their run metadata, which may be larger than memory.
        validation: The rows that `validation=True` set aside, or None.
    """

    source: Source
    validation: pa.Table | None = None
    _input_paths: tuple[str, ...] = ()

    @cached_property
    def table(self) -> pa.Table:
        """The rows."""
        return export_table(self.source)

    @cached_property
    def report(self) -> dict[str, Any]:
        """The report, as a dictionary of JSON values. Its sizes are those of the table as Parquet."""
        sink = cast(BinaryIO, pa.MockOutputStream())
        return write_reported_table(self.source, sink, ("parquet", None)).to_document()

    def save(self, path: PathLike, *, overwrite: bool = False, report: bool = True) -> None:
        """Like `Reduction.save`, as Parquet or CSV by the extension of `path`."""
        with Outputs(self._input_paths, overwrite) as outputs:
            output = outputs.open_output(os.fspath(path))
            file_format = choose_format(output, "csv")
            report_output = open_report_output(outputs, output, report)
            with output.open_writer() as file:
                document = write_reported_table(self.source, file, file_format).to_document()
            if report_output:
                _write_bytes(report_output, serialize_json(document))

    def __repr__(self) -> str:
        return f"<TableResult: {self.source.row_count:,} rows, {len(self.source.schema):,} columns>"


@dataclass(frozen=True)
class PlanResult:
    """The result of `plan`.

    Attributes:
        id: The `plan_id` of the files made under the plan.
        bytes: The plan's JSON file.
    """

    id: str
    bytes: builtins.bytes = field(repr=False)
    _input_paths: tuple[str, ...] = field(default=(), repr=False)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the plan to `path`. An existing file is replaced only with `overwrite`."""
        with Outputs(self._input_paths, overwrite) as outputs:
            _write_bytes(outputs.open_output(os.fspath(path)), self.bytes)


def wrap_bytes(data: bytes) -> Input:
    """Present the file contents `data` as an input."""
    return Input(io.BytesIO(data), "the bytes", len(data))


def _write_bytes(output: Output, data: bytes) -> None:
    with output.open_writer() as file:
        file.write(data)
