"""Serializers that several test modules share."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from reduce_cli import rdz
from reduce_cli.io import Source
from reduce_cli.io.writing import write_table


def join_lines(*lines):
    return "\n".join(lines) + "\n"


def serialize(table, file_format, compression=None):
    """Return a Source, an Arrow table or a dictionary of columns as the bytes that `reduce` writes."""
    source = table if isinstance(table, Source) else Source.from_table(pa.table(table))
    file = io.BytesIO()
    if file_format == "rdz":
        rdz.write_tables(source.iter_tables(), source.schema, file, keep_order=True)
    else:
        write_table(source, file, file_format, compression)
    return file.getvalue()


def serialize_with_arrow(table, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(table), file, **options)
    return file.getvalue()


def write_files(directory, contents):
    """Write each text or bytes of `contents` at its relative path."""
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory
