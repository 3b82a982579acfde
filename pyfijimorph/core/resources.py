"""The cores and memory available to a job, within a container's or a scheduler's limits."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
THREADS_VARIABLE = "OMP_NUM_THREADS"


def count_usable_cores() -> int:
    """Return the number of cores that the CPU affinity and the cgroup quotas allow."""
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [
        *_read_cgroup_limits("", "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([core_count, *(math.ceil(quota / period) for quota, period in quotas)])


def get_usable_memory() -> int:
    """Return the bytes of memory available for additional processes."""
    import psutil

    limits = [
        *_read_cgroup_limits("", "memory.max"),
        *_read_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    used_bytes = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used_bytes for (limit,) in limits)])


def get_thread_count() -> int:
    """Return this process's thread limit. A worker receives its limit with each task."""
    value = os.environ.get(THREADS_VARIABLE, "").partition(",")[0]
    return int(value) if value.isdecimal() and int(value) else count_usable_cores()


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in `file_names` for each enclosing Linux cgroup that sets a limit.

    cgroup v1 has one hierarchy per `controller`. cgroup v2 has a single one, named "".
    """
    lines = (
        _CGROUP_MEMBERSHIP_FILE.read_text("utf-8").splitlines()
        if _CGROUP_MEMBERSHIP_FILE.exists()
        else []
    )
    for _, controllers, group_path in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            leaf_group = Path(group_path.lstrip("/"))
            for group in (leaf_group, *leaf_group.parents):  # a container sees only the root
                with suppress(OSError, ValueError):  # "max" and -1 mean unlimited
                    files = (_CGROUP_ROOT / controller / group / name for name in file_names)
                    numbers = [int(word) for file in files for word in file.read_bytes().split()]
                    if min(numbers) > 0:
                        yield numbers
