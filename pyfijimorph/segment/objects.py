"""Operations on label images: (H, W) integer arrays with 0 as background and one label per object.

Labels are *consecutive* if they run from 1 to the object count, as `label_objects` returns them.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array, Window, apply_by_bands
from pyfijimorph.core.errors import require_value

_BACKGROUND_RING_WIDTH = 3  # pixels beyond max_shift, in refine_to_half_maximum


def label_objects(mask: Array) -> Array:
    """Label the 8-connected components of `mask` consecutively, in row-major order.

    Args:
        mask: (H, W) booleans or integral values. Different non-zero values are never connected.

    Returns:
        (H, W) int32 label image.

    Raises:
        InputError: If `mask` is empty, is not 2-D or has non-integral values.
    """
    kind = mask.dtype.kind
    is_integral = kind in "biu" or (kind == "f" and (mask == np.floor(mask)).all())
    require_value(
        mask.ndim == 2 and mask.size and is_integral,
        "The mask",
        "an (H, W) array of booleans or integers",
        f"{mask.dtype} of shape {mask.shape}",
    )
    if mask.dtype == bool or not _has_touching_values(mask):
        return scipy.ndimage.label(mask.astype(bool, copy=False), np.ones((3, 3)))[0]
    from skimage.measure import label  # it needs four times the memory of SciPy's

    integer_mask = mask if kind in "iu" else mask.astype(np.int64)
    return label(integer_mask, connectivity=2).astype(np.int32, copy=False)


def _has_touching_values(mask: Array) -> bool:
    """Return whether two different non-zero values are 8-connected neighbours in `mask`."""
    neighbour_pairs = (
        (mask[:, :-1], mask[:, 1:]),
        (mask[:-1], mask[1:]),
        (mask[:-1, :-1], mask[1:, 1:]),
        (mask[:-1, 1:], mask[1:, :-1]),
    )
    for first, second in neighbour_pairs:
        differs = first != second
        if np.logical_and(first[differs], second[differs]).any():
            return True
    return False


def keep_objects(labels: Array, is_kept: Array) -> Array:
    """Keep the objects for which `is_kept[label]` is true. `is_kept[0]` is ignored.

    Returns:
        (H, W) int32 with consecutive labels in the original order.
    """
    is_kept = np.r_[False, is_kept[1:]]
    return (np.cumsum(is_kept) * is_kept).astype(np.int32)[labels]


def filter_objects(
    labels: Array, min_size: float, max_size: float, *, exclude_edges: bool, fill_holes: bool
) -> Array:
    """Apply the filters of Analyze Particles, in its order.

    Args:
        labels: (H, W) consecutive labels in row-major order.
        min_size: Minimum area, in pixels.
        max_size: Maximum area, in pixels.
        exclude_edges: Drop the objects that touch the image border.
        fill_holes: Fill holes before measuring the areas.

    Returns:
        (H, W) int32 with consecutive labels.

    Raises:
        InputError: Unless 0 <= `min_size` <= `max_size`.
    """
    require_value(0 <= min_size <= max_size, "min_size", "from 0 to max_size", min_size)
    if fill_holes:
        labels = _fill_holes(labels)
    areas = np.r_[0, compute_areas(labels)]
    is_kept = (areas >= min_size) & (areas <= max_size)
    if exclude_edges:
        is_kept[find_border_labels(labels)] = False
    return keep_objects(labels, is_kept)


def discard_atypical_objects(
    labels: Array, min_relative_area: float, max_aspect_ratio: float
) -> Array:
    """Discard small and elongated objects, unless the image border cuts them.

    Args:
        labels: (H, W) consecutive labels.
        min_relative_area: The least area, as a fraction of the median.
        max_aspect_ratio: The highest axis ratio of the ellipse with the same second moments.

    Returns:
        (H, W) int32 with consecutive labels in the original order.
    """
    rows, columns = np.nonzero(labels)
    if not rows.size:
        return labels
    indices = labels[rows, columns] - 1
    areas = np.bincount(indices)
    x, y = (np.c_[columns, rows] + 0.5 - compute_centroids(labels)[indices]).T
    xx, xy, yy = (np.bincount(indices, values) / areas for values in (x * x, x * y, y * y))
    covariances = np.array([[xx, xy], [xy, yy]]).T + np.eye(2) / 12  # a pixel's own variance
    minor, major = np.sqrt(np.linalg.eigvalsh(covariances)).T
    is_typical = (areas >= min_relative_area * np.median(areas)) & (
        major <= max_aspect_ratio * minor
    )
    is_kept = np.r_[False, is_typical]
    is_kept[find_border_labels(labels)] = True
    return keep_objects(labels, is_kept)


def compute_areas(labels: Array) -> Array:
    """Return the (objects,) integer pixel counts of `labels`; element i is for label i + 1."""
    return np.bincount(labels[labels > 0], minlength=1)[1:]


def find_border_labels(labels: Array) -> Array:
    """Return the sorted values on the outermost pixels of `labels`, including 0 if it occurs."""
    return np.unique(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]])


def compute_centroids(labels: Array) -> Array:
    """Compute the centroids of the consecutive `labels`.

    Returns:
        (objects, 2) float64 x and y in pixels. The centre of the first pixel is (0.5, 0.5).
    """
    flat_indices = np.flatnonzero(labels > 0)
    object_indices = labels.ravel()[flat_indices] - 1
    rows, columns = np.divmod(flat_indices, labels.shape[1])
    sums = [np.bincount(object_indices, coordinates) for coordinates in (columns, rows)]
    return np.array(sums, float).T / np.bincount(object_indices)[:, None] + 0.5


def find_nearest_objects(labels: Array) -> tuple[Array, Array]:
    """Find the nearest object in `labels` for every pixel.

    Returns:
        Its label and its float64 Euclidean distance, both (H, W); 0 and inf without objects.
    """
    if not labels.any():
        return labels, np.full(labels.shape, np.inf)
    indices = scipy.ndimage.distance_transform_edt(
        labels == 0, return_distances=False, return_indices=True
    )
    nearest_labels = apply_by_bands(
        lambda band: labels[band[..., 0], band[..., 1]], np.moveaxis(indices, 0, 2)
    )
    # The indices are converted to offsets in place, to limit peak memory.
    indices[0] -= np.arange(len(labels))[:, None]
    indices[1] -= np.arange(labels.shape[1])
    squared_distances = np.einsum("ijk,ijk->jk", indices, indices, dtype=float)
    return nearest_labels, np.sqrt(squared_distances, out=squared_distances)


def propagate_labels(mask: Array, labels: Array) -> Array:
    """Give every pixel of the bool `mask` its nearest label in `labels`, to keep objects separate.

    Returns:
        An (H, W) label image; `mask` itself if `labels` is binary.
    """
    is_binary = labels.dtype == bool or len(np.unique(labels[labels > 0])) < 2
    return mask if is_binary else find_nearest_objects(labels)[0] * mask


def iter_objects(labels: Array) -> Iterator[tuple[Window, Array]]:
    """Yield every object's bounding box and its bool mask within it, for consecutive `labels`."""
    for label, box in enumerate(scipy.ndimage.find_objects(labels), 1):
        yield box, labels[box] == label


def _fill_holes(labels: Array) -> Array:
    """Assign to every object all that its outline encloses, including other objects."""
    filled = labels.copy()
    # An enclosing object starts on an earlier row, so it has the lower label and is written last.
    for label, (box, mask) in reversed(list(enumerate(iter_objects(labels), 1))):
        filled[box][scipy.ndimage.binary_fill_holes(mask)] = label
    return label_objects(filled)


def split_into_layers(labels: Array) -> list[Array]:
    """Partition the objects of `labels` into (H, W) bool masks in which no two objects touch.

    The masks are the colours of a greedy colouring of the 8-adjacency graph.
    """
    lower_neighbours = defaultdict(set)
    for first, second in (
        (labels[:, :-1], labels[:, 1:]),
        (labels[:-1], labels[1:]),
        (labels[:-1, :-1], labels[1:, 1:]),
        (labels[:-1, 1:], labels[1:, :-1]),
    ):
        is_contact = (first != second) & (first > 0) & (second > 0)
        for pair in set(zip(first[is_contact].tolist(), second[is_contact].tolist(), strict=True)):
            lower_neighbours[max(pair)].add(min(pair))
    if not lower_neighbours:
        return [labels > 0]
    layer_lut = np.r_[0, np.ones(labels.max(), int)]
    for label, neighbours in sorted(lower_neighbours.items()):
        used_layers = set(layer_lut[list(neighbours)])
        layer_lut[label] = min(set(range(1, len(used_layers) + 2)) - used_layers)
    return [(layer_lut == layer)[labels] for layer in range(1, layer_lut.max() + 1)]


def refine_to_half_maximum(labels: Array, grey: Array, max_shift: int) -> Array:
    """Move outlines to the intensity halfway between a bright object and its local background.

    Args:
        labels: (H, W) label image.
        grey: (H, W) intensities.
        max_shift: Maximum displacement of an outline, in pixels. Deeper pixels are never removed,
            so a dark nucleolus creates no hole.

    Returns:
        A label image with the shape, dtype and label values of `labels`.
    """
    if not labels.any():
        return labels
    nearest_labels, distance = find_nearest_objects(labels)
    is_near = distance <= max_shift
    is_ring = (distance > max_shift) & (distance <= max_shift + _BACKGROUND_RING_WIDTH)
    del distance
    smoothed = scipy.ndimage.gaussian_filter(grey.astype(np.float32), 0.6)
    is_core = scipy.ndimage.distance_transform_cdt(labels > 0, "taxicab") > max_shift

    def average_by_label(mask: Array) -> Array:
        pixel_labels = nearest_labels[mask]
        length = labels.max() + 1
        sums = np.bincount(pixel_labels, smoothed[mask], length)
        with np.errstate(invalid="ignore"):
            return sums / np.bincount(pixel_labels, minlength=length)

    foreground, background = average_by_label(is_core), average_by_label(is_ring)
    # An object without a core, a background ring or contrast has no threshold and is unchanged.
    can_change = ~is_core & is_near & (foreground > background)[nearest_labels]
    candidates = nearest_labels[can_change]
    thresholds = (foreground + background) / 2
    refined = labels.copy()
    refined[can_change] = candidates * (smoothed[can_change] > thresholds[candidates])
    return refined
