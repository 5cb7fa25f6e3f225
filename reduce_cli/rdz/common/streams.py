"""The codes that a codec is given. A constant column has none, and a one-hot group has one stream."""

from dataclasses import dataclass, field

import numpy as np

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter


@dataclass(eq=False)
class Stream:
    """A code in `range(size)` for each row, for one column, a one-hot group or a shared key."""

    column_indices: list[int]
    size: int
    codes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    parent: Stream | None = None  # a derived stream's codes are `mapping[parent.codes]`
    mapping: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))
    bit_count: int = 0  # in the file
    coding: str = ""

    @property
    def width(self) -> int:
        return (self.size - 1).bit_length()

    def get_column_codes(self, member: int, rows: slice) -> np.ndarray:
        """Get the codes in `rows` of the column `column_indices[member]`."""
        codes = self.codes[rows] if self.parent is None else self.mapping.take(self.parent.codes[rows])
        return codes if len(self.column_indices) == 1 else (codes == member + 1).view(np.uint8)


def write_one_hot_groups(writer: BitWriter, column_streams: list[Stream]) -> list[Stream]:
    """Merge each binary one of `column_streams` into the group before it if no row has code 1 in both."""
    streams: list[Stream] = []
    group = None
    for stream in column_streams:
        if stream.size == 2 and group is not None:
            is_member = not np.logical_and(group.codes, stream.codes).any()
            writer.write_flag(is_member)
            if is_member:
                _add_member(group, stream)
                group.codes = group.codes.astype(get_code_dtype(group.size), copy=False)
                group.codes[stream.codes.view(bool)] = group.size - 1
                continue
        if stream.size == 2:
            group = stream
        streams.append(stream)
    return streams


def read_one_hot_groups(reader: BitReader, column_streams: list[Stream]) -> list[Stream]:
    """Merge `column_streams` as the writer did."""
    streams: list[Stream] = []
    group = None
    for stream in column_streams:
        if stream.size == 2 and group is not None and reader.read_flag():
            _add_member(group, stream)
            continue
        if stream.size == 2:
            group = stream
        streams.append(stream)
    return streams


def _add_member(group: Stream, member: Stream) -> None:
    group.column_indices += member.column_indices
    group.size += 1


def sort_by_size(streams: list[Stream]) -> list[Stream]:
    """Sort `streams` from the smallest size to the largest, with ties in their order."""
    return sorted(streams, key=lambda stream: stream.size)
