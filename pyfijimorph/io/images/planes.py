"""The lazily decoded `Plane` that every image reader yields, and its colour handling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Image, PlaneIndex, Spacing

MAX_PIXEL_COUNT = 100_000_000
MAX_PLANE_BYTES = 4 * 2**30  # over all channels

AlphaMode = Literal["straight", "premultiplied"]


class UnsupportedFormatError(InputError):
    """The file may be valid, but its format or compression is not supported."""


@dataclass(frozen=True)
class Plane:
    """One plane of an open image file, not yet decoded.

    Attributes:
        level_shapes: (height, width) of each pyramid level, from full resolution down.
        sample_count: Stored samples per pixel, including alpha.
        dtype: The dtype of the decoded values.
        decode: Decodes a level, or a window of it, to (H, W) or (H, W, sample_count).
        spacing: µm per pixel in x and y, if the file is calibrated.
        index: The position of the plane in its file.
        is_rgb: Whether the samples are red, green and blue.
        alpha: The alpha mode, if the last sample is alpha.
        palette: (n, 3) uint8 colours, if the values are palette indices.
        black_value: The stored value of black, if the format defines 0 as white.
        channel_names: As in `Image`.
        significant_bits: The bit depth of the detector, if the file states it.
    """

    level_shapes: list[tuple[int, int]]
    sample_count: int
    dtype: np.dtype
    decode: Callable[[int, Window | None], Array]
    spacing: Spacing | None = None
    index: PlaneIndex = PlaneIndex()  # noqa: RUF009 (immutable)
    is_rgb: bool = False
    alpha: AlphaMode | None = None
    palette: Array | None = None
    black_value: int | None = None
    channel_names: tuple[str, ...] = ()
    significant_bits: int | None = None

    def read_values(self, level: int = 0, window: Window | None = None) -> Array:
        """Decode `window` of pyramid `level`, without applying the palette or alpha.

        Returns:
            (H, W) or (H, W, sample_count) values, where larger is brighter.

        Raises:
            InputError: `window` is None and the level exceeds the size limits, or the dtype is
                not supported.
        """
        if window is None:
            height, width = self.level_shapes[level]
            check_image_size(width, height, self.sample_count * self.dtype.itemsize)
        return self._normalize_values(self.decode(level, window))

    def read_image(self, level: int = 0, window: Window | None = None) -> Image:
        """Decode as `read_values` does, and apply the palette and alpha."""
        return self._to_image(self.read_values(level, window))

    def make_prototype(self) -> Image:
        """Return a 1×1 image with the channels and dtype of `read_image`, without decoding."""
        pixel = np.zeros((1, 1, self.sample_count), self.dtype)
        return self._to_image(self._normalize_values(pixel))

    def _normalize_values(self, pixels: Array) -> Array:
        """Convert `pixels` to native byte order with 0 as black; bool becomes 0 or 255."""
        if pixels.dtype.kind not in "buif":
            raise UnsupportedFormatError(f"Its pixel type {pixels.dtype} is not supported.")
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if pixels.dtype == bool:
            pixels = (pixels ^ bool(self.black_value)) * np.uint8(255)
        elif self.black_value is not None:
            pixels = np.dstack([self.black_value - pixels[..., :1], pixels[..., 1:]])
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    def _to_image(self, pixels: Array) -> Image:
        if self.alpha:
            pixels = _blend_over_white(pixels, is_premultiplied=self.alpha == "premultiplied")
        if self.is_rgb:  # drop extra samples that are neither colour nor alpha
            pixels = pixels[..., : 3 * self.index.channel_count]
        if self.palette is not None:
            is_grey = (self.palette == self.palette[:, :1]).all()
            pixels = self.palette[pixels, 0] if is_grey else self.palette[pixels]
        is_rgb = pixels.ndim == 3 and (self.is_rgb or self.palette is not None)
        pixels = np.require(pixels, requirements=["C", "W"])
        return Image(pixels, self.spacing, is_rgb, self.channel_names)


def crop_to_window(pixels: Array, window: Window | None) -> Array:
    """Return `pixels[window]`, or all of `pixels` if `window` is None."""
    return pixels[window] if window else pixels


def get_window_bounds(window: Window | None, shape: tuple[int, int]) -> tuple[int, int, int, int]:
    """Return `(left, top, width, height)` of `window`, clipped to an image of `shape`."""
    rows, columns = window or (slice(None), slice(None))
    top, bottom, _ = rows.indices(shape[0])
    left, right, _ = columns.indices(shape[1])
    return left, top, right - left, bottom - top


def check_image_size(width: int, height: int, bytes_per_pixel: int = 1) -> None:
    """Raise `InputError` if an image exceeds `MAX_PIXEL_COUNT` or `MAX_PLANE_BYTES`."""
    if width * height > MAX_PIXEL_COUNT:
        raise InputError(
            f"It has {width:,}×{height:,} pixels, over the limit of {MAX_PIXEL_COUNT:,}; "
            "crop it, or use `slide`."
        )
    if width * height * bytes_per_pixel > MAX_PLANE_BYTES:
        raise InputError(f"Its decoded channels exceed {MAX_PLANE_BYTES >> 30} GB; crop it.")


def _blend_over_white(pixels: Array, *, is_premultiplied: bool) -> Array:
    """Composite `pixels`, whose last channel is alpha, over white."""
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    # Many programs write an unused alpha channel as all zeros.
    if alpha.any() and (is_premultiplied or alpha.min() != alpha.max()):
        white = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "ui" else 1.0
        opacity = alpha / white
        blended = (colour if is_premultiplied else colour * opacity) + white * (1 - opacity)
        colour = blended if pixels.dtype.kind == "f" else np.rint(blended).clip(max=white)
    return (colour[..., 0] if colour.shape[2] == 1 else colour).astype(pixels.dtype)
