"""The image type that carries stored pixel values from the readers to the measurements."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array, to_grey
from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.core.normalization import normalize_name

Channel = int | str | None
Spacing = tuple[float, float]  # µm per pixel in x and y
_CHANNEL_NUMBERS_BY_COLOUR = {"red": 1, "green": 2, "blue": 3}
_COLOUR_SELECTORS = (*_CHANNEL_NUMBERS_BY_COLOUR, "grey", "rgb")


class PlaneIndex(NamedTuple):
    """The zero-based position of a plane in its file, by which ROIs refer to it."""

    file_index: int = 0  # index among all planes of the file
    z: int = 0
    t: int = 0
    stack_index: int = 0  # index among the planes of its series
    channel_count: int = 1  # as ImageJ counts them: RGB is one
    plane_count: int = 1  # in the file
    is_projection: bool = False  # of one of several stacks, so it stands for every z


@dataclass(frozen=True)
class Image:
    """One image plane with all its channels, at the stored bit depth.

    Args:
        pixels: (H, W) or (H, W, channels), of any numeric dtype.
        spacing: µm per pixel in x and y, or None if the file has no calibration.
        is_rgb: Whether the channels are red, green and blue. Several colour acquisitions of one
            plane are stored as consecutive RGB triples.
        channel_names: The name of each channel or RGB triple, or empty if they have no names.
    """

    pixels: Array
    spacing: Spacing | None = None
    is_rgb: bool = False
    channel_names: tuple[str, ...] = ()

    @property
    def pixel_size(self) -> float | None:
        """µm per pixel, or None if the image is uncalibrated or its `spacing` is anisotropic."""
        return get_square_pixel_size(self.spacing)

    def channel(self, wanted: Channel) -> Array:
        """Select one channel. The first of several channels is never chosen by default.

        Args:
            wanted: A one-based channel number, one of `channel_names` in any letter case, or
                "rgb" for three channels. An RGB image also accepts "red", "green", "blue",
                "grey", and None for all three.

        Returns:
            An (H, W) plane or an (H, W, 3) RGB array, in the stored dtype. "grey" is float32
            unless that dtype is uint8.

        Raises:
            InputError: If there are several channels and `wanted` selects none of them.
        """
        names = self.channel_names
        wanted = self._resolve_channel_name(wanted)
        if self.pixels.ndim == 2:
            return self.pixels
        if self.is_rgb and self.pixels.shape[2] > 3:
            start = 3 * _resolve_channel_index(
                wanted, self.pixels.shape[2] // 3, "colour channel", names
            )
            return np.ascontiguousarray(self.pixels[..., start : start + 3])
        if self.is_rgb:
            if wanted == "grey":
                return compute_grey_values(self.pixels)
            wanted = _CHANNEL_NUMBERS_BY_COLOUR.get(str(wanted), wanted or "rgb")
        channel_count = self.pixels.shape[2]
        if wanted == "rgb" and channel_count == 3:
            return self.pixels
        return np.ascontiguousarray(
            self.pixels[..., _resolve_channel_index(wanted, channel_count, "channel", names)]
        )

    def _resolve_channel_name(self, channel: Channel) -> Channel:
        """Replace a name in `channel_names` with its number, or with "rgb" for a single triple."""
        if not isinstance(channel, str):
            return channel
        names = list(map(normalize_name, self.channel_names))
        if normalize_name(channel) in names:
            is_single_triple = self.is_rgb and len(names) == 1
            return "rgb" if is_single_triple else names.index(normalize_name(channel)) + 1
        if channel not in _COLOUR_SELECTORS:
            available = format_list(self.channel_names, 20) if names else "unnamed; give a number"
            raise InputError(f"It has no channel named {channel!r}; its channels are {available}.")
        return channel


def normalize_channel_names(names: Iterable[str | None], count: int) -> tuple[str, ...]:
    """Return `count` distinct, non-empty channel names; or none, if `names` doesn't give them.

    >>> normalize_channel_names(["DAPI", None, "dapi"], 3)
    ('DAPI', 'C2', 'dapi C3')
    """
    cleaned = [" ".join((name or "").split()) for name in names]
    if len(cleaned) != count or not any(cleaned):
        return ()
    unique: dict[str, str] = {}
    for number, name in enumerate(cleaned, 1):
        while not name or normalize_name(name) in unique:
            name = f"{name} C{number}".lstrip()
        unique[normalize_name(name)] = name
    return tuple(unique.values())


def as_image(source: "Array | Image") -> Image:
    """Wrap an (H, W) grey or (H, W, 3) RGB array in an `Image`, or validate an `Image`.

    Raises:
        InputError: If the pixels are empty, are not numeric, or have another shape.
    """
    image = source if isinstance(source, Image) else None
    pixels = np.asarray(image.pixels if image else source)
    has_valid_shape = pixels.ndim == 2 or (pixels.ndim == 3 and (image or pixels.shape[2] == 3))
    require_value(
        has_valid_shape and pixels.size and pixels.dtype.kind in "biuf",
        "An image",
        "an (H, W) or (H, W, 3) array of numbers, or a pfm.Image with more channels",
        f"{pixels.dtype} of shape {pixels.shape}",
    )
    return image or Image(pixels, is_rgb=pixels.ndim == 3)


def compute_grey_values(pixels: Array) -> Array:
    """Return the (H, W) mean of R, G and B: rounded as in ImageJ for uint8, otherwise float32."""
    if pixels.ndim == 2:
        return pixels
    return to_grey(pixels) if pixels.dtype == np.uint8 else pixels.mean(axis=2, dtype=np.float32)


def is_same_scale(first: float | None, second: float | None) -> bool:
    """Return whether two pixel sizes agree within 1%, since files store them rounded."""
    return first == second or (
        first is not None and second is not None and math.isclose(first, second, rel_tol=0.01)
    )


def get_square_pixel_size(spacing: Spacing | None) -> float | None:
    """Return the pixel size in µm, or None if `spacing` is None or anisotropic."""
    return math.sqrt(spacing[0] * spacing[1]) if spacing and is_same_scale(*spacing) else None


def _resolve_channel_index(
    number: Channel, count: int, kind: str, names: tuple[str, ...] = ()
) -> int:
    """Convert the one-based `number` of a channel to an index; 0 if `count` is 1.

    Raises:
        InputError: If `number` is not from 1 to `count`. The message lists `names`.
    """
    if count == 1:
        return 0
    if not (isinstance(number, int) and 1 <= number <= count):
        rgb_hint = ", or --channel rgb" if kind == "channel" and count == 3 else ""
        listed = f" ({format_list(names, 20)})" if names else ""
        raise InputError(
            f"It has {count} {kind}s{listed}; choose one with --channel 1 to {count}{rgb_hint}."
        )
    return number - 1
