"""Files that earlier releases wrote from synthetic images still give the same results."""

import json
import shutil
import tomllib
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.storage import hash_file
from pyfijimorph.recipes.schema import RECIPE_FORMAT
from pyfijimorph.segment.nuclei import weights
from pyfijimorph.segment.synthetic import generate_tissue_field
from pyfijimorph.store import migrations
from pyfijimorph.store.classifier_file import open_classifier
from pyfijimorph.store.migrations import CLASSIFIER_FORMAT, RECORD_FORMAT, find_bundled_model
from pyfijimorph.store.run_record import RunRecord
from tests.helpers import ROOT, needs_pytorch, save_12_bit_study, save_image

RELEASED = ROOT / "tests" / "released"


@pytest.fixture
def stored_run_images(tmp_path, monkeypatch):
    """The images of the stored runs, as PPM files so that no encoder can change their hashes."""
    monkeypatch.chdir(tmp_path)  # the stored runs have the relative input path "images"
    for seed in range(10):
        class_name = ("benign", "malignant")[seed % 2]
        directory = tmp_path / (f"images/{class_name}" if seed < 8 else "new")
        directory.mkdir(parents=True, exist_ok=True)
        pixels = generate_tissue_field(seed, atypia=2 * (seed % 2), shape=(160, 192))[0]
        (directory / f"{seed}.ppm").write_bytes(b"P6 192 160 255\n" + pixels.tobytes())


def read_manifest(path):
    with ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def test_format_1_classifier_reproduces_probabilities(tmp_path):
    for seed in (12, 13):
        pixels = generate_tissue_field(seed, atypia=2 * (seed % 2), shape=(160, 192))[0]
        save_image(tmp_path / "new" / f"{seed}.png", pixels)
    result = pfm.predict(RELEASED / "classifier.pfm", tmp_path / "new", tmp_path / "out")
    assert list(result.predictions["p(malignant)"]) == pytest.approx([0.1642472, 0.9433515])


@pytest.mark.slow
def test_format_1_keeps_intensity_range_of_16_bit_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the stored run has the relative input path "images"
    images = save_12_bit_study(tmp_path / "images")
    expected = pd.read_csv(RELEASED / "deep" / "features.csv")
    repeated = pfm.repeat(RELEASED / "deep" / "run.json", "repeated")
    pd.testing.assert_frame_equal(pd.read_csv(repeated.folder / "features.csv"), expected)
    for classifier in (RELEASED / "deep", repeated.folder):
        probabilities = pfm.predict(classifier, images, "new").predictions["p(bright)"]
        assert list(probabilities[:3]) == pytest.approx([0.32898302, 0.61206427, 0.34014990])
    save_image(
        tmp_path / "brighter" / "a.png", pfm.read_image(images / "dim" / "0.pgm").pixels * 16
    )
    with pytest.raises(pfm.PyfijimorphError, match=r"reached 4095.*input\.range"):
        pfm.predict(RELEASED / "deep", "brighter", "new")


def test_format_1_record_takes_labels_from_feature_table():
    expected = pd.read_csv(RELEASED / "deep" / "features.csv", index_col="image")["class"]
    assert RunRecord.read(RELEASED / "deep").labels["class"] == expected.to_dict()


@pytest.mark.parametrize("table", [None, "", "another;table\n1;2\n"])
def test_format_1_record_opens_without_readable_feature_table(tmp_path, table):
    shutil.copy(RELEASED / "deep" / "run.json", tmp_path)
    if table is not None:
        (tmp_path / "features.csv").write_text(table)
    assert RunRecord.read(tmp_path).get_label_table() is None


def test_run_record_keeps_stored_keys():
    expected = json.loads((RELEASED / "nuclei" / "run.json").read_bytes())
    record = RunRecord.read(RELEASED / "nuclei")
    assert record.model_extra == {}
    assert record.to_dict() == expected
    assert pfm.Result(RELEASED / "nuclei").record == expected


def test_classifier_manifest_keeps_stored_keys():
    manifest = open_classifier(RELEASED / "ridge-4", allow_macro=False).manifest
    expected = read_manifest(RELEASED / "ridge-4" / "classifier.pfm")
    assert manifest.model_dump(mode="json", by_alias=True) == expected


def test_classifier_keeps_format_1_network(stored_run_images):
    probabilities = pfm.predict(RELEASED / "nuclei", "new", "out").predictions["p(malignant)"]
    assert list(probabilities) == pytest.approx([0.26162065, 0.97044870], abs=1e-3)


def test_repeat_uses_legacy_bundled_network(stored_run_images):
    expected = pd.read_csv(RELEASED / "nuclei" / "features.csv")
    repeated = pfm.repeat(RELEASED / "nuclei", "repeated")
    pd.testing.assert_frame_equal(repeated.features, expected, rtol=1e-3, check_dtype=False)
    assert any("model of an earlier release" in notice for notice in repeated.notices)
    assert not any("other features" in notice for notice in repeated.notices)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_find_bundled_model_has_every_released_network(version):
    released = RELEASED / f"network-{version}.npz"
    bundled = find_bundled_model("network", hash_file(released))
    assert bundled.read_bytes() == released.read_bytes()


def test_train_on_stored_table_keeps_legacy_network(stored_run_images):
    trained = pfm.train(RELEASED / "nuclei" / "features.csv", "trained")
    probabilities = pfm.predict(trained.folder, "new", "out").predictions["p(malignant)"]
    assert list(probabilities) == pytest.approx([0.26162065, 0.97044870], abs=1e-3)


def test_repeat_reports_changed_features(stored_run_images, tmp_path):
    stored_run = shutil.copytree(RELEASED / "nuclei", tmp_path / "stored")
    table = pd.read_csv(stored_run / "features.csv")
    table.loc[table["image"] == "benign/2.ppm", "area median"] += 1
    table.to_csv(stored_run / "features.csv", index=False)
    expected = "These have other features than in the earlier run: benign/2.ppm."
    assert expected in pfm.repeat(stored_run, "repeated").notices


@needs_pytorch
def test_lenet_trained_with_jax_reproduces_probabilities(stored_run_images):
    probabilities = pfm.predict(RELEASED / "lenet", "new", "out").predictions["p(malignant)"]
    assert list(probabilities) == pytest.approx([0.39287938, 0.76299667], abs=1e-5)


@pytest.mark.parametrize("name", ["ridge", "ridge-4"])
def test_format_3_and_4_classifiers_reproduce_probabilities_and_trust(stored_run_images, name):
    predictions = pfm.predict(RELEASED / name, "new", "out").predictions
    assert list(predictions["p(malignant)"]) == pytest.approx([0.24991321, 0.80973932])
    assert list(predictions["trusted"]) == [False, True]


@pytest.mark.parametrize(("version", "area"), [(1, 3099), (2, 3091), (3, 3066)])
def test_stored_network_reproduces_nuclei(stored_run_images, version, area):
    step = {"step": "network", "zoom": 1, "model": RELEASED / f"network-{version}.npz"}
    labels = pfm.find_objects(pfm.read_image("new/9.ppm"), step)
    assert labels.max() == 7
    assert np.count_nonzero(labels) == pytest.approx(area, abs=3)


@pytest.mark.parametrize(
    ("pattern", "current_format", "read_file"),
    [
        ("*.toml", RECIPE_FORMAT, lambda path: tomllib.loads(path.read_text("utf-8"))),
        ("run.json", RECORD_FORMAT, lambda path: json.loads(path.read_bytes())),
        ("*.pfm", CLASSIFIER_FORMAT, read_manifest),
        ("network-*.npz", weights.FORMAT, np.load),
    ],
)
def test_fixtures_cover_every_format(pattern, current_format, read_file):
    formats = {int(read_file(path)["format"]) for path in RELEASED.rglob(pattern)}
    assert formats == set(range(1, current_format + 1))


def test_stored_recipe_keeps_every_setting():
    stored = tomllib.loads((RELEASED / "recipe.toml").read_text("utf-8"))
    loaded = pfm.Recipe.load(RELEASED / "recipe.toml").to_dict()
    sections = [(stored[name], loaded[name]) for name in ("input", "learn")]
    for expected, actual in [*sections, *zip(stored["steps"], loaded["steps"], strict=True)]:
        assert expected.items() <= actual.items()


@pytest.mark.parametrize(
    ("migrate", "version"),
    [(migrations.migrate_run_record, 3), (migrations.migrate_classifier_manifest, 4)],
)
def test_migration_keeps_projection_over_time(tmp_path, migrate, version):
    recipe = {"input": {"z_project": "max"}}
    assert migrate({"format": version, "recipe": recipe}, tmp_path)["recipe"] == recipe
    migrated = migrate({"format": version - 1, "recipe": recipe}, tmp_path)["recipe"]
    assert migrated["input"] == {"z_project": "max", "project_time": True}
