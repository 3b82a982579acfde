"""Assignment of an outline to each detected cell, from a segmentation of the nuclei."""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.objects import compute_centroids, find_nearest_objects, label_objects

# In units of the typical nuclear radius.
_CORE_RADIUS = 0.3  # always belongs to the cell
_FALLBACK_RADIUS = 0.7  # of a cell in which no nucleus was segmented
_MAX_OFFSET = 0.3  # of a nucleus's centroid from its cell's position


def outline_cells(nuclei: Array, positions: Array, radius: float) -> tuple[Array, Array]:
    """Give each cell the nucleus that contains its position.

    A nucleus with several positions is divided between them, a position outside all nuclei gets a
    disc, and a nucleus with no position is discarded.

    Args:
        nuclei: (H, W) integer label image.
        positions: (N, 2) x and y in pixels, each in a different pixel of the image.
        radius: The typical radius of a nucleus, in pixels.

    Returns:
        Two (H, W) int32 images in which cell `i` has the label `i + 1`: the outlines, each of
        which is connected; and the outlines extended to all pixels, by the nearest position.
    """
    columns, rows = positions.astype(int).T
    cell_labels = np.arange(1, len(positions) + 1)
    markers = np.zeros(nuclei.shape, np.int32)
    markers[rows, columns] = cell_labels
    nearest_cells, distances = find_nearest_objects(markers)

    nucleus_by_cell = np.r_[0, nuclei[rows, columns]]
    cell_counts = np.bincount(nucleus_by_cell, minlength=nuclei.max() + 1)
    cell_counts[0] = 0
    sole_cell_by_nucleus = np.zeros(len(cell_counts), np.int32)
    sole_cell_by_nucleus[nucleus_by_cell[1:]] = cell_labels
    sole_cell_by_nucleus[cell_counts != 1] = 0

    nearest_nuclei = nucleus_by_cell[nearest_cells]
    is_unclaimed = cell_counts[nuclei] == 0
    belongs_to_nearest = (
        (distances <= max(_CORE_RADIUS * radius, 1))
        | ((nearest_nuclei == nuclei) & (cell_counts[nuclei] > 1))
        | ((nearest_nuclei == 0) & is_unclaimed & (distances <= _FALLBACK_RADIUS * radius))
    )
    labels = np.where(belongs_to_nearest, nearest_cells, sole_cell_by_nucleus[nuclei])
    # A nucleus that is far off its cell's centre has merged with something that isn't counted.
    offsets = np.hypot(*(compute_centroids(labels) - positions).T)
    is_trimmed = np.r_[False, offsets > _MAX_OFFSET * radius][labels]
    labels[is_trimmed & ((labels != nearest_cells) | (distances > max(radius, 1)))] = 0
    components = label_objects(labels)
    labels *= np.isin(components, components[rows, columns], kind="table")
    return labels, np.where(labels > 0, labels, nearest_cells)
