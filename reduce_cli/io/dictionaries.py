"""Dictionary columns. Arrow keeps the entries of rows that were filtered out, so outputs are compacted."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.io.source import Source


def encode_sorted(column: pa.ChunkedArray) -> pa.DictionaryArray:
    """Dictionary-encode the plain `column`, with its distinct values in ascending order."""
    entries = column.unique().drop_null().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(column, value_set=entries).combine_chunks(), entries)


def fit_index_type(data_type: pa.DataType, entry_count: int | None = None) -> pa.DataType:
    """Give the dictionary `data_type` int32 indices, if narrower ones may not address `entry_count` entries.

    None stands for an unknown count. Any other type is returned as it is.
    """
    if not pa.types.is_dictionary(data_type) or (bit_width := data_type.index_type.bit_width) >= 32:
        return data_type
    if entry_count is not None and entry_count < 2 ** (bit_width - 1):
        return data_type
    return pa.dictionary(pa.int32(), data_type.value_type, data_type.ordered)


def compact_source(source: Source) -> tuple[pa.Schema, Iterator[pa.Table]]:
    """Return the tables of `source`, and their schema, with only the dictionary entries in use."""
    fields = [field for field in source.schema if pa.types.is_dictionary(field.type)]
    if not fields or not source.partitions:
        return source.schema, source.iter_tables()
    # The order of entries, and their count under narrow indices, are properties of the whole column.
    global_names = [
        field.name for field in fields if field.type.ordered or field.type.index_type.bit_width < 32
    ]
    shared = _collect_entries(source.iter_tables(global_names), global_names) if global_names else {}
    schema = pa.schema(
        field.with_type(fit_index_type(field.type, len(shared[field.name])))
        if field.name in shared
        else field
        for field in source.schema
    )
    local_names = [field.name for field in fields if field.name not in shared]

    def compact_table(table: pa.Table) -> pa.Table:
        entries = shared | _collect_entries([table], local_names)
        columns = [
            _recode_column(column, entries[field.name], field.type) if field.name in entries else column
            for field, column in zip(schema, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    return schema, map(compact_table, source.iter_tables())


def _collect_entries(tables: Iterable[pa.Table], names: Sequence[str]) -> dict[str, pa.Array]:
    """Return for each column in `names` the entries that its rows use, in dictionary order."""
    declared: dict[str, pa.Array] = {}
    used: dict[str, pa.Array] = {}
    for table in tables:
        for name in names:
            chunks = table[name].chunks
            _extend_distinct(declared, name, [chunk.dictionary for chunk in chunks])
            _extend_distinct(used, name, [chunk.dictionary.take(chunk.indices.unique()) for chunk in chunks])
    return {
        name: entries.filter(pc.is_in(entries, value_set=used[name])) for name, entries in declared.items()
    }


def _extend_distinct(distinct: dict[str, pa.Array], name: str, arrays: list[pa.Array]) -> None:
    if arrays:
        distinct[name] = pa.chunked_array([distinct.get(name, arrays[0]), *arrays]).unique().drop_null()


def _recode_column(column: pa.ChunkedArray, entries: pa.Array, data_type: pa.DictionaryType) -> pa.Array:
    indices = [
        pc.index_in(chunk.dictionary, value_set=entries).take(chunk.indices) for chunk in column.chunks
    ]
    return pa.DictionaryArray.from_arrays(
        pa.concat_arrays(indices).cast(data_type.index_type), entries, ordered=data_type.ordered
    )
