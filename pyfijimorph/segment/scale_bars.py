"""Detection of scale bars and their captions that are burnt into an image."""

from collections.abc import Iterator

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array, Window, expand_window

_MIN_LENGTH = 24  # px
_MIN_ASPECT_RATIO = 4
_COLUMN_STRIDE = 4  # of the search for straight edges
_MAX_CANDIDATE_COUNT = 200
_MIN_CONTRAST = 0.15  # of an edge, as a fraction of the image's range
_COLOUR_TOLERANCE = 0.2  # as a fraction of the bar's contrast; allows for JPEG artefacts
_MIN_CAPTION_MARGIN = 48  # px
_MAX_BLOB_ELONGATION = 7  # area / inradius²; π for a disc, and over 10 for a character
_HALO = 2  # px of antialiasing and ringing


def find_scale_bars(pixels: Array) -> Array:
    """Find horizontal and vertical scale bars of any colour, with their captions and boxes.

    A bar is a long, solid, axis-aligned rectangle whose edges are sharper than optics can image.

    Args:
        pixels: (H, W) or (H, W, 3), of any numeric dtype.

    Returns:
        An (H, W) boolean mask.
    """
    image = np.atleast_3d(pixels)
    mask = np.zeros(image.shape[:2], bool)
    min_contrast = _MIN_CONTRAST * float(np.ptp(image[::2, ::2].astype(np.float32)))
    for view, mask_view in ((image, mask), (image.swapaxes(0, 1), mask.T)):
        for row, columns in _iter_straight_edges(view, min_contrast):
            if not mask_view[row, columns].all() and (bar := _trace_bar(view, row, columns)):
                _mark_bar_and_caption(view, bar, mask_view)
    return mask


def inpaint_mask(pixels: Array, mask: Array) -> Array:
    """Return `pixels` with each pixel in the (H, W) `mask` replaced by the nearest one outside it.

    The result is a copy, unless `mask` is empty.
    """
    if not mask.any():
        return pixels
    window, _ = expand_window(scipy.ndimage.find_objects(mask.view(np.uint8))[0], 1, mask.shape)
    rows, columns = scipy.ndimage.distance_transform_edt(
        mask[window], return_distances=False, return_indices=True
    )
    inpainted = pixels.copy()
    inpainted[window] = pixels[window][rows, columns]
    return inpainted


def erase_mask(labels: Array, mask: Array) -> None:
    """Set `labels` to 0 in `mask`, in place. An object that is cut keeps its largest part."""
    cut_labels = np.unique(labels[mask])
    if not cut_labels.any():
        return
    boxes = scipy.ndimage.find_objects(labels)
    labels[mask] = 0
    for label in cut_labels[cut_labels > 0]:
        crop = labels[boxes[label - 1]]
        parts, part_count = scipy.ndimage.label(crop == label, np.ones((3, 3)))
        if part_count > 1:
            largest_part = np.bincount(parts.ravel())[1:].argmax() + 1
            crop[(parts > 0) & (parts != largest_part)] = 0


def _compute_distances(pixels: Array, colours: Array) -> Array:
    """Return the largest absolute difference over the last axis, as float32."""
    differences = np.abs(np.subtract(pixels, colours, dtype=np.float32))
    return np.maximum.reduce(list(np.moveaxis(differences, -1, 0)))


def _iter_straight_edges(image: Array, min_contrast: float) -> Iterator[tuple[int, slice]]:
    """Yield the row below each long horizontal edge, and the edge's columns, longest first."""
    sampled = image[:, ::_COLUMN_STRIDE]
    is_edge = _compute_distances(sampled[1:], sampled[:-1]) > min_contrast
    changes = np.diff(is_edge, axis=1, prepend=False, append=False)
    rows, columns = (indices.reshape(-1, 2) for indices in np.nonzero(changes))
    lengths = (columns[:, 1] - columns[:, 0]) * _COLUMN_STRIDE
    candidates = np.flatnonzero(lengths >= _MIN_LENGTH)
    for index in candidates[np.argsort(-lengths[candidates], kind="stable")][:_MAX_CANDIDATE_COUNT]:
        start, stop = (columns[index] * _COLUMN_STRIDE).tolist()
        yield int(rows[index, 0]) + 1, slice(start, stop - _COLUMN_STRIDE + 1)


def _trace_bar(image: Array, top: int, columns: slice) -> Window | None:
    """Return the bar whose top edge includes `columns` of the row `top`, or None."""
    colour = np.median(image[top, columns], axis=0)
    contrast = np.median(_compute_distances(image[top - 1, columns], colour))
    tolerance = _COLOUR_TOLERANCE * contrast
    max_thickness = (columns.stop - columns.start + 2 * _COLUMN_STRIDE) // _MIN_ASPECT_RATIO
    distances = _compute_distances(image[top : top + max_thickness + 1, columns], colour)
    is_solid_row = (distances <= tolerance).mean(axis=1) >= 0.9
    thickness = int(is_solid_row.argmin())
    if not thickness or np.median(distances[thickness]) < contrast / 2:
        return None
    rows = slice(top, top + thickness)
    profile = _compute_distances(image[rows], colour).mean(axis=0)
    runs = scipy.ndimage.label(profile <= 1.5 * tolerance)[0]
    run = runs[(columns.start + columns.stop) // 2]
    if not run:
        return None
    start, last = np.flatnonzero(runs == run)[[0, -1]].tolist()
    if last + 1 - start < max(_MIN_LENGTH, _MIN_ASPECT_RATIO * thickness):
        return None
    # A gap between objects is no bar: it has the colour of the background.
    window, _ = expand_window((rows, slice(start, last + 1)), _MIN_CAPTION_MARGIN, image.shape)
    if (_compute_distances(image[window], colour) <= tolerance).mean() > 0.4:
        return None
    return rows, slice(start, last + 1)


def _mark_bar_and_caption(image: Array, bar: Window, mask: Array) -> None:
    """Add `bar`, the strokes of its colour near it, and any box behind it to `mask`."""
    length = bar[1].stop - bar[1].start
    window, inner = expand_window(bar, max(length // 2, _MIN_CAPTION_MARGIN), image.shape)
    crop = image[window]
    distances = _compute_distances(crop, np.median(image[bar], axis=(0, 1)))
    contrast = np.median(distances)
    is_ink = distances < 0.6 * contrast
    is_ink[inner] = False
    parts, part_count = scipy.ndimage.label(is_ink, np.ones((3, 3)))
    indices = np.arange(1, part_count + 1)
    is_graphic = np.zeros(is_ink.shape, bool)
    if part_count:
        inradii = scipy.ndimage.maximum(
            scipy.ndimage.distance_transform_edt(is_ink), parts, indices
        )
        is_elongated = np.bincount(parts.ravel())[1:] > _MAX_BLOB_ELONGATION * inradii**2
        is_stroke = (inradii <= 2) | (is_elongated & (inradii <= max(length / 20, 4)))
        has_bar_colour = scipy.ndimage.minimum(distances, parts, indices) < 0.3 * contrast
        is_graphic = np.r_[False, is_stroke & has_bar_colour][parts]
    is_graphic[inner] = True
    is_graphic |= _find_box(crop, inner)
    mask[window] |= scipy.ndimage.maximum_filter(is_graphic, 2 * _HALO + 1)


def _find_box(crop: Array, bar: Window) -> Array:
    """Return the mask of a rectangle of constant colour behind `bar`, if `crop` contains one."""
    seed = (bar[0].start - 1, (bar[1].start + bar[1].stop) // 2)
    parts = scipy.ndimage.label((crop == crop[seed]).all(axis=2))[0]
    is_box = scipy.ndimage.binary_fill_holes(parts == parts[seed])
    box = scipy.ndimage.find_objects(is_box.view(np.uint8))[0]
    return is_box & (is_box[box].all() and is_box.mean() < 0.6)
