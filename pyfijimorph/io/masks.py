"""Decoding of masks and label images."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.io.images.readers import translate_decoder_errors

MaskOrientation = Literal["stored", "upright"]
JPEG_SUFFIXES = (".jpg", ".jpeg")
_EXIF_ORIENTATION_TAG = 0x0112
# By EXIF orientation: whether the stored pixels are the transpose of the upright ones, and which
# of the upright axes are reversed.
_ORIENTATIONS: dict[int, tuple[bool, tuple[int, ...]]] = {
    2: (False, (1,)),
    3: (False, (0, 1)),
    4: (False, (0,)),
    5: (True, ()),
    6: (True, (1,)),
    7: (True, (0, 1)),
    8: (True, (0,)),
}
_MIN_UNIFORM_FRACTION = 0.7  # of a mask's pixels equal their left neighbour


class MaskConfig(NamedTuple):
    """The settings that decide between two readings of a mask. None means undecided.

    Attributes:
        background: The value of the background; "border" is the commonest on the mask's border.
        orientation: Whether a mask was drawn on a JPEG's stored pixels or on its upright view.
    """

    background: int | Literal["border"] | None = None
    orientation: MaskOrientation | None = None


def read_label_image(plane: Plane, *, is_lossy: bool) -> Array:
    """Decode `plane` as a mask or label image.

    Args:
        plane: A greyscale, indexed or RGB plane. Each distinct RGB colour is one label.
        is_lossy: Whether the file has lossy compression, in which case it is a binary mask.

    Returns:
        (H, W) int32 labels, where 0 is background.

    Raises:
        InputError: The channels or values are not those of a mask.
    """
    pixels = plane.read_values()
    if is_lossy:  # compression artefacts add intermediate values
        return (np.atleast_3d(pixels).max(axis=2) > 127).astype(np.int32)
    if pixels.ndim == 3:
        return _label_colours(plane, pixels)
    if plane.palette is not None:
        is_black = plane.palette.sum(axis=1) == 0
        # Image editors may put black, the background, at any index. An inverted ramp is a LUT.
        is_inverted = np.array_equal(plane.palette[:, 0], np.arange(256)[::-1])
        if is_black[pixels].any() and not is_black[0] and not is_inverted:
            pixels = np.where(is_black[pixels], 0, pixels.astype(np.int32) + 1)
    if pixels.min() < 0 or (pixels != np.floor(pixels)).any():
        raise InputError("It is not a mask: its values must be non-negative integers.")
    return pixels.astype(np.int32)


def check_mask_size(mask_shape: Sequence[int], image_shape: Sequence[int]) -> None:
    """Raise InputError unless the (height, width) pairs are equal."""
    if tuple(mask_shape[:2]) != tuple(image_shape[:2]):
        raise InputError(
            f"It is {mask_shape[1]}×{mask_shape[0]} px, and its image is "
            f"{image_shape[1]}×{image_shape[0]}."
        )


def read_exif_orientation(path: Path | None) -> int:
    """Return the EXIF orientation of the JPEG file `path`, from 1 to 8; 1 for any other file."""
    if path and path.suffix.lower() in JPEG_SUFFIXES:
        from PIL.JpegImagePlugin import JpegImageFile

        with suppress(SyntaxError, OSError), JpegImageFile(path) as image:
            orientation = image.getexif().get(_EXIF_ORIENTATION_TAG)
            return int(orientation) if orientation in _ORIENTATIONS else 1
    return 1


def align_mask(
    labels: Array, image_shape: Sequence[int], exif_orientation: int, config: MaskConfig
) -> Array:
    """Return the (H, W) `labels` in the orientation of their image's stored pixels.

    Raises:
        InputError: The size fits neither orientation, or fits both and `config` doesn't decide.
    """
    if exif_orientation != 1 and config.orientation != "stored":
        is_transposed, flipped_axes = _ORIENTATIONS[exif_orientation]
        stored = np.flip(labels, flipped_axes)
        stored = np.ascontiguousarray(stored.T if is_transposed else stored)
        is_upright = stored.shape == tuple(image_shape[:2])
        if is_upright and labels.shape == stored.shape and not config.orientation:
            raise InputError(
                "Its image has an EXIF rotation. Pass --set input.mask_orientation=upright if the "
                "mask was drawn on the rotated view, as in a photo editor, or =stored if it was "
                "drawn in ImageJ or written by pyfijimorph."
            )
        labels = stored if is_upright else labels
    check_mask_size(labels.shape, image_shape)
    return labels


def clear_background(labels: Array, config: MaskConfig, *, has_objects: bool) -> Array:
    """Return `labels` with the background as 0.

    Unless `config` decides, the background is 0. In a mask of objects that has no 0, as from
    ilastik, it is the value that surrounds the others.

    Args:
        labels: (H, W) non-negative integers.
        config: The user's settings.
        has_objects: Whether the mask marks objects. A region may well surround everything else.

    Raises:
        InputError: The background is ambiguous.
    """
    border = np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]
    values, counts = np.unique(border, return_counts=True)
    border_value = int(values[counts.argmax()])
    background = border_value if config.background == "border" else config.background
    if background is None:
        low, high = labels.min(), labels.max()
        if low == high:
            return labels
        is_surrounding = has_objects and border_value and _surrounds_image(labels == border_value)
        if low and is_surrounding:
            background = border_value
        elif is_surrounding:
            raise InputError(
                f"The value {border_value} surrounds the rest, so it is either the background or "
                "one large object. Pass --set input.mask_background=border for the first, or =0 "
                "for the second."
            )
        elif low and has_objects and np.isin(labels, (low, high)).all():
            raise InputError(
                f"It has only the values {low} and {high}. Name the background with "
                f"--set input.mask_background={low} or ={high}, or =0 if both are objects."
            )
    if not background:
        return labels
    return np.where(labels == background, 0, np.where(labels == 0, background, labels))


def read_overlay(path: Path, image_shape: Sequence[int] | None) -> list[bytes]:
    """Return the `.roi` contents of the overlay in the ImageJ TIFF `path`, or else its selection.

    The selection of a mask is left out, as is everything for other files.

    Raises:
        InputError: The TIFF is damaged, or has ROIs and differs from `image_shape`, if given.
    """
    if path.suffix.lower() not in (".tif", ".tiff"):
        return []
    import tifffile

    with (
        translate_decoder_errors(),
        suppress(tifffile.TiffFileError),  # the mask reader reports it
        tifffile.TiffFile(path) as tiff,
    ):
        page = tiff.pages.first
        metadata = page.tags.valueof("IJMetadata") or {}
        rois = metadata.get("Overlays")
        if not rois and "ROI" in metadata and not _is_mask(page.asarray()):
            rois = metadata["ROI"]
        if rois and image_shape:
            check_mask_size((page.imagelength, page.imagewidth), image_shape)
        return [rois] if isinstance(rois, bytes) else list(rois or ())
    return []


def _is_mask(pixels: Array) -> bool:
    return pixels.min() == 0 and (pixels[:, 1:] == pixels[:, :-1]).mean() > _MIN_UNIFORM_FRACTION


def _surrounds_image(mask: Array) -> bool:
    """Return whether one component of `mask` surrounds the rest of the image.

    It must touch all four sides, and cover most of the border or else half of it and have a hole.
    """
    components = scipy.ndimage.label(mask)[0]
    sides = [components[0], components[-1], components[:, 0], components[:, -1]]
    border = np.concatenate(sides)
    component = np.bincount(border[border > 0]).argmax()
    border_fraction = (border == component).mean()
    if border_fraction <= 0.5 or not all(component in side for side in sides):
        return False
    is_component = components == component
    has_hole = (scipy.ndimage.binary_fill_holes(is_component) != is_component).any()
    return bool(has_hole or border_fraction > 0.75)


def _label_colours(plane: Plane, pixels: Array) -> Array:
    """Number the distinct colours of `pixels`. Black and transparent pixels become 0."""
    if not (plane.is_rgb or plane.alpha):
        raise InputError(f"It has {plane.sample_count} channels, and a mask must have one.")
    colours = pixels[..., : 3 if plane.is_rgb else 1].astype(np.int64)
    codes = colours @ 65536 ** np.arange(colours.shape[2])[::-1]
    if plane.alpha and pixels[..., -1].any():
        codes = np.where(pixels[..., -1] > 0, codes, 0)
    return np.searchsorted(np.union1d(codes, 0), codes).astype(np.int32)
