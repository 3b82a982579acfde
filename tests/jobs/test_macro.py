"""Tests of the `macro` job and the `macro_mask` step."""

import subprocess
import time

import numpy as np
import pytest
import roifile

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError, PyfijimorphError
from pyfijimorph.execute.pool import Pool
from tests.helpers import (
    FIJI_HOME,
    SHARED,
    build_command_line,
    generate_discs,
    needs_fiji,
    needs_shared,
    run_cli,
    save_image,
)

THRESHOLD_CODE = 'setAutoThreshold("Otsu dark"); run("Convert to Mask");\n'
PER_IMAGE_MACRO = f"""\
smallest = getNumber("Smallest", 5); name = getTitle(); out = getDir("Save where?");
if (name == "bad.png") exit("no tissue");
{THRESHOLD_CODE}run("Analyze Particles...", "size=" + smallest + "-Infinity display summarize add");
Table.create("Own of " + name); Table.set("Offset", 0, -1.5); Table.set("Note", 0, "=1+1");
print(getNumber("Count", nResults)); saveAs("png", out + "mask.png");
"""
DIRECTORY_MACRO = f"""folder = getDirectory("Pick the images"); out = getDirectory("Results");
names = getFileList(folder);
for (i = 0; i < names.length; i++) {{
    open(folder + names[i]); {THRESHOLD_CODE}
    run("Analyze Particles...", "summarize add"); save(folder + names[i]); close();
}}
selectWindow("Summary"); saveAs("Results", out + "counts.csv");
"""


def write_macro(directory, code):
    (directory / "lab.ijm").write_text(code)
    return directory / "lab.ijm"


@pytest.fixture
def image_directory(tmp_path):
    for seed in range(2):
        save_image(tmp_path / "in" / f"{seed}.png", generate_discs(seed)[0])
    return tmp_path / "in"


def test_macro_runs_per_image_and_writes_all_outputs(image_directory, tmp_path, monkeypatch):
    save_image(image_directory / "bad.png", generate_discs()[0])
    macro_path = write_macro(tmp_path, PER_IMAGE_MACRO)
    output = tmp_path / "out"
    process = run_cli(
        "macro", macro_path, image_directory, "-o", output, "--answer", "Smallest=280"
    )
    assert process.returncode == 1 and "once for each image" in process.stdout, process.stderr
    assert "'Smallest', and got 280" in process.stdout and "line 2" in process.stderr
    result = pfm.Result(output)
    assert result.tables == ["Own", "Results", "Summary"] and list(result.failures) == ["bad.png"]
    assert result.Summary[["image", "Count"]].to_numpy().tolist() == [["0.png", 2], ["1.png", 3]]
    assert result.Results.groupby("image")["Area"].sum()["1.png"] == generate_discs(1)[1].sum()
    assert "0.png,-1.500,'=1+1" in (output / "tables" / "Own.csv").read_text()
    assert (output / "log.txt").read_text() == "== 0.png\n2\n== 1.png\n3\n"
    assert result.record["macro"]["questions"][-1]["others"] == [{"image": "1.png", "answer": "3"}]
    assert len(roifile.roiread(output / "rois" / "1.zip")) == 3
    assert (output / "files" / "0" / "mask.png").exists() and "3 ROIs" in result.report.read_text()

    submitted = []
    run_tasks = Pool.run_tasks

    def record_tasks(pool, function, tasks, *args, **kwargs):
        submitted.extend(tasks)
        return run_tasks(pool, function, tasks, *args, **kwargs)

    monkeypatch.setattr(Pool, "run_tasks", record_tasks)
    (image_directory / "bad.png").rename(image_directory / "2.png")
    result = pfm.macro(macro_path, image_directory, output, answers={"Smallest": 280})
    assert list(result.Summary["Count"]) == [2, 3, 2]
    assert submitted == ["2.png"]


def test_directory_macro_runs_once_on_copy_of_images(image_directory, tmp_path):
    original_files = {path: path.read_bytes() for path in image_directory.iterdir()}
    result = pfm.macro(write_macro(tmp_path, DIRECTORY_MACRO), image_directory, tmp_path / "out")
    assert {path: path.read_bytes() for path in image_directory.iterdir()} == original_files
    assert result.record["macro"]["mode"] == "once" and list(result.counts["image"]) == [
        "0.png",
        "1.png",
    ]
    assert [prompt["answer"] for prompt in result.record["macro"]["questions"]] == [
        str(image_directory),
        "files",
    ]
    assert {path.name for path in (result.folder / "files").iterdir()} == {
        "0.png",
        "1.png",
        "counts.csv",
    }
    assert [len(roifile.roiread(result.folder / "rois" / f"{n}.zip")) for n in (0, 1)] == [3, 3]


def test_macro_rejects_unused_answer(image_directory, tmp_path):
    with pytest.raises(PyfijimorphError, match=r"'Smalest' matches no prompt.*it asked 'Smallest'"):
        pfm.macro(
            write_macro(tmp_path, PER_IMAGE_MACRO),
            image_directory,
            tmp_path / "out",
            answers={"Smalest": 3},
            workers=1,
        )


@pytest.mark.slow
def test_macro_resumes_after_kill_and_its_table_can_be_evaluated(study, tmp_path):
    code = 'wait(150); run("8-bit"); setAutoThreshold("Otsu");'
    code += 'run("Analyze Particles...", "summarize");'
    arguments = write_macro(tmp_path, code), study / "images"
    with subprocess.Popen(
        build_command_line("macro", *arguments, "-o", tmp_path / "out", "--workers", "1")
    ) as process:
        while (
            len(list(tmp_path.glob("out/.pyfijimorph/cache/*.zip"))) < 2 and process.poll() is None
        ):
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "out" / "run.json").exists()
    resumed, uninterrupted = (
        pfm.macro(*arguments, tmp_path / name, workers=1) for name in ("out", "whole")
    )
    assert len(uninterrupted.Summary) == 12 and resumed.Summary.equals(uninterrupted.Summary)
    evaluation = pfm.evaluate(
        uninterrupted.folder / "tables" / "Summary.csv", classifiers="NaiveBayes", folds=3
    )
    assert set(evaluation.metrics["n"]) == {12} and "Slice" not in evaluation.features


def make_macro_recipe(file, **parameters):
    return pfm.Recipe(
        name="lab",
        steps=[
            {"step": "macro_mask", "file": str(file), **parameters},
            {"step": "analyze_particles"},
        ],
    )


@pytest.mark.parametrize(
    "code",
    [
        f'{THRESHOLD_CODE}run("Analyze Particles...", "size=20-Infinity show=Masks in_situ");',
        f'roiManager("reset"); {THRESHOLD_CODE}',
        f'{THRESHOLD_CODE}run("Analyze Particles...", "show=[Count Masks]");',
    ],
)
def test_macro_step_runs_without_fiji(tmp_path, code):
    step = {"step": "macro_mask", "file": write_macro(tmp_path, code)}
    np.testing.assert_array_equal(
        pfm.find_objects(generate_discs()[0], step) > 0, generate_discs()[1]
    )


@pytest.mark.parametrize(
    "code", ['d = getDirectory("Pick");', 'run("Gaussian Blur...", "sigma=1");']
)
def test_macro_step_fails_without_mask(tmp_path, code):
    with pytest.raises(PyfijimorphError, match="left no mask"):
        pfm.find_objects(
            generate_discs()[0], {"step": "macro_mask", "file": write_macro(tmp_path, code)}
        )


@pytest.mark.slow
def test_macro_step_timeout_fails_one_image_and_predict_requires_allow_macro(images, tmp_path):
    code = (
        'while (getWidth() < 150) wait(10); run("8-bit"); setThreshold(0, getNumber("Level", 0));'
    )
    recipe = make_macro_recipe(
        write_macro(tmp_path, f'{code} run("Convert to Mask");'), answers={"Level": 110}, timeout=4
    )
    save_image(images / "benign" / "00-narrow.png", np.dstack([generate_discs()[0]] * 3))
    result = pfm.train(
        images, tmp_path / "out", recipe=recipe, classifiers="NaiveBayes", folds=3, workers=1
    )
    assert list(result.failures) == ["benign/00-narrow.png"]
    assert "ImageJ took over 4 s" in result.failures["benign/00-narrow.png"]
    assert len(result.features) == 12 and result.features["%Area"].between(1, 40).all()
    arguments = result.folder, images / "benign" / "00.png", tmp_path / "new"
    with pytest.raises(InputError, match="--allow-macro"):
        pfm.predict(*arguments)
    assert list(pfm.predict(*arguments, allow_macro=True).predictions["predicted"]) == ["benign"]


@needs_shared
def test_macro_step_runs_sample_macros():
    directory = SHARED / "faults" / "macros"
    image = pfm.read_image(directory / "discs.tif")
    for name in ("analyze-particles", "roi-manager", "asks-for-folder"):
        assert (
            pfm.find_objects(image, {"step": "macro_mask", "file": directory / f"{name}.ijm"}).max()
            == 5
        )


@needs_fiji
@needs_shared
@pytest.mark.slow
def test_macro_runs_fiji_colour_deconvolution(tmp_path):
    directory = SHARED / "faults" / "macros"
    result = pfm.macro(directory / "ki67.ijm", directory / "ki67.tif", tmp_path, fiji=FIJI_HOME)
    assert "positive 34" in (tmp_path / "log.txt").read_text() and len(result.Results) == 34
