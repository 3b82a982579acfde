"""Conversion of any image to the network's input: 8-bit RGB, dark nuclei on a light background."""

from typing import Literal, NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.depth import IntensityRange, estimate_range, to_8_bits
from pyfijimorph.core.errors import InputError

Background = Literal["dark", "light"]

# Quantile of the darkest channel: 8-bit level. A bright-field section, however dark or partly
# unscanned, reaches at least one of these levels.
_BRIGHT_FIELD_LEVELS = {0.9: 48, 0.99: 128}
_MIN_CHANNEL_CORRELATION = 0.98  # between the channels of a single pseudo-coloured dye
_SUBSAMPLE = np.s_[::4, ::4]


class NetworkInput(NamedTuple):
    """An (H, W, 3) uint8 image for the network, and whether it is inverted fluorescence."""

    rgb: Array
    is_fluorescence: bool


def prepare_network_input(
    pixels: Array, limits: IntensityRange | None = None, background: Background | None = None
) -> NetworkInput:
    """Convert `pixels` to 8-bit RGB with a light background.

    A colour section keeps its contrast. A grey image is stretched, and then inverted if it is
    fluorescence.

    Args:
        pixels: (H, W) grey or (H, W, 3) RGB, of any dtype.
        limits: The values that map to 0 and 255. By default, estimated from `pixels`.
        background: The brightness between nuclei. By default, that of most of the image.

    Returns:
        The (H, W, 3) uint8 image, and whether it was inverted.

    Raises:
        InputError: If `background` is "dark" and an RGB image contains several dyes.
    """
    if pixels.ndim == 3:
        if np.ptp(pixels[_SUBSAMPLE], axis=2).any():
            if background == "dark":
                _require_single_dye(pixels)
            rgb = to_8_bits(pixels, limits)
            background = background or _detect_colour_background(rgb)
            if background == "light":
                return NetworkInput(rgb, is_fluorescence=False)
        pixels = pixels.max(axis=2)
    values = pixels.astype(np.float32)  # so that dim 8-bit images are stretched too
    grey = to_8_bits(values, limits or estimate_range(values))
    is_dark = background == "dark" if background else bool(np.median(grey[_SUBSAMPLE]) < 128)
    return NetworkInput(np.dstack([~grey if is_dark else grey] * 3), is_dark)


def _detect_colour_background(rgb: Array) -> Background:
    darkest_channel = rgb[_SUBSAMPLE].min(axis=2)
    is_dark = all(
        np.quantile(darkest_channel, quantile) < level
        for quantile, level in _BRIGHT_FIELD_LEVELS.items()
    )
    return "dark" if is_dark else "light"


def _require_single_dye(pixels: Array) -> None:
    """Raise unless the channels with signal are correlated, as a pseudo-coloured dye's are."""
    channels = pixels[_SUBSAMPLE].reshape(-1, 3).T.astype(float)
    stds = channels.std(axis=1)
    signal_channels = channels[stds > stds.max() / 5]
    if len(signal_channels) > 1 and np.corrcoef(signal_channels).min() < _MIN_CHANNEL_CORRELATION:
        raise InputError(
            "The image contains several dyes; select the nuclear channel with --channel red, "
            "green or blue."
        )
