"""Export of ARFF files for Weka Explorer."""

import shutil

import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.arff import read_arff
from pyfijimorph.core.errors import InputError
from tests.helpers import QUICK_OPTIONS, run_cli

MEASURE_ONLY = {"recipe": "rats", "classifiers": "none"}


def read_arff_header(directory):
    return (directory / "features.arff").read_text("utf-8").partition("@data")[0]


@pytest.fixture(scope="module")
def training(study, tmp_path_factory):
    return pfm.train(study / "images", tmp_path_factory.mktemp("training"), **QUICK_OPTIONS)


def test_run_exports_classes_without_classifier(training, study, tmp_path):
    process = run_cli(
        "run", study / "images", "-o", tmp_path, "--recipe", "rats", "--classifier", "none"
    )
    assert process.returncode == 0
    assert "6 benign, 6 malignant" in process.stdout
    assert read_arff_header(tmp_path) == read_arff_header(training.folder)
    assert not (tmp_path / "metrics.csv").exists()
    with pytest.raises(InputError, match="Training needs a classifier"):
        pfm.train(study / "images", tmp_path, **MEASURE_ONLY)


@pytest.mark.parametrize(("directory", "expected"), [("BENIGN", ["benign"]), ("unsorted", [])])
def test_arff_of_new_images_has_training_header(training, study, tmp_path, directory, expected):
    new_images = shutil.copytree(study / "images" / "benign", tmp_path / "new" / directory).parent
    declared = pfm.run(new_images, tmp_path / "a", classes=["benign", "malignant"], **MEASURE_ONLY)
    for result in (declared, pfm.predict(training.folder, new_images, tmp_path / "b")):
        assert read_arff_header(result.folder) == read_arff_header(training.folder)
        classes = read_arff(result.folder / "features.arff")["class"]
        assert len(classes) == 6
        assert list(classes.dropna().unique()) == expected


def test_evaluate_rejects_test_table_in_other_units(training, study, tmp_path):
    pfm.run(study / "images", tmp_path, pixel_size=0.5, **MEASURE_ONLY)
    assert "in micrometres" in read_arff_header(tmp_path)
    assert "in pixels" in read_arff_header(training.folder)
    with pytest.raises(InputError, match="in pixels and the other in µm"):
        pfm.evaluate(training.folder / "features.arff", test=tmp_path / "features.arff")


def test_evaluate_ignores_foreign_run_json(training, tmp_path):
    table = shutil.copy(training.folder / "features.csv", tmp_path)
    (tmp_path / "run.json").write_text("{}")
    assert pfm.evaluate(table, **QUICK_OPTIONS).metrics["n"][0] == 12
