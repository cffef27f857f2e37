"""Memory and threads keep to the limits of the process's own cgroup, and of threadpoolctl."""

import math
import os

import pytest

from gaussbayes import _support as cgroup
from support import run_python

VERSION_2 = (
    "0::/slurm/job/step\n",
    {
        "slurm/memory.max": "9000",
        "slurm/job/memory.max": "4000",
        "slurm/job/step/memory.max": "max",
        "slurm/cpu.max": "150000 100000",
        "slurm/job/cpu.max": "max 100000",
        "other/memory.max": "1",
    },
)
VERSION_1 = (
    "4:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/job\n",
    {
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/job/memory.limit_in_bytes": "4000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/job/cpu.cfs_quota_us": "150000",
        "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    },
)
# A container sees its own group as the root, whatever the path says.
CONTAINER = ("0::/docker/abc\n", {"memory.max": "4000", "cpu.max": "150000 100000"})


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroup, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "_MOUNT", tmp_path)
    return tmp_path


@pytest.mark.parametrize(("membership", "files"), [VERSION_2, VERSION_1, CONTAINER])
def test_the_tightest_limit_of_the_group_and_its_parents(membership, files, mount):
    for name, text in {"membership": membership, **files}.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(text)
    assert (cgroup.memory_quota(), cgroup.cpu_quota()) == (4000, 1.5)


def test_without_cgroups_there_is_no_limit(mount):
    assert cgroup.memory_quota() == cgroup.cpu_quota() == math.inf


@pytest.mark.skipif(os.cpu_count() < 2, reason="one core is a limit of its own")
def test_a_pool_that_is_loaded_late_limits_every_thread():
    code = """
        import gaussbayes
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_limits

        unlimited = gaussbayes.info()["threads"]
        gaussbayes.GaussianBayesClassifier
        with threadpool_limits(1, "openmp"):
            print(gaussbayes.info()["threads"])
        with threadpool_limits(1):
            print(ThreadPoolExecutor(1).submit(gaussbayes.info).result()["threads"])
        print(gaussbayes.info()["threads"] == unlimited > 1)
        """
    # A Dask cluster of another test may have left any of these set to 1.
    sizes = {f"{library}_NUM_THREADS": "2" for library in ("OPENBLAS", "MKL", "OMP")}
    process = run_python(code, **sizes)
    assert process.stdout.split() == ["1", "1", "True"]
