"""The JSON form of `RunMetadata` inside Parquet files, .rdz files and the pipe stream.

The standard `json` module is used because, unlike msgspec's codec, it preserves NaN and Infinity.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from reduce_cli.errors import InputError
from reduce_cli.metadata import RunMetadata


def parse_metadata(data: bytes | Mapping[str, Any]) -> RunMetadata:
    """Validate `data`, a JSON object or its serialized form. Raise InputError if it is corrupt."""
    document = dict(data) if isinstance(data, Mapping) else parse_json_object(data)
    settings = document.get("settings")
    if isinstance(settings, Mapping):
        # 0.3.1 writes null for an unset setting, and records an inferred task beside the settings.
        inferred = {key: document.get(key) for key in ("target", "task")}
        pairs = (*inferred.items(), *settings.items())
        document["settings"] = {key: value for key, value in pairs if value is not None}
    try:
        return msgspec.convert(document, RunMetadata)
    except (msgspec.ValidationError, RecursionError) as error:
        raise _build_corruption_error(str(error)) from error


def parse_json_object(data: bytes) -> dict[str, Any]:
    """Parse embedded metadata without validating its keys."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _build_corruption_error("not JSON") from error
    if not isinstance(document, dict):
        raise _build_corruption_error("not a JSON object")
    return document


def serialize_metadata(metadata: RunMetadata) -> bytes:
    """Return compact JSON that `parse_metadata` restores exactly. Unset keys are omitted."""
    document = msgspec.to_builtins(metadata, enc_hook=lambda numpy_value: numpy_value.tolist())
    set_keys = {key: value for key, value in document.items() if value is not None}
    return json.dumps(set_keys, separators=(",", ":")).encode()


def _build_corruption_error(cause: str) -> InputError:
    return InputError(f"The metadata inside the input is corrupt ({cause}); create the input again.")
