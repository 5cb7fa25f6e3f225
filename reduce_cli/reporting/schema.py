"""Generates the report's JSON Schema. `python -m reduce_cli.reporting.schema` updates the shipped copy."""

import json
from pathlib import Path
from typing import Any

import msgspec

from reduce_cli.reporting.report import Report
from reduce_cli.reporting.serialization import convert_to_json_value

SCHEMA_PATH = Path(__file__).with_name("report.schema.json")


def generate_schema() -> dict[str, Any]:
    """Generate the JSON Schema of `Report`, with its properties at the top level."""
    definitions = convert_to_json_value(msgspec.json.schema(Report)["$defs"])
    root = definitions.pop(Report.__name__)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


if __name__ == "__main__":
    SCHEMA_PATH.write_text(json.dumps(generate_schema(), indent=2) + "\n")
