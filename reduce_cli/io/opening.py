"""The one reader behind every command. A file's format is detected from its content, not from its name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from reduce_cli import progress, rdz
from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import s3
from reduce_cli.io.checks import require_column_count, require_columns
from reduce_cli.io.combining import add_partition_columns, concatenate_sources
from reduce_cli.io.directories import DataFile, is_directory, list_directory
from reduce_cli.io.formats import detect_format
from reduce_cli.io.inputs import STDIN, Input, PathLike, open_input
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.io.normalization import convert_text_columns
from reduce_cli.io.options import ReadOptions
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Spool
lazy from reduce_cli.io.csv.reader import read_csv_inputs
lazy from reduce_cli.io.csv.splitting import read_dialect
lazy from reduce_cli.io.delta import read_delta_table
lazy from reduce_cli.io.parquet import open_parquet_files, read_parquet_stream
lazy from reduce_cli.io.pipe import read_stream

type Paths = PathLike | Sequence[PathLike] | None

_DELTA, _STREAM = "delta", "stream"  # a stream can be opened only once, so its format is detected late
_MAX_LISTED_FILES = 3  # keeps a note to one line


def open_source(paths: Paths, options: ReadOptions = ReadOptions()) -> Source:  # noqa: B008
    """Open `paths` as one table, parsed under `options`.

    Each path is a Parquet, CSV, .rdz or pipe-stream file, a directory of such files, a Delta table, or the
    s3:// URI of one of those. None, "-" and an empty sequence are stdin.
    """
    files, ignored_files = _expand_paths(paths)
    spool = Spool(options.buffer_bytes)
    groups = [list(group) for _, group in groupby(files, lambda file: file.file_format)]
    sources = [_open_files(group, options, spool) for group in groups]
    source = concatenate_sources(sources, [group[0].name for group in groups], options.drop)
    require_column_count(len(source.schema), files[0].name)
    require_columns(
        options.text, [*source.schema.names, *source.reading.get("columns_left_out", ())], "--text"
    )
    return convert_text_columns(_check_ignored_files(source, ignored_files, options), options.text)


def list_input_files(paths: Paths) -> list[str]:
    """Replace each directory or S3 prefix in `paths` by its Parquet, .rdz and CSV files, in natural order."""
    names = []
    for name in _list_names(paths):
        files = list_directory(name).files if name != STDIN and is_directory(name) else ()
        names += [file.name for file in files if file.file_format] or [name]
    return names


def read_rdz(data: Input, spool: Spool | None = None) -> Source:
    """Decode all of `data` into `spool` at once, so that corruption is found before any row is used."""
    with data.open_seekable() as file:
        reader = rdz.Reader(file)
        source = Source.from_tables(reader.schema, _decode_tables(reader), spool)
        size = file.seek(0, 2)
    metadata = parse_metadata(reader.embedded_metadata) if reader.embedded_metadata else None
    return replace(
        source, bytes_in=size, reading={"format": "rdz", "checksum": reader.checksum}, metadata=metadata
    )


def _decode_tables(reader: rdz.Reader) -> Iterator[pa.Table]:
    with progress.track_step("Decoding", reader.row_count) as advance:
        for table in reader.iter_tables():
            advance(table.num_rows)
            yield table


def _list_names(paths: Paths) -> list[str]:
    sequence = [paths] if isinstance(paths, str | os.PathLike) else paths or [STDIN]
    # Only the string "-" is stdin; a Path of that name is a file.
    return [f"./{STDIN}" if path == Path(STDIN) else os.fspath(path) for path in sequence]


def _expand_paths(paths: Paths) -> tuple[list[DataFile], list[DataFile]]:
    """Return the files of the table, and the other files in its directories."""
    files, ignored_files = [], []
    for name in _list_names(paths):
        if name == STDIN or not is_directory(name):
            files.append(DataFile(name, _detect_file_format(name)))
        elif (listing := list_directory(name)).is_delta_table:
            files.append(DataFile(name, _DELTA))
        else:
            files += (table_files := listing.table_files)
            ignored_files += [
                file for file in listing.files if file.file_format != table_files[0].file_format
            ]
    seen: dict[str, DataFile] = {}
    for file in files:
        identity = file.name if s3.is_s3_uri(file.name) else os.path.realpath(file.name)
        if (first := seen.setdefault(identity, file)) is not file:
            raise UsageError(
                f"{file.name} and {first.name} are one file, whose rows would repeat; give it once."
            )
    return files, ignored_files


def _detect_file_format(name: str) -> str:
    if not s3.is_s3_uri(name) and (name == STDIN or name.startswith("/dev/") or not Path(name).is_file()):
        return _STREAM
    with open_input(name) as data:
        return detect_format(data.prefix)


def _open_files(files: Sequence[DataFile], options: ReadOptions, spool: Spool) -> Source:
    """Open `files`, which have one format."""
    names, file_format = [file.name for file in files], files[0].file_format
    if file_format == "csv":
        return read_csv_inputs(
            [(open_input(file.name), file.partition_values) for file in files], options, spool
        )
    if file_format == "parquet":
        sources = open_parquet_files(names, options, spool)
    elif file_format == _DELTA:
        sources = [read_delta_table(name, options, spool) for name in names]
    else:
        sources = [
            convert_text_columns(_read_sequentially(name, options, spool), options.text) for name in names
        ]
    source = concatenate_sources(add_partition_columns(sources, files), names, options.drop)
    if file_format != "rdz" or len(files) == 1:
        return source
    # Nightly files are often tiny, and every later pass pays for each partition.
    tables = (partition.read_table() for partition in source.partitions)
    return replace(source, partitions=Source.from_tables(source.schema, tables, spool).partitions)


def _read_sequentially(name: str, options: ReadOptions, spool: Spool) -> Source:
    with open_input(name) as data:
        match detect_format(data.prefix):
            case "parquet":
                with data.open_seekable() as file:
                    return read_parquet_stream(file, data.name, options, spool)
            case "pipe":
                return read_stream(data, spool)
            case "rdz":
                return read_rdz(data, spool)
            case _:
                return read_csv_inputs([(nullcontext(data), {})], options, spool)


def _check_ignored_files(source: Source, files: Sequence[DataFile], options: ReadOptions) -> Source:
    """Refuse a file in another format that resembles the table: it may be a part of it, or a copy."""
    if not files:
        return source
    for file in files:
        if _resembles_table(file, source, options):
            raise InputError(
                f"{file.name} may be part of the table in its directory, but has another format or suffix; "
                "name the files to read, or move it elsewhere."
            )
    listed = ", ".join(file.name.rpartition("/")[2] for file in files[:_MAX_LISTED_FILES])
    note = f"Files with other content are not read: {listed}{' and more' * (len(files) > _MAX_LISTED_FILES)}."
    return replace(source, reading={**source.reading, "notes": [*source.reading.get("notes", ()), note]})


def _resembles_table(file: DataFile, source: Source, options: ReadOptions) -> bool:
    if file.file_format == "csv" and source.reading["format"] == "rdz":
        return True  # an .rdz made from this file can have any columns
    table_names = set(source.schema.names) - file.partition_values.keys()
    shared_names = table_names & _peek_column_names(file, options)
    # An .rdz with fewer columns than the Parquet files beside it is their reduction.
    return (
        shared_names == table_names if file.file_format == "rdz" else 2 * len(shared_names) > len(table_names)
    )


def _peek_column_names(file: DataFile, options: ReadOptions) -> set[str]:
    with suppress(InputError), open_input(file.name) as data:
        if file.file_format != "rdz":
            return set(filter(None, read_dialect(data, options)[0].names))
        with data.open_seekable() as seekable:
            return set(rdz.Reader(seekable).schema.names)
    return set()
