"""Jobs on images that differ in channel order, bit depth, magnification or area."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm

STEPS = [
    {"step": "auto_threshold", "method": "Otsu"},
    {"step": "measure"},
    {"step": "count"},
    {"step": "summarise", "statistics": ["value"]},
]
CHANNEL_NAMES = ("DAPI", "GFP")


def write_study(directory, transform=lambda pixels: pixels, order=(0, 1)):
    """Write three images a class. `transform` and `order` apply to the treated class."""
    for seed in range(6):
        rng = np.random.default_rng(seed)
        mean = np.full((2, 32, 64), 30.0)
        for column in range(2, 12 * rng.integers(3, 6), 12):
            mean[:, 8 : 14 + seed, column : column + 8] = [[[900]], [[rng.uniform(300, 500)]]]
        pixels = rng.poisson(mean).astype(np.uint16)
        is_treated = seed >= 3
        channels = list(order if is_treated else (0, 1))
        path = directory / ("treated" if is_treated else "control") / f"{seed}.ome.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        names = [CHANNEL_NAMES[index] for index in channels]
        pixels = transform(pixels) if is_treated else pixels
        tifffile.imwrite(
            path, pixels[channels], metadata={"axes": "CYX", "Channel": {"Name": names}}
        )
    return directory


def run_study(directory, job=pfm.run, classifiers="none"):
    recipe = pfm.Recipe(steps=STEPS, input={"channel": 1})
    output = directory.with_name(f"{directory.name}-output")
    return job(directory, output, recipe=recipe, classifiers=classifiers, folds=3, workers=1)


def test_channel_order_changes_no_result(tmp_path):
    expected = run_study(write_study(tmp_path / "same"))
    actual = run_study(write_study(tmp_path / "swapped", order=(1, 0)))
    pd.testing.assert_frame_equal(actual.features, expected.features)
    pd.testing.assert_frame_equal(actual.statistics, expected.statistics)
    assert actual.statistics["p"].notna().all()
    assert any("matched by name" in notice for notice in actual.notices)


def test_run_and_evaluate_agree_on_shifted_values_and_unequal_areas(tmp_path):
    result = run_study(write_study(tmp_path / "in", lambda pixels: np.tile(pixels << 4, 2)))
    statistics = result.statistics.set_index("feature")
    assert list(statistics.index[statistics["p"].isna()]) == ["Mean C1", "Mean C2"]
    assert "Count" not in statistics.index
    expected_density = 1e6 * result.features["Count"][:3].mean() / (32 * 64)
    assert statistics["mean_a"]["Count per megapixel"] == pytest.approx(expected_density)
    for table in (result.folder / "features.csv", result.features):
        evaluation = pfm.evaluate(table, classifiers="none")
        pd.testing.assert_frame_equal(evaluation.statistics, result.statistics)


def test_saturated_objects_are_counted_and_flagged(tmp_path):
    def saturate_marker(pixels):
        return np.stack([pixels[0], np.where(pixels[1] > 200, 4095, pixels[1])])

    result = run_study(write_study(tmp_path / "in", saturate_marker))
    is_treated = result.features["class"] == "treated"
    assert list(result.images["saturated"]) == list(result.features["Count"] * is_treated)
    assert result.images["check"][is_treated].str.contains("saturated").all()
    assert result.particles["saturated"].equals(result.particles["class"] == "treated")
    assert result.statistics.dropna(subset="note")["feature"].tolist() == ["Mean C2"]


def test_predict_matches_channels_and_rejects_other_intensity_scale(tmp_path):
    def shift(pixels):
        return pixels << 2

    training = run_study(write_study(tmp_path / "in"), pfm.train, "NaiveBayes")
    swapped = write_study(tmp_path / "swapped", order=(1, 0)) / "treated"
    result = pfm.predict(training.folder, swapped, tmp_path / "swapped-output", workers=1)
    assert list(result.features["Mean C2"]) == list(training.features["Mean C2"][3:])

    shifted = write_study(tmp_path / "shifted", shift)
    result = pfm.predict(training.folder, shifted, tmp_path / "shifted-output", workers=1)
    assert len(result.failures) == 3
    assert all("intensity scale" in reason for reason in result.failures.values())
