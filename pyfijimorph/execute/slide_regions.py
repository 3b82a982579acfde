"""The regions of a slide: reading or detecting them, and cropping them to each tile."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.annotations import read_regions
from pyfijimorph.core.arrays import Array, Window, compute_zoomed_size, expand_window, list_tiles
from pyfijimorph.core.depth import IntensityRange, to_8_bits
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.pixel_runs import PixelRuns, SamplingGrid
from pyfijimorph.execute.regions import OVERLAP, measure_regions
from pyfijimorph.execute.tasks import ImageHeader, ImageSource, TileRegions, TileTask
from pyfijimorph.io.images.slides import open_slide, read_window
from pyfijimorph.io.shapes import RegionSet
from pyfijimorph.recipes.bound_step import BoundStep
from pyfijimorph.recipes.field import Field
from pyfijimorph.segment.cores import Core, find_cores

_OVERVIEW_SIZE = 1600  # pixels, on the longer side
_MAX_READ_SIZE = 4096  # stored pixels on a side, as a slide may have no pyramid


class SlideRegionTask(NamedTuple):
    """The sources of one slide's regions.

    Attributes:
        source: The slide.
        header: Its metadata.
        limits: The values that map to 0 and 255 in 8 bits.
        companions: Its `include` and `exclude` files. None means that a required one is absent.
        detects_cores: Whether its regions are the cores of a tissue microarray.
    """

    source: ImageSource
    header: ImageHeader
    limits: IntensityRange | None
    companions: dict[str, Path | None]
    detects_cores: bool


class SlideRegions(NamedTuple):
    """A slide's `regions`, and its detected `cores`, both in its stored pixels."""

    regions: RegionSet
    cores: list[Core]


class TileMasks(NamedTuple):
    """The regions of one tile with its overlap.

    Attributes:
        included: The (H, W) bool mask of where to measure.
        named: The named regions in the slide's stored pixels, from the largest down.
        grid: The stored pixel of each pixel of the tile.
        core: The tile without its overlap.
        pixel_area: The area of a pixel, in the unit of the results.
    """

    included: Array
    named: dict[str, PixelRuns]
    grid: SamplingGrid
    core: Window
    pixel_area: float

    @classmethod
    def from_task(cls, task: TileTask) -> Self | None:
        """Decode the regions of `task`. Return None if its slide has none."""
        if task.regions is None:
            return None
        slide_shape, included, ignored, named = task.regions
        regions = RegionSet(
            None if included is None else _decode_crop(included),
            _decode_crop(ignored),
            {name: _decode_crop(content) for name, content in named},
        )
        window, core = expand_window(task.core, OVERLAP, task.size)
        grid = SamplingGrid.from_shapes(slide_shape, task.size, window)
        return cls(regions.to_mask(grid), regions.by_name, grid, core, (task.pixel_size or 1) ** 2)

    def measure_area(self, mask: Array) -> float:
        """Return the area of the core that is included and is in the (H, W) bool `mask`."""
        return float((mask & self.included)[self.core].sum() * self.pixel_area)

    def describe_empty_regions(self) -> dict[str, dict[str, float]]:
        """Return the area and the object count of each region, in a tile of background."""
        return {
            name: {"region_area": area, "region_objects": 0}
            for name, pixels in self.named.items()
            if (area := self.measure_area(pixels.to_mask(self.grid)))
        }

    def assign_regions(self, centroids: Array) -> pd.Categorical:
        """Return the smallest region that contains each of the (n, 2) x and y `centroids`."""
        columns, rows = centroids.astype(int).T
        points = np.c_[self.grid.columns[columns], self.grid.rows[rows]]
        codes = np.full(len(points), -1)
        for code, pixels in enumerate(self.named.values()):
            codes[pixels.contains(points)] = code
        return pd.Categorical.from_codes(codes, list(self.named))


def load_slide_regions(task: SlideRegionTask) -> SlideRegions:
    """Read the regions of a slide, and detect its cores. Runs in a worker.

    Raises:
        InputError: If a file is absent or invalid, no cores are found, or nothing is included.
    """
    include_path = task.companions.get("include")
    if "include" in task.companions and not include_path:
        raise InputError("The --include directory has no file for this slide.")
    image = task.source.describe_image(task.header)
    regions = read_regions(include_path, task.companions.get("exclude"), image)
    cores = _detect_cores(task) if task.detects_cores else []
    if cores:
        by_name = {
            core.name: PixelRuns.from_rings([core.compute_outline()], image.shape)
            for core in cores
            if not core.is_missing
        }
        regions = RegionSet(PixelRuns.from_union(by_name.values()), regions.ignored, by_name)
    if regions.included is None:
        is_empty = regions.ignored.area == np.prod(image.shape)
    else:
        is_empty = (
            PixelRuns.from_union([regions.included, regions.ignored]).area == regions.ignored.area
        )
    if is_empty:
        raise InputError("The --include and --exclude regions leave nothing to measure.")
    return SlideRegions(regions, cores)


def iter_tile_regions(
    regions: RegionSet, slide_shape: tuple[int, int], size: tuple[int, int], cores: Sequence[Window]
) -> Iterator[TileRegions]:
    """Crop `regions` to each tile with its overlap.

    Args:
        regions: The slide's regions.
        slide_shape: The slide's stored (height, width).
        size: Its (height, width) after rescaling.
        cores: The tiles in the rescaled slide, without their overlap.
    """
    areas = {name: pixels.area for name, pixels in regions.by_name.items() if pixels.area}
    names = sorted(areas, key=lambda name: -areas[name])
    top, bottom, left, right = np.reshape(
        [
            (pixels.rows[0], pixels.rows[-1], pixels.starts.min(), pixels.stops.max())
            for pixels in map(regions.by_name.__getitem__, names)
        ],
        (-1, 4),
    ).T
    for core in cores:
        grid = SamplingGrid.from_shapes(slide_shape, size, expand_window(core, OVERLAP, size)[0])
        is_near = (top <= grid.rows[-1]) & (bottom >= grid.rows[0])
        is_near &= (left <= grid.columns[-1]) & (right > grid.columns[0])
        yield TileRegions(
            slide_shape,
            None if regions.included is None else _encode_crop(regions.included, grid),
            _encode_crop(regions.ignored, grid),
            [
                (names[index], _encode_crop(regions.by_name[names[index]], grid))
                for index in np.flatnonzero(is_near)
            ],
        )


def measure_tile_regions(
    field: Field, masks: TileMasks, steps: Sequence[BoundStep]
) -> dict[str, dict[str, float]]:
    """Apply the measurement `steps` to each region's part of the core of the segmented `field`."""
    core_mask = np.zeros(masks.included.shape, bool)
    core_mask[masks.core] = True
    regions = {
        name: PixelRuns.from_mask(pixels.to_mask(masks.grid) & core_mask)
        for name, pixels in masks.named.items()
    }
    return measure_regions(field, regions, SamplingGrid.from_shapes(core_mask.shape), steps)


def _encode_crop(pixels: PixelRuns, grid: SamplingGrid) -> bytes:
    """Compress the runs within the bounds of `grid`; a slide has up to 150,000 tiles."""
    first, last = np.searchsorted(pixels.rows, [grid.rows[0], grid.rows[-1] + 1])
    runs = np.array([values[first:last] for values in pixels])
    runs[1:] = runs[1:].clip(grid.columns[0], grid.columns[-1] + 1)
    differences = np.diff(runs[:, runs[1] < runs[2]], prepend=0)
    return zlib.compress(differences.astype("<i4").tobytes(), 1)


def _decode_crop(content: bytes) -> PixelRuns:
    differences = np.frombuffer(zlib.decompress(content), "<i4").reshape(3, -1)
    return PixelRuns(*differences.cumsum(axis=1))


def _detect_cores(task: SlideRegionTask) -> list[Core]:
    zoom = min(_OVERVIEW_SIZE / max(task.header.size), 1)
    return [
        core._replace(x=core.x / zoom, y=core.y / zoom, radius=core.radius / zoom)
        for core in find_cores(_read_overview(task, zoom))
    ]


def _read_overview(task: SlideRegionTask, zoom: float) -> Array:
    """Return the slide's selected channel at `zoom`, as uint8 grey or RGB."""
    slide = open_slide(task.source.file)
    size = compute_zoomed_size(task.header.size, zoom)
    overview = np.zeros((*size, 3) if task.header.is_colour else size, np.uint8)
    side = max(round(_MAX_READ_SIZE * zoom), 1)
    for window in list_tiles(size, (side, side)):
        pixels = read_window(slide, window, zoom).channel(task.source.channel)
        overview[window] = to_8_bits(pixels, task.limits)
    return overview
