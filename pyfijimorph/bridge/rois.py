"""Decoding and encoding of `.roi` files by ImageJ, in its shared worker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.bridge.imagej import IMAGEJ
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_array, to_processor
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.pixel_runs import PixelRuns, Region
from pyfijimorph.io.geojson import rasterize_line

# ImageJ allocates a mask for the whole bounding box, so a larger ROI is filled from its outline.
MAX_MASK_PIXELS = 2**24
_DECORATION_CLASSES = ("TextRoi", "ImageRoi", "Arrow")
_SCALE_BAR_NAMES = ("|SB|", "|CB|")  # the parts of an overlay's scale bar and calibration bar
_OVAL_VERTEX_COUNT = 2**15
_CURVE_TOLERANCE = 0.001  # pixels


class Roi(NamedTuple):
    """A decoded ROI.

    Attributes:
        name: Its name, or that of its file.
        pixels: Its pixels inside the image.
        has_area: False for lines and points.
        position: The one-based slice in a plain stack, or 0 if unset.
        z: The one-based slice in a hyperstack, or 0 if unset.
        t: The one-based frame in a hyperstack, or 0 if unset.
        points: For a point selection, an (n, 4) array of each point's x, y, counter and stack
            position. The centre of the first pixel is (0.5, 0.5).
    """

    name: str
    pixels: PixelRuns
    has_area: bool
    position: int
    z: int
    t: int
    points: Array | None


@IMAGEJ.wrap_remote
def decode_rois(
    files: list[tuple[str, bytes]],
    image_shape: Sequence[int],
    max_mask_pixels: int = MAX_MASK_PIXELS,
) -> list[Roi]:
    """Decode each (default name, content) in `files`, except for text, arrows and scale bars.

    Raises:
        InputError: ImageJ can't decode one.
    """
    decoded = []
    for default_name, content in files:
        try:
            roi = get_java_class("ij.io.RoiDecoder").openFromByteArray(content)
        except get_java_class("java.lang.RuntimeException"):
            roi = None
        if roi is None:
            raise InputError("It contains a damaged ImageJ ROI.")
        name = str(roi.getName() or default_name)
        if str(roi.getClass().getSimpleName()) in _DECORATION_CLASSES or name in _SCALE_BAR_NAMES:
            continue
        if roi.hasHyperStackPosition():
            position = (0, roi.getZPosition(), roi.getTPosition())
        else:
            position = (roi.getPosition(), 0, 0)
        stack_position, z, t = (max(int(value), 0) for value in position)
        points = _get_points(roi) if roi.getType() == roi.POINT else None
        if points is None:
            pixels = _rasterize_roi(roi, image_shape, max_mask_pixels)
        else:
            pixels = PixelRuns.from_points(points[:, :2])
        decoded.append(
            Roi(name, pixels.clip(image_shape), bool(roi.isArea()), stack_position, z, t, points)
        )
    return decoded


@IMAGEJ.wrap_remote
def encode_rois(objects: list[tuple[str, Region]], plane_index: PlaneIndex) -> list[bytes]:
    """Encode each (name, region) as a `.roi` file with exactly those pixels, on `plane_index`."""
    files = []
    for name, (box, mask) in objects:
        processor = to_processor(mask)
        processor.setThreshold(255, 255, processor.NO_LUT_UPDATE)
        roi = get_java_class("ij.plugin.filter.ThresholdToSelection")().convert(processor)
        roi.setLocation(float(box[1].start), float(box[0].start))
        roi.setName(name)
        if plane_index.plane_count > 1 and plane_index.channel_count > 1:
            roi.setPosition(0, plane_index.z + 1, plane_index.t + 1)
        elif plane_index.plane_count > 1:
            roi.setPosition(plane_index.stack_index + 1)
        files.append(bytes(get_java_class("ij.io.RoiEncoder").saveAsByteArray(roi)))
    return files


def _get_points(roi: Any) -> Array:
    # ImageJ puts the integer coordinates of points at pixel centres.
    vertices = _get_vertices(roi) + 0.5
    details = [(roi.getCounter(i), roi.getPointPosition(i)) for i in range(len(vertices))]
    return np.c_[vertices, np.reshape(details, (-1, 2))]


def _get_vertices(roi: Any) -> Array:
    return _to_vertices(roi.getFloatPolygon())


def _to_vertices(polygon: Any) -> Array:
    return np.c_[np.array(polygon.xpoints), np.array(polygon.ypoints)][: polygon.npoints].astype(
        float
    )


def _rasterize_roi(roi: Any, image_shape: Sequence[int], max_mask_pixels: int) -> PixelRuns:
    bounds = roi.getBounds()
    left, top, width, height = map(int, (bounds.x, bounds.y, bounds.width, bounds.height))
    is_large = width * height > max_mask_pixels
    if not roi.isArea():
        if is_large:
            vertices = _to_vertices(roi.getInterpolatedPolygon(8.0, False)) + 0.5
            return rasterize_line(vertices, float(roi.getStrokeWidth()), image_shape)
        return PixelRuns.from_points(_to_vertices(roi.getContainedFloatPoints()))
    if is_large:
        return PixelRuns.from_rings(_get_rings(roi), image_shape)
    mask = roi.getMask()  # None for a rectangle
    pixels = np.ones((max(height, 0), max(width, 0)), bool) if mask is None else to_array(mask) > 0
    return PixelRuns.from_mask(pixels, top, left)


def _get_rings(roi: Any) -> list[Array]:
    """Return the outline and the holes of an area selection, as (n, 2) x and y vertices."""
    if roi.getType() == roi.OVAL:
        bounds = roi.getBounds()
        angles = np.linspace(0, 2 * np.pi, _OVAL_VERTEX_COUNT, endpoint=False)
        radii = np.array([bounds.width, bounds.height]) / 2
        return [(np.c_[np.cos(angles), np.sin(angles)] + 1) * radii + [bounds.x, bounds.y]]
    if roi.getType() != roi.COMPOSITE:
        return [_get_vertices(roi)]
    import jpype

    rings: list[list[list[float]]] = []
    point = jpype.JArray(jpype.JDouble)(6)
    path = roi.getShape().getPathIterator(None, _CURVE_TOLERANCE)
    while not path.isDone():
        segment_type = path.currentSegment(point)
        if segment_type == path.SEG_MOVETO:
            rings.append([])
        if segment_type != path.SEG_CLOSE:
            rings[-1].append([point[0], point[1]])
        path.next()
    origin = np.array([roi.getXBase(), roi.getYBase()])
    return [np.array(ring) + origin for ring in rings]
