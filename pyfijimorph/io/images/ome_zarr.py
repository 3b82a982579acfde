"""Reader for OME-Zarr 0.1 to 0.5: an image, a plate, a well, or bioformats2raw's collection."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import zarr

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.io.images.series import Coordinates, Series, is_auxiliary_name
from pyfijimorph.io.images.units import compute_spacing, convert_to_seconds

_AXIS_BY_TYPE = {"time": "T", "channel": "C"}
_RGB_COLOURS = ["FF0000", "00FF00", "0000FF"]
_GENERIC_LABEL_PATTERN = r"((channel|ch|c)?[ :_\d]*|r|g|b|red|green|blue)"


@contextmanager
def open_ome_zarr(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    root = zarr.open(str(path), mode="r")
    images = list(_iter_images(root))
    if not images:
        raise InputError("It is a Zarr store without OME-Zarr's image metadata (multiscales).")
    names = [group.path for group in images]
    if (xml_path := path / "OME" / "METADATA.ome.xml").is_file() and "0" in names:
        elements = ElementTree.parse(xml_path).findall("{*}Image")
        if len(elements) == len(images):
            names = [element.get("Name", "") for element in elements]
    yield [
        _create_series(group, name)
        for group, name in zip(images, names, strict=True)
        if len(images) == 1 or not is_auxiliary_name(name)
    ]


def _get_metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)  # version 0.5 nests it


def _iter_images(group: Any) -> Iterator[Any]:
    """Yield the image groups under `group`, in the order of its metadata."""
    metadata = _get_metadata(group)
    if "multiscales" in metadata:
        yield group
        return
    if "plate" in metadata:
        paths = [well["path"] for well in metadata["plate"]["wells"]]
    elif "well" in metadata:
        paths = [image["path"] for image in metadata["well"]["images"]]
    elif "bioformats2raw.layout" in metadata:
        paths = list(itertools.takewhile(group.__contains__, map(str, itertools.count())))
    else:
        paths = sorted(group.group_keys()) if isinstance(group, zarr.Group) else []
    for child_path in filter(None, paths):
        yield from _iter_images(group[child_path])


def _create_series(group: Any, name: str) -> Series:
    metadata = _get_metadata(group)
    multiscale = metadata["multiscales"][0]
    datasets = multiscale["datasets"]
    descriptions = [
        {"name": axis} if isinstance(axis, str) else axis
        for axis in multiscale.get("axes", "tczyx")
    ]
    axes = [_AXIS_BY_TYPE.get(axis.get("type", ""), axis["name"].upper()) for axis in descriptions]
    units = {axis: item.get("unit", "") for axis, item in zip(axes, descriptions, strict=True)}
    if not {"Y", "X"} <= set(axes):
        axes[-2:] = "YX"
    scale = np.ones(len(axes))
    for owner in (multiscale, datasets[0]):
        for transformation in owner.get("coordinateTransformations", ()):
            scale *= transformation.get("scale", 1)
    steps = dict(zip(axes, scale.tolist(), strict=True))
    base = group[datasets[0]["path"]]
    sizes = dict(zip(axes, base.shape, strict=True))
    stack_axes = [axis for axis in axes if axis not in ("C", "Y", "X")]
    channels = metadata.get("omero", {}).get("channels", [])
    channel_count = sizes.get("C", 1)
    is_rgb = channel_count == 3 and _is_rgb(channels, base.dtype)
    labels = [] if is_rgb else [channel.get("label") for channel in channels]

    @cache
    def open_levels() -> list[Any]:
        """Open the levels that have every plane; some pyramids downsample z too."""
        arrays = [base, *(group[dataset["path"]] for dataset in datasets[1:])]
        indices = [index for index, axis in enumerate(axes) if axis not in ("Y", "X")]
        return [
            array
            for array in arrays
            if all(array.shape[index] == base.shape[index] for index in indices)
        ]

    def create_plane(coordinates: Coordinates) -> Plane:
        position: dict[str, int | slice] = dict(zip(stack_axes, coordinates, strict=True))
        levels = open_levels()

        def decode_window(level: int, window: Window | None) -> Array:
            selection = position | dict(zip("YX", window or (), strict=False))
            pixels = levels[level][tuple(selection.get(axis, slice(None)) for axis in axes)]
            remaining = [axis for axis in axes if axis not in position]
            return pixels.transpose([remaining.index(axis) for axis in "YXC" if axis in remaining])

        y, x = axes.index("Y"), axes.index("X")
        return Plane(
            level_shapes=[(array.shape[y], array.shape[x]) for array in levels],
            sample_count=channel_count,
            dtype=np.dtype(base.dtype),
            decode=decode_window,
            spacing=compute_spacing(
                (steps["X"], steps["Y"]), (units.get("X", ""), units.get("Y", ""))
            ),
            index=PlaneIndex(channel_count=1 if is_rgb else channel_count),
            is_rgb=is_rgb,
            channel_names=normalize_channel_names(labels, channel_count),
        )

    times = np.arange(sizes.get("T", 0)) * steps.get("T", 0)
    return Series(
        create_plane,
        axes="".join("T" if axis == "T" else "Z" for axis in stack_axes),
        shape=tuple(sizes[axis] for axis in stack_axes),
        name=name,
        read_times=lambda: convert_to_seconds(times.tolist(), units.get("T", "")),
    )


def _is_rgb(channels: list[dict[str, Any]], dtype: np.dtype) -> bool:
    """Return whether three `channels` are a colour image, for which the format has no flag."""
    labels = [channel.get("label") or "" for channel in channels]
    colours = [channel["color"].lstrip("#").upper() for channel in channels if "color" in channel]
    if [label.lower() for label in labels] == ["red", "green", "blue"]:
        return True
    return (
        dtype == np.uint8
        and colours in ([], _RGB_COLOURS)
        and all(re.fullmatch(_GENERIC_LABEL_PATTERN, label, re.IGNORECASE) for label in labels)
    )
