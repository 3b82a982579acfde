"""Export of objects as a label image or GeoJSON. Outlines follow pixel edges exactly."""

import io
import json
import math

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.overlaps import OccludedObjects, iter_layers

OBJECT_CLASS = "object_class"  # the column of the object table with each object's class
CELL_TYPE = "cell_type"  # the column that keeps that class once the objects are graded
EXPORT_SUFFIXES = {"rois": ".zip", "geojson": ".geojson"}
COLLECTION_START = b'{"type":"FeatureCollection","features":['
COLLECTION_END = b"]}"


def encode_label_tiff(labels: Array, pixel_size: float | None) -> bytes:
    """Encode (H, W) integer `labels` as an ImageJ TIFF calibrated to `pixel_size` µm.

    The file is uint16, or float32 if a label exceeds that range.
    """
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        labels.astype(np.uint16 if labels.max() < 2**16 else np.float32),
        imagej=True,
        compression="zlib",
        compressionargs={"level": 1},
        resolution=(1 / pixel_size, 1 / pixel_size) if pixel_size else None,
        metadata={"unit": "um"} if pixel_size else {},
    )
    return buffer.getvalue()


def encode_geojson(
    labels: Array,
    objects: pd.DataFrame | None = None,
    colours: Array | None = None,
    occluded: OccludedObjects | None = None,
    plane_index: PlaneIndex | None = None,
) -> bytes:
    """Encode `labels` as a complete feature collection. See `encode_geojson_features`."""
    objects = pd.DataFrame(index=range(labels.max())) if objects is None else objects
    layers = [
        encode_geojson_features(layer, objects, colours, plane_index=plane_index)
        for layer in iter_layers(labels, occluded or {})
    ]
    return COLLECTION_START + b",\n".join(filter(None, layers)) + COLLECTION_END


def encode_geojson_features(
    labels: Array,
    objects: pd.DataFrame,
    colours: Array | None,
    origin: tuple[int, int] = (0, 0),
    scale: float = 1,
    *,
    include_names: bool = True,
    plane_index: PlaneIndex | None = None,
) -> bytes:
    """Encode each object in `labels` as a QuPath detection.

    Args:
        labels: (H, W) integer label image.
        objects: A row for each label. Its finite numeric values become measurements.
        colours: (objects, 3) colours, written with the class in `OBJECT_CLASS`; or None.
        origin: The (x, y) offset that is added to the coordinates.
        scale: The factor that is applied after `origin`.
        include_names: Whether each feature is named by its label.
        plane_index: The plane to which the objects belong. By default, the first.

    Returns:
        Comma-separated GeoJSON features, to go between `COLLECTION_START` and `COLLECTION_END`.
    """
    import shapely

    label_values, polygons = trace_polygons(labels)
    polygons = shapely.transform(polygons, lambda xy: ((xy + origin) * scale).round(2))
    measurements = objects.select_dtypes("number").reset_index(drop=True).to_dict("index")
    classes = objects[OBJECT_CLASS].tolist() if OBJECT_CLASS in objects else [None] * len(objects)
    if CELL_TYPE in objects:
        classes = list(map(_join_classes, objects[CELL_TYPE], classes))
    plane_member = ""
    if plane_index and (plane_index.z or plane_index.t):  # QuPath omits the first plane
        plane_member = f',"plane":{{"c":-1,"z":{plane_index.z},"t":{plane_index.t}}}'
    features = []
    for label, geometry in zip(label_values.tolist(), shapely.to_geojson(polygons), strict=True):
        row = label - 1
        properties: dict[str, object] = {"objectType": "detection"}
        if include_names:
            properties["name"] = str(label)
        if colours is not None and isinstance(class_name := classes[row], str):
            parts = class_name.split(": ")  # a derived class in QuPath
            names = {"names": parts} if len(parts) > 1 else {"name": class_name}
            properties["classification"] = {**names, "color": colours[row].tolist()}
        properties["measurements"] = {
            name: value for name, value in measurements[row].items() if math.isfinite(value)
        }
        features.append(
            f'{{"type":"Feature","geometry":{geometry[:-1]}{plane_member}}},'
            f'"properties":{json.dumps(properties)}}}'
        )
    return ",\n".join(features).encode()


def _join_classes(cell_type: object, class_name: object) -> object:
    """Return "TYPE: CLASS", or the one that has all the information. A missing one is NaN."""
    if not isinstance(cell_type, str):
        return class_name
    if not isinstance(class_name, str):
        return cell_type
    if class_name.casefold() == cell_type.casefold() or class_name.startswith(f"{cell_type}: "):
        return class_name
    if cell_type.casefold().endswith(class_name.casefold()):
        return cell_type
    return f"{cell_type}: {class_name}"


def trace_polygons(labels: Array) -> tuple[Array, Array]:
    """Trace the objects in the (H, W) integer `labels` along their pixel edges.

    Returns:
        The (n,) sorted labels, and an (n,) object array of Shapely polygons or multipolygons.
    """
    import shapely

    corner_labels, y, x = _find_corners(labels)
    label_values, corner_objects = np.unique(corner_labels, return_inverse=True)
    # Along each row and each column, consecutive pairs of an object's corners form its edges.
    by_row = np.lexsort((x, y, corner_objects))
    by_column = np.lexsort((y, x, corner_objects))
    endpoints = np.hstack([by_row.reshape(-1, 2), by_column.reshape(-1, 2)]).reshape(-1, 2)
    edges = shapely.linestrings(np.c_[x, y][endpoints])
    outlines = shapely.multilinestrings(edges, indices=corner_objects[endpoints[:, 0]])
    faces, face_objects = shapely.get_parts(
        shapely.polygonize(outlines[:, None]), return_index=True
    )
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    is_filled = labels[y, x] == label_values[face_objects]  # the other faces are holes
    polygons = shapely.multipolygons(
        shapely.orient_polygons(faces[is_filled]), indices=face_objects[is_filled]
    )
    is_single = shapely.get_num_geometries(polygons) == 1
    return label_values, np.where(is_single, shapely.get_geometry(polygons, 0), polygons)


def _find_corners(labels: Array) -> Array:
    """Return the (3, n) label, y and x of the outline corners. A diagonal contact gives two."""
    padded = np.pad(labels, 1)
    equal_in_row = padded[:, 1:] == padded[:, :-1]
    equal_in_column = padded[1:] == padded[:-1]
    is_straight = (equal_in_row[1:] & equal_in_row[:-1]) | (
        equal_in_column[:, 1:] & equal_in_column[:, :-1]
    )
    y, x = np.nonzero(~is_straight)
    corners = []
    for dy, dx in np.ndindex(2, 2):  # the four pixels around each vertex
        label = padded[y + dy, x + dx]
        horizontal, vertical, diagonal = (
            padded[y + (dy ^ flip_y), x + (dx ^ flip_x)] == label
            for flip_y, flip_x in ((0, 1), (1, 0), (1, 1))
        )
        is_corner = (label > 0) & (horizontal == vertical) & ~(horizontal & diagonal)
        corners.append(np.array([label, y, x])[:, is_corner])
    return np.hstack(corners)
