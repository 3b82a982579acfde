"""Timeouts, crashes and output of worker processes."""

import os
import time

import pytest

from pyfijimorph.core.errors import StepError
from pyfijimorph.core.worker import Worker


@pytest.fixture
def worker():
    worker = Worker("The worker")
    yield worker
    worker.close()


def test_worker_restarts_after_timeout(worker):
    first_pid = worker.call(os.getpid)
    with pytest.raises(StepError, match=r"took over 0\.2 s"):
        worker.call_with_timeout(0.2, time.sleep, 60)
    assert worker.call(os.getpid) not in (first_pid, os.getpid())


def test_worker_raises_and_restarts_after_crash(worker):
    with pytest.raises(StepError, match="died"):
        worker.call(os._exit, 1)
    assert worker.call(abs, -2) == 2


def test_worker_suppresses_stdout_and_stderr(worker, capfd):
    assert [worker.call(os.write, stream, b"message") for stream in (1, 2)] == [7, 7]
    assert capfd.readouterr() == ("", "")
