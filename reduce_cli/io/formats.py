"""How a file's format is recognized: an input's from its first bytes, and an output's from its name."""

from pathlib import PurePosixPath

from reduce_cli import rdz
from reduce_cli.errors import UsageError

PARQUET_MAGIC = b"PAR1"
PIPE_MAGIC = b"\x89RDPIPE1"
_FORMATS_BY_SUFFIX = frozendict(
    {".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".txt": "csv", ".tsv": "tsv", ".rdz": "rdz"}
)
_COMPRESSIONS_BY_SUFFIX = frozendict({".gz": "gzip", ".zst": "zstd"})
UNSUPPORTED_COMPRESSION_SUFFIXES = frozenset({".bz2", ".xz", ".zip", ".lz4", ".7z"})


def is_parquet(prefix: bytes) -> bool:
    """Return whether `prefix` starts a Parquet file. Text can start with its magic too, but stays text."""
    is_text = prefix.translate(None, b"\t\r\n").decode("latin-1").isprintable()
    return prefix.startswith(PARQUET_MAGIC) and not is_text


def detect_format(prefix: bytes) -> str:
    """Return "parquet", "pipe" or "rdz" if `prefix` starts such a file, and otherwise "csv"."""
    if is_parquet(prefix):
        return "parquet"
    if prefix and PIPE_MAGIC.startswith(prefix[: len(PIPE_MAGIC)]):
        return "pipe"
    return "rdz" if rdz.is_rdz(prefix) else "csv"


def parse_suffixes(name: str) -> tuple[str | None, str | None]:
    """Return the format and the compression that the file `name` ends in, each None if there is none."""
    path = PurePosixPath(name.lower())
    if path.suffix in UNSUPPORTED_COMPRESSION_SUFFIXES:
        compression: str | None = path.suffix
    else:
        compression = _COMPRESSIONS_BY_SUFFIX.get(path.suffix)
    return _FORMATS_BY_SUFFIX.get((path.with_suffix("") if compression else path).suffix), compression


def infer_format(name: str) -> tuple[str | None, str | None]:
    """Like `parse_suffixes`, for the output `name`. Raise UsageError for an unsupported compression."""
    file_format, compression = parse_suffixes(name)
    if file_format and compression in UNSUPPORTED_COMPRESSION_SUFFIXES:
        raise UsageError(f"{name} asks for {compression} compression, which is not written; use .gz or .zst.")
    return file_format, compression
