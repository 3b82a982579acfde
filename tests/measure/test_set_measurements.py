"""The `measure` step against ImageJ's Set Measurements."""

from typing import get_args

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.measure.set_measurements import Measurement
from pyfijimorph.segment.objects import label_objects
from pyfijimorph.segment.synthetic import generate_fluorescence_field
from tests.helpers import save_image

CHANNELS, LABELS = generate_fluorescence_field(2, shape=(120, 150))
MEASURE_ALL_STEP = {"step": "measure", "measurements": get_args(Measurement)}
PLANE_16_BIT = np.where(CHANNELS[..., 1] % 9 > 0, CHANNELS[..., 1], 0)  # the zeros exercise %Area
PLANES = {
    "8": (PLANE_16_BIT // 16).astype(np.uint8),
    "16": PLANE_16_BIT,
    "32": PLANE_16_BIT.astype(np.float32) / 7.3,
}


@pytest.mark.parametrize("bit_depth", PLANES)
def test_measurements_equal_imagej(bit_depth, tmp_path):
    image_path = tmp_path / "a.tif"
    tifffile.imwrite(image_path, PLANES[bit_depth])
    mask_path = save_image(tmp_path / "masks" / "mask.png", (LABELS > 0) * np.uint8(255))
    macro_path = tmp_path / "measure.ijm"
    macro_path.write_text(
        f"""run("Set Scale...", "distance=2 known=1 unit=um global");
        run("Set Measurements...", "{" ".join(get_args(Measurement))} redirect=a.tif decimal=7");
        open("{mask_path.as_posix()}"); setThreshold(255, 255);
        run("Analyze Particles...", "display");"""
    )
    expected = pfm.macro(macro_path, image_path, tmp_path / "out", mode="open").Results
    actual = pfm.measure_objects(
        LABELS, PLANES[bit_depth], MEASURE_ALL_STEP, pixel_size=0.5
    ).objects
    actual = actual.rename(columns=lambda name: name.removesuffix(" C1"))
    assert len(actual.columns) == 33
    for name in actual:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


def test_compartments_expand_without_overlap():
    labels = np.zeros((40, 60), int)
    labels[15:25, 10:20] = 1
    labels[15:25, 24:34] = 2
    pixels = np.dstack([100 * labels, np.where(np.arange(60) < 22, 7, 9) * (labels == 0)])
    image = pfm.Image(pixels.astype(np.uint16))
    step = {
        **MEASURE_ALL_STEP,
        "compartments": ["nucleus", "ring", "cell"],
        "distance": 2,
        "unit": "um",
    }
    table = pfm.measure_objects(labels, image, step, pixel_size=0.5, channel=1).objects
    assert list(table["Mean C1"]) == [100, 200]
    assert list(table["Ring Mean C2"]) == [7, 9]
    assert list(table["Cell Area"]) == list(table["Area"] + table["Ring Area"])
    assert list(table["Cell Width"]) == [8, 8]
    assert list(table["Cell Height"]) == [9, 9]


def test_empty_label_image_gives_same_columns():
    step = {**MEASURE_ALL_STEP, "compartments": ["nucleus", "ring", "cell"]}
    empty = pfm.measure_objects(np.zeros_like(LABELS), PLANE_16_BIT, step).objects
    assert empty.empty
    assert list(empty) == list(pfm.measure_objects(LABELS, PLANE_16_BIT, step).objects)


def test_two_classify_steps_give_combined_classes():
    labels = label_objects(LABELS)
    pixels = np.dstack([10 * (labels % 2), 10 * (labels % 3 == 0)]).astype(np.uint8)
    steps = [
        "measure",
        {"step": "classify", "measure": "Mean C1", "thresholds": [10], "classes": ["A-", "A+"]},
        {"step": "classify", "measure": "Mean C2", "thresholds": [5], "classes": ["B-", "B+"]},
    ]
    result = pfm.measure_objects(labels, pfm.Image(pixels), steps, channel=1)
    label_values = np.arange(1, labels.max() + 1)
    assert result.features["A+ count"] == (label_values % 2).sum()
    assert result.features["A+: B+ %"] == pytest.approx(100 * (label_values % 6 == 3).mean())
    assert list(result.objects["object_class"][:3]) == ["A+: B-", "A-: B-", "A+: B+"]
