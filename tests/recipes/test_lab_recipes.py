"""The recipes `ihc` and `fluorescence`, on synthetic images with known ground truth."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

import pyfijimorph as pfm
from pyfijimorph.measure import spatial
from pyfijimorph.segment.synthetic import generate_fluorescence_field, generate_ihc_section
from tests.helpers import read_pixels, run_cli, save_channels, save_image

SHAPE = (480, 600)


def create_rectangle(left, top, right, bottom, **properties):
    """Return a QuPath annotation as a GeoJSON feature."""
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": {"objectType": "annotation", **properties},
    }


@pytest.fixture(scope="module")
def mouse_study(tmp_path_factory):
    """Two classes of three mice with two images each, and a left and right region per image."""
    directory = tmp_path_factory.mktemp("mice")
    regions = [
        create_rectangle(0, 0, 150, 200, classification={"name": "Tumor"}),
        create_rectangle(150, 0, 240, 200, name="=edge"),
    ]
    (directory / "regions").mkdir()
    for seed in range(12):
        class_name, base_fraction = (("control", 0.6), ("treated", 0.2))[seed // 6]
        mouse = seed // 2
        image = generate_ihc_section(seed, positive=base_fraction + 0.04 * mouse, shape=(200, 240))[
            0
        ]
        save_image(directory / "images" / class_name / f"mouse{mouse}" / f"f{seed}.png", image)
        (directory / "regions" / f"f{seed}.geojson").write_text(json.dumps(regions))
    return directory


def test_ihc_matches_ground_truth_from_3_to_90_percent(tmp_path):
    sections = [
        generate_ihc_section(seed, positive=fraction, shape=SHAPE)
        for seed, fraction in enumerate((0.03, 0.15, 0.5, 0.9))
    ]
    result = pfm.run([image for image, _, _ in sections], tmp_path, recipe="ihc")
    for (_, _, dab), (_, row) in zip(sections, result.features.iterrows(), strict=True):
        expected_h_score = 100 * np.digitize(dab, [0.2, 0.4, 0.6]).mean()
        assert row["Count"] == pytest.approx(len(dab), rel=0.03)
        assert row["Percent positive"] == pytest.approx(100 * (dab > 0).mean(), abs=2)
        assert row["H-score"] == pytest.approx(expected_h_score, abs=8)
        assert row["Positive"] == round(row["Count"] * row["Percent positive"] / 100)
    assert "stroma" in result.report.read_text("utf-8")
    assert "metrics" not in result.tables


def test_fluorescence_measures_raw_values_under_uneven_illumination(tmp_path):
    fields = [
        generate_fluorescence_field(seed, marker=400 + 700 * seed, shape=SHAPE) for seed in range(3)
    ]
    for index, (pixels, _) in enumerate(fields):
        save_channels(tmp_path / "images" / f"{index}.tif", pixels)
    with pytest.raises(pfm.PyfijimorphError, match="--channel 1 to 2"):
        pfm.run(tmp_path / "images", tmp_path / "out", recipe="fluorescence")
    result = pfm.run(tmp_path / "images", tmp_path / "out", recipe="fluorescence", channel=1)
    for (pixels, labels), (_, row) in zip(fields, result.features.iterrows(), strict=True):
        assert row["Count"] == pytest.approx(labels.max(), rel=0.03)
        for channel in (0, 1):
            means = ndimage.mean(pixels[..., channel], labels, range(1, labels.max() + 1))
            assert row[f"Mean C{channel + 1}"] == pytest.approx(means.mean(), rel=0.02)


def test_fluorescence_requires_channel_for_merged_rgb(tmp_path):
    blue, green = (generate_fluorescence_field(seed)[0][..., 0] // 16 for seed in (1, 2))
    image = save_image(tmp_path / "a.png", np.dstack([0 * blue, green, blue]).astype(np.uint8))
    with pytest.raises(pfm.PyfijimorphError, match="several dyes"):
        pfm.run(image, tmp_path / "out", recipe="fluorescence")
    row = pfm.run(image, tmp_path / "out", recipe="fluorescence", channel="blue").features.iloc[0]
    assert row["Mean C1"] == 0
    assert row["Mean C3"] > 2 * row["Mean C2"]


@pytest.mark.slow
def test_ihc_command_compares_classes_and_exports_objects(mouse_study, tmp_path):
    flags = "--recipe ihc --export xlsx --export geojson".split()
    process = run_cli("run", mouse_study / "images", "-o", tmp_path / "out", *flags)
    assert process.returncode == 0, process.stderr
    assert "Percent positive" in process.stdout
    result = pfm.Result(tmp_path / "out")
    row = result.statistics.set_index("feature").loc["Percent positive"]
    assert list(row[["a", "b", "n_a", "n_b"]]) == ["control", "treated", 3, 3]
    assert row["difference_low"] < -28 < row["difference_high"] < 0
    assert list(result.group_means["samples"]) == [2] * 6
    particles = result.particles
    assert list(particles)[-3:] == ["object_class", "class", "group"]
    workbook = pd.read_excel(result.folder / "results.xlsx", sheet_name=None)
    pd.testing.assert_frame_equal(workbook["particles"], particles, check_dtype=False)

    geojson = json.loads((result.folder / "geojson/control/mouse0/f0.geojson").read_text())
    expected = particles[particles["image"] == "control/mouse0/f0.png"]
    properties = [feature["properties"] for feature in geojson["features"]]
    classes = [nucleus["classification"]["name"] for nucleus in properties]
    densities = [nucleus["measurements"]["DAB OD"] for nucleus in properties]
    assert classes == list(expected["object_class"])
    assert densities == pytest.approx(list(expected["DAB OD"]))

    # In the table of nuclei, the statistical unit is still the mouse.
    statistics = pfm.evaluate(result.folder / "particles.csv", classifiers="none").statistics
    assert set(statistics["n_a"]) == {3}
    assert "DAB OD" in set(statistics["feature"])


def test_ihc_reports_row_for_each_named_region(mouse_study, tmp_path):
    result = pfm.run(
        mouse_study / "images", tmp_path, recipe="ihc", include=mouse_study / "regions"
    )
    regions = result.regions
    assert list(regions["region"][:2]) == ["Tumor", "=edge"]
    assert list(regions["region_area"][:2]) == [150 * 200, 90 * 200]
    totals = regions.groupby("image")[["Count", "Positive"]].sum()
    assert totals.equals(result.features.set_index("image")[["Count", "Positive"]].sort_index())
    object_counts = result.particles.groupby(["image", "region"]).size()
    assert (regions.set_index(["image", "region"])["Count"] - object_counts == 0).all()
    assert set(result.region_statistics["region"]) == {"Tumor", "=edge"}
    assert not any("stroma" in notice for notice in result.notices)


def test_ihc_preview_shows_thresholds(mouse_study):
    image = mouse_study / "images/control/mouse0/f0.png"
    figure = pfm.preview(image, recipe="ihc", vary="positivity.weak", values=[0.1, 0.39])
    percentages = [int(axes.get_title().split()[1].rstrip("%")) for axes in figure.axes]
    assert len(percentages) == 2
    assert percentages[0] > percentages[1]
    assert "from 0.39" in figure.axes[1].texts[0].get_text().replace("\n", " ")


@pytest.mark.slow
def test_classify_by_pixels_recovers_positive_fraction(tmp_path):
    rgb, labels, dab = generate_ihc_section(1, positive=0.4)
    scribbles = np.r_[3, np.where(dab > 0, 2, 1)][labels].astype(np.uint8)
    model = tmp_path / "a.model"
    pfm.train_pixels(
        [rgb], model, recipe="ihc", annotations=[scribbles], scribbles=True, pixels=1500, trees=8
    )
    steps = [
        {"step": "network"},
        {"step": "select", "min_size": 30},
        {"step": "classify_by_pixels", "model": model},
    ]
    image = generate_ihc_section(2, positive=0.7)[0]
    features = pfm.run([image], tmp_path / "out", recipe=pfm.Recipe(steps=steps)).features
    assert features["class 2 %"][0] == pytest.approx(70, abs=4)


def test_ihc_slide_reports_totals_and_hot_spot(tmp_path, monkeypatch):
    monkeypatch.setattr(spatial, "HOT_SPOT_NUCLEUS_COUNT", 100)
    left, _, left_dab = generate_ihc_section(0, positive=0.1, shape=(600, 600))
    right, _, right_dab = generate_ihc_section(1, positive=0.8, shape=(600, 600))
    dab = np.concatenate([left_dab, right_dab])
    tifffile.imwrite(tmp_path / "a.tif", np.hstack([left, right]), tile=(256, 256))
    result = pfm.slide(tmp_path / "a.tif", tmp_path / "out", recipe="ihc", pixel_size=0.25)
    row = result.slides.iloc[0]
    assert row["Count"] == row["objects"] == pytest.approx(len(dab), rel=0.03)
    assert row["Percent positive"] == pytest.approx(100 * row["Positive"] / row["Count"])
    assert row["Percent positive"] == pytest.approx(100 * (dab > 0).mean(), abs=2)
    assert row["Hot spot percent positive"] >= 80
    assert row["Hot spot X"] > 0.25 * 700


def test_fluorescence_slide_measures_every_dim_tile(tmp_path):
    pixels, labels = generate_fluorescence_field(1, shape=SHAPE)
    dim_pixels = (pixels.clip(250) - 250).astype(float) / 200
    slide = save_channels(tmp_path / "a.tif", dim_pixels.astype(np.uint8))
    options = {"recipe": "fluorescence", "channel": 1}
    row = pfm.slide(slide, tmp_path / "out", field_size=256, **options).slides.iloc[0]
    untiled = pfm.run(slide, tmp_path / "untiled", **options)
    assert row["Count"] == pytest.approx(labels.max(), rel=0.05)
    assert row["Mean C2"] == pytest.approx(untiled.features["Mean C2"][0], rel=0.02)
    assert read_pixels(untiled.folder / "labels" / "a.tif").max() == untiled.features["Count"][0]
