"""Windowed access to whole-slide images."""

import math
from collections.abc import Hashable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Protocol

import numpy as np

from pyfijimorph.core.arrays import Array, Window, resample_image
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Channel, Image
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.io.images.readers import translate_decoder_errors

MAX_SLIDE_PIXEL_COUNT = 10**11
_PATCH_SIZE = 256
_PATCHES_PER_AXIS = 12

_open_slides: dict[Hashable, tuple[Plane, ExitStack]] = {}  # at most one entry


class SlideFile(Protocol):
    """An image file that can be opened as a `Plane`."""

    def get_cache_key(self) -> Hashable:
        """Return a key that changes with the file and with the selected plane."""

    def open_plane(self) -> AbstractContextManager[Plane]:
        """Open the selected plane."""


def open_slide(file: SlideFile) -> Plane:
    """Open `file`, and keep it open until the next slide: a worker reads many tiles of each.

    Raises:
        InputError: The file is unreadable, or has over `MAX_SLIDE_PIXEL_COUNT` pixels.
    """
    with translate_decoder_errors():
        key = file.get_cache_key()
    if key not in _open_slides:
        while _open_slides:
            _, (_, resources) = _open_slides.popitem()
            resources.close()
        resources = ExitStack()
        _open_slides[key] = resources.enter_context(file.open_plane()), resources
    slide, _ = _open_slides[key]
    height, width = slide.level_shapes[0]
    if width * height > MAX_SLIDE_PIXEL_COUNT:
        raise InputError(
            f"It has {width:,}×{height:,} pixels, over the limit of {MAX_SLIDE_PIXEL_COUNT:,}."
        )
    return slide


def read_window(slide: Plane, window: Window, zoom: float, shrink: int = 1) -> Image:
    """Read `window` of `slide` from the coarsest pyramid level with enough resolution.

    Args:
        slide: The open slide.
        window: Row and column slices, in the coordinates of the zoomed slide.
        zoom: The scale factor from full resolution to those coordinates.
        shrink: An additional downsampling factor.

    Returns:
        An image of the shape of `window` divided by `shrink`, with all channels.

    Raises:
        InputError: Decoding fails.
    """
    shapes = slide.level_shapes
    downsamples = [np.mean(np.divide(shapes[0], shape)) for shape in shapes]
    level = max(int(np.searchsorted(downsamples, 1.01 * shrink / zoom, "right")) - 1, 0)
    # The rows are the top-left and bottom-right corners, as (x, y).
    corners = np.array([[span.start, span.stop] for span in window[::-1]]).T
    level_corners = corners / (zoom * downsamples[level])
    level_size = np.array(shapes[level][::-1])
    start = np.floor(level_corners[0]).astype(int).clip(max=level_size - 1)
    stop = np.ceil(level_corners[1]).astype(int).clip(start + 1, level_size)
    with translate_decoder_errors():
        image = slide.read_image(level, (slice(start[1], stop[1]), slice(start[0], stop[0])))
    width, height = np.maximum((corners[1] - corners[0]) // shrink, 1).tolist()
    box = tuple((level_corners - start).clip(0, stop - start).ravel().tolist())
    return replace(image, pixels=resample_image(image.pixels, (height, width), box))


def sample_patches(slide: Plane, channel: Channel) -> Array:
    """Return a mosaic of evenly spaced full-resolution patches of `channel` of `slide`.

    Returns:
        (H, W) or (H, W, 3) values in the slide's dtype. A small slide is returned whole.

    Raises:
        InputError: Decoding fails, or `channel` does not exist.
    """
    row_spans, column_spans = map(_make_patch_spans, slide.level_shapes[0])

    def read_patch(rows: slice, columns: slice) -> Array:
        return slide.read_image(0, (rows, columns)).channel(channel)

    with translate_decoder_errors():
        return np.vstack(
            [
                np.hstack([read_patch(rows, columns) for columns in column_spans])
                for rows in row_spans
            ]
        )


def _make_patch_spans(length: int) -> list[slice]:
    if length <= _PATCH_SIZE * _PATCHES_PER_AXIS:
        return [slice(0, length)]
    starts = map(math.floor, np.linspace(0, length - _PATCH_SIZE, _PATCHES_PER_AXIS))
    return [slice(start, start + _PATCH_SIZE) for start in starts]
