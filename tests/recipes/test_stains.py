"""The `ihc` recipe depends on the specimen alone, and not on the lamp, bit depth or graphics."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import pyfijimorph as pfm
from pyfijimorph.segment.channels import H_DAB_VECTORS
from pyfijimorph.segment.objects import discard_atypical_objects
from pyfijimorph.segment.scale_bars import erase_mask, find_scale_bars
from pyfijimorph.segment.synthetic import (
    generate_fluorescence_field,
    generate_ihc_section,
    generate_tissue_field,
)

SHAPE = (200, 240)
WARM_TINT = np.array([235, 215, 175]) / 250
ACQUISITIONS = {
    "warm": lambda rgb: (rgb * WARM_TINT).round().astype(np.uint8),
    "dim": lambda rgb: (rgb * 0.68).round().astype(np.uint8),
    "below 11 bits": lambda rgb: rgb.astype(np.uint16) * 8,
    "above 11 bits": lambda rgb: rgb.astype(np.uint16) * 9,
    "float": lambda rgb: (rgb * WARM_TINT / 400).astype(np.float32),
}


def apply_recipe(image, name="ihc", **settings):
    """Return the measurements of a shipped recipe, whose first step is its segmenter."""
    steps = pfm.Recipe.load(name).with_settings({"network.zoom": 1, **settings}).steps
    split = [step["step"] for step in steps].index("measure")
    return pfm.measure_objects(pfm.find_objects(image, steps[:split]), image, steps[split:])


def measure_densities(labels, image, **parameters):
    return pfm.measure_objects(labels, image, {"step": "optical_density", **parameters}).objects


def render_stains(haematoxylin, dab, vectors=H_DAB_VECTORS, white=240):
    return (white * 10 ** -(np.dstack([haematoxylin, dab]) @ vectors)).round().astype(np.uint8)


def draw_scale_bar(pixels, colour, box_colour=None):
    image = Image.fromarray(pixels)
    draw = ImageDraw.Draw(image)
    top = image.height - 50
    if box_colour:
        draw.rectangle((60, top, 180, top + 46), box_colour)
    draw.rectangle((70, top + 35, 170, top + 39), colour)
    draw.text((120, top + 30), "100 um", colour, ImageFont.load_default(24), "mb")
    return np.array(image)


@pytest.mark.parametrize("acquisition", ACQUISITIONS)
@pytest.mark.parametrize("is_real", [False, True])
def test_ihc_is_invariant_to_lamp_and_bit_depth(acquisition, is_real):
    rgb = data.immunohistochemistry() if is_real else generate_ihc_section(0, shape=SHAPE)[0]
    expected = apply_recipe(rgb).features
    actual = apply_recipe(ACQUISITIONS[acquisition](rgb)).features
    assert actual["Count"] == pytest.approx(expected["Count"], rel=0.03)
    assert actual["Percent positive"] == pytest.approx(expected["Percent positive"], abs=2)
    assert actual["H-score"] == pytest.approx(expected["H-score"], abs=5)


def test_optical_density_accepts_grey_and_rgb_white_at_any_depth():
    labels = np.ones((8, 8), int)
    rgb = render_stains(0.3 * labels, 0.5 * labels, white=np.array([235, 215, 175]))
    deep_white = [235 * 12, 215 * 12, 175 * 12]
    for image, white in ((rgb, [235, 215, 175]), (rgb.astype(np.uint16) * 12, deep_white)):
        row = measure_densities(labels, image, white=white).iloc[0]
        assert list(row[["Haematoxylin OD", "DAB OD"]]) == pytest.approx([0.3, 0.5], abs=0.01)
    rgb = render_stains(0.3 * labels, 0.5 * labels, white=255)
    assert measure_densities(labels, rgb, white=255)["DAB OD"][1] == pytest.approx(0.5, abs=0.01)
    with pytest.raises(pfm.PyfijimorphError, match="white must be"):
        measure_densities(labels, rgb, white=4000)


def test_optical_density_ignores_white_padding():
    rgb, labels, _ = generate_ihc_section(1, shape=SHAPE)
    dim = ACQUISITIONS["warm"](rgb)
    padded = np.pad(dim, ((0, 41), (0, 0), (0, 0)), constant_values=255)
    actual = measure_densities(np.pad(labels, ((0, 41), (0, 0))), padded)["DAB OD"]
    assert list(actual) == pytest.approx(list(measure_densities(labels, dim)["DAB OD"]), abs=0.005)


@pytest.mark.parametrize("positive_fraction", [0, 0.4])
def test_optical_density_estimates_stain_vectors(positive_fraction):
    _, labels, dab = generate_ihc_section(2, positive=positive_fraction, shape=SHAPE)
    vectors = np.array([[0.62, 0.63, 0.46], [0.33, 0.55, 0.77]])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    rgb = render_stains(np.r_[0, 0.8 * (dab == 0)][labels], np.r_[0, dab][labels], vectors)
    expected = list(dab[[*dict.fromkeys(labels[labels > 0] - 1)]])  # in raster order
    estimated = measure_densities(labels, rgb, vectors="auto")["DAB OD"]
    assert list(estimated) == pytest.approx(expected, abs=0.02)
    assert np.abs(measure_densities(labels, rgb)["DAB OD"] - expected).max() > 0.15


def test_positivity_rejects_crosstalk_of_dark_haematoxylin():
    labels = np.kron([[0, 1, 0, 2, 0]], np.ones((12, 12), int))
    rgb = render_stains(np.r_[0, 1, 0.3][labels], np.r_[0, 0.25, 0.25][labels])
    shipped_steps = pfm.Recipe.load("ihc").steps[-2:]
    classes = pfm.measure_objects(labels, rgb, shipped_steps).objects["object_class"]
    assert list(classes) == ["Negative", "1+"]


def test_recipe_of_earlier_release_keeps_its_settings():
    stored_steps = [
        {"step": "network", "threshold": 0.5, "background": "light"},
        {"step": "optical_density", "vectors": "H DAB", "white": 255.0},
        {"step": "positivity", "measure": "DAB OD", "weak": 0.2, "moderate": 0.4, "strong": 0.6},
    ]
    network, *steps = pfm.Recipe.from_dict({"steps": stored_steps}).steps
    assert not network["white_balance"] and not network["ignore_scale_bar"]
    labels = np.ones((8, 8), int)
    rgb = render_stains(labels, 0.25 * labels, white=255)
    assert pfm.measure_objects(labels, rgb, steps).features["Percent positive"] == 100


def test_membrane_reports_density_and_completeness():
    y, x = np.indices((60, 240))
    offsets = x % 60 - 30
    radii = np.hypot(offsets, y - 30)
    cells = x // 60
    is_stained = (cells == 0) | (cells == 1) & (offsets > 0)
    dab = 0.6 * (is_stained & (np.abs(radii - 16) < 2)) + 0.9 * ((cells == 3) & (radii < 7))
    labels = (cells + 1) * (radii < 7)
    rgb = render_stains(0.4 * (labels > 0), dab)
    objects = measure_densities(labels, rgb, compartments=["membrane"])
    assert list(objects["Membrane completeness"]) == pytest.approx([1, 0.5, 0, 0], abs=0.05)
    assert list(objects["Membrane DAB OD"]) == pytest.approx([0.6, 0.3, 0, 0], abs=0.03)
    assert measure_densities(0 * labels, rgb, compartments=["membrane"]).empty


@pytest.mark.parametrize("colours", [("black",), ("white",), ("yellow",), ("black", "white")])
def test_ihc_ignores_scale_bar(colours):
    rgb = ACQUISITIONS["dim"](generate_ihc_section(3, shape=SHAPE)[0])
    rgb = np.vstack([rgb, np.full((60, SHAPE[1], 3), np.median(rgb, axis=(0, 1)), np.uint8)])
    expected = apply_recipe(rgb).features
    assert apply_recipe(draw_scale_bar(rgb, *colours)).features.equals(expected)


def test_fluorescence_ignores_scale_bar():
    pixels = generate_fluorescence_field(1, shape=SHAPE)[0][..., 0]
    pixels = np.pad(pixels, ((0, 60), (0, 0)), constant_values=np.median(pixels))
    is_bar = draw_scale_bar(np.zeros(pixels.shape, np.uint8), 255) > 127
    expected = apply_recipe(pixels, "fluorescence").features
    actual = apply_recipe(np.where(is_bar, np.uint16(65535), pixels), "fluorescence").features
    assert actual.equals(expected)


def test_find_scale_bars_finds_vertical_bar_and_nothing_in_tissue():
    rgb = data.immunohistochemistry()
    assert not find_scale_bars(rgb).any()
    with_bar = draw_scale_bar(rgb, "black")
    assert find_scale_bars(with_bar.swapaxes(0, 1)).T[(with_bar == 0).all(axis=2)].all()


def test_erase_mask_keeps_largest_part_of_cut_object():
    labels = np.array([[1, 1, 1, 1, 0, 2]])
    erase_mask(labels, np.array([[0, 1, 0, 0, 0, 0]], bool))
    assert labels.tolist() == [[0, 0, 1, 1, 0, 2]]


def test_discard_atypical_objects_keeps_typical_and_cut_objects():
    labels = np.zeros((30, 80), int)
    boxes = [(0, 0, 2, 12), (5, 2, 8, 8), (5, 12, 8, 8), (5, 22, 3, 3), (5, 30, 20, 4)]
    for label, (top, left, height, width) in enumerate(boxes, 1):
        labels[top : top + height, left : left + width] = label
    assert np.array_equal(discard_atypical_objects(labels, 0.4, 3), labels * (labels <= 3))


def test_run_flags_h_and_e_and_reports_background(tmp_path):
    images = {
        "he": generate_tissue_field(0, shape=SHAPE)[0],
        "dab": ACQUISITIONS["warm"](generate_ihc_section(0, shape=SHAPE)[0]),
    }
    result = pfm.run(images, tmp_path, recipe="ihc", pixel_size=0.25)
    table = result.images.set_index("image").sort_index()
    assert list(table["check"].fillna("")) == ["", "not H-DAB"]
    assert any("not H-DAB" in notice for notice in result.notices)
    white = table.iloc[0][["white_red", "white_green", "white_blue"]]
    assert list(white) == pytest.approx([235, 215, 175], rel=0.07)


def test_slide_measures_pale_tissue_on_any_background(tmp_path):
    y, x = np.indices((256, 512))
    is_nucleus = np.hypot(x % 32 - 16, y % 32 - 16) < 8
    rows = []
    for white in (245, 190):
        rgb = render_stains(0.12 * is_nucleus, 0.6 * (is_nucleus & (x < 64)), white=white)
        path = tmp_path / f"{white}.tif"
        tifffile.imwrite(path, np.pad(rgb, ((0, 0), (0, 512), (0, 0)), "edge"), tile=(256, 256))
        options = {"recipe": "ihc", "field_size": 256, "pixel_size": 0.4}
        rows.append(pfm.slide(path, tmp_path / str(white), **options).slides.iloc[0])
    assert [(row["Count"], row["Percent positive"]) for row in rows] == [(128, 12.5)] * 2
    assert rows[1]["tissue_area"] == pytest.approx(rows[0]["tissue_area"], rel=0.1)
