"""Stores finished measurements, so that a long run can be resumed, and formats them."""

import argparse
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ResultStore:
    """One JSON file for each measurement, in `directory`."""

    directory: Path

    def get_path(self, name: str) -> Path:
        """Return the path of the file `name` in the store, whose directory then exists."""
        self.directory.mkdir(parents=True, exist_ok=True)
        return self.directory / name

    def load_or_measure(self, name: str, measure: Callable[[], Any]) -> Any:
        """Return the result `name`. If it is not stored yet, `measure` gives it as a JSON value."""
        path = self.get_path(f"{name}.json")
        if not path.exists():
            temporary_path = path.with_suffix(".tmp")
            temporary_path.write_text(json.dumps(measure()))
            temporary_path.replace(path)
        return json.loads(path.read_text())


def create_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    """Create the parser of the benchmark `name`, with its `description` and the options that all have."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument(
        "--results",
        type=lambda text: ResultStore(Path(text).resolve()),
        default=f"build/benchmarks/{name}",
        help="the directory of finished measurements, which are not repeated",
    )
    parser.add_argument(
        "--data", type=lambda text: Path(text).resolve(), help="the directory of public tables"
    )
    parser.add_argument("--max-rows", type=int, help="truncate every table, to test the benchmark itself")
    return parser


def format_table(rows: Iterable[Mapping[str, Any]]) -> str:
    """Format `rows` as a Markdown table, with a column for each key. A missing key gives an empty cell."""
    rows = list(rows)
    headings: Sequence[str] = list(dict.fromkeys(key for row in rows for key in row))
    lines = [
        headings,
        ["---"] * len(headings),
        *([str(row.get(key, "")) for key in headings] for row in rows),
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""
