"""A Z stack exposed as one `Plane`, projected by ImageJ."""

from typing import NamedTuple

import numpy as np

from pyfijimorph.bridge.commands import Projection, project_stack
from pyfijimorph.core.arrays import Array, Window, split_channels
from pyfijimorph.core.errors import InputError, require_value
from pyfijimorph.core.image import Image, PlaneIndex
from pyfijimorph.io.images.planes import Plane, check_image_size
from pyfijimorph.io.images.series import Series, Stack, iter_stacks, select_plane


class ZProjection(NamedTuple):
    """The parameters of ImageJ's Z Project.

    Attributes:
        method: The statistic over slices.
        slices: The first and last slice, one-based and inclusive; or None for all.
        projects_time: Whether a time series with no z axis is projected over time.
    """

    method: Projection
    slices: tuple[int, int] | None = None
    projects_time: bool = False


def list_projected_stacks(all_series: list[Series], *, projects_time: bool) -> list[Stack]:
    """List the stacks of a file. With `projects_time`, a time series with no z axis is one."""
    stacks: list[Stack] = []
    for stack in iter_stacks(all_series):
        if projects_time and stack.time_index and len(stack.plane_numbers) == 1:
            stacks[-1].plane_numbers.extend(stack.plane_numbers)
        else:
            stacks.append(stack)
    return stacks


def create_projected_plane(
    all_series: list[Series], plane_number: int | None, projection: ZProjection
) -> Plane:
    """Create a `Plane` that projects the stack containing `plane_number` when it is decoded.

    Raises:
        InputError: `plane_number` is None and the file has several stacks, the series has time
            points and no slices, or `projection.slices` is out of range.
    """
    stacks = list_projected_stacks(all_series, projects_time=projection.projects_time)
    selected = select_plane(all_series, plane_number or 1).index
    stack = next(stack for stack in stacks if selected.file_index + 1 in stack.plane_numbers)
    numbers = stack.plane_numbers
    if len(numbers) == 1 and any(
        other.time_index for other in stacks if other.series_index == stack.series_index
    ):
        raise InputError(
            "It is a time series with no z axis; leave out --z-project to measure each time "
            "point, or project over time with --set input.project_time=true."
        )
    if plane_number is None and len(stacks) > 1:
        raise InputError(
            "It contains several stacks; select one by any of its planes, with --plane 1 to "
            f"{selected.plane_count}."
        )
    first, last = projection.slices or (1, len(numbers))
    require_value(
        first <= last <= len(numbers), "z_slices", f"from 1 to {len(numbers)}", [first, last]
    )
    planes = [select_plane(all_series, number) for number in numbers[first - 1 : last]]
    prototype = planes[0].make_prototype()

    def decode_window(level: int, window: Window | None) -> Array:
        if window is None:
            height, width = planes[0].level_shapes[level]
            check_image_size(width, height, len(planes) * prototype.pixels.nbytes)
        slices = [plane.read_image(level, window) for plane in planes]
        return _project_slices(slices, projection.method)

    projected_pixel = np.atleast_3d(_project_slices([prototype] * len(planes), projection.method))
    index = PlaneIndex()
    if len(stacks) > 1:  # annotations refer to the planes of the projected file
        t = stack.time_index
        index = PlaneIndex(
            stacks.index(stack), 0, t, t, selected.channel_count, len(stacks), is_projection=True
        )
    return Plane(
        level_shapes=planes[0].level_shapes,
        sample_count=projected_pixel.shape[2],
        dtype=projected_pixel.dtype,
        decode=decode_window,
        spacing=prototype.spacing,
        index=index,
        is_rgb=prototype.is_rgb,
        channel_names=prototype.channel_names,
        significant_bits=planes[0].significant_bits if projection.method != "sum" else None,
    )


def _project_slices(slices: list[Image], method: Projection) -> Array:
    """Project `slices`: 8-bit RGB as ImageJ's colour type, and anything else by channel."""
    arrays = [image.pixels for image in slices]
    if len(arrays) == 1:
        return arrays[0]
    if slices[0].is_rgb and arrays[0].dtype == np.uint8 and arrays[0].shape[2] == 3:
        return project_stack(arrays, method)
    channel_stacks = zip(*map(split_channels, arrays), strict=True)
    return np.dstack([project_stack(list(stack), method) for stack in channel_stacks])
