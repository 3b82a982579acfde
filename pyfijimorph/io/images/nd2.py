"""Reader for Nikon ND2, based on the nd2 package. Each stage position is a series."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.planes import Plane, crop_to_window
from pyfijimorph.io.images.series import Coordinates, Series
from pyfijimorph.io.images.units import compute_spacing

_FRAME_AXES = "CYXS"


@contextmanager
def open_nd2(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    with nd2.ND2File(path) as file:
        loops = {axis: size for axis, size in file.sizes.items() if axis not in _FRAME_AXES}
        # Frames are numbered in the order of acquisition. This puts them in the order P, T, Z.
        frame_indices = np.arange(np.prod([*loops.values()], dtype=int)).reshape([*loops.values()])
        for axis in "PT":
            if axis not in loops:
                loops[axis] = 1
                frame_indices = frame_indices[..., None]
        frame_indices = np.moveaxis(frame_indices, [[*loops].index(axis) for axis in "PT"], [0, 1])
        frame_indices = frame_indices.reshape(loops["P"], loops["T"], -1)
        names = [
            point.name or ""
            for loop in file.experiment
            if loop.type == "XYPosLoop"
            for point in loop.parameters.points
        ]
        yield [
            Series(
                partial(_create_plane, file, indices),
                axes="TZ",
                shape=indices.shape,
                name=names[position] if len(names) == len(frame_indices) else "",
                read_times=partial(_read_times, file, indices[:, 0]),
            )
            for position, indices in enumerate(frame_indices)
        ]


def _create_plane(file: Any, frame_indices: Array, coordinates: Coordinates) -> Plane:
    frame_index = int(frame_indices[coordinates])
    attributes = file.attributes
    if frame_index >= attributes.sequenceCount:  # the library would return zeros
        raise InputError("The acquisition was stopped before this plane.")
    shape = attributes.heightPx, attributes.widthPx
    channel_count = attributes.componentCount // file.components_per_channel

    def decode_window(_level: int, window: Window | None) -> Array:
        frame = file.read_frame(frame_index).reshape(channel_count, *shape, -1)
        if file.is_rgb:  # the library keeps the stored order, which is blue, green, red
            frame = frame[..., 2::-1]
        # The frame is a view of a memory map that closes with the file, and this copies it.
        return np.dstack([crop_to_window(pixels, window) for pixels in frame])

    channels = file.metadata.channels or []
    is_calibrated = all(channel.volume.axesCalibrated[0] for channel in channels)
    x, y, _ = file.voxel_size()
    return Plane(
        level_shapes=[shape],
        sample_count=channel_count * (3 if file.is_rgb else 1),
        dtype=np.dtype(file.dtype),
        decode=decode_window,
        spacing=compute_spacing((x, y), ("µm", "µm")) if channels and is_calibrated else None,
        index=PlaneIndex(channel_count=channel_count),
        is_rgb=file.is_rgb,
        channel_names=normalize_channel_names(
            [channel.channel.name for channel in channels], channel_count
        ),
        significant_bits=attributes.bitsPerComponentSignificant,
    )


def _read_times(file: Any, frame_indices: Array) -> list[float]:
    if file.is_legacy:
        return []
    return [
        file.frame_metadata(int(index)).channels[0].time.relativeTimeMs / 1000
        for index in frame_indices[frame_indices < file.attributes.sequenceCount]
    ]
