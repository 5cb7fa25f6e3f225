"""Formats numbers and names for display."""

from collections.abc import Sequence

MAX_LISTED_NAMES = 12  # about two lines of a terminal
_SIZE_UNITS = frozendict(GB=1e9, MB=1e6, kB=1e3)


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that a name from a file cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def format_percent(fraction: float) -> str:
    """Format a measured `fraction` with two decimals, such as "0.50%"."""
    return f"{fraction:z.2%}" if abs(fraction) < 100 else f"{fraction * 100:.2g}%"


def format_setting_percent(fraction: float) -> str:
    """Format a configured `fraction` without trailing zeros, such as "95%"."""
    return f"{fraction * 100:g}%"


def format_size(byte_count: float) -> str:
    """Format `byte_count` in the largest decimal unit that it reaches."""
    for unit, unit_bytes in _SIZE_UNITS.items():
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:,.1f} {unit}"
    return f"{byte_count:.0f} bytes"


def format_names(names: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, and count the rest."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (
        f", and {omitted_count:,} more" if omitted_count > 0 else ""
    )
