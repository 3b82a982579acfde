"""Detection of the columns that only identify or count rows, and so must not be features."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import merge_spellings
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.tables.header import (
    COUNTER_HEADING,
    FILE_HEADING,
    NAME_HEADING,
    matches_heading,
)
from pyfijimorph.io.tables.numbers import is_text
from pyfijimorph.study.labels.columns import (
    ROI_NAME_PATTERN,
    ColumnNames,
    contains_file_names,
    find_column,
    is_id_heading,
    is_patient_id_like,
)

_MIN_ROW_COUNT = 8  # fewer values may be ordered by coincidence


class IdColumns(NamedTuple):
    """The ID columns of a table.

    Attributes:
        columns: All identifier and counter columns.
        image: The one that best names each row.
        group: The one that several rows share, if it is to serve as the group.
    """

    columns: list[str]
    image: str | None
    group: str | None


def find_id_columns(
    table: pd.DataFrame,
    column_names: ColumnNames,
    group_column: str | None,
    classes: pd.Series | None,
    *,
    reject_ambiguous: bool,
    is_arff: bool,
) -> IdColumns:
    """Find the ID columns of `table`.

    Args:
        table: The columns that are not the class, the group or declared features.
        column_names: The columns that the user specified.
        group_column: The group column, if one was found.
        classes: The class of each row, if known.
        reject_ambiguous: Raise if a column could be either an ID or a feature.
        is_arff: Whether `table` is from an ARFF, where integers are floats.

    Raises:
        InputError: The specified image column is missing, or a column is ambiguous.
    """
    image_column = column_names.image and find_column(table, column_names.image)
    identifiers = [
        str(name)
        for name, cells in table.items()
        if name == image_column
        or matches_heading(name, f"{FILE_HEADING}|{NAME_HEADING}")
        or is_id_heading(str(name))
        or contains_file_names(cells)
        or (matches_heading(name, "label") and cells.astype(str).str.contains(":").all())
    ]
    integer_columns = {
        str(name): integers
        for name, cells in table.drop(columns=identifiers).items()
        if (integers := _parse_integers(cells, is_arff)) is not None
    }
    partitions = [table[name] for name in identifiers] + ([] if classes is None else [classes])
    counters = [
        str(name)
        for name in table.columns.difference(identifiers, sort=False)
        if matches_heading(name, COUNTER_HEADING)
        or (name in integer_columns and _is_row_counter(integer_columns[name], partitions))
    ]
    if inferred := [name for name in counters if not matches_heading(name, COUNTER_HEADING)]:
        add_notice(
            f"{format_list(inferred)} only counts the rows. If it is a feature, pass --feature."
        )
    has_group = bool(group_column or column_names.group)
    ids = pd.DataFrame({name: extract_image_titles(table[name]) for name in identifiers})
    shared_id = None if has_group else _find_shared_id(ids, reject_ambiguous)
    if reject_ambiguous:
        for name, cells in table.drop(columns=identifiers + counters).items():
            integers = integer_columns.get(str(name))
            is_leading = not identifiers and name == table.columns[0]
            if integers is not None and _is_serial_number(integers, allow_gaps=is_leading):
                raise InputError(
                    f"'{name}' increases from each row to the next. It could number the samples "
                    f"(--image-column '{name}') or be a feature (--feature '{name}'); specify "
                    "which."
                )
            is_discrete = integers is not None or _contains_text(cells)
            if not (has_group or shared_id) and is_discrete and is_patient_id_like(cells, classes):
                raise InputError(
                    f"Several rows share each value of '{name}'. It could be the patient "
                    f"(--group-column '{name}') or a feature (--feature '{name}'); specify which."
                )
    best_identifier = min(
        identifiers,
        key=lambda name: (not matches_heading(name, FILE_HEADING), -table[name].nunique()),
        default=None,
    )
    return IdColumns(identifiers + counters, image_column or best_identifier, shared_id)


def extract_image_titles(cells: pd.Series) -> pd.Series:
    """Reduce ImageJ's labels, `TITLE:ROI:SLICE`, to the image that each row was measured in.

    If all rows have one title, it is a stack's, so its slices are the images. Other `cells` are
    returned unchanged.
    """
    texts = cells.astype(object).fillna("").astype(str)
    if not (contains_file_names(cells) or matches_heading(cells.name, "label")):
        return cells
    titles = texts.str.replace(r":(?![\\/]).*", "", regex=True)
    if titles.nunique() > 1:
        return titles
    return texts.str.replace(ROI_NAME_PATTERN, "", regex=True)


def _find_shared_id(identifiers: pd.DataFrame, reject_ambiguous: bool) -> str | None:
    """Return the coarsest of `identifiers` that repeats, as an image name does for its nuclei."""
    ids = pd.DataFrame({name: merge_spellings(cells) for name, cells in identifiers.items()})
    min_filled = max(len(identifiers) // 2, 1)
    distinct_counts = ids.dropna(axis=1, thresh=min_filled).nunique().sort_values(kind="stable")
    shared = [str(name) for name, count in distinct_counts.items() if 1 < count < ids[name].count()]
    if not shared:
        return None
    coarsest, *finer_ids = shared
    for finer in finer_ids:
        if reject_ambiguous and ids.groupby(finer)[coarsest].nunique().max() > 1:
            raise InputError(
                f"Rows share both {coarsest} and {finer}, and either could be the patient; "
                "choose with --group-column."
            )
    return coarsest


def _parse_integers(cells: pd.Series, is_arff: bool) -> np.ndarray | None:
    """Return `cells` as floats if they are written as integers, and otherwise None.

    An ID is not written as 17.0, except in an ARFF, which has only floats.
    """
    if pd.api.types.is_float_dtype(cells):
        return cells.to_numpy() if is_arff and (cells % 1 == 0).all() else None
    if pd.api.types.is_bool_dtype(cells) or not cells.astype(str).str.fullmatch(r"\d+").all():
        return None
    return cells.astype(str).astype(float).to_numpy()


def _contains_text(cells: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(cells) and any(
        is_text(str(cell)) for cell in cells.dropna().head(3)
    )


def _is_serial_number(integers: np.ndarray, *, allow_gaps: bool) -> bool:
    """Return whether `integers` increase by 1 or, with `allow_gaps`, by any positive step."""
    steps = np.diff(integers)
    return len(integers) >= _MIN_ROW_COUNT and bool((steps > 0 if allow_gaps else steps == 1).all())


def _is_row_counter(integers: np.ndarray, partitions: list[pd.Series]) -> bool:
    """Return whether `integers` count rows from 0 or 1.

    They either number all rows in any order, or restart for each value of one of `partitions`.
    """
    if len(integers) < _MIN_ROW_COUNT or integers.min() > 1:
        return False
    indices = integers - integers.min()
    if np.array_equal(np.sort(indices), np.arange(len(integers))):
        return True
    return bool(indices.max() > 3) and any(
        np.array_equal(indices, partition.groupby(partition.astype(str)).cumcount())
        for partition in partitions
    )
