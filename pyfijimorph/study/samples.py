"""The samples of image files: each series, position and time point."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from pyfijimorph.bridge.formats.images import FijiStarter, open_series
from pyfijimorph.bridge.formats.projection import list_projected_stacks
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.images.formats import DICOM_SUFFIXES, PILLOW_SUFFIXES
from pyfijimorph.io.images.readers import translate_decoder_errors
from pyfijimorph.io.images.series import SamplePlane, Series, Stack
from pyfijimorph.recipes.schema import InputConfig

if TYPE_CHECKING:
    from pyfijimorph.bridge.fiji import Fiji

_MAX_LABEL_LENGTH = 60
_POSITION_DTYPES = {"series": "object", "time_point": "Int64", "time": "float64", "slice": "Int64"}


class Sample(NamedTuple):
    """A sample's file, and its plane unless that is the one that the recipe names."""

    path: Path
    plane: SamplePlane | None = None


class _FileLayout(NamedTuple):
    """The stacks of a file, and the name and the times of each series."""

    stacks: list[Stack]
    series_names: list[str]
    times: list[Sequence[float]]


def list_samples(
    images: Mapping[str, Path], config: InputConfig, series: Sequence[str], fiji: str | None
) -> dict[str, Sample]:
    """Split `images` into samples, which are named as in `a.lif#Series002#t3`.

    A file with one sample keeps its name. So does one that is unreadable, or whose slices `config`
    doesn't select among: reading it then fails with the reason.

    Args:
        images: The image files by name.
        config: The selection of planes.
        series: The names, wildcard patterns or numbers of the series to keep. Empty keeps all.
        fiji: The Fiji for the files that need Bio-Formats.

    Raises:
        InputError: An element of `series` matches nothing, or a stack lacks `config.z_slice`.
    """
    if series and isinstance(config.plane, int):
        raise InputError(
            "--plane N counts through all series; leave out --series, or use --z-slice."
        )
    layouts = _read_layouts(images, config, fiji)
    if isinstance(config.plane, int):
        _report_unmeasured_stacks(layouts, config)
        return {name: Sample(path) for name, path in images.items()}
    selections = _select_series(layouts, series)
    samples = {}
    for name, path in images.items():
        if name not in layouts:
            samples[name] = Sample(path)
            continue
        stacks = [stack for stack in layouts[name].stacks if stack.series_index in selections[name]]
        has_slices = any(len(stack.plane_numbers) > 1 for stack in stacks)
        if has_slices and not (config.plane or config.z_project or config.z_slice):
            samples[name] = Sample(path)
        else:
            for sample_name, plane in _iter_planes(name, layouts[name], stacks, config):
                samples[sample_name] = Sample(path, plane)
    return samples


def _read_layouts(
    images: Mapping[str, Path], config: InputConfig, fiji: str | None
) -> dict[str, _FileLayout]:
    """Read the headers of the readable files that can have several samples."""
    selects_slices = config.plane == "all" or config.z_slice
    layouts = {}
    with ExitStack() as resources:

        @cache
        def start_fiji() -> "Fiji | None":
            if not fiji or isinstance(config.plane, int):
                return None
            from pyfijimorph.bridge.fiji import Fiji

            return resources.enter_context(Fiji(fiji))

        for name, path in images.items():
            if selects_slices or path.suffix.lower() not in PILLOW_SUFFIXES | DICOM_SUFFIXES:
                with suppress(InputError):
                    layouts[name] = _read_layout(path, config, start_fiji)
    return layouts


def _read_layout(path: Path, config: InputConfig, start_fiji: FijiStarter) -> _FileLayout:
    with open_series(path, start_fiji) as all_series, translate_decoder_errors():
        projects_time = bool(config.z_project and config.project_time)
        stacks = list_projected_stacks(all_series, projects_time=projects_time)
        timed = {stack.series_index for stack in stacks if stack.time_index}
        return _FileLayout(
            stacks,
            [series.name for series in all_series],
            [
                _read_times(series) if index in timed else ()
                for index, series in enumerate(all_series)
            ],
        )


def _read_times(series: Series) -> Sequence[float]:
    with suppress(InputError), translate_decoder_errors():  # the pixels don't depend on them
        return list(series.read_times())
    return ()


def _select_series(
    layouts: Mapping[str, _FileLayout], patterns: Sequence[str]
) -> dict[str, set[int]]:
    """Return the indices of each file's series that match `patterns`. An only series is kept."""
    selections = {}
    unmatched = set(patterns)
    for name, layout in layouts.items():
        labels = _make_series_labels(layout.series_names)
        selected = set()
        for index, aliases in enumerate(zip(labels, layout.series_names, strict=True)):
            keys = [*map(normalize_name, aliases), str(index + 1)]
            matches = {
                pattern
                for pattern in patterns
                if any(fnmatchcase(key, normalize_name(pattern)) for key in keys)
            }
            unmatched -= matches
            if matches or not patterns or len(labels) == 1:
                selected.add(index)
        selections[name] = selected
    if unmatched:
        names = (
            name for layout in layouts.values() for name in _make_series_labels(layout.series_names)
        )
        raise InputError(
            f"--series {min(unmatched)} matches no series; they are "
            f"{format_list(dict.fromkeys(names), 20)}."
        )
    if omitted := [name for name, selected in selections.items() if not selected]:
        add_notice(f"These have no series that --series names: {format_list(omitted)}.")
    return selections


def _make_series_labels(names: list[str]) -> list[str]:
    """Return `names` as parts of file names if that leaves them distinct, or else s1, s2..."""
    labels = [re.sub(r"[^\w-]+", "_", name)[-_MAX_LABEL_LENGTH:].strip("_") for name in names]
    if all(labels) and len(set(map(normalize_name, labels))) == len(labels):
        return labels
    return [_format_index("s", index, len(names)) for index in range(len(names))]


def _format_index(prefix: str, index: int, count: int) -> str:
    """Format a one-based number with leading zeros, so that names sort in order."""
    return f"{prefix}{index + 1:0{len(str(count))}}"


def _iter_planes(
    name: str, layout: _FileLayout, stacks: list[Stack], config: InputConfig
) -> Iterator[tuple[str, SamplePlane]]:
    """Yield the name and the plane of each sample in `stacks`, of the file called `name`."""
    labels = _make_series_labels(layout.series_names)
    last_stacks = {stack.series_index: stack for stack in stacks}
    for stack in stacks:
        last = last_stacks[stack.series_index]
        parts = [labels[stack.series_index]] if len(labels) > 1 else []
        if last.position_index:
            parts.append(_format_index("p", stack.position_index, last.position_index + 1))
        plane = SamplePlane(stack.plane_numbers[0], "#".join(parts) or None)
        slice_count = len(stack.plane_numbers)
        if last.time_index and config.z_project and slice_count == 1:
            if not stack.time_index:  # the projection fails, and is to be reported once
                yield "#".join([name, *parts]), plane
            continue
        if last.time_index:
            parts.append(_format_index("t", stack.time_index, last.time_index + 1))
            times = layout.times[stack.series_index]
            time = times[stack.time_index] - times[0] if stack.time_index < len(times) else None
            plane = plane._replace(time_point=stack.time_index + 1, time=time)
        sample_name = "#".join([name, *parts])
        if slice_count == 1 or config.z_project:
            yield sample_name, plane
        elif not config.z_slice:
            for index, number in enumerate(stack.plane_numbers):
                slice_name = f"{sample_name}#{_format_index('z', index, slice_count)}"
                yield slice_name, plane._replace(plane_number=number, slice_number=index + 1)
        elif config.z_slice <= slice_count:
            number = stack.plane_numbers[config.z_slice - 1]
            yield sample_name, plane._replace(plane_number=number, slice_number=config.z_slice)
        else:
            raise InputError(
                f"z_slice must be from 1 to {slice_count} for {sample_name}; received "
                f"{config.z_slice}."
            )


def _report_unmeasured_stacks(layouts: Mapping[str, _FileLayout], config: InputConfig) -> None:
    if names := [name for name, layout in layouts.items() if len(layout.stacks) > 1]:
        add_notice(
            f"--plane {config.plane} selects one series and time point, and these have several: "
            f"{format_list(names)}. To measure them all, leave it out; --z-slice takes one slice "
            "of each."
        )


def add_position_columns(
    table: pd.DataFrame, planes: Mapping[str, SamplePlane | None]
) -> pd.DataFrame:
    """Return `table` with `series`, `time_point`, `time` and `slice` after its `image` column.

    A column is omitted if none of `planes`, given by sample name, has a value for it.
    """
    rows = {name: plane[1:] for name, plane in planes.items() if plane}
    positions = pd.DataFrame.from_dict(rows, "index", columns=list(_POSITION_DTYPES))
    positions = positions.dropna(axis=1, how="all")
    positions = positions.astype({name: _POSITION_DTYPES[str(name)] for name in positions})
    positions = positions.drop(columns=table.columns, errors="ignore")
    columns = ["image", *positions, *table.columns.drop("image")]
    return table.join(positions, on="image")[columns] if len(positions.columns) else table
