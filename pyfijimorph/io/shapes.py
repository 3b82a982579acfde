"""Annotation shapes, and the rules that give each its role: object, region or ignored."""

import enum
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.pixel_runs import PixelRuns, SamplingGrid

ROI_SUFFIXES = frozenset({".zip", ".roi"})
SHAPE_SUFFIXES = ROI_SUFFIXES | {".geojson", ".json"}
IGNORE_CLASS = "ignore*"  # QuPath's class for excluded areas
FRAME_CLASS = "region*"  # QuPath's class for a frame around the area of interest
_MAX_OBJECT_AREA_RATIO = 10  # of an annotation that is an object, to the median object


class ShapeKind(enum.Enum):
    """QuPath's object types, and `ROI` for a shape from any other program."""

    ROI = enum.auto()
    ANNOTATION = enum.auto()
    DETECTION = enum.auto()
    TILE = enum.auto()
    CORE = enum.auto()
    MISSING_CORE = enum.auto()


class PlanePosition(NamedTuple):
    """The plane of a shape and that of the image, both in the shape file's coordinates."""

    shape_plane: object
    image_plane: object


@dataclass(frozen=True, eq=False)
class Shape:
    """One ROI or GeoJSON feature.

    Attributes:
        kind: Its object type.
        class_name: Its class, or "".
        region_name: Its name when it is used as a region.
        rasterize: Computes `pixels`.
        has_area: False for lines and points.
        points: (n, 2) x and y of a point selection, where (0.5, 0.5) is the centre of the first
            pixel. None for other shapes.
        position: Its plane, or None if it is on every plane.
    """

    kind: ShapeKind
    class_name: str
    region_name: str
    rasterize: Callable[[], PixelRuns]
    has_area: bool = True
    points: Array | None = None
    position: PlanePosition | None = None

    @cached_property
    def pixels(self) -> PixelRuns:
        """Its pixels inside the image."""
        return self.rasterize()

    @property
    def is_ignored(self) -> bool:
        """Whether its class ends in `*`, which QuPath excludes from objects and measurements."""
        return self.class_name.endswith("*")

    def has_class(self, name: str) -> bool:
        """Return whether its case-folded class is `name`."""
        return self.class_name.casefold() == name


class RegionSet(NamedTuple):
    """The regions of an annotation file.

    Attributes:
        included: All regions together, or None for the whole image.
        ignored: The pixels to remove from every region.
        by_name: The named regions, which may overlap.
    """

    included: PixelRuns | None
    ignored: PixelRuns
    by_name: dict[str, PixelRuns]

    def to_mask(self, grid: SamplingGrid) -> Array:
        """Return the bool mask of the pixels of `grid` that are included and not ignored."""
        mask = np.ones(grid.shape, bool) if self.included is None else self.included.to_mask(grid)
        if ignored := self.ignored.rasterize(grid):
            mask[ignored.box] &= ~ignored.mask
        return mask


def select_objects(shapes: Sequence[Shape]) -> list[Shape]:
    """Return those of `shapes` that are objects, in their order.

    These are the detections, and the other shapes that aren't regions around objects. Lines and
    points count only if no such shape has an area; tiles and cores only if there is nothing else.
    """
    shapes = [shape for shape in shapes if not shape.is_ignored and shape.pixels.area]
    candidates = _select_kinds(shapes, ShapeKind.ROI, ShapeKind.ANNOTATION, ShapeKind.DETECTION)
    candidates = candidates or _select_kinds(shapes, ShapeKind.TILE, ShapeKind.CORE)
    if not (areas := [shape for shape in candidates if shape.has_area]):
        return candidates
    parents = find_parent_regions(areas)
    return [shape for shape in areas if shape not in parents]


def find_parent_regions(shapes: Sequence[Shape]) -> set[Shape]:
    """Return those of the non-empty `shapes` that are regions around the objects.

    Among detections, these are the annotations that contain one or are much larger. Without
    detections, they are the QuPath annotations that contain several much smaller ones, and those
    that are as large.
    """
    detections = _select_kinds(shapes, ShapeKind.DETECTION)
    if detections:
        annotations = _select_kinds(shapes, ShapeKind.ROI, ShapeKind.ANNOTATION)
    else:
        annotations = _select_kinds(shapes, ShapeKind.ANNOTATION)
    if not annotations:
        return set()
    children = detections or annotations
    centroids = np.array([shape.pixels.compute_centroid() for shape in children])
    areas = np.array([shape.pixels.area for shape in children])
    area_limit = _MAX_OBJECT_AREA_RATIO * np.median(areas)
    if detections:
        return {
            shape
            for shape in annotations
            if shape.pixels.area > max(area_limit, areas.max())
            or shape.pixels.contains(centroids).any()
        }
    large_shapes = {shape for shape in annotations if shape.pixels.area > area_limit}
    small_centroids = centroids[areas <= area_limit]
    has_parent = any(shape.pixels.contains(small_centroids).sum() > 1 for shape in large_shapes)
    return large_shapes if has_parent else set()


def select_regions(shapes: Sequence[Shape]) -> RegionSet:
    """Combine the annotations, ROIs and cores in `shapes` into regions.

    Shapes whose names differ only in letter case form one region. A shape of an ignored class is
    removed from all regions, except for `FRAME_CLASS`, which is the region if there is no other.
    Detections and tiles count only in a file without regions, and are not named.
    """
    drawn = _select_kinds(shapes, ShapeKind.ROI, ShapeKind.ANNOTATION, ShapeKind.CORE)
    areas = [shape for shape in drawn if shape.has_area]
    frames = [shape for shape in areas if shape.has_class(FRAME_CLASS)]
    ignored = [shape for shape in areas if shape.is_ignored and shape not in frames]
    regions = [shape for shape in areas if not shape.is_ignored]
    shapes_by_key = defaultdict(list)
    for shape in regions:
        shapes_by_key[normalize_name(shape.region_name)].append(shape)
    by_name = {group[0].region_name: merge_shapes(group) for group in shapes_by_key.values()}
    if regions or frames or _select_kinds(shapes, ShapeKind.MISSING_CORE):
        included = merge_shapes(regions or frames)
    elif ignored:
        included = None
    else:
        included = merge_shapes([shape for shape in shapes if not shape.is_ignored])
    return RegionSet(included, merge_shapes(ignored), by_name)


def select_exclusions(shapes: Sequence[Shape]) -> PixelRuns:
    """Return the pixels of the annotations and ROIs in `shapes`, or else of all `shapes`."""
    drawn = _select_kinds(shapes, ShapeKind.ROI, ShapeKind.ANNOTATION)
    unframed = [shape for shape in drawn if not shape.has_class(FRAME_CLASS)]
    return merge_shapes(unframed or drawn or shapes)


def merge_shapes(shapes: Sequence[Shape]) -> PixelRuns:
    """Return the union of the pixels of `shapes`."""
    return PixelRuns.from_union(shape.pixels for shape in shapes)


def _select_kinds(shapes: Sequence[Shape], *kinds: ShapeKind) -> list[Shape]:
    return [shape for shape in shapes if shape.kind in kinds]
