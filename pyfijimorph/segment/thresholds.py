"""Segmentation based on Otsu's threshold: global, by watershed, and around a mammographic mass."""

import numpy as np
import scipy
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed

from pyfijimorph.core.arrays import Array, expand_window
from pyfijimorph.core.errors import InputError, StepError

_SEARCH_RADIUS = 1.5  # in multiples of the annotated radius of a mass


def apply_otsu_threshold(plane: Array, region: Array | None = None) -> Array:
    """Return the (H, W) bool mask where `plane` exceeds Otsu's threshold of `plane[region]`."""
    return plane > threshold_otsu(plane if region is None else plane[region])


def segment_with_watershed(plane: Array, tissue: Array, sigma: float) -> Array:
    """Segment dark nuclei by Meyer's marker-controlled watershed of the gradient magnitude.

    Every clearly dark component is a marker. All pixels at or above Otsu's threshold of the tissue
    form the background marker.

    Args:
        plane: (H, W) intensities.
        tissue: (H, W) bool mask of the pixels that determine the threshold.
        sigma: Standard deviation of the Gaussian smoothing, in pixels.

    Returns:
        (H, W) int32 label image, or an all-false mask if no pixel is dark.
    """
    if not tissue.any():
        return tissue
    smoothed = scipy.ndimage.gaussian_filter(plane.astype(np.float32), sigma)
    is_dark = smoothed < threshold_otsu(smoothed[tissue])
    if not is_dark.any():
        return is_dark
    is_marker = scipy.ndimage.binary_erosion(smoothed < np.median(smoothed[is_dark]))
    markers = scipy.ndimage.label(is_marker)[0]
    background_label = markers.max() + 1
    markers[~is_dark] = background_label
    del smoothed, is_dark, is_marker
    gradient = scipy.ndimage.gaussian_gradient_magnitude(plane.astype(np.float32), sigma)
    # Only marker pixels adjacent to unlabelled pixels affect the result, and queueing the others
    # is slow, so every unlabelled component is flooded separately.
    components = scipy.ndimage.label(scipy.ndimage.binary_dilation(markers == 0))[0]
    for label, box in enumerate(scipy.ndimage.find_objects(components), 1):
        mask = components[box] == label
        markers[box][mask] = watershed(gradient[box], markers[box], mask=mask)[mask]
    markers[markers == background_label] = 0
    return markers


def segment_mass(mammogram: Array, x: float, y: float, radius: float) -> Array:
    """Segment the bright mass at (`x`, `y`) by thresholding its contrast to the adjacent tissue.

    Args:
        mammogram: (H, W) intensities, with 0 outside the breast.
        x: Column of the centre.
        y: Row of the centre.
        radius: Radius of a circle that encloses the mass, in pixels.

    Returns:
        (H, W) bool with one hole-free component.

    Raises:
        InputError: If the centre is outside the image.
        StepError: If there is no tissue or no bright region at the centre.
    """
    position = f"({x:g}, {y:g})"
    if not (0 <= x < mammogram.shape[1] and 0 <= y < mammogram.shape[0]):
        raise InputError(f"The position {position} lies outside the image.")
    centre = slice(int(y), int(y) + 1), slice(int(x), int(x) + 1)
    window = expand_window(centre, int(_SEARCH_RADIUS * radius) + 2, mammogram.shape)[0]
    rows, columns = np.mgrid[window]
    distance = np.hypot(rows - y, columns - x) / radius
    patch = scipy.ndimage.gaussian_filter(mammogram[window].astype(float), 1 + radius / 40)
    search_area = (distance <= _SEARCH_RADIUS) & (mammogram[window] > 0)
    ring = search_area & (distance > 1)
    disc = search_area & ~ring
    if ring.sum() < 3 or not disc.any():
        raise StepError(f"There is no breast tissue at and around the position {position}.")
    # The breast thickens toward the chest wall, so a plane fitted to the ring is subtracted.
    design_matrix = np.dstack([np.ones(patch.shape), rows - y, columns - x])
    residual = patch - design_matrix @ np.linalg.lstsq(design_matrix[ring], patch[ring])[0]
    threshold = threshold_otsu(residual[search_area])
    # The circle encloses the mass, so the threshold rises beyond it to exclude ducts.
    penalty = np.ptp(residual[disc]) * (distance - 0.9).clip(0) / (_SEARCH_RADIUS - 0.9)
    is_bright = (residual > threshold + penalty) & search_area
    labels, count = scipy.ndimage.label(scipy.ndimage.binary_opening(is_bright, iterations=2))
    if not count:
        raise StepError(f"No region at the position {position} is brighter than its surroundings.")
    centrality = scipy.ndimage.sum_labels(np.exp(-4 * distance**2), labels, range(1, count + 1))
    mask = np.zeros(mammogram.shape, bool)
    mask[window] = scipy.ndimage.binary_fill_holes(labels == 1 + centrality.argmax())
    return mask
