"""A study without a pixel size is measured at one estimated scale."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.core.arrays import rescale_image
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import save_image

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    """Images with small nuclei, except for benign/0.png, whose own estimate is zoom 1."""
    directory = tmp_path_factory.mktemp("scale")
    for seed in range(8):
        pixels = generate_tissue_field(seed, atypia=seed % 2)[0]
        pixels = pixels[:160, :200] if seed == 0 else rescale_image(pixels, 0.5)
        save_image(directory / ("benign", "malignant")[seed % 2] / f"{seed}.png", pixels)
    return directory


@pytest.fixture(scope="module")
def training_result(image_directory, tmp_path_factory):
    settings = {"learn.permutations": 0, "learn.explain": False}
    output_directory = tmp_path_factory.mktemp("trained")
    return pfm.train(image_directory, output_directory, recipe="nuclei", folds=2, settings=settings)


def test_estimated_scale_is_reported_and_reproduces_single_image(
    image_directory, training_result, tmp_path
):
    settings = training_result.record["estimated"]
    assert settings == {"network.zoom": 2}
    assert any("--set network.zoom=2" in notice for notice in training_result.notices)
    outlier = image_directory / "benign" / "0.png"
    estimated = pfm.run(outlier, tmp_path / "estimated", recipe="nuclei")
    assert estimated.record["estimated"]["network.zoom"] == 1
    fixed = pfm.run(outlier, tmp_path / "fixed", recipe="nuclei", settings=settings)
    row = fixed.features.select_dtypes("number")
    pd.testing.assert_frame_equal(row, training_result.features[list(row)][:1])


def test_predict_uses_scale_of_classifier(image_directory, training_result, tmp_path):
    result = pfm.predict(training_result.folder, image_directory / "benign" / "0.png", tmp_path)
    assert "estimated" not in result.record
    assert result.features["area median"][0] == training_result.features["area median"][0]


def test_scale_is_not_estimated_with_pixel_size(image_directory, tmp_path):
    result = pfm.run(image_directory / "benign", tmp_path, recipe="nuclei", pixel_size=0.8)
    assert "estimated" not in result.record
    assert "zoom" not in result.record["recipe"]["steps"][0]


def test_slide_has_one_estimated_scale(tmp_path):
    tissue, labels = generate_tissue_field(1, shape=(640, 640))
    pixels = np.pad(rescale_image(tissue, 0.5), ((0, 400), (400, 0), (0, 0)), constant_values=245)
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(128, 128), photometric="rgb")
    result = pfm.slide(tmp_path / "a.tif", tmp_path / "out", field_size=256)
    assert result.record["recipe"]["steps"][0]["zoom"] == 2
    assert result.slides["objects"][0] == pytest.approx(labels.max(), rel=0.2)
