import io

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Image
from pyfijimorph.recipes.bound_step import apply_steps
from pyfijimorph.recipes.cell_recipes import insert_cell_model
from pyfijimorph.recipes.field import ClassImage, Field
from pyfijimorph.recipes.steps.cells import cell_types
from pyfijimorph.recipes.steps.classification import classify, positivity
from pyfijimorph.segment.cells.model import CellModel
from pyfijimorph.segment.cells.preprocessing import InputFormat
from pyfijimorph.segment.cells.scores import count_matches
from tests.cell_images import generate_cell_image
from tests.helpers import ROOT

RELEASED_MODEL = ROOT / "tests/released/cell-model-1.npz"
DENSITIES = [0.0, 0.1, 0.3, 0.5, 0.7, 0.0]


def create_field(names=None, class_indices=None):
    """Return six objects, whose measured grades are 0, 0, 1, 2, 3 and 0."""
    field = Field(Image(np.zeros((2, 12), np.uint8)))
    field.labels = np.tile(np.arange(1, 7).repeat(2), (2, 1))
    field.add_measures(pd.DataFrame({"DAB OD": DENSITIES, "Area": [1, 1, 1, 1, 9, 9]}))
    if names:
        field.class_image = ClassImage(np.array(class_indices)[field.labels - 1], names)
        cell_types(field)
    return field


def grade_objects(field):
    positivity(field, weak=0.2, moderate=0.4, strong=0.6)
    return field


def test_learned_grades_override_thresholds():
    field = grade_objects(create_field(["negative", "positive"], [0, 1, 0, 1, 1, 0]))
    assert field.features == {"Count": 6, "Positive": 3, "Percent positive": 50, "H-score": 100}
    assert list(field.objects["object_class"][:4]) == ["Negative", "1+", "Negative", "2+"]


def test_each_cell_type_gets_its_own_index():
    field = grade_objects(create_field(["absent", "stroma", "tumour"], [1, 1, 2, 2, 2, 2]))
    assert field.features["Percent positive"] == 50
    assert field.features["tumour count"] == 4
    assert field.features["tumour percent positive"] == 75
    assert field.features["tumour H-score"] == 150
    assert field.features["stroma percent positive"] == 0
    assert field.features["absent count"] == 0
    assert np.isnan(field.features["absent H-score"])


def test_ungraded_class_is_excluded_from_learned_index():
    names = ["Stroma", "Tumor: Negative", "Tumor: Positive"]
    field = grade_objects(create_field(names, [1, 1, 1, 2, 0, 0]))
    assert field.features["Count"] == field.features["Tumor count"] == 4
    assert field.features["Percent positive"] == field.features["Tumor percent positive"] == 25
    assert field.features["Stroma percent positive"] == 50


def test_positivity_keeps_earlier_classes():
    field = create_field()
    classify(field, measure="Area", thresholds=(5,), classes=("small", "large"))
    grade_objects(field)
    assert list(field.objects["cell_type"]) == ["small"] * 4 + ["large"] * 2
    assert list(field.objects["object_class"][2:5]) == ["1+", "2+", "3+"]
    assert field.features["large H-score"] == 150


def test_repeated_positivity_adds_no_cell_type():
    assert "cell_type" not in grade_objects(grade_objects(create_field())).objects


def measure_cells(pixels, settings=None):
    recipe = insert_cell_model(pfm.Recipe.load("ihc"), RELEASED_MODEL).with_settings(settings or {})
    return apply_steps(Field(Image(pixels, is_rgb=True)), recipe.bind_steps())


@pytest.mark.parametrize(
    "transform",
    [
        lambda rgb: rgb,
        lambda rgb: (rgb * [0.92, 0.84, 0.69]).astype(np.uint8),
        lambda rgb: rgb.astype(np.uint16) * 11,
    ],
    ids=["original", "tinted", "12-bit"],
)
def test_released_model_finds_only_annotated_classes(transform):
    rgb, points = generate_cell_image(100)
    objects = measure_cells(transform(rgb)).objects
    assert len(objects) == len(points)
    for name, expected in points.groupby("class"):
        positions = objects[objects["cell_type"] == name][["X", "Y"]].to_numpy()
        assert count_matches(expected[["x", "y"]].to_numpy(), positions, 3) == len(expected)


def test_zoom_matches_another_magnification():
    rgb, points = generate_cell_image(101)
    field = measure_cells(rgb.repeat(2, axis=0).repeat(2, axis=1), {"cells.zoom": 0.5})
    assert field.features["Count"] == len(points)


def test_empty_image_has_no_cells():
    assert measure_cells(np.full((30, 50, 3), (240, 238, 235), np.uint8)).features["Count"] == 0


def test_invalid_model_file_is_rejected():
    for content in (b"text", (ROOT / "tests/released/network-2.npz").read_bytes()):
        with pytest.raises(InputError, match="not a cell model"):
            CellModel.from_bytes(content, "model.npz")
    buffer = io.BytesIO()
    np.savez(buffer, **{**np.load(RELEASED_MODEL), "cell_model_format": 99})
    with pytest.raises(InputError, match="99"):
        CellModel.from_bytes(buffer.getvalue(), "model.npz")


def test_marker_channels_keep_their_training_range():
    channels = np.full((32, 32, 2), 10, np.uint16)
    channels[8:16, 8:16] = (900, 400)
    input_format = InputFormat.from_image(channels[..., 0], channels, None)
    dimmer = channels // np.array([1, 4], np.uint16)
    assert input_format.prepare_input(dimmer[..., 0], dimmer, None)[10, 10, 3:].tolist() == [0, 128]
    with pytest.raises(InputError, match="2-channel 16-bit fluorescence; received a 1-channel"):
        input_format.prepare_input(channels[..., 0], channels[..., 0], None)
