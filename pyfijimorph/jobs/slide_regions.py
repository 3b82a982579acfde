"""The outputs of `slide` for regions and cores: their table, their outlines and their names."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np
import pandas as pd
import scipy
from PIL import Image, ImageDraw, ImageFont

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.feature_kinds import PER_AREA, PER_OBJECT, RATIO, FeatureKind
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.pixel_runs import SamplingGrid
from pyfijimorph.core.progress import track_progress
from pyfijimorph.execute.slide_batch import SlideBatchResult
from pyfijimorph.execute.slide_regions import SlideRegions
from pyfijimorph.io.discovery import make_output_stems
from pyfijimorph.io.outlines import OBJECT_CLASS
from pyfijimorph.io.shapes import RegionSet
from pyfijimorph.jobs.region_names import unify_region_names
from pyfijimorph.jobs.slide_tables import fill_empty_fractions
from pyfijimorph.measure.spatial import HOT_SPOT_COLUMNS, find_hot_spot
from pyfijimorph.segment.cores import Core
from pyfijimorph.stats.pooling import pool_features
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.study.region_sheet import join_region_sheet

_SIZE_COLUMNS = ["region_area", "region_objects"]
_OUTLINE_COLOUR = (0, 150, 70)
_MAX_NAME_LENGTH = 20


def build_region_table(
    batch_result: SlideBatchResult, kinds: Mapping[str, FeatureKind], sheet: pd.DataFrame | None
) -> pd.DataFrame:
    """Return a row for each named region of each slide, with its features and its hot spot.

    The features are pooled over the region's tiles as those of a slide are. A region in which a
    tile failed has no values.

    Args:
        batch_result: The measured tiles and the slides' regions.
        kinds: The kind of each feature that has one.
        sheet: Columns to add, from `read_region_sheet`.
    """
    tiles = [tile for tile in batch_result.tiles if tile.task.regions and tile.task.regions.named]
    if not tiles:
        if sheet is not None:
            add_notice("The sheet in --labels is unused, because no region has a name.")
        return pd.DataFrame()
    tables = []
    tracked_tiles = track_progress(tiles, "Summing the regions")
    for slide_name, slide_tiles in groupby(tracked_tiles, attrgetter("slide_name")):
        rows = []
        points = [np.empty((0, 3))]
        for tile in slide_tiles:
            result = tile.load_result()
            rows += [{"region": name, **row} for name, row in result.region_features.items()]
            if result.positive_classes and result.object_count:
                objects = result.build_object_table()
                is_positive = objects[OBJECT_CLASS].isin(result.positive_classes)
                points.append(np.c_[objects[["X", "Y"]], is_positive])
        if rows:
            regions = batch_result.regions[slide_name].regions
            table = _pool_parts(pd.DataFrame(rows), kinds)
            table = table.loc[[name for name in regions.by_name if name in table.index]]
            stored_pixel_size = (tile.task.pixel_size or 1) * tile.task.zoom
            table = table.join(_find_hot_spots(np.vstack(points), regions, stored_pixel_size))
            incomplete = [
                (slide_name, name) in batch_result.incomplete_regions for name in table.index
            ]
            table = table.where(~pd.Series(incomplete, table.index), axis=0)
            tables.append(table.rename_axis("region").reset_index())
            tables[-1].insert(0, "image", slide_name)
    if not tables:
        return pd.DataFrame()
    table, _ = unify_region_names(pd.concat(tables, ignore_index=True), pd.DataFrame())
    return table if sheet is None else join_region_sheet(table, sheet)


def write_cores(directory: OutputDirectory, slide_regions: Mapping[str, SlideRegions]) -> None:
    """Stage each slide's detected cores as GeoJSON, and report the missing ones."""
    stems = make_output_stems(slide_regions)
    for name, (_, cores) in slide_regions.items():
        if not cores:
            continue
        directory.write(f"cores/{stems[name]}.geojson", _encode_cores(cores))
        missing = [core.name for core in cores if core.is_missing]
        add_notice(
            f"{name} has {len(cores) - len(missing)} cores, in a grid from A-1 at the top left to "
            f"{cores[-1].name}."
            + (f" These are missing: {format_list(missing, 20)}." if missing else "")
        )


def draw_regions(overview: Array, regions: RegionSet, slide_shape: tuple[int, int]) -> Array:
    """Return the uint8 RGB `overview` of a slide, with its `regions` outlined and named."""
    grid = SamplingGrid.from_shapes(slide_shape, overview.shape[:2])
    pixels = overview.copy()
    is_included = regions.to_mask(grid)
    pixels[~is_included] = pixels[~is_included] // 2 + 100
    pixels[_find_outline(is_included)] = _OUTLINE_COLOUR
    parts = {name: part for name, runs in regions.by_name.items() if (part := runs.rasterize(grid))}
    for box, mask in parts.values():
        pixels[box][_find_outline(mask)] = _OUTLINE_COLOUR
    image = Image.fromarray(pixels)
    for name, ((rows, columns), mask) in parts.items():
        font_size = np.clip(mask.shape[1] / 4, 9, max(max(image.size) / 30, 9))
        ImageDraw.Draw(image).text(
            (columns.start + np.flatnonzero(mask[0]).mean(), rows.start + 2),
            name[:_MAX_NAME_LENGTH].replace("\n", " "),
            fill="black",
            font=ImageFont.load_default(font_size),
            anchor="mt",
            stroke_width=2,
            stroke_fill="white",
        )
    return np.array(image)


def _pool_parts(parts: pd.DataFrame, kinds: Mapping[str, FeatureKind]) -> pd.DataFrame:
    """Pool `parts`, which has a row for each region in each tile, by its column `region`."""
    values = parts.drop(columns=["region", *_SIZE_COLUMNS])
    # A position within one tile has no meaning for the region.
    values = values[[name for name in values if kinds.get(name, RATIO).quantity != "coordinate"]]
    values = fill_empty_fractions(values, parts["region_objects"], kinds)
    pooling_kinds = dict.fromkeys(values, replace(RATIO, denominator=PER_OBJECT))
    pooling_kinds |= {name: kind for name, kind in kinds.items() if kind.denominator}
    denominators = {PER_OBJECT: parts["region_objects"], PER_AREA: parts["region_area"]}
    table = pool_features(values, [parts["region"]], pooling_kinds, denominators)
    additive_columns = [name for name in values if kinds.get(name, RATIO).is_additive]
    by_region = parts.groupby("region", sort=False)
    table[additive_columns] = by_region[additive_columns].sum()
    return by_region[_SIZE_COLUMNS].sum().join(table)


def _find_hot_spots(points: Array, regions: RegionSet, stored_pixel_size: float) -> pd.DataFrame:
    """Return each region's hot spot among `points`, which holds x, y and whether it is positive."""
    points = points[np.argsort(points[:, 1], kind="stable")]
    positions = points[:, :2] / stored_pixel_size
    rows = {}
    for name, pixels in regions.by_name.items():
        if not pixels.area:
            continue
        band = slice(*np.searchsorted(positions[:, 1], [pixels.rows[0], pixels.rows[-1] + 1]))
        members = points[band][pixels.contains(positions[band])]
        if hot_spot := find_hot_spot(members[:, :2], members[:, 2]):
            rows[name] = tuple(hot_spot)
    return pd.DataFrame(list(rows.values()), list(rows), HOT_SPOT_COLUMNS if rows else None)


def _encode_cores(cores: Sequence[Core]) -> bytes:
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "Polygon",
                "coordinates": [core.compute_outline().tolist()],
                "isEllipse": True,
            },
            "properties": {
                "objectType": "tmaCore",
                "name": core.name,
                "isMissing": core.is_missing,
            },
        }
        for core in cores
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()


def _find_outline(mask: Array) -> Array:
    return mask & ~scipy.ndimage.binary_erosion(mask, iterations=2)
