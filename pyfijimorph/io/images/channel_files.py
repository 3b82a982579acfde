"""Joining of channels that are saved as one file each."""

from collections.abc import Mapping

import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.io.images.planes import Plane


def join_channels(planes: Mapping[str, Plane]) -> Plane:
    """Combine `planes`, given by channel name, into one multi-channel plane.

    An RGB plane is a channel that was exported in its display colour, so its values are the
    maximum of red, green and blue.

    Raises:
        InputError: A plane has several channels, or the sizes or dtypes differ.
    """
    descriptions = {}
    for name, plane in planes.items():
        pixels = plane.make_prototype().pixels
        if pixels.ndim == 3 and (plane.index.channel_count > 1 or pixels.shape[2] != 3):
            raise InputError(f"The file of channel {name} has several channels; it must have one.")
        height, width = plane.level_shapes[0]
        descriptions[name] = (
            f"{width}×{height} {pixels.dtype} in {plane.index.plane_count} plane(s)"
        )
    if len(set(descriptions.values())) > 1:
        listed = format_list(f"{name} is {text}" for name, text in descriptions.items())
        raise InputError(f"Its channels' files don't match: {listed}.")
    first = next(iter(planes.values()))
    has_equal_levels = all(plane.level_shapes == first.level_shapes for plane in planes.values())

    def decode_window(level: int, window: Window | None) -> Array:
        images = (plane.read_image(level, window) for plane in planes.values())
        return np.dstack([np.atleast_3d(image.pixels).max(axis=2) for image in images])

    return Plane(
        level_shapes=first.level_shapes if has_equal_levels else first.level_shapes[:1],
        sample_count=len(planes),
        dtype=pixels.dtype,
        decode=decode_window,
        spacing=first.spacing,
        index=first.index,
        channel_names=tuple(planes),
        significant_bits=first.significant_bits,
    )
