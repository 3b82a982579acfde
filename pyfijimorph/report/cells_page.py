"""The report of `train-cells`."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from pyfijimorph.core.arrays import Array, rescale_image, resize_labels
from pyfijimorph.core.feature_table import Tables
from pyfijimorph.core.overlays import (
    CLASS_COLOURS,
    THUMBNAIL_SIDE,
    OverlayStyle,
    Thumbnail,
    draw_outlines,
    to_jpeg,
)
from pyfijimorph.report.methods import build_methods_section
from pyfijimorph.report.page import KeyMetric, ReportFiles, SampleView, Section, render_page
from pyfijimorph.segment.cells.model import CellMetadata, CellPoints
from pyfijimorph.segment.cells.scores import ANY_CLASS, ANY_POSITIVE, MIN_INDEX_CELL_COUNT
from pyfijimorph.store.run_record import RunRecord

_MAX_PICTURED_IMAGES = 12
_POINT_RADIUS = 4
_HEADINGS = {"f1": "F1", "index_error": "Index error"}
_GLOSSARY = {
    "F1": "Twice the matched cells, over the annotated plus the detected ones. A cell matches one "
    f"point of its class; in the row {ANY_CLASS}, of any class.",
    "Index error": "The mean absolute error of the class's percentage in an image, in points, over "
    f"the images with at least {MIN_INDEX_CELL_COUNT} annotated cells.",
}


def render_annotated_points(rgb: Array, cells: CellPoints, mask: Array) -> bytes:
    """Return a JPEG of (H, W, 3) uint8 `rgb` with a dot for each cell, dimmed outside `mask`."""
    zoom = THUMBNAIL_SIDE / max(mask.shape)
    rgb = rescale_image(rgb, zoom)
    no_labels = np.zeros(rgb.shape[:2], int)
    image = Image.fromarray(draw_outlines(rgb, no_labels, resize_labels(mask, no_labels.shape)))
    colours = OverlayStyle(colours=CLASS_COLOURS).get_class_colours(cells.class_indices)
    draw = ImageDraw.Draw(image)
    for position, colour in zip((cells.positions * zoom).tolist(), colours.tolist(), strict=True):
        draw.circle(position, _POINT_RADIUS, tuple(colour), outline="black")
    return to_jpeg(image)


def render_cells_page(
    tables: Tables,
    record: RunRecord,
    metadata: CellMetadata,
    step_count: int,
    annotation_jpegs: Mapping[str, bytes],
    thumbnails: Mapping[str, Thumbnail],
) -> ReportFiles:
    """Render the report of `train-cells`.

    Args:
        tables: `scores` and `summary`.
        record: The run record.
        metadata: That of the new model.
        step_count: The number of training steps.
        annotation_jpegs: Each held-out image with the user's points, by name.
        thumbnails: Each held-out image with the trial model's cells, by name.
    """
    summary = tables["summary"].set_index("class")
    detail = f"{summary.at[ANY_CLASS, 'annotated']:,} held-out cells"
    key_metrics = [KeyMetric("Detection F1", f"{summary.at[ANY_CLASS, 'f1']:.2f}", detail)]
    index_error = summary["index_error"].get(ANY_POSITIVE, np.nan)
    if np.isfinite(index_error):
        key_metrics.append(KeyMetric("Index error", f"{index_error:.1f}", "points of % positive"))
    text = (
        f"A cell matches a point within one nuclear radius, {metadata.scale.radius:g} pixels. "
        f"Training took {step_count:,} steps, on {metadata.input_format.description}."
    )
    summary_table = tables["summary"].rename(columns=_HEADINGS)
    sections = [Section("Scores", text, [summary_table], glossary=_GLOSSARY)]

    detection = tables["scores"][tables["scores"]["class"] == ANY_CLASS].set_index("image")
    f1 = 2 * detection["matched"] / (detection["annotated"] + detection["detected"])
    for name, image_f1 in f1.sort_values()[:_MAX_PICTURED_IMAGES].items():
        image = thumbnails[name]
        caption = f"F1 {image_f1:.2f}"
        cards = [
            SampleView(f"{name}, your points", annotation_jpegs[name]),
            SampleView(name, image.jpeg, caption, stem=image.stem, legend=image.legend),
        ]
        sections.append(Section(name, image.legend, cards=cards))
    linked_samples = [
        SampleView(name, stem=thumbnails[name].stem, legend=thumbnails[name].legend)
        for name in f1.sort_values().index[_MAX_PICTURED_IMAGES:]
    ]
    scores = tables["scores"].assign(sample=tables["scores"]["image"])
    sections += [
        Section("Each image", tables=[scores], linked_samples=linked_samples),
        build_methods_section({}, record),
    ]
    description = (
        f"The scores and pictures are of a trial model that never saw {record.holdout_description}"
        ", with the lowest F1 first. The saved model continued its training on all the images."
    )
    return render_page("pyfijimorph train-cells", description, sections, record, key_metrics)
