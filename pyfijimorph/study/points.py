"""Annotated cells as points: from a table, or from one file of points for each image."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.shapes import read_points
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.image import PlaneIndex
from pyfijimorph.core.normalization import merge_spellings, normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.cell_counter import read_cell_counter
from pyfijimorph.io.discovery import find_files, to_absolute_paths
from pyfijimorph.io.shapes import SHAPE_SUFFIXES
from pyfijimorph.io.tables.numbers import parse_numeric_columns
from pyfijimorph.io.tables.sheets import read_sheet
from pyfijimorph.study.pairing import ImageIndex

_TABLE_COLUMNS = ["image", "x", "y", "class"]
_POINT_SUFFIXES = SHAPE_SUFFIXES | {".xml"}
_DEFAULT_CLASS = "cell"
_MAX_OUTSIDE_FRACTION = 0.01  # more points than this outside their images is no slip of the mouse
_SAVED_MARKERS_PREFIX = "CellCounter_"

# Takes an image's (height, width) and plane, and returns the columns x, y and class.
PointReader = Callable[[tuple[int, int], PlaneIndex], pd.DataFrame]


class PointAnnotations(NamedTuple):
    """The annotations of a study, paired with its images.

    Attributes:
        readers: The reader of each annotated image's points, by image name.
        files: The files that they come from.
    """

    readers: dict[str, PointReader]
    files: list[Path]

    def read_all(self, planes: Mapping[str, tuple[tuple[int, int], PlaneIndex]]) -> pd.DataFrame:
        """Read and validate the points of every image.

        Args:
            planes: The (height, width) and the plane of each image, by name.

        Returns:
            A row for each distinct point: `image`, `x`, `y` and `class`.

        Raises:
            InputError: If there is no point, only some have a class, or many are outside their
                images.
        """
        tables = [
            read(*planes[name]).assign(image=name)[_TABLE_COLUMNS]
            for name, read in self.readers.items()
        ]
        if not any(map(len, tables)):
            raise InputError("The annotations contain no points; mark each cell with a point.")
        points = pd.concat([table for table in tables if len(table)], ignore_index=True)
        points["class"] = _resolve_classes(points)
        sizes = np.array([planes[name][0][::-1] for name in points["image"]])
        positions = points[["x", "y"]].to_numpy(float)
        is_outside = ~((positions >= 0) & (positions <= sizes)).all(axis=1)
        if is_outside.any():
            message = (
                f"{is_outside.sum()} of {len(points)} points are outside their images, in "
                f"{format_list(points['image'][is_outside].unique())}"
            )
            if is_outside.mean() > _MAX_OUTSIDE_FRACTION:
                raise InputError(f"{message}; x must be the column and y the row, in pixels.")
            add_notice(f"{message}, and are not used.")
        return points[~is_outside].drop_duplicates()


def pair_point_annotations(images: Mapping[str, Path], source: Any) -> PointAnnotations:
    """Pair `images` with the points in `source`.

    Args:
        images: The image paths by name.
        source: A table, as a DataFrame or a file; or a file, directory or glob pattern of point
            ROIs, Cell Counter XML or GeoJSON.

    Raises:
        InputError: If `source` is invalid, matches no image, or matches one ambiguously.
    """
    if isinstance(source, pd.DataFrame):
        return PointAnnotations(_pair_table(images, source, "The table of annotations"), [])
    path = to_absolute_paths(source)[0]
    if path.is_file() and path.suffix.lower() not in _POINT_SUFFIXES:
        return PointAnnotations(_pair_table(images, read_sheet(path), path.name), [path])
    files = find_files(path, _POINT_SUFFIXES, "point ROIs, Cell Counter XML or GeoJSON files")
    if len(images) == 1 and path.is_file():
        files_by_image = {next(iter(images)): path}
    else:
        index = ImageIndex(images, strip_tags=True)
        matches = {name: _match_file(index, file) for name, file in files.items()}
        sources = _invert_matches(matches, path.name, next(iter(images)))
        for image, names in sources.items():
            if len(names) > 1:
                raise InputError(f"{image} matches several files ({format_list(names)}); keep one.")
        files_by_image = {image: files[names[0]] for image, names in sources.items()}
    readers: dict[str, PointReader] = {
        image: partial(_read_point_file, file) for image, file in files_by_image.items()
    }
    return PointAnnotations(readers, list(files_by_image.values()))


def _pair_table(
    images: Mapping[str, Path], table: pd.DataFrame, source_name: str
) -> dict[str, PointReader]:
    table = table.rename(columns=lambda heading: normalize_name(str(heading)))
    if any(list(table).count(column) != 1 for column in _TABLE_COLUMNS):
        raise InputError(
            f"{source_name} must have the columns image, x, y and class, once each; received "
            f"{format_list(table, 10)}."
        )
    positions = parse_numeric_columns(table[["x", "y"]].astype(str), source_name, all_columns=True)
    is_missing = positions.isna().any(axis=1).to_numpy()
    if is_missing.any():
        raise InputError(f"{source_name} lacks x or y in row {table.index[is_missing][0]}.")
    points = positions.assign(**{"class": table["class"].to_numpy()})
    queries = table["image"].astype(str).to_numpy()
    index = ImageIndex(images)
    matches = {query: index.find_matches(query) for query in dict.fromkeys(queries)}
    row_indices = points.groupby(queries).indices

    def select_rows(image_queries: list[str], *_: object) -> pd.DataFrame:
        return points.iloc[np.concatenate([row_indices[query] for query in image_queries])]

    sources = _invert_matches(matches, source_name, next(iter(images)))
    return {image: partial(select_rows, names) for image, names in sources.items()}


def _match_file(index: ImageIndex, path: Path) -> list[str]:
    """Return the images that `path` annotates, by its name or else by the name that it records."""
    if path.suffix.lower() != ".xml":
        return index.match_annotation(path)[1]
    # `match_annotation` ignores the suffixes of shape files.
    shape_path = path.with_name(f"{path.stem.removeprefix(_SAVED_MARKERS_PREFIX)}.roi")
    return index.match_annotation(shape_path)[1] or index.find_matches(
        read_cell_counter(path).image_name
    )


def _invert_matches(
    matches: Mapping[str, list[str]], source_name: str, example_image: str
) -> dict[str, list[str]]:
    """Return the keys of `matches` by image, given the images that each key matches."""
    keys_by_image: dict[str, list[str]] = {}
    for key, names in matches.items():
        if len(names) > 1:
            raise InputError(
                f"{key} in {source_name} matches several images ({format_list(names)}); include "
                "their directories."
            )
        if names:
            keys_by_image.setdefault(names[0], []).append(key)
    if not keys_by_image:
        raise InputError(f"{source_name} has no points for any image, such as {example_image}.")
    if unmatched := [key for key, names in matches.items() if not names]:
        add_notice(f"These in {source_name} match no image: {format_list(unmatched)}.")
    return keys_by_image


def _read_point_file(path: Path, size: tuple[int, int], plane_index: PlaneIndex) -> pd.DataFrame:
    if path.suffix.lower() != ".xml":
        try:
            return read_points(path, size, plane_index)
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None
    markers = read_cell_counter(path).markers
    if plane_index.plane_count == 1:
        return markers
    return markers[(markers["slice"] - 1) // plane_index.channel_count == plane_index.stack_index]


def _resolve_classes(points: pd.DataFrame) -> list[str | None] | str:
    """Return the class of each point in one spelling, or the default class if none has any."""
    classes = merge_spellings(points["class"])
    has_class = np.array([name is not None for name in classes])
    if not has_class.any():
        return _DEFAULT_CLASS
    if not has_class.all():
        raise InputError(
            f"{(~has_class).sum()} of {len(points)} points have no class, in "
            f"{format_list(points['image'][~has_class].unique())}; classify or delete them."
        )
    return classes
