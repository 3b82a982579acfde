"""Conversion of high-bit-depth images to 8 bits, using only each image's own values."""

import numpy as np

from pyfijimorph.core.arrays import Array

IntensityRange = tuple[float, float]  # the values that map to 0 and 255
HIGH_DEPTH_DTYPES = ("int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64")

# Without a minimum range, the noise of an empty field would be stretched to look like objects.
_MIN_RANGE_IN_NOISE_STDS = 40
_MAX_NOISE_SAMPLE_ROWS = 256


def estimate_range(pixels: Array) -> IntensityRange:
    """Estimate the values of `pixels` that map to 0 and 255.

    For grey, the range is that of `find_patch_extremes`, widened to a minimum relative to the
    noise. For colour, it is the camera's black and white, against which stains are measured: 0 and
    the maximum of the smallest bit depth that holds the brightest patch, or 1 for floats up to 1.

    Args:
        pixels: (H, W) or (H, W, 3), of any numeric dtype.

    Returns:
        (low, high), with low < high.
    """
    low, high = find_patch_extremes(pixels)
    if pixels.ndim == 3:
        if pixels.dtype.kind == "f" and high <= 1.5:  # resampling overshoots a little
            return 0.0, 1.0
        return 0.0, float(2 ** max(int(max(high, 0)).bit_length(), 8) - 1)
    padding = max(_MIN_RANGE_IN_NOISE_STDS * _estimate_noise_std(pixels) - (high - low), 0)
    if high - low + padding <= 0:  # constant, apart from details smaller than a patch
        return low, low + max(abs(low), 1)
    lower_padding = padding / 2 if low < 0 else min(padding / 2, low)  # 0 stays black
    return low - lower_padding, high + padding - lower_padding


def find_patch_extremes(pixels: Array) -> IntensityRange:
    """Return the lowest and highest value that a whole 3×3 patch reaches, ignoring outliers."""
    patch_maxima = _reduce_patches(np.maximum, pixels)
    patch_minima = _reduce_patches(np.minimum, pixels)
    low, high = sorted((float(patch_maxima.min()), float(patch_minima.max())))
    return low, high


def scale_to_8_bit_range(pixels: Array, limits: IntensityRange) -> Array:
    """Map `limits` to 0 and 255 as clipped, unrounded float64. uint8 is returned unchanged."""
    if pixels.dtype == np.uint8:
        return pixels
    scaled = (pixels.astype(np.float64) - limits[0]) * (255 / (limits[1] - limits[0]))
    return np.clip(scaled, 0, 255, out=scaled)


def to_8_bits(pixels: Array, limits: IntensityRange | None = None) -> Array:
    """Convert `pixels` to uint8 of the same shape. uint8 is returned unchanged.

    `limits` map to 0 and 255, and default to `estimate_range(pixels)`.
    """
    if pixels.dtype == np.uint8:
        return pixels
    scaled = scale_to_8_bit_range(pixels, limits or estimate_range(pixels))
    return np.add(scaled, 0.5, out=scaled).astype(np.uint8)


def format_depth(dtype: str) -> str:
    """Describe the NumPy `dtype` for a message, such as "16-bit" or "floating-point"."""
    data_type = np.dtype(dtype)
    return "floating-point" if data_type.kind == "f" else f"{8 * data_type.itemsize}-bit"


def _reduce_patches(reducer: np.ufunc, pixels: Array) -> Array:
    """Reduce each 3×3 patch with `reducer`. Axes shorter than 3 are not reduced."""
    for _ in range(2):
        if len(pixels) >= 3:
            pixels = reducer(reducer(pixels[:-2], pixels[1:-1]), pixels[2:])
        pixels = pixels.swapaxes(0, 1)
    return pixels


def _estimate_noise_std(grey: Array) -> float:
    """Estimate the noise from the 75th percentile of differences between adjacent pixels."""
    differences = np.abs(
        np.diff(grey[:: len(grey) // _MAX_NOISE_SAMPLE_ROWS + 1].astype(np.float64))
    )
    return float(np.quantile(differences, 0.75)) / 1.627 if differences.size else 0.0
