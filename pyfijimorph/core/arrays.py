"""Array helpers for the package's image convention: (H, W) grey or (H, W, 3) RGB."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pyfijimorph.core.errors import require_value

Array = NDArray[Any]
Window = tuple[slice, slice]

_SHAPE_DESCRIPTIONS = {
    "grey": "(H, W) grey",
    "rgb": "(H, W, 3) RGB",
    "any": "(H, W) grey or (H, W, 3) RGB",
}


def validate_image(image: Array, kind: Literal["grey", "rgb", "any"] = "any") -> Array:
    """Return `image` as a C-contiguous, writable array. Values are never rescaled.

    Raises:
        InputError: If `image` is empty, is not uint8, or does not have the shape of `kind`.
    """
    image = np.asarray(image)
    is_grey = image.ndim == 2
    is_rgb = image.shape[2:] == (3,)
    require_value(
        {"grey": is_grey, "rgb": is_rgb, "any": is_grey or is_rgb}[kind]
        and image.dtype == np.uint8
        and image.size,
        "The image",
        f"a uint8 {_SHAPE_DESCRIPTIONS[kind]} array",
        f"{image.dtype} of shape {image.shape}",
    )
    return np.require(image, requirements=["C", "W"])


def split_channels(image: Array) -> list[Array]:
    """Split an (H, W) or (H, W, C) image into contiguous (H, W) planes of the same dtype."""
    return list(np.ascontiguousarray(np.moveaxis(np.atleast_3d(image), 2, 0)))


def to_grey(rgb: Array) -> Array:
    """Convert RGB to grey as ImageJ's 8-bit conversion does: round((R + G + B) / 3).

    Args:
        rgb: (H, W, 3) uint8. An (H, W) uint8 image is returned unchanged.

    Returns:
        (H, W) uint8.

    Raises:
        InputError: If `rgb` has another shape or dtype.

    Example:
        >>> to_grey(np.array([[[10, 20, 60]]], np.uint8)).tolist()
        [[30]]
    """
    image = validate_image(rgb)
    if image.ndim == 2:
        return image
    channel_sum = image[..., 0].astype(np.uint16) + image[..., 1] + image[..., 2]
    return ((channel_sum + 1) // 3).astype(np.uint8)


def list_tiles(shape: tuple[int, ...], tile_shape: tuple[int, int]) -> list[Window]:
    """Return row-major windows of at most `tile_shape` that cover an image of `shape`."""
    height, width = shape[:2]
    tile_height, tile_width = tile_shape
    return [
        (slice(top, min(top + tile_height, height)), slice(left, min(left + tile_width, width)))
        for top in range(0, height, tile_height)
        for left in range(0, width, tile_width)
    ]


def expand_window(window: Window, halo: int, shape: tuple[int, ...]) -> tuple[Window, Window]:
    """Expand `window` by `halo` pixels on each side, clipped to an image of `shape`.

    Returns:
        The expanded window in image coordinates, and `window` relative to the expanded window.
    """
    outer, inner = [], []
    for span, length in zip(window, shape, strict=False):
        start = max(span.start - halo, 0)
        outer.append(slice(start, min(span.stop + halo, length)))
        inner.append(slice(span.start - start, span.stop - start))
    return (outer[0], outer[1]), (inner[0], inner[1])


def apply_by_bands(function: Callable[[Array], Array], image: Array) -> Array:
    """Apply a pointwise `function` to `image` in bands of rows, and return the joined result.

    This limits the memory that the function's floating-point temporaries use.
    """
    band_height = max(2**18 // image.shape[1], 1)
    first_band = function(image[:band_height])
    result = np.empty((len(image), *first_band.shape[1:]), first_band.dtype)
    result[:band_height] = first_band
    for top in range(band_height, len(image), band_height):
        result[top : top + band_height] = function(image[top : top + band_height])
    return result


def get_bounding_box_mask(mask: Array) -> Array:
    """Return an (H, W) bool array that is True inside the bounding box of `mask`."""
    projections = (np.asarray(mask.any(axis=axis)) for axis in (1, 0))
    rows, columns = (
        np.maximum.accumulate(projection) & np.maximum.accumulate(projection[::-1])[::-1]
        for projection in projections
    )
    return np.outer(rows, columns)


def resize_labels(labels: Array, size: tuple[int, ...]) -> Array:
    """Resize a mask or label image to `size`, a (height, width), by nearest neighbour."""
    if labels.shape == size:
        return labels
    rows, columns = (
        ((np.arange(new_length) + 0.5) * old_length / new_length).astype(int)
        for old_length, new_length in zip(labels.shape, size, strict=True)
    )
    return labels[np.ix_(rows, columns)]


def compute_zoomed_size(size: tuple[int, ...], zoom: float) -> tuple[int, int]:
    """Return the (height, width) of `size` times `zoom`, rounded and at least 1."""
    return max(round(size[0] * zoom), 1), max(round(size[1] * zoom), 1)


def rescale_image(image: Array, zoom: float) -> Array:
    """Scale `image` bicubically by the factor `zoom`, keeping its dtype."""
    return image if zoom == 1 else resample_image(image, compute_zoomed_size(image.shape, zoom))


def resample_image(
    image: Array, size: tuple[int, int], box: tuple[float, ...] | None = None
) -> Array:
    """Resample `image` bicubically.

    Args:
        image: (H, W) or (H, W, C), of any numeric dtype.
        size: The output (height, width).
        box: The region to resample, as (left, top, right, bottom). By default, the whole image.

    Returns:
        An array of `size` with the channels and dtype of `image`.
    """
    from PIL import Image

    if size == image.shape[:2] and box in (None, (0, 0, *size[::-1])):
        return image

    def resample_plane(plane: Array) -> Array:
        return np.array(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BICUBIC, box))  # type: ignore[arg-type]

    if image.dtype == np.uint8 and image.shape[2:] in ((), (3,)):
        return resample_plane(image)
    is_8_bit = image.dtype == np.uint8
    planes = [
        resample_plane(plane if is_8_bit else plane.astype(np.float32))
        for plane in split_channels(image)
    ]
    result = np.dstack(planes).reshape(*size, *image.shape[2:])
    if image.dtype.kind in "iu" and not is_8_bit:
        result = np.rint(result).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    return result.astype(image.dtype, copy=False)
