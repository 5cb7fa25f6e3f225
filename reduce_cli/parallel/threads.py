"""Runs tasks in this process, with BLAS and OpenMP limited to one thread for each.

Floating-point sums then have one order, whatever the number of CPUs.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar

from threadpoolctl import get_cached_controller

type Task[T] = Callable[[], T]

is_inside_task: ContextVar[bool] = ContextVar("is_inside_task", default=False)


def limit_native_threads() -> AbstractContextManager[object]:
    """Limit each loaded native thread pool to one thread.

    OpenMP's limit is per thread. OpenBLAS's is per process, and threadpoolctl lets only the first thread
    that sets it change it. So both a worker and the thread that starts the workers hold this limit.
    """
    return get_cached_controller().limit(limits=1)


def run_single_threaded[T](task: Task[T]) -> T:
    """Run `task` on the calling thread, under `limit_native_threads`."""
    with is_inside_task.set(True), limit_native_threads():
        return task()


def run_in_threads[T](tasks: Sequence[Task[T]], thread_count: int) -> Iterator[T]:
    """Yield the results of `tasks` in order, running `thread_count` of them at a time."""
    with limit_native_threads():
        pool = ThreadPoolExecutor(thread_count)
        try:
            yield from pool.map(run_single_threaded, tasks)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # an interrupt does not wait for a long fit
