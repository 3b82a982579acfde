"""Reuse of workers between the jobs of one process, and what a job imports and displays."""

import io
import os
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import psutil
import pytest

import pyfijimorph as pfm
from pyfijimorph.execute.worker_cache import shut_down_idle_workers
from tests.helpers import QUICK_OPTIONS, generate_discs, run_python, save_image


def get_child_pids():
    return {process.pid for process in psutil.Process().children()}


def test_second_job_reuses_workers_and_rereads_file(tmp_path):
    object_counts = []
    child_pids = []
    for index, pixels in enumerate((generate_discs()[0], np.tile(generate_discs()[0], 2))):
        path = save_image(tmp_path / "a.png", ~pixels)
        result = pfm.run(path, tmp_path / str(index), recipe="rats")
        object_counts.append(result.features["Count"][0])
        child_pids.append(get_child_pids())
    assert object_counts == [3, 6]
    assert child_pids[0] == child_pids[1]
    shut_down_idle_workers()
    assert get_child_pids() < child_pids[0]


def test_user_step_sees_current_environment_and_its_worker_is_not_reused(tmp_path, monkeypatch):
    @pfm.step("measure")
    def read_environment(field):
        field.features["file"] = int(Path("number.txt").read_text())
        field.features["variable"] = int(os.environ["NUMBER"])
        field.features["process"] = os.getpid()

    pfm.run([generate_discs()[0]], tmp_path / "first", recipe="rats")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBER", "5")
    (tmp_path / "number.txt").write_text("4")
    recipe = pfm.Recipe(steps=[{"step": "otsu"}, {"step": "read_environment"}])
    row = pfm.run([generate_discs()[0]], "out", recipe=recipe).features.iloc[0]
    assert row["file"] == 4
    assert row["variable"] == 5
    assert row["process"] not in get_child_pids()


def test_single_image_run_imports_no_heavy_library_in_main_process(study, tmp_path):
    call = f"pfm.run({str(study / 'images' / 'benign' / '00.png')!r}, {str(tmp_path)!r})"
    modules = run_python(f"import sys, pyfijimorph as pfm; {call}; print(*sys.modules)").split()
    assert "pandas" in modules
    assert not {"matplotlib", "numba", "sklearn"} & set(modules)


@pytest.mark.parametrize("progress", [True, False])
def test_progress_bars_are_shown_only_if_requested(study, tmp_path, monkeypatch, progress):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with redirect_stderr(io.StringIO()) as stderr:
        pfm.train(study / "images", tmp_path, progress=progress, **QUICK_OPTIONS)
    for label in ("Measuring", "Validating", "Ranking", "Training", "Writing the tables"):
        assert (label in stderr.getvalue()) == progress
