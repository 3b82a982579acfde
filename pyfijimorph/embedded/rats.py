"""Robust Automatic Threshold Selection (RATS): gradient-weighted mean intensities on a quadtree."""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.filters import apply_sobel
from pyfijimorph.embedded.jit import compile_kernel

f32 = np.float32


def apply_rats(grey: Array, noise: float, lambda_factor: float, min_leaf: int) -> Array:
    """Threshold `grey` against a surface interpolated between the quadtree leaves' thresholds.

    Args:
        grey: (H, W) uint8.
        noise: Standard deviation of the noise, in grey levels.
        lambda_factor: Gradients up to `lambda_factor * noise` are ignored.
        min_leaf: Minimum side of a quadtree leaf, in pixels.

    Returns:
        (H, W) bool, true where `grey` exceeds the local threshold.
    """
    grid_size = 2 ** ((min(grey.shape) // min_leaf).bit_length() - 1)
    row_edges, column_edges = (
        np.floor(np.arange(grid_size + 1) * length / grid_size + 0.5).astype(int)
        for length in grey.shape
    )
    min_weight = f32(lambda_factor * noise * lambda_factor * noise)
    vertical, horizontal = apply_sobel(grey.astype(f32))
    sums = _sum_leaves(grey, vertical, horizontal, min_weight, row_edges, column_edges)
    thresholds = _compute_thresholds(sums, f32(3.0 * lambda_factor * noise * lambda_factor * noise))
    ys, xs = (_compute_grid_coordinates(length, grid_size) for length in grey.shape)
    # The plugin applies the threshold grid transposed.
    mask = _apply_threshold_grid(grey, np.ascontiguousarray(thresholds.T), ys, xs)
    # The plugin stretches the contrast of its result, which turns an all-white mask black.
    return ~mask if mask.all() else mask


@compile_kernel
def _sum_leaves(
    grey: Array,
    vertical: Array,
    horizontal: Array,
    min_weight: f32,
    row_edges: Array,
    column_edges: Array,
) -> Array:
    """Return (2, rows, columns): every leaf's sum of weighted intensities and sum of weights."""
    sums = np.zeros((2, len(row_edges) - 1, len(column_edges) - 1), f32)
    for row in range(len(row_edges) - 1):
        for column in range(len(column_edges) - 1):
            weighted_sum, weight_sum = f32(0), f32(0)
            for y in range(row_edges[row], row_edges[row + 1]):
                for x in range(column_edges[column], column_edges[column + 1]):
                    dy, dx = vertical[y, x], horizontal[y, x]
                    weight = (dy * dy + dx * dx) / f32(16)
                    weight = weight if weight > min_weight else f32(0)
                    weighted_sum += f32(grey[y, x]) * weight
                    weight_sum += weight
            sums[0, row, column], sums[1, row, column] = weighted_sum, weight_sum
    return sums


def _compute_thresholds(sums: Array, min_weight_sum: f32) -> Array:
    """Return every node's weighted mean intensity, for one level of the quadtree.

    A node whose weights sum to at most `min_weight_sum` inherits its parent's threshold.
    """
    if sums.shape[1] == 1:
        thresholds = np.full((1, 1), -1, f32)
    else:
        north, south = sums[:, 0::2], sums[:, 1::2]
        parent_sums = north[..., 0::2] + north[..., 1::2] + south[..., 0::2] + south[..., 1::2]
        parent_thresholds = _compute_thresholds(parent_sums, min_weight_sum)
        thresholds = parent_thresholds.repeat(2, axis=0).repeat(2, axis=1)
    return np.divide(sums[0], sums[1], out=thresholds, where=sums[1] > min_weight_sum)


def _compute_grid_coordinates(length: int, grid_size: int) -> Array:
    """Map the pixels of an axis to leaf-grid coordinates, keeping the last inside the grid."""
    coordinates = np.arange(length, dtype=f32) / f32(length - 1) * f32(grid_size - 1)
    coordinates[-1] = coordinates[-2] + f32(0.99) * (coordinates[-1] - coordinates[-2])
    return coordinates


@compile_kernel
def _apply_threshold_grid(grey: Array, grid: Array, ys: Array, xs: Array) -> Array:
    """Return where `grey` exceeds `grid`, interpolated bilinearly at the coordinates `ys`, `xs`."""
    lines = np.empty((len(grid), len(xs)), f32)
    for x, position in enumerate(xs):
        column = int(position)
        for row in range(len(grid)):
            left, right = f32(column + 1) - position, position - f32(column)
            lines[row, x] = left * grid[row, column] + right * grid[row, column + 1]
    mask = np.empty(grey.shape, np.bool_)
    for y, position in enumerate(ys):
        row = int(position)
        upper, lower = f32(row + 1) - position, position - f32(row)
        for x in range(len(xs)):
            mask[y, x] = upper * lines[row, x] + lower * lines[row + 1, x] < grey[y, x]
    return mask
