"""Tests of the lifecycle that the jobs share."""

import errno
import logging
from pathlib import Path

import pandas as pd
import pytest

from pyfijimorph.core.errors import BatchError, InputError
from pyfijimorph.core.notices import add_notice, collect_notices
from pyfijimorph.jobs.lifecycle import LOG_FILE_NAME, JobOutput, execute_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.store.run_record import RunRecord

logger = logging.getLogger("pyfijimorph.test")


def execute_test_job(output, message, error=None, fingerprint=None):
    """Execute a job that logs `message`, and then raises `error` or writes it everywhere."""

    def render_report(_tables, record):
        return {"report.html": " ".join(record.notices)}

    def compute(_directory):
        logger.debug(message)
        if error:
            raise error
        add_notice(message)
        tables = {"values": pd.DataFrame({"message": [message]})}
        return JobOutput(RunRecord.from_inputs("test"), tables, render_report)

    with collect_notices():
        return execute_job(output, "test", [], compute, fingerprint)


def read_files(directory):
    """Return the content of every file below `directory`, except the lock file."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != "lock")
    return {path: path.read_bytes() for path in paths}


def test_execute_job_writes_tables_report_record_and_log(tmp_path):
    result = execute_test_job(tmp_path, "first")
    assert list(result.table("values")["message"]) == ["first"]
    assert result.notices == ["first"]
    assert result.report.read_text() == "first"
    assert "DEBUG pyfijimorph.test: first" in (tmp_path / LOG_FILE_NAME).read_text()


def test_execute_job_replaces_previous_log(tmp_path):
    execute_test_job(tmp_path, "first")
    result = execute_test_job(tmp_path, "second")
    log = (tmp_path / LOG_FILE_NAME).read_text()
    assert "test: second" in log
    assert "test: first" not in log
    assert result.notices == ["second"]


def test_up_to_date_job_changes_no_file(tmp_path):
    execute_test_job(tmp_path, "first", fingerprint="a")
    files = read_files(tmp_path)
    assert execute_test_job(tmp_path, "second", fingerprint="a").notices == ["first"]
    assert read_files(tmp_path) == files
    assert execute_test_job(tmp_path, "third", fingerprint="b").notices == ["third"]


def test_deleted_log_does_not_invalidate_results(tmp_path):
    execute_test_job(tmp_path, "first", fingerprint="a")
    (tmp_path / LOG_FILE_NAME).unlink()
    assert execute_test_job(tmp_path, "second", fingerprint="a").notices == ["first"]


def test_rejected_job_creates_no_directory(tmp_path):
    with pytest.raises(InputError, match="invalid"):
        execute_test_job(tmp_path / "parent" / "output", "first", InputError("invalid"))
    assert list(tmp_path.iterdir()) == []


def test_rejected_job_keeps_previous_results_and_log(tmp_path):
    execute_test_job(tmp_path, "first")
    files = read_files(tmp_path)
    with pytest.raises(InputError, match="invalid"):
        execute_test_job(tmp_path, "second", InputError("invalid"))
    assert read_files(tmp_path) == files


def test_crashed_job_leaves_log_with_traceback_and_previous_results(tmp_path):
    execute_test_job(tmp_path, "first")
    with pytest.raises(ZeroDivisionError):
        execute_test_job(tmp_path, "second", ZeroDivisionError("in compute"))
    log = (tmp_path / LOG_FILE_NAME).read_text()
    assert "test: second" in log
    assert "ZeroDivisionError: in compute" in log
    assert Result(tmp_path).notices == ["first"]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "Disk full")])
def test_failure_at_any_rename_keeps_previous_results(tmp_path, monkeypatch, error):
    execute_test_job(tmp_path, "first", fingerprint="a")
    replace = Path.replace
    remaining_count = 0

    def replace_or_fail(source, target):
        nonlocal remaining_count
        remaining_count -= source.name != LOG_FILE_NAME
        if remaining_count == 0:
            remaining_count = -1
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    for failing_index in range(1, 13):  # 4 files are staged, 4 moved away, and 4 moved in
        remaining_count = failing_index
        with pytest.raises(type(error)):
            execute_test_job(tmp_path, "second")
        assert execute_test_job(tmp_path, "third", fingerprint="a").notices == ["first"]
    assert execute_test_job(tmp_path, "second").notices == ["second"]


def test_job_keeps_log_if_every_task_fails(tmp_path):
    with pytest.raises(InputError, match=rf"a.png: corrupt\. See .*{LOG_FILE_NAME}"):
        execute_test_job(tmp_path / "output", "details", BatchError("a.png: corrupt."))
    assert "test: details" in (tmp_path / "output" / LOG_FILE_NAME).read_text()
    assert execute_test_job(tmp_path / "output", "second").notices == ["second"]
