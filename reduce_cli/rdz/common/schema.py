"""Column names, types and nullability. Names and time zones go to a separate list of words."""

import re
from typing import Any

import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.limits import MAX_BLOCK_BYTES, build_corruption_error, require_valid

# A type's index in this list is its id in the file. The common ones have the shortest codes.
_KINDS = (
    "float64", "int64", "string", "large_string", "float32", "bool_", "dictionary", "int32", "timestamp",
    "int8", "int16", "uint8", "uint16", "uint32", "uint64", "float16", "date32", "date64", "time32", "time64",
    "duration", "decimal128", "decimal256", "decimal32", "decimal64", "binary", "large_binary",
    "fixed_size_binary", "string_view", "binary_view", "null", "month_day_nano_interval", "uuid", "json_",
)  # fmt: skip
_KIND_ALIASES = {
    "double": "float64", "float": "float32", "halffloat": "float16", "bool": "bool_",
    "extension<arrow.uuid>": "uuid", "extension<arrow.json>": "json_",
}  # fmt: skip
_UNITS = ("s", "ms", "us", "ns")
_WITH_UNIT = ("timestamp", "time32", "time64", "duration")
_NUMERIC_SUFFIX = re.compile(r"(?<![0-9])[0-9]{1,9}\Z")
_MAX_INCREMENTED_NAME_LENGTH = 256
_NAME_INCREMENTS = range(1, 16)


def write_fields(writer: BitWriter, schema: pa.Schema) -> list[bytes]:
    """Write the fields of `schema`, and return the words that `read_fields` needs."""
    words: list[str] = []
    previous: pa.Field | None = None
    next_names: list[str | None] = []
    for field in schema:
        is_incremented = has_same_type = False
        if previous is not None:
            next_names = [_increment_name(previous.name, increment) for increment in _NAME_INCREMENTS]
            is_incremented = field.name in next_names
            has_same_type = (field.type, field.nullable) == (previous.type, previous.nullable)
            writer.write_flag(has_same_type)
            writer.write_flag(is_incremented)
        if is_incremented:
            writer.write_golomb(next_names.index(field.name))
        else:
            words.append(field.name)
        if not has_same_type:
            writer.write_flag(field.nullable)
            _write_type(writer, field.type, field.name, words)
        previous = field
    return [word.encode() for word in words]


def read_fields(reader: BitReader, column_count: int, words: list[bytes]) -> pa.Schema:
    """Read `column_count` fields, which must use up `words`."""
    words = words[::-1]
    fields: list[pa.Field] = []
    try:
        for _ in range(column_count):
            has_same_type, is_incremented = (
                (reader.read_flag(), reader.read_flag()) if fields else (False, False)
            )
            if is_incremented:
                increment = _NAME_INCREMENTS[reader.read_golomb(max_value=len(_NAME_INCREMENTS) - 1)]
                name = _increment_name(fields[-1].name, increment)
            else:
                name = words.pop().decode()
            require_valid(name is not None, "a column has no name")
            is_nullable = fields[-1].nullable if has_same_type else reader.read_flag()
            fields.append(
                pa.field(name, fields[-1].type if has_same_type else _read_type(reader, words), is_nullable)
            )
    except (ValueError, TypeError, IndexError, pa.ArrowException) as error:
        raise build_corruption_error("its column names or types do not parse") from error
    require_valid(not words, "it has more names than columns")
    return pa.schema(fields)


def _increment_name(name: str, increment: int) -> str | None:
    """Add `increment` to the number that ends `name`: sensor10 follows sensor9, and x03 follows x01."""
    suffix = _NUMERIC_SUFFIX.search(name) if len(name) <= _MAX_INCREMENTED_NAME_LENGTH else None
    return name[: suffix.start()] + str(int(suffix[0]) + increment).zfill(len(suffix[0])) if suffix else None


def _write_type(writer: BitWriter, arrow_type: pa.DataType, column: str, words: list[str]) -> None:
    kind = re.split(r"[\[(]|(?<=^dictionary)<", str(arrow_type))[0]
    kind = _KIND_ALIASES.get(kind, kind)
    is_nested = kind == "dictionary" and pa.types.is_dictionary(arrow_type.value_type)
    if kind not in _KINDS or is_nested or (kind == "json_" and arrow_type.storage_type != pa.string()):
        raise InputError(
            f"Column {column!r} has type {arrow_type}, which .rdz cannot hold; flatten or drop it."
        )
    writer.write_golomb(_KINDS.index(kind), 1)
    if kind in _WITH_UNIT:
        writer.write_choice(_UNITS.index(arrow_type.unit), len(_UNITS))
    if kind == "timestamp":
        words.append(arrow_type.tz or "")
    elif kind.startswith("decimal"):
        writer.write_unsigned(arrow_type.precision)
        writer.write_signed(arrow_type.scale)
    elif kind == "fixed_size_binary":
        writer.write_unsigned(arrow_type.byte_width)
    elif kind == "dictionary":
        writer.write_flag(arrow_type.ordered)
        _write_type(writer, arrow_type.index_type, column, words)
        _write_type(writer, arrow_type.value_type, column, words)


def _read_type(reader: BitReader, words: list[bytes], is_nested: bool = False) -> pa.DataType:
    kind = _KINDS[reader.read_golomb(1, max_value=len(_KINDS) - 1)]
    if kind == "dictionary":
        require_valid(not is_nested, "a dictionary holds a dictionary")
        ordered = reader.read_flag()
        return pa.dictionary(_read_type(reader, words, True), _read_type(reader, words, True), ordered)
    if kind == "fixed_size_binary":
        return pa.binary(reader.read_unsigned(MAX_BLOCK_BYTES))
    arguments: list[Any] = []
    if kind in _WITH_UNIT:
        arguments.append(_UNITS[reader.read_choice(len(_UNITS))])
    if kind == "timestamp":
        arguments.append(words.pop().decode() or None)
    elif kind.startswith("decimal"):
        arguments += [reader.read_unsigned(76), reader.read_signed(2**31 - 1)]
    return getattr(pa, kind)(*arguments)
