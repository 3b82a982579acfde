"""ImageJ's Gaussian blur and Sobel convolution on float32 planes. SciPy's round differently."""

import math
from functools import cache

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.jit import compile_inline, compile_kernel

f32 = np.float32
f64 = np.float64
_ACCURACY = 2e-4  # relative height at which the Gaussian is truncated


def compute_kernel_radius(sigma: float) -> int:
    """Return the length of the half kernel for `sigma`, including the centre tap."""
    return math.ceil(sigma * math.sqrt(-2 * math.log(_ACCURACY))) + 1


@cache
def _build_half_kernel(sigma: float) -> tuple[Array, Array]:
    """Return the normalised half kernel and, per offset, the total weight of the taps beyond it."""
    radius = compute_kernel_radius(sigma)
    taps = np.array([math.exp(-0.5 * i * i / sigma / sigma) for i in range(radius)], f32)
    if radius > 3:
        # Replace the tail by the parabola that is tangent to the Gaussian and has its vertex at 0.
        distances = radius - np.arange(radius)
        slopes = np.sqrt(taps.astype(f64)) / distances
        tangent = radius - 1
        while tangent > radius // 2 and slopes[tangent - 1] < slopes[tangent]:
            tangent -= 1
        start = tangent + (1 if tangent > radius // 2 else 2)
        taps[start:] = (distances * distances * slopes[tangent] * slopes[tangent])[start:]
    total = np.cumsum([taps[0], *(2 * taps[1:])], dtype=f64)[-1]
    weights = taps.astype(f64) / total
    tail_weights = np.cumsum([0.5 + 0.5 * float(taps[0]) / total, *-weights])[1:]
    return weights.astype(f32), tail_weights.astype(f32)


def apply_gaussian_blur(plane: Array, sigma: float) -> Array:
    """Blur the (H, W) float32 `plane`, replicating its edges. For `sigma` 0, return `plane`."""
    if sigma == 0:
        return plane
    taps = _build_half_kernel(sigma)[0]
    for axis in (1, 0):
        first_weights, last_weights = _compute_edge_weights(sigma, plane.shape[axis])
        plane = _blur_axis(plane, taps, first_weights, last_weights, axis == 1)
    return plane


@cache
def _compute_edge_weights(sigma: float, length: int) -> tuple[Array, Array]:
    """Return, per position in a line, the extra weights of the line's first and last pixel.

    These two pixels replace the pixels outside the image.
    """
    tail_weights = _build_half_kernel(sigma)[1]
    radius = len(tail_weights)
    first_weights = np.pad(tail_weights, (0, length))[:length]
    last_weights = first_weights[::-1].copy()
    if 0 <= length - radius < radius:  # ImageJ's loop over the line's start is off by one here
        last_weights[length - radius] = 0
    return first_weights, last_weights


@compile_kernel
def _blur_axis(
    plane: Array, taps: Array, first_weights: Array, last_weights: Array, is_horizontal: bool
) -> Array:
    """Convolve `plane` along one axis with the symmetric kernel whose half is `taps`."""
    height, width = plane.shape
    radius = len(taps)
    out = np.empty_like(plane)
    padded = np.zeros(width + 2 * radius, f32)
    zeros = np.zeros(width, f32)
    for y in range(height):
        line, result = plane[y], out[y]
        if is_horizontal:
            interior = padded[radius:]
            for x in range(width):
                interior[x] = line[x]
                result[x] = (
                    line[x] * taps[0]
                    + first_weights[x] * line[0]
                    + last_weights[x] * line[width - 1]
                )
        else:
            top, bottom = plane[0], plane[height - 1]
            for x in range(width):
                result[x] = (
                    line[x] * taps[0] + first_weights[y] * top[x] + last_weights[y] * bottom[x]
                )
        for offset in range(1, radius):
            if is_horizontal:
                before, after = padded[radius - offset :], padded[radius + offset :]
            else:
                before = plane[y - offset] if y >= offset else zeros
                after = plane[y + offset] if y + offset < height else zeros
            tap = taps[offset]
            for x in range(width):
                result[x] += tap * (before[x] + after[x])
    return out


@compile_kernel
def apply_sobel(plane: Array) -> tuple[Array, Array]:
    """Return the vertical (top - bottom) and horizontal (left - right) Sobel responses of `plane`.

    Edges are replicated, and sums are accumulated in float64.
    """
    height, width = plane.shape
    vertical, horizontal = np.empty_like(plane), np.empty_like(plane)
    for y in range(height):
        rows = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)]
        dy, dx = vertical[y], horizontal[y]
        for x in range(width - 2):
            dy[x + 1], dx[x + 1] = _evaluate_sobel(rows[0], rows[1], rows[2], x, x + 1, x + 2)
        for x in (0, width - 1):
            dy[x], dx[x] = _evaluate_sobel(
                rows[0], rows[1], rows[2], max(x - 1, 0), x, min(x + 1, width - 1)
            )
    return vertical, horizontal


@compile_inline
def _evaluate_sobel(
    top: Array, row: Array, bottom: Array, left: int, x: int, right: int
) -> tuple[f64, f64]:
    dy = f64(top[left]) + 2.0 * top[x] + top[right] - bottom[left] - 2.0 * bottom[x] - bottom[right]
    dx = (
        f64(top[left])
        - top[right]
        + 2.0 * row[left]
        - 2.0 * row[right]
        + bottom[left]
        - bottom[right]
    )
    return dy, dx
