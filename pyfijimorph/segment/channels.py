"""Extraction of single channels from a colour image that is uint8, or float from 0 to 255."""

from typing import Literal

import numpy as np

from pyfijimorph.core.arrays import Array, apply_by_bands
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.embedded.colour_deconvolution import STAIN_PRESETS

ChannelName = Literal[
    "grey",
    "red",
    "green",
    "blue",
    "cyan",
    "magenta",
    "yellow",
    "hue",
    "saturation",
    "intensity",
    "haematoxylin",
]
_RGB_CHANNELS: tuple[ChannelName, ...] = ("red", "green", "blue")
_CMY_CHANNELS = ("cyan", "magenta", "yellow")
# These channels are the camera's values, so they are available at any bit depth.
FULL_DEPTH_CHANNELS = ("grey", "intensity", *_RGB_CHANNELS)

H_E_VECTORS = STAIN_PRESETS["H&E"]
H_DAB_VECTORS = STAIN_PRESETS["H DAB"]
_FLOAT32_DENSITY_LUT = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def compute_stain_densities(rgb: Array) -> Array:
    """Unmix the (..., 3) array `rgb` into haematoxylin and eosin.

    Returns:
        (..., 2) natural-log optical densities; float32 for uint8 input.
    """
    basis = np.vstack([H_E_VECTORS, np.cross(*H_E_VECTORS)])
    density = _FLOAT32_DENSITY_LUT[rgb] if rgb.dtype == np.uint8 else -np.log((rgb + 1) / 256)
    return density @ np.linalg.inv(basis)[:, :2].astype(np.float32)


def extract_channel(image: Array, name: ChannelName) -> Array:
    """Extract the channel `name` of `image`.

    Args:
        image: (H, W) or (H, W, 3). A grey image is returned for every channel, and is inverted for
            cyan, magenta and yellow.
        name: A channel of RGB, CMY or HSI; or "haematoxylin", which is the transmittance of that
            stain alone.

    Returns:
        An (H, W) array; uint8 for uint8 input.
    """
    if name in _CMY_CHANNELS:
        return 255 - extract_channel(image, _RGB_CHANNELS[_CMY_CHANNELS.index(name)])
    if image.ndim == 2 or name in ("grey", "intensity"):
        return compute_grey_values(image)
    if name in _RGB_CHANNELS:
        return np.ascontiguousarray(image[..., _RGB_CHANNELS.index(name)])
    return apply_by_bands(lambda band: _compute_derived_channel(band, name), image)


def _compute_derived_channel(rgb: Array, name: str) -> Array:
    """Compute the channel `name`, "hue", "saturation" or "haematoxylin", from 0 to 255."""
    r, g, b = np.moveaxis(rgb, 2, 0).astype(np.float32)
    if name == "hue":
        fraction = np.arctan2(np.sqrt(3) * (g - b), 2 * r - g - b) / (2 * np.pi) % 1
    elif name == "saturation":
        fraction = 1 - (3 * rgb.min(axis=2).astype(np.float32) + 1e-3) / (r + g + b + 1e-3)
    else:
        fraction = np.exp(-compute_stain_densities(rgb)[..., 0].clip(0))
    return (255 * fraction + 0.5).astype(np.uint8) if rgb.dtype == np.uint8 else 255 * fraction
