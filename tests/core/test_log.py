"""Log destinations, and the forwarding of workers' records and output to them."""

import logging
import os

import pytest

from pyfijimorph.bridge.imagej import IMAGEJ
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.errors import StepError
from pyfijimorph.core.log import PACKAGE_LOGGER, log_to_file, log_to_stderr
from pyfijimorph.core.worker import Worker

logger = logging.getLogger("pyfijimorph.example")


@pytest.fixture
def worker():
    worker = Worker("Outer")
    yield worker
    worker.close()


def write_diagnostics(text):
    logger.warning("record %s", text)
    print(f"stdout {text}", end="")
    os.write(2, f"stderr {text}".encode() + b"\xff")


def print_from_java(text):
    get_java_class("java.lang.System").err.println(text)


def call_nested_jvm(text):
    IMAGEJ.call(print_from_java, text)


def exit_with_message():
    os.write(2, b"fatal error")
    os._exit(3)


def test_log_to_file_keeps_records_from_before_the_file_is_opened(tmp_path):
    path = tmp_path / "output" / "job.log"
    with log_to_file() as log_file:
        logger.debug("early")
        assert not path.parent.exists()
        log_file.open(path)
        logger.debug("late")
    logger.error("after exit")
    assert [line.split()[-1] for line in path.read_text().splitlines()] == ["early", "late"]


def test_log_to_file_leaves_the_application_configuration_in_effect(tmp_path, caplog):
    configuration = (PACKAGE_LOGGER.level, PACKAGE_LOGGER.propagate, [*PACKAGE_LOGGER.handlers])
    with log_to_file(tmp_path / "outer.log"), log_to_file(tmp_path / "inner.log"):
        logger.debug("detail")
        logger.warning("problem")
    assert caplog.messages == ["problem"]
    assert configuration == (
        PACKAGE_LOGGER.level,
        PACKAGE_LOGGER.propagate,
        PACKAGE_LOGGER.handlers,
    )


def test_reused_worker_logs_to_the_current_file_and_not_the_terminal(worker, tmp_path, capfd):
    for name in ("first", "second"):
        with log_to_file(tmp_path / name):
            worker.call(write_diagnostics, name)
    for name, other_name in (("first", "second"), ("second", "first")):
        text = (tmp_path / name).read_text("utf-8")
        assert "WARNING pyfijimorph.example: [Outer, pid" in text
        assert all(f"{kind} {name}" in text for kind in ("record", "stdout", "stderr"))
        assert other_name not in text
    assert capfd.readouterr() == ("", "")


def test_java_stderr_of_a_nested_worker_reaches_the_file(worker, tmp_path, capfd):
    with log_to_file(tmp_path / "job.log"):
        worker.call(call_nested_jvm, "message from Java")
    last_line = (tmp_path / "job.log").read_text().splitlines()[-1]
    assert "[Outer, pid" in last_line and "[ImageJ, pid" in last_line
    assert last_line.endswith("message from Java")
    assert capfd.readouterr() == ("", "")


def test_output_of_a_crashed_worker_reaches_the_file(worker, tmp_path):
    with log_to_file(tmp_path / "job.log"), pytest.raises(StepError, match="died"):
        worker.call(exit_with_message)
    text = (tmp_path / "job.log").read_text()
    assert "fatal error" in text and "Exit status 3" in text


def test_output_larger_than_the_pipe_does_not_block_the_worker(worker, tmp_path):
    with log_to_file(tmp_path / "job.log"):
        worker.call(print, "sample line\n" * 20_000)
    assert (tmp_path / "job.log").read_text().count("sample line") == 20_000


def test_log_to_stderr_shows_worker_output(worker, capfd):
    with log_to_stderr():
        worker.call(write_diagnostics, "verbose")
    captured = capfd.readouterr()
    assert captured.out == "" and "stderr verbose" in captured.err


def test_debug_variable_shows_nested_worker_output_once(worker, capfd, monkeypatch):
    monkeypatch.setenv("PYFIJIMORPH_DEBUG", "1")
    worker.call(call_nested_jvm, "message from Java")
    assert capfd.readouterr().err.count("message from Java") == 1
