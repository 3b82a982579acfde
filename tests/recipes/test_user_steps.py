"""Steps that users define in a script, a notebook or an installed plugin."""

import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from jupyter_client.manager import start_new_kernel

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from tests.helpers import generate_discs, run_cli, save_image

STEP_CODE = """
import skimage
import pyfijimorph as pfm
from sklearn.linear_model import LogisticRegression

@pfm.step("segment")
def bright(field: pfm.Field, *, level: int = 100) -> None:
    field.labels = skimage.measure.label(field.image > level)
"""
EDITED_STEP_CODE = STEP_CODE.replace("> level", "< level")
JOB_CODE = """
recipe = pfm.Recipe(steps=[{"step": "bright"}, {"step": "analyze_particles"}])
table = pfm.run("images", "out", recipe=recipe, classifiers="none").features
classifiers = [LogisticRegression(), pfm.WekaClassifier("SMO")]
pfm.evaluate(table, "evaluated", classifiers=classifiers, folds=3)
"""
# Successive versions of the step, with the expected object count and number of cache entries.
VERSIONS = [(STEP_CODE, 3, 6), (f"\n# a comment\n{STEP_CODE}", 3, 6), (EDITED_STEP_CODE, 1, 12)]


@pytest.fixture
def project(tmp_path):
    """A working directory with six labelled images."""
    for seed in range(6):
        class_name = ("benign", "malignant")[seed % 2]
        save_image(
            tmp_path / "images" / class_name / f"{seed}.png",
            generate_discs(seed, high=150 + 9 * seed)[0],
        )
    return tmp_path


def read_object_counts(project):
    return set(pfm.Result(project / "out").features["Count"])


def count_cache_entries(project):
    return len(list(project.glob("out/.pyfijimorph/cache/*.zip")))


@pytest.mark.slow
def test_script_step_is_cached_until_its_code_changes(project):
    for code, object_count, entry_count in VERSIONS:
        (project / "job.py").write_text(code + JOB_CODE)
        subprocess.run([sys.executable, "job.py"], cwd=project, check=True)
        assert read_object_counts(project) == {object_count}
        assert count_cache_entries(project) == entry_count
    classifiers = pfm.Result(project / "evaluated").metrics["classifier"]
    assert set(classifiers) == {"LogisticRegression()", "SMO"}


@pytest.mark.slow
def test_notebook_step_is_cached_until_its_code_changes(project):
    manager, kernel = start_new_kernel(cwd=project)
    try:
        for code, object_count, entry_count in VERSIONS:
            for cell in (code, JOB_CODE):
                reply = kernel.execute_interactive(cell, timeout=300)["content"]
                assert reply["status"] == "ok", reply
            assert read_object_counts(project) == {object_count}
            assert count_cache_entries(project) == entry_count
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.slow
def test_classifier_names_plugin_step_without_storing_its_code(project):
    site = project / "site"
    dist_info = site / "lab_steps-1.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: lab-steps\nVersion: 1")
    (dist_info / "entry_points.txt").write_text("[pyfijimorph.steps]\nlab = lab_steps")
    (site / "lab_steps.py").write_text(STEP_CODE)
    recipe = '[[steps]]\nstep = "bright"\n[[steps]]\nstep = "analyze_particles"'
    (project / "r.toml").write_text(recipe)
    with_plugin = {"cwd": project, "env": {**os.environ, "PYTHONPATH": str(site)}}

    flags = "--recipe r.toml --set bright.level=90 --classifier OneR --folds 3".split()
    assert run_cli("train", "images", "-o", "out", *flags, **with_plugin).returncode == 0
    assert read_object_counts(project) == {3}
    with zipfile.ZipFile(project / "out" / "classifier.pfm") as archive:
        assert not any(b"skimage" in archive.read(name) for name in archive.namelist())

    predict = "predict out images -o new".split()
    assert "needs the step 'bright'" in run_cli(*predict, cwd=project).stderr
    process = run_cli(*predict, **with_plugin)
    assert process.returncode == 0
    assert "has changed" not in process.stderr
    (site / "lab_steps.py").write_text(EDITED_STEP_CODE)
    assert (
        "bright, or a library that it uses, has changed" in run_cli(*predict, **with_plugin).stderr
    )


def test_step_error_reports_step_name_and_line(project):
    @pfm.step("measure")
    def faulty(field, *, name="Mean", footprint=np.ones(3)):  # noqa: B008
        field.features["mean"] = field.objects[name].mean()

    recipe = pfm.Recipe(steps=[{"step": "otsu"}, {"step": "faulty"}])
    line = faulty.__code__.co_firstlineno + 2
    with pytest.raises(InputError, match=f"In step faulty, line {line}: KeyError: 'Mean'"):
        pfm.run(project / "images", project / "out", recipe=recipe)


def test_step_rejects_name_of_builtin_step():
    def watershed(field): ...

    with pytest.raises(InputError, match="'watershed' is reserved"):
        pfm.step("refine")(watershed)
