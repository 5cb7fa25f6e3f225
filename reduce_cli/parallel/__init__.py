"""Parallel execution on this machine or a Dask cluster, and the machine's resource limits."""

from reduce_cli.parallel.resources import LIBRARY_BYTES, get_cpu_count, get_memory_limit
lazy from reduce_cli.parallel.executor import Executor, TaskKind

__all__ = ["LIBRARY_BYTES", "Executor", "TaskKind", "get_cpu_count", "get_memory_limit"]
