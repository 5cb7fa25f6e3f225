"""Streams that are functions of another stream, or of a key that they share, are stored once, as maps."""

import numpy as np

from reduce_cli.rdz.arrays import get_code_dtype
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.integers import read_indices, write_integers
from reduce_cli.rdz.common.streams import Stream
from reduce_cli.rdz.limits import require_valid

_MAX_STREAMS = 256  # the search is quadratic
_ROWS_PER_ENTRY = 8  # a map with more entries than this allows is no cheaper than the codes
_MAX_KEYS = 2**16
_MAX_KEY_GROWTH = 1.3  # a shared key may have this many times the size of its largest stream
_SAMPLE_ROW_COUNT = 2048  # for the prefilter


def assign_parents(streams: list[Stream], row_count: int) -> list[Stream]:
    """Set the parent, never itself derived, of each derived one of `streams`. Return the new shared keys."""
    keys: list[Stream] = []
    if len(streams) > _MAX_STREAMS:
        return keys
    largest_first = sorted(streams, key=lambda stream: -stream.size)
    for index, stream in enumerate(largest_first):
        if stream.parent is not None or stream.size > min(row_count // _ROWS_PER_ENTRY, _MAX_KEYS):
            continue
        others = [other for other in largest_first[index + 1 :] if other.parent is None]
        key, children = stream, []
        for other in _filter_candidates(stream, others):
            joint = _find_joint_key(key, other, int(stream.size * _MAX_KEY_GROWTH))
            if joint is not None:
                key = joint
                children.append(other)
        if key is not stream:
            if len(children) == 1:  # two streams gain more by staying apart, as each helps to predict others
                continue
            keys.append(key)
            children.append(stream)
        for child in children:
            child.parent, child.mapping = key, np.zeros(key.size, child.codes.dtype)
            child.mapping[key.codes] = child.codes
    return keys


def _filter_candidates(parent: Stream, others: list[Stream]) -> list[Stream]:
    """Keep the `others` that `parent` may determine, testing rows that repeat a few of its codes."""
    if not others:
        return []
    searched_count = _SAMPLE_ROW_COUNT * (parent.size // 64 + 1)
    row_indices = np.flatnonzero(parent.codes[:searched_count] < 64)[:_SAMPLE_ROW_COUNT]
    parent_codes = parent.codes[row_indices].astype(np.int32)
    pairs = np.sort(np.array([other.codes[row_indices] for other in others], np.int32) * 64 + parent_codes)
    counts = 1 + np.count_nonzero(np.diff(pairs), axis=1)
    max_count = np.count_nonzero(np.bincount(parent_codes)) * _MAX_KEY_GROWTH + 1
    return [other for other, count in zip(others, counts.tolist(), strict=True) if count <= max_count]


def _find_joint_key(key: Stream, child: Stream, max_size: int) -> Stream | None:
    """Return `key` if it determines `child`, or else a finer key of at most `max_size` that does."""
    row_count = len(child.codes)
    minority_count = row_count - np.bincount(child.codes).max()
    if minority_count < key.size:  # nearly constant, and so cheaper by itself than as a map
        return None
    mapping = np.zeros(key.size, child.codes.dtype)
    mapping[key.codes] = child.codes
    if np.array_equal(mapping.take(key.codes), child.codes):
        return key
    if 3 * child.size < key.size or 4 * minority_count < row_count or key.size > 256:
        return None
    pairs = key.codes.astype(np.intp) * child.size + child.codes
    numbers = np.cumsum(np.bincount(pairs) > 0)
    size = int(numbers[-1])
    return (
        Stream([], size, (numbers - 1).astype(get_code_dtype(size)).take(pairs)) if size <= max_size else None
    )


def write_derived_streams(writer: BitWriter, streams: list[Stream], keys: list[Stream]) -> list[Stream]:
    """Write the maps of the derived `streams`. Return the other streams and the shared `keys`."""
    derived_streams = [stream for stream in streams if stream.parent is not None]
    free_streams = [stream for stream in streams if stream.parent is None] + keys
    writer.write_flag(derived_streams)
    if derived_streams:
        for stream in streams:
            writer.write_flag(stream.parent is not None)
        writer.write_golomb(len(keys))
        for key in keys:
            writer.write_unsigned(key.size - 2)
    for stream in streams:
        if stream.parent is not None:
            start = writer.position
            writer.write_choice(free_streams.index(stream.parent), len(free_streams))
            write_integers(writer, stream.mapping)
            stream.bit_count = writer.position - start
    return free_streams


def read_derived_streams(reader: BitReader, streams: list[Stream], row_count: int) -> list[Stream]:
    """Read the maps of the derived `streams`. Return the streams that the codec holds."""
    if not reader.read_flag():
        return streams
    require_valid(len(streams) <= _MAX_STREAMS, "too many columns for derived ones")
    derived_streams = [stream for stream in streams if reader.read_flag()]
    keys = [
        Stream([], 2 + reader.read_unsigned(row_count - 2))
        for _ in range(reader.read_golomb(max_value=len(derived_streams) // 2))
    ]
    free_streams = [stream for stream in streams if stream not in derived_streams] + keys
    for stream in derived_streams:
        start = reader.position
        stream.parent = free_streams[reader.read_choice(len(free_streams))]
        require_valid(stream.parent.size <= _MAX_KEYS, "a map is too long")
        stream.mapping = read_indices(reader, stream.parent.size, stream.size)
        stream.bit_count = reader.position - start
    return free_streams
