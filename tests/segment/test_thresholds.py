"""Watershed and mass segmentation of synthetic images."""

import numpy as np
from scipy import ndimage

from pyfijimorph.segment.channels import extract_channel
from pyfijimorph.segment.enhancement import segment_breast
from pyfijimorph.segment.scores import score_segmentation
from pyfijimorph.segment.synthetic import generate_tissue_field
from pyfijimorph.segment.thresholds import segment_mass, segment_with_watershed


def test_segment_with_watershed_finds_nuclei():
    rgb, truth = generate_tissue_field(2, atypia=1)
    labels = segment_with_watershed(extract_channel(rgb, "haematoxylin"), rgb.mean(axis=2) < 200, 2)
    assert score_segmentation(labels, [truth])["dice"] > 0.85


def test_segment_mass_finds_mass_on_gradient_after_film_label_removal():
    y, x = np.indices((400, 400))
    mass = np.hypot(y - 150, (x - 120) / 1.3) < 25
    tissue = ndimage.gaussian_filter(200 - 0.5 * x + 25.0 * mass, 2)
    mammogram = (tissue * (x < 250)).astype(np.uint8)
    mammogram[20:60, 320:380] = 250  # the film label
    masked = mammogram * segment_breast(mammogram, 15)
    assert not masked[:, 260:].any()
    np.testing.assert_array_equal(masked[:, :240], mammogram[:, :240])
    assert score_segmentation(segment_mass(masked, 124, 148, 36), [mass])["dice"] > 0.9
