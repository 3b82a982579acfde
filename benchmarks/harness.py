"""Measure the time and peak memory of a call or a command."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    largest_mb: int  # the peak of the largest single process


def time_call(function: Callable[[], object], pid: int | None = None) -> Timing:
    """Time `function`, and sample the memory of process `pid` and its descendants."""
    finished = threading.Event()
    peak = 0

    def sample_memory() -> None:
        nonlocal peak
        while True:
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                peak = max(peak, *(p.memory_info().rss for p in [root, *root.children(True)]))
            if finished.wait(0.25):
                return

    sampler = threading.Thread(target=sample_memory)
    sampler.start()
    start = time.perf_counter()
    try:
        function()
        seconds = time.perf_counter() - start
    finally:
        finished.set()
        sampler.join()
    return Timing(round(seconds, 4), peak >> 20)


def time_command(*arguments: object, checkout: Path | None = None, **environment: str) -> Timing:
    """Time one command in a new process, with FIJI_HOME unset.

    `checkout` selects another copy of the package.
    """
    command_line = [sys.executable, "-m", "pyfijimorph", *map(str, arguments)]
    variables = {**os.environ, "FIJI_HOME": "", **environment}
    process = subprocess.Popen(command_line, stdout=subprocess.DEVNULL, env=variables, cwd=checkout)
    timing = time_call(process.wait, process.pid)
    if process.returncode:
        sys.exit(f"Command failed: {' '.join(command_line)}")
    return timing
