"""Matching of label sheet rows to images: by file name, or by patient or slide directory."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_id, strip_id_prefix
from pyfijimorph.io.tables.header import (
    COUNTER_HEADING,
    FILE_HEADING,
    NAME_HEADING,
    matches_heading,
)
from pyfijimorph.study.labels.directories import is_patient_name
from pyfijimorph.study.pairing import ImageIndex, split_path

_MAX_PREFIX_WORDS = 3  # leading words of a file name that may form a patient ID
# Image names by the normalized ID of their directory at one depth, or of a file name prefix.
LevelIndex = dict[str, set[str]]


class RowMatches(NamedTuple):
    """The images that each row of a sheet refers to.

    Attributes:
        images: A frozenset of image names for each line.
        columns: The columns that were used for matching.
        is_by_file: Whether the first of `columns` contains file names.
    """

    images: pd.Series
    columns: list[str]
    is_by_file: bool


class RowMatcher:
    """Matches sheet rows to `images`.

    Args:
        images: The image paths by name.
        groups: The group of each image, if a pattern or layout gave it.

    Attributes:
        image_index: The images by file name.
        has_patients: Whether `groups` or the directory names identify the patients.
    """

    def __init__(self, images: Mapping[str, Path], groups: pd.Series | None = None) -> None:
        self._images = images
        self.image_index = ImageIndex(images)
        self.has_patients = groups is not None
        by_directory: dict[int, LevelIndex] = defaultdict(lambda: defaultdict(set))
        by_prefix: dict[int, LevelIndex] = defaultdict(lambda: defaultdict(set))
        for name, path in images.items():
            # Start at the input directory, which may itself be a patient's.
            for depth, directory in enumerate(path.parts[-name.count("/") - 2 : -1]):
                by_directory[depth][normalize_id(directory)].add(name)
                self.has_patients |= is_patient_name(directory)
            separators = list(re.finditer(r"[-_ ]+", path.stem))[:_MAX_PREFIX_WORDS]
            for depth, separator in enumerate(separators):
                by_prefix[depth][normalize_id(path.stem[: separator.start()])].add(name)
        if groups is not None:
            for image_name, group in groups.dropna().items():
                by_directory[-1][normalize_id(group)].add(str(image_name))
        self._directory_levels = list(by_directory.values())
        self._prefix_levels = list(by_prefix.values())

    def match_rows(
        self, sheet: pd.DataFrame, image_column: str | None, group_column: str | None
    ) -> RowMatches:
        """Match each row of `sheet` to the images that fit all its file and directory cells.

        Raises:
            InputError: A cell, or the choice of the file name column, is ambiguous.
        """
        column = image_column or self._find_file_column(sheet, group_column)
        file_matches = sheet[column].map(self.image_index.find_matches) if column else None
        if not column or file_matches is None or not file_matches.map(bool).any():
            return self._match_by_directory(sheet, image_column or group_column)
        directory_matches = self._match_by_directory(sheet, group_column)
        # Plain numbers that match file names may only be row numbers in a sheet of patients.
        is_certain = (
            image_column or matches_heading(column, FILE_HEADING) or not _is_numeric(sheet[column])
        )
        is_unique = file_matches.map(self._count_files).max() == 1
        unique_count = _count_images(file_matches) if is_unique else 0
        if is_certain or unique_count >= _count_images(directory_matches.images):
            return self._match_by_file(sheet, column, group_column)
        return directory_matches

    def _count_files(self, names: Iterable[str]) -> int:
        """Count the files of the samples `names`. A row for a file applies to all its samples."""
        return len({self._images[name] for name in names})

    def _find_file_column(self, sheet: pd.DataFrame, group_column: str | None) -> str | None:
        """Return the best-ranked column among those that match over half the maximum of images."""
        matches = {
            str(column): cells.map(self.image_index.find_matches) for column, cells in sheet.items()
        }
        counts = {column: _count_images(images) for column, images in matches.items()}

        def rank_column(column: str) -> tuple[bool, ...]:
            return (
                matches_heading(column, FILE_HEADING),
                not _is_numeric(sheet[column]),
                not matches_heading(column, COUNTER_HEADING),
                column != group_column,
            )

        candidates = [column for column in counts if 2 * counts[column] > max(counts.values())]
        if not candidates:
            return None
        best, *others = sorted(
            candidates, key=lambda column: (rank_column(column), counts[column]), reverse=True
        )
        for other in others:
            pairs = zip(matches[best], matches[other], strict=True)
            if rank_column(other) == rank_column(best) and any(
                first and second and set(first).isdisjoint(second) for first, second in pairs
            ):
                raise InputError(
                    f"Both {best} and {other} could name the images; choose with --image-column."
                )
        return best

    def _match_by_file(
        self, sheet: pd.DataFrame, column: str, group_column: str | None
    ) -> RowMatches:
        """Match by the file names in `column`. Directory columns disambiguate repeated names."""
        cells = sheet[column]
        used_columns = [column]
        matches = cells.map(
            {cell: frozenset(self.image_index.find_matches(cell)) for cell in set(cells)}
        )
        if (
            matches.map(self._count_files).max() > 1
            or matches[matches.map(bool)].duplicated().any()
        ):
            by_column = self._match_directory_columns(
                sheet.drop(columns=column), group_column, self._directory_levels
            )
            matches = _intersect_matches([matches, *by_column.values()], sheet.index)
            used_columns += dict.fromkeys(name for name, _ in by_column)
        for line, images in matches[matches.map(self._count_files) > 1].items():
            raise InputError(
                f"'{cells[line]}' in line {line} could be {format_list(sorted(images))}; add its "
                "folder or extension."
            )
        # If one row's path shares more directories with an image, other rows refer to other files.
        image_by_line = {line: min(images) for line, images in matches.items() if images}
        depths = {
            line: self.image_index.count_shared_directories(cells[line], image)
            for line, image in image_by_line.items()
        }
        max_depths = {
            image_by_line[line]: depths[line] for line in sorted(depths, key=depths.__getitem__)
        }
        for line, image in image_by_line.items():
            if depths[line] < min(max_depths[image], len(split_path(cells[line])) - 1):
                matches[line] = frozenset()
        return RowMatches(matches, used_columns, is_by_file=True)

    def _match_by_directory(self, sheet: pd.DataFrame, group_column: str | None) -> RowMatches:
        """Match by directory names and file name prefixes."""
        by_column = self._match_directory_columns(
            sheet, group_column, self._directory_levels + self._prefix_levels
        )
        used_columns = list(dict.fromkeys(name for name, _ in by_column))
        # Every patient has a "Slide A", so that can't replace an unmatched file or patient column.
        required = {str(column) for column in sheet if matches_heading(column, FILE_HEADING)}
        if group_column and self.has_patients:
            required.add(group_column)
        column_matches = list(by_column.values()) if required <= set(used_columns) else []
        complete_lines = sheet.index[(sheet[used_columns] != "").all(axis=1)]
        images = _intersect_matches(
            [matches.filter(complete_lines) for matches in column_matches], sheet.index
        )
        return RowMatches(images, used_columns, is_by_file=False)

    def _match_directory_columns(
        self, sheet: pd.DataFrame, group_column: str | None, id_levels: list[LevelIndex]
    ) -> dict[tuple[str, int], pd.Series]:
        """Match every column that names directories. ID columns are looked up in `id_levels`.

        Returns:
            The images of each non-empty row, by column and path component (0 is the last).
        """
        by_column = {}
        for heading, cells in sheet.items():
            has_ids = heading == group_column or matches_heading(heading, f"{NAME_HEADING}|year")
            levels = id_levels if has_ids else self._directory_levels
            paths = [dict(enumerate(split_path(cell)[::-1])) for cell in cells]
            for depth, components in pd.DataFrame(paths, cells.index).items():
                # "2" under the heading Slide may be the directory "Slide 2".
                matches = _match_cells(f"{heading} " + components.dropna(), levels)
                if matches is None and (has_ids or not _is_numeric(cells)):  # not an age
                    matches = _match_cells(components.dropna(), levels)
                if matches is not None:
                    by_column[heading, depth] = matches
                elif depth == 0:  # a path must end in one of the images' directories
                    break
        return by_column


def _match_cells(cells: pd.Series, levels: list[LevelIndex]) -> pd.Series | None:
    """Return each cell's images in the level that matches most `cells`, or None if none does."""
    keys = cells.map(normalize_id)
    directories_by_key, level = max(
        ((_find_directories(set(keys), level), level) for level in levels),
        key=lambda candidate: (len(candidate[0]), -len(candidate[1])),
    )
    if not directories_by_key:
        return None
    for key, directories in directories_by_key.items():
        if len(directories) > 1:
            raise InputError(
                f"'{key}' could be the folders {format_list(directories)}; write it in full."
            )
    return keys.map(
        lambda key: level[directories_by_key[key][0]] if key in directories_by_key else set()
    )


def _find_directories(keys: set[str], level: LevelIndex) -> dict[str, list[str]]:
    """Return the directories in `level` that each of `keys` matches, if there are any.

    `7` matches `Case 7` and vice versa, but `Case 7` does not match `Donor 7`.
    """
    by_number = defaultdict(list)
    for directory in level:
        by_number[strip_id_prefix(directory)].append(directory)
    matches = {}
    for key in keys:
        number = strip_id_prefix(key)
        if key in level:
            matches[key] = [key]
        elif directories := [name for name in by_number.get(number, ()) if number in (key, name)]:
            matches[key] = directories
    return matches


def _is_numeric(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"[\d.]*").all())


def _count_images(matches: pd.Series) -> int:
    """Count the distinct images in `matches`, visiting each shared collection only once."""
    collections = {id(images): images for images in matches}
    return len(set().union(*collections.values()))


def _intersect_matches(column_matches: list[pd.Series], lines: pd.Index) -> pd.Series:
    """Return, for each of `lines`, the images that all of its non-empty cells match."""
    columns = [matches.to_dict() for matches in column_matches]
    intersections = []
    for line in lines:
        sets = sorted((column[line] for column in columns if line in column), key=len)
        intersections.append(frozenset(sets[0].intersection(*sets[1:]) if sets else ()))
    return pd.Series(intersections, lines)
