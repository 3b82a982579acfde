"""A cached result is reused only while the files that its step or macro read are unchanged."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.macros.runner import MacroRunner
from pyfijimorph.bridge.macros.text import quote_string
from pyfijimorph.core.dependencies import are_unchanged, collect_dependencies
from pyfijimorph.execute.versions import compute_software_hash
from pyfijimorph.recipes.code_hash import list_libraries
from pyfijimorph.recipes.models import BUNDLED_MODELS, load_model
from pyfijimorph.recipes.read_tracing import TRACEABLE_LIBRARIES, trace_file_reads
from tests.helpers import generate_discs, run_python, save_image

STEP_SCRIPT = """
import pathlib, pyfijimorph as pfm

@pfm.step("segment")
def bright(field: pfm.Field) -> None:
    with open("calls.txt", "a") as calls:
        calls.write("x")
    field.labels = field.image > int(pathlib.Path("level.txt").read_text())

recipe = pfm.Recipe(steps=[{"step": "bright"}, {"step": "count"}])
for level in ("100", "100", "250"):
    pathlib.Path("level.txt").write_text(level)
    print(pfm.run("a.png", "out", recipe=recipe, workers=1).features.Count[0])
"""


def overwrite_keeping_mtime(path, content):
    mtime = path.stat().st_mtime_ns
    path.write_bytes(content)
    os.utime(path, ns=(mtime, mtime))


@pytest.fixture(scope="module")
def runner():
    with MacroRunner() as runner:
        yield runner


@pytest.mark.parametrize(
    "read",
    [
        lambda path: np.loadtxt(path / "a.txt"),
        lambda path: (path / "b.txt").exists(),
        lambda path: list(path.glob("*.txt")),
        lambda _: subprocess.run([sys.executable, "-S", "-c", ""]),
    ],
)
def test_trace_file_reads_detects_each_kind_of_input(tmp_path, read):
    (tmp_path / "a.txt").write_text("1")
    with collect_dependencies() as earlier, trace_file_reads(is_traceable=True):
        pass
    with collect_dependencies() as dependencies, trace_file_reads(is_traceable=True):
        read(tmp_path)
    overwrite_keeping_mtime(tmp_path / "a.txt", b"2")
    (tmp_path / "b.txt").touch()
    assert not are_unchanged(dict(dependencies.items() - earlier.items()))


def test_user_step_runs_again_only_after_its_file_changes(tmp_path):
    save_image(tmp_path / "a.png", generate_discs()[0])
    assert list(map(float, run_python(STEP_SCRIPT, cwd=tmp_path).split())) == [3, 3, 0]
    assert (tmp_path / "calls.txt").read_text() == "xx"


def test_step_with_native_reader_is_not_traceable():
    def run_network(_field):
        import onnxruntime

        onnxruntime.InferenceSession("network.onnx")

    assert list_libraries(run_network) - TRACEABLE_LIBRARIES == {"onnxruntime"}
    assert list_libraries(lambda _: np.load(Path("a.npy"))) <= TRACEABLE_LIBRARIES


@pytest.mark.parametrize(
    ("code", "changed_file"),
    [
        ('runMacro(d + "helper" + ".ijm");', "helper.ijm"),
        ('print(File.openAsString(d + "helper.ijm"));', "helper.ijm"),
        ('print(File.exists(d + "new.txt"));', "new.txt"),
        ("names = getFileList(d);", "new.txt"),
        ('open(d + "flat.png");', "flat.png"),
    ],
)
def test_macro_depends_on_file_at_computed_path(runner, tmp_path, code, changed_file):
    (tmp_path / "helper.ijm").write_text("x = 1;")
    save_image(tmp_path / "flat.png", generate_discs()[0])
    with collect_dependencies() as dependencies:
        code = f"d = {quote_string(str(tmp_path) + os.sep)}; {code}"
        runner.run_on_array(generate_discs()[0], code, "", {}, 60)
    (tmp_path / "helper.ijm").touch()
    assert are_unchanged(dependencies)
    (tmp_path / changed_file).write_text("x = 2;")
    assert not are_unchanged(dependencies)


def test_macro_job_runs_again_after_its_helper_changes(tmp_path):
    image_path = save_image(tmp_path / "images" / "a.png", generate_discs()[0])
    directory = quote_string(str(tmp_path))
    (tmp_path / "main.ijm").write_text(f'runMacro({directory} + "/helper.ijm");')
    report_times = []
    for value in (1, 1, 2):
        (tmp_path / "helper.ijm").write_text(f'setResult("level", 0, {value});')
        result = pfm.macro(tmp_path / "main.ijm", image_path, tmp_path / "out", fiji=False)
        assert list(result.Results["level"]) == [value]
        report_times.append(result.report.stat().st_mtime_ns)
    assert report_times[0] == report_times[1]


@pytest.mark.parametrize("name", ["plugins/Lab/Count_.class", "jars/lab.jar", "macros/Library.txt"])
def test_software_hash_covers_code_in_fiji(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True)
    path.write_bytes(b"old")
    previous_hash = compute_software_hash(str(tmp_path))
    overwrite_keeping_mtime(path, b"new code")
    assert compute_software_hash(str(tmp_path)) != previous_hash


def test_load_model_reads_file_that_was_replaced_with_same_mtime(tmp_path):
    path = tmp_path / "network.npz"
    path.write_bytes(BUNDLED_MODELS["network"].read_bytes())
    assert load_model("network", path) is load_model("network", path)
    overwrite_keeping_mtime(path, bytes(path.stat().st_size))
    with pytest.raises(pfm.PyfijimorphError, match=r"network\.npz"):
        load_model("network", path)
