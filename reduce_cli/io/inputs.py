"""The bytes of one input: a local file, an object in S3, or stdin."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO
lazy import shutil
lazy import tempfile

from reduce_cli.errors import InputError, UsageError
from reduce_cli.io import s3

type PathLike = str | os.PathLike[str]
# A file's size, with its modification time or ETag
type FileVersion = tuple[int, int | bytes]

STDIN = "-"
PREFIX_BYTES = 16  # covers the magic number of every format
_COPY_BYTES = 8 << 20  # each read of an object is one request


class Input(io.RawIOBase):
    """A sequential reader whose first bytes, `prefix`, are known before it is read.

    `name` is for messages, `size` counts the bytes read so far, and `expected_size` is None for a pipe.
    """

    def __init__(self, file: BinaryIO, name: str, expected_size: int | None) -> None:
        self.name = name
        self.size = 0
        self.expected_size = expected_size
        self._file = file
        self.prefix = self._unread = self._read_file(PREFIX_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        """Read `size` bytes, or all for -1. The result is shorter only at the end of the input."""
        buffered = self._unread if size < 0 else self._unread[:size]
        self._unread = self._unread[len(buffered) :]
        data = buffered + self._read_file(None if size < 0 else size - len(buffered))
        self.size += len(data)
        return data

    @contextmanager
    def open_seekable(self) -> Iterator[BinaryIO]:
        """Yield the whole input as a local file that supports `seek`."""
        if not s3.is_s3_uri(self.name) and self._file.seekable() and self._file.tell() == len(self.prefix):
            self._file.seek(0)
            yield self._file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(self, copy, _COPY_BYTES)
            copy.seek(0)
            yield copy

    def _read_file(self, size: int | None) -> bytes:
        with translate_read_errors(self.name):
            return self._file.read() if size is None else self._file.read(size)


@contextmanager
def open_input(path: PathLike | None) -> Iterator[Input]:
    """Open `path`, a local path or an s3:// URI; None and "-" are stdin.

    Raises InputError if the input is empty, or if it changes before the `with` block ends.
    """
    is_stdin = path is None or path == STDIN
    name = "stdin" if path is None or is_stdin else os.fspath(path)
    with ExitStack() as stack:
        if is_stdin and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("There is no input; name a file, or pipe one in.")
        file = sys.stdin.buffer if is_stdin else stack.enter_context(_open_file(name))
        version = _get_open_version(file, name)
        data = Input(file, name, version and version[0])
        if not data.prefix:
            hint = "if a command feeds it, see why that stopped" if is_stdin else "give a table"
            raise InputError(f"{name} is empty; {hint}.")
        try:
            yield data
        finally:
            # A change is also the cause of any error that the mixed content raised.
            current = get_file_version(name) if s3.is_s3_uri(name) else _get_open_version(file, name)
            if current != version:
                raise build_changed_error(name)


def get_file_version(name: str) -> FileVersion | None:
    """Return a value that changes when the file or object `name` does, or None if it does not exist."""
    try:
        if s3.is_s3_uri(name):
            with s3.open_object(name) as file:
                return _get_open_version(file, name)
        return _get_status_version(Path(name).stat())
    except FileNotFoundError:
        return None


def build_changed_error(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read; run again once it is complete.")


def translate_read_errors(name: str) -> AbstractContextManager[None]:
    """Return a context in which a network failure on `name` is reported as such, and not as corruption."""
    return s3.translate_errors("read", name) if s3.is_s3_uri(name) else nullcontext()


def _open_file(name: str) -> BinaryIO:
    try:
        return s3.open_object(name) if s3.is_s3_uri(name) else Path(name).open("rb")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        cause = "no such object" if s3.is_s3_uri(name) else error.strerror
        raise UsageError(f"Cannot read {name} ({cause}); check the name.") from error


def _get_open_version(file: BinaryIO, name: str) -> FileVersion | None:
    if s3.is_s3_uri(name):
        return file.size(), file.metadata().get("ETag", b"")  # type: ignore[attr-defined]
    return _get_status_version(os.fstat(file.fileno()))


def _get_status_version(status: os.stat_result) -> FileVersion | None:
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
