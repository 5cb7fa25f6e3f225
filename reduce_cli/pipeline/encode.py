"""From a table and its run metadata to an .rdz file and its report."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import Any, BinaryIO, cast

import msgspec
import pyarrow as pa

from reduce_cli import rdz
from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import Source
from reduce_cli.io.checks import require_columns
from reduce_cli.io.outputs import HashingWriter
from reduce_cli.io.pandas_dtypes import get_pandas_dtypes
from reduce_cli.metadata import RunMetadata, StoredSettings
from reduce_cli.parallel import LIBRARY_BYTES, get_cpu_count, get_memory_limit
from reduce_cli.pipeline.context import Request
from reduce_cli.progress import track_step
from reduce_cli.reporting.report import (
    ColumnRecord,
    Report,
    create_report,
    get_initial_metadata,
    get_learner_names,
)
from reduce_cli.reporting.serialization import convert_to_json_value

# What `decode`, `merge`, `project` and `verify` need when they have the file without its report
EMBEDDED_KEYS = (
    "rows_in",
    "selection",
    "dropped_columns",
    "excluded_columns",
    "transforms",
    "plan_id",
    "drifted_columns",
    "family_id",
    "revision",
    "row_loss",
    "quantization_loss",
    "decay",
    "reference_rows",
    "pandas_dtypes",
)
EMBEDDED_BOUND_DIGITS = 3  # further digits are noise, and cost bytes
MIN_ENCODER_MEMORY_BYTES = 50_000_000  # smaller blocks compress badly
_LOSSLESS_STAGES = frozenset({"encode", "decode", "project", "merge"})


def prepare_encoding(request: Request) -> tuple[Source, Settings]:
    """Open the input of `reduce encode`, without the columns of --drop."""
    # Nothing is learned here, so a numeric column with invalid tokens loses nothing as text.
    request = replace(request, explicit={**request.explicit, "allow_invalid_tokens": True})
    source = request.read_input()
    settings = request.create_context(source).settings
    require_columns(request.explicit.get("keep", ()), source.schema.names, "--keep")
    if settings.drop:
        require_columns(settings.drop, source.schema.names, "--drop")
        source = source.select_columns(name for name in source.schema.names if name not in settings.drop)
        if not source.schema:
            raise UsageError("--drop leaves no column; keep at least one.")
    return source, settings


def encode_source(source: Source, settings: Settings, sink: BinaryIO) -> Report:
    """Write `source` to `sink` as .rdz, without loss, and return the report.

    `settings` gives the codec, the seed, the resource limits, and whether reduced rows keep their order.
    """
    start_time = time.perf_counter()
    metadata = source.metadata or RunMetadata()
    is_reduced = not _LOSSLESS_STAGES.issuperset(metadata.stages or ())
    is_paper = settings.method == "paper"
    is_ordered_by_plan = bool(metadata.plan_id and metadata.settings and metadata.settings.keep_order)
    writer = HashingWriter(sink)
    layout = rdz.write_tables(
        _iter_tracked_tables(source),
        source.schema,
        cast(BinaryIO, writer),
        metadata=build_embedded_metadata(metadata.replace(pandas_dtypes=get_pandas_dtypes(source))),
        codec="huffman" if is_paper and "codec" not in settings.explicit_fields else settings.codec,
        keep_order=settings.keep_order or is_ordered_by_plan or is_paper or not is_reduced,
        seed=settings.seed,
        memory_limit=max(get_memory_limit(settings) - LIBRARY_BYTES, MIN_ENCODER_MEMORY_BYTES),
        job_count=settings.jobs or get_cpu_count(),
        codebooks=source.codebooks,
    )
    metadata = get_initial_metadata(source).append_stage("encode", time.perf_counter() - start_time)
    columns = msgspec.convert(layout.to_json()["columns"], tuple[ColumnRecord, ...])
    return create_report(metadata, source.row_count, writer).replace(columns=columns)


def build_embedded_metadata(metadata: RunMetadata) -> dict[str, Any]:
    """Extract what an .rdz file stores of `metadata`. A file can be 150 bytes, so defaults are omitted."""
    embedded: dict[str, Any] = {}
    if settings := metadata.settings:
        if settings.target:  # without `learners`, a reader assumes the default of 0.3.1
            settings = settings.replace(learners=get_learner_names(settings))
        defaults = msgspec.structs.asdict(StoredSettings())
        values = msgspec.structs.asdict(settings)
        embedded["settings"] = {name: value for name, value in values.items() if value != defaults[name]}
    if loss := metadata.loss:
        embedded["loss"] = _omit_empty({"upper": _round_up(loss.upper), "confidence": loss.confidence})
    embedded |= {key: getattr(metadata, key) for key in EMBEDDED_KEYS}
    return _omit_empty(convert_to_json_value(embedded))


def _omit_empty(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def _round_up(bound: float | None) -> float | None:
    """Round `bound` to `EMBEDDED_BOUND_DIGITS` significant digits, so that it is still an upper bound."""
    if bound is None or not math.isfinite(bound):
        return None
    return float(Context(EMBEDDED_BOUND_DIGITS, ROUND_CEILING).create_decimal(str(bound)))


def _iter_tracked_tables(source: Source) -> Iterator[pa.Table]:
    with track_step("Encoding", source.row_count) as advance:
        for table in source.iter_tables():
            yield table
            advance(table.num_rows)
