"""Reader for Olympus FluoView OIB and OIF, based on oiffile. Both contain one TIFF a plane."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import oiffile

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.planes import Plane, crop_to_window
from pyfijimorph.io.images.series import Coordinates, Series
from pyfijimorph.io.images.units import compute_spacing

# As in s_C001Z003T002.tif, where L is a wavelength. A reference image ends in -R001 instead.
_PLANE_FILE_REGEX = re.compile(r"_((?:[CLTZ]\d+)+)\.tif$")


@contextmanager
def open_oif(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    with oiffile.OifFile(path) as file:
        file_names = {}
        for file_name in file.glob("*.tif"):
            if match := _PLANE_FILE_REGEX.search(file_name):
                numbers = dict(re.findall(r"([A-Z])(\d+)", match[1]))
                file_names[tuple(int(numbers.get(axis, 0)) for axis in "TZCL")] = file_name
        if not file_names:
            raise ValueError("it contains no image")
        time_points, slices = (sorted({key[axis] for key in file_names}) for axis in (0, 1))
        channels = sorted({key[2:] for key in file_names})
        first_frame = file.asarray(file_names[min(file_names)])
        settings = file.mainfile
        reference = settings.get("Reference Image Parameter", {})
        dyes = [
            str(settings.get(f"Channel {number} Parameters", {}).get("DyeName", ""))
            for number, _ in channels
        ]
        names = [None if dye in ("(null)", "None") else dye for dye in dyes]

        def create_plane(coordinates: Coordinates) -> Plane:
            position = time_points[coordinates[0]], slices[coordinates[1]]

            def decode_window(_level: int, window: Window | None) -> Array:
                frames = (file.asarray(file_names[*position, *channel]) for channel in channels)
                return np.dstack([crop_to_window(frame, window) for frame in frames])

            return Plane(
                level_shapes=[first_frame.shape[:2]],
                sample_count=len(channels),
                dtype=first_frame.dtype,
                decode=decode_window,
                spacing=compute_spacing(
                    (reference.get("WidthConvertValue"), reference.get("HeightConvertValue")),
                    (reference.get("WidthUnit", ""), reference.get("HeightUnit", "")),
                ),
                index=PlaneIndex(channel_count=len(channels)),
                channel_names=normalize_channel_names(names, len(channels)),
                significant_bits=reference.get("ValidBitCounts"),
            )

        yield [Series(create_plane, "TZ", (len(time_points), len(slices)))]
