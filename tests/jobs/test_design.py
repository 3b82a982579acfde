"""The study design in whole jobs: recorded, repeated, and unaffected by duplicate images."""

import json

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.predictions import (
    append_unseen_metrics,
    build_prediction_table,
    get_headline_row,
    score_predictions,
)
from pyfijimorph.store.run_record import RunRecord
from tests.helpers import ROOT

STORED_RUN = ROOT / "tests" / "released" / "paired" / "run.json"


def save_mouse_images(directory):
    """Save an image for mouse1 to mouse3 of each class, as PGM so that the hashes are fixed."""
    for index, class_name in enumerate(("control", "treated")):
        for mouse in (1, 2, 3):
            pixels = np.zeros((64, 64), np.uint8)
            pixels[8 : 20 + mouse * (index + 2), 8:24] = 200
            save_pgm(directory / class_name / f"mouse{mouse}" / "a.pgm", pixels)


def save_pgm(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"P5 64 64 255\n" + pixels.tobytes())


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the stored run has the relative input path "images"
    save_mouse_images(tmp_path / "images")
    return tmp_path / "images"


def test_repeat_and_evaluate_keep_recorded_design(images):
    repeated = pfm.repeat(STORED_RUN, "repeated", workers=1)
    assert repeated.record["design"] == json.loads(STORED_RUN.read_bytes())["design"]
    evaluated = pfm.evaluate("repeated/features.csv", classifiers="none")
    assert set(repeated.statistics["test"]) == set(evaluated.statistics["test"]) == {"paired t"}


def test_format_2_record_with_shared_groups_is_paired(tmp_path):
    content = json.loads(STORED_RUN.read_bytes()) | {"format": 2, "options": {}}
    del content["design"]
    (tmp_path / "run.json").write_text(json.dumps(content))
    assert RunRecord.read(tmp_path).options == {"design": "paired"}


def test_run_keeps_subjects_with_equal_images_apart(images):
    for class_name in ("control", "treated"):
        save_pgm(images / class_name / "mouse1" / "black.pgm", np.zeros((64, 64), np.uint8))
        copy = images / class_name / "mouse2" / "copy.pgm"
        copy.write_bytes((images / "control" / "mouse3" / "a.pgm").read_bytes())
    result = pfm.run(images, "out", recipe=STORED_RUN, design="unpaired", workers=1)
    assert result.features["group"].nunique() == 6
    assert result.statistics[["n_a", "n_b"]].eq(3).all(axis=None)
    assert set(result.statistics["test"]) == {"Welch"}
    (notice,) = (notice for notice in result.notices if "equal pixels" in notice)
    assert "black" not in notice


def test_append_unseen_metrics_scores_only_other_images():
    classes = ["malignant", "benign"]
    config = ValidationConfig(classifiers=["J48"])
    samples = pd.DataFrame({"image": list("abcdef"), "class": pd.Categorical(classes * 3, classes)})
    samples = samples.assign(classifier="J48", features="all", validation="k-fold", repeat=1)
    predictions = build_prediction_table(samples, np.eye(2)[[0, 1, 0, 1, 1, 0]], classes)
    metrics = score_predictions(predictions, classes, "malignant", config)["metrics"]
    extended = append_unseen_metrics(metrics, predictions, ["a", "b"], config)
    assert list(extended["validation"]) == ["k-fold", "unseen"]
    assert list(extended["n"]) == [6, 4]
    assert list(extended["accuracy"]) == pytest.approx([4 / 6, 2 / 4])
    assert get_headline_row(extended)["validation"] == "k-fold"
    assert append_unseen_metrics(metrics, predictions, [], config) is metrics
