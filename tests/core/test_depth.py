"""Measurements use the stored values, and don't depend on the other images in a batch."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.core.depth import estimate_range, to_8_bits
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import generate_discs, save_12_bit_study, save_image

BRIGHT_OBJECT_OPTIONS = {"recipe": "rats", "settings": {"rats.objects": "bright"}}


def generate_random_image(rng):
    dtype, max_value = [(np.uint8, 255), (np.uint16, 4095), (np.uint16, 65535), (np.float32, 1)][
        rng.integers(4)
    ]
    low, high = np.sort(rng.uniform(0, 0.9, 2)) + np.array([0, 0.05])
    mask = generate_discs(rng.integers(5))[1]
    pixels = np.where(mask, high, low) + rng.normal(0, 0.002, mask.shape)
    pixels.flat[rng.integers(pixels.size, size=rng.integers(4))] = 1
    return (pixels.clip(0, 1) * max_value).astype(dtype)


def test_run_features_do_not_depend_on_batch(tmp_path):
    rng = np.random.default_rng(5)
    paths = [tmp_path / f"{index}.tif" for index in range(12)]
    for path in paths:
        tifffile.imwrite(path, generate_random_image(rng))
    rows = pfm.run(paths, tmp_path / "all", **BRIGHT_OBJECT_OPTIONS).features.set_index("image")
    for batch_size in (1, 1, 3, 6):
        batch = list(rng.choice(paths, batch_size, replace=False))
        table = pfm.run(
            batch, tmp_path / f"{batch[0].stem} {batch_size}", **BRIGHT_OBJECT_OPTIONS
        ).features
        pd.testing.assert_frame_equal(table.set_index("image"), rows.loc[table["image"]])


@pytest.mark.parametrize("seed", range(20))
def test_estimate_range_ignores_hot_and_dead_pixels(seed):
    rng = np.random.default_rng(seed)
    grey = generate_discs(seed, 300, rng.integers(500, 4000), np.uint16)[0]
    for clean in (grey, np.dstack([grey] * 3)):
        corrupted = clean.copy()
        corrupted.flat[rng.integers(clean.size, size=8)] = [65535, 0] * 4
        np.testing.assert_allclose(
            estimate_range(corrupted), estimate_range(clean), atol=0.02 * grey.max()
        )


def test_to_8_bits_preserves_white_point_and_does_not_stretch_noise():
    rgb = generate_tissue_field(0, shape=(64, 64))[0]
    for high_depth in (rgb * np.uint16(257), rgb / np.float32(255), np.rint(rgb * (4095 / 255))):
        np.testing.assert_array_equal(to_8_bits(high_depth), rgb)
    assert to_8_bits(np.random.default_rng(0).normal(500, 20, (200, 200))).std() < 12
    assert not to_8_bits(np.zeros((5, 5), np.uint16)).any()


def test_run_measures_stored_values_after_8_bit_segmentation(tmp_path):
    for mean in (457, 755):
        save_image(
            tmp_path / "in" / f"{mean}.png",
            np.where(generate_discs()[1], mean, 100).astype(np.uint16),
        )
    noise = np.random.default_rng(0).normal(500, 20, (96, 128))
    save_image(tmp_path / "in" / "empty.png", noise.astype(np.uint16))
    enhancement_steps = pfm.Recipe.load("rats").steps[:2]
    steps = [*enhancement_steps, {"step": "otsu"}, {"step": "analyze_particles"}]
    steps.append({"step": "texture", "image": "enhanced"})
    paths = tmp_path / "in", tmp_path / "out"
    table = pfm.run(*paths, recipe=pfm.Recipe(name="a", steps=steps)).particles[:6]
    assert list(table["Mean"]) == list(table["grey_mean"]) == [457] * 3 + [755] * 3
    assert list(pfm.run(*paths, **BRIGHT_OBJECT_OPTIONS).features["Count"]) == [3, 3, 0]
    range_settings = {"input.range": [600, 800], "rats.objects": "bright"}
    assert list(pfm.run(*paths, recipe="rats", settings=range_settings).features["Count"]) == [
        0,
        3,
        0,
    ]


def test_stain_features_do_not_depend_on_bit_depth(tmp_path):
    rgb = generate_tissue_field(0, shape=(160, 192))[0]
    tifffile.imwrite(tmp_path / "8.tif", rgb)
    tifffile.imwrite(tmp_path / "16.tif", rgb * np.uint16(257))
    high_depth, eight_bit = pfm.run(tmp_path, tmp_path / "out", recipe="nuclei").features.to_dict(
        "records"
    )
    for name in ("area median", "haematoxylin median", "haematoxylin_sd p90"):
        assert high_depth[name] == pytest.approx(eight_bit[name], rel=1e-4)


def test_predict_rejects_intensity_range_unlike_training(tmp_path):
    options = {
        **BRIGHT_OBJECT_OPTIONS,
        "classifiers": "NaiveBayes",
        "folds": 4,
        "positive": "bright",
    }
    trained = pfm.train(save_12_bit_study(tmp_path / "deep"), tmp_path / "model", **options)
    for name, max_value in {"alike": 2800, "16-bit": 45_000}.items():
        save_image(
            tmp_path / "new" / f"{name}.png", generate_discs(1, 200, max_value, np.uint16)[0]
        )
    save_image(tmp_path / "new" / "8-bit.png", generate_discs()[0])
    result = pfm.predict(trained.folder, tmp_path / "new", tmp_path / "out")
    assert list(result.predictions["image"]) == ["alike.png"] and len(result.failures) == 2

    for seed in range(8):
        save_image(
            tmp_path / "8" / "ab"[seed % 2] / f"{seed}.png", generate_discs(seed, high=99 + seed)[0]
        )
    options["positive"] = "a"
    trained = pfm.train(tmp_path / "8", tmp_path / "model of 8", **options)
    predict_arguments = trained.folder, tmp_path / "new" / "alike.png", tmp_path / "out"
    with pytest.raises(InputError, match=r"learned 8-bit values.*input\.range"):
        pfm.predict(*predict_arguments)
    means = pfm.predict(*predict_arguments, settings={"input.range": [0, 4095]}).particles["Mean"]
    assert means.between(100, 255).all()
