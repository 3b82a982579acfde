"""Shape files: reading ROIs, overlays and GeoJSON, and writing ROIs."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.bridge.rois import Roi, decode_rois, encode_rois
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.overlaps import OccludedObjects
from pyfijimorph.core.pixel_runs import PixelRuns, Region
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, read_bytes
from pyfijimorph.io.geojson import read_geojson
from pyfijimorph.io.masks import read_overlay
from pyfijimorph.io.shapes import (
    ROI_SUFFIXES,
    SHAPE_SUFFIXES,
    PlanePosition,
    Shape,
    ShapeKind,
    select_objects,
)

DEFAULT_PLANE_INDEX = PlaneIndex()
_MAX_NUMBERED_CLASSES = 4
_ROI_MAGIC = b"Iout"
# The ROI Manager names a ROI in a stack by its slice, y and x.
_SLICE_NAME_REGEX = re.compile(r"(\d{4,6})-\d{4,6}-\d{4,6}(-\d+)?")


def has_shapes(path: Path) -> bool:
    """Return whether `path` is ROIs, GeoJSON or a TIFF with ROIs, rather than a mask."""
    return path.suffix.lower() in SHAPE_SUFFIXES or bool(_read_rois(path, (1, 1), None))


def read_shapes(
    path: Path,
    image_shape: Sequence[int] = (100_000, 100_000),
    plane_index: PlaneIndex = DEFAULT_PLANE_INDEX,
    *,
    require_plane: bool = False,
) -> list[Shape]:
    """Read the shapes in `path` that are on the plane `plane_index`.

    Args:
        path: An ImageJ ROI, a zip of ROIs, a TIFF with an ImageJ overlay, or GeoJSON.
        image_shape: The (height, width) to which the shapes are clipped.
        plane_index: The plane of the annotated image.
        require_plane: Whether to reject a file whose shapes are all on other planes of a stack.

    Returns:
        The shapes, in file order.

    Raises:
        InputError: The file is invalid, or its shapes all lie outside the image; or they are all
            on other planes, and `require_plane` is set or the image has one plane.
    """
    if not has_shapes(path):
        raise InputError(f"{path.name} is neither ImageJ ROIs nor GeoJSON.")
    if path.suffix.lower() in SHAPE_SUFFIXES - ROI_SUFFIXES:
        shapes = read_geojson(path, image_shape, plane_index)
    else:
        rois = _read_rois(path, image_shape, image_shape)
        shapes = list(_convert_rois(rois, image_shape, plane_index))
    if shapes and not any(shape.pixels.area for shape in shapes):
        raise InputError("Its shapes all lie outside the image; are they in slide coordinates?")
    planes = {shape.position.shape_plane for shape in shapes if shape.position}
    is_single_plane = plane_index.plane_count == 1
    if is_single_plane and len(planes) == 1:  # a slice that was saved alone, or a projection
        return shapes
    selected = [shape for shape in shapes if _is_on_plane(shape.position, plane_index)]
    if shapes and not selected and is_single_plane:
        raise InputError(f"Its shapes are on {len(planes)} planes; choose one with --plane.")
    if shapes and not selected and require_plane:
        raise InputError("Its shapes are all on other planes; choose theirs with --plane.")
    return selected


def read_points(
    path: Path, image_shape: Sequence[int], plane_index: PlaneIndex = DEFAULT_PLANE_INDEX
) -> pd.DataFrame:
    """Read the points, and the centroids of the classified objects, in the shape file `path`.

    Returns:
        The columns `x`, `y` and `class`. The centre of the first pixel is (0.5, 0.5). A point
        without a class has "". In a file with points, only detections add their centroids.

    Raises:
        InputError: See `read_shapes`.
    """
    shapes = read_shapes(path, image_shape, plane_index)
    rows = [
        (x, y, shape.class_name)
        for shape in shapes
        if shape.points is not None and not shape.is_ignored
        for x, y in shape.points.tolist()
    ]
    centroid_rows = [
        (*shape.pixels.compute_centroid(), shape.class_name)
        for shape in select_objects(shapes)
        if shape.has_area and shape.class_name and (not rows or shape.kind == ShapeKind.DETECTION)
    ]
    return pd.DataFrame(rows + centroid_rows, columns=["x", "y", "class"])


def encode_roi_zip(
    labels: Array,
    occluded: OccludedObjects | None = None,
    plane_index: PlaneIndex = DEFAULT_PLANE_INDEX,
) -> bytes:
    """Encode the (H, W) integer `labels` as a ROI Manager zip, with one ROI named by each label.

    Args:
        labels: The objects.
        occluded: The complete masks of the objects that others partly cover.
        plane_index: The plane to which the ROIs belong.
    """
    objects = [
        (str(label), (occluded or {}).get(label) or Region(box, labels[box] == label))
        for label, box in enumerate(scipy.ndimage.find_objects(labels), 1)
        if box
    ]
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for (name, _), content in zip(objects, encode_rois(objects, plane_index), strict=True):
            archive.writestr(zipfile.ZipInfo(f"{name}.roi"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def strip_duplicate_suffix(name: str) -> str:
    """Return "Tumor" for "Tumor-1", which is how the ROI Manager renames a second "Tumor"."""
    return name if re.fullmatch(r"[-\d]+", name) else re.sub(r"(-\d+)+$", "", name)


def _read_rois(
    path: Path, image_shape: Sequence[int], overlay_shape: Sequence[int] | None
) -> list[Roi]:
    """Decode the ROIs in `path` on all planes. A TIFF must have `overlay_shape`, if given."""
    suffix = path.suffix.lower()
    if suffix == ".roi":
        files = [(path.stem, read_bytes(path))]
    elif suffix == ".zip":
        files = _read_roi_zip(path)
    else:
        files = [("", content) for content in read_overlay(path, overlay_shape)]
    if not all(content.startswith(_ROI_MAGIC) for _, content in files):
        raise InputError("It contains a damaged ImageJ ROI.")
    return decode_rois(files, tuple(image_shape[:2])) if files else []


def _convert_rois(
    rois: list[Roi], image_shape: Sequence[int], plane_index: PlaneIndex
) -> Iterator[Shape]:
    """Yield a shape for each of `rois`, and for each counter and slice of a point selection."""
    names = [roi.name for roi in rois]
    keys = set(map(normalize_name, names))
    class_names = _infer_class_names(names)
    for number, (roi, class_name) in enumerate(zip(rois, class_names, strict=True), 1):
        stem = strip_duplicate_suffix(roi.name)
        region_name = stem if normalize_name(stem) in keys else roi.name
        shape = Shape(
            kind=ShapeKind.ROI,
            class_name=class_name,
            region_name=region_name or f"Annotation {number}",
            rasterize=partial(roi.pixels.clip, image_shape),
            has_area=roi.has_area,
            position=_get_position(roi, plane_index),
        )
        if roi.points is None:
            yield shape
            continue
        has_counters = roi.points[:, 2].any()
        for counter, stack_position in np.unique(roi.points[:, 2:], axis=0).astype(int).tolist():
            points = roi.points[(roi.points[:, 2:] == [counter, stack_position]).all(axis=1), :2]
            yield replace(
                shape,
                class_name=f"counter {counter}" if has_counters else class_name,
                rasterize=partial(PixelRuns.from_points(points).clip, image_shape),
                points=points,
                position=_convert_stack_position(stack_position, plane_index) or shape.position,
            )


def _is_on_plane(position: PlanePosition | None, plane_index: PlaneIndex) -> bool:
    if position is None:
        return True
    shape_plane, image_plane = position
    if (
        plane_index.is_projection
        and isinstance(shape_plane, tuple)
        and isinstance(image_plane, tuple)
    ):
        return bool(shape_plane[1] == image_plane[1])  # they are (z, t)
    return shape_plane == image_plane


def _get_position(roi: Roi, plane_index: PlaneIndex) -> PlanePosition | None:
    if roi.z or roi.t:  # hyperstack coordinates: one-based, and 0 matches every plane
        image_plane = (roi.z and plane_index.z + 1, roi.t and plane_index.t + 1)
        return PlanePosition((roi.z, roi.t), image_plane)
    name_match = _SLICE_NAME_REGEX.fullmatch(roi.name)
    named_position = int(name_match[1]) if name_match else 0
    return _convert_stack_position(roi.position or named_position, plane_index)


def _convert_stack_position(position: int, plane_index: PlaneIndex) -> PlanePosition | None:
    """Convert a one-based `position` in a plain stack, where each channel counts as a slice."""
    if position < 1:
        return None
    return PlanePosition((position - 1) // plane_index.channel_count, plane_index.stack_index)


def _read_roi_zip(path: Path) -> list[tuple[str, bytes]]:
    """Return the stem and the content of each visible `.roi` member of the zip file `path`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if re.search(r"(^|/)[^./][^/]*\.roi$", member.filename)
            ]
            if archive.namelist() and not members:
                raise zipfile.BadZipFile
            return [(Path(member.filename).stem, archive.read(member)) for member in members]
    except CORRUPT_FILE_ERRORS:
        raise InputError("It is not a zip of ImageJ ROIs.") from None


def _infer_class_names(roi_names: list[str]) -> list[str]:
    """Strip serial numbers from `roi_names`.

    The ROI Manager names a ROI "0123-0456", and a second "nucleus" "nucleus-1". Users number ROIs
    too: "class 1" and "class 2" are two classes, but "cell 1" to "cell 40" are all "cell".
    """
    names = [re.sub(r"^[-\d]+$|(?<!class)(-\d+)+$", "", name, flags=re.I) for name in roi_names]
    stems = [re.sub(r"[-_\s]*\d+$", "", name) for name in names]
    names_by_stem = defaultdict(set)
    for name, stem in zip(names, stems, strict=True):
        names_by_stem[stem.casefold()].add(name)

    def has_serial_numbers(stem: str) -> bool:
        if stem in ("background", "bg"):
            return True
        return len(names_by_stem[stem]) > _MAX_NUMBERED_CLASSES and stem != "class"

    return [
        stem if has_serial_numbers(stem.casefold()) else name
        for name, stem in zip(names, stems, strict=True)
    ]
