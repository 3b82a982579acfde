"""The report of `slide`: heat maps over the tissue, in which each field links to its image."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_kinds import RATIO, FeatureKind
from pyfijimorph.core.feature_table import Tables
from pyfijimorph.learn.novelty import is_untrusted
from pyfijimorph.learn.predictions import get_probability_columns
from pyfijimorph.measure.spatial import HotSpot
from pyfijimorph.report.charts import (
    EMPHASIS_COLOUR,
    Chart,
    assign_class_colours,
    create_subplots,
    format_label,
    make_sample_url,
)
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import ReportFiles, SampleView, Section, render_page
from pyfijimorph.store.run_record import RunRecord

_MAX_FEATURES = 8  # A recipe with more features is meant for a classifier, so none is shown.
_MAX_ROWS = 3000
_MIN_TISSUE_FRACTION = 0.05  # Below this, a field's object density is not meaningful.


def render_slide_page(
    tables: Tables,
    record: RunRecord,
    overviews: Mapping[str, Array],
    stems: Mapping[tuple[str, int], str],
    kinds: Mapping[str, FeatureKind],
    hot_spots: Mapping[str, HotSpot],
) -> ReportFiles:
    """Render the report of `slide`.

    Args:
        tables: `slides` and `fields`, and `regions` if there are any.
        record: The run record.
        overviews: A downsampled uint8 image of shape (height, width, 3) for each slide.
        stems: The stem of the viewer files of each field with tissue, by slide and field number.
        kinds: The kind of each feature that has one.
        hot_spots: The hot spot of each slide that has one.
    """
    value_columns = _choose_value_columns(tables["fields"], record)
    density_column = f"objects per {'mm²' if record.pixel_size else 'megapixel'} of tissue"
    slides = tables["slides"].copy()
    slides[density_column] = _compute_density(slides)
    fields = _add_viewer_columns(tables["fields"], stems)
    has_tissue = fields["tissue"] >= _MIN_TISSUE_FRACTION
    fields[density_column] = _compute_density(fields).where(has_tissue)

    slides_text = f"Lengths are in {'µm' if record.pixel_size else 'pixels'}."
    maps_text = "Each rectangle is a field; click it to see the tissue at full size."
    if record.positive:
        maps_text += " Fields that are cut short or mostly glass get no probability."
    if is_untrusted(fields).any():
        slides_text += " Untrusted fields have no part in a probability."
        maps_text += " A cross marks one that is unlike the classifier's training images."
    if hot_spots:
        maps_text += f" The circle is the hot spot: {next(iter(hot_spots.values())).description}."

    map_columns = [density_column]
    map_columns += [name for name in value_columns if not kinds.get(name, RATIO).is_additive]
    maps = []
    for number, (name, rows) in enumerate(fields.groupby("image", sort=False), 1):
        figure = _plot_maps(rows, map_columns, overviews[name], hot_spots.get(name), record)
        data = rows[["image", "field", "left", "top", "width", "height", *map_columns]]
        maps.append(Chart(f"map_{number}", figure, data))

    columns = ["objects", density_column, *value_columns]
    shown_columns = ["image", "fields", "untrusted", "tissue_area", *columns]
    slide_only_columns = [name for name in slides if name not in (*fields, *shown_columns)]
    totals = slides.filter([*shown_columns, *slide_only_columns])
    sections = [
        Section("Slides", slides_text, [totals]),
        *_build_region_sections(tables, value_columns),
        Section("Maps", maps_text, charts=maps),
        _build_fields_section(fields.dropna(subset="stem"), columns),
        build_methods_section(tables, record),
    ]
    return render_page(
        f"pyfijimorph slide: {record.recipe['name']}",
        f"{fields['objects'].sum():,} objects in {len(fields):,} fields.",
        sections,
        record,
        class_colours=assign_class_colours(record.classes),
    )


def _build_region_sections(tables: Tables, value_columns: list[str]) -> list[Section]:
    if "regions" not in tables:
        return []
    regions = tables["regions"]
    hidden_columns = set(tables["fields"].loc[:, "objects":]) - set(value_columns)
    table = regions[[name for name in regions if name not in hidden_columns]]
    text = "The maps outline each region in green. regions.csv has every feature."
    return [Section("Regions", text, [table[:_MAX_ROWS]])]


def _choose_value_columns(fields: pd.DataFrame, record: RunRecord) -> list[str]:
    """Return the columns to show: the positive class's probability, or else a few features."""
    if record.positive:
        return get_probability_columns([record.positive])
    features = list(fields.loc[:, "objects":].columns[1:])
    return features if len(features) <= _MAX_FEATURES else []


def _compute_density(table: pd.DataFrame) -> pd.Series:
    """Return the objects per mm² or per megapixel, as `tissue_area` is in µm² or in pixels."""
    return 1e6 * table["objects"] / table["tissue_area"]


def _add_viewer_columns(fields: pd.DataFrame, stems: Mapping[tuple[str, int], str]) -> pd.DataFrame:
    """Return a copy of `fields` with the columns that make up a `SampleView`."""
    reasons = fields.get("reason", pd.Series("", fields.index)).where(is_untrusted(fields), "")
    return fields.assign(
        sample=fields["image"] + ", field " + fields["field"].astype(str),
        stem=list(map(stems.get, zip(fields["image"], fields["field"], strict=True))),
        warning=("untrusted: " + reasons).where(reasons != "", ""),
        object_offset=fields.groupby("image")["objects"].cumsum() - fields["objects"],
    )


def _build_fields_section(fields: pd.DataFrame, value_columns: list[str]) -> Section:
    samples = [
        SampleView(
            row.sample,
            caption=f"{row.objects:,} objects",
            warning=row.warning,
            stem=row.stem,
            legend="What is dimmed belongs to the neighbouring fields.",
            object_offset=row.object_offset,
        )
        for row in fields[["sample", "stem", "objects", "object_offset", "warning"]].itertuples()
    ]
    table = fields.filter(["image", "field", "sample", "predicted", "trusted", *value_columns])
    text = "The fields with tissue. fields.csv has all of them, and every feature."
    return Section("Fields", text, [table[:_MAX_ROWS]], linked_samples=samples, is_sample_list=True)


def _plot_maps(
    fields: pd.DataFrame,
    columns: list[str],
    overview: Array,
    hot_spot: HotSpot | None,
    record: RunRecord,
) -> Figure:
    """Plot the overview of one slide, followed by a heat map of each of `columns`.

    Args:
        fields: The slide's fields, with positions in the slide's stored pixels.
        columns: The columns of `fields` to map.
        overview: uint8 array of shape (height, width, 3).
        hot_spot: The circle to draw, in µm or pixels.
        record: Provides the pixel size and the slide's zoom.
    """
    slide_name = fields["image"].iloc[0]
    stored_pixel_size = (record.pixel_size or 1) * record.zoom_factors.get(slide_name, 1)
    unit = "mm" if record.pixel_size else "px"
    unit_factor = 1e-3 if record.pixel_size else 1
    left = fields["left"]
    top = fields["top"]
    right = left + fields["width"]
    bottom = top + fields["height"]
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    corners = corners.transpose(2, 0, 1) * stored_pixel_size * unit_factor
    width, height = corners.max(axis=(0, 1))
    max_columns = 2 if width > 0.8 * height else 3
    panel_size = (10.8 / max_columns, 0.9 + 8.4 / max_columns * min(height / width, 1.8))
    figure, axes = create_subplots(1 + len(columns), max_columns, panel_size)
    for column, ax in zip([None, *columns], axes, strict=True):
        background = overview if column is None else overview.mean(axis=2).astype(np.uint8)
        ax.imshow(background, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        values = fields[column] if column else pd.Series(0.0, fields.index)
        is_drawn = (fields["stem"].notna() & values.notna()).to_numpy()
        is_probability = str(column).startswith("p(")
        # On the overview, the cells are nearly transparent and serve only as links.
        alpha = 0.6 if column else 0.01
        cells = PolyCollection(corners[is_drawn], array=values[is_drawn], alpha=alpha)
        urls = list(map(make_sample_url, fields["sample"][is_drawn]))
        cells.set(cmap="viridis", linewidth=0, urls=urls)
        cells.set_clim(0, 1 if is_probability or not is_drawn.any() else None)
        ax.add_collection(cells)
        if column:
            figure.colorbar(cells, shrink=0.8)
        if is_probability:
            untrusted_centres = corners[(fields["warning"] != "").to_numpy()].mean(axis=1)
            ax.plot(*untrusted_centres.T, "x", color=EMPHASIS_COLOUR, markersize=4)
        if hot_spot:
            x, y, radius = np.array([hot_spot.x, hot_spot.y, hot_spot.radius]) * unit_factor
            ax.add_patch(Circle((x, y), radius, fill=False, color=EMPHASIS_COLOUR, linewidth=2))
        ax.set(title=format_label(column or "Tissue", 40), xlabel=unit)
    figure.suptitle(format_label(slide_name, 80))
    return figure
