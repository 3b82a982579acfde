"""Preprocessing that Fiji lacks: contrast enhancement, breast masking and stain normalisation."""

from collections.abc import Callable

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array

OPTICAL_DENSITY_LUT = -np.log((np.arange(256) + 1) / 256)  # natural log, by 8-bit level
_TARGET_DENSITY = np.array([0.35, 0.70, 0.35])  # of typical stained tissue in R, G and B
_MIN_TISSUE_DENSITY = 0.15
_MIN_TISSUE_PIXELS = 200
_MAX_SAMPLED_PIXELS = 50_000


def equalize_bihistogram(grey: Array) -> Array:
    """Equalise the levels up to the mean and those above it separately, each within its range.

    Args:
        grey: (H, W) uint8.

    Returns:
        (H, W) uint8.
    """
    histogram = np.bincount(grey.ravel(), minlength=256)
    mean_level = int(grey.mean())
    lut = np.zeros(256)
    for low, high in ((0, mean_level), (mean_level + 1, 255)):
        cumulative = histogram[low : high + 1].cumsum()
        if cumulative.any():
            lut[low : high + 1] = low + (high - low) * cumulative / cumulative[-1]
    return np.rint(lut).astype(np.uint8)[grey]


def apply_laplacian_sharpening(grey: Array, sigma: float, amount: float) -> Array:
    """Subtract `amount` times the scale-normalised Laplacian of Gaussian from `grey`.

    Args:
        grey: (H, W) uint8.
        sigma: Standard deviation of the Gaussian, in pixels.
        amount: Strength. Because of the normalisation, one value suits every `sigma`.

    Returns:
        (H, W) uint8.
    """
    laplacian = scipy.ndimage.gaussian_laplace(grey.astype(np.float32), sigma) * sigma**2
    return np.rint(grey - amount * laplacian).clip(0, 255).astype(np.uint8)


def transform_hsv_value(image: Array, transform: Callable[[Array], Array]) -> Array:
    """Apply `transform` to the HSV value of `image`, preserving hue and saturation.

    Args:
        image: (H, W) or (H, W, 3) uint8. R, G and B are scaled by the same gain.
        transform: A function from one (H, W) uint8 plane to another.

    Returns:
        A uint8 array with the shape of `image`.
    """
    if image.ndim == 2:
        return transform(image)
    value = image.max(axis=2)
    gain = transform(value) / np.maximum(value, 1).astype(np.float32)
    return np.rint(image * gain[..., None]).astype(np.uint8)


def segment_breast(mammogram: Array, background: int) -> Array:
    """Find the largest bright region, which excludes film labels, markers and scanner streaks.

    Args:
        mammogram: (H, W) uint8.
        background: The highest background level.

    Returns:
        (H, W) bool with holes filled; all true if there is no bright region.
    """
    opening_size = 2 * max(min(mammogram.shape) // 200, 1) + 1  # removes thinner connections
    eroded = scipy.ndimage.minimum_filter(mammogram > background, opening_size)
    labels, count = scipy.ndimage.label(scipy.ndimage.maximum_filter(eroded, opening_size))
    if not count:
        return np.ones(mammogram.shape, bool)
    largest_label = 1 + np.bincount(labels.ravel())[1:].argmax()
    return scipy.ndimage.binary_fill_holes(labels == largest_label)


def normalise_stain(rgb: Array) -> Array:
    """Map an H&E image to a white background and a standard mean tissue density per channel.

    The mapping depends only on `rgb`. Stains aren't unmixed, so they can't be confused with each
    other, as they can with Macenko's method.

    Args:
        rgb: (H, W, 3) uint8.

    Returns:
        (H, W, 3) uint8; `rgb` itself if it contains almost no tissue.
    """
    pixels = rgb.reshape(-1, 3)
    densities = OPTICAL_DENSITY_LUT[pixels[:: len(pixels) // _MAX_SAMPLED_PIXELS + 1]]
    background = np.quantile(densities, 0.005, axis=0)
    tissue = densities[(densities - background).mean(axis=1) > _MIN_TISSUE_DENSITY] - background
    if len(tissue) < _MIN_TISSUE_PIXELS:
        return rgb
    gains = _TARGET_DENSITY / tissue.mean(axis=0).clip(0.05)
    transmittance = np.exp((background - OPTICAL_DENSITY_LUT[:, None]) * gains)
    lut = (245 * transmittance).clip(0, 255).astype(np.uint8)
    return lut[rgb, np.arange(3)]
