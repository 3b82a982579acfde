"""Run-length encoded sets of pixels, whose memory grows with a shape's outline and not its area."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from pyfijimorph.core.arrays import Array, Window

# Moves the pixel centres off the edges. As in ImageJ, a centre on a left or top edge is outside.
_TIE_OFFSET = 1e-8


class Region(NamedTuple):
    """A set of pixels, as a bounding `box` and a bool `mask` with the shape of that box."""

    box: Window
    mask: Array

    def crop(self, window: Window) -> "Region | None":
        """Return the part inside `window`, relative to its origin, or None if that is empty."""
        box = []
        mask_window = []
        for span, bounds in zip(self.box, window, strict=True):
            start = max(span.start, bounds.start)
            stop = max(min(span.stop, bounds.stop), start)
            box.append(slice(start - bounds.start, stop - bounds.start))
            mask_window.append(slice(start - span.start, stop - span.start))
        mask = self.mask[tuple(mask_window)]
        return Region((box[0], box[1]), mask) if mask.any() else None


class SamplingGrid(NamedTuple):
    """The stored image's row and column for each row and column of a resampled window."""

    rows: Array
    columns: Array

    @classmethod
    def from_shapes(
        cls,
        image_shape: Sequence[int],
        resized_shape: Sequence[int] | None = None,
        window: Window | None = None,
    ) -> Self:
        """Create the nearest-neighbour grid of `window` in an image resized to `resized_shape`."""
        resized_shape = resized_shape or image_shape
        spans = window or [slice(0, length) for length in resized_shape]
        rows, columns = (
            ((np.arange(span.start, span.stop) + 0.5) * length / resized_length).astype(int)
            for span, length, resized_length in zip(
                spans[:2], image_shape[:2], resized_shape[:2], strict=True
            )
        )
        return cls(rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The (height, width) of the window."""
        return len(self.rows), len(self.columns)


class PixelRuns(NamedTuple):
    """A set of pixels as disjoint horizontal runs, in row-major order.

    Attributes:
        rows: (n,) row of each run.
        starts: (n,) its first column.
        stops: (n,) the column after its last.
    """

    rows: Array
    starts: Array
    stops: Array

    @classmethod
    def from_mask(cls, mask: Array, top: int = 0, left: int = 0) -> Self:
        """Encode the (H, W) bool `mask`, whose first pixel is at (`top`, `left`)."""
        rows, columns = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
        return cls(rows[::2] + top, columns[::2] + left, columns[1::2] + left)

    @classmethod
    def from_points(cls, points: Array) -> Self:
        """Encode the pixels that contain the (n, 2) x and y `points`."""
        columns, rows = np.floor(points).astype(int).T
        return cls.from_union([cls(rows, columns, columns + 1)])

    @classmethod
    def from_rings(cls, rings: Sequence[Array], image_shape: Sequence[int]) -> Self:
        """Encode the pixels of an image whose centres are inside a polygon, by the even-odd rule.

        Args:
            rings: The outline and its holes, each as (n, 2) x and y vertices.
            image_shape: The (height, width) to clip to.
        """
        if not rings:
            return cls.from_union([])
        x0, y0 = np.concatenate(rings).T
        x1, y1 = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]).T
        first_rows, stop_rows = (
            np.ceil(y - 0.5 + _TIE_OFFSET).clip(0, image_shape[0]).astype(int)
            for y in (np.minimum(y0, y1), np.maximum(y0, y1))
        )
        row_counts = stop_rows - first_rows
        edges = np.repeat(np.arange(len(x0)), row_counts)
        rows = np.arange(len(edges)) + (stop_rows - row_counts.cumsum())[edges]
        crossings = x0[edges] + (rows + 0.5 - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
        columns = np.ceil(crossings - 0.5 + _TIE_OFFSET).clip(0, image_shape[1]).astype(int)
        order = np.lexsort((columns, rows))
        runs = cls(rows[order[::2]], columns[order[::2]], columns[order[1::2]])
        return runs.clip(image_shape)

    @classmethod
    def from_union(cls, parts: Iterable["PixelRuns"]) -> Self:
        """Merge `parts`, whose runs may overlap and be in any order."""
        rows, starts, stops = np.hstack([np.empty((3, 0), int), *map(np.array, parts)])
        rows = np.r_[rows, rows]
        columns = np.r_[starts, stops]
        steps = np.repeat([1, -1], len(starts))
        order = np.lexsort((-steps, columns, rows))
        depths = steps[order].cumsum()
        opening = order[(depths == 1) & (steps[order] == 1)]
        return cls(rows[opening], columns[opening], columns[order[depths == 0]])

    @property
    def area(self) -> int:
        """The number of pixels."""
        return int((self.stops - self.starts).sum())

    def compute_centroid(self) -> tuple[float, float]:
        """Return the mean x and y. The centre of the image's first pixel is (0.5, 0.5)."""
        lengths = self.stops - self.starts
        area = lengths.sum()
        return lengths @ (self.starts + self.stops) / 2 / area, lengths @ self.rows / area + 0.5

    def clip(self, image_shape: Sequence[int]) -> Self:
        """Return the pixels inside an image of `image_shape`."""
        starts = self.starts.clip(0, image_shape[1])
        stops = self.stops.clip(0, image_shape[1])
        is_kept = (self.rows >= 0) & (self.rows < image_shape[0]) & (starts < stops)
        return type(self)(self.rows[is_kept], starts[is_kept], stops[is_kept])

    def contains(self, points: Array) -> Array:
        """Return an (n,) bool array: whether each of the (n, 2) x and y `points` is in the set."""
        if not len(self.rows):
            return np.zeros(len(points), bool)
        columns, rows = np.floor(points).astype(int).T
        # Complex numbers sort by their real and then their imaginary part.
        indices = np.searchsorted(self.rows + 1j * self.starts, rows + 1j * columns, "right") - 1
        return (indices >= 0) & (self.rows[indices] == rows) & (columns < self.stops[indices])

    def rasterize(self, grid: SamplingGrid) -> Region | None:
        """Return the pixels of `grid` that are in the set, or None if there are none."""
        first, last = np.searchsorted(self.rows, [grid.rows[0], grid.rows[-1] + 1])
        rows = self.rows[first:last]
        tops, bottoms = np.searchsorted(grid.rows, [rows, rows + 1])
        starts, stops = np.searchsorted(
            grid.columns, [self.starts[first:last], self.stops[first:last]]
        )
        is_sampled = (tops < bottoms) & (starts < stops)
        if not is_sampled.any():
            return None
        tops, starts, stops = tops[is_sampled], starts[is_sampled], stops[is_sampled]
        top, bottom = int(tops[0]), int(bottoms[is_sampled][-1])
        left, right = int(starts.min()), int(stops.max())
        steps = np.zeros((bottom - top, right - left + 1), np.int8)
        steps[tops - top, starts - left] = 1
        steps[tops - top, stops - left] -= 1
        mask = np.cumsum(steps, axis=1, out=steps)[:, :-1].view(bool)
        # In an enlarged image, several rows sample one stored row, and only the first is filled.
        sampled_rows = grid.rows[top:bottom]
        return Region(
            np.s_[top:bottom, left:right], mask[np.searchsorted(sampled_rows, sampled_rows)]
        )

    def to_mask(self, grid: SamplingGrid) -> Array:
        """Return a bool mask with the shape of `grid`."""
        mask = np.zeros(grid.shape, bool)
        if region := self.rasterize(grid):
            mask[region.box] = region.mask
        return mask
