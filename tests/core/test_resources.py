"""CPU and memory limits from cgroups."""

import pytest

from pyfijimorph.core import resources
from pyfijimorph.execute.pool import choose_worker_count
from pyfijimorph.options.groups import WorkerOptions

GB = 2**30
CGROUP_V2 = "0::/slurm/job"
CGROUP_V1 = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc"


@pytest.fixture
def set_cgroup_limits(tmp_path, monkeypatch):
    """Simulate 64 cores, and return a function that writes the cgroup files."""

    def write_files(membership, files):
        for name, text in {"self": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", tmp_path / "self")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    return write_files


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (CGROUP_V2, {"slurm/job/cpu.max": "max 100000"}, 64),
        (CGROUP_V2, {"slurm/job/cpu.max": "800000 100000", "slurm/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (CGROUP_V1, {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
        (CGROUP_V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64),
    ],
)
def test_count_usable_cores_respects_cgroup_quota(set_cgroup_limits, membership, files, cores):
    set_cgroup_limits(membership, files)
    assert resources.count_usable_cores() == cores


@pytest.mark.parametrize(
    ("membership", "name"),
    [(CGROUP_V2, "slurm/memory.max"), (CGROUP_V1, "memory/memory.limit_in_bytes")],
)
def test_worker_count_respects_cgroup_memory_limit(set_cgroup_limits, membership, name):
    set_cgroup_limits(membership, {name: 2 * GB})
    assert choose_worker_count(None, WorkerOptions(), task_count=100) == 1
    assert choose_worker_count(None, WorkerOptions(workers=5), task_count=100) == 5
