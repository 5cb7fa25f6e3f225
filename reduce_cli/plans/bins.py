"""The bins of a column as a plan stores them. Evenly spaced bins take one entry."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from reduce_cli.metadata import Record

# The lower edge, the excluded upper edge, the reconstruction value, and under two-point reconstruction the
# high point and optionally its probability in sixteenths
type Bin = Annotated[tuple[float, ...], Meta(min_length=3, max_length=5)]

POSITION_COUNT = 4  # the fields of a bin that are values of its column
MIN_RUN_LENGTH, MAX_RUN_LENGTH = 3, 1_000  # the second bounds the memory that a corrupt plan can take


class BinRun(Record, frozen=True, kw_only=True):
    """`count` adjacent bins of one width, from `first` on."""

    first: Bin
    count: Annotated[int, Meta(ge=1, le=MAX_RUN_LENGTH)]


def compress_bins(bins: Sequence[Bin]) -> tuple[Bin | BinRun, ...]:
    """Replace each run of `bins` that `expand_bins` restores exactly by one entry."""
    entries: list[Bin | BinRun] = []
    index = 0
    while index < len(bins):
        first, max_count = bins[index], min(len(bins) - index, MAX_RUN_LENGTH)
        mismatches = (
            offset for offset in range(1, max_count) if bins[index + offset] != _shift_bin(first, offset)
        )
        count = next(mismatches, max_count)
        entries += (
            [BinRun(first=first, count=count)] if count >= MIN_RUN_LENGTH else bins[index : index + count]
        )
        index += count
    return tuple(entries)


def expand_bins(entries: Iterable[Bin | BinRun]) -> Iterator[Bin]:
    """Yield each bin of `entries`."""
    for entry in entries:
        if isinstance(entry, BinRun):
            yield from (_shift_bin(entry.first, offset) for offset in range(entry.count))
        else:
            yield entry


def _shift_bin(first: Bin, offset: int) -> Bin:
    """Move `first` by `offset` widths. Decimal arithmetic keeps short decimals short."""
    positions = [Decimal(repr(value)) for value in first[:POSITION_COUNT]]
    distance = offset * (positions[1] - positions[0])
    return (*(float(position + distance) for position in positions), *first[POSITION_COUNT:])
