"""Global colour and texture descriptors of an image, independent of its size and the recipe."""

import numpy as np

from pyfijimorph.core.arrays import Array, to_grey
from pyfijimorph.segment.enhancement import OPTICAL_DENSITY_LUT
from pyfijimorph.segment.objects import compute_areas

_LAGS = (1, 2, 4, 8, 16, 32)  # pixels
COLOUR_DESCRIPTORS = ("dark_red", "dark_blue", "tissue_red", "tissue_blue")
# The log ratio of the mean absolute pixel difference at twice the lag to that at the lag.
GRAIN_DESCRIPTORS = tuple(f"grain_{lag}" for lag in _LAGS[:-1])
_MAX_SAMPLED_LINES = 256


def measure_appearance(image: Array, labels: Array) -> dict[str, float]:
    """Compute the appearance descriptors of `image` and its objects.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        labels: Label image with consecutive labels.

    Returns:
        `COLOUR_DESCRIPTORS`, `GRAIN_DESCRIPTORS`, `contrast` (the log mean difference at a lag of
        8) and `size` (half the log median object area). Undefined values are NaN.
    """
    grey = to_grey(image)
    differences = np.array([_compute_mean_difference(grey, lag) for lag in _LAGS]) + 0.05
    areas = compute_areas(labels)
    return {
        **dict(zip(COLOUR_DESCRIPTORS, _compute_colour_fractions(image), strict=True)),
        **dict(zip(GRAIN_DESCRIPTORS, np.diff(np.log(differences)).tolist(), strict=True)),
        "contrast": float(np.log(differences[_LAGS.index(8)])),
        "size": float(np.log(np.median(areas)) / 2) if len(areas) else np.nan,
    }


def _compute_mean_difference(grey: Array, lag: int) -> float:
    """Return the mean absolute difference of pixels `lag` apart, on sampled rows and columns."""
    differences = []
    for plane in (grey, grey.T):
        lines = plane[:: len(plane) // _MAX_SAMPLED_LINES + 1].astype(np.int16)
        differences.append(np.abs(lines[:, lag:] - lines[:, :-lag]).ravel())
    return float(np.concatenate(differences).mean()) if min(grey.shape) > lag else np.nan


def _compute_colour_fractions(image: Array) -> list[float]:
    """Return the red and blue fractions of the optical density, in the darkest 5% and in tissue.

    Tissue is the pixels of at least the mean density.
    """
    if image.ndim == 2:
        return [np.nan] * len(COLOUR_DESCRIPTORS)
    stride = max(image.shape) // _MAX_SAMPLED_LINES + 1
    density = OPTICAL_DENSITY_LUT[image[::stride, ::stride].reshape(-1, 3)]
    total = density.sum(axis=1)
    darkest = density[total >= np.quantile(total, 0.95)]
    tissue = density[total >= total.mean()]
    if not len(tissue):  # in a constant image, rounding can put the mean above every pixel
        tissue = darkest
    channel_sums = [pixels.sum(axis=0) + 1e-6 for pixels in (darkest, tissue)]
    return [float(sums[channel] / sums.sum()) for sums in channel_sums for channel in (0, 2)]
