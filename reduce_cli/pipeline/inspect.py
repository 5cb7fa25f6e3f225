"""`reduce inspect`: everything in an .rdz file except its rows."""

from typing import Any

from reduce_cli import rdz
from reduce_cli.io.inputs import Input
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.reporting.serialization import convert_to_json_value


def describe_artifact(data: Input) -> dict[str, Any]:
    """Return the JSON document of `inspect --json`. Every block is decoded, which detects corruption."""
    with data.open_seekable() as file:
        reader = rdz.Reader(file)
        parse_metadata(reader.embedded_metadata)
        layout = reader.compute_layout().to_json()
    return convert_to_json_value(
        {"version": reader.version, "checksum": reader.checksum, **layout, "notes": reader.embedded_metadata}
    )
