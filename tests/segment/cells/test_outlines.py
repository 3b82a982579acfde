import numpy as np

from pyfijimorph.segment.cells.outlines import outline_cells
from pyfijimorph.segment.objects import label_objects


def test_outline_cells_keeps_splits_adds_and_discards_nuclei():
    nuclei = np.zeros((40, 100), np.int32)
    nuclei[5:15, 5:15] = 7  # one cell
    nuclei[5:15, 30:50] = 3  # two cells
    nuclei[25:35, 60:70] = 4  # no cell
    positions = np.array([[10.5, 10.5], [35.5, 10.5], [44.5, 10.5], [85.5, 20.5]])
    labels, nearest_cells = outline_cells(nuclei, positions, radius=5)
    np.testing.assert_array_equal(labels == 1, nuclei == 7)
    assert (labels[5:15, 30:40] == 2).all()
    assert (labels[5:15, 41:50] == 3).all()
    assert not labels[nuclei == 4].any()
    assert (labels == 4).sum() == 37  # a disc of radius 3.5
    assert nearest_cells.all()


def test_outline_cells_gives_each_cell_one_connected_object():
    rng = np.random.default_rng(0)
    nuclei = rng.integers(0, 40, (16, 16)).repeat(5, axis=0).repeat(5, axis=1)
    positions = np.unique(rng.integers(0, 80, (60, 2)), axis=0) + 0.5
    labels, _ = outline_cells(nuclei, positions, radius=6)
    assert label_objects(labels).max() == len(positions)
    columns, rows = positions.astype(int).T
    np.testing.assert_array_equal(labels[rows, columns], np.arange(len(positions)) + 1)


def test_outline_cells_returns_background_without_positions():
    labels, nearest_cells = outline_cells(np.ones((8, 8), np.int32), np.empty((0, 2)), radius=5)
    assert not labels.any()
    assert not nearest_cells.any()
