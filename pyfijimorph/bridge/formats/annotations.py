"""Objects, regions and marks from masks, label images, ImageJ ROIs or QuPath GeoJSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

import numpy as np

from pyfijimorph.bridge.formats.images import ImageFile
from pyfijimorph.bridge.formats.shapes import DEFAULT_PLANE_INDEX, has_shapes, read_shapes
from pyfijimorph.core.arrays import Array, resize_labels
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.overlaps import OccludedObjects, draw_objects
from pyfijimorph.core.pixel_runs import PixelRuns, Region, SamplingGrid
from pyfijimorph.io import masks
from pyfijimorph.io.masks import MaskConfig
from pyfijimorph.io.shapes import (
    FRAME_CLASS,
    IGNORE_CLASS,
    RegionSet,
    Shape,
    ShapeKind,
    merge_shapes,
    select_exclusions,
    select_objects,
    select_regions,
)

BACKGROUND_NAMES = ("background", "bg", IGNORE_CLASS)

# "marks" are scribbles and seeds, which keep every class and every value.
AnnotationRole = Literal["objects", "marks"]


class AnnotatedImage(NamedTuple):
    """The image to which an annotation file belongs.

    Attributes:
        shape: Its stored (height, width).
        plane_index: Its plane.
        path: Its file, whose EXIF orientation may apply to a mask.
        mask_config: The user's settings for masks.
    """

    shape: tuple[int, ...]
    plane_index: PlaneIndex = DEFAULT_PLANE_INDEX
    path: Path | None = None
    mask_config: MaskConfig = MaskConfig()


class Annotation(NamedTuple):
    """The annotated pixels of one image.

    Attributes:
        labels: (H, W) int32, where 0 is unannotated.
        class_names: The class of each shape's label, or "". Empty for a mask or label image.
        occluded: The complete masks of the objects that others partly cover in `labels`.
    """

    labels: Array
    class_names: dict[int, str]
    occluded: OccludedObjects = MappingProxyType({})

    def split_foreground_background(self) -> tuple[Array, Array]:
        """Return the (H, W) bool masks `(foreground, background)`.

        The background is the shapes of a class in `BACKGROUND_NAMES`, or label 2 in a label image.
        """
        background_labels = [
            label for label, name in self.class_names.items() if name.casefold() in BACKGROUND_NAMES
        ]
        background = np.isin(self.labels, background_labels if self.class_names else [2])
        return (self.labels > 0) & ~background, background


def read_annotation(
    path: Path,
    image: AnnotatedImage,
    role: AnnotationRole = "objects",
    *,
    resized_shape: tuple[int, int] | None = None,
    require_plane: bool = False,
) -> Annotation:
    """Read the objects or the marks in `path`.

    Args:
        path: A mask, a label image, ImageJ ROIs, a TIFF with an overlay, or GeoJSON.
        image: The annotated image.
        role: How to interpret the file.
        resized_shape: The (height, width) of the result. By default, that of `image`.
        require_plane: Whether to reject a file whose shapes are all on other planes.

    Raises:
        InputError: The file is invalid or ambiguous, or doesn't match the image's size or plane.
    """
    grid = SamplingGrid.from_shapes(image.shape, resized_shape)
    with _prefix_errors(path):
        if not has_shapes(path):
            labels = _read_mask(path, image)
            if role == "objects":
                labels = masks.clear_background(labels, image.mask_config, has_objects=True)
            return Annotation(resize_labels(labels, grid.shape), {})
        shapes = read_shapes(path, image.shape, image.plane_index, require_plane=require_plane)
        if role == "marks":
            return _draw_marks(shapes, grid)
        return _draw_objects(shapes, grid)


def read_regions(
    include_path: Path | None, exclude_path: Path | None, image: AnnotatedImage
) -> RegionSet:
    """Read where to measure in `image`, from its files for `--include` and `--exclude`.

    Raises:
        InputError: A file is invalid or ambiguous, or doesn't match the image's size or plane.
    """
    regions = RegionSet(None, PixelRuns.from_union([]), {})
    if include_path:
        with _prefix_errors(include_path):
            if has_shapes(include_path):
                regions = select_regions(read_shapes(include_path, image.shape, image.plane_index))
            else:
                regions = regions._replace(included=_read_region_mask(include_path, image))
    if exclude_path:
        with _prefix_errors(exclude_path):
            if has_shapes(exclude_path):
                shapes = read_shapes(exclude_path, image.shape, image.plane_index)
                excluded = select_exclusions(shapes)
            else:
                excluded = _read_region_mask(exclude_path, image)
        regions = regions._replace(ignored=PixelRuns.from_union([regions.ignored, excluded]))
    return regions


@contextmanager
def _prefix_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _read_mask(path: Path, image: AnnotatedImage) -> Array:
    """Read a mask or label image, aligned with the stored pixels of `image`."""
    # For a single-plane image no plane is selected, so a stack of masks is rejected.
    plane_index = image.plane_index
    plane_number = plane_index.file_index + 1 if plane_index != DEFAULT_PLANE_INDEX else None
    reader = partial(masks.read_label_image, is_lossy=path.suffix.lower() in masks.JPEG_SUFFIXES)
    labels = ImageFile(path, plane_number).read(reader)
    orientation = masks.read_exif_orientation(image.path)
    if masks.read_exif_orientation(path) == orientation:  # both are stored alike
        orientation = 1
    return masks.align_mask(labels, image.shape, orientation, image.mask_config)


def _read_region_mask(path: Path, image: AnnotatedImage) -> PixelRuns:
    labels = _read_mask(path, image)
    if 0 < labels.min() < labels.max() and image.mask_config.background is None:
        raise InputError(
            "It has no 0, so it marks every pixel. Name the value of the unmarked pixels with "
            "--set input.mask_background=VALUE."
        )
    labels = masks.clear_background(labels, image.mask_config, has_objects=False)
    return PixelRuns.from_mask(labels > 0)


def _draw_objects(shapes: list[Shape], grid: SamplingGrid) -> Annotation:
    """Draw the objects among `shapes`, clipped by the shapes of `IGNORE_CLASS`."""
    ignored = [
        shape
        for shape in shapes
        if shape.has_class(IGNORE_CLASS) and shape.kind != ShapeKind.DETECTION
    ]
    is_ignored = merge_shapes(ignored).to_mask(grid)
    objects = []
    class_names = {}
    for shape in select_objects(shapes):
        # Each point of a selection is an object of its own.
        parts = [shape.pixels]
        if shape.points is not None:
            parts = [PixelRuns.from_points(point[None]) for point in shape.points]
        for box, mask in filter(None, (part.rasterize(grid) for part in parts)):
            clipped_mask = mask & ~is_ignored[box]
            if clipped_mask.any():
                objects.append(Region(box, clipped_mask))
                class_names[len(objects)] = shape.class_name
    labels, occluded = draw_objects(objects, grid.shape)
    return Annotation(labels, class_names, occluded)


def _draw_marks(shapes: list[Shape], grid: SamplingGrid) -> Annotation:
    """Draw the marks among `shapes`, with labels from 1 in list order."""
    marks = [
        shape
        for shape in shapes
        if not shape.has_class(FRAME_CLASS) and shape.kind != ShapeKind.MISSING_CORE
    ]
    by_label = dict(enumerate(marks, 1))

    def get_draw_order(label: int) -> tuple[bool, int]:
        # Large shapes first, so that nested ones stay visible; ignored shapes cover all others.
        return by_label[label].has_class(IGNORE_CLASS), -by_label[label].pixels.area

    labels = np.zeros(grid.shape, np.int32)
    for label in sorted(by_label, key=get_draw_order):
        if region := by_label[label].pixels.rasterize(grid):
            labels[region.box][region.mask] = label
    return Annotation(labels, {label: shape.class_name for label, shape in by_label.items()})
