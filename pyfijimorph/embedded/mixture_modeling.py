"""The Mixture Modeling threshold: two Gaussians fitted to the histogram by exhaustive search."""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.jit import compile_kernel

f32 = np.float32
_MAX_ERROR = f32(9_999_999)  # the plugin rejects fits whose error is at least this


def apply_mixture_modeling(grey: Array) -> Array:
    """Return the bool mask of the pixels of the (H, W) uint8 `grey` that exceed the threshold."""
    return grey > _compute_threshold(grey)


@compile_kernel
def _compute_threshold(grey: Array) -> int:
    """Return the intersection of the best-fitting pair of Gaussians, or 0 if no pair fits."""
    histogram = np.zeros(256, np.int64)
    for level in grey.ravel():
        histogram[level] += 1
    min_error = _MAX_ERROR
    threshold = 0
    for split in range(1, 254):
        dark_mean, dark = _fit_gaussian(histogram, 0, split + 1)
        bright_mean, bright = _fit_gaussian(histogram, split + 1, 256)
        error = f32(0)
        for level in range(256):
            error = f32(
                error + np.float64(dark[level] + bright[level] - f32(histogram[level])) ** 2
            )
        if error / f32(256) < min_error:
            min_error = error / f32(256)
            threshold = _find_intersection(dark - bright, int(dark_mean), int(bright_mean))
    return threshold


@compile_kernel
def _fit_gaussian(histogram: Array, start: int, stop: int) -> tuple[f32, Array]:
    """Return the mean and the (256,) curve of a Gaussian fitted to `histogram[start:stop]`.

    The amplitude is the average count of the bins around the mean.
    """
    curve = np.zeros(256, f32)
    count = f32(histogram[start:stop].sum())
    mean, variance = f32(0), f32(0)
    for level in range(start, stop):
        mean += f32(np.int32(level * histogram[level]))
    if mean == 0:
        return mean, curve
    mean /= count
    if not 0 < mean < 256:  # Java's 32-bit products overflowed
        return f32(0), curve
    for level in range(start, stop):
        variance = f32(variance + histogram[level] * np.float64(f32(level) - mean) ** 2)
    variance /= count
    peak = int(mean)
    peak_counts = histogram[max(peak - 1, 0) : peak + (2 if peak < 254 else 1)]
    height = f32(peak_counts.sum()) / f32(len(peak_counts))
    if variance > 0:
        for level in range(256):
            curve[level] = height * np.exp(-(np.float64(f32(level) - mean) ** 2) / (2 * variance))
    return mean, curve


@compile_kernel
def _find_intersection(difference: Array, start: int, stop: int) -> int:
    """Return the level in [`start`, `stop`) at which `difference` is closest to zero."""
    min_square = _MAX_ERROR
    intersection = 0
    for level in range(start, stop):
        if difference[level] * difference[level] < min_square:
            min_square = difference[level] * difference[level]
            intersection = level
    return intersection
