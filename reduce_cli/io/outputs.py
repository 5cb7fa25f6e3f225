"""Outputs that appear whole or not at all.

A file is written anonymously, and gets its name only when every output of the run is complete.
"""

import fcntl
import hashlib
import io
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast
lazy import mmap
lazy import secrets
lazy import tempfile

import pyarrow as pa

from reduce_cli.errors import InputError, ReduceError, UsageError
from reduce_cli.io import s3
from reduce_cli.io.directories import is_directory, list_directory

_DESCRIPTOR_PATHS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
_STDOUT = 1
# Callers lock the directory itself, as `flock DIRECTORY reduce ...` does, so runs lock a file in it.
LOCK_NAME = ".reduce-commit.lock"


class HashingWriter(io.RawIOBase):
    """Forwards bytes to `file`, and keeps their `size` and `sha256`."""

    def __init__(self, file: BinaryIO) -> None:
        self.size = 0
        self.sha256 = hashlib.sha256()
        self._file: BinaryIO | None = file

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, data: Any, /) -> int:
        view = memoryview(data)
        if self._file is not None:
            self._file.write(view)
            self.sha256.update(view)
            self.size += view.nbytes
        return view.nbytes

    def discard_writes(self) -> None:
        """Ignore every later write, so that an encoder cannot finish a file that lacks rows."""
        self._file = None


class Output:
    """A destination called `name`. This base class is a stream: stdout, a device or a named pipe."""

    path: Path | None = None  # of a local file
    is_file = False  # a local file or an object in S3, which is atomic and has a report beside it

    def __init__(self, name: str, descriptor: int) -> None:
        self.name = name
        self.file = cast(BinaryIO, os.fdopen(descriptor, "wb"))

    @contextmanager
    def open_writer(self) -> Iterator[BinaryIO]:
        """Yield the file to write to, and flush it afterwards."""
        try:
            yield self.file
            self.file.flush()
            if self.path:
                os.fsync(self.file.fileno())
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _build_write_error(self.name, error) from error

    def close(self) -> None:
        with suppress(OSError):
            self.file.close()


class _FileOutput(Output):
    path: Path
    is_file = True

    def __init__(self, name: str, path: Path) -> None:
        self.path = path
        self._staging_path = path.with_name(f".{secrets.token_hex(8)}.part")
        try:
            descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        except AttributeError, OSError:  # macOS and NFS have no anonymous files
            descriptor = os.open(self._staging_path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
        super().__init__(name, descriptor)

    def stage_output(self, directory_descriptor: int) -> None:
        """Do everything that can fail for lack of space, before any older file is touched."""
        if not self._staging_path.exists():
            os.link(
                f"/proc/self/fd/{self.file.fileno()}",
                self._staging_path.name,
                dst_dir_fd=directory_descriptor,
            )
        with suppress(FileNotFoundError):
            self._staging_path.chmod(stat.S_IMODE(self.path.stat().st_mode))

    def commit_output(self) -> None:
        self._staging_path.replace(self.path)

    def close(self) -> None:
        super().close()
        with suppress(OSError):
            self._staging_path.unlink()


class _ObjectOutput(Output):
    """An object in S3. It is written to a local temporary file, and uploaded on commit."""

    is_file = True

    def __init__(self, uri: str) -> None:
        with tempfile.TemporaryFile() as file:
            super().__init__(uri, os.dup(file.fileno()))

    def commit_output(self) -> None:
        self.file.flush()
        size = os.fstat(self.file.fileno()).st_size
        data = mmap.mmap(self.file.fileno(), size, access=mmap.ACCESS_READ) if size else b""
        s3.upload_object(self.name, pa.py_buffer(data))


class Outputs(ExitStack):
    """The outputs of one run. Leaving the `with` block without an error commits them all.

    No file of `input_paths` is ever replaced, and any other existing file only if `overwrite` is true.
    The first file that is opened is the main output, and the later ones describe it.
    """

    def __init__(self, input_paths: Sequence[str] = (), overwrite: bool = False) -> None:
        super().__init__()
        self._input_names = ["/dev/stdin" if path == "-" else os.fspath(path) for path in input_paths]
        self._overwrite = overwrite
        self._files: list[_FileOutput] = []
        self._objects: list[_ObjectOutput] = []
        self._outdated_names: list[str] = []

    def __exit__(self, *exception_info: Any) -> None:
        try:
            if exception_info[0] is None and (self._files or self._objects):
                self._commit_outputs()
        finally:
            super().__exit__(*exception_info)

    def open_output(self, name: str | None) -> Output:
        """Open the path or URI `name` now, so that a bad one fails early. None and "-" are stdout."""
        try:
            output = self._create_output(name or "-")
        except OSError as error:
            raise _build_write_error(name or "stdout", error) from error
        self.callback(output.close)
        return output

    def remove_on_commit(self, name: str) -> None:
        """Remove the file `name`, which describes an older output, when the new one is committed."""
        self._require_replaceable(name)
        self._outdated_names.append(name)

    def _create_output(self, name: str) -> Output:
        if name == "-":
            return Output("stdout", os.dup(_STDOUT))
        if name.endswith("/") or is_directory(name):
            raise UsageError(f"The output {name} is a directory; name a file in it.")
        if name.startswith(_DESCRIPTOR_PATHS) or (Path(name).exists() and not Path(name).is_file()):
            return Output(name, os.open(name, os.O_WRONLY | os.O_APPEND))
        self._require_replaceable(name)
        if any(_resolve_name(name) == _resolve_name(other.name) for other in (*self._files, *self._objects)):
            raise UsageError(f"{name} is named as two of the outputs; give each its own name.")
        if not s3.is_s3_uri(name):
            self._files.append(_FileOutput(name, Path(name).resolve()))
            return self._files[-1]
        bucket = name.removeprefix(s3.SCHEME).partition("/")[0]
        if s3.is_missing_bucket(bucket):
            raise ReduceError(
                f"Cannot write {name}, because the bucket {bucket!r} does not exist; create it."
            )
        self._objects.append(_ObjectOutput(name))
        return self._objects[-1]

    def _require_replaceable(self, name: str) -> None:
        if not (s3.get_object_info(name).is_file if s3.is_s3_uri(name) else Path(name).exists()):
            return
        if any(_is_part_of_input(name, input_name) for input_name in self._input_names):
            raise UsageError(f"{name} is an input, which is never replaced; choose another output.")
        if not self._overwrite:
            raise UsageError(f"{name} exists; add --overwrite to replace it.")

    def _commit_outputs(self) -> None:
        outputs = (*self._files, *self._objects)
        try:
            directories = sorted({file.path.parent for file in self._files})
            descriptors = {path: self.enter_context(_lock_directory(path)) for path in directories}
            for output in outputs:
                self._require_replaceable(output.name)  # another run may have finished meanwhile
            for file in self._files:
                file.stage_output(descriptors[file.path.parent])
            self._upload_objects()
            # Companions are removed first and return last, so none is ever beside another run's main output.
            for name in (*self._outdated_names, *(file.name for file in self._files[1:])):
                _remove_file(name)
            for file in self._files:
                file.commit_output()
        except OSError as error:
            raise _build_write_error(outputs[0].name, error) from error
        for descriptor in descriptors.values():
            with suppress(OSError):
                os.fsync(descriptor)

    def _upload_objects(self) -> None:
        """Uploads fail far more often than renames, so nothing is removed until the first has succeeded."""
        for index, output in enumerate(self._objects):
            try:
                output.commit_output()
            except BaseException:
                for companion in self._objects[index:] if index else ():
                    with suppress(ReduceError):
                        s3.delete_object(companion.name)  # it describes the output that was just replaced
                raise


@contextmanager
def _lock_directory(directory: Path) -> Iterator[int]:
    """Exclude the commits of other runs in `directory`, and yield its descriptor."""
    lock_path = directory / LOCK_NAME
    with ExitStack() as stack:
        directory_descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, directory_descriptor)
        while True:
            descriptor = os.open(lock_path, os.O_CREAT | os.O_RDONLY, 0o666)
            stack.callback(os.close, descriptor)
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The previous holder unlinks the file, which leaves this lock on a file that no one else opens.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), lock_path.stat()):
                    break
        try:
            yield directory_descriptor
        finally:
            with suppress(OSError):
                lock_path.unlink()


def _resolve_name(name: str) -> str:
    return name if s3.is_s3_uri(name) else os.path.realpath(name)


def _remove_file(name: str) -> None:
    if s3.is_s3_uri(name):
        s3.delete_object(name)
    else:
        Path(name).resolve().unlink(missing_ok=True)


def _is_part_of_input(name: str, input_name: str) -> bool:
    """Return whether the existing file `name` is `input_name`, or a file of the table in that directory."""
    if s3.is_s3_uri(name) != s3.is_s3_uri(input_name):
        return False
    part_names = [input_name]
    if is_directory(input_name):
        is_inside = _resolve_name(name).startswith(_resolve_name(input_name).rstrip("/") + "/")
        try:
            listing = list_directory(input_name)
        except InputError:
            return False  # the run fails when it reads this input
        if listing.is_delta_table:
            return is_inside
        part_names = [file.name for file in listing.table_files]
    if s3.is_s3_uri(name):
        return name in part_names
    return any(Path(part).exists() and Path(part).samefile(name) for part in part_names)


def _build_write_error(name: str, error: OSError) -> ReduceError:
    return ReduceError(
        f"Cannot write {name} ({error.strerror or error}); check its directory and free space."
    )
