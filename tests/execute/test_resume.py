"""Rerunning into an output directory: what is replaced, kept and recovered after interruption."""

import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.store.output_directory import OutputDirectory
from tests.execute.helpers import read_result_files
from tests.helpers import QUICK_OPTIONS, build_command_line, run_cli

pytestmark = pytest.mark.slow
FLAGS = ("--recipe", "rats", "--classifier", "NaiveBayes", "--folds", "3")


def read_all_files(directory):
    """Return the content of every file in `directory`, except for the cache."""
    paths = (path for path in directory.rglob("*") if path.is_file() and "cache" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def start_run(images, output_directory, pattern, file_count):
    """Start `run`; return its process and descendants once `file_count` files match `pattern`."""
    # A shell's background jobs ignore SIGINT, and their children inherit that.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(
        build_command_line("run", images, "-o", output_directory, *FLAGS),
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        preexec_fn=None if sys.platform == "win32" else restore_sigint,
    )
    state_directory = output_directory / ".pyfijimorph"
    while len(list(state_directory.glob(pattern))) < file_count and process.poll() is None:
        time.sleep(0.005)
    return process, psutil.Process(process.pid).children(recursive=True)


@pytest.fixture(scope="module")
def expected_files(study, tmp_path_factory):
    """The result files of an uninterrupted run."""
    output_directory = tmp_path_factory.mktemp("uninterrupted")
    assert run_cli("run", study / "images", "-o", output_directory, *FLAGS).returncode == 0
    return read_result_files(output_directory)


def test_rerun_removes_stale_results_and_keeps_user_files(images, tmp_path):
    output_directory = tmp_path / "out"
    pfm.run(images, output_directory, **QUICK_OPTIONS)
    (output_directory / "notes.txt").write_text("mine")
    (output_directory / "ranking.csv").write_text("edited")
    result = pfm.run(images / "benign", output_directory, **QUICK_OPTIONS)
    assert result.tables == ["features", "images", "particles"]
    label_names = sorted(path.name for path in (output_directory / "labels").iterdir())
    assert label_names[:2] == ["00.tif", "02.tif"]
    assert (output_directory / "notes.txt").read_text() == "mine"
    edited_paths = output_directory.glob("edited-*/ranking.csv")
    assert [path.read_text() for path in edited_paths] == ["edited"]


def test_rejected_job_changes_nothing_and_no_job_deletes_classifier(images, tmp_path):
    output_directory = tmp_path / "out"
    pfm.train(images, output_directory, **QUICK_OPTIONS)
    first_classifier = (output_directory / "classifier.pfm").read_bytes()
    files_before = read_all_files(output_directory)
    rejected_early = {**QUICK_OPTIONS, "folds": 20}
    rejected_late = {"recipe": "nuclei", "settings": {"summarise.measures": ["solidty"]}}
    for options in (rejected_early, rejected_late):
        for directory in (output_directory, tmp_path / "new" / "out"):
            with pytest.raises(pfm.PyfijimorphError):
                pfm.train(images, directory, **options)
        assert read_all_files(output_directory) == files_before
        assert not (tmp_path / "new").exists()

    for seed in (2, 3):
        pfm.run(images, output_directory, seed=seed, **QUICK_OPTIONS)
    assert (output_directory / "classifier.pfm").read_bytes() == first_classifier
    pfm.train(images, output_directory, **QUICK_OPTIONS | {"classifiers": "OneR"})
    archived_paths = output_directory.glob("earlier-*/classifier.pfm")
    assert [path.read_bytes() for path in archived_paths] == [first_classifier]


def test_job_rejects_foreign_or_locked_output_directory(images, tmp_path):
    output_directory = tmp_path / "out"
    paths_before = sorted(images.rglob("*"))
    with pytest.raises(InputError, match="holds other files"):
        pfm.run(images, images, **QUICK_OPTIONS)
    assert sorted(images.rglob("*")) == paths_before
    pfm.run(images, output_directory, **QUICK_OPTIONS)
    with pytest.raises(InputError, match="is an input and would be replaced"):
        pfm.run(images, output_directory, masks=output_directory / "labels")
    with pytest.raises(InputError, match="holds results of `run`"):
        pfm.evaluate(output_directory / "features.csv", output_directory)
    with OutputDirectory(output_directory, "run"):
        assert (
            "Another job is writing"
            in run_cli("run", images, "-o", output_directory, *FLAGS).stderr
        )
    assert len(pfm.Result(output_directory).metrics) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
@pytest.mark.parametrize(
    ("pattern", "file_count"), [("lock", 1), ("cache/*.zip", 3), ("staging/*.csv", 1)]
)
def test_interrupted_run_leaves_no_process_and_resumes(
    study, tmp_path, expected_files, signal_name, pattern, file_count
):
    process, descendants = start_run(study / "images", tmp_path, pattern, file_count)
    process.send_signal(getattr(signal, signal_name))
    _, stderr = process.communicate(timeout=60)
    assert "Traceback" not in stderr
    assert process.returncode != 0
    _, survivors = psutil.wait_procs(descendants, timeout=5)
    assert all(survivor.status() == psutil.STATUS_ZOMBIE for survivor in survivors)
    assert not (tmp_path / "run.json").exists()
    assert run_cli("run", study / "images", "-o", tmp_path, *FLAGS).returncode == 0
    assert read_result_files(tmp_path) == expected_files


def test_killed_worker_fails_one_image_and_sets_exit_status(study, tmp_path, expected_files):
    process, descendants = start_run(study / "images", tmp_path, "cache/*.zip", 1)
    next(descendant for descendant in descendants if descendant.children()).kill()
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 1
    assert stderr.count("The worker died") == 1
    assert len(pfm.Result(tmp_path).features) == 11
    assert run_cli("run", study / "images", "-o", tmp_path, *FLAGS).returncode == 0
    assert read_result_files(tmp_path) == expected_files
