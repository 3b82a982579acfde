"""Reader for Zeiss CZI, based on pylibCZIrw. Each scene is a series, with its tiles stitched."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.planes import Plane, get_window_bounds
from pyfijimorph.io.images.series import Coordinates, Series
from pyfijimorph.io.images.units import compute_spacing

# Blocks, views, illuminations, rotations and phases are separate acquisitions, like positions.
_AXIS_BY_DIMENSION = {**dict.fromkeys("BVIRH", "R"), "T": "T", "Z": "Z"}
_DTYPE_BY_PIXEL_TYPE = {
    **dict.fromkeys(("Gray8", "Bgr24"), "u1"),
    **dict.fromkeys(("Gray16", "Bgr48"), "u2"),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), "f4"),
}
_MIN_LEVEL_SIZE = 512
_ATTACHMENT_DIRECTORY_POINTER = 104  # offset in the file header
_SEGMENT_HEADER_SIZE = 32
_ATTACHMENT_HEADER_SIZE = _SEGMENT_HEADER_SIZE + 256
_ATTACHMENT_ENTRY = struct.Struct("<12xq28x80s")  # the segment's offset, and the name


@contextmanager
def open_czi(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    with czi.open_czi(str(path)) as document:
        metadata = ElementTree.fromstring(document.raw_metadata or "<ImageDocument/>")
        bounds = document.total_bounding_box_no_pyramid
        dimensions = {name: bounds[name] for name in _AXIS_BY_DIMENSION if name in bounds}
        rectangles: dict[Any, Any] = document.scenes_bounding_rectangle_no_pyramid or {
            None: document.total_bounding_rectangle_no_pyramid
        }
        names = {
            int(scene.get("Index", -1)): _get_scene_name(scene)
            for scene in metadata.iterfind("Metadata/Information/Image/Dimensions/S/Scenes/Scene")
        }
        yield [
            Series(
                partial(_create_plane, document, metadata, dimensions, scene, rectangle),
                axes="".join(_AXIS_BY_DIMENSION[name] for name in dimensions),
                shape=tuple(stop - start for start, stop in dimensions.values()),
                name=names.get(scene, ""),
                read_times=partial(_read_times, path, metadata, bounds["T"][1]),
            )
            for scene, rectangle in sorted(rectangles.items())
        ]


def _get_scene_name(scene: ElementTree.Element) -> str:
    """Return the scene's well, if it has one, and its name."""
    names = [element.get("Name") for element in (*scene.iterfind("Shape"), scene)]
    return "-".join(dict.fromkeys(filter(None, names)))


def _create_plane(
    document: Any,
    metadata: ElementTree.Element,
    dimensions: dict[str, tuple[int, int]],
    scene: int | None,
    rectangle: Any,
    coordinates: Coordinates,
) -> Plane:
    pixel_types = document.pixel_types
    is_rgb = any(pixel_type.startswith("Bgr") for pixel_type in pixel_types.values())
    position = {
        name: start + index
        for (name, (start, _)), index in zip(dimensions.items(), coordinates, strict=True)
    }
    level_count = max(int(math.log2(min(rectangle.w, rectangle.h) / _MIN_LEVEL_SIZE)), 0) + 1
    if level_count > 1 and not _has_pyramid(document):
        level_count = 1
    shapes = [(rectangle.h >> level, rectangle.w >> level) for level in range(level_count)]

    def decode_window(level: int, window: Window | None) -> Array:
        left, top, width, height = (
            bound << level for bound in get_window_bounds(window, shapes[level])
        )
        channels = []
        for channel, pixel_type in pixel_types.items():
            pixels = document.read(
                roi=(rectangle.x + left, rectangle.y + top, width, height),
                plane={**position, "C": channel},
                scene=scene,
                zoom=0.5**level,
                # Gaps between tiles get the background of bright-field or of fluorescence.
                background_pixel=(float(pixel_type.startswith("Bgr")),) * 3,
            )[..., ::-1]
            channels.append(np.broadcast_to(pixels, (*pixels.shape[:2], 3 if is_rgb else 1)))
        return np.dstack(channels)

    x, y = (
        float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
        for axis in "XY"
    )
    channels = metadata.iterfind("Metadata/Information/Image/Dimensions/Channels/Channel")
    names = [channel.get("Name") for channel in channels]
    bit_count = metadata.findtext("Metadata/Information/Image/ComponentBitCount")
    return Plane(
        level_shapes=shapes,
        sample_count=len(pixel_types) * (3 if is_rgb else 1),
        dtype=np.result_type(*(_DTYPE_BY_PIXEL_TYPE[name] for name in pixel_types.values())),
        decode=decode_window,
        spacing=compute_spacing((x, y), ("m", "m")),
        index=PlaneIndex(channel_count=len(pixel_types)),
        is_rgb=is_rgb,
        channel_names=normalize_channel_names(names, len(pixel_types)),
        significant_bits=int(bit_count or 0) or None,
    )


def _has_pyramid(document: Any) -> bool:
    is_downsampled = False

    def visit_subblock(_index: int, subblock: Any) -> bool:
        nonlocal is_downsampled
        is_downsampled = subblock.physicalSize.w < subblock.logicalRect.w
        return not is_downsampled  # whether to continue

    if hasattr(document, "enumerate_subblocks"):  # not in version 5, the last for Intel Macs
        document.enumerate_subblocks(visit_subblock)
    return is_downsampled


def _read_times(path: Path, metadata: ElementTree.Element, count: int) -> list[float]:
    """Read the times from whichever of the three places the file has them in."""
    positions = "Metadata/Information/Image/Dimensions/T/Positions"
    if offsets := metadata.findtext(f"{positions}/List/Offsets"):
        return list(map(float, offsets.split()))
    if increment := float(metadata.findtext(f"{positions}/Interval/Increment") or 0):
        return [increment * index for index in range(count)]
    return _read_time_stamps(path)


def _read_time_stamps(path: Path) -> list[float]:
    """Read the TimeStamps attachment. pylibCZIrw has no access to attachments."""
    with path.open("rb") as file:
        file.seek(_ATTACHMENT_DIRECTORY_POINTER)
        (directory_offset,) = struct.unpack("<q", file.read(8))
        if not directory_offset:
            return []
        file.seek(directory_offset + _SEGMENT_HEADER_SIZE)
        (entry_count,) = struct.unpack("<i252x", file.read(256))
        entries = file.read(entry_count * _ATTACHMENT_ENTRY.size)
        for offset, name in _ATTACHMENT_ENTRY.iter_unpack(entries):
            if name.startswith(b"TimeStamps\0"):
                file.seek(offset + _ATTACHMENT_HEADER_SIZE)
                (time_count,) = struct.unpack("<4xi", file.read(8))
                return np.frombuffer(file.read(8 * time_count), "<f8").tolist()
    return []
