"""Objects that overlap, as a label image together with the complete masks of the occluded ones."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.pixel_runs import PixelRuns, Region, SamplingGrid

# The complete mask of each object that another one partly covers, by its label.
OccludedObjects = Mapping[int, Region]


def draw_objects(
    objects: Sequence[Region], image_shape: tuple[int, ...]
) -> tuple[Array, dict[int, Region]]:
    """Draw the non-empty `objects` into one label image, with smaller ones on top.

    Returns:
        The (H, W) int32 labels, in which `objects[i]` has the label i + 1; and the occluded
        objects. A completely covered object is given one pixel, if another object can spare it.
    """
    labels = np.zeros(image_shape, np.int32)
    areas = np.array([0, *(np.count_nonzero(mask) for _, mask in objects)])
    for index in np.argsort(-areas[1:], kind="stable"):
        box, mask = objects[index]
        labels[box][mask] = index + 1
    visible_areas = np.bincount(labels[labels > 0], minlength=len(areas))
    for label in np.flatnonzero(visible_areas[1:] == 0) + 1:
        box, mask = objects[int(label) - 1]
        for row, column in np.argwhere(mask & (visible_areas[labels[box]] > 1))[:1]:
            visible_areas[labels[box][row, column]] -= 1
            visible_areas[label] = 1
            labels[box][row, column] = label
    occluded_labels = np.flatnonzero((visible_areas > 0) & (visible_areas < areas)).tolist()
    return labels, {label: objects[label - 1] for label in occluded_labels}


def renumber_objects(labels: Array, occluded: OccludedObjects) -> tuple[Array, dict[int, Region]]:
    """Number the (H, W) `labels` consecutively in row-major order, without splitting any.

    Returns:
        The new int32 labels, and those of `occluded` that occur in them, by their new label.
    """
    values, first_indices = np.unique(labels[labels > 0], return_index=True)
    new_labels = np.zeros(max([int(labels.max()), *occluded]) + 1, np.int32)
    new_labels[values[np.argsort(first_indices)]] = np.arange(1, len(values) + 1)
    return new_labels[labels], {
        int(new_labels[label]): region for label, region in occluded.items() if new_labels[label]
    }


def crop_objects(occluded: OccludedObjects, window: Window) -> dict[int, Region]:
    """Return the parts of `occluded` inside `window`, relative to its origin."""
    return {label: part for label, region in occluded.items() if (part := region.crop(window))}


def resize_objects(
    occluded: OccludedObjects, image_shape: tuple[int, int], new_shape: tuple[int, int]
) -> dict[int, Region]:
    """Return `occluded` in an image resized from `image_shape` to `new_shape`."""
    grid = SamplingGrid.from_shapes(image_shape, new_shape)
    return {
        label: region
        for label, ((rows, columns), mask) in occluded.items()
        if (region := PixelRuns.from_mask(mask, rows.start, columns.start).rasterize(grid))
    }


def iter_layers(labels: Array, occluded: OccludedObjects) -> Iterator[Array]:
    """Yield label images that together contain every object once, complete and with its label."""
    yield np.where(np.isin(labels, list(occluded)), 0, labels) if occluded else labels
    yield from iter_occluded_layers(occluded, labels.shape)


def iter_occluded_layers(
    occluded: OccludedObjects, image_shape: tuple[int, ...]
) -> Iterator[Array]:
    """Distribute `occluded` over (H, W) int32 label images in which no objects overlap."""
    remaining = dict(occluded)
    while remaining:
        layer = np.zeros(image_shape, np.int32)
        for label, (box, mask) in list(remaining.items()):
            if not layer[box][mask].any():
                layer[box][mask] = label
                del remaining[label]
        yield layer
