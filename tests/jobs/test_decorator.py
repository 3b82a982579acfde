"""Tests of the public functions and commands that `define_job` creates."""

import inspect

import pytest

import pyfijimorph as pfm
from pyfijimorph.jobs.decorator import run_command
from pyfijimorph.options.jobs import JOB_OPTIONS


@pytest.mark.parametrize("name", JOB_OPTIONS)
def test_job_docstring_documents_parameters_returns_and_raises(name):
    job = getattr(pfm, name)
    lines = job.__doc__.splitlines()
    assert lines.index("Args:") < lines.index("Returns:") < lines.index("Raises:")
    for parameter in inspect.signature(job).parameters:
        assert f"\n    {parameter}: " in job.__doc__


def test_run_command_summarises_outputs_and_failures(images, tmp_path):
    (images / "benign" / "00.png").write_bytes(b"not an image")
    output = tmp_path / "output"
    arguments = {"images": images / "benign", "output": output, "recipe": "rats"}
    summary = run_command(pfm.run, arguments)
    assert list(summary.failures) == ["00.png"]
    assert summary.exit_status == 1
    assert summary.outputs == [
        f"Table: {output / 'features.csv'}, and features.arff for Weka",
        f"Report: {output / 'report.html'}",
    ]
