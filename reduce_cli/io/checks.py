"""Checks of column names, for a table in any format."""

from collections import Counter
from collections.abc import Iterable, Sequence
lazy from difflib import get_close_matches

from reduce_cli.errors import InputError, UsageError

MAX_COLUMN_COUNT = 2**16  # the limit of the .rdz format
_MAX_LISTED_NAMES = 12  # keeps an error message to one readable line


def require_column_count(column_count: int, input_name: str) -> None:
    """Raise InputError if the input called `input_name` has more than MAX_COLUMN_COUNT columns."""
    if column_count > MAX_COLUMN_COUNT:
        raise InputError(
            f"{input_name} has {column_count:,} columns, and the limit is {MAX_COLUMN_COUNT:,}; "
            "remove columns, or transpose the table if its rows are features."
        )


def require_unique_names(names: Sequence[str]) -> None:
    """Raise InputError if a column name occurs twice in `names`."""
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The column name {duplicates[0]!r} appears more than once; rename the duplicates.")


def require_columns(requested_names: Iterable[str], available_names: Sequence[str], flag: str) -> None:
    """Raise UsageError, with the closest match, if `flag` requests a column that is not available."""
    for name in requested_names:
        if name in available_names:
            continue
        by_lowercase = {candidate.lower(): candidate for candidate in available_names}
        matches = get_close_matches(name.lower(), by_lowercase, n=1)
        matches += [candidate for candidate in by_lowercase if len(name) > 2 and name.lower() in candidate]
        listed = ", ".join(map(repr, available_names[:_MAX_LISTED_NAMES]))
        listed += " and more" if len(available_names) > _MAX_LISTED_NAMES else ""
        hint = f"did you mean {by_lowercase[matches[0]]!r}?" if matches else f"the columns are {listed}."
        raise UsageError(f"{flag} names {name!r}, which is not a column; {hint}")
