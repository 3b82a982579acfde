"""The Trainable Weka Segmentation feature planes."""

import numpy as np

import pyfijimorph as pfm
from pyfijimorph.embedded import pixel_features
from pyfijimorph.embedded.feature_names import list_default_features, parse_feature_name
from tests.embedded.helpers import GREY, compute_all_features
from tests.helpers import SHARED, needs_shared, read_pixels


def test_quantized_angles_round_to_same_byte_as_arccos():
    near_boundaries = [np.cos(angle) + 1e-9 * np.arange(-300, 300) for angle in (1, 3)]
    cosines = np.concatenate([np.linspace(-1, 1, 999), *near_boundaries])
    expected, actual = (
        (function(cosines) * np.float32(0.5) + np.float32(0.5)).astype(int)
        for function in (pixel_features._compute_angles, pixel_features._compute_quantized_angles)
    )
    assert set(expected) == {0, 1, 2}
    np.testing.assert_array_equal(actual, expected)


def test_features_are_independent_of_tile_shape(monkeypatch):
    expected = compute_all_features(GREY)
    monkeypatch.setattr(pixel_features, "TILE_SHAPE", (44, 36))
    np.testing.assert_array_equal(compute_all_features(GREY), expected)


@needs_shared
def test_features_equal_plugin_reference():
    directory = SHARED / "reference" / "plugins"
    expected = np.load(directory / "expected" / "tws-features.npz")
    rgb = read_pixels(directory / "inputs" / "features.png")
    for image_type, image in (("rgb", rgb), ("grey", pfm.to_grey(rgb))):
        names = list_default_features(image_type == "rgb")
        assert names == list(expected[f"{image_type}_names"])
        assert all(map(parse_feature_name, names))
        np.testing.assert_array_equal(
            compute_all_features(image).T.astype(np.float32).ravel(),
            expected[image_type].astype(np.float32).ravel(),
        )
