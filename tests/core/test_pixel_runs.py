"""Tests of run-length encoded pixel sets, against dense masks and Shapely."""

import numpy as np
import pytest
import shapely

from pyfijimorph.core.arrays import resize_labels
from pyfijimorph.core.pixel_runs import PixelRuns, SamplingGrid

SHAPE = (23, 31)
GRID = SamplingGrid.from_shapes(SHAPE)


@pytest.mark.parametrize("seed", range(5))
def test_pixel_runs_agree_with_dense_masks(seed):
    first, second = np.random.default_rng(seed).random((2, *SHAPE)) < 0.3
    mask = first | second
    runs = PixelRuns.from_union(map(PixelRuns.from_mask, (first, second)))
    np.testing.assert_array_equal(runs, PixelRuns.from_mask(mask))
    assert runs.area == mask.sum()
    np.testing.assert_allclose(runs.compute_centroid(), np.argwhere(mask).mean(0)[::-1] + 0.5)
    points = np.indices(SHAPE).reshape(2, -1)[::-1].T + 0.5
    np.testing.assert_array_equal(runs.contains(points), mask.ravel())
    window = np.s_[2:9, 3:10]
    for resized_shape in (SHAPE, (9, 12), (60, 75)):
        grid = SamplingGrid.from_shapes(SHAPE, resized_shape, window)
        expected = resize_labels(mask, resized_shape)[window]
        np.testing.assert_array_equal(runs.to_mask(grid), expected)


@pytest.mark.parametrize("seed", range(5))
def test_from_rings_selects_pixel_centres_inside_polygon(seed):
    vertices = np.random.default_rng(seed).uniform(-10, 40, (9, 2))
    rows, columns = np.indices(SHAPE) + 0.5
    expected = shapely.contains_xy(shapely.Polygon(vertices), columns, rows)
    np.testing.assert_array_equal(PixelRuns.from_rings([vertices], SHAPE).to_mask(GRID), expected)


def test_from_rings_clips_huge_polygon_to_image():
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * 1e12
    runs = PixelRuns.from_rings([square], SHAPE)
    assert len(runs.rows) == SHAPE[0]
    assert runs.area == SHAPE[0] * SHAPE[1]
