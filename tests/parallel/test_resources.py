import os

import pytest

from reduce_cli.config import Settings
from reduce_cli.parallel import Executor, get_memory_limit, resources

MEGABYTE = 1_000_000


@pytest.fixture
def create_cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_PATH", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUP_MOUNT_PATH", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)

    def write_files(membership, contents):
        for name, content in {"membership": membership, **contents}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write_files


@pytest.mark.parametrize(
    ("membership", "contents"),
    [
        ("0::/", {"memory.max": 200 * MEGABYTE}),
        ("0::/pod/job", {"pod/memory.max": 200 * MEGABYTE, "pod/job/memory.max": "max"}),
        ("0::/pod/job", {"pod/memory.max": 900 * MEGABYTE, "pod/job/memory.high": 200 * MEGABYTE}),
        ("4:memory:/a/b\n0::/", {"memory/a/memory.limit_in_bytes": 200 * MEGABYTE}),
        ("4:memory:/docker/unmounted", {"memory/memory.limit_in_bytes": 200 * MEGABYTE}),
    ],
    ids=["v2", "v2_parent", "v2_high", "v1_parent", "v1_mounted_as_root"],
)
def test_default_memory_is_half_of_the_lowest_cgroup_limit(create_cgroups, membership, contents):
    create_cgroups(membership, contents)
    assert get_memory_limit(Settings()) == 100 * MEGABYTE
    assert get_memory_limit(Settings(memory=123)) == 123


@pytest.mark.parametrize(
    ("membership", "contents", "expected_job_count"),
    [
        ("0::/pod/job", {"pod/cpu.max": "250000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": 200_000, "cpu/cpu.cfs_period_us": 100_000}, 2),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, 16),
    ],
)
def test_default_job_count_respects_the_cpu_quota(create_cgroups, membership, contents, expected_job_count):
    create_cgroups(membership, contents)
    assert Executor.from_settings(Settings()).job_count == expected_job_count
    assert Executor.from_settings(Settings(jobs=5)).job_count == 5


def test_machine_without_cgroups_uses_its_own_resources(create_cgroups):
    assert get_memory_limit(Settings()) == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2
    assert resources.get_cpu_count() == 16
