"""The network's training targets, computed from a label image."""

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array


def compute_target_maps(labels: Array) -> Array:
    """Compute the four maps that the network predicts.

    Args:
        labels: (H, W) integer label image; 0 is background.

    Returns:
        (4, H, W) float32, zero in the background: the foreground mask; the distance to the
        nucleus's boundary, normalised to a maximum of 1 in each nucleus; and the row and column
        offsets to the nucleus's centroid, in units of its equivalent radius.
    """
    height, width = labels.shape
    foreground = labels > 0
    flat_labels = labels.ravel()
    padded = np.pad(labels, 1, "edge")
    interior = foreground.copy()
    for top, left in ((0, 1), (2, 1), (1, 0), (1, 2)):
        interior &= padded[top : top + height, left : left + width] == labels
    distance = (scipy.ndimage.distance_transform_edt(interior) + 0.5) * foreground
    areas = np.bincount(flat_labels).clip(1)
    max_distances = np.ones(len(areas))
    np.maximum.at(max_distances, flat_labels, distance.ravel())
    inverse_radius = foreground / np.sqrt(areas / np.pi)[labels]
    offsets = []
    for coordinates in np.indices(labels.shape):
        centroids = np.bincount(flat_labels, coordinates.ravel()) / areas
        offsets.append((centroids[labels] - coordinates) * inverse_radius)
    return np.array([foreground, distance / max_distances[labels], *offsets], np.float32)
