"""The tables of the `slide` job. Objects are streamed to disk one tile at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_kinds import PER_AREA, PER_OBJECT, RATIO, FeatureKind
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import track_progress
from pyfijimorph.execute.results import TileResult
from pyfijimorph.execute.slide_batch import Tile
from pyfijimorph.io import outlines
from pyfijimorph.io.discovery import make_output_stems
from pyfijimorph.io.tables.sheets import to_csv
from pyfijimorph.jobs.input_checks import assess_novelty
from pyfijimorph.learn.novelty import is_untrusted
from pyfijimorph.learn.predictions import build_prediction_table, get_probability_columns
from pyfijimorph.measure.spatial import (
    HOT_SPOT_COLUMNS,
    HOT_SPOT_NUCLEUS_COUNT,
    HotSpot,
    find_hot_spot,
)
from pyfijimorph.stats.pooling import pool_features
from pyfijimorph.store.classifier import Classifier
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord

_MIN_TISSUE_FRACTION = 0.25  # a tile with less is unlike any training image
_CLASSIFICATION_BATCH_SIZE = 500  # tiles; the attachments of all would not fit in memory


def write_objects(
    directory: OutputDirectory, tiles: list[Tile], record: RunRecord
) -> tuple[pd.DataFrame, dict[str, HotSpot]]:
    """Stage `particles.csv` and each slide's GeoJSON, and add the engines used to `record`.

    Returns:
        The table of fields, with one row for each of `tiles`; and the hot spot of each slide
        that has one.
    """
    stems = make_output_stems({tile.slide_name for tile in tiles})
    rows = []
    hot_spots = {}
    tracked_tiles = track_progress(tiles, "Writing the objects")
    with directory.open_stream("particles.csv") as csv_stream:
        for name, slide_tiles in groupby(tracked_tiles, attrgetter("slide_name")):
            with directory.open_stream(f"geojson/{stems[name]}.geojson") as geojson_stream:
                slide_rows, points = _write_slide(slide_tiles, csv_stream, geojson_stream, record)
            rows += slide_rows
            if points and (hot_spot := _locate_hot_spot(name, np.vstack(points))):
                hot_spots[name] = hot_spot
        if not csv_stream.tell():
            csv_stream.write(b"image,field,object\n")
    fields = pd.DataFrame(rows)
    if fields["region_area"].isna().all():
        del fields["region_area"]
    return fields, hot_spots


def classify_tiles(
    fields: pd.DataFrame, tiles: list[Tile], classifier: Classifier, tile_shape: tuple[int, int]
) -> pd.DataFrame:
    """Classify the tiles that have the full `tile_shape`, enough tissue and at least one object.

    Returns:
        The prediction and novelty columns, indexed like those rows of `fields`.
    """
    is_full_size = np.array([_get_core_shape(tile) == tile_shape for tile in tiles])
    has_tissue = (fields["tissue"] >= _MIN_TISSUE_FRACTION) & (fields["objects"] > 0)
    selected = fields[has_tissue & is_full_size]
    classes = classifier.manifest.classes
    probabilities = [np.empty((0, len(classes)))]
    appearances = []
    for start in track_progress(range(0, len(selected), _CLASSIFICATION_BATCH_SIZE), "Classifying"):
        rows = selected[start : start + _CLASSIFICATION_BATCH_SIZE]
        results = {index: tiles[index].load_result() for index in rows.index}
        attachments = {index: result.attachments for index, result in results.items()}
        appearances += [result.appearance for result in results.values()]
        probabilities.append(classifier.apply(rows.assign(image=rows.index), attachments)[0])
    predictions = build_prediction_table(selected[[]], np.vstack(probabilities), classes)
    predictions = predictions.set_axis(selected.index)
    if selected.empty:
        return predictions
    names = "field " + selected["field"].astype(str) + " of " + selected["image"]
    novelty = assess_novelty(classifier.manifest, selected.assign(image=names), appearances)
    return predictions.join(novelty)


def fill_empty_fractions(
    values: pd.DataFrame, object_counts: pd.Series, kinds: Mapping[str, FeatureKind]
) -> pd.DataFrame:
    """Return `values` with 0 for the fractions of an area in the rows without objects.

    Background tiles aren't measured, but a density in a region is over all of its area.
    """
    zeros = pd.Series(0.0, values.index).where(object_counts == 0)
    names = [
        name
        for name, kind in kinds.items()
        if name in values and kind.quantity == "fraction" and kind.denominator == PER_AREA
    ]
    return values.assign(**{name: values[name].fillna(zeros) for name in names})


def build_slide_table(
    fields: pd.DataFrame,
    kinds: Mapping[str, FeatureKind],
    hot_spots: dict[str, HotSpot],
    classes: list[str],
) -> pd.DataFrame:
    """Aggregate `fields` into one row for each slide.

    Counts are summed. Other features are pooled over the denominators in `kinds`; the
    probabilities, and features that have none, over the objects. Untrusted fields are excluded
    from the probabilities.
    """
    by_slide = fields.groupby("image", sort=False)
    totals = by_slide[["tissue_area", "objects"]].sum().assign(fields=by_slide.size())
    values = (
        fields.loc[:, "objects":]
        .select_dtypes("number")
        .drop(columns=["objects", "probability"], errors="ignore")
    )
    if "trusted" in fields:
        untrusted = is_untrusted(fields)
        totals["untrusted"] = untrusted.groupby(fields["image"]).sum()
        values.loc[untrusted, get_probability_columns(classes)] = np.nan
    pooling_kinds = dict.fromkeys(values, replace(RATIO, denominator=PER_OBJECT))
    pooling_kinds |= {name: kind for name, kind in kinds.items() if kind.denominator}
    areas = fields["width"] * fields["height"]
    if "region_area" in fields:
        areas = fields["region_area"].fillna(areas)
        values = fill_empty_fractions(values, fields["objects"], kinds)
        totals["region_area"] = by_slide["region_area"].sum(min_count=1)
    denominators = {PER_OBJECT: fields["objects"], PER_AREA: areas}
    table = totals.join(pool_features(values, [fields["image"]], pooling_kinds, denominators))
    additive_columns = [name for name in values if kinds.get(name, RATIO).is_additive]
    table[additive_columns] = by_slide[additive_columns].sum()
    if hot_spots:
        hot_spot_rows = map(tuple, hot_spots.values())
        table = table.join(pd.DataFrame(hot_spot_rows, list(hot_spots), HOT_SPOT_COLUMNS))
    return table.reset_index()


def _write_slide(
    tiles: Iterable[Tile], csv_stream: BinaryIO, geojson_stream: BinaryIO, record: RunRecord
) -> tuple[list[dict[str, Any]], list[Array]]:
    """Write the objects of one slide's `tiles` to both streams.

    Returns:
        The row of each tile; and, for each tile with graded objects, an array of shape (n, 3)
        with each object's x, y and whether it is positive.
    """
    rows = []
    points = []
    object_count = 0
    flagged_object_counts = Counter[str]()
    geojson_stream.write(outlines.COLLECTION_START)
    for tile in tiles:
        result = tile.load_result()
        record.set_engines([result])
        identifiers = {"image": tile.slide_name, "field": tile.number}
        rows.append(identifiers | _build_field_row(tile, result))
        if not result.object_count:
            continue
        if object_count:
            geojson_stream.write(b",")
        geojson_stream.write(result.geojson)
        objects = result.build_object_table().reset_index(drop=True)
        if result.positive_classes:
            graded = objects.dropna(subset=outlines.OBJECT_CLASS)
            is_positive = graded[outlines.OBJECT_CLASS].isin(result.positive_classes)
            points.append(np.c_[graded[["X", "Y"]], is_positive])
        id_table = pd.DataFrame({**identifiers, "object": objects.index + object_count + 1})
        csv_stream.write(to_csv(id_table.join(objects), header=not csv_stream.tell()).encode())
        object_count += len(objects)
        flagged_object_counts.update(dict.fromkeys(result.flags, len(objects)))
    geojson_stream.write(outlines.COLLECTION_END)
    for flag, count in flagged_object_counts.items():
        if count > object_count / 2:
            add_notice(f"Check {rows[0]['image']}, which is flagged as {flag}.")
    return rows, points


def _locate_hot_spot(slide_name: str, points: Array) -> HotSpot | None:
    hot_spot = find_hot_spot(points[:, :2], points[:, 2])
    if hot_spot is None:
        add_notice(
            f"{slide_name} has under {HOT_SPOT_NUCLEUS_COUNT} nuclei, so it has no hot spot."
        )
    return hot_spot


def _build_field_row(tile: Tile, result: TileResult) -> dict[str, Any]:
    """Return the tile's bounds in the slide's stored pixels, its tissue and its features."""
    task = tile.task
    (top, bottom), (left, right) = (
        np.rint(np.array([span.start, span.stop]) / task.zoom).astype(int) for span in task.core
    )
    area = np.prod(_get_core_shape(tile)) * (task.pixel_size or 1) ** 2
    return {
        "left": left,
        "top": top,
        "width": right - left,
        "height": bottom - top,
        "tissue": result.tissue_fraction,
        "tissue_area": result.tissue_fraction * area,
        "region_area": result.region_area,
        "objects": result.object_count,
        **result.features,
    }


def _get_core_shape(tile: Tile) -> tuple[int, ...]:
    """Return the shape of `tile` without its overlap with the neighbouring tiles."""
    return tuple(span.stop - span.start for span in tile.task.core)
