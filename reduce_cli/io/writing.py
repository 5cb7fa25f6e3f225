"""Table output: Parquet, CSV and the pipe stream."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

import pyarrow as pa
lazy import pyarrow.csv as pa_csv
lazy import pyarrow.parquet as pq

from reduce_cli import progress
from reduce_cli.errors import InputError
from reduce_cli.io.arrays import build_string_scalar
from reduce_cli.io.dictionaries import compact_source
from reduce_cli.io.formats import infer_format
from reduce_cli.io.metadata import serialize_metadata
from reduce_cli.io.outputs import HashingWriter
from reduce_cli.io.pandas_dtypes import build_pandas_metadata
from reduce_cli.io.parquet import METADATA_KEY
from reduce_cli.io.pipe import write_stream
from reduce_cli.io.schema import get_value_type
from reduce_cli.io.source import Source
from reduce_cli.io.text import format_as_text

__all__ = ["infer_format", "write_table"]


def write_table(
    source: Source, file: BinaryIO, file_format: str, compression: str | None = None
) -> HashingWriter:
    """Write `source` to `file`, and return the size and hash of the bytes.

    `file_format` is "parquet", "csv", "tsv" or "pipe"; only the pipe takes the reference rows and codebooks.
    `compression`, "gzip" or "zstd", wraps a CSV file, and is the codec of a Parquet file's pages.
    """
    writer = HashingWriter(file)
    if file_format == "pipe":
        write_stream(source, cast(BinaryIO, writer))
    elif file_format == "parquet":
        _write_parquet(source, writer, compression or "zstd")
    else:
        _write_csv(source, writer, "\t" if file_format == "tsv" else ",", compression)
    return writer


@contextmanager
def _track_writing(source: Source, writer: HashingWriter) -> Iterator[Callable[[int], None]]:
    """On an error, keep the enclosing encoder from finishing a file that is valid but short."""
    try:
        with progress.track_step("Writing", source.row_count) as advance:
            yield advance
    except BaseException:
        writer.discard_writes()
        raise


def _write_parquet(source: Source, writer: HashingWriter, codec: str) -> None:
    schema, tables = compact_source(source)
    schema_metadata = build_pandas_metadata(source)
    if source.metadata is not None:
        # Without the timings, the same run gives the same file.
        schema_metadata[METADATA_KEY] = serialize_metadata(source.metadata.replace(timings=None))
    schema = schema.with_metadata(schema_metadata) if schema_metadata else schema.remove_metadata()
    try:
        with (
            pq.ParquetWriter(writer, schema, compression=codec, write_page_checksum=True) as encoder,
            _track_writing(source, writer) as advance,
        ):
            for table in tables:
                encoder.write_table(table)
                advance(table.num_rows)
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"Parquet cannot store this table ({error}); write .rdz instead.") from error


def _write_csv(source: Source, writer: HashingWriter, delimiter: str, compression: str | None) -> None:
    with ExitStack() as stack:
        stream = (
            stack.enter_context(pa.CompressedOutputStream(writer, compression)) if compression else writer
        )
        advance = stack.enter_context(_track_writing(source, writer))
        for index, table in enumerate(source.iter_tables() if source.partitions else [source.read_table()]):
            stream.write(_format_csv(table, delimiter, include_header=index == 0))
            advance(table.num_rows)


def _format_csv(table: pa.Table, delimiter: str, include_header: bool) -> pa.Buffer:
    stream = pa.BufferOutputStream()
    try:
        columns = [
            format_as_text(column) if _needs_formatting(column.type) else column for column in table.columns
        ]
        if len(columns) == 1 and columns[0].null_count:
            # A lone missing value would be a blank line, which readers skip.
            columns = [format_as_text(columns[0]).fill_null(build_string_scalar(""))]
        options = pa_csv.WriteOptions(include_header=include_header, delimiter=delimiter)
        pa_csv.write_csv(pa.Table.from_arrays(columns, table.column_names), stream, options)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"CSV cannot store this table ({error}); write Parquet instead.") from error
    return stream.getvalue()


def _needs_formatting(data_type: pa.DataType) -> bool:
    """Arrow writes a duration as a count without its unit, and an extension type as its raw storage."""
    value_type = get_value_type(data_type)
    is_extension = isinstance(data_type, pa.BaseExtensionType)
    return is_extension or pa.types.is_duration(value_type) or pa.types.is_time(value_type)
