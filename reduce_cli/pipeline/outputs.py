"""The output files of a run: their formats, and the report that accompanies them."""

import os
from contextlib import suppress
from typing import BinaryIO, Literal

from reduce_cli.errors import ReduceError, UsageError
from reduce_cli.io import Source
from reduce_cli.io.inputs import PathLike, open_input
from reduce_cli.io.outputs import Output, Outputs
from reduce_cli.io.writing import infer_format, write_table
from reduce_cli.reporting.report import Report, create_report, get_initial_metadata, is_report, parse_report

# What a command writes to stdout. "pipe" and "csv" mean a table, whose format the file name may change.
type OutputKind = Literal["pipe", "csv", "rdz", "text"]
type FileFormat = tuple[str, str | None]  # the format and the compression, as `write_table` takes them

_BINARY_FORMATS = ("pipe", "parquet", "rdz")


def choose_format(output: Output, kind: OutputKind, requested_format: str | None = None) -> FileFormat:
    """Choose the format of `output` from `requested_format` (--format), its extension, and `kind`."""
    if kind == "text":
        return kind, None
    extension_format, compression = infer_format(output.name)
    if kind == "rdz" and (extension_format not in (None, "rdz") or compression):
        raise UsageError(f"This command writes .rdz, not {output.name}; end the name in .rdz.")
    if kind != "rdz" and extension_format == "rdz":
        raise UsageError(
            "This command writes a table, not .rdz; end the name in .parquet, or pipe it to encode."
        )
    default_format: str = kind
    if output.is_file and kind != "rdz":
        default_format = "csv" if compression else "parquet"
    file_format = requested_format or extension_format or default_format
    if file_format in _BINARY_FORMATS and output.file.isatty():
        raise UsageError("Binary data is not written to a terminal; give -o FILE, or pipe it on.")
    return file_format, compression


def write_reported_table(source: Source, file: BinaryIO, file_format: FileFormat) -> Report:
    """Write `source` to `file` in `file_format`, and return the report of that output."""
    return create_report(
        get_initial_metadata(source), source.row_count, write_table(source, file, *file_format)
    )


def open_report_output(
    outputs: Outputs, output: Output, enabled: bool, path: str | None = None
) -> Output | None:
    """Open the report of `output`, and schedule the removal of a stale one beside it.

    Args:
        outputs: The run's outputs, to which the report is added.
        output: The output that the report describes.
        enabled: False for --no-report.
        path: The value of --report. By default the report is OUTPUT.json, and a stream has none.
    """
    default_path = f"{output.name}.json" if output.is_file else None
    report_path = (path or default_path) if enabled else None
    if default_path and default_path != report_path and _read_report_bytes(default_path):
        outputs.remove_on_commit(default_path)
    return outputs.open_output(report_path) if report_path else None


def read_report(path: PathLike | None) -> Report:
    """Read the report at `path`, or from stdin for None and "-"."""
    with open_input(path) as file:
        # Any other file may be a large table, so it is refused on its prefix alone.
        return parse_report(file.read() if file.prefix.lstrip().startswith(b"{") else file.prefix, file.name)


def read_adjacent_report(artifact_path: PathLike) -> Report | None:
    """Read ARTIFACT_PATH.json, if that is a report. Its `artifact.sha256` tells which file it describes."""
    path = f"{os.fspath(artifact_path)}.json"
    data = _read_report_bytes(path)
    return parse_report(data, path) if data else None


def _read_report_bytes(path: str) -> bytes | None:
    with suppress(OSError, ReduceError), open_input(path) as file:
        if is_report(data := file.read()):
            return data
    return None
