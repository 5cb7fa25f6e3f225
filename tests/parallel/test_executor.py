import os
import signal
import sys
import threading
from contextlib import contextmanager
from functools import partial

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from reduce_cli.errors import InputError, ReduceError
from reduce_cli.io import Source
from reduce_cli.io.spool import MemoryChunk
from reduce_cli.parallel import Executor, TaskKind
from reduce_cli.progress import current_listener

for_each_kind = pytest.mark.parametrize("kind", TaskKind)
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def get_thread_limits():
    return {library["num_threads"] for library in threadpool_info()}


def raise_input_error():
    raise InputError("Invalid row.")


@for_each_kind
@pytest.mark.parametrize("job_count", [1, 3])
def test_results_are_in_task_order(job_count, kind):
    tasks = [partial(pow, index, 2) for index in range(7)]
    assert Executor(job_count).run_tasks(tasks, "Squaring", kind) == [index**2 for index in range(7)]
    assert Executor(job_count).run_tasks([], "Nothing", kind) == []


@for_each_kind
def test_each_task_has_one_native_thread_and_the_limit_is_restored(kind):
    with threadpool_limits(2):
        limits_before = get_thread_limits()
        assert Executor(2).run_tasks([get_thread_limits] * 4, "Counting", kind) == [{1}] * 4
        assert get_thread_limits() == limits_before != {1}


@for_each_kind
def test_task_error_keeps_its_type(kind):
    with pytest.raises(InputError, match="Invalid row"):
        Executor(2).run_tasks([int, raise_input_error, int], "Failing", kind)


@requires_fork
def test_forked_tasks_are_inherited_without_pickling():
    lock = threading.Lock()
    results = Executor(2).run_tasks([lambda: (lock.locked(), os.getpid())] * 2, "Forking")
    assert all(not is_locked and pid != os.getpid() for is_locked, pid in results)


def test_nested_tasks_run_in_their_parent_task():
    def count_processes():
        return len({os.getpid(), *Executor(2).run_tasks([os.getpid] * 2, "Inner")})

    assert Executor(2).run_tasks([count_processes] * 2, "Outer") == [1, 1]


@requires_fork
def test_killed_worker_is_reported():
    with pytest.raises(ReduceError, match="worker was killed"):
        Executor(2).run_tasks([lambda: os.kill(os.getpid(), signal.SIGKILL)] * 2, "Dying")


@requires_fork
def test_forked_tasks_use_openmp_after_the_parent_has():
    features = np.random.default_rng(0).normal(size=(200, 4))

    def fit_model():
        signal.alarm(60)  # a deadlock kills the worker, and so fails the test
        try:
            model = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=2, verbose=-1)
            return model.fit(features, features[:, 0])
        finally:
            signal.alarm(0)

    expected = fit_model().booster_.predict(features)
    for model in Executor(2).run_tasks([fit_model] * 2, "Fitting"):
        np.testing.assert_allclose(model.booster_.predict(features), expected)


def test_scan_passes_start_indices_and_reports_progress():
    table, advances = pa.table({"a": range(5)}), []
    source = Source.from_chunks(table.schema, map(MemoryChunk, (table[:2], table[2:])))

    @contextmanager
    def record_progress(label, total):
        yield lambda row_count: advances.append((label, row_count, total))

    with current_listener.set(record_progress):
        results = list(Executor(2).scan_source(source, lambda rows, start: (start, len(rows)), "Scanning"))
    assert results == [(0, 2), (2, 3)]
    assert advances == [("Scanning", 2, 5), ("Scanning", 3, 5)]
