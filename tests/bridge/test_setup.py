"""Discovery of Java, the jars and Fiji, and the errors when they are missing."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge import jars, weka
from pyfijimorph.bridge.fiji_installation import locate_fiji
from pyfijimorph.bridge.java_home import find_bundled_java, find_java
from pyfijimorph.core.errors import SetupError
from tests.embedded.helpers import FEATURE_SUBSET, RGB, make_training_pixels
from tests.helpers import FIJI_HOME, needs_fiji, run_cli, run_python


def test_missing_java_gives_one_line_error(study, tmp_path):
    environment = {**os.environ, "PATH": str(tmp_path), "JAVA_HOME": ""}
    process = run_cli(
        "run", study / "images", "-o", tmp_path / "out", "--recipe", "rats", env=environment
    )
    if process.returncode == 0:
        pytest.skip("this Python environment has a Java of its own")
    assert process.stderr.startswith("Error: No Java was found") and process.stderr.count("\n") == 1
    doctor = run_cli("doctor", env=environment)
    assert doctor.returncode == 1 and "FAILED  Java" in doctor.stdout


def test_doctor_reports_versions():
    process = run_cli("doctor")
    assert (process.returncode, process.stderr) == (0, "")
    assert "ImageJ: 1.54p" in process.stdout and "Weka: 3.9.7" in process.stdout


@pytest.mark.parametrize("is_reachable", [True, False])
def test_failed_download_names_jar_path(tmp_path, monkeypatch, is_reachable):
    def download_artifact(self, directory):
        if not is_reachable:
            raise ConnectionError
        (directory / "x.jar").write_bytes(b"half a jar")
        return directory / "x.jar"

    jar_content = jars.IMAGEJ.fetch_path().read_bytes()
    monkeypatch.setenv("PYFIJIMORPH_CACHE", str(tmp_path))
    monkeypatch.setattr(jars.Jar, "_download_artifact", download_artifact)
    with pytest.raises(SetupError, match=r"net\.imagej:ij:1\.54p .* save it as") as error:
        jars.IMAGEJ.fetch_path()
    jar_path = tmp_path / "jars" / "ij-1.54p.jar"
    assert str(jar_path) in str(error.value) and not jar_path.exists()
    jar_path.write_bytes(jar_content)
    assert jars.IMAGEJ.fetch_path() == jar_path


def test_broken_fiji_fails_without_fallback(study, tmp_path):
    for subdirectory in ("jars", "plugins"):
        (tmp_path / "Fiji.app" / subdirectory).mkdir(parents=True)
    for fiji in (tmp_path / "Fiji.app", tmp_path / "nowhere"):
        process = run_cli(
            "run", study / "images", "-o", tmp_path / "out", "--recipe", "rats", "--fiji", fiji
        )
        assert (
            process.returncode == 2
            and "Fiji" in process.stderr
            and "Traceback" not in process.stderr
        )
        assert not (tmp_path / "out" / "features.csv").exists()


def test_locate_fiji_accepts_launcher_and_parent_directory(tmp_path):
    fiji = tmp_path / "Fiji"
    for subdirectory in ("jars", "plugins", "Fiji.app/Contents/MacOS"):
        (fiji / subdirectory).mkdir(parents=True)
    (launcher := fiji / "Fiji.app/Contents/MacOS/fiji-macos").touch()
    assert {locate_fiji(path) for path in (tmp_path, fiji, fiji / "Fiji.app", launcher)} == {
        str(fiji)
    }


@pytest.mark.skipif(os.name == "nt", reason="it needs links and shell scripts")
def test_find_bundled_java_skips_old_and_foreign_runtimes(tmp_path):
    java_8_script = 'echo "java.home = /x\njava.version = 1.8.0_452\nos.arch = amd64" >&2'
    for fiji in ("without", "with"):
        for platform, program in (
            ("macosx", b"\xcf\xfa\xed\xfe"),
            ("linux64", f"#!/bin/sh\n{java_8_script}".encode()),
        ):
            (directory := tmp_path / fiji / "java" / platform / "jdk" / "bin").mkdir(parents=True)
            (directory / "java").write_bytes(program)
            (directory / "java").chmod(0o755)
    (bin_directory := tmp_path / "with" / "java" / "linux-x64" / "zulu" / "bin").mkdir(parents=True)
    (bin_directory / "java").symlink_to(Path(find_java().home, "bin", "java"))
    assert find_bundled_java(str(tmp_path / "without")) is None
    assert find_bundled_java(str(tmp_path / "with")) == find_java()


def test_fiji_version_requests_all_pyimagej_endpoints():
    """Stop before the download, since Maven may be unreachable."""
    endpoints = run_python(
        "import jgo; from pyfijimorph.bridge import fiji_startup\n"
        "def build(endpoint, **_): print(endpoint); raise SystemExit\n"
        "jgo.build = build; fiji_startup.start_fiji('sc.fiji:fiji:2.16.0', 1)"
    )
    assert (
        endpoints.startswith("sc.fiji:fiji:2.16.0+") and "net.imglib2:imglib2-imglyb" in endpoints
    )


def link_fiji(directory, excluded=()):
    ignore = shutil.ignore_patterns("java", *excluded)
    return shutil.copytree(
        locate_fiji(FIJI_HOME), directory, ignore=ignore, copy_function=os.symlink
    )


@needs_fiji
@pytest.mark.slow
def test_fiji_in_non_ascii_path_runs_and_is_not_modified(study, tmp_path):
    fiji = link_fiji(tmp_path / "Zoë's lab" / "Fiji")
    modification_times = {path: path.stat().st_mtime_ns for path in [fiji, *fiji.rglob("*")]}
    result = pfm.run(study / "images" / "benign" / "00.png", tmp_path / "out", fiji=fiji.parent)
    assert result.record["engines"]["tws"] == "fiji" and result.features["Count"][0] > 5
    assert result.record["versions"]["fiji"]["tws"].startswith("Trainable_Segmentation-")
    assert {
        path: path.stat().st_mtime_ns for path in [fiji, *fiji.rglob("*")]
    } == modification_times


@needs_fiji
def test_fiji_error_names_missing_plugin(tmp_path):
    grey = pfm.to_grey(RGB)
    pixels = make_training_pixels(grey, FEATURE_SUBSET)
    pixels = pixels._replace(
        features=[*FEATURE_SUBSET[:-1], "Laplacian_1.0"], rows=pixels.rows[::50]
    )
    model = pfm.PixelClassifier(weka.train_pixel_forest(pixels, 2, 1))
    with pfm.Fiji(link_fiji(tmp_path / "Fiji", ["RATS_*", "imagescience*"])) as fiji:
        with pytest.raises(SetupError, match=r"lacks the rats plugin \(RATS_\)"):
            fiji.rats(np.zeros((50, 50), np.uint8))
        with pytest.raises(SetupError, match="lacks ImageScience"):
            fiji.classify(grey, model)


def test_first_job_caches_all_jars_and_compiled_kernels(study, tmp_path):
    environment = {**os.environ, "PYFIJIMORPH_CACHE": str(tmp_path / "a cache")}
    arguments = "run", study / "images" / "benign" / "00.png", "--recipe", "rats"
    assert run_cli(*arguments, "-o", tmp_path / "out", env=environment).returncode == 0
    assert len(list(tmp_path.glob("a cache/jars/*.jar"))) == len(jars.JARS)
    assert list(tmp_path.glob("a cache/compiled/*/rats.*"))
