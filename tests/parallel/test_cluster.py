"""--scheduler, on a Dask cluster of separate processes on loopback."""

import os
import signal
import socket
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import reduce_cli
from reduce_cli.errors import InputError, ReduceError
from reduce_cli.io import open_source
from reduce_cli.parallel import Executor, TaskKind, cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    local_cluster = distributed.LocalCluster(n_workers=2, processes=True, **options)
    with local_cluster, distributed.Client(local_cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def executor(client):
    return Executor(1, client.scheduler.address)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    for index in range(4):
        a, b, noise = rng.standard_normal((3, 400))
        pd.DataFrame({"a": a, "b": b, "y": a + b + noise}).to_parquet(directory / f"{index}.parquet")
    return directory


def count_executed_tasks(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@contextmanager
def replace_worker_package(client, replacement):
    """Make `import reduce_cli` give `replacement` on the workers, or fail if it is None."""

    def replace_package(dask_worker):
        dask_worker.original_package = sys.modules.get("reduce_cli")
        sys.modules["reduce_cli"] = replacement

    def restore_package(dask_worker):
        del sys.modules["reduce_cli"]
        if dask_worker.original_package:
            sys.modules["reduce_cli"] = dask_worker.original_package

    client.run(replace_package)
    try:
        yield
    finally:
        client.run(restore_package)


def test_only_brief_tasks_stay_in_this_process(executor):
    assert executor.run_tasks([os.getpid], "Local", TaskKind.BRIEF) == [os.getpid()]
    assert os.getpid() not in executor.run_tasks([os.getpid] * 3, "Remote", TaskKind.RELEASES_GIL)


def test_scan_gives_the_local_results(executor, input_directory):
    def summarize_partition(table, start_index):
        return start_index, table["a"].to_numpy().sum()

    source = open_source(input_directory)
    expected = list(Executor(1).scan_source(source, summarize_partition, "Local"))
    assert list(executor.scan_source(source, summarize_partition, "Remote")) == expected


def test_task_error_keeps_its_type(executor):
    def raise_input_error():
        raise InputError("Invalid row.")

    with pytest.raises(InputError, match="Invalid row"):
        executor.run_tasks([raise_input_error], "Failing")


def test_worker_without_the_package_is_an_error(client, executor):
    with (
        replace_worker_package(client, None),
        pytest.raises(ReduceError, match="install reduce .* every worker"),
    ):
        executor.run_tasks([os.getpid], "Importing")


def test_worker_with_another_version_is_an_error(client, executor, input_directory):
    class OlderPackage:
        __version__ = "0.3.1"

    with (
        replace_worker_package(client, OlderPackage),
        pytest.raises(ReduceError, match=r"has reduce 0\.3\.1"),
    ):
        list(executor.scan_source(open_source(input_directory), max, "Importing"))


def test_reduction_gives_the_local_bytes(client, input_directory):
    settings = {"target": "y", "alpha": 0.3, "params": {"n_estimators": 5, "learning_rate": 0.5}}
    task_count = count_executed_tasks(client)
    remote = reduce_cli.reduce(input_directory, scheduler=client.scheduler.address, **settings)
    assert count_executed_tasks(client) > task_count
    assert remote.bytes == reduce_cli.reduce(input_directory, jobs=1, **settings).bytes


def test_tasks_of_a_killed_worker_are_retried(executor, tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once():
        if not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "retried"

    assert executor.run_tasks([str, kill_worker_once, str], "Retrying") == ["", "retried", ""]


def test_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        executor = Executor(1, f"tcp://127.0.0.1:{unlistening.getsockname()[1]}")
        with pytest.raises(ReduceError, match="No Dask scheduler answers"):
            executor.run_tasks([os.getpid], "Connecting")
