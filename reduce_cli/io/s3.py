"""Objects in S3 or a compatible store, addressed as s3://BUCKET/KEY. AWS's environment variables apply."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
lazy from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
lazy import pyarrow.fs as pa_fs

from reduce_cli.errors import ReduceError, UsageError

SCHEME = "s3://"
# The SDK's defaults of 1 and 3 seconds fail on the slow links of remote sites.
_CONNECT_TIMEOUT_SECONDS = 10
_REQUEST_TIMEOUT_SECONDS = 60


def is_s3_uri(name: str) -> bool:
    return name.startswith(SCHEME)


def get_endpoint() -> str | None:
    """Return the URL of the store, or None for AWS itself."""
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def get_object_info(uri: str) -> pa_fs.FileInfo:
    """Return the type (file, directory or not found) and size of `uri`."""
    with translate_errors("access", uri):
        filesystem, path = _resolve_uri(uri)
        return filesystem.get_file_info(path)


def is_missing_bucket(bucket: str) -> bool:
    """Return whether the store says that `bucket` does not exist. Credentials for one prefix cannot ask."""
    with suppress(ReduceError):
        return get_object_info(SCHEME + bucket).type == pa_fs.FileType.NotFound
    return False


def list_objects(uri: str) -> dict[str, int]:
    """Return the size of every object under the prefix `uri`, by its key relative to the prefix."""
    with translate_errors("list", uri):
        filesystem, path = _resolve_uri(uri)
        entries = filesystem.get_file_info(pa_fs.FileSelector(path, recursive=True, allow_not_found=True))
    return {entry.path.removeprefix(f"{path}/"): entry.size for entry in entries if entry.is_file}


def open_object(uri: str) -> pa.NativeFile:
    """Open `uri` for random access. Raise FileNotFoundError if there is no such object."""
    with translate_errors("read", uri):
        filesystem, path = _resolve_uri(uri)
        return filesystem.open_input_file(path)


def upload_object(uri: str, data: pa.Buffer) -> None:
    """Store `data` as `uri`. The object appears whole or not at all."""

    def write_object() -> None:
        filesystem, path = _resolve_uri(uri)
        with filesystem.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    # Arrow completes an upload whenever its stream is closed, even by an exception. A signal handler cannot
    # raise one in a worker thread, and a failed background write makes closing fail.
    with translate_errors("write", uri), ThreadPoolExecutor(1, "upload") as executor:
        executor.submit(write_object).result()


def delete_object(uri: str) -> None:
    """Delete `uri` if it exists."""
    if get_object_info(uri).is_file:
        with translate_errors("delete", uri):
            filesystem, path = _resolve_uri(uri)
            filesystem.delete_file(path)


@contextmanager
def translate_errors(action: str, uri: str) -> Iterator[None]:
    """Turn a failure to `action` (a verb) `uri` into a one-line error. FileNotFoundError passes."""
    try:
        yield
    except FileNotFoundError:
        raise
    except pa.ArrowInvalid as error:
        raise UsageError(f"{uri} is not a valid S3 URI ({error}); use s3://BUCKET/KEY.") from error
    except OSError as error:
        raise ReduceError(
            f"Cannot {action} {uri} ({' '.join(str(error).split()).rstrip('.')}); "
            "check the credentials, AWS_REGION and AWS_ENDPOINT_URL."
        ) from error


def _resolve_uri(uri: str) -> tuple[pa_fs.S3FileSystem, str]:
    path = uri.removeprefix(SCHEME).rstrip("/")
    if not (bucket := path.partition("/")[0]):
        raise UsageError(f"{uri} names no bucket; use s3://BUCKET/KEY.")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return _create_filesystem(bucket, get_endpoint(), region), path


@cache
def _create_filesystem(bucket: str, endpoint: str | None, region: str | None) -> pa_fs.S3FileSystem:
    return pa_fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else pa_fs.resolve_s3_region(bucket)),
        connect_timeout=_CONNECT_TIMEOUT_SECONDS,
        request_timeout=_REQUEST_TIMEOUT_SECONDS,
        allow_delayed_open=True,  # a small object takes one request
    )
