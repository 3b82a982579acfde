"""Report thumbnails: object outlines, scores and evidence maps drawn over images."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image, ImageDraw
from PIL.ImageColor import getrgb

from pyfijimorph.core.arrays import Array, expand_window, rescale_image, resize_labels

THUMBNAIL_SIDE = 640
_OUTLINE_COLOUR = (0, 255, 80)
_REGION_COLOUR = (0, 170, 255)
_RING_COLOUR = (255, 230, 0)

Colour = tuple[int, int, int]
GRADE_COLOURS = {
    "blue": (0, 110, 255),
    "yellow": (255, 235, 0),
    "orange": (255, 150, 0),
    "red": (255, 0, 40),
}
CLASS_COLOURS = {
    "blue": GRADE_COLOURS["blue"],
    "orange": GRADE_COLOURS["orange"],
    "magenta": (255, 0, 255),
    "cyan": (0, 255, 255),
    "yellow": GRADE_COLOURS["yellow"],
    "red": GRADE_COLOURS["red"],
    "white": (255, 255, 255),
    "violet": (140, 80, 255),
}


@dataclass
class OverlayStyle:
    """Display settings that steps choose for their image in the report."""

    ringed_labels: list[int] = field(
        default_factory=list
    )  # the labels of objects to ring in yellow
    colours: Mapping[str, Colour] = field(default_factory=dict)  # by name, in class order
    positive_classes: Sequence[str] = ()  # the classes that count towards a slide's hot spot
    legend: str = ""  # explains the rings or the colours
    caption: str = ""  # this image's result, in a few words
    close_up: bool = False  # crop to the neighbourhood of the objects

    def get_class_colours(self, codes: Array) -> Array:
        """Map class `codes` to (objects, 3) uint8 colours. A code with no colour is green."""
        palette = np.array([*self.colours.values(), _OUTLINE_COLOUR], np.uint8)
        return palette[np.where(codes < len(self.colours), codes, -1)]


class Thumbnail(NamedTuple):
    """An image's JPEG preview for the report, with its counts and text."""

    jpeg: bytes
    counts: dict[str, int]
    legend: str
    caption: str
    stem: str = ""  # file name stem of its full-size viewer files


def draw_outlines(
    image: Array, labels: Array, region: Array | None = None, colours: Array | None = None
) -> Array:
    """Draw the outlines of objects on a copy of `image`.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        labels: (H, W) mask or label image.
        region: (H, W) bool. It is outlined, and the pixels outside it are dimmed.
        colours: (objects, 3) uint8, in label order. By default, outlines are green.

    Returns:
        (H, W, 3) uint8.
    """
    rgb = np.array(np.broadcast_to(np.atleast_3d(image), (*labels.shape, 3)))
    if region is not None:
        rgb[~region] //= 2
        rgb[_find_boundaries(region)] = _REGION_COLOUR
    boundaries = _find_boundaries(labels)
    rgb[boundaries] = _OUTLINE_COLOUR if colours is None else colours[labels[boundaries] - 1]
    return rgb


def render_thumbnail(
    image: Array,
    labels: Array,
    region: Array | None,
    style: OverlayStyle,
    colours: Array | None = None,
) -> bytes:
    """Return a JPEG of `draw_outlines` in `style`, at most `THUMBNAIL_SIDE` pixels long."""
    if style.close_up and labels.any():
        box = scipy.ndimage.find_objects((labels > 0).astype(int))[0]
        margin = max(span.stop - span.start for span in box) // 2
        window = expand_window(box, margin, labels.shape)[0]
        image = image[window]
        labels = labels[window]
        region = None if region is None else region[window]
    # Resize before drawing the outlines, so that they stay one pixel wide.
    side = THUMBNAIL_SIDE / 2 if style.close_up else min(THUMBNAIL_SIDE, max(labels.shape))
    zoom = side / max(labels.shape)
    resized_image = rescale_image(image, zoom)
    labels = resize_labels(labels, resized_image.shape[:2])
    region = None if region is None else resize_labels(region, labels.shape)
    thumbnail = Image.fromarray(draw_outlines(resized_image, labels, region, colours))
    for label in style.ringed_labels:
        if len(coordinates := np.argwhere(labels == label)):
            radius = np.ptp(coordinates, axis=0).max() / 2 + 7
            ImageDraw.Draw(thumbnail).circle(
                coordinates.mean(axis=0)[::-1].tolist(), radius, outline=_RING_COLOUR, width=3
            )
    return to_jpeg(thumbnail)


def draw_scores(jpeg: bytes, positions: Array, scores: Array, colours: tuple[str, str]) -> bytes:
    """Return `jpeg` with a coloured dot for each score.

    Args:
        jpeg: A thumbnail.
        positions: (N, 2) x and y, as fractions of the width and height.
        scores: (N,) values from 0 to 1. A score of 0.5 is white.
        colours: The CSS colours of the scores 0 and 1.
    """
    ramps = np.array([getrgb(colours[0]), (255, 255, 255), getrgb(colours[1])]).T
    with Image.open(io.BytesIO(jpeg)) as image:
        for position, score in zip(positions * image.size, scores, strict=True):
            colour = tuple(int(np.interp(score, [0, 0.5, 1], ramp)) for ramp in ramps)
            ImageDraw.Draw(image).circle(position.tolist(), 8, colour, outline="black")
        return to_jpeg(image)


def draw_evidence(jpeg: bytes, scales: list[Array], colours: tuple[str, str]) -> bytes:
    """Return `jpeg` above a grey copy that is tinted by the evidence summed over `scales`.

    Args:
        jpeg: A thumbnail.
        scales: A (tiles, 5) array for each scale: left, top, right and bottom as fractions of the
            width and height, then the tile's evidence.
        colours: The CSS colours of negative and positive evidence.
    """
    with Image.open(io.BytesIO(jpeg)) as image:
        rgb = np.array(image)
    evidence_map = np.zeros(rgb.shape[:2])
    for tiles in scales:
        sums, counts = np.zeros(evidence_map.shape), np.zeros(evidence_map.shape)
        for *box, evidence in tiles:
            left, top, right, bottom = np.rint(box * np.tile(evidence_map.shape[::-1], 2)).astype(
                int
            )
            sums[top:bottom, left:right] += evidence
            counts[top:bottom, left:right] += 1
        evidence_map += sums / counts.clip(1)
    opacity = 0.6 * np.tanh(np.abs(evidence_map) / 2)[..., None]
    tint = np.where(evidence_map[..., None] > 0, getrgb(colours[1]), getrgb(colours[0]))
    tinted = (110 + rgb[..., :1] * 0.55) * (1 - opacity) + tint * opacity
    return to_jpeg(Image.fromarray(np.vstack([rgb, tinted.astype(np.uint8)])))


def to_jpeg(image: Image.Image, quality: int = 70) -> bytes:
    """Encode `image` as JPEG without chroma subsampling."""
    buffer = io.BytesIO()
    image.save(buffer, "jpeg", quality=quality, subsampling=0)
    return buffer.getvalue()


def shrink_jpeg(jpeg: bytes, factor: float) -> bytes:
    """Scale `jpeg` down by `factor`, from 0 to 1, and encode it at a lower quality."""
    with Image.open(io.BytesIO(jpeg)) as image:
        image.thumbnail((image.width * factor, image.height * factor))
        return to_jpeg(image, quality=50)


def _find_boundaries(labels: Array) -> Array:
    """Return the mask of object pixels that have a 4-neighbour with a different label."""
    padded = np.pad(labels, 1, mode="edge")
    neighbours = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return (labels > 0) & np.any([labels != neighbour for neighbour in neighbours], axis=0)
