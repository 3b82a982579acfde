"""Post-processing of the network's maps into a label image of single nuclei."""

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array

# The offsets' derivative, in radii per pixel, at which nuclei are split. It is negative inside a
# single nucleus.
_MIN_DIVERGENCE = 0.01
# In pixels of the zoomed image.
_MIN_SEED_AREA = 10
_MIN_NUCLEUS_AREA = 20


def label_from_offsets(maps: Array, threshold: float = 0.5, min_peak_distance: float = 0) -> Array:
    """Split touching nuclei where the predicted centre-offset field diverges.

    Each region between the divergent pixels is a seed, and the seeds grow until they meet (after
    HoVer-Net, Graham et al., 2019).

    Args:
        maps: (4, H, W) float32, from `NucleiNetwork.predict_maps`.
        threshold: The foreground probability above which a pixel belongs to a nucleus.
        min_peak_distance: An object is discarded unless the distance map exceeds this in it. The
            map peaks near 1 in a whole nucleus, and stays low in a fragment.

    Returns:
        (H, W) int32 labels, not necessarily consecutive.
    """
    return label_from_masks(*compute_masks(maps, threshold, min_peak_distance))


def compute_masks(maps: Array, threshold: float, min_peak_distance: float) -> Array:
    """Return (3, H, W) bool: foreground, converging offsets, and distance above the minimum."""
    row_offsets = np.pad(maps[2], ((1, 1), (0, 0)), "edge")
    column_offsets = np.pad(maps[3], ((0, 0), (1, 1)), "edge")
    central_difference = np.maximum(
        row_offsets[2:] - row_offsets[:-2], column_offsets[:, 2:] - column_offsets[:, :-2]
    )
    foreground = maps[0] > scipy.special.logit(threshold)
    peaks = maps[1] > float(scipy.special.logit(min_peak_distance))
    return np.array([foreground, central_difference < 2 * _MIN_DIVERGENCE, peaks])


def label_from_masks(foreground: Array, convergent: Array, peaks: Array) -> Array:
    """Return (H, W) int32 labels from the masks of `compute_masks`."""
    foreground = np.pad(foreground, 1)
    convergent = np.pad(convergent, 1, "edge")
    eroded = np.logical_and.reduce([convergent[1:-1, 1:-1], *_get_neighbours(convergent)])
    labels, seed_count = scipy.ndimage.label(np.pad(eroded, 1) & foreground)
    _filter_labels(labels, _MIN_SEED_AREA)
    _grow_labels(labels, foreground)
    _label_unseeded_regions(labels, foreground, seed_count)
    _filter_labels(labels, _MIN_NUCLEUS_AREA, np.pad(peaks, 1))
    return labels[1:-1, 1:-1]


def label_from_distance(maps: Array, threshold: float = 0.5) -> Array:
    """Return (H, W) labels by a watershed of the distance map, seeded where it exceeds 0.5."""
    from skimage.segmentation import watershed

    probability, distance = scipy.special.expit(maps[:2])
    foreground = probability > threshold
    seeds, seed_count = scipy.ndimage.label(foreground & (distance > 0.5))
    labels = watershed(-distance, seeds, mask=foreground)
    _label_unseeded_regions(labels, foreground, seed_count)
    return labels


def _filter_labels(labels: Array, min_area: int, markers: Array | None = None) -> None:
    """Set to 0, in place, labels of under `min_area` pixels or without a pixel in `markers`."""
    is_labelled = labels > 0
    values = labels[is_labelled]
    is_kept = np.bincount(values) >= min_area
    if markers is not None:
        is_kept &= np.bincount(values[markers[is_labelled]], minlength=len(is_kept)) > 0
    labels[is_labelled] = values * is_kept[values]


def _get_neighbours(padded: Array) -> list[Array]:
    """Return views of the four neighbours of each pixel, given an array padded by 1."""
    return [padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]]


def _grow_labels(labels: Array, mask: Array) -> None:
    """Dilate `labels` within `mask` until stable, in place. The border of `mask` must be False."""
    flat_labels = labels.ravel()
    width = labels.shape[1]
    pending = np.flatnonzero(mask & (labels == 0))
    while True:
        neighbour_labels = np.maximum.reduce(
            [flat_labels[pending + offset] for offset in (-width, -1, 1, width)]
        )
        if not neighbour_labels.any():
            return
        flat_labels[pending] = neighbour_labels
        pending = pending[neighbour_labels == 0]


def _label_unseeded_regions(labels: Array, foreground: Array, seed_count: int) -> None:
    """Give each foreground region without a seed, such as a faint nucleus, a new label in place."""
    unseeded = foreground & (labels == 0)
    labels[unseeded] = scipy.ndimage.label(unseeded)[0][unseeded] + seed_count
