"""Groups: runs of sorted rows that agree in all earlier streams. Each stream splits them further."""

from collections.abc import Iterator
from dataclasses import dataclass
from queue import SimpleQueue

import numpy as np

_CHUNK_GROUP_COUNT = 2**15  # about 10 ms of decoding, after which the next stream may follow


@dataclass(frozen=True)
class Groups:
    starts: np.ndarray  # int32
    counts: np.ndarray  # int32


class GroupTracker:
    """Tracks the groups of `matrix`, which has a row for each stream: a zero, and then its codes.

    With `keep_order`, each row of the table is a group.
    """

    def __init__(self, matrix: np.ndarray, keep_order: bool) -> None:
        self._matrix, self._row_count = matrix, matrix.shape[1] - 1
        self._is_boundary = np.full(self._row_count + 1, keep_order)
        self._is_boundary[0] = self._is_boundary[-1] = True
        # For each stream, the row ranges in which all earlier streams are decoded, and then None.
        self._ready_ranges: list[SimpleQueue[tuple[int, int] | None]] = [
            SimpleQueue() for _ in range(len(matrix) + 1)
        ]
        self._ready_ranges[0].put((0, self._row_count))
        self._ready_ranges[0].put(None)

    def list_groups(self) -> list[Groups]:
        """List the groups of each stream, for a complete matrix."""
        stream_groups = [self._find_groups(0, self._row_count)]
        for index in range(len(self._matrix) - 1):
            groups = stream_groups[-1]
            if len(groups.starts) < self._row_count:
                self._split_groups(index, 0, self._row_count)
                groups = self._find_groups(0, self._row_count)
            stream_groups.append(groups)
        return stream_groups

    def iter_chunks(self, index: int) -> Iterator[Groups]:
        """Yield the groups of stream `index` as the stream before it is decoded, possibly on another thread.

        The caller decodes each chunk before it takes the next, and calls `finish_stream` in any case.
        """
        while ready_range := self._ready_ranges[index].get():
            groups = self._find_groups(*ready_range)
            for first in range(0, len(groups.starts), _CHUNK_GROUP_COUNT):
                selection = slice(first, first + _CHUNK_GROUP_COUNT)
                chunk = Groups(groups.starts[selection], groups.counts[selection])
                yield chunk
                start, end = int(chunk.starts[0]), int(chunk.starts[-1] + chunk.counts[-1])
                self._split_groups(index, start, end)
                self._ready_ranges[index + 1].put((start, end))

    def finish_stream(self, index: int) -> None:
        """Tell the stream after `index` that no more rows will become ready."""
        self._ready_ranges[index + 1].put(None)

    def _find_groups(self, start: int, end: int) -> Groups:
        boundaries = (self._is_boundary[start : end + 1].nonzero()[0] + start).astype(np.int32)
        return Groups(boundaries[:-1], boundaries[1:] - boundaries[:-1])

    def _split_groups(self, index: int, start: int, end: int) -> None:
        codes = self._matrix[index, start + 1 : end + 1]
        self._is_boundary[start + 1 : end] |= codes[1:] != codes[:-1]
