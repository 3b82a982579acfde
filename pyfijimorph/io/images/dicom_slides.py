"""DICOM whole-slide images, in which each pyramid level is a file and each frame is a tile.

OpenSlide reads them where it can. The tiles of other slides, such as 16-bit, JPEG-LS and
multi-channel ones, are assembled here.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images import dicom
from pyfijimorph.io.images.formats import is_dicom
from pyfijimorph.io.images.planes import Plane, UnsupportedFormatError, get_window_bounds
from pyfijimorph.io.images.series import Coordinates, Series

_TileKey = tuple[int, int, int, int]  # channel, slice, top and left


class SlideInstance(NamedTuple):
    """One file of a slide.

    Attributes:
        path: The file.
        series_uid: Identifies the slide. Empty if the file lacks it.
        width: The width of the level in pixels, or 0 for a label, overview or thumbnail.
        is_partial: Whether the level continues in other files (a concatenation).
        is_single_plane: Whether it has one focal plane and one optical path.
    """

    path: Path
    series_uid: str
    width: int
    is_partial: bool
    is_single_plane: bool


def list_slide_instances(path: Path) -> list[SlideInstance]:
    """Return the files of the slide that `path` belongs to, the finest first; or none.

    Other complete images of the finest size are excluded, since they are slides of their own.
    """
    instance = _read_instance(path, path.stat().st_mtime_ns)
    if instance is None:
        return []
    instances = sorted([instance, *_list_siblings(instance)], key=lambda item: -item.width)
    finest, *others = instances
    return [finest, *(item for item in others if item.width < finest.width or item.is_partial)]


@contextmanager
def open_dicom_slide(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`. Any file of a slide opens the whole slide."""
    from pyfijimorph.io.images.scanners import open_with_openslide

    finest = list_slide_instances(path)[0]
    if not finest.width:
        raise InputError("It is a slide's label or overview, and the scan is not beside it.")
    # OpenSlide would read any one of several images of the same size.
    is_unique = finest.is_partial or all(
        sibling.width != finest.width for sibling in _list_siblings(finest)
    )
    with ExitStack() as resources:
        all_series = None
        if is_unique and finest.is_single_plane:
            with suppress(UnsupportedFormatError):
                all_series = resources.enter_context(open_with_openslide(finest.path))
        yield all_series or [_create_series(dicom.read_dataset(finest.path))]


def _list_siblings(instance: SlideInstance) -> list[SlideInstance]:
    paths = sorted(instance.path.parent.iterdir()) if instance.series_uid else []
    siblings = (
        _read_instance(path, path.stat().st_mtime_ns)
        for path in paths
        if path != instance.path and path.is_file()
    )
    return [item for item in siblings if item and item.series_uid == instance.series_uid]


@lru_cache(4096)
def _read_instance(path: Path, _modification_time: int) -> SlideInstance | None:
    """Return None unless `path` is a readable file of a slide."""
    with suppress(Exception):  # reading the file itself reports the error
        if not is_dicom(path):
            return None
        dataset = pydicom.dcmread(path, defer_size="1 KB", stop_before_pixels=True, force=True)
        is_auxiliary = {"LABEL", "OVERVIEW", "THUMBNAIL"} & set(dataset.get("ImageType", ()))
        if "TotalPixelMatrixColumns" in dataset:
            return SlideInstance(
                path,
                str(dataset.get("SeriesInstanceUID", "")),
                0 if is_auxiliary else dataset.TotalPixelMatrixColumns,
                "ConcatenationUID" in dataset,
                _count_channels_and_slices(dataset) == (1, 1),
            )
    return None


def _count_channels_and_slices(dataset: Any) -> tuple[int, int]:
    return (
        dataset.get("NumberOfOpticalPaths") or 1,
        dataset.get("TotalPixelMatrixFocalPlanes") or 1,
    )


def _index_tiles(dataset: Any) -> dict[_TileKey, int]:
    """Return the frame index of each tile.

    Raises:
        InputError: The file lacks some frames.
    """
    frame_count = int(dataset.get("NumberOfFrames") or 1)
    frame_groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    keys: list[_TileKey] = []
    if frame_groups and "PlanePositionSlideSequence" in frame_groups[0]:
        paths = [item.OpticalPathIdentifier for item in dataset.get("OpticalPathSequence", ())]
        positions = [groups.PlanePositionSlideSequence[0] for groups in frame_groups]
        depths = [position.get("ZOffsetInSlideCoordinateSystem", 0) for position in positions]
        has_slices = _count_channels_and_slices(dataset)[1] > 1
        slice_indices = {depth: index for index, depth in enumerate(sorted(set(depths)))}
        for index, position in enumerate(positions):
            path = dicom.get_functional_group(dataset, index, "OpticalPathIdentificationSequence")
            keys.append(
                (
                    paths.index(path.OpticalPathIdentifier) if len(paths) > 1 else 0,
                    slice_indices[depths[index]] if has_slices else 0,
                    position.RowPositionInTotalImagePixelMatrix - 1,
                    position.ColumnPositionInTotalImagePixelMatrix - 1,
                )
            )
    else:
        ranges = (
            *map(range, _count_channels_and_slices(dataset)),
            range(0, dataset.TotalPixelMatrixRows, dataset.Rows),
            range(0, dataset.TotalPixelMatrixColumns, dataset.Columns),
        )
        if math.prod(map(len, ranges)) == frame_count:
            keys = list(itertools.product(*ranges))  # type: ignore[arg-type]
    if len(keys) != frame_count or "ConcatenationUID" in dataset:
        raise InputError(f"Its {frame_count} tiles are only a part of the slide.")
    return {key: index for index, key in enumerate(keys)}


def _create_series(dataset: Any) -> Series:
    tiles = _index_tiles(dataset)
    keys = np.array(list(tiles))
    frame_indices = np.array(list(tiles.values()))
    channel_count, slice_count = _count_channels_and_slices(dataset)
    shape = dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns
    sample_count = dataset.SamplesPerPixel
    dtype = dicom.get_stored_dtype(dataset)
    background = np.iinfo(dtype).max if sample_count == 3 else 0
    optical_paths = dataset.get("OpticalPathSequence", ()) if channel_count > 1 else ()
    names = [item.get("OpticalPathDescription") for item in optical_paths]

    def create_plane(coordinates: Coordinates) -> Plane:
        def decode_window(_level: int, window: Window | None) -> Array:
            left, top, width, height = get_window_bounds(window, shape)
            pixels = np.full((height, width, channel_count, sample_count), background, dtype)
            offsets = keys[:, 2:] - (top, left)
            overlaps = (offsets < (height, width)) & (offsets > (-dataset.Rows, -dataset.Columns))
            for index in np.flatnonzero(overlaps.all(axis=1) & (keys[:, 1] == coordinates[0])):
                y, x = offsets[index]
                tile = np.atleast_3d(dicom.decode_frame(dataset, int(frame_indices[index])))
                tile = tile[max(-y, 0) : height - y, max(-x, 0) : width - x]
                target = pixels[max(y, 0) :, max(x, 0) :, keys[index, 0]]
                target[: tile.shape[0], : tile.shape[1]] = tile
            return pixels.reshape(height, width, -1)

        return Plane(
            level_shapes=[shape],
            sample_count=channel_count * sample_count,
            dtype=dtype,
            decode=decode_window,
            spacing=dicom.read_spacing(dataset, 0),
            index=PlaneIndex(channel_count=channel_count),
            is_rgb=sample_count == 3,
            black_value=dicom.get_black_value(dataset),
            channel_names=normalize_channel_names(names, channel_count),
        )

    return Series(create_plane, "Z", (slice_count,))
