"""The reader for GeoJSON in pixel coordinates, with QuPath's object types, classes and planes."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.pixel_runs import PixelRuns
from pyfijimorph.core.storage import read_text
from pyfijimorph.io.shapes import PlanePosition, Shape, ShapeKind

# By `objectType`, and by the `id` in which QuPath 0.2 stores the type.
_KINDS = {
    **dict.fromkeys(("annotation", "PathAnnotationObject"), ShapeKind.ANNOTATION),
    **dict.fromkeys(("detection", "PathDetectionObject"), ShapeKind.DETECTION),
    **dict.fromkeys(("cell", "PathCellObject"), ShapeKind.DETECTION),
    **dict.fromkeys(("tile", "PathTileObject"), ShapeKind.TILE),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), ShapeKind.CORE),
}
_LINE_HALF_WIDTH = 0.71  # half the diagonal of a pixel, so that a line's pixels are connected


def read_geojson(path: Path, image_shape: Sequence[int], plane_index: PlaneIndex) -> list[Shape]:
    """Read the features of the GeoJSON file `path`, on all planes. A cell yields its nucleus.

    Args:
        path: A geometry, a feature, a list or collection of features, or a QuPath hierarchy.
        image_shape: The (height, width) to clip to.
        plane_index: The plane of the annotated image.

    Raises:
        InputError: The file is unreadable or is not such GeoJSON.
    """
    with _translate_errors():
        features = list(_iter_features(json.loads(read_text(path))))
        # Only QuPath records planes; shapes from other programs apply to all of them.
        has_planes = any(
            _get_kind(feature) != ShapeKind.ROI or "plane" in feature["geometry"]
            for feature in features
        )
        return [
            _parse_feature(feature, number, image_shape, plane_index if has_planes else None)
            for number, feature in enumerate(features, 1)
        ]


def rasterize_line(vertices: Array, width: float, image_shape: Sequence[int]) -> PixelRuns:
    """Return the pixels of an image under a polyline with the (n, 2) x and y `vertices`."""
    import shapely

    outline = shapely.linestrings(vertices).buffer(max(width / 2, _LINE_HALF_WIDTH))
    rings = shapely.get_rings(shapely.get_parts(outline))
    return PixelRuns.from_rings([shapely.get_coordinates(ring) for ring in rings], image_shape)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError):
        raise InputError("It is not GeoJSON with shapes in pixel coordinates.") from None


def _iter_features(content: Any) -> Iterator[dict[str, Any]]:
    """Yield the features in `content` that have a geometry, each before its children."""
    if isinstance(content, list):
        for item in content:
            yield from _iter_features(item)
    elif "features" in content or "root" in content:
        yield from _iter_features(content.get("features", content.get("root")))
    elif "geometry" in content:
        properties = content.get("properties") or {}
        if content["geometry"] and properties.get("objectType") != "root":
            yield {**content, "properties": properties}
        yield from _iter_features(properties.get("childObjects", []))
    else:
        yield {"geometry": content, "properties": {}}


def _parse_feature(
    feature: dict[str, Any], number: int, image_shape: Sequence[int], plane_index: PlaneIndex | None
) -> Shape:
    geometry = feature["geometry"]
    parts = list(_iter_parts(feature.get("nucleusGeometry") or geometry))
    part_types = {part_type for part_type, _ in parts}
    position = None
    if plane_index:
        plane = geometry.get("plane") or {}  # QuPath omits the first plane
        position = PlanePosition(
            (int(plane.get("z", 0)), int(plane.get("t", 0))), (plane_index.z, plane_index.t)
        )
    class_name = _get_class_name(feature)
    is_points = part_types == {"Point"}
    return Shape(
        kind=_get_kind(feature),
        class_name=class_name,
        region_name=str(feature["properties"].get("name") or class_name or f"Annotation {number}"),
        rasterize=partial(_rasterize_parts, parts, image_shape),
        has_area="Polygon" in part_types,
        points=_parse_vertices([point for _, point in parts]) if is_points else None,
        position=position,
    )


def _iter_parts(geometry: Any) -> Iterator[tuple[str, Any]]:
    """Yield the type and the coordinates of each point, line and polygon in `geometry`."""
    geometry_type = geometry["type"]
    if geometry_type == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _iter_parts(member)
        return
    part_type = geometry_type.removeprefix("Multi")
    if part_type not in ("Point", "LineString", "Polygon"):
        raise ValueError(geometry_type)
    coordinates = geometry["coordinates"]
    for part in [coordinates] if part_type == geometry_type else coordinates:
        if part:
            yield part_type, part


def _rasterize_parts(parts: list[tuple[str, Any]], image_shape: Sequence[int]) -> PixelRuns:
    runs = []
    with _translate_errors():
        for part_type, coordinates in parts:
            if part_type == "Polygon":
                rings = [_parse_vertices(ring) for ring in coordinates if ring]
                runs.append(PixelRuns.from_rings(rings, image_shape))
            elif part_type == "LineString":
                vertices = _parse_vertices([coordinates[0], *coordinates])
                runs.append(rasterize_line(vertices, 1, image_shape))
            else:
                points = _parse_vertices([coordinates])
                runs.append(PixelRuns.from_points(points).clip(image_shape))
    return runs[0] if len(runs) == 1 else PixelRuns.from_union(runs)


def _parse_vertices(coordinates: Any) -> Array:
    vertices = np.array(coordinates, float)[:, [0, 1]]
    if not np.isfinite(vertices).all():
        raise ValueError("a coordinate is not finite")
    return vertices


def _get_class_name(feature: dict[str, Any]) -> str:
    name = feature["properties"].get("classification") or ""
    if isinstance(name, dict):
        name = name.get("name") or name.get("names") or ""
    return (": ".join(name) if isinstance(name, list) else str(name)).strip()


def _get_kind(feature: dict[str, Any]) -> ShapeKind:
    properties = feature["properties"]
    object_type = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    kind = _KINDS.get(object_type or "", ShapeKind.ROI)
    if kind == ShapeKind.CORE and properties.get("isMissing"):
        return ShapeKind.MISSING_CORE
    return kind
