import numpy as np

from pyfijimorph.segment.cells.model import CellPoints
from pyfijimorph.training.cell_crops import PointImage, generate_batches


def test_generate_batches_aligns_targets_with_pixels():
    positions = np.array([[30.5, 40.5], [90.5, 70.5], [200.5, 60.5]])
    rows, columns = np.indices((120, 260)) + 0.5
    planes = np.full((120, 260, 3), 255, np.uint8)
    for channel, (x, y) in enumerate(positions):
        planes[np.hypot(columns - x, rows - y) < 5, channel] = 0
    image = PointImage(planes, columns < 150, CellPoints(positions, np.arange(3)))
    crops, targets = next(generate_batches([image], seed=0))
    heat_maps, class_indices, masks = np.moveaxis(targets, 1, 0)
    is_centre = (heat_maps > 0.7) & (masks > 0)
    assert set(class_indices[is_centre]) == {0, 1}  # the third cell is outside the mask
    np.testing.assert_array_equal(crops[is_centre].argmin(axis=1), class_indices[is_centre])
    assert crops[is_centre].min(axis=1).max() < 30
