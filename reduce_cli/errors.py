"""One exception for each exit status. A message is one line: the cause, then the fix."""


class ReduceError(Exception):
    """An I/O failure, or any other error that neither the flags nor the input caused."""

    exit_status = 1


class UsageError(ReduceError):
    """The flags are invalid or conflict with each other."""

    exit_status = 2


class InputError(ReduceError):
    """The input is corrupt, ambiguous or unsuitable for the command."""

    exit_status = 3


class MarginError(ReduceError):
    """The loss margin is not met."""

    exit_status = 4


def create_missing_extra_error(feature: str, extra: str) -> UsageError:
    """Create the error for a `feature` (such as a flag) whose optional dependency group `extra` is absent."""
    # The package name alone would send pip to an index, where this package is not published.
    hint = f"install reduce again with it, as in `pip install '.[{extra}]'` in its source directory"
    return UsageError(f"{feature} needs the {extra} extra; {hint}.")
