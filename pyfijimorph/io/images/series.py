"""The reader protocol: an image file is a list of series, and a series is an array of planes."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.io.images.planes import Plane

TIME_AXIS = "T"
POSITION_AXES = "RM"  # tifffile's codes for a stage position and a mosaic tile
_AUXILIARY_NAME_PATTERN = r"(slide ?)?(label|macro|overview|thumbnail|preview)( image)?[ _]?\d*"

Coordinates = tuple[int, ...]  # an index along each of `Series.axes`


@dataclass(frozen=True)
class Series:
    """One acquisition in an open file, such as a scene or a stage position.

    Attributes:
        create_plane: Returns the plane at some coordinates, without decoding it.
        axes: A letter for each axis other than x, y and channel, the slowest first. An axis that
            is neither `TIME_AXIS` nor in `POSITION_AXES` counts slices.
        shape: The length of each of `axes`.
        name: The name in the file, if any.
        read_times: Returns each time point's time in seconds, or nothing if it is not recorded.
    """

    create_plane: Callable[[Coordinates], Plane]
    axes: str = ""
    shape: tuple[int, ...] = ()
    name: str = ""
    read_times: Callable[[], Sequence[float]] = tuple

    @property
    def plane_count(self) -> int:
        return math.prod(self.shape)


class ImageReader(Protocol):
    """A reader of one family of file formats."""

    def __call__(self, path: Path, /) -> AbstractContextManager[list[Series]]:
        """Open `path`, and list its series except labels, overviews and thumbnails.

        Raises:
            UnsupportedFormatError: Bio-Formats may be able to read the file.
        """


class Stack(NamedTuple):
    """The slices of one series at one position and time point.

    Attributes:
        series_index: The index of the series in the file.
        position_index: The index of the position in the series.
        time_index: The index of the time point.
        plane_numbers: The one-based number of each slice among all planes of the file.
    """

    series_index: int
    position_index: int
    time_index: int
    plane_numbers: list[int]


class SamplePlane(NamedTuple):
    """The position of a sample in its file. What the file has only one of is None.

    Attributes:
        plane_number: The one-based number of the plane, or of any plane of a projected stack.
        series: The label of the series and position.
        time_point: The one-based time point.
        time: Seconds since the first time point, if the file records them.
        slice_number: The one-based slice.
    """

    plane_number: int
    series: str | None = None
    time_point: int | None = None
    time: float | None = None
    slice_number: int | None = None


def is_auxiliary_name(name: str) -> bool:
    """Return whether the series called `name` is a slide label, an overview or a thumbnail."""
    return bool(re.fullmatch(_AUXILIARY_NAME_PATTERN, name.strip(), re.IGNORECASE))


def select_plane(all_series: list[Series], plane_number: int | None) -> Plane:
    """Return the plane `plane_number`, counted from 1 through slices, time points and series.

    A file with a single plane ignores `plane_number`.

    Raises:
        InputError: The file has several planes, and `plane_number` is None or out of range.
    """
    plane_count = sum(series.plane_count for series in all_series)
    if plane_count > 1 and not 1 <= (plane_number or 0) <= plane_count:
        raise InputError(_describe_plane_choices(all_series, plane_count))
    file_index = plane_number - 1 if plane_number and plane_count > 1 else 0
    stack_index = file_index
    for series in all_series:
        if stack_index < series.plane_count:
            break
        stack_index -= series.plane_count
    coordinates = tuple(map(int, np.unravel_index(stack_index, series.shape)))
    plane = series.create_plane(coordinates)
    by_axis = dict(zip(series.axes, coordinates, strict=True))
    t = by_axis.pop(TIME_AXIS, 0)
    z = by_axis.get("Z", sum(by_axis.values()))
    index = PlaneIndex(file_index, z, t, stack_index, plane.index.channel_count, plane_count)
    return replace(plane, index=index)


def iter_stacks(all_series: list[Series]) -> Iterator[Stack]:
    """Yield the stacks of a file, by series, then position, then time point."""
    first_number = 1
    for series_index, series in enumerate(all_series):
        numbers = np.arange(series.plane_count).reshape(series.shape) + first_number
        first_number += series.plane_count
        position_axes = [index for index, axis in enumerate(series.axes) if axis in POSITION_AXES]
        time_axes = [index for index, axis in enumerate(series.axes) if axis == TIME_AXIS]
        outer_axes = position_axes + time_axes
        counts = [
            math.prod(series.shape[axis] for axis in axes) for axes in (position_axes, time_axes)
        ]
        stacks = np.moveaxis(numbers, outer_axes, range(len(outer_axes))).reshape(*counts, -1)
        for position_index, time_index in np.ndindex(*counts):
            plane_numbers = stacks[position_index, time_index].tolist()
            yield Stack(series_index, position_index, time_index, plane_numbers)


def _describe_plane_choices(all_series: list[Series], plane_count: int) -> str:
    stacks = list(iter_stacks(all_series))
    slice_count = max(len(stack.plane_numbers) for stack in stacks)
    if len(stacks) == 1 or slice_count == 1:
        projection = ", use --z-project," if slice_count > 1 else ","
        return (
            f"It has {plane_count} planes; choose one with --plane 1 to {plane_count}{projection} "
            "or measure each with --plane all."
        )
    return (
        f"It has {len(stacks)} stacks of up to {slice_count} slices; use --z-project, take one "
        f"slice of each with --z-slice 1 to {slice_count}, measure every slice with --plane all, "
        f"or choose a single plane with --plane 1 to {plane_count}."
    )
