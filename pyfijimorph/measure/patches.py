"""Extraction and serialization of the square image patches that neural networks take as input."""

import io
import math
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from pyfijimorph.core.arrays import Array, resample_image
from pyfijimorph.segment.objects import compute_areas, compute_centroids

CROP_SIZE = 32
CROPS_ATTACHMENT = "crops"  # key in a sample's attachments
TILES_ATTACHMENT = "tiles"  # key prefix in a sample's attachments; the vector's name follows
_MAX_UNCOVERED_FRACTION = 0.15  # of a tile's side; a narrower strip gets no extra row or column


class Crops(NamedTuple):
    """Small RGB patches centred on an image's objects. The field names are stored keys.

    Attributes:
        pixels: (n, CROP_SIZE, CROP_SIZE, 3) uint8.
        centres: (n, 2) x and y, as fractions of the image's width and height.
    """

    pixels: Array
    centres: Array

    def to_bytes(self) -> bytes:
        """Serialize to the `.npz` format."""
        buffer = io.BytesIO()
        np.savez(buffer, **self._asdict())
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Deserialize the output of `to_bytes`."""
        return cls(**np.load(io.BytesIO(content)))


class TileEmbeddings(NamedTuple):
    """An encoder's output for every tile of an image. The field names are stored keys.

    Attributes:
        boxes: (n, 4) left, top, right and bottom, as fractions of the image's width and height.
        features: (n, dimensions) embeddings. Their mean is the sample's feature vector.
    """

    boxes: Array
    features: Array

    def to_bytes(self) -> bytes:
        """Serialize to the `.npz` format, with `features` as float16."""
        buffer = io.BytesIO()
        np.savez(buffer, boxes=self.boxes, features=self.features.astype(np.float16))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Deserialize the output of `to_bytes`."""
        return cls(**np.load(io.BytesIO(content)))


def extract_object_crops(image: Array, labels: Array, size: int, max_count: int) -> Crops:
    """Crop squares around a reproducible sample of objects, drawn with probability by area.

    Args:
        image: (H, W) or (H, W, 3) uint8.
        labels: (H, W) label image with consecutive labels.
        size: Side of a square in pixels. Squares are shifted or shrunk to fit inside the image.
        max_count: Maximum number of objects.

    Returns:
        The squares, resized to `CROP_SIZE`.
    """
    areas = compute_areas(labels)
    # Sorting by an exponential variate over the weight is weighted sampling without replacement.
    sort_keys = np.random.default_rng(1).exponential(size=len(areas)) / areas
    centres = compute_centroids(labels)[np.argsort(sort_keys)[:max_count]]
    pil_image = Image.fromarray(image).convert("RGB")
    side = min(size, *pil_image.size)
    corners = (centres - side / 2).clip(0, np.array(pil_image.size) - side)
    boxes = [(x, y, x + side, y + side) for x, y in corners]
    crops = [
        np.array(pil_image.resize((CROP_SIZE, CROP_SIZE), Image.Resampling.BILINEAR, box))
        for box in boxes
    ]
    pixels = np.array(crops, np.uint8).reshape(-1, CROP_SIZE, CROP_SIZE, 3)
    return Crops(pixels, centres / pil_image.size)


def extract_tiles(rgb: Array, side: int) -> tuple[Array, Array]:
    """Cover `rgb` with evenly spaced square tiles. A smaller image is padded by reflection.

    Args:
        rgb: (H, W, 3) image.
        side: Side of a tile, in pixels.

    Returns:
        The (n, side, side, 3) tiles, and their (n, 4) boxes as in `TileEmbeddings`.
    """
    shape = np.array(rgb.shape[:2])
    padded = np.pad(rgb, [*((0, max(side - length, 0)) for length in shape), (0, 0)], "symmetric")
    tops, lefts = (_compute_tile_offsets(length, side) for length in padded.shape[:2])
    corners = np.array([(left, top) for top in tops for left in lefts])
    patches = [padded[top : top + side, left : left + side] for left, top in corners]
    boxes = (np.c_[corners, corners + side] / np.tile(shape[::-1], 2)).clip(0, 1)
    return np.array(patches), boxes


def _compute_tile_offsets(length: int, side: int) -> Array:
    tile_count = max(math.ceil(length / side - _MAX_UNCOVERED_FRACTION), 1)
    return np.linspace(0, length - side, tile_count).astype(int)


def extract_centred_patch(grey: Array, x: float, y: float, radius: float, side: int) -> Array:
    """Crop the square around (`x`, `y`), and stretch its 0.5 to 99.5 percentiles to 0 to 255.

    Args:
        grey: (H, W) image of any depth. Its edges are replicated.
        x: Column of the centre.
        y: Row of the centre.
        radius: Half the side of the square, in pixels of `grey`.
        side: Side of the result, in pixels.

    Returns:
        (side, side, 3) uint8 with three equal channels.
    """
    radius = max(round(radius), 2)
    rows, columns = (
        np.arange(round(centre) - radius, round(centre) + radius).clip(0, length - 1)
        for centre, length in zip((y, x), grey.shape, strict=True)
    )
    patch = resample_image(grey[np.ix_(rows, columns)].astype(np.float32), (side, side))
    low, high = np.quantile(patch, [0.005, 0.995])
    stretched = ((patch - low) / max(high - low, 1e-6)).clip(0, 1) * 255
    return np.dstack([stretched.astype(np.uint8)] * 3)
