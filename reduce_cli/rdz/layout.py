"""The bytes of a file, by column. The attribute names of the two layouts are the keys of `inspect --json`."""

from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class ColumnLayout:
    name: str
    type: str
    levels: int  # the largest dictionary of any block; a null counts as one entry
    bytes: int  # of its dictionaries, models and codes
    coding: str


@dataclass(frozen=True)
class Layout:
    rows: int
    blocks: int
    total_bytes: int
    header_bytes: int  # whatever belongs to no column: schema, metadata, framing and checksum
    columns: tuple[ColumnLayout, ...]

    def to_json(self) -> dict[str, Any]:
        """Convert to a JSON object."""
        return {**asdict(self), "columns": [asdict(column) for column in self.columns]}


@dataclass(frozen=True)
class ColumnCost:
    """What one column takes in one block."""

    dictionary_size: int
    bit_count: int
    coding: str


class LayoutBuilder:
    """Sums the costs of the blocks of a file with `schema`."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._costs = [ColumnCost(0, 0, "empty")] * len(schema)
        self.row_count = self._block_count = 0

    def add_block(self, row_count: int, costs: list[ColumnCost]) -> None:
        """Add a block of `row_count` rows, with one of `costs` for each column."""
        self._costs = [
            ColumnCost(
                max(total.dictionary_size, cost.dictionary_size),
                total.bit_count + cost.bit_count,
                (total if self._block_count else cost).coding,
            )
            for total, cost in zip(self._costs, costs, strict=True)
        ]
        self.row_count += row_count
        self._block_count += 1

    def build_layout(self, total_bytes: int) -> Layout:
        """Build the layout of a file of `total_bytes`."""
        columns = tuple(
            ColumnLayout(field.name, str(field.type), cost.dictionary_size, cost.bit_count // 8, cost.coding)
            for field, cost in zip(self._schema, self._costs, strict=True)
        )
        header_bytes = total_bytes - sum(column.bytes for column in columns)
        return Layout(self.row_count, self._block_count, total_bytes, header_bytes, columns)
