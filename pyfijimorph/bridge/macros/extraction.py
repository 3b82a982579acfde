"""Extract tables, ROIs and report images from ImageJ. This runs in the macro worker process."""

import io
import zipfile
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image, ImageDraw

from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_array
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.overlays import OverlayStyle, render_thumbnail
from pyfijimorph.core.viewer import build_viewer_files

_NON_TABLE_TITLES = ("Log", "Debug", "Exception")
_CELL_DELIMITER = "\ufdd0"  # a Unicode noncharacter, which no text contains


def extract_tables() -> dict[str, list[list[str]]]:
    """Return each table's headings and rows by title, formatted as ImageJ saves them."""
    rows_by_title = {}
    for window in get_java_class("ij.WindowManager").getNonImageWindows():
        if (
            isinstance(window, get_java_class("ij.text.TextWindow"))
            and window.getTitle() not in _NON_TABLE_TITLES
        ):
            panel = window.getTextPanel()
            if (table := panel.getResultsTable()) is not None:
                rows_by_title[str(window.getTitle())] = _read_rows(table)
            elif text := str(panel.getText()).removesuffix("\n"):
                rows = [line.split("\t") for line in text.split("\n")]
                if len(rows[0]) > 1 or panel.getColumnHeadings():
                    rows_by_title[str(window.getTitle())] = rows
    results = get_java_class("ij.plugin.filter.Analyzer").getResultsTable()
    if results.size():  # measured without "display", it has no window
        rows_by_title["Results"] = _read_rows(results)
    return {title: _normalize_rows(rows) for title, rows in rows_by_title.items() if rows}


def _read_rows(table: Any) -> list[list[str]]:
    """Return the headings and the rows of a `ResultsTable`, whose cells may contain tabs."""
    if not table.size():
        return []
    delimiter_field = get_java_class("ij.measure.ResultsTable").class_.getDeclaredField("delimiter")
    delimiter_field.setAccessible(True)
    delimiter = delimiter_field.getChar(table)
    delimiter_field.setChar(table, _CELL_DELIMITER)
    try:
        lines = [table.getColumnHeadings(), *map(table.getRowAsString, range(table.size()))]
    finally:
        delimiter_field.setChar(table, delimiter)
    return [str(line).split(_CELL_DELIMITER) for line in lines]


def _normalize_rows(rows: list[list[str]]) -> list[list[str]]:
    """Pad `rows` to equal length, and remove a column of row numbers."""
    width = max(map(len, rows))  # printed rows may differ in length
    rows = [row + [""] * (width - len(row)) for row in rows]
    has_row_numbers = len(rows[0]) > 1 and not rows[0][0].strip()
    return [row[1:] for row in rows] if has_row_numbers else rows


def encode_roi_zip(rois: list[Any]) -> bytes:
    """Encode `rois` as a zip file that the ROI Manager opens."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for number, roi in enumerate(rois, 1):  # each file stores its ROI's name
            content = bytes(get_java_class("ij.io.RoiEncoder").saveAsByteArray(roi))
            archive.writestr(zipfile.ZipInfo(f"{number:04}.roi"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


MAX_PICTURES = 200
_MAX_SIDE = 6000


class RenderedImage(NamedTuple):
    """An image as ImageJ displays it, as (H, W, 3) uint8."""

    rgb: Array
    zoom: float  # below 1 only for a very large image

    @classmethod
    def from_image_plus(cls, image: Any) -> Self:
        zoom = min(_MAX_SIDE / max(image.getWidth(), image.getHeight()), 1)
        if image.isComposite():
            processor = get_java_class("ij.process.ColorProcessor")(image.getImage())
        else:
            processor = image.getProcessor().duplicate()
        processor.resetRoi()
        size = (max(round(side * zoom), 1) for side in (image.getWidth(), image.getHeight()))
        return cls(to_array(processor.resize(*size).convertToRGB()), zoom)

    def render_files(self, rois: list[Any]) -> dict[str, bytes]:
        """Return the thumbnail and the viewer's files with `rois` outlined, by name."""
        labels = self._rasterize_rois(rois)
        thumbnail = render_thumbnail(self.rgb, labels, None, OverlayStyle())
        return {"thumbnail": thumbnail, **build_viewer_files({"As opened": self.rgb}, labels)}

    def _rasterize_rois(self, rois: list[Any]) -> Array:
        """Draw `rois` as a label image, largest first, so that nested ROIs stay visible."""
        shapes = []
        for label, roi in enumerate(rois, 1):
            for part in (
                roi.getRois() if isinstance(roi, get_java_class("ij.gui.ShapeRoi")) else [roi]
            ):
                polygon = part.getFloatPolygon()
                points = np.c_[polygon.xpoints, polygon.ypoints][: polygon.npoints] * self.zoom
                if len(points):
                    shapes.append((label, part, points))
        canvas = Image.new("I", self.rgb.shape[1::-1])
        draw = ImageDraw.Draw(canvas)
        for label, part, points in sorted(
            shapes, key=lambda shape: -np.ptp(shape[2], axis=0).prod()
        ):
            if part.isArea() and len(points) > 2:
                draw.polygon(points.ravel().tolist(), label)
            elif part.isLine():
                draw.line(points.ravel().tolist(), label, 2)
            else:
                for point in points.tolist():
                    draw.circle(point, 3, label)
        return np.array(canvas)
