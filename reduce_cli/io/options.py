"""What the user specifies about an input, where the input itself cannot."""

from dataclasses import dataclass
from functools import cached_property

from reduce_cli.config import Settings
from reduce_cli.parallel.resources import get_memory_limit

# A spool, two row groups and their copies coexist with the libraries and the training sample.
_BUFFERS_PER_MEMORY_LIMIT = 12


@dataclass(frozen=True)
class ReadOptions:
    """A field that is None is inferred from the content."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    escape: str | None = None  # the escape character inside quoted cells
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    missing: tuple[str, ...] = ()  # additional spellings of a missing value
    text: tuple[str, ...] = ()  # columns to read as text
    known_text: tuple[str, ...] = ()  # CSV columns to read as text if they are present
    drop: tuple[str, ...] = ()  # unused columns, which therefore cannot make the input invalid
    keep: tuple[str, ...] = ()  # columns to read even if pandas stored them as its index
    allow_invalid_tokens: bool = False  # a few words among numbers give a text column, not an error
    memory: int | None = None  # the value of --memory, in bytes

    @cached_property
    def buffer_bytes(self) -> int:
        """The most memory that one buffer of input rows may take: a spool, or a decoded row group."""
        return get_memory_limit(Settings(memory=self.memory)) // _BUFFERS_PER_MEMORY_LIMIT
