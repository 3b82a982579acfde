"""Flat pixel arrays for batches of objects, so that measurements need no per-object loop."""

from collections.abc import Iterator

import numpy as np

from pyfijimorph.core.arrays import Array

_OBJECT_BATCH_SIZE = 512  # keeps a batch's arrays in the CPU cache, whatever the image size
_PATCH_BATCH_SIZE = 8192


class ObjectPixels:
    """The pixels of a range of labels, in row-major order.

    Args:
        labels: (H, W) int32 label image.
        rows: A band of rows that contains all the objects.
        first_label: The first label of the range.
        count: Number of objects.

    Attributes:
        count: Number of objects.
        object_indices: (pixels,) label minus `first_label`.
        rows: (pixels,) row within the band.
        columns: (pixels,) column.
        sizes: (count,) pixel count of every object.
    """

    def __init__(self, labels: Array, rows: slice, first_label: int, count: int) -> None:
        self.count = count
        self._top = rows.start
        self._image_shape = labels.shape
        band = labels[rows] - first_label
        self._band = np.where((band >= 0) & (band < count), band, -1).astype(np.int32, copy=False)
        self._flat_indices = np.flatnonzero(self._band >= 0)
        self.object_indices = self._band.ravel()[self._flat_indices].astype(np.intp)
        self.rows, self.columns = np.divmod(self._flat_indices, labels.shape[1])
        self.sizes = np.bincount(self.object_indices, minlength=count)

    def get_values(self, plane: Array) -> Array:
        """Return the (pixels,) values of the (H, W) `plane`."""
        return self._flatten_band(plane)[self._flat_indices]

    def get_neighbour_values(self, plane: Array, dy: int, dx: int) -> Array:
        """Return the values of `plane` at offset (`dy`, `dx`); valid only where `has_neighbour`."""
        indices = self._flat_indices + dy * self._image_shape[1] + dx
        return self._flatten_band(plane).take(indices, mode="clip")

    def sum_by_object(self, values: Array) -> Array:
        """Reduce the (pixels,) `values` to (count,) sums."""
        return np.bincount(self.object_indices, values, self.count)

    def average_by_object(self, values: Array) -> Array:
        """Reduce the (pixels,) `values` to (count,) means."""
        return self.sum_by_object(values) / self.sizes

    def has_neighbour(self, dy: int, dx: int) -> Array:
        """Return, per pixel, whether the pixel at offset (`dy`, `dx`) is in the same object."""
        height, width = self._band.shape
        is_same = np.zeros(self._band.shape, bool)
        if abs(dy) < height and abs(dx) < width:
            source, shifted = (
                np.s_[max(-y, 0) : height - max(y, 0), max(-x, 0) : width - max(x, 0)]
                for y, x in ((dy, dx), (-dy, -dx))
            )
            np.equal(self._band[source], self._band[shifted], out=is_same[source])
        return is_same.ravel()[self._flat_indices]

    def get_object_indices(self, positions: Array) -> Array:
        """Return the object index, or -1, at the (n, 2) (row, column) `positions` of the band."""
        return np.pad(self._band, 1, constant_values=-1)[*(positions + 1).T]

    def iter_patches(self, plane: Array, side: int) -> Iterator[tuple[Array, Array]]:
        """Yield the `side` × `side` neighbourhoods in `plane`, reflected at its edges, in batches.

        Yields:
            The (n,) object indices of n pixels, and their (side², n) float32 neighbourhoods.
        """
        rows, columns = (
            np.pad(np.arange(length), side // 2, "symmetric") for length in self._image_shape
        )
        band = plane[rows[self._top :][: len(self._band) + side - 1]].take(columns, axis=1)
        values = band.ravel().astype(np.float32)
        corners = self.rows * len(columns) + self.columns
        offsets = np.add.outer(np.arange(side) * len(columns), np.arange(side)).reshape(-1, 1)
        for start in range(0, len(corners), _PATCH_BATCH_SIZE):
            batch = slice(start, start + _PATCH_BATCH_SIZE)
            yield self.object_indices[batch], values.take(corners[batch] + offsets)

    def _flatten_band(self, plane: Array) -> Array:
        return plane[self._top : self._top + len(self._band)].ravel()


def iter_object_batches(labels: Array) -> Iterator[ObjectPixels]:
    """Yield the objects of `labels`, which must be consecutive, in batches.

    If there are no objects, one empty batch is yielded, so that callers still create their columns.
    """
    object_count = int(labels.max())
    labels = labels.astype(np.int32, copy=False)
    if not object_count:
        yield ObjectPixels(labels, slice(0, 1), 1, 0)
        return
    row_maxima = labels.max(axis=1)
    row_minima = labels.min(axis=1, where=labels > 0, initial=object_count + 1)
    for first_label in range(1, object_count + 1, _OBJECT_BATCH_SIZE):
        batch_size = min(_OBJECT_BATCH_SIZE, object_count + 1 - first_label)
        rows = np.flatnonzero((row_maxima >= first_label) & (row_minima < first_label + batch_size))
        yield ObjectPixels(labels, slice(rows[0], rows[-1] + 1), first_label, batch_size)
