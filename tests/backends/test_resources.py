"""Memory and CPU limits, read from simulated cgroup trees."""

import math
import os

import pytest

import sparse_bellman as sb
from sparse_bellman.backends import cgroups, resources
from sparse_bellman.backends.cpu import threads

UNLIMITED_V1 = "9223372036854771712"


@pytest.fixture
def create_tree(tmp_path, monkeypatch):
    """Return a function that simulates /proc/self and the cgroup mounts, on 64 CPUs."""

    def write_tree(membership, mounts, files):
        mountinfo = "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + "".join(
            f"30 22 0:26 {root} {tmp_path / name} rw shared:4 - {filesystem}\n"
            for root, name, filesystem in mounts
        )
        for name, text in (files | {"cgroup": membership, "mountinfo": mountinfo}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.rstrip("\n") + "\n")

    def clear_caches():
        resources.get_memory_limit.cache_clear()
        resources._get_cpu_quota.cache_clear()

    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "_chosen_count", None)
    monkeypatch.delenv("SPARSE_BELLMAN_THREADS", raising=False)
    clear_caches()
    yield write_tree
    clear_caches()


def test_version_2_takes_the_minimum_over_ancestors_but_not_siblings(create_tree):
    files = {
        "v2/slurm/memory.max": "900000000",
        "v2/slurm/cpu.max": "250000 100000",
        "v2/slurm/job/memory.max": "500000000",
        "v2/slurm/job/cpu.max": "800000 100000",
        "v2/slurm/job/step/memory.max": "max",
        "v2/slurm/job/step/cpu.max": "max 100000",
        "v2/slurm/other/memory.max": "1000",
    }
    create_tree("0::/slurm/job/step", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert (cgroups.read_memory_limit(), sb.get_threads()) == (5e8, 3)


def test_version_1_follows_each_controller_in_a_hybrid_hierarchy(create_tree):
    mounts = [
        ("/", "memory", "cgroup cgroup rw,memory"),
        ("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct"),
        ("/", "unified", "cgroup2 cgroup2 rw"),
    ]
    files = {
        "memory/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/job/memory.limit_in_bytes": "700000000",
        "memory/job/task/memory.limit_in_bytes": UNLIMITED_V1,
        "memory/service/memory.limit_in_bytes": "1000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/service/cpu.cfs_quota_us": "20000",
        "cpu,cpuacct/service/cpu.cfs_period_us": "50000",
    }
    create_tree("5:cpuset:/\n4:memory:/job/task\n3:cpu,cpuacct:/service\n0::/", mounts, files)
    assert (cgroups.read_memory_limit(), sb.get_threads()) == (7e8, 1)


def test_a_container_mounts_its_own_cgroup_as_the_root(create_tree):
    mounts = [("/docker/a1", "memory", "cgroup cgroup ro,memory")]
    create_tree("4:memory:/docker/a1", mounts, {"memory/memory.limit_in_bytes": "300000000"})
    resources.require_memory(3e8, "the matrix")
    with pytest.raises(sb.ModelError, match=r"the matrix needs about 0\.4 GB.* 0\.3 GB; shrink"):
        resources.require_memory(4e8, "the matrix", "shrink it")


def test_without_cgroups_only_the_process_cpu_count_applies(create_tree):
    assert (cgroups.read_memory_limit(), sb.get_threads()) == (math.inf, 64)


def test_a_quota_does_not_raise_the_cpu_count(create_tree):
    create_tree("0::/", [("/", "v2", "cgroup2 none rw")], {"v2/cpu.max": "9900000 100000"})
    assert sb.get_threads() == 64
