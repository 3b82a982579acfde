"""The kinds that steps declare for their columns, checked against how the values behave."""

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.feature_kinds import COUNT, FeatureKind
from pyfijimorph.recipes.bound_step import apply_steps
from pyfijimorph.recipes.column_kinds import (
    infer_feature_kinds,
    resolve_feature_kinds,
    translate_field_features,
    translate_field_objects,
)
from pyfijimorph.recipes.registry import _STEPS, Stage
from pyfijimorph.stats.pooling import pool_features

ALL_MEASUREMENTS = {
    "step": "measure",
    "measurements": [
        *("area", "mean", "standard", "modal", "min", "centroid", "center", "perimeter"),
        *("bounding", "fit", "shape", "feret's", "integrated", "median", "skewness"),
    ],
}
MEANS = {"step": "summarise", "statistics": ["value"]}
RECIPES = [
    ["count", "shape", ALL_MEASUREMENTS, MEANS],
    ["analyze_particles"],
    [
        "measure",
        {"step": "positivity", "measure": "Mean C1", "weak": 700, "moderate": 900, "strong": 1100},
    ],
    ["measure", {"step": "classify", "measure": "Mean C1", "thresholds": [900]}],
]


def generate_rectangles():
    """Return uint16 pixels and labels, with three objects left of column 40 and six right of it."""
    rng = np.random.default_rng(0)
    labels = np.zeros((60, 100), np.int32)
    corners = [(row, column) for row in (4, 24, 44) for column in (14, 50, 76)]
    for label, (row, column) in enumerate(corners, 1):
        labels[row : row + rng.integers(5, 9), column : column + rng.integers(9, 14)] = label
    pixels = np.r_[50, 500 + 90 * np.arange(9)][labels] + rng.integers(0, 40, labels.shape)
    return pixels.astype(np.uint16), labels


def measure_field(pixels, labels, steps, pixel_size=None, segmenter="auto_threshold"):
    """Return the measured field, and the declarations of `steps`."""
    configs = [{"step": step} if isinstance(step, str) else step for step in [segmenter, *steps]]
    bound_steps = pfm.Recipe.from_dict({"format": 1, "name": "test", "steps": configs}).bind_steps()
    field = pfm.Field(pfm.Image(pixels, pixel_size and (pixel_size, pixel_size)))
    field.labels = labels
    apply_steps(field, [step for step in bound_steps if step.stage == Stage.MEASURE])
    return field, [step.kinds for step in bound_steps]


def resolve_kinds(field, declarations):
    return resolve_feature_kinds(field.features, declarations, field.objects.columns)


@pytest.fixture
def restore_registry():
    yield
    _STEPS.pop("count_spots", None)


@pytest.mark.parametrize("steps", RECIPES)
def test_pooled_parts_of_field_equal_whole_field(steps):
    pixels, labels = generate_rectangles()
    whole, declarations = measure_field(pixels, labels, steps, 0.5)
    left, _ = measure_field(pixels[:, :40], labels[:, :40], steps, 0.5)
    right, _ = measure_field(pixels[:, 40:], labels[:, 40:], steps, 0.5)
    translate_field_features(right, declarations, (40, 0))
    kinds = resolve_kinds(whole, declarations)
    assert set(kinds) == set(whole.features)

    values = pd.DataFrame([left.features, right.features], dtype=float)
    denominators = {"objects": pd.Series([3, 6]), "area": pd.Series([40, 60])}
    pooled = pool_features(values, [pd.Series([0, 0])], kinds, denominators).iloc[0]
    for name, kind in kinds.items():
        actual = values[name].sum() if kind.is_additive else pooled[name]
        assert actual == pytest.approx(whole.features[name], rel=1e-5), name


@pytest.mark.parametrize(
    "steps", [*RECIPES, [{"step": "texture", "families": ["edge", "laws"]}, MEANS]]
)
def test_only_intensity_dependent_features_change_with_intensity_scale(steps):
    pixels, labels = generate_rectangles()
    field, declarations = measure_field(pixels, labels, steps)
    scaled, _ = measure_field(pixels * 16, labels, steps)
    for name, kind in resolve_kinds(field, declarations).items():
        is_unchanged = scaled.features[name] == pytest.approx(field.features[name], rel=1e-5)
        assert kind.depends_on_intensity != is_unchanged, name


def test_every_feature_depends_on_intensity_after_fixed_threshold():
    segmenter = {"step": "threshold", "lower": 300}
    kinds = resolve_kinds(*measure_field(*generate_rectangles(), ["count"], segmenter=segmenter))
    assert kinds["Count"].is_additive and kinds["Count"].depends_on_intensity


def test_translated_objects_equal_objects_of_padded_image():
    pixels, labels = generate_rectangles()
    steps = [{**ALL_MEASUREMENTS, "compartments": ["nucleus", "cell"], "distance": 2}, "count"]
    field, declarations = measure_field(pixels, labels, steps, 0.5)
    padding = ((20, 0), (10, 0))
    expected, _ = measure_field(np.pad(pixels, padding), np.pad(labels, padding), steps, 0.5)
    translate_field_objects(field, declarations, (10, 20))
    pd.testing.assert_frame_equal(field.objects, expected.objects)


def test_dispersion_of_coordinate_is_not_translated():
    summary = {"step": "summarise", "measures": ["X"], "statistics": ["median", "sd"]}
    field, declarations = measure_field(*generate_rectangles(), ["measure", summary])
    expected = {"X median": field.features["X median"] + 7, "X sd": field.features["X sd"]}
    translate_field_features(field, declarations, (7, 0))
    assert field.features == expected


def test_user_step_declares_kinds(restore_registry):
    features = {"* spots": "count", "* bright %": FeatureKind("fraction", "* spots")}

    @pfm.step("measure", features=features, measures={"Spots": "count"})
    def count_spots(field):
        field.add_measures(pd.DataFrame({"Spots": range(9), "Contrast": range(9)}))
        field.features |= {"red spots": 4, "red bright %": 25, "undeclared": 1}

    kinds = resolve_kinds(*measure_field(*generate_rectangles(), ["count_spots", MEANS]))
    assert kinds == {
        "red spots": COUNT,
        "red bright %": FeatureKind("fraction", "red spots"),
        "Spots": FeatureKind("ratio", "objects"),
        "Contrast": FeatureKind("ratio", "objects"),
    }


@pytest.mark.parametrize(
    ("features", "message"),
    [({"a": "fraction"}, "denominator"), ({"a": "volume"}, "one of count"), (["a"], "a mapping")],
)
def test_step_rejects_invalid_kind(features, message):
    with pytest.raises(pfm.PyfijimorphError, match=message):
        pfm.step("measure", features=features)


def test_wildcards_apply_to_unknown_table_only_with_all_columns_of_step():
    assert infer_feature_kinds(["Count", "Fat %"]) == {"Count": COUNT}
    assert infer_feature_kinds(["Count", "ER count", "ER %"])["ER %"].denominator == "Count"
