"""Progress reporting for long operations, decoupled from any display."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

type AdvanceCallback = Callable[[int], None]
type ProgressListener = Callable[[str, int | None], AbstractContextManager[AdvanceCallback]]

current_listener: ContextVar[ProgressListener | None] = ContextVar("current_listener", default=None)


def track_step(label: str, total: int | None = None) -> AbstractContextManager[AdvanceCallback]:
    """Report a step to the current listener, if there is one.

    Args:
        label: The text to display while the step runs.
        total: The number of units of work, or None if it is unknown.

    Returns:
        A context manager that yields a callback. Call it with each number of units completed.
    """
    listener = current_listener.get()
    return listener(label, total) if listener else nullcontext(lambda unit_count: None)
