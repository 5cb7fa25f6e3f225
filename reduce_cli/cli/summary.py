"""Lays out summaries for a terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from reduce_cli.io.metadata import parse_metadata
from reduce_cli.reporting.formatting import escape_unprintable
from reduce_cli.reporting.report import Report
from reduce_cli.reporting.summary import LabelledLine, describe_promise, describe_run, get_distinct_counts

MAX_RANKED_COLUMNS = 10  # the summary fits on one screen
MIN_FULL_TABLE_WIDTH = 70  # a narrower terminal gets only `_NARROW_HEADINGS`
REDIRECTED_WIDTH = 160  # off a terminal, lines are for grep and should not wrap
_NARROW_HEADINGS = ("Column", "Values", "Bytes")
_NUMERIC_HEADINGS = frozenset({"Values", "Bytes", "Bits per row", "Sensitivity"})


def print_summary(report: Report) -> None:
    """Print the summary of `report` on stderr."""
    print_labelled_lines(describe_run(report))
    if report.xi_i:
        Console(stderr=True).print(_build_sensitivity_table(report))


def print_labelled_lines(lines: Iterable[LabelledLine]) -> None:
    """Print `lines` on stderr, in two aligned columns."""
    Console(stderr=True).print(_build_labelled_grid(lines))


def format_description(description: Mapping[str, Any], is_terminal: bool) -> str:
    """Format the `description` that `describe_artifact` returned, with styles if `is_terminal`."""
    console = Console(force_terminal=is_terminal, width=None if is_terminal else REDIRECTED_WIDTH)
    rows = [
        {
            "Column": column["name"],
            "Type": column["type"],
            "Values": f"{column['levels']:,}",
            "Bytes": f"{column['bytes']:,}",
            "Bits per row": f"{8 * column['bytes'] / max(description['rows'], 1):.2f}",
            "Coding": column["coding"],
        }
        for column in description["columns"]
    ]
    rows.append({"Column": "(header)", "Bytes": f"{description['header_bytes']:,}"})
    headings = list(rows[0]) if console.width >= MIN_FULL_TABLE_WIDTH else _NARROW_HEADINGS
    with console.capture() as capture:
        console.print(_build_labelled_grid(_describe_artifact(description)), _build_table(headings, rows))
    return capture.get()


def _describe_artifact(description: Mapping[str, Any]) -> Iterator[LabelledLine]:
    metadata = parse_metadata(description["notes"])
    yield "Format", f"rdz version {description['version']}, intact"
    yield "Rows", f"{description['rows']:,}" + (f" of {metadata.rows_in:,}" if metadata.rows_in else "")
    yield "Size", f"{description['total_bytes']:,} bytes"
    yield from describe_promise(metadata)
    if selection := metadata.selection:
        yield "Sampling", selection.kind + (f", at a rate of {selection.rate}" if selection.rate else "")
    if metadata.plan_id:
        yield "Plan", metadata.plan_id
    if metadata.drifted_columns:
        yield "Drifted", ", ".join(metadata.drifted_columns)
    if metadata.transforms:
        yield "Transforms", f"{len(metadata.transforms)}, which reduce project applies to new rows"


def _build_labelled_grid(lines: Iterable[LabelledLine]) -> Table:
    grid = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, value in lines:
        grid.add_row(label, Text(escape_unprintable(value)))
    return grid


def _build_table(headings: Sequence[str], rows: Iterable[Mapping[str, str]]) -> Table:
    """Build a table from `rows` of cells by heading. No cell is parsed as markup."""
    columns = (
        Column(heading, justify="right" if heading in _NUMERIC_HEADINGS else "left", overflow="fold")
        for heading in headings
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(escape_unprintable(row.get(heading, ""))) for heading in headings))
    return table


def _build_sensitivity_table(report: Report) -> Table:
    dropped = set(report.dropped_columns or ())
    sensitivities = {name: xi or 0 for name, xi in (report.xi_i or {}).items() if name not in dropped}
    counts = {name: f"{count:,}" for name, count in get_distinct_counts(report).items()}
    names = sorted(sensitivities, key=lambda name: -sensitivities[name])
    rows = [
        {"Column": name, "Sensitivity": f"{sensitivities[name]:.3g}", "Values": counts.get(name, "")}
        for name in names[:MAX_RANKED_COLUMNS]
    ]
    if len(names) > MAX_RANKED_COLUMNS:
        rows.append({"Column": f"and {len(names) - MAX_RANKED_COLUMNS:,} more"})
    return _build_table(("Column", "Sensitivity", "Values"), rows)
