"""The specimen series of a TIFF file, and their metadata in the dialects of TIFF."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import RESUNIT

from pyfijimorph.core.image import Spacing
from pyfijimorph.io.images.ome import OmeMetadata, SeriesMetadata
from pyfijimorph.io.images.series import is_auxiliary_name
from pyfijimorph.io.images.units import compute_spacing, convert_to_seconds

_RESOLUTION_UNITS = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm", 4: "mm", 5: "µm"}
_MAX_THUMBNAIL_SIZE = 512
_MIN_THUMBNAIL_REDUCTION = 4


def list_specimen_series(
    tiff: Any, path: Path, ome: OmeMetadata | None
) -> list[tuple[Any, SeriesMetadata]]:
    """List the series, except slide labels, overviews, thumbnails and those in other files."""
    if tiff.is_scn:
        return _list_leica_scans(tiff)
    all_series = tiff.series
    if tiff.is_svs or tiff.is_ndpi or tiff.is_qpi or tiff.is_philips:
        all_series = all_series[:1]
    elif tiff.is_ome and len(all_series) > 1:
        all_series = [
            series
            for series in all_series
            if any(page and page.parent.filehandle.name == path.name for page in series.pages)
        ]
    described = []
    for index, series in enumerate(all_series):
        has_ome_image = ome and index < len(ome.images)
        metadata = ome.images[index] if ome and has_ome_image else _read_metadata(tiff, series)
        spacing = metadata.spacing or _read_spacing(tiff, series.keyframe)
        described.append((series, metadata._replace(spacing=spacing)))
    max_size = max(map(_get_longest_side, all_series))
    specimens = [
        (series, metadata)
        for series, metadata in described
        if not series.keyframe.is_reduced
        and not is_auxiliary_name(metadata.name)
        and not _is_unmarked_thumbnail(series, max_size)
    ]
    return specimens or described


def _get_longest_side(series: Any) -> int:
    return max(series.keyframe.imagewidth, series.keyframe.imagelength)


def _is_unmarked_thumbnail(series: Any, max_size: int) -> bool:
    """Return whether `series` is a small extra page in a file that doesn't declare its series."""
    limit = min(_MAX_THUMBNAIL_SIZE, max_size / _MIN_THUMBNAIL_REDUCTION)
    return series.kind == "generic" and _get_longest_side(series) <= limit


def _list_leica_scans(tiff: Any) -> list[tuple[Any, SeriesMetadata]]:
    """List the images of a Leica SCN file, except the overview, whose view is the whole slide."""
    collection = ElementTree.fromstring(tiff.pages.first.description).findall("{*}collection")[0]
    scans = []
    for series, image in zip(tiff.series, collection.iterfind("{*}image"), strict=True):
        view = image.findall("{*}view")[0]
        if any(view.get(size) != collection.get(size) for size in ("sizeX", "sizeY")):
            page = series.keyframe
            x = float(view.attrib["sizeX"]) / page.imagewidth
            y = float(view.attrib["sizeY"]) / page.imagelength
            names = [channel.get("name") for channel in image.iterfind(".//{*}channel")]
            spacing = compute_spacing((x, y), ("nm", "nm"))
            scans.append((series, SeriesMetadata(image.get("name", ""), spacing, names)))
    return scans


def _read_metadata(tiff: Any, series: Any) -> SeriesMetadata:
    """Read the channel names and times of a series that has no OME-XML."""
    imagej = tiff.imagej_metadata or {}
    interval = imagej.get("finterval", 0)
    frame_count = imagej.get("frames", 1) if isinstance(interval, int | float) and interval else 0
    times = [interval * index for index in range(frame_count)]
    names: list[str | None] = [*_read_imagej_labels(imagej)]
    if tiff.is_qpi:
        descriptions = [ElementTree.fromstring(page.aspage().description) for page in series.pages]
        names = [item.findtext("Biomarker") or item.findtext("Name") for item in descriptions]
    return SeriesMetadata(
        name=series.name,
        channel_names=names,
        times=convert_to_seconds(times, str(imagej.get("tunit", "s"))),
    )


def _read_imagej_labels(metadata: dict[str, Any]) -> list[str]:
    """Return ImageJ's slice labels as channel names, if every plane repeats the same ones."""
    labels = metadata.get("Labels")
    count = metadata.get("channels", 1)
    if count == 1 or not isinstance(labels, list):
        return []
    labels = [label.partition("\n")[0] for label in labels]
    # Bio-Formats labels a slice by its position, and Merge Channels by its source file.
    is_generated = any(re.search(r"^c:\d+|\.[a-z]\w{2,3}$", label) for label in labels[:count])
    is_periodic = labels == labels[:count] * (len(labels) // count)
    return labels[:count] if is_periodic and not is_generated else []


def _read_spacing(tiff: Any, page: Any) -> Spacing | None:
    """Return the spacing from the Aperio description, ImageJ's metadata or the resolution tags."""
    if tiff.is_svs:
        fields = dict(part.split(" = ", 1) for part in page.description.split("|") if " = " in part)
        if "MPP" in fields:
            return compute_spacing((float(fields["MPP"].replace(",", ".")), None), ("µm", "µm"))
    x, y = (1 / resolution if resolution else None for resolution in page.resolution)
    metadata = tiff.imagej_metadata or {}
    if unit := str(metadata.get("unit", "")):
        units = unit, str(metadata.get("yunit", unit))
        # ImageJ converts any dpi to inches, and keeps that unit when an image is resized.
        return compute_spacing((x, y), units, is_resolution_tag=unit.startswith("inch"))
    unit = _RESOLUTION_UNITS.get(page.resolutionunit, "")
    return compute_spacing((x, y), (unit, unit), is_resolution_tag=True)
