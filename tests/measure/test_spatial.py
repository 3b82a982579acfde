"""Spatial statistics of regular, random and clustered point patterns."""

import numpy as np
import pytest

from pyfijimorph.measure.spatial import measure_architecture, measure_neighbours


def test_measure_neighbours_distinguishes_line_from_grid():
    line = np.c_[np.arange(20) * 3.0, np.zeros(20)]
    grid = np.indices((20, 20)).reshape(2, -1).T * 3.0
    assert measure_neighbours(line, 4).median().tolist() == pytest.approx([3, 4.5, 1])
    assert measure_neighbours(grid, 4).median().tolist() == pytest.approx([3, 3, 0], abs=1e-6)


def test_measure_architecture_distinguishes_random_from_clustered():
    points = np.random.default_rng(0).random((4000, 2)) * 1000
    expected = {"density": 40, "area_fraction": 0.05, "clustering": 1}
    assert measure_architecture(points, 5e4, 1e6) == pytest.approx(expected, rel=0.03)
    assert measure_architecture(points / 2, 5e4, 1e6)["clustering"] == pytest.approx(0.5, rel=0.03)
