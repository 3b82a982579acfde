"""Training batches for the cell detector: random crops with their target maps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.random import Generator
from PIL import Image

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.cells.model import CellPoints
from pyfijimorph.segment.cells.preprocessing import PADDING_VALUE

# In pixels of the detector's input.
NUCLEUS_RADIUS = 8.0  # images are rescaled to this
_HEAT_MAP_SIGMA = 3.0
_CROP_SIZE = 96
_BATCH_SIZE = 12
_CELL_CENTRED_FRACTION = 0.5  # the other crops are uniform over the annotated areas
_CLASS_BALANCE_EXPONENT = 0.5  # 0 samples all cells equally, and 1 all classes


class PointImage(NamedTuple):
    """A training image at the detector's scale.

    Attributes:
        planes: (H, W, planes) uint8, from `InputFormat.prepare_input`.
        mask: (H, W) bool: the area in which every cell is annotated.
        cells: The annotated cells.
    """

    planes: Array
    mask: Array
    cells: CellPoints


def generate_batches(images: Sequence[PointImage], seed: int) -> Iterator[tuple[Array, Array]]:
    """Yield random batches without end. `images` must have at least one cell inside a mask.

    Yields:
        (N, size, size, planes) uint8 crops, and (N, 3, size, size) float32 targets: the heat map
        of the centres, the class index of the nearest cell, and the annotated area.
    """
    rng = np.random.default_rng(seed)
    cells = [image.cells.select_inside(image.mask) for image in images]
    positions, class_indices = (np.concatenate(arrays) for arrays in zip(*cells, strict=True))
    image_indices = np.repeat(range(len(images)), [len(points.positions) for points in cells])
    cell_weights = np.cumsum(np.bincount(class_indices)[class_indices] ** -_CLASS_BALANCE_EXPONENT)
    row_areas = [np.cumsum(image.mask.sum(axis=1)) for image in images]
    image_areas = np.cumsum([areas[-1] for areas in row_areas])

    def sample_index(cumulative_weights: Array) -> int:
        return int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1], "right"))

    def sample_crop() -> tuple[Array, Array]:
        if rng.random() < _CELL_CENTRED_FRACTION:
            cell_index = sample_index(cell_weights)
            centre = positions[cell_index] + rng.uniform(-1, 1, 2) * _CROP_SIZE / 3
            return _extract_crop(images[image_indices[cell_index]], centre, rng)
        image_index = sample_index(image_areas)
        row = sample_index(row_areas[image_index])
        column = rng.choice(np.flatnonzero(images[image_index].mask[row]))
        return _extract_crop(images[image_index], np.array([column, row]) + 0.5, rng)

    while True:
        crops, targets = zip(*(sample_crop() for _ in range(_BATCH_SIZE)), strict=True)
        yield np.array(crops), np.array(targets)


def _extract_crop(image: PointImage, centre: Array, rng: Generator) -> tuple[Array, Array]:
    """Return a rotated, mirrored and stretched crop near the (x, y) `centre`, and its targets."""
    size = np.array(image.mask.shape[::-1])
    margin = np.minimum(0.35 * _CROP_SIZE, size / 2)  # so that most of the crop is in the image
    centre = centre.clip(margin, size - margin)
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = 2 ** (rng.triangular(-0.3, 0, 0.3) + rng.normal(0, 0.07, 2))
    matrix = rotation * stretch * [rng.choice([-1, 1]), 1]  # from the crop to the image
    offset = centre - matrix @ [_CROP_SIZE / 2, _CROP_SIZE / 2]
    left, top = (centre - _CROP_SIZE * 1.25).clip(0).astype(int)
    window = np.s_[top : top + 5 * _CROP_SIZE // 2, left : left + 5 * _CROP_SIZE // 2]
    affine = np.c_[matrix, offset - [left, top]].ravel().tolist()

    def warp_plane(plane: Array, resampling: Image.Resampling, fill_value: int) -> Array:
        source = Image.fromarray(plane[window].astype(np.uint8))
        crop_size = (_CROP_SIZE, _CROP_SIZE)
        return np.asarray(
            source.transform(
                crop_size, Image.Transform.AFFINE, affine, resampling, fillcolor=fill_value
            )
        )

    planes = [
        warp_plane(plane, Image.Resampling.BILINEAR, 0) for plane in np.moveaxis(image.planes, 2, 0)
    ]
    crop = _augment_colours(np.array(planes), rng)
    is_in_image = np.broadcast_to(np.True_, image.mask.shape)
    crop[:, warp_plane(is_in_image, Image.Resampling.NEAREST, 0) == 0] = PADDING_VALUE
    positions = (image.cells.positions - offset) @ np.linalg.inv(matrix).T
    targets = _draw_targets(CellPoints(positions, image.cells.class_indices))
    mask = warp_plane(image.mask, Image.Resampling.NEAREST, 0)
    return np.moveaxis(crop, 0, 2), np.array([*targets, mask], np.float32)


def _augment_colours(planes: Array, rng: Generator) -> Array:
    """Vary the strength, colour and sharpness of (planes, H, W) uint8.

    All stains change together, because a class may be defined by their relative strengths.
    """
    shape = (len(planes), 1)
    gamma = 2 ** (rng.normal(0, 0.35) + rng.normal(0, 0.05, shape))
    gain = 2 ** (rng.normal(0, 0.08) + rng.normal(0, 0.03, shape))
    tables = (255 * gain * np.linspace(0, 1, 256) ** gamma).astype(np.float32)
    values = np.array([table.take(plane) for table, plane in zip(tables, planes, strict=True)])
    grey = values[:3].mean(axis=0)
    values[:3] = grey + (values[:3] - grey) * 2 ** rng.normal(0, 0.3)
    blurred = scipy.ndimage.uniform_filter(values, 3, axes=(1, 2))
    values += (blurred - values) * rng.uniform(-1, 1)  # a negative weight sharpens
    values += rng.standard_normal(grey.shape, np.float32) * rng.uniform(0, 4)
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _draw_targets(cells: CellPoints) -> tuple[Array, Array]:
    """Return the heat map and the nearest cell's class index, for `cells` in crop coordinates."""
    reach = 3 * _HEAT_MAP_SIGMA
    is_near = (np.abs(cells.positions - _CROP_SIZE / 2) < _CROP_SIZE / 2 + reach).all(axis=1)
    offsets = cells.positions[is_near, :, None] - (np.arange(_CROP_SIZE) + 0.5)
    profiles = np.exp(-0.5 * (offsets / _HEAT_MAP_SIGMA) ** 2).astype(np.float32)
    corners = (cells.positions[is_near] - reach).astype(int)
    heat_map = np.zeros((_CROP_SIZE, _CROP_SIZE), np.float32)
    class_map = np.zeros_like(heat_map)
    for (left, top), (x_profile, y_profile), class_index in zip(
        corners.tolist(), profiles, cells.class_indices[is_near], strict=True
    ):
        rows, columns = (slice(max(start, 0), start + int(2 * reach) + 1) for start in (top, left))
        gaussian = y_profile[rows, None] * x_profile[columns]
        class_map[rows, columns][gaussian > heat_map[rows, columns]] = class_index
        np.maximum(heat_map[rows, columns], gaussian, out=heat_map[rows, columns])
    return heat_map, class_map
