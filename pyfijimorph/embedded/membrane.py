"""The TWS membrane projections: six statistics of the mean intensity along lines at ten angles."""

import math
from functools import cache

import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.embedded.jit import compile_kernel

f32, f64, u32, u64 = np.float32, np.float64, np.uint32, np.uint64
_ANGLE_COUNT = 10


def compute_membrane_projections(plane: Array, window: Window, size: int, thickness: int) -> Array:
    """Compute the membrane projections of `plane` within `window`, replicating the edges.

    Args:
        plane: (H, W) uint8.
        window: The h rows and w columns to compute.
        size: Side of the line kernels, in pixels; odd.
        thickness: The plugin's membrane thickness, in pixels.

    Returns:
        (6, h, w) float32: the mean, maximum, minimum, sum, standard deviation and median.
    """
    padded_window = tuple(slice(span.start, span.stop + size - 1) for span in window)
    offsets = _build_line_offsets(size, thickness)
    line_sizes = np.bincount(offsets[:, 0])
    sum_dtype = np.uint16 if 255 * line_sizes.max() < 2**16 else np.int32  # uint16: more SIMD lanes
    padded = np.pad(plane, size // 2, mode="edge")[padded_window].astype(sum_dtype)
    return _project_line_means(padded, offsets, line_sizes, size)


@cache
def _build_line_offsets(size: int, thickness: int) -> Array:
    """Return an (angle index, y, x) row for every pixel of every line kernel.

    A kernel is a vertical bar, rotated as ImageJ does without interpolation.
    """
    centre = size // 2
    columns = range(centre - thickness // 2, centre + math.ceil(thickness / 2) + 1)
    y, x = np.indices((size, size))
    masks = []
    for angle_index in range(_ANGLE_COUNT):
        angle = -(angle_index * 180 // _ANGLE_COUNT) / (180 / math.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        source_x = x * cos + (centre * sin - centre * cos - y * sin + centre)
        source_y = x * sin + (-centre * sin - centre * cos + y * cos + centre)
        inside = (np.minimum(source_x, source_y) >= -0.01) & (np.maximum(source_x, source_y) < size)
        masks.append(inside & np.isin(np.minimum((source_x + 0.5).astype(int), size - 1), columns))
    return np.ascontiguousarray(np.argwhere(masks))


@compile_kernel
def _project_line_means(padded: Array, offsets: Array, line_sizes: Array, size: int) -> Array:
    """Compute the mean along every line kernel, and reduce over the angles."""
    height, width = padded.shape[0] - size + 1, padded.shape[1] - size + 1
    out = np.empty((6, height, width), f32)
    line_sums = np.empty((_ANGLE_COUNT, width), padded.dtype)
    means = np.empty((_ANGLE_COUNT, width), f32)
    for y in range(height):
        line_sums[:] = 0
        for i in range(len(offsets)):
            line, row, column = u32(offsets[i, 0]), u32(y + offsets[i, 1]), u64(offsets[i, 2])
            for x in range(u64(width)):
                line_sums[line, x] += padded[row, column + u64(x)]
        total_f32, total, squares = np.zeros(width, f32), np.zeros(width), np.zeros(width)
        for angle in range(_ANGLE_COUNT):
            scale = 1.0 / line_sizes[angle]
            for x in range(width):
                mean = means[angle, x] = f32(line_sums[angle, x] * scale)
                total_f32[x] += mean
                total[x] += mean
                squares[x] += f64(mean) * mean
        _sort_columns(means.view(np.int32))  # non-negative floats sort like their bit patterns
        for x in range(width):
            squared_deviations = (_ANGLE_COUNT * squares[x] - total[x] * total[x]) / _ANGLE_COUNT
            out[0, y, x] = total[x] / _ANGLE_COUNT
            out[4, y, x] = math.sqrt(max(squared_deviations, 0.0) / (_ANGLE_COUNT - 1))
        for x in range(width):
            maximum, minimum = means[_ANGLE_COUNT - 1, x], means[0, x]
            out[1, y, x], out[2, y, x], out[3, y, x] = maximum, minimum, total_f32[x]
            out[5, y, x] = (means[_ANGLE_COUNT // 2 - 1, x] + means[_ANGLE_COUNT // 2, x]) / f32(2)
    return out


@compile_kernel
def _sort_columns(rows: Array) -> None:
    """Sort every column in place by odd-even transposition, which is branchless and vectorises."""
    for sweep in range(len(rows)):
        for i in range(sweep % 2, len(rows) - 1, 2):
            for x in range(rows.shape[1]):
                low, high = rows[u32(i), x], rows[u32(i + 1), x]
                rows[u32(i), x], rows[u32(i + 1), x] = min(low, high), max(low, high)
