"""The Bilateral Filter of Fiji's VIB plugins."""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.jit import compile_kernel

f32 = np.float32


def apply_bilateral(grey: Array, spatial_radius: int, range_radius: int) -> Array:
    """Smooth `grey` with Gaussian weights on both pixel distance and intensity difference.

    Pixels outside the image count as 0.

    Args:
        grey: (H, W) uint8.
        spatial_radius: Radius of the spatial kernel, in pixels.
        range_radius: Largest intensity difference with a non-zero weight.

    Returns:
        (H, W) uint8.
    """
    spatial_weights = _build_gaussian_kernel(spatial_radius)
    # Indexed by intensity difference + 255; 0 beyond range_radius.
    range_weights = np.pad(_build_gaussian_kernel(range_radius), 255)
    range_weights = range_weights[range_radius : range_radius + 511]
    weights = np.outer(spatial_weights, spatial_weights)[..., None] * range_weights
    return _compute_weighted_means(np.pad(grey, spatial_radius), weights)


def _build_gaussian_kernel(radius: int) -> Array:
    """Return the plugin's normalised 1-D Gaussian: (2 * radius + 1,) float32."""
    z_scores = np.arange(-radius, radius + 1) / (2 * (radius + 1)) / 0.2
    weights = np.exp(-0.5 * z_scores * z_scores).astype(f32)
    return weights / np.cumsum(weights)[-1]  # cumsum is sequential, whereas sum is pairwise


@compile_kernel
def _compute_weighted_means(padded: Array, weights: Array) -> Array:
    """Filter the `padded` image with `weights[dy, dx, intensity difference + 255]`."""
    size = len(weights)
    height, width = padded.shape[0] - size + 1, padded.shape[1] - size + 1
    out = np.empty((height, width), np.uint8)
    row_weights = np.empty(width, f32)
    for y in range(height):
        centres = padded[y + size // 2, size // 2 :]
        weighted_sums = np.zeros(width, f32)
        weight_sums = np.zeros(width, f32)
        for dy in range(size):
            for dx in range(size):
                neighbours = padded[y + dy, dx:]
                weight_lut = weights[dy, dx]
                for x in range(width):
                    row_weights[x] = weight_lut[np.uint16(255 + neighbours[x] - centres[x])]
                for x in range(width):
                    weighted_sums[x] += f32(neighbours[x]) * row_weights[x]
                    weight_sums[x] += row_weights[x]
        for x in range(width):
            out[y, x] = np.uint8(weighted_sums[x] / weight_sums[x])
    return out
