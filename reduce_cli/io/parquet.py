"""Parquet input. A file is read in place, by row groups; a stream or an oversized row group is spooled."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from reduce_cli.errors import InputError
from reduce_cli.io import s3
from reduce_cli.io.checks import require_column_count
from reduce_cli.io.dictionaries import fit_index_type
from reduce_cli.io.formats import is_parquet as is_parquet
from reduce_cli.io.inputs import FileVersion, build_changed_error, get_file_version, translate_read_errors
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.io.normalization import Normalizer, get_pandas_metadata
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.pandas_dtypes import find_pandas_dtypes
from reduce_cli.io.parquet_sizes import RowGroupSize, estimate_row_groups
from reduce_cli.io.source import Source
from reduce_cli.io.spool import CHUNK_BYTES, Chunk, Columns, Spool

METADATA_KEY = b"reduce"
# A row group can only be decoded from its start, so one that is larger than this is spooled in chunks.
MAX_ROW_GROUP_BYTES = 160 << 20
_STREAM_BUFFER_BYTES = 1 << 20  # without a buffer, Arrow loads each column chunk whole
_MAX_NANOSECOND_MILLISECONDS = 2**63 // 10**6 - 1  # the range of timestamp[ns]: the years 1677 to 2262

type OpenReader = Callable[..., pq.ParquetFile]


def open_parquet_files(names: Sequence[str], options: ReadOptions, spool: Spool) -> list[Source]:
    """Open the local paths or s3:// URIs `names`. `spool` takes the rows that cannot be read in place."""
    files = [
        _ParquetFile(name if s3.is_s3_uri(name) else str(Path(name).absolute()), get_file_version(name))
        for name in names
    ]
    # The files are parts of one table, so one of them decides the unit for all.
    if any(file.run_reader(_exceeds_nanosecond_range) for file in files):
        files = [replace(file, int96_unit="us") for file in files]
    return [file.run_reader(partial(_open_in_place, file, options, spool)) for file in files]


def read_parquet_stream(
    file: BinaryIO, name: str, options: ReadOptions, spool: Spool | None = None
) -> Source:
    """Read the seekable `file`, which has no path to return to, into `spool`. `name` is for messages."""
    size, spool = file.seek(0, 2), spool or Spool()
    with _translate_corruption(name):
        unit = "us" if _exceeds_nanosecond_range(partial(_open_reader, file)) else "ns"
        open_reader = partial(_open_reader, file, coerce_int96_timestamp_unit=unit)
        normalizer = _build_normalizer(open_reader(), options, name)
        row_groups = estimate_row_groups(
            partial(open_reader, buffer_size=_STREAM_BUFFER_BYTES), normalizer.schema.names
        )
        chunks = spool.store_tables(_stream_tables(open_reader, row_groups, normalizer.schema.names))
    return build_typed_source(chunks, normalizer, size)


def build_typed_source(chunks: Sequence[Chunk], normalizer: Normalizer, size: int) -> Source:
    """Make a source of `size` bytes from `chunks` in the stored schema of `normalizer`, with its metadata."""
    source = normalizer.convert_source(Source.from_chunks(normalizer.stored_schema, chunks))
    stored_metadata = (normalizer.stored_schema.metadata or {}).get(METADATA_KEY)
    reading = {"format": "parquet", "files": 1, **normalizer.describe_omitted_columns()}
    if dtypes := find_pandas_dtypes(get_pandas_metadata(normalizer.stored_schema), source.schema):
        reading["pandas_dtypes"] = dtypes
    return replace(
        source,
        bytes_in=size,
        reading=reading,
        metadata=None if stored_metadata is None else parse_metadata(stored_metadata),
    )


@dataclass(frozen=True)
class _ParquetFile:
    name: str
    version: FileVersion | None
    int96_unit: str = "ns"

    def run_reader[T](self, function: Callable[[OpenReader], T]) -> T:
        """Call `function` with a way to open readers. Raise InputError if the file is corrupt or changed."""
        try:
            with _translate_corruption(self.name), _open_native_file(self.name) as file:
                footer = _read_footer(self.name, self.version)
                unit = self.int96_unit
                return function(
                    partial(_open_reader, file, metadata=footer, coerce_int96_timestamp_unit=unit)
                )
        finally:
            # A change is also the cause of any error that the mixed content raised.
            if get_file_version(self.name) != self.version:
                raise build_changed_error(self.name)


@dataclass(frozen=True)
class _RowGroupChunk:
    file: _ParquetFile
    indices: tuple[int, ...]
    row_count: int

    def read_table(self, columns: Columns) -> pa.Table:
        # Coalesced reads save requests to an object store, and only cost memory on a disk.
        is_remote = s3.is_s3_uri(self.file.name)
        return self.file.run_reader(
            lambda open_reader: open_reader(pre_buffer=is_remote).read_row_groups(self.indices, columns)
        )


def _open_native_file(name: str) -> pa.NativeFile:
    return s3.open_object(name) if s3.is_s3_uri(name) else pa.OSFile(name)


@lru_cache(maxsize=8)
def _read_footer(name: str, version: FileVersion | None) -> pq.FileMetaData:
    with _open_native_file(name) as file:
        footer = pq.read_metadata(file)
    require_column_count(footer.num_columns, name)
    return footer


def _open_reader(file: BinaryIO | pa.NativeFile, pre_buffer: bool = False, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=pre_buffer, **options)


@contextmanager
def _translate_corruption(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        if "AWS Error" in str(error):
            with translate_read_errors(name):
                raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"{name} is corrupt or truncated ({cause}); copy or write it again.") from error


def _exceeds_nanosecond_range(open_reader: OpenReader) -> bool:
    """Return whether an INT96 timestamp, such as Spark's 9999-12-31, would overflow Arrow's default unit."""
    reader = open_reader(coerce_int96_timestamp_unit="ms", buffer_size=_STREAM_BUFFER_BYTES)
    names = [
        column.path
        for column in reader.schema
        if column.physical_type == "INT96" and not column.max_repetition_level
    ]
    return bool(names) and any(
        (pc.max(pc.abs(column.cast(pa.int64()))).as_py() or 0) > _MAX_NANOSECOND_MILLISECONDS
        for batch in reader.iter_batches(columns=names)
        for column in batch.columns
        if pa.types.is_timestamp(column.type)
    )


def _build_normalizer(reader: pq.ParquetFile, options: ReadOptions, name: str) -> Normalizer:
    """Arrow restores the dictionary type of text columns only, so the writer's record supplies the others."""
    schema = reader.schema_arrow
    declared_types = {}
    with suppress(TypeError, KeyError):
        for column in get_pandas_metadata(schema)["columns"]:
            if column["pandas_type"] == "categorical":
                ordered = bool(column["metadata"]["ordered"])
                declared_types[column["field_name"]] = pa.dictionary(pa.int32(), pa.null(), ordered)
    with suppress(TypeError, KeyError, ValueError):
        written = pa.ipc.read_schema(
            pa.py_buffer(base64.b64decode(reader.metadata.metadata[b"ARROW:schema"]))
        )
        declared_types = {field.name: field.type for field in written if pa.types.is_dictionary(field.type)}
    categorical_types = {
        field.name: pa.dictionary(declared.index_type, field.type, declared.ordered)
        for field in schema
        if (declared := declared_types.get(field.name)) and pa.types.is_primitive(field.type)
    }
    normalizer = Normalizer.from_schema(schema, options, name, categorical_types)
    if reader.num_row_groups < 2:
        return normalizer
    # Together, the row groups can have more categories than narrow indices address.
    return replace(
        normalizer, schema=pa.schema(f.with_type(fit_index_type(f.type)) for f in normalizer.schema)
    )


def _open_in_place(file: _ParquetFile, options: ReadOptions, spool: Spool, open_reader: OpenReader) -> Source:
    normalizer = _build_normalizer(open_reader(), options, file.name)
    names = normalizer.schema.names
    row_groups = estimate_row_groups(partial(open_reader, buffer_size=_STREAM_BUFFER_BYTES), names)
    if any(group.decoded_bytes > min(MAX_ROW_GROUP_BYTES, options.buffer_bytes) for group in row_groups):
        chunks = spool.store_tables(_stream_tables(open_reader, row_groups, names))
    else:
        chunks = list(_group_chunks(file, row_groups))
    return build_typed_source(chunks, normalizer, file.version[0] if file.version else 0)


def _stream_tables(
    open_reader: OpenReader, row_groups: Sequence[RowGroupSize], names: list[str]
) -> Iterator[pa.Table]:
    reader = open_reader(buffer_size=_STREAM_BUFFER_BYTES)
    for index, group in enumerate(row_groups):
        # A fraction of a chunk, because Arrow's builders grow by doubling.
        for batch in reader.iter_batches(max(1, CHUNK_BYTES // 4 // group.max_row_bytes), [index], names):
            yield pa.Table.from_batches([batch])


def _group_chunks(file: _ParquetFile, row_groups: Sequence[RowGroupSize]) -> Iterator[Chunk]:
    start = size = 0
    for end, group in enumerate(row_groups, 1):
        size += group.decoded_bytes
        if end == len(row_groups) or size + row_groups[end].decoded_bytes > CHUNK_BYTES:
            row_count = sum(member.row_count for member in row_groups[start:end])
            yield _RowGroupChunk(file, tuple(range(start, end)), row_count)
            start, size = end, 0
