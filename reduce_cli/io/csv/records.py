"""Splits text into records, one at a time.

This parser defines what the text means. Arrow's is far faster, but it has no line numbers, and silently
accepts an unclosed quote or a space before a quote; so it is given only text that has neither.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reduce_cli.errors import InputError

QUOTE = '"'
BACKSLASH_QUOTE = '\\"'


class Record(NamedTuple):
    line_number: int
    cells: list[str]  # trimmed
    starts_with_quote: bool = False

    @property
    def filled_count(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is not empty."""
        return max((count for count, cell in enumerate(self.cells, 1) if cell), default=0)


class Syntax(NamedTuple):
    delimiter: str  # a space stands for any run of spaces
    escape: str | None = None  # None: quotes are doubled, and a backslash before a quote is an error

    @property
    def padding(self) -> str:
        """The characters that may stand between a delimiter and a quote."""
        return " " if self.delimiter == "\t" else " \t"

    def has_escapes(self, text: str) -> bool:
        return self.escape not in (None, QUOTE) and str(self.escape) in text


class RecordParser:
    """Parses `text`, which is whole lines from `line_number` on."""

    def __init__(self, text: str, syntax: Syntax, line_number: int = 1) -> None:
        self.line_number = line_number
        self.position = 0  # of the first record that has not been yielded
        self._text, self._syntax = text, syntax
        delimiter, spaces = re.escape(syntax.delimiter), f"[{syntax.padding}]*+"
        escape = re.escape(syntax.escape or "") if syntax.has_escapes(text) else ""
        # Before any other character, as in C:\temp or \N, the escape character is literal.
        sequence = rf'{escape}([{escape}{delimiter}"\n])'
        escaped = rf'|{escape}[{escape}{delimiter}"\n]?' if escape else ""
        quoted, unquoted = (
            rf'"((?:[^"{escape}]++|""{escaped})*+)',
            rf"((?:[^{delimiter}{escape}\n]++{escaped})*+)",
        )
        end = r"(?: *+(?=\n)| ++)" if syntax.delimiter == " " else rf"{spaces}(?:{delimiter}|(?=\n))"
        # A quote that is closed within the cell, as in "Big" Joe, is plain text. In TSV, so is any other.
        is_literal = "" if syntax.delimiter == "\t" else rf'(?!"[^"{delimiter}\n]*+[{delimiter}\n])'
        self._cell_pattern = re.compile(rf'{spaces}(?:{quoted}"{end}|{is_literal}{unquoted}{end})')
        self._open_pattern = re.compile(rf"{spaces}(?:{quoted}|(?!\"){unquoted})\Z")
        self._quoted_sequence = re.compile(f'{sequence}|"(")' if escape else '"(")')
        self._unquoted_sequence = re.compile(sequence) if escape else None

    def iter_records(self, is_final: bool = True) -> Iterator[Record]:
        """Unless `is_final` says that no text follows, stop before a record that is still open."""
        text, delimiter = self._text, self._syntax.delimiter
        while (end := text.find("\n", self.position)) >= 0:
            line = text[self.position : end]
            if QUOTE not in line and not self._syntax.has_escapes(line):
                cells = line.split(None if delimiter == " " else delimiter)
            elif parsed := self._parse_quoted_record(is_final):
                cells, end = parsed
            else:
                return
            trimmed = [cell.strip() for cell in cells] if line.strip() else []
            record = Record(self.line_number, trimmed, line.startswith(QUOTE))
            self.line_number += 1 + text.count("\n", self.position, end)
            self.position = end + 1
            yield record

    def _parse_quoted_record(self, is_final: bool) -> tuple[list[str], int] | None:
        cells, position, delimiter = [], self.position, self._syntax.delimiter
        while True:
            if not is_final and self._open_pattern.match(self._text, position):
                return None
            match = self._cell_pattern.match(self._text, position)
            if not match or (match[2] and BACKSLASH_QUOTE in match[2] and self._syntax.escape is None):
                raise self._build_error(position)
            if match[1] is not None:
                cells.append(self._quoted_sequence.sub(_get_escaped_character, match[1]))
            elif self._unquoted_sequence:
                cells.append(self._unquoted_sequence.sub(_get_escaped_character, match[2]))
            else:
                cells.append(match[2])
            position = match.end()
            ends_in_delimiter = (
                delimiter != " "
                and match[0].endswith(delimiter)
                and match.end() > match.end(match.lastindex or 0)
            )
            if self._text[position] == "\n" and not ends_in_delimiter:
                return cells, position

    def _build_error(self, position: int) -> InputError:
        line_number = self.line_number + self._text.count("\n", self.position, position)
        if (
            self._syntax.escape is None
            and BACKSLASH_QUOTE in self._text[self.position : self._text.find("\n", position)]
        ):
            return build_escape_error(line_number)
        return build_unclosed_quote_error(line_number)


def build_unclosed_quote_error(line_number: int) -> InputError:
    return InputError(
        f"Line {line_number} opens a quote that does not close at the end of a cell; "
        'write a quote in text as "", or give --escape.'
    )


def build_escape_error(line_number: int) -> InputError:
    return InputError(
        f"Line {line_number} has a backslash before a quote; "
        "give --escape '\\' if it escapes the quote, or --escape '\"' if it is text."
    )


def _get_escaped_character(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]
