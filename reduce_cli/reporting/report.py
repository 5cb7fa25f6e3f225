"""The report: the metadata of a run, and the figures of the output that it describes."""

import json
import platform
import sys
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta

from reduce_cli.config import UNRECORDED_LEARNER
from reduce_cli.errors import InputError
from reduce_cli.io.outputs import HashingWriter
from reduce_cli.metadata import Count, Record, RunMetadata, StoredSettings, Task
from reduce_cli.reporting.serialization import convert_to_json_value
from reduce_cli.version import VERSION
lazy from reduce_cli.io import Source
lazy from reduce_cli.io.pandas_dtypes import get_pandas_dtypes

REPORT_VERSION: Final = 1
FLOAT64_BYTES = 8  # the paper measures compression against this many bytes per cell
_RECORDED_LIBRARIES = ("numpy", "pyarrow", "pandas", "scipy", "sklearn", "lightgbm", "xgboost")


class ColumnRecord(Record, frozen=True, kw_only=True):
    """One column of an .rdz file. `levels` counts its distinct values."""

    name: str
    type: str
    levels: Count
    bytes: Count
    coding: str


class Artifact(Record, frozen=True, kw_only=True):
    """Identifies the output that a report describes."""

    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Report(RunMetadata, frozen=True, kw_only=True):
    """The report of reduce. A key is null where it does not apply; docs/report.md describes each."""

    report_version: Literal[1]

    # Derived from `settings`
    target: str | None = None
    task: Task | None = None
    learner: tuple[str, ...] | None = None
    metric: str | None = None
    alpha: Annotated[float, Meta(gt=0, lt=1)] | None = None
    seed: Count | None = None

    rows_out: Count
    bytes_out: Count
    compression_rate: float | None = None
    compression_rate_float64: float | None = None
    C_D: float | None = None
    C_Q: float | None = None
    artifact: Artifact
    versions: dict[str, str]
    columns: tuple[ColumnRecord, ...] | None = None

    def to_document(self) -> dict[str, Any]:
        """Convert to a dictionary of JSON values, with the keys about the output first."""
        document = convert_to_json_value(self)
        return {key: document[key] for key in document if key not in RunMetadata.__struct_fields__} | document


def get_initial_metadata(source: Source) -> RunMetadata:
    """Return the metadata of `source`, completed with its size if it is the first table of a chain."""
    metadata = source.metadata or RunMetadata()
    if metadata.rows_in is None:
        metadata = metadata.replace(rows_in=source.row_count, columns_in=len(source.schema))
    return metadata.replace(
        bytes_in=metadata.bytes_in or source.bytes_in,
        reading=metadata.reading or source.reading or None,
        pandas_dtypes=get_pandas_dtypes(source) or None,
    )


def get_learner_names(settings: StoredSettings) -> tuple[str, ...]:
    """Return the learners that stored `settings` promise the margin for."""
    return settings.learners or (UNRECORDED_LEARNER,)


def create_report(metadata: RunMetadata, row_count: int, writer: HashingWriter) -> Report:
    """Create the report of an output. As in the paper, the float64 compression rate is C_D × C_Q.

    Args:
        metadata: What the stages recorded.
        row_count: The number of rows in the output.
        writer: The writer that all bytes of the output passed through.
    """
    row_bytes = FLOAT64_BYTES * (metadata.columns_in or 0)
    report = Report(
        **msgspec.structs.asdict(metadata),
        report_version=REPORT_VERSION,
        rows_out=row_count,
        bytes_out=writer.size,
        compression_rate=_compute_ratio(metadata.bytes_in, writer.size),
        compression_rate_float64=_compute_ratio(row_bytes * (metadata.rows_in or 0), writer.size),
        C_D=_compute_ratio(metadata.rows_in, row_count),
        C_Q=_compute_ratio(row_bytes * row_count, writer.size),
        artifact=Artifact(sha256=writer.sha256.hexdigest()),
        versions=_get_versions(),
    )
    if (settings := metadata.settings) is None or settings.target is None:
        return report
    return report.replace(
        target=settings.target,
        task=settings.task,
        learner=get_learner_names(settings),
        metric=settings.metric,
        alpha=settings.alpha,
        seed=settings.seed,
    )


def parse_report(data: bytes, name: str) -> Report:
    """Parse and validate the JSON `data` of a report. `name` identifies it in error messages."""
    version = _parse_report_version(data)
    if version is None:
        raise InputError(f"{name} is not a report; give the .json file that a run wrote beside its output.")
    if version != REPORT_VERSION:
        raise InputError(f"{name} has report_version {version!r}, not {REPORT_VERSION}; upgrade reduce.")
    try:
        return msgspec.json.decode(data, type=Report)
    except msgspec.DecodeError as error:
        raise InputError(f"The report {name} is corrupt ({error}); give it as the run wrote it.") from error


def is_report(data: bytes) -> bool:
    """Return whether `data` is the JSON of a report of any version."""
    return _parse_report_version(data) is not None


def _parse_report_version(data: bytes) -> Any:
    try:
        document = json.loads(data)
    except ValueError, RecursionError:
        return None
    return document.get("report_version") if isinstance(document, dict) else None


def _get_versions() -> dict[str, str]:
    """Return the versions of this package, of Python, and of the libraries that this process loaded."""
    libraries = {
        name: module.__version__ for name in _RECORDED_LIBRARIES if (module := sys.modules.get(name))
    }
    return {"reduce": VERSION, "python": platform.python_version(), **libraries}


def _compute_ratio(numerator: int | None, denominator: int) -> float | None:
    return numerator / denominator if numerator and denominator else None
