"""Delta tables. Their log, and not their directory, says which rows exist."""

from dataclasses import replace
lazy from importlib.util import find_spec

import pyarrow as pa
lazy import deltalake
lazy from deltalake.exceptions import DeltaError

from reduce_cli.errors import InputError, create_missing_extra_error
from reduce_cli.io import s3
from reduce_cli.io.normalization import Normalizer
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Spool

# Without parallel scans, one version of a table always gives its rows in one order.
_SESSION_CONFIG = frozendict({"datafusion.execution.target_partitions": "1"})


def read_delta_table(directory: str, options: ReadOptions, spool: Spool) -> Source:
    """Read the latest version of the table in `directory`, a path or an s3:// URI, into `spool`."""
    if not find_spec("deltalake"):
        raise create_missing_extra_error(f"The Delta table {directory}", "delta")
    try:
        table = deltalake.DeltaTable(directory, storage_options=_build_storage_options(directory))
        reader = pa.RecordBatchReader.from_stream(table.scan(session_config=dict(_SESSION_CONFIG)))
        normalizer = Normalizer.from_schema(reader.schema, options, directory)
        tables = (normalizer.convert_table(pa.Table.from_batches([batch])) for batch in reader)
        source = Source.from_tables(normalizer.schema, tables, spool)
        sizes = pa.chunked_array(table.get_add_actions()["size_bytes"]).to_pylist()
    except (DeltaError, pa.ArrowException, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Cannot read the Delta table {directory} ({cause}); restore its files.") from error
    reading = {
        "format": "delta",
        "version": table.version(),
        "files": len(sizes),
        **normalizer.describe_omitted_columns(),
    }
    return replace(source, bytes_in=sum(sizes), reading=reading)


def _build_storage_options(directory: str) -> dict[str, str] | None:
    if not s3.is_s3_uri(directory) or not (endpoint := s3.get_endpoint()):
        return None
    return {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http://")).lower()}
