"""OME-XML metadata of an OME-TIFF: its images, and the files that contain their planes."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import tifffile

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Spacing
from pyfijimorph.io.images.units import compute_spacing, convert_to_seconds


class SeriesMetadata(NamedTuple):
    """The metadata of one series of a TIFF file. See `Series` and `Plane`."""

    name: str = ""
    spacing: Spacing | None = None
    channel_names: Sequence[str | None] = ()
    times: Sequence[float] = ()
    significant_bits: int | None = None


class OmeMetadata(NamedTuple):
    """The OME-XML that applies to one TIFF file.

    Attributes:
        xml: The document, which may come from a companion file.
        images: The metadata of each image that has planes in this file.
        sidecar_files: The other files that those images need.
    """

    xml: str
    images: list[SeriesMetadata]
    sidecar_files: list[Path]


def read_ome_metadata(path: Path, tiff: tifffile.TiffFile) -> OmeMetadata | None:
    """Parse the OME-XML of `tiff`, opened from `path`. Return None if it is not an OME-TIFF.

    Raises:
        InputError: The metadata is in another file, which is missing.
    """
    if not tiff.is_ome:
        return None
    xml = tiff.ome_metadata or ""
    root = ElementTree.fromstring(xml)
    file_uuid = root.get("UUID")
    sidecar_files = []
    images = []
    if (reference := root.find("{*}BinaryOnly")) is not None:
        metadata_path = path.with_name(Path(reference.get("MetadataFile", "")).name)
        require_sidecar_file(metadata_path)
        if metadata_path.suffix.lower() == ".ome":
            xml = metadata_path.read_text("utf-8")
            sidecar_files.append(metadata_path)
        else:
            xml = str(tifffile.tiffcomment(metadata_path))
        root = ElementTree.fromstring(xml)
    for image in root.iterfind("{*}Image[{*}Pixels]"):
        pixels = image.findall("{*}Pixels")[0]
        data_files = {
            _resolve_data_file(path, file_uuid, tiff_data.find("{*}UUID"))
            for tiff_data in pixels.iterfind("{*}TiffData")
        }
        if path in data_files:
            sidecar_files += sorted(data_files - {path, *sidecar_files})
            images.append(_read_image(image, pixels))
    return OmeMetadata(xml, images, sidecar_files)


def require_sidecar_file(path: Path) -> None:
    """Raise `InputError` if the sidecar file `path` does not exist."""
    if not path.is_file():
        raise InputError(
            f"Part of the image is in {path.name}, which is missing; put it in the same directory."
        )


def _resolve_data_file(path: Path, file_uuid: str | None, uuid: ElementTree.Element | None) -> Path:
    """Return the file that `uuid` refers to. Matching `file_uuid` handles a renamed `path`."""
    if uuid is None or uuid.text == file_uuid or not uuid.get("FileName"):
        return path
    return path.parent / uuid.attrib["FileName"]


def _read_image(image: ElementTree.Element, pixels: ElementTree.Element) -> SeriesMetadata:
    return SeriesMetadata(
        name=image.get("Name", ""),
        spacing=_read_spacing(pixels),
        channel_names=[channel.get("Name") for channel in pixels.iterfind("{*}Channel")],
        times=_read_times(pixels),
        significant_bits=int(pixels.get("SignificantBits") or 0) or None,
    )


def _read_times(pixels: ElementTree.Element) -> list[float]:
    """Return the time of each time point's first plane, or else multiples of the increment."""
    count = int(pixels.get("SizeT", 1))
    times: dict[int, list[float]] = {}
    with suppress(ValueError):  # a malformed time doesn't make the pixels unreadable
        for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
            time = convert_to_seconds([float(plane.attrib["DeltaT"])], plane.get("DeltaTUnit", "s"))
            times.setdefault(int(plane.get("TheT", 0)), []).extend(time)
        if all(times.get(index) for index in range(count)):
            return [min(times[index]) for index in range(count)]
        if increment := float(pixels.get("TimeIncrement", 0)):
            unit = pixels.get("TimeIncrementUnit", "s")
            return convert_to_seconds((increment * index for index in range(count)), unit)
    return []


def _read_spacing(pixels: ElementTree.Element) -> Spacing | None:
    x, y = (float(pixels.get(f"PhysicalSize{axis}", "0").replace(",", ".")) for axis in "XY")
    x_unit, y_unit = (pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY")
    return compute_spacing((x, y), (x_unit, y_unit))
