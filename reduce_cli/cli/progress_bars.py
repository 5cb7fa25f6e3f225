"""Progress bars. They go to stderr, and only on a terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TextColumn
from rich.text import Text

from reduce_cli.progress import AdvanceCallback, current_listener

LABEL_WIDTH = 26  # fits every label, so that the bar does not move between steps


class _RunTimeColumn(ProgressColumn):
    """The elapsed time of the whole run. A search has many short steps, whose own times stay at zero."""

    def __init__(self) -> None:
        super().__init__()
        self._start_time = time.monotonic()

    def render(self, task: Task) -> Text:
        return Text(str(timedelta(seconds=int(time.monotonic() - self._start_time))), "progress.elapsed")


@contextmanager
def show_progress_bars() -> Iterator[None]:
    """Display a bar for each `track_step` inside the block."""
    display = Progress(
        TextColumn(f"{{task.description:<{LABEL_WIDTH}}}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        _RunTimeColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )

    @contextmanager
    def show_step(label: str, total: int | None) -> Iterator[AdvanceCallback]:
        # The display runs only during a step, because the commands of a pipeline share one terminal.
        task_id = display.add_task(label, total=total)
        display.start()
        try:
            yield lambda unit_count: display.advance(task_id, unit_count)
        finally:
            display.remove_task(task_id)
            if not display.tasks:
                display.stop()

    try:
        with current_listener.set(show_step):
            yield
    finally:
        if display.live.is_started:
            display.stop()
