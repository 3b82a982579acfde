"""Tests of the `score` job."""

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from tests.helpers import save_image


def test_score_counts_only_annotated_window(tmp_path):
    truth, predicted = np.zeros((2, 100, 100), np.uint8)
    truth[10:20, 10:20] = truth[30:40, 30:40] = 255
    predicted[10:20, 10:20] = predicted[70:80, 70:80] = 255
    mask_directory, truth_directory = (
        save_image(tmp_path / name / "a.png", pixels).parent
        for name, pixels in (("m", predicted), ("t", truth))
    )
    second_truth_directory = save_image(tmp_path / "second" / "a.png", predicted).parent
    for coverage, dice in (("auto", 2 / 3), ("full", 1 / 2)):
        summary = pfm.score(
            mask_directory, tmp_path / "out", truth=truth_directory, coverage=coverage
        ).summary
        assert dict(zip(summary["method"], summary["dice"], strict=True)) == {
            "masks": pytest.approx(dice),
            "empty mask": 0,
        }
    result = pfm.score(
        mask_directory,
        tmp_path / "out",
        truth=[truth_directory, second_truth_directory],
        coverage="full",
    )
    assert result.summary["dice"][0] == 0.75


def test_score_excludes_training_images(study, tmp_path):
    training_images = study / "images" / "*" / "0[01].png"
    model = tmp_path / "a.model"
    pfm.train_pixels(training_images, model, annotations=study / "masks", pixels=1000, trees=5)
    options = {"truth": study / "masks", "recipes": ["paper", "rats"], "pixel_model": model}
    summary = pfm.score(study / "images", tmp_path / "out", **options).summary.set_index("method")
    assert list(summary.index) == ["paper", "rats", "empty mask"] and set(summary["images"]) == {10}
    assert summary["dice"]["paper"] > 0.85
    with pytest.raises(InputError, match="trained the segmenter"):
        pfm.score(training_images, tmp_path / "out", **options)


def test_score_treats_failed_segmentation_as_empty_mask(tmp_path):
    image = save_image(tmp_path / "flat.png", np.full((200, 200, 3), 90, np.uint8))
    truth = save_image(tmp_path / "truth.png", np.tri(200, dtype=np.uint8))
    result = pfm.score(image, tmp_path / "out", truth=truth, recipes="mixture-modeling")
    assert "threshold 0" in result.failures["flat.png (mixture-modeling)"]
    assert result.scores["pri"].nunique() == 1 and list(result.scores["failed"]) == [True, False]
