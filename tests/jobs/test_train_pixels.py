"""Tests of the `train_pixels` job."""

import json

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.shapes import encode_roi_zip
from pyfijimorph.core.errors import InputError
from pyfijimorph.io import outlines
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import FIJI_HOME, SHARED, needs_shared, read_pixels, save_image

FAST_OPTIONS = {"pixels": 1500, "trees": 10}
TEST_IMAGE, TRUE_LABELS = generate_tissue_field(50, shape=(130, 140))
ENHANCED_IMAGE = pfm.bilateral(pfm.clahe(TEST_IMAGE))


def compute_dice(model):
    predicted = model.predict(ENHANCED_IMAGE) == 0
    return 2 * (predicted & (TRUE_LABELS > 0)).sum() / (predicted.sum() + (TRUE_LABELS > 0).sum())


def write_window(path, labels):
    window = np.zeros(labels.shape, np.uint8)
    window[40:110, 50:130] = labels[40:110, 50:130] > 0
    save_image(path.with_suffix(".TIF"), window * 255)


def write_scribbles(path, labels):
    save_image(
        path.with_suffix(".png"),
        (np.where(labels > 0, 1, 2) * (np.arange(192) % 9 == 0)).astype(np.uint8),
    )


def write_qupath_classes(path, labels):
    content = json.loads(
        outlines.encode_geojson(np.where(labels > 0, 1, 2) * (np.arange(192) < 80))
    )
    for feature, name in zip(content["features"], ("Nucleus", "Background"), strict=True):
        feature["properties"] = {"objectType": "annotation", "classification": {"name": name}}
    path.with_suffix(".geojson").write_text(json.dumps(content))


@pytest.mark.parametrize(
    "write",
    [
        write_window,
        write_scribbles,
        write_qupath_classes,
        lambda path, labels: path.with_suffix(".zip").write_bytes(encode_roi_zip(labels)),
    ],
)
def test_train_pixels_accepts_each_annotation_format(tmp_path, write):
    (tmp_path / "drawn").mkdir()
    for seed in range(3):
        rgb, labels = generate_tissue_field(seed, shape=(160, 192))
        save_image(tmp_path / "images" / f"{seed}.png", rgb)
        write(tmp_path / "drawn" / str(seed), labels)
    options = {"annotations": tmp_path / "drawn", **FAST_OPTIONS}
    if write is write_scribbles:
        with pytest.raises(InputError, match="--scribbles"):
            pfm.train_pixels(tmp_path / "images", **options)
    result = pfm.train_pixels(tmp_path / "images", scribbles=write is write_scribbles, **options)
    assert compute_dice(result.model) > 0.85 and min(result.dice.values()) > 0.85
    assert result.held_out == "1 of 3 images"


def test_train_pixels_is_deterministic_on_both_engines(study, tmp_path, engine):
    options = {
        "annotations": study / "masks",
        "fiji": engine.get_runner_name("tws") == "fiji" and FIJI_HOME,
        **FAST_OPTIONS,
    }
    images = study / "images" / "*" / "0[01].png"
    first, second = (
        pfm.train_pixels(images, tmp_path / name, **options).model
        for name in ("a.model", "b.model.gz")
    )
    loaded = pfm.PixelClassifier.load(tmp_path / "b.model.gz")
    np.testing.assert_array_equal(
        first.predict_proba(ENHANCED_IMAGE), second.predict_proba(ENHANCED_IMAGE)
    )
    np.testing.assert_array_equal(
        engine.classify(ENHANCED_IMAGE, loaded), first.predict(ENHANCED_IMAGE)
    )
    assert compute_dice(loaded) > 0.85 and (b"FastRandomForest" in first.content) == bool(
        options["fiji"]
    )
    with pytest.raises(InputError, match="--overwrite"):
        pfm.train_pixels(images, tmp_path / "a.model", **options)


@needs_shared
def test_train_pixels_drops_unsupported_arff_columns(engine, tmp_path):
    directory = SHARED / "data" / "formats" / "tws" / "telemedicina"
    with pytest.raises(InputError, match="only one class"):  # as this lab saved it
        pfm.train_pixels(directory / "data.arff")
    two_classes = (directory / "data.arff").read_text().replace(",'class 1'\n", ",background\n", 60)
    (tmp_path / "data.arff").write_text(two_classes)
    result = pfm.train_pixels(tmp_path / "data.arff", trees=10)
    assert "Anisotropic" in result.notices[0] and len(result.model.classes) == 3
    image = read_pixels(directory / "nodulo20.png")[60:190, 60:190, :3]
    np.testing.assert_array_equal(engine.classify(image, result.model), result.model.predict(image))


def test_train_pixels_writes_overlays_and_model_requires_same_enhancement(study, tmp_path):
    options = {"annotations": study / "masks", "pixels": 1000, "trees": 5}
    result = pfm.train_pixels(study / "images", tmp_path / "a.model", **options)
    assert len(result.overlays.axes) == 6 and result.overlays_file.stat().st_size > 10_000
    image = study / "images" / "benign" / "00.png"
    model_options = {"pixel_model": tmp_path / "a.model"}
    pfm.run(image, tmp_path / "same", **model_options)
    with pytest.raises(pfm.PyfijimorphError, match=r"clahe\.block_size=127, .* has 63"):
        pfm.run(image, tmp_path / "out", settings={"clahe.block_size": 63}, **model_options)
    unenhanced_recipe = pfm.Recipe(steps=[{"step": "tws"}, {"step": "analyze_particles"}])
    with pytest.raises(pfm.PyfijimorphError, match="clahe, bilateral, and this recipe has none"):
        pfm.run(image, tmp_path / "out", recipe=unenhanced_recipe, **model_options)


@pytest.mark.parametrize(
    ("geometry", "message"),
    [
        ({"type": "Point", "coordinates": [20, 20]}, "has points.*train-cells"),
        (
            {"type": "Polygon", "coordinates": [[[5, 5], [40, 5], [40, 40], [5, 5]]]},
            "several classes.*--scribbles.*--coverage full",
        ),
    ],
)
def test_train_pixels_rejects_points_and_merged_classes(geometry, message, tmp_path):
    names = ["tumour"] if geometry["type"] == "Point" else ["tumour", "stroma"]
    for name in names:
        save_image(tmp_path / "images" / f"{name}.png", TEST_IMAGE)
        feature = {"geometry": geometry, "properties": {"classification": {"name": name}}}
        (tmp_path / "shapes").mkdir(exist_ok=True)
        (tmp_path / "shapes" / f"{name}.geojson").write_text(json.dumps([feature]))
    with pytest.raises(InputError, match=message):
        pfm.train_pixels(tmp_path / "images", annotations=tmp_path / "shapes")
