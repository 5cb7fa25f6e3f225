"""`--scheduler`: tasks on a Dask cluster. Dask assigns them, and retries those of a lost worker."""

import logging
import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

lazy import cloudpickle
lazy from distributed import Client, Future, KilledWorker
lazy from distributed.versions import VersionMismatchWarning

from reduce_cli.errors import ReduceError, create_missing_extra_error
from reduce_cli.parallel.threads import Task, run_single_threaded
from reduce_cli.version import VERSION

CONNECT_TIMEOUT_SECONDS = 10
PENDING_TASKS_PER_THREAD = 2  # keeps every thread busy, and bounds the rows in transit


def run_tasks[T](address: str, tasks: Sequence[Task[T]]) -> Generator[T]:
    """Yield the results of `tasks` in order, from the scheduler at `address`. Shared data is sent once."""
    with _connect_client(address) as client:
        # Scattered data would be lost with its worker. A task's argument stays on the scheduler.
        payload = client.submit(bytes, _serialize_tasks(tasks), pure=False)
        futures = client.map(_create_entry_point(), range(len(tasks)), payload=payload, pure=False)
        yield from (future.result() for future in futures)


def stream_tasks[T](address: str, tasks: Iterable[Task[T]]) -> Generator[T]:
    """Like `run_tasks`, for `tasks` that each carry their own rows: only a few are pending at a time."""
    with _connect_client(address) as client:
        entry_point = _create_entry_point()
        pending: deque[Future] = deque()
        max_pending_count = PENDING_TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
        for task in tasks:
            pending.append(client.submit(entry_point, 0, _serialize_tasks([task]), pure=False))
            if len(pending) > max_pending_count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _serialize_tasks(tasks: Sequence[Task[Any]]) -> bytes:
    """Serialize to bytes, which Dask neither traverses nor unpickles on its scheduler."""
    return cloudpickle.dumps([partial(run_single_threaded, task) for task in tasks])


def _create_entry_point() -> Callable[[int, bytes], Any]:
    """Create the function that workers call.

    A local function is pickled by value, so a worker without this package can load it and report
    the error. Dask hangs on a function that a worker cannot unpickle.
    """

    def run_reduce_task(index: int, payload: bytes) -> Any:
        worker_version = import_module("reduce_cli").__version__
        if worker_version != VERSION:
            raise ImportError(f"it has reduce {worker_version}")
        return pickle.loads(payload)[index]()

    return run_reduce_task


def _check_python_versions(client: Client) -> None:
    """Refuse a cluster on another minor version of Python, which cannot run this one's bytecode."""
    versions: Any = client.get_versions()
    for name, node in {"scheduler": versions["scheduler"], **versions["workers"]}.items():
        node_version = node["host"]["python"]
        if tuple(map(int, node_version.split(".")[:2])) != sys.version_info[:2]:
            raise ImportError(f"{name} has Python {node_version}")


@contextmanager
def _connect_client(address: str) -> Iterator[Client]:
    """Connect to the scheduler at `address`, and translate the cluster's failures to `ReduceError`."""
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            logging.getLogger("distributed").setLevel(logging.CRITICAL)  # each failure gets one message
            client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise create_missing_extra_error("--scheduler", "dask") from error
    except (OSError, ValueError) as error:
        raise ReduceError(f"No Dask scheduler answers at {address}; check --scheduler.") from error
    with client:
        try:
            _check_python_versions(client)
            yield client
        except ImportError as error:
            raise ReduceError(
                f"A Dask worker cannot run the task ({error}); "
                f"install reduce {VERSION} and the learner's packages on every worker."
            ) from error
        except KilledWorker as error:
            raise ReduceError(
                "A task killed several Dask workers; lower --memory, or raise their memory limit."
            ) from error
        except CancelledError as error:
            raise ReduceError(
                f"The Dask scheduler at {address} was lost; start it, and run again."
            ) from error
        except FileNotFoundError as error:
            raise ReduceError(
                f"A Dask worker cannot open {error.filename}; mount it there, or pipe the table in."
            ) from error
