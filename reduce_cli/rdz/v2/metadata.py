"""A compact binary encoding of the embedded metadata, which may be any JSON object."""

import json
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from reduce_cli.errors import InputError
from reduce_cli.rdz.common.bits import BitReader, BitWriter
from reduce_cli.rdz.common.text import TextCoder
from reduce_cli.rdz.limits import MAX_HEADER_BYTES, build_corruption_error, require_valid
from reduce_cli.rdz.v2.vocabulary import KNOWN_STRINGS, Kind, get_expected_keys, list_options
from reduce_cli.rdz.v2.words import pack_words, read_words, write_words

MAX_VALUE_COUNT = 2**21
MAX_DEPTH = 64
_MAX_EXPONENT = 400  # beyond the range of a double
_MAX_INTEGER_ZEROS = 19
_HEX = re.compile(r"[0-9a-f]{6,64}")
_HEX_LENGTHS = (12, 16, 8, *range(65))  # the lengths of ids and fingerprints first
_NEXT_KEY, _END_OF_OBJECT, _FIRST_SKIP = range(3)


def write_metadata(
    writer: BitWriter, metadata: Mapping[str, Any], column_names: list[str], text_coder: TextCoder
) -> None:
    """Write `metadata` at a byte boundary. `text_coder` takes the strings that are not `column_names`."""
    encoder = _Encoder(column_names)
    encoder.write_object(json.loads(json.dumps(dict(metadata), default=dict)), "", 0)
    words = [literal.encode(errors="surrogatepass") for literal in encoder.literals]
    writer.write_golomb(len(words))
    write_words(writer, pack_words(words), text_coder)
    writer.append_bits(encoder.writer)
    byte_count = max(sum(map(len, words)), writer.position // 8 + 1)
    if byte_count > MAX_HEADER_BYTES or encoder.value_count > MAX_VALUE_COUNT:
        raise InputError(
            f"The run metadata has over {MAX_VALUE_COUNT:,} values or {MAX_HEADER_BYTES:,} bytes; "
            "drop some columns."
        )


def read_metadata(reader: BitReader, column_names: list[str], text_coder: TextCoder) -> dict[str, Any]:
    """Read what `write_metadata` wrote with the same `column_names` and `text_coder`."""
    words = read_words(
        reader, reader.read_golomb(0, MAX_VALUE_COUNT), MAX_HEADER_BYTES, text_coder
    ).to_pylist()
    try:
        decoder = _Decoder(reader, column_names, [word.decode(errors="surrogatepass") for word in words])
        metadata = decoder.read_object("", 0)
    except (ValueError, IndexError) as error:
        raise build_corruption_error("its metadata does not parse") from error
    require_valid(decoder.literal_count == len(words), "its metadata has unused strings")
    return metadata


class _Encoder:
    def __init__(self, column_names: list[str]) -> None:
        self.writer = BitWriter()
        self.literals: list[str] = []
        self.value_count = 0
        self._column_count = len(column_names)
        self._column_indices = {name: index for index, name in enumerate(column_names)}
        self._string_indices = {string: index for index, string in enumerate(KNOWN_STRINGS)}

    def write_object(self, members: dict[str, Any], parent_key: str, depth: int) -> None:
        keys, cursor = get_expected_keys(parent_key), 0
        for key, value in members.items():
            skip = (keys.index(key) - cursor) % len(keys) if key in keys else len(keys)
            self.writer.write_golomb(_FIRST_SKIP + max(skip - 1, 0) if skip or not keys else _NEXT_KEY)
            if key in keys:
                cursor = keys.index(key) + 1
            else:
                self.writer.write_flag(self._can_refer_to(key))
                self._write_reference(key) if self._can_refer_to(key) else self._write_string(key)
            self._write_value(value, key, False, depth + 1)
        self.writer.write_golomb(_END_OF_OBJECT)

    def _write_value(self, value: Any, key: str, is_item: bool, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"The run metadata nests over {MAX_DEPTH} levels deep; flatten --param.")
        self.value_count += 1
        options = list_options(key, is_item)
        for index, option in enumerate(options):
            if type(option) is type(value) and option == value:
                self.writer.write_golomb(index)
                return
        kind = self._choose_kind(value)
        self.writer.write_golomb(options.index(kind))
        match kind:
            case Kind.DECIMAL:
                sign, digit_tuple, exponent = Decimal(repr(value)).as_tuple()
                digits = "".join(map(str, digit_tuple))
                self.writer.write_flag(sign)
                self.writer.write_unsigned(int(digits.rstrip("0") or 0))
                self.writer.write_zigzag(int(exponent) + len(digits))
            case Kind.INTEGER:
                zero_count = len(str(value)) - len(str(value).rstrip("0")) if value else 0
                self.writer.write_golomb(zero_count)
                self.writer.write_unsigned(value // 10**zero_count)
            case Kind.STRING:
                self._write_string(value)
            case Kind.REFERENCE:
                self._write_reference(value)
            case Kind.HEX:
                self.writer.write_golomb(_HEX_LENGTHS.index(len(value)))
                self.writer.write_fixed(int(value, 16), 4 * len(value))
            case Kind.ARRAY:
                self.writer.write_golomb(len(value), 1)
                for item in value:
                    self._write_value(item, key, True, depth + 1)
            case Kind.OBJECT:
                self.write_object(value, key, depth)
            case Kind.NUMERAL:
                self._write_string(json.dumps(value))

    def _choose_kind(self, value: Any) -> Kind:
        if isinstance(value, str):
            if self._can_refer_to(value):
                return Kind.REFERENCE
            return Kind.HEX if _HEX.fullmatch(value) else Kind.STRING
        if isinstance(value, int):
            return Kind.INTEGER if 0 <= value < 2**64 else Kind.NUMERAL
        if isinstance(value, float):
            return Kind.DECIMAL if math.isfinite(value) else Kind.NUMERAL
        return Kind.ARRAY if isinstance(value, list) else Kind.OBJECT

    def _can_refer_to(self, string: str) -> bool:
        return string in self._column_indices or string in self._string_indices

    def _write_reference(self, string: str) -> None:
        self.writer.write_flag(string in self._column_indices)
        if string in self._column_indices:
            self.writer.write_choice(self._column_indices[string], self._column_count)
        else:
            self.writer.write_choice(self._string_indices[string], len(KNOWN_STRINGS) + len(self.literals))

    def _write_string(self, string: str) -> None:
        self._string_indices[string] = len(KNOWN_STRINGS) + len(self.literals)
        self.literals.append(string)


class _Decoder:
    def __init__(self, reader: BitReader, column_names: list[str], literals: list[str]) -> None:
        self._reader, self._column_names = reader, column_names
        self._strings = [*KNOWN_STRINGS, *literals]
        self.literal_count = self._value_count = 0

    def read_object(self, parent_key: str, depth: int) -> dict[str, Any]:
        keys, cursor, members = get_expected_keys(parent_key), 0, {}
        while (symbol := self._reader.read_golomb(0, max(len(keys) + 1, _FIRST_SKIP))) != _END_OF_OBJECT:
            skip = max(symbol - 1, 0)
            if skip < len(keys):
                cursor = (cursor + skip) % len(keys) + 1
                key = keys[cursor - 1]
            else:
                key = self._read_reference() if self._reader.read_flag() else self._read_string()
            members[key] = self._read_value(key, False, depth + 1)
        return members

    def _read_value(self, key: str, is_item: bool, depth: int) -> Any:
        self._value_count += 1
        require_valid(
            depth <= MAX_DEPTH and self._value_count <= MAX_VALUE_COUNT, "its metadata is past the limit"
        )
        reader = self._reader
        match option := list_options(key, is_item)[reader.read_golomb()]:
            case Kind.DECIMAL:
                sign = "-" if reader.read_flag() else ""
                return float(f"{sign}0.{reader.read_unsigned()}e{reader.read_zigzag(_MAX_EXPONENT)}")
            case Kind.INTEGER:
                return 10 ** reader.read_golomb(0, _MAX_INTEGER_ZEROS) * reader.read_unsigned()
            case Kind.STRING:
                return self._read_string()
            case Kind.REFERENCE:
                return self._read_reference()
            case Kind.HEX:
                length = _HEX_LENGTHS[reader.read_golomb()]
                return f"{reader.read_fixed(4 * length):0{length}x}"
            case Kind.ARRAY:
                return [
                    self._read_value(key, True, depth + 1)
                    for _ in range(reader.read_golomb(1, MAX_VALUE_COUNT))
                ]
            case Kind.OBJECT:
                return self.read_object(key, depth)
            case Kind.NUMERAL:
                text = self._read_string()
                return float(text) if text in ("NaN", "Infinity", "-Infinity") else int(text)
        return option

    def _read_reference(self) -> str:
        if self._reader.read_flag():
            return self._column_names[self._reader.read_choice(len(self._column_names))]
        return self._strings[self._reader.read_choice(len(KNOWN_STRINGS) + self.literal_count)]

    def _read_string(self) -> str:
        self.literal_count += 1
        return self._strings[len(KNOWN_STRINGS) + self.literal_count - 1]
