"""Runs tasks in forked processes, which inherit the tasks and their data without a copy."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from reduce_cli.errors import ReduceError
from reduce_cli.parallel.threads import Task, limit_native_threads, run_single_threaded

_inherited_tasks: Sequence[Task[Any]] = ()


def can_fork() -> bool:
    """Return whether forking is safe (macOS's system libraries are not) and allowed (not in a daemon)."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


def run_in_processes[T](tasks: Sequence[Task[T]], process_count: int) -> Iterator[T]:
    """Yield the results of `tasks` in order, from `process_count` processes. Only results are pickled."""
    context = multiprocessing.get_context("fork")
    with (
        limit_native_threads(),
        ProcessPoolExecutor(process_count, context, _initialize_worker, (tasks,)) as pool,
    ):
        try:
            # Python warns of a fork beside Arrow's threads, which the tasks do not use.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                # `pool.map` cancels futures on an error, which raises in a pool whose workers are killed.
                futures = deque(pool.submit(_run_inherited_task, index) for index in range(len(tasks)))
            while futures:
                yield pickle.loads(futures.popleft().result())
        except BrokenProcessPool as error:
            raise ReduceError("A worker was killed, likely for memory; lower --memory or --jobs.") from error
        except BaseException:
            pool.kill_workers()
            raise


def _initialize_worker(tasks: Sequence[Task[Any]]) -> None:
    global _inherited_tasks
    _inherited_tasks = tasks
    gc.freeze()  # a collection would write to, and so copy, every page of the parent's objects
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_inherited_task(index: int) -> bytes:
    # The forked thread may own an OpenMP team, and would deadlock on the members that the fork dropped.
    # So a new thread runs the task and pickles its result, for which LightGBM uses OpenMP too.
    def run_and_pickle() -> bytes:
        return pickle.dumps(_inherited_tasks[index](), pickle.HIGHEST_PROTOCOL)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run_single_threaded, run_and_pickle).result()
