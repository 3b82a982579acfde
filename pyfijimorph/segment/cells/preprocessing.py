"""Conversion of an image to the input of a cell model's two networks."""

from typing import Self

import numpy as np
from pydantic import BaseModel, PositiveFloat

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.depth import IntensityRange, format_depth
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.nuclei.preprocessing import Background, prepare_network_input

PADDING_VALUE = 191  # the 8-bit value that the networks normalise to 0
_MARKER_QUANTILE = 0.999
_SUBSAMPLE = np.s_[::4, ::4]


class InputFormat(BaseModel):
    """The kind of image that a cell model takes.

    Attributes:
        background: The brightness between nuclei.
        is_colour: Whether the image in which nuclei are found is RGB.
        marker_maxima: For multichannel fluorescence, the value of each channel that maps to full
            brightness. It is fixed, because a class may depend on a marker's absolute intensity.
        marker_dtype: The dtype of those channels, or "" if there are none.
    """

    background: Background
    is_colour: bool
    marker_maxima: list[PositiveFloat] = []
    marker_dtype: str = ""

    @classmethod
    def from_image(cls, nuclear: Array, channels: Array, limits: IntensityRange | None) -> Self:
        """Describe one image. The arguments are those of `prepare_input`."""
        rgb, is_fluorescence = prepare_network_input(nuclear, limits)
        if not is_fluorescence:
            return cls(background="light", is_colour=bool(np.ptp(rgb[_SUBSAMPLE], axis=2).any()))
        if channels.ndim == 2:
            return cls(background="dark", is_colour=False)
        maxima = np.quantile(channels[_SUBSAMPLE], _MARKER_QUANTILE, axis=(0, 1))
        return cls(
            background="dark",
            is_colour=False,
            marker_maxima=np.where(maxima > 0, maxima, 1e-6).tolist(),
            marker_dtype=channels.dtype.name,
        )

    @property
    def description(self) -> str:
        """The kind of image, in words. Images with equal descriptions are interchangeable."""
        if self.background == "light":
            return "colour bright field" if self.is_colour else "grey bright field"
        if not self.marker_maxima:
            return "one-channel fluorescence"
        return f"{len(self.marker_maxima)}-channel {format_depth(self.marker_dtype)} fluorescence"

    def prepare_input(
        self, nuclear: Array, channels: Array, limits: IntensityRange | None
    ) -> Array:
        """Convert an image to 8-bit planes with dark nuclei on a light background.

        Args:
            nuclear: (H, W) or (H, W, 3): the nuclear channel, or the RGB image. A colour
                bright-field image must be white-balanced.
            channels: (H, W) or (H, W, C): all channels of the image.
            limits: The values of `nuclear` that map to 0 and 255. By default, they are estimated.

        Returns:
            (H, W, 3 + markers) uint8. The first three planes are the nuclei network's input.

        Raises:
            InputError: If the image lacks the colours or the channels of this format.
        """
        if self.is_colour and nuclear.ndim == 2:
            raise InputError("The cell model was trained on colour images; received a grey one.")
        rgb = prepare_network_input(nuclear, limits, self.background).rgb
        if not self.marker_maxima:
            return rgb
        channel_count = np.atleast_3d(channels).shape[2]
        if (channel_count, channels.dtype.name) != (len(self.marker_maxima), self.marker_dtype):
            raise InputError(
                f"The cell model was trained on {self.description}; received a "
                f"{channel_count}-channel {format_depth(channels.dtype.name)} image."
            )
        brightness = np.sqrt((channels / np.array(self.marker_maxima, np.float32)).clip(0, 1))
        return np.dstack([rgb, np.rint(255 * (1 - brightness)).astype(np.uint8)])
