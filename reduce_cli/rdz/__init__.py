"""The `.rdz` file format, which docs/format.md specifies."""

from reduce_cli.rdz.common.framing import is_rdz
from reduce_cli.rdz.layout import ColumnLayout, Layout
from reduce_cli.rdz.reader import Reader
from reduce_cli.rdz.two_point import TwoPointCodebook, collapse_table, expand_table
lazy from reduce_cli.rdz.v2.writer import write_tables

__all__ = [
    "ColumnLayout",
    "Layout",
    "Reader",
    "TwoPointCodebook",
    "collapse_table",
    "expand_table",
    "is_rdz",
    "write_tables",
]
