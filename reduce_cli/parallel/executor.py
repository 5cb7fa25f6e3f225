"""Chooses where tasks run. Results never depend on the choice."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Protocol, Self

import pyarrow as pa

from reduce_cli.config import Settings
from reduce_cli.parallel.resources import get_cpu_count
from reduce_cli.parallel.threads import Task, is_inside_task, run_in_threads, run_single_threaded
from reduce_cli.progress import track_step
lazy from reduce_cli.parallel import cluster, processes


class TaskKind(Enum):
    """What a task needs in order to gain from parallel execution."""

    BRIEF = auto()  # too short to pay for a process or a network transfer: threads
    RELEASES_GIL = auto()  # threads, or the cluster
    HOLDS_GIL = auto()  # forked processes, or the cluster


class Partition(Protocol):
    """Consecutive rows that can be pickled, and read in another process."""

    @property
    def start_index(self) -> int: ...

    @property
    def row_count(self) -> int: ...

    def read_table(self) -> pa.Table: ...


class PartitionedSource(Protocol):
    """The part of `io.Source` that a scan uses."""

    @property
    def partitions(self) -> Sequence[Partition]: ...

    @property
    def row_count(self) -> int: ...

    def iter_tables(self) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class Executor:
    """Runs `job_count` tasks at a time on this machine, or on the Dask cluster at the address `scheduler`."""

    job_count: int
    scheduler: str | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Create the executor for --jobs and --scheduler; by default, with one job for each usable CPU."""
        return cls(settings.jobs or get_cpu_count(), settings.scheduler)

    def run_tasks[T](
        self, tasks: Sequence[Task[T]], label: str, kind: TaskKind = TaskKind.HOLDS_GIL
    ) -> list[T]:
        """Run each task with BLAS and OpenMP on one thread, and return the results in order.

        Args:
            tasks: Functions without arguments. Their side effects may be lost, and a call of
                `run_tasks` inside one runs serially. Import native libraries before the call:
                one that a task loads first escapes the thread limit for that task.
            label: The text of the progress display.
            kind: Decides between threads, processes and the cluster.
        """
        results = []
        with track_step(label, len(tasks)) as advance, closing(self._iter_results(tasks, kind)) as iterator:
            for result in iterator:
                results.append(result)
                advance(1)
        return results

    def scan_source[T](
        self, source: PartitionedSource, function: Callable[[pa.Table, int], T], label: str
    ) -> Iterator[T]:
        """Yield `function(table, start_index)` for each partition of `source`, in order.

        `start_index` is the index of the partition's first row, and `label` the progress display's text.
        """
        partitions = source.partitions
        if self.scheduler and not is_inside_task.get():
            tasks = (partial(_apply_to_partition, function, partition) for partition in partitions)
            results = cluster.stream_tasks(self.scheduler, tasks)
        else:
            results = (
                run_single_threaded(partial(function, table, partition.start_index))
                for partition, table in zip(partitions, source.iter_tables(), strict=True)
            )
        with track_step(label, source.row_count) as advance, closing(results):
            for partition, result in zip(partitions, results, strict=True):
                yield result
                advance(partition.row_count)

    def _iter_results[T](self, tasks: Sequence[Task[T]], kind: TaskKind) -> Generator[T]:
        worker_count = min(self.job_count, len(tasks))
        if is_inside_task.get() or not tasks:
            yield from map(run_single_threaded, tasks)
        elif self.scheduler and kind is not TaskKind.BRIEF:
            yield from cluster.run_tasks(self.scheduler, tasks)
        elif worker_count == 1:
            yield from map(run_single_threaded, tasks)
        elif kind is TaskKind.HOLDS_GIL and processes.can_fork():
            yield from processes.run_in_processes(tasks, worker_count)
        else:
            yield from run_in_threads(tasks, worker_count)


def _apply_to_partition[T](function: Callable[[pa.Table, int], T], partition: Partition) -> T:
    return function(partition.read_table(), partition.start_index)
