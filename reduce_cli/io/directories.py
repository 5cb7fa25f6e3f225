"""Which files of a directory, or of a prefix in S3, make up its table."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
lazy from urllib.parse import unquote

from reduce_cli.errors import InputError
from reduce_cli.io import s3
from reduce_cli.io.formats import UNSUPPORTED_COMPRESSION_SUFFIXES, detect_format, parse_suffixes
from reduce_cli.io.inputs import open_input

DELTA_LOG = "_delta_log"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# In these formats a log decides which files, and which of their rows, are the table.
_TABLE_FORMAT_PATTERNS = frozendict({
    "a Delta table": f"{DELTA_LOG}/",
    "an Iceberg table": r"metadata/[^/]*metadata\.json(?:\.gz)?$",
    "a Hudi table": r"\.hoodie(?:/|_partition_metadata)",
    "a Paimon table": r"snapshot/snapshot-[0-9]+$",
    "a Lance dataset": r"_versions/[^/]*\.manifest$",
    "a DuckLake table": r"ducklake-[^/]*\.parquet$",
    "a Hive ACID table": r"(?:delete_)?delta_[0-9]{7}_[0-9]{7}(?:_[^/]*)?/",
    "a Spark streaming sink": "_spark_metadata/",
})  # fmt: skip
_UNSUPPORTED_TABLE_SUFFIXES = frozenset({".orc", ".avro", ".feather", ".arrow"})
_FORMAT_PRECEDENCE = ("parquet", "rdz", "csv")


@dataclass(frozen=True)
class DataFile:
    name: str  # a local path or an s3:// URI
    file_format: str | None  # "parquet", "rdz" or "csv"; None for any other file
    partition_values: Mapping[str, str | None] = frozendict()  # from directory names such as month=7


@dataclass(frozen=True)
class DirectoryListing:
    """The files of a directory in natural order, without hidden files and .json reports."""

    files: tuple[DataFile, ...]
    is_delta_table: bool = False

    @property
    def table_files(self) -> list[DataFile]:
        """The files of the first format in _FORMAT_PRECEDENCE that is present."""
        present = {file.file_format for file in self.files}
        table_format = next((name for name in _FORMAT_PRECEDENCE if name in present), "")
        return [file for file in self.files if file.file_format == table_format]


def is_directory(name: str) -> bool:
    """Return whether `name` is a local directory, or a prefix of objects in S3."""
    if s3.is_s3_uri(name):
        return s3.get_object_info(name).type.name == "Directory"
    return Path(name).is_dir()


def list_directory(directory: str) -> DirectoryListing:
    """List `directory` at any depth. Raise InputError if a part is unreadable, or it holds no table."""
    sizes = _list_sizes(directory)
    if any(path.startswith(f"{DELTA_LOG}/") for path in sizes):
        return DirectoryListing((), is_delta_table=True)
    _refuse_table_formats(directory, [*sizes, *_list_enclosing_logs(directory)])
    visible_paths = [path for path in sizes if not any(map(_is_hidden, path.split("/")))]
    files = [
        _describe_file(directory, path, sizes[path])
        for path in sorted(visible_paths, key=_build_natural_key)
        if not path.lower().endswith(".json")
    ]
    listing = DirectoryListing(tuple(files))
    if not listing.table_files:
        raise InputError(f"The directory {directory} holds no Parquet, .rdz or .csv files; name a file.")
    return listing


def _list_sizes(directory: str) -> dict[str, int]:
    if s3.is_s3_uri(directory):
        return s3.list_objects(directory)
    try:
        return dict(_walk_directory(directory, "", {}))
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename} ({error.strerror}), which is part of {directory}; "
            "restore it, or name the other files."
        ) from error


def _walk_directory(
    directory: str, prefix: str, visited: dict[tuple[int, int], str]
) -> Iterator[tuple[str, int]]:
    """Yield the relative path and size of each file. Symbolic links are followed."""
    status = Path(directory).stat()
    if (first_path := visited.setdefault((status.st_dev, status.st_ino), directory)) != directory:
        raise InputError(
            f"{directory} and {first_path} are one directory, whose rows would repeat; remove the link."
        )
    with os.scandir(directory) as iterator:
        entries = list(iterator)
    for entry in entries:
        if _is_hidden(entry.name):
            # Only its name matters, as the mark of a table format.
            yield prefix + entry.name + ("/" if entry.is_dir() else ""), 0
            if entry.name == "_versions" and entry.is_dir():
                yield from _walk_directory(entry.path, f"{prefix}{entry.name}/", visited)
        elif stat.S_ISDIR((status := entry.stat()).st_mode):
            yield from _walk_directory(entry.path, f"{prefix}{entry.name}/", visited)
        elif stat.S_ISREG(status.st_mode):
            yield prefix + entry.name, status.st_size


def _list_enclosing_logs(directory: str) -> Iterator[str]:
    """Yield the log of a table whose partition, or whose `data` directory, `directory` is."""
    is_remote = s3.is_s3_uri(directory)
    path = directory.rstrip("/") if is_remote else str(Path(directory).resolve())
    while True:
        path, _, child = path.rpartition("/")
        if ("=" not in child and child != "data") or path == s3.SCHEME[:-1]:
            return
        if is_directory(f"{path}/{DELTA_LOG}"):
            yield f"{DELTA_LOG}/"
        if child == "data" and is_directory(f"{path}/metadata"):
            yield from (f"metadata/{name}" for name in _list_sizes(f"{path}/metadata"))


def _refuse_table_formats(directory: str, paths: list[str]) -> None:
    listed = "\n".join(paths)
    for description, pattern in _TABLE_FORMAT_PATTERNS.items():
        if re.search(f"(?:^|/){pattern}", listed, re.MULTILINE):
            hint = "name the directory that holds its log" if DELTA_LOG in pattern else "export it to Parquet"
            raise InputError(f"{directory} holds files of {description}, which include deleted rows; {hint}.")


def _is_hidden(name: str) -> bool:
    """Spark and Hive write bookkeeping files such as _SUCCESS and .part-0.crc."""
    return name.startswith((".", "_")) and "=" not in name


def _build_natural_key(path: str) -> list[str | int]:
    """Sort part-2 before part-10."""
    return [int(token) if index % 2 else token for index, token in enumerate(re.split("([0-9]+)", path))]


def _describe_file(directory: str, relative_path: str, size: int) -> DataFile:
    name, path = f"{directory.rstrip('/')}/{relative_path}", PurePosixPath(relative_path)
    pairs = [part.split("=", 1) for part in path.parent.parts if "=" in part]
    values = frozendict(
        {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
    )
    # The suffix suffices, so that a corrupt part gives an error and not fewer rows.
    file_format, compression = parse_suffixes(path.name)
    if ".txt" in path.name.lower():
        file_format = None  # more often a README than a table
    is_compressed_part = file_format and compression in UNSUPPORTED_COMPRESSION_SUFFIXES
    if is_compressed_part or path.suffix.lower() in _UNSUPPORTED_TABLE_SUFFIXES:
        raise InputError(f"{name} is a table in a format that is not read; convert it, or move it elsewhere.")
    if file_format is None and size:
        with open_input(name) as data:
            detected_format = detect_format(data.prefix)
        file_format = detected_format if detected_format in ("parquet", "rdz") else None
    return DataFile(name, "csv" if file_format == "tsv" else file_format, values)
