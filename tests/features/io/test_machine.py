"""Limits are read from made-up cgroup trees, laid out as the kernel's documentation has them."""

import os
import subprocess
import sys

import pytest

from mgmi.etl.engines.memory import memory_limit
from mgmi.features.io import machine
from mgmi.features.io.database import connect

GB = 10**9
TREES = {
    "a container": ("0::/", {"cpu.max": "250000 100000", "memory.max": GB}),
    "a job under a limited parent": (
        "0::/jobs/7/step",
        {
            "jobs/cpu.max": "3000 1000",
            "jobs/memory.max": 2 * GB,
            "jobs/7/cpu.max": "800000 100000",
            "jobs/7/memory.max": GB,
            "jobs/7/step/cpu.max": "max 100000",
            "jobs/7/step/memory.max": "max",
        },
    ),
    "version 1, whose path is the host's": (
        "4:cpu,cpuacct:/docker/abc\n3:memory:/job\n2:cpuset:/other\n0::/",
        {
            "cpu/cpu.cfs_quota_us": 300000,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/docker/cpu.cfs_quota_us": -1,
            "cpu/docker/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/job/memory.limit_in_bytes": GB,
        },
    ),
}


@pytest.fixture(autouse=True)
def large_host(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)


@pytest.mark.parametrize("tree", TREES)
def test_the_tightest_limit_holds(tree, tmp_path):
    membership, files = TREES[tree]
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.usable_cpus(), machine.usable_memory(), memory_limit(None)) == (3, GB, GB // 2)
    assert connect().sql("SELECT current_setting('threads')").fetchall() == [(3,)]


def test_with_no_cgroups_it_is_the_whole_machine():
    assert machine.usable_cpus() == 64
    assert machine.usable_memory() == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def test_a_kernel_runs_with_no_writable_folder(tmp_path):
    """A file in the place of each folder stops root too."""
    (tmp_path / "__pycache__").touch()
    (script := tmp_path / "script.py").write_text(
        "from mgmi.features.kernels import njit\n"
        "@njit(cache=True)\ndef double(x): return 2 * x\nprint(double(21))"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(script))
    assert subprocess.check_output([sys.executable, script], env=os.environ | homes) == b"42\n"
