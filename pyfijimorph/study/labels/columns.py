"""Identification of the class and group columns of a label sheet or feature table."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.class_names import are_diagnoses
from pyfijimorph.core.errors import InputError, create_unknown_name_error, format_list
from pyfijimorph.io.images.formats import IMAGE_SUFFIXES
from pyfijimorph.io.tables.header import (
    CLASS_HEADING,
    GROUP_HEADING,
    matches_heading,
    normalize_heading,
)

_MIN_PATIENT_COUNT = 4
_MIN_REPEAT_COUNT = 4
ROI_NAME_PATTERN = r":\d{4,}(?:-\d{4,}){1,2}"  # as ImageJ appends it to an image title


class ColumnNames(NamedTuple):
    """The column names that the user specified.

    Attributes:
        image: The column of image names.
        target: The class column.
        group: The group column, or "none" to state that there is none.
    """

    image: str | None = None
    target: str | None = None
    group: str | None = None


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return the column `name` of `table`, or else the only one equal to it after normalization.

    Raises:
        InputError: There is no such column.
    """
    if name in table:
        return name
    columns = [str(column) for column in table]
    matches = [column for column in columns if normalize_heading(column) == normalize_heading(name)]
    if len(matches) != 1:
        raise create_unknown_name_error("column", name, columns)
    return matches[0]


def find_class_column(table: pd.DataFrame, column_names: ColumnNames) -> str | None:
    """Return the class column of `table`: the specified one, or one with a standard heading.

    Raises:
        InputError: The specified column is missing, or there are several candidates.
    """
    if column_names.target:
        return find_column(table, column_names.target)
    # In ImageJ's tables, `Label` is the image title and not the class.
    candidates = [
        column
        for column in _list_unassigned_columns(table, column_names, CLASS_HEADING)
        if not contains_file_names(table[column])
    ]
    exact_matches = [column for column in candidates if matches_heading(column, "class")]
    return _get_only_column(exact_matches or candidates, "class")


def find_group_column(table: pd.DataFrame, column_names: ColumnNames) -> str | None:
    """Return the group column of `table`: the specified one, or one with a standard heading.

    Raises:
        InputError: The specified column is missing, or there are several candidates.
    """
    if name := column_names.group:
        is_disabled = name.lower() == "none" and name not in table
        return None if is_disabled else find_column(table, name)
    return _get_only_column(_list_unassigned_columns(table, column_names, GROUP_HEADING), "group")


def contains_file_names(cells: pd.Series) -> bool:
    """Return whether any of the first `cells` is an image file name, or ImageJ's `name:slice`."""
    return any(
        re.search(ROI_NAME_PATTERN, text)
        or text.partition(":")[0].lower().endswith(tuple(IMAGE_SUFFIXES))
        for text in map(str, cells.head(20))
    )


def check_inferred_class_column(
    table: pd.DataFrame, class_column: str, column_names: ColumnNames
) -> None:
    """Raise `InputError` if a column headed `group` could be the class, instead of `class_column`.

    That heading may mean a treatment group as well as a patient.
    """
    group_column = None if column_names.group else find_group_column(table, column_names)
    if not group_column or not matches_heading(group_column, "group(name)?"):
        return
    groups, classes = (
        sorted(set(table[name].dropna().astype(str)) - {""})
        for name in (group_column, class_column)
    )
    if are_diagnoses(groups) or (len(groups) <= len(classes) and not are_diagnoses(classes)):
        raise InputError(
            f"The class could be '{group_column}' ({format_list(groups, 3)}; --class-column "
            f"'{group_column}' --group-column '{class_column}') or '{class_column}' "
            f"({format_list(classes, 3)}; --class-column '{class_column}'); specify which."
        )


def is_id_heading(heading: str) -> bool:
    """Return whether `heading` is like `Biopsy id`, `biopsy_id` or `PID`, but not `Lipid`."""
    return bool(re.search(r"(?i:(^|[\W_])id)$|[a-z]I[Dd]$|^[A-Z]{1,2}ID$|^[ps]id$", heading))


def is_patient_id_like(cells: pd.Series, classes: pd.Series | None) -> bool:
    """Return whether `cells` repeat as patient IDs do: in adjacent rows, or within `classes`."""
    values = cells.mask(cells == "").dropna()
    distinct_count = values.nunique()
    if (
        len(values) < 0.9 * len(cells)
        or distinct_count < _MIN_PATIENT_COUNT
        or len(values) - distinct_count < _MIN_REPEAT_COUNT
        or values.duplicated(keep=False).mean() < 0.5
    ):
        return False
    codes = pd.factorize(values)[0]
    is_contiguous = np.count_nonzero(np.diff(codes)) + 1 == distinct_count
    if classes is None or classes.nunique() < 2:
        return bool(is_contiguous)
    class_counts = classes[values.index].groupby(codes).nunique()[np.bincount(codes) > 1]
    return bool(is_contiguous or (class_counts <= 1).mean() >= 0.9)


def _list_unassigned_columns(
    table: pd.DataFrame, column_names: ColumnNames, pattern: str
) -> list[str]:
    """List the columns whose headings match `pattern` and are not in `column_names`."""
    assigned = {normalize_heading(name) for name in column_names if name}
    return [
        str(column)
        for column in table
        if matches_heading(column, pattern) and normalize_heading(str(column)) not in assigned
    ]


def _get_only_column(candidates: list[str], role: str) -> str | None:
    if len(candidates) > 1:
        raise InputError(
            f"Any of {format_list(candidates)} could be the {role}; choose with --{role}-column."
        )
    return candidates[0] if candidates else None
