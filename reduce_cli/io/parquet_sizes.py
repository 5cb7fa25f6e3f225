"""The size of Parquet row groups in memory. A footer gives encoded sizes, which hide repeated long text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

# Text is assumed to take this many bytes per value, unless a sample shows values of over twice as many.
_ASSUMED_TEXT_BYTES = 32
_SAMPLE_ROW_COUNT = 256  # small enough for values of a megabyte
_NEGLIGIBLE_BYTES = 64 << 10
_SCAN_BYTES = 8 << 20  # of encoded text per batch, when a whole column is measured


@dataclass(frozen=True)
class RowGroupSize:
    row_count: int
    decoded_bytes: int
    max_row_bytes: int  # with the longest value of each text column


def estimate_row_groups(
    open_reader: Callable[..., pq.ParquetFile], names: Sequence[str]
) -> list[RowGroupSize]:
    """Estimate the decoded size of the columns `names` in each row group.

    `open_reader` takes the keyword arguments of `ParquetFile`, and opens the file.
    """
    reader = open_reader()
    footer, schema = reader.metadata, reader.schema_arrow
    indices = {column.path: index for index, column in enumerate(reader.schema)}
    types = {name: schema.field(name).type for name in names}
    text_names = [
        name
        for name, data_type in types.items()
        if name in indices
        and reader.schema.column(indices[name]).physical_type == "BYTE_ARRAY"
        and not pa.types.is_dictionary(data_type)
        and not pa.types.is_decimal(data_type)
    ]
    row_bytes = 1 + sum(
        t.bit_width // 8 if pa.types.is_primitive(t) else _ASSUMED_TEXT_BYTES for t in types.values()
    )
    # Read as a dictionary, repeated text stays small.
    dictionary_reader = open_reader(read_dictionary=text_names) if text_names else reader
    sizes = []
    for index in range(footer.num_row_groups):
        group = footer.row_group(index)
        decoded_bytes, max_row_bytes = group.num_rows * row_bytes, row_bytes
        for name in text_names if group.num_rows else ():
            column = group.column(indices[name])
            if column.total_uncompressed_size * group.num_rows < _NEGLIGIBLE_BYTES:
                continue  # even if one value fills the column and is in every row
            if any(encoding.startswith("DELTA") for encoding in column.encodings):
                total_bytes, max_bytes = _measure_text(reader, index, name, _SAMPLE_ROW_COUNT)
            elif _has_long_values(dictionary_reader, index, name, column):
                batch_row_count = max(
                    1, _SCAN_BYTES * group.num_rows // (column.total_uncompressed_size + 8 * group.num_rows)
                )
                total_bytes, max_bytes = _measure_text(dictionary_reader, index, name, batch_row_count)
            else:
                continue
            decoded_bytes, max_row_bytes = decoded_bytes + total_bytes, max_row_bytes + max_bytes
        max_row_bytes = max(max_row_bytes, group.total_byte_size // max(1, group.num_rows))
        sizes.append(RowGroupSize(group.num_rows, max(decoded_bytes, group.total_byte_size), max_row_bytes))
    return sizes


def _has_long_values(
    reader: pq.ParquetFile, group_index: int, name: str, column: pq.ColumnChunkMetaData
) -> bool:
    if column.total_uncompressed_size > 2 * _ASSUMED_TEXT_BYTES * column.num_values:
        return True
    # The first batch comes with the whole dictionary page.
    sample = next(reader.iter_batches(_SAMPLE_ROW_COUNT, [group_index], [name]))[0]
    entries = sample.dictionary if pa.types.is_dictionary(sample.type) else sample
    return (pc.max(_compute_lengths(entries)).as_py() or 0) > 2 * _ASSUMED_TEXT_BYTES


def _measure_text(
    reader: pq.ParquetFile, group_index: int, name: str, batch_row_count: int
) -> tuple[int, int]:
    """Return the total and the maximum length of the values of the column `name`."""
    total_bytes = max_bytes = 0
    for batch in reader.iter_batches(batch_row_count, [group_index], [name]):
        lengths = _compute_lengths(batch[0])
        total_bytes += pc.sum(lengths).as_py() or 0
        max_bytes = max(max_bytes, pc.max(lengths).as_py() or 0)
    return total_bytes, max_bytes


def _compute_lengths(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return _compute_lengths(values.dictionary).take(values.indices)
    return pc.binary_length(getattr(values, "storage", values).cast(pa.large_binary()))
