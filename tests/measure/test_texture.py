"""Texture descriptors against independent implementations."""

from itertools import groupby
from typing import get_args

import mahotas.features.texture as mahotas
import numpy as np
import pytest
from scipy import ndimage, signal, stats

from pyfijimorph.measure import object_pixels
from pyfijimorph.measure.shape import measure_shapes
from pyfijimorph.measure.texture import TextureFamily, measure_textures
from pyfijimorph.segment.objects import label_objects

MAHOTAS_INDICES = {
    "energy": 0,
    "contrast": 1,
    "correlation": 2,
    "homogeneity": 4,
    "sum_variance": 6,
    "sum_entropy": 7,
    "information_correlation_1": 11,
    "information_correlation_2": 12,
}
FAMILIES = get_args(TextureFamily)
DISC = np.hypot(*np.indices((40, 44)) - 20) < 15


def generate_smooth_noise(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=DISC.shape), 1.2)
    return (128 + 25 * noise / noise.std()).astype(np.uint8)


def measure_disc(plane, family, **options):
    return measure_textures(plane, DISC.astype(int), [family], **options).iloc[0]


@pytest.mark.parametrize("seed", range(3))
def test_cooccurrence_features_equal_mahotas(seed):
    plane = generate_smooth_noise(seed)
    distance = seed + 1
    # mahotas ignores level 0, which occurs only outside the disc.
    levels = (plane // 8).astype(np.int32) * DISC
    matrix = sum(
        mahotas.cooccurence(levels, direction, distance=distance) for direction in range(4)
    )
    expected = mahotas.haralick_features([matrix], ignore_zeros=True)[0]
    actual = measure_disc(plane, "cooccurrence", distance=distance)[list(MAHOTAS_INDICES)]
    assert list(actual) == pytest.approx(expected[list(MAHOTAS_INDICES.values())])


def test_histogram_features_equal_scipy():
    plane = generate_smooth_noise(0)
    values = plane[DISC].astype(float)
    expected = (
        values.std(),
        stats.moment(values, 3) / 255**2,
        stats.entropy(np.unique(values, return_counts=True)[1], base=2),
    )
    actual = measure_disc(plane, "histogram")
    assert list(actual[["sd", "third_moment", "entropy"]]) == pytest.approx(expected)


def test_laws_energy_equals_direct_convolution():
    plane = generate_smooth_noise(1)
    mask = np.outer([-1, -2, 0, 2, 1], [-1, 0, 2, 0, -1])
    energies = [
        np.abs(signal.correlate2d(plane.astype(float), kernel, "same"))[DISC].mean()
        for kernel in (mask, mask.T)
    ]
    assert measure_disc(plane, "laws")["laws_E5S5"] == pytest.approx(np.mean(energies), rel=1e-5)


def test_run_length_features_equal_direct_count():
    plane = generate_smooth_noise(2)
    levels = np.where(DISC, plane // 32, -1.0)
    diagonals = [array.diagonal(k) for array in (levels, levels[::-1]) for k in range(-40, 44)]
    lines = [*levels, *levels.T, *diagonals]
    lengths = np.array(
        [len(list(run)) for line in lines for level, run in groupby(line) if level >= 0]
    )
    actual = measure_disc(plane, "run_length", levels=8)
    assert actual["long_run_emphasis"] == pytest.approx((lengths**2).mean())
    assert actual["run_percentage"] == pytest.approx(len(lengths) / (4 * DISC.sum()))


def test_fractal_dimension_is_2_for_ramp_and_3_for_noise():
    ramp = np.indices(DISC.shape).sum(axis=0)
    noise = np.random.default_rng(0).integers(256, size=DISC.shape)
    actual = [measure_disc(plane.astype(np.uint8), "fractal").item() for plane in (ramp, noise)]
    assert actual == pytest.approx([2, 3], abs=0.05)


def test_empty_label_image_gives_same_columns():
    plane = generate_smooth_noise(0)
    non_empty = measure_textures(plane, DISC.astype(int), FAMILIES)
    empty = measure_textures(plane, np.zeros(DISC.shape, int), FAMILIES)
    assert list(empty) == list(non_empty)
    assert (len(non_empty), len(empty)) == (1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_measurements_are_independent_of_other_objects(seed, monkeypatch):
    monkeypatch.setattr(object_pixels, "_OBJECT_BATCH_SIZE", 20)
    rng = np.random.default_rng(seed)
    labels = label_objects(rng.integers(0, 3, (60, 50)).repeat(2, 0).repeat(3, 1))
    plane = rng.integers(256, size=labels.shape, dtype=np.uint8)

    def measure_labels(label_image):
        return measure_textures(plane, label_image, FAMILIES).join(measure_shapes(label_image))

    table = measure_labels(labels)
    for label in (1, *rng.integers(1, labels.max(), 6), labels.max()):
        isolated = measure_labels((labels == label).astype(int)).iloc[0]
        np.testing.assert_allclose(table.iloc[label - 1], isolated, rtol=1e-6, atol=1e-7)
