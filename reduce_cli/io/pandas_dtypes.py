"""Carries pandas' nullable dtypes from the input to the output. Arrow holds them as schema metadata only."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from reduce_cli.io.source import Source

type PandasDtypes = Mapping[str, Sequence[str]]  # the column names of each backend

_NULLABLE_DTYPES = frozendict({
    **{f"int{width}": f"Int{width}" for width in (8, 16, 32, 64)},
    **{f"uint{width}": f"UInt{width}" for width in (8, 16, 32, 64)},
    "float": "Float32", "double": "Float64", "bool": "boolean", "string": "string", "large_string": "string",
})  # fmt: skip
_BACKENDS = ("nullable", "pyarrow")


def find_pandas_dtypes(pandas_metadata: Mapping[str, Any], schema: pa.Schema) -> PandasDtypes:
    """List the columns of `schema` for which `pandas_metadata` records a nullable or Arrow-backed dtype."""
    recorded = {}
    with suppress(TypeError, KeyError):
        recorded = {column["field_name"]: column["numpy_type"] for column in pandas_metadata["columns"]}
    names_by_backend: dict[str, list[str]] = {}
    for field in schema:
        for backend in _BACKENDS:
            if (dtype := _get_dtype_name(field.type, backend)) and recorded.get(field.name) == dtype:
                names_by_backend.setdefault(backend, []).append(field.name)
    return names_by_backend


def get_pandas_dtypes(source: Source) -> dict[str, tuple[str, ...]]:
    """Return what an earlier stage or the reader recorded of the dtypes, for the columns of `source`."""
    recorded = (source.metadata and source.metadata.pandas_dtypes) or source.reading.get("pandas_dtypes", {})
    present_names = set(source.schema.names)
    return {
        backend: kept_names
        for backend, names in recorded.items()
        if (kept_names := tuple(name for name in names if name in present_names))
    }


def build_pandas_metadata(source: Source) -> dict[bytes, bytes]:
    """Build the schema metadata from which pandas restores the dtypes of `source`; empty if it needs none."""
    types = dict(zip(source.schema.names, source.schema.types, strict=True))
    columns = [
        {"name": name, "field_name": name, "pandas_type": "object", "numpy_type": dtype, "metadata": None}
        for backend, names in get_pandas_dtypes(source).items()
        for name in names
        if (dtype := _get_dtype_name(types[name], backend))
    ]
    document = {"index_columns": [], "column_indexes": [], "columns": columns}
    return {b"pandas": json.dumps(document).encode()} if columns else {}


def export_table(source: Source) -> pa.Table:
    """Load all rows of `source` for a caller, whose `to_pandas` then restores the input's dtypes."""
    return source.read_table().replace_schema_metadata(build_pandas_metadata(source) or None)


def _get_dtype_name(data_type: pa.DataType, backend: str) -> str | None:
    """The name follows from the type, so no text of a file reaches pandas' dtype parser."""
    if str(data_type) not in _NULLABLE_DTYPES:
        return None
    return _NULLABLE_DTYPES[str(data_type)] if backend == "nullable" else f"{data_type}[pyarrow]"
