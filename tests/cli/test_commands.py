import pytest

import pyfijimorph as pfm
from tests.helpers import run_cli, run_python


def test_demo_prints_only_notices_to_stderr_and_says_data_is_synthetic(tmp_path):
    process = run_cli("demo", "-o", tmp_path)
    assert process.returncode == 0 and "Headline: RotationForest" in process.stdout
    assert all(line.startswith("Note: ") for line in process.stderr.splitlines())
    assert "synthetic" in process.stderr and "are synthetic" in (
        tmp_path / "report.html"
    ).read_text("utf-8")
    assert pfm.Result(tmp_path).metrics["auc"].mean() > 0.75


def test_cli_import_loads_no_heavy_library():
    module_names = run_python("import sys, pyfijimorph.cli.commands; print(*sys.modules)").split()
    assert not {"numpy", "pandas", "pydantic"} & set(module_names)


def test_recipes_command_writes_toml_that_run_accepts(study, tmp_path):
    assert "paper" in run_cli("recipes").stdout
    recipe = tmp_path / "custom.toml"
    assert run_cli("recipes", "rats", "-o", recipe, "--set", "rats.noise=9").returncode == 0
    assert run_cli("recipes", "rats", "-o", recipe).returncode == 2
    image = study / "images" / "benign" / "00.png"
    assert (
        run_cli(
            "run", image, "-o", tmp_path / "out", "--recipe", recipe, "--set", "rats.channel=grey"
        ).returncode
        == 0
    )
    step = pfm.Result(tmp_path / "out").record["recipe"]["steps"][2]
    assert (step["noise"], step["channel"]) == (9, "grey")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "empty"], "No images were found"),
        (["run", "nowhere"], "does not exist"),
        (["run", "bad.png"], "bad.png: Its content is of no image format"),
        (["run", "bad.png", "--set", "clahe.blok_size=3"], "did you mean 'block_size'"),
        (["run", "bad.png", "--recipe", "papr"], "did you mean 'paper'"),
        (["run", "bad.png", "--pixel-model", "bad.png"], "not a Weka model"),
        (["run", "bad.png", "--labels", "gone.csv"], "Can't read"),
        (["train", "bad.png"], "Training needs classes"),
        (["evaluate", "bad.arff"], "Weka can't read bad.arff"),
        (["predict", "bad.png", "bad.png"], "not a file made by `train`"),
        (["repeat", "bad.png"], "not the run.json"),
        (["reproduce", "."], "no UCSB images"),
    ],
)
def test_bad_input_exits_2_with_one_line_error(tmp_path, arguments, message):
    (tmp_path / "empty").mkdir()
    for name in ("bad.png", "bad.arff"):
        (tmp_path / name).write_text("nothing of the kind")
    process = run_cli(*arguments, "-o", "out", cwd=tmp_path)
    assert process.returncode == 2 and message in process.stderr and process.stderr.count("\n") == 1


def test_verbose_prints_the_log_that_the_output_directory_stores(study, tmp_path):
    arguments = ["run", study / "images" / "benign" / "00.png", "--recipe", "rats"]
    quiet = run_cli(*arguments, "-o", tmp_path / "quiet")
    verbose = run_cli(*arguments, "-o", tmp_path / "verbose", "--verbose")
    assert "Finished: 0 failures" in (tmp_path / "quiet" / "pyfijimorph.log").read_text("utf-8")
    assert "Finished: 0 failures" in verbose.stderr
    assert "Finished" not in quiet.stderr
