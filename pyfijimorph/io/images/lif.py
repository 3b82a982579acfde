"""Reader for Leica LIF and LOF, based on liffile. The tiles of a tile scan are positions."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.image import PlaneIndex, Spacing, normalize_channel_names
from pyfijimorph.io.images.planes import Plane, crop_to_window
from pyfijimorph.io.images.series import Coordinates, Series, is_auxiliary_name
from pyfijimorph.io.images.units import compute_spacing

_WAVELENGTH_DIMENSIONS = ("λ", "Λ")  # emission and excitation
_SPATIAL_DIMENSIONS = ("X", "Y", "Z")


@contextmanager
def open_lif(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    with liffile.LifFile(path) as file:
        yield [
            _create_series(image)
            for image in file.images
            # A FLIM element contains photon records; the images computed from it are listed too.
            if not image.is_flim
            and image.ndim > 1
            and not any(map(is_auxiliary_name, image.path.split("/")))
        ]


def _create_series(image: Any) -> Series:
    frame_dimensions = [name for name in image.frames.frame_sizes if name != "S"]
    outer = [name for name in image.sizes if name not in image.frames.frame_sizes]
    channel_dimensions = [
        name for name in outer if name in _WAVELENGTH_DIMENSIONS or name.startswith("C")
    ]
    axes = {
        name: "Z" if name in _SPATIAL_DIMENSIONS else "T" if name == "T" else "R"
        for name in outer
        if name not in channel_dimensions
    }
    stack_dimensions = sorted(axes, key=lambda name: "RTZ".index(axes[name]))
    return Series(
        partial(_create_plane, image, frame_dimensions, channel_dimensions, stack_dimensions),
        axes="".join(axes[name] for name in stack_dimensions),
        shape=tuple(image.sizes[name] for name in stack_dimensions),
        name=image.path,
        read_times=lambda: list(image.coords.get("T", ())),
    )


def _create_plane(
    image: Any,
    frame_dimensions: list[str],
    channel_dimensions: list[str],
    stack_dimensions: list[str],
    coordinates: Coordinates,
) -> Plane:
    position = dict(zip(stack_dimensions, coordinates, strict=True))
    channels = [
        dict(zip(channel_dimensions, indices, strict=True))
        for indices in itertools.product(*(range(image.sizes[name]) for name in channel_dimensions))
    ]

    def decode_window(_level: int, window: Window | None) -> Array:
        frames = (image.frame(**position, **channel) for channel in channels)
        return np.dstack([crop_to_window(frame, window) for frame in frames])

    height, width = (image.sizes[name] for name in frame_dimensions)
    descriptions = image.xml_element.findall("Data/Image/ImageDescription/Channels/*")
    names = _read_channel_names(image, channel_dimensions)
    return Plane(
        level_shapes=[(height, width)],
        sample_count=len(channels) * image.sizes.get("S", 1),
        dtype=np.dtype(image.dtype),
        decode=decode_window,
        spacing=_read_spacing(image, frame_dimensions),
        index=PlaneIndex(channel_count=len(channels)),
        is_rgb=image.sizes.get("S") == 3,
        channel_names=normalize_channel_names(names, len(channels)),
        significant_bits=max((int(item.get("Resolution", 0)) for item in descriptions), default=0)
        or None,
    )


def _read_spacing(image: Any, frame_dimensions: list[str]) -> Spacing | None:
    """Return the spacing, unless an axis of the frame is not a length, as in a line scan."""
    units = {
        description.get("DimID"): description.get("Unit", "")
        for description in image.xml_element.iterfind("Data/Image/ImageDescription/Dimensions/*")
    }
    if not all(name in _SPATIAL_DIMENSIONS and name in image.coords for name in frame_dimensions):
        return None
    y, x = (abs(float(np.diff(image.coords[name]).mean())) for name in frame_dimensions)
    return compute_spacing((x, y), (units.get("1", ""),) * 2)


def _read_channel_names(image: Any, channel_dimensions: list[str]) -> list[str | None]:
    """Return the wavelengths of a spectral scan, or else the dyes."""
    if len(channel_dimensions) == 1 and channel_dimensions[0] in _WAVELENGTH_DIMENSIONS:
        return [f"{metres * 1e9:.0f} nm" for metres in image.coords.get(channel_dimensions[0], ())]
    element = image.xml_element
    names = [
        description.findtext("ChannelProperty[Key='DyeName']/Value")
        for description in element.iterfind("Data/Image/ImageDescription/Channels/*")
    ]
    if not any(names):
        camera_channels = element.iterfind(".//ATLCameraSettingDefinition//WideFieldChannelInfo")
        names = [channel.get("UserDefName") for channel in camera_channels]
    if not any(names):
        settings = element.findall(".//LDM_Block_Sequential_List/ATLConfocalSettingDefinition")
        settings = settings or element.findall(".//Attachment/ATLConfocalSettingDefinition")
        for setting in settings:
            dyes = {band.get("Channel"): band.get("DyeName") for band in setting.iter("MultiBand")}
            detectors = setting.iterfind(".//Detector[@IsActive='1']")
            names += [dyes.get(detector.get("Channel")) for detector in detectors]
    return [name and name.removeprefix("Leica/") for name in names]
