"""Shape descriptors against analytic values, and contours against marching squares."""

from itertools import pairwise

import numpy as np
import pytest
import shapely
from scipy import special
from skimage.measure import find_contours

from pyfijimorph.measure.contours import trace_outer_contours
from pyfijimorph.measure.object_pixels import iter_object_batches
from pyfijimorph.measure.shape import measure_shapes
from pyfijimorph.segment.objects import label_objects
from tests.io.helpers import make_ragged_labels

Y, X = np.indices((301, 301)) - 150.2


def measure_mask(mask, pixel_size=1.0):
    return measure_shapes(mask.astype(int), pixel_size).iloc[0]


@pytest.mark.parametrize("radius", [15, 40, 120])
def test_measure_shapes_matches_analytic_disc(radius):
    disc = measure_mask(np.hypot(X, Y) < radius, 0.5)
    assert disc["area"] == pytest.approx(np.pi * radius**2 / 4, rel=0.01)
    assert disc["perimeter"] == pytest.approx(np.pi * radius, rel=0.01)
    unit_descriptors = [
        "axis_ratio",
        "circularity",
        "compactness",
        "roundness",
        "elongatedness",
        "dispersion",
        "solidity",
        "convexity",
    ]
    assert list(disc[unit_descriptors]) == pytest.approx([1] * 8, abs=0.01 + 0.7 / radius)
    assert disc["eccentricity"] < 0.12
    assert disc["shape_index"] == pytest.approx(np.pi, rel=0.03)


@pytest.mark.parametrize("angle", [0, 0.4, np.pi / 4])
def test_measure_shapes_matches_analytic_ellipse(angle):
    rotated = (X + 1j * Y) * np.exp(1j * angle)
    ellipse = measure_mask(np.hypot(rotated.real / 100, rotated.imag / 40) < 1)
    perimeter = 400 * special.ellipe(1 - 0.4**2)
    expected = {
        "major_axis": 200,
        "minor_axis": 80,
        "perimeter": perimeter,
        "eccentricity": np.sqrt(1 - 0.4**2),
        "axis_ratio": 0.4,
        "roundness": 0.4,
        "elongatedness": 0.4,
        "dispersion": 2.5,
        "perimeter_compactness": perimeter**2 / (np.pi * 4000),
    }
    assert ellipse[list(expected)].to_dict() == pytest.approx(expected, rel=0.015)


def test_measure_shapes_matches_star_polygon():
    vertices = np.tile([140, 60], 5) * np.exp(1j * np.arange(10) * np.pi / 5)
    star = shapely.Polygon(np.c_[vertices.real, vertices.imag])
    expected = {
        "perimeter": star.length,
        "solidity": star.area / star.convex_hull.area,
        "convexity": star.convex_hull.length / star.length,
        "compactness": 2 * np.sqrt(np.pi * star.area) / star.length,
        "dispersion": 140 / 60,
    }
    actual = measure_mask(shapely.contains_xy(star, X, Y))
    assert actual[list(expected)].to_dict() == pytest.approx(expected, rel=0.035)


def test_measure_shapes_is_finite_for_tiny_and_irregular_objects():
    table = measure_shapes(make_ragged_labels(0))
    assert np.isfinite(table).all(axis=None)
    assert table["area"].min() == 1


@pytest.mark.parametrize("seed", range(3))
def test_trace_outer_contours_equals_marching_squares(seed):
    labels = label_objects(np.random.default_rng(seed).random((30, 40)) < 0.42)
    object_indices, points, successors = trace_outer_contours(next(iter_object_batches(labels)))
    for index in range(labels.max()):
        rings = find_contours(np.pad(labels == index + 1, 1), 0.5, fully_connected="high")
        outer_ring = (max(rings, key=lambda ring: np.ptp(ring, axis=0).prod()) - 1) @ [1j, 1]
        is_object = object_indices == index
        edges = zip(points[is_object], points[successors][is_object], strict=True)
        assert set(map(frozenset, edges)) == set(map(frozenset, pairwise(outer_ring)))
