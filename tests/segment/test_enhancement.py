"""Invariants of the contrast enhancements."""

import numpy as np
from skimage.color import rgb2hsv

from pyfijimorph.segment.channels import extract_channel
from pyfijimorph.segment.enhancement import (
    apply_laplacian_sharpening,
    equalize_bihistogram,
    transform_hsv_value,
)
from pyfijimorph.segment.synthetic import generate_tissue_field

RGB, LABELS = generate_tissue_field(2, atypia=1)


def compute_mean_value_gradient(rgb):
    return np.abs(np.diff(rgb.max(axis=2).astype(float))).mean()


def test_equalize_bihistogram_keeps_levels_on_their_side_of_mean():
    grey = extract_channel(RGB, "cyan")
    mean_level = int(grey.mean())
    equalized = equalize_bihistogram(grey)
    np.testing.assert_array_equal(equalized > mean_level, grey > mean_level)
    assert equalized.max() == 255


def test_sharpening_hsv_value_preserves_hue_and_saturation():
    sharpened = transform_hsv_value(RGB, lambda value: apply_laplacian_sharpening(value, 1, 1))
    assert compute_mean_value_gradient(sharpened) > compute_mean_value_gradient(RGB)
    assert np.abs(rgb2hsv(sharpened) - rgb2hsv(RGB))[LABELS > 0][:, :2].mean() < 0.005
