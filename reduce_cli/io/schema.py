"""Casts to a given schema, and the common schema of several tables. No other module converts between them.

Arrow casts between almost any two types, but a cast between families (numbers, text, dates and so on)
changes what the values mean, so it is refused by column name.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
lazy import pyarrow.compute as pc

from reduce_cli.errors import InputError
from reduce_cli.io.arrays import build_null_scalar
from reduce_cli.io.dictionaries import fit_index_type
from reduce_cli.io.source import Source
from reduce_cli.io.spool import Chunk, Columns
from reduce_cli.io.text import format_as_text, parse_uuids

# By column name, the text categories that the schema's own table holds
type KnownCategories = Mapping[str, Collection[str]]

_CANONICAL_INTEGER = re.compile("0|-?[1-9][0-9]*")
_NUMERIC_TEXT = re.compile(r" *[+-]?[0-9][0-9.,]* *")
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class ValueRangeError(InputError):
    """A column is of the expected family, but has a value that the expected type cannot represent."""


def get_value_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type in which Arrow compares values: `data_type` without dictionary or extension."""
    if pa.types.is_dictionary(data_type):
        return get_value_type(data_type.value_type)
    return getattr(data_type, "storage_type", data_type)


def is_categorical_type(data_type: pa.DataType) -> bool:
    """Return whether values are labels, not quantities: text, bytes, and dictionaries of any value type."""
    return pa.types.is_dictionary(data_type) or _get_family(data_type) in ("text", "bytes")


def is_text_type(data_type: pa.DataType) -> bool:
    """Return whether the values of `data_type`, a dictionary or not, are text."""
    return get_value_type(data_type) in _TEXT_TYPES


def cast_table(
    table: pa.Table, schema: pa.Schema, description: str, categories: KnownCategories = frozendict()
) -> pa.Table:
    """Select the columns of `schema` from `table` by name, and cast them without changing their meaning.

    `description` names the table in errors, such as "the --test rows". Numbers are cast to text only where
    `categories` shows how the column spells them. A dictionary's index type is widened to int32 if the values
    overflow it. Raises ValueRangeError for a value that does not fit, and InputError for any other mismatch.
    """
    _require_fields(table.schema, schema, description)
    columns = [
        _cast_column(table[field.name], field, description, categories.get(field.name)) for field in schema
    ]
    fields = [field.with_type(column.type) for field, column in zip(schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields)) if columns else table.select([])


def cast_source(
    source: Source, schema: pa.Schema, description: str, categories: KnownCategories = frozendict()
) -> Source:
    """Apply `cast_table`, with the same parameters, to each partition of `source` when it is read."""
    _require_fields(source.schema, schema, description)
    if source.schema.equals(schema):
        return source
    selected = source.select_columns(schema.names)
    if selected.schema.equals(schema):
        return selected
    # All partitions need the same index type, before their values are known.
    schema = pa.schema(
        field if field.type == stored_type else field.with_type(fit_index_type(field.type))
        for field, stored_type in zip(schema, selected.schema.types, strict=True)
    )
    return source.wrap_chunks(lambda chunk: _CastChunk(chunk, schema, description, categories), schema)


def unify_schemas(schemas: Sequence[pa.Schema], names: Sequence[str]) -> pa.Schema:
    """Return a schema, in the column order of the first, to which tables of all `schemas` can be cast.

    `names` has the name of each schema's table, for the InputError that a mismatch raises.
    """
    if len(schemas) == 1:
        return schemas[0]
    types = dict(zip(schemas[0].names, schemas[0].types, strict=True))
    for index, (schema, table_name) in enumerate(zip(schemas, names, strict=True)):
        if index and schema.equals(schemas[index - 1]):
            continue
        require_same_columns(set(schema.names), set(types), table_name, names[0])
        for field in schema:
            if (common_type := find_common_type(types[field.name], field.type)) is None:
                raise InputError(
                    f"The column {field.name!r} is {field.type} in {table_name}, but {types[field.name]} in "
                    "the inputs before it; give it one type."
                )
            types[field.name] = common_type
    # Together, the tables can have more categories than the index type of any one can address.
    return pa.schema((name, fit_index_type(data_type)) for name, data_type in types.items())


def unify_sources(sources: Sequence[Source], names: Sequence[str]) -> pa.Schema:
    """Like `unify_schemas`, but a column with no values in one of `sources` takes its type from the rest."""
    types: dict[str, set[pa.DataType]] = {}
    for source in sources:
        for field in source.schema:
            types.setdefault(field.name, set()).add(field.type)
    conflicts = {name for name, column_types in types.items() if len(column_types) > 1}
    empty_names = [_find_empty_columns(source, conflicts) for source in sources]
    always_empty = set.intersection(*empty_names)
    schemas = [
        pa.schema(
            field.with_type(pa.null())
            if field.name in empty and (index or field.name not in always_empty)
            else field
            for field in source.schema
        )
        for index, (source, empty) in enumerate(zip(sources, empty_names, strict=True))
    ]
    return unify_schemas(schemas, names)


def require_same_columns(columns: set[str], expected_columns: set[str], name: str, other_name: str) -> None:
    """Raise InputError unless the table `name` has the `expected_columns` of the table `other_name`."""
    if differing := sorted(columns ^ expected_columns):
        raise InputError(
            f"{name} and {other_name} differ in the column {differing[0]!r}; give parts of one table."
        )


def find_common_type(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    """Return a type that represents the values of both `left` and `right`, or None if there is none."""
    if left == right or pa.types.is_null(right):
        return left
    if pa.types.is_null(left):
        return right
    if _get_family(left) != _get_family(right):
        return None
    value_type = _promote_types(get_value_type(left), get_value_type(right))
    dictionaries = [data_type for data_type in (left, right) if pa.types.is_dictionary(data_type)]
    if value_type is None or not dictionaries or (len(dictionaries) == 1 and value_type in _TEXT_TYPES):
        return value_type
    return pa.dictionary(pa.int32(), value_type, all(dictionary.ordered for dictionary in dictionaries))


@dataclass(frozen=True)
class _CastChunk:
    chunk: Chunk
    schema: pa.Schema
    description: str
    categories: KnownCategories

    @property
    def row_count(self) -> int:
        return self.chunk.row_count

    def read_table(self, columns: Columns) -> pa.Table:
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        return cast_table(self.chunk.read_table(schema.names), schema, self.description, self.categories)


def _get_family(data_type: pa.DataType) -> str:
    value_type = get_value_type(data_type)
    if pa.types.is_timestamp(value_type) and value_type.tz:
        return "timestamps with a time zone"
    if pa.types.is_timestamp(value_type) or pa.types.is_date(value_type):
        return "dates"
    if pa.types.is_temporal(value_type):
        return "times of day" if pa.types.is_time(value_type) else "durations"
    if pa.types.is_boolean(value_type):
        return "booleans"
    numeric_tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    if any(is_numeric(value_type) for is_numeric in numeric_tests):
        return "numbers"
    return "text" if value_type in _TEXT_TYPES else "bytes"


def _promote_types(left: pa.DataType, right: pa.DataType) -> pa.DataType | None:
    if left == right:
        return left
    if pa.types.is_timestamp(left) != pa.types.is_timestamp(right):
        return left if pa.types.is_timestamp(left) else right
    if pa.types.is_timestamp(left) and left.tz != right.tz:
        left, right = pa.timestamp(left.unit, "UTC"), pa.timestamp(right.unit, "UTC")
    schemas = [pa.schema([("", data_type)]) for data_type in (left, right)]
    try:
        common_type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return None
    # Arrow would choose float32 for a float32 and any integer type.
    return pa.float64() if pa.types.is_floating(common_type) else common_type


def _require_fields(actual: pa.Schema, expected: pa.Schema, description: str) -> None:
    available_names = set(actual.names)
    if missing := [name for name in expected.names if name not in available_names]:
        raise InputError(f"The column {missing[0]!r} is missing from {description}; add it.")


def _find_empty_columns(source: Source, candidates: set[str]) -> set[str]:
    names = [name for name in source.schema.names if name in candidates]
    for partition in source.partitions:
        if names:
            table = partition.read_table(names)
            names = [name for name in names if _is_empty(table[name])]
    return set(names)


def _is_empty(column: pa.ChunkedArray) -> bool:
    if pa.types.is_floating(column.type):
        return pc.all(pc.is_null(column, nan_is_null=True), min_count=0).as_py()
    return column.null_count == len(column)


def _cast_column(
    column: pa.ChunkedArray, field: pa.Field, description: str, categories: Collection[str] | None
) -> pa.ChunkedArray | pa.Array:
    if column.type == field.type:
        return column
    if _is_empty(column):
        return pa.nulls(len(column), field.type)
    family, expected_family = _get_family(column.type), _get_family(field.type)
    is_compatible = family == expected_family or pa.types.is_null(field.type)
    if not is_compatible and not _is_unambiguous(column, field.type, categories):
        hint = (
            f"give --text {field.name!r} if they are spelled alike"
            if expected_family == "text"
            else "convert it"
        )
        raise InputError(
            f"The column {field.name!r} of {description} holds {family} ({column.type}), where the expected "
            f"type is {field.type}; {hint}."
        )
    try:
        if pa.types.is_dictionary(field.type):
            return _cast_to_dictionary(column, field.type)
        return _cast_values(column, field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise (ValueRangeError if is_compatible else InputError)(
            f"The column {field.name!r} of {description} has a value that {field.type} cannot represent "
            f"({error}); give the column one type in all tables."
        ) from error


def _is_unambiguous(
    column: pa.ChunkedArray, data_type: pa.DataType, categories: Collection[str] | None
) -> bool:
    """Return whether labels can be cast between text and another family, because they have one spelling."""
    if {_get_family(column.type), _get_family(data_type)} == {"text", "bytes"}:
        return True
    if is_text_type(column.type) and pa.types.is_dictionary(data_type):
        if not pa.types.is_integer(data_type.value_type):
            return True
        labels = column.cast(get_value_type(column.type)).unique().drop_null().to_pylist()
        return all(map(_CANONICAL_INTEGER.fullmatch, labels))
    if (
        categories is None
        or not is_text_type(data_type)
        or not pa.types.is_integer(get_value_type(column.type))
    ):
        return False
    numeric_categories = list(filter(_NUMERIC_TEXT.fullmatch, categories))
    return bool(numeric_categories) and all(map(_CANONICAL_INTEGER.fullmatch, numeric_categories))


def _cast_values(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    """Cast as Arrow does, but raise ArrowInvalid wherever Arrow would truncate or overflow silently."""
    if is_text_type(data_type) and not is_text_type(column.type):
        return format_as_text(column).cast(data_type)
    values = column.cast(get_value_type(column.type))
    if data_type == pa.uuid() and is_text_type(values.type):
        values = parse_uuids(values)
    if pa.types.is_floating(values.type) and not pa.types.is_floating(data_type):
        values = pc.if_else(pc.is_nan(values), build_null_scalar(values.type), values)
    if pa.types.is_decimal(values.type) != pa.types.is_decimal(data_type) and not pa.types.is_integer(
        data_type
    ):
        values = values.cast(pa.string())  # Arrow's direct casts are not correctly rounded
    result = values.cast(get_value_type(data_type))
    if pa.types.is_date(data_type) and not result.cast(values.type).equals(values):
        raise pa.ArrowInvalid("a timestamp has a time of day")
    is_float_cast = pa.types.is_floating(values.type) and pa.types.is_floating(data_type)
    if is_float_cast and _count_infinities(result) > _count_infinities(values):
        raise pa.ArrowInvalid("a value is too large")
    return result.cast(data_type)


def _cast_to_dictionary(column: pa.ChunkedArray, data_type: pa.DictionaryType) -> pa.Array:
    wide_type = pa.dictionary(pa.int32(), data_type.value_type)
    # A dictionary of text is cast directly, which keeps the order of its entries.
    if not (pa.types.is_dictionary(column.type) and is_text_type(column.type) and is_text_type(data_type)):
        column = _cast_values(column, data_type.value_type).dictionary_encode()
    encoded = column.cast(wide_type).combine_chunks()
    return encoded.cast(fit_index_type(data_type, len(encoded.dictionary)))


def _count_infinities(column: pa.ChunkedArray) -> int:
    return pc.sum(pc.is_inf(column.cast(pa.float64())), min_count=0).as_py()
