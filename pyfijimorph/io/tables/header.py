"""Recognition of standard column headings, and detection of a sheet's header row."""

import re
from collections import Counter
from itertools import islice

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.normalization import PATIENT_WORDS, normalize_name
from pyfijimorph.io.images.formats import IMAGE_SUFFIXES
from pyfijimorph.io.tables.numbers import is_number_like, is_text

Rows = dict[int, list[str]]  # cells by line number

SPECIMEN_WORDS = "slide|sample|specimen|block|section"  # subdivisions of a patient
_ID = "(id|no|nr|num|number|code|ref)"
# Patterns for the headings of non-feature columns, matched after `normalize_heading`.
FILE_HEADING = f"(image|file)(name|file|path|{_ID})?|path"
CLASS_HEADING = (
    "class(es|name)?|labels?|category|target|outcome|(final)?(dx|diagn[oó]s(is|e|i|tico?))"
)
GROUP_HEADING = f"(n|{_ID})?({PATIENT_WORDS}|group)({_ID}|name)?|(pat|pt){_ID}|mrn"
NAME_HEADING = f"name|slice|id|({SPECIMEN_WORDS}|folder)({_ID}|name)?"
COUNTER_HEADING = f"no|nr|unnamed0|object{_ID}?"
_STANDARD_HEADING = "|".join((FILE_HEADING, CLASS_HEADING, GROUP_HEADING, NAME_HEADING))

_MAX_PREAMBLE_ROWS = 50
_LOOKAHEAD_ROWS = 200


def matches_heading(heading: object, pattern: str) -> bool:
    """Return whether the normalized `heading` fully matches the regular expression `pattern`."""
    return bool(re.fullmatch(pattern, normalize_heading(str(heading))))


def normalize_heading(heading: str) -> str:
    """Remove case, spaces, punctuation and CellProfiler's `Metadata_` prefix from `heading`."""
    text = normalize_name(heading).removeprefix("metadata_")
    return re.sub(r"[\W_]", "", text.replace("#", "no")) or heading


def find_header_line(rows: Rows, source_name: str) -> int:
    """Return the line number of the header in `rows`.

    Among the full rows above the data, it is the one with the most standard headings, and then
    with the most non-empty cells. The rows above it are titles.

    Raises:
        InputError: The first full row is already data.
    """
    head = dict(islice(rows.items(), _MAX_PREAMBLE_ROWS + _LOOKAHEAD_ROWS))
    widths = {line: sum(map(bool, row)) for line, row in head.items()}
    width_counts = Counter(widths.values())
    modal_width = max(width_counts, key=lambda width: (width_counts[width] * (width > 1), width))
    min_width = min(modal_width, max(2, modal_width - 1))
    full_lines = [line for line in head if widths[line] >= min_width]
    scores: dict[int, tuple[int, int]] = {}
    for index, line in enumerate(full_lines[:_MAX_PREAMBLE_ROWS]):
        row = head[line]
        rows_below = [head[later] for later in full_lines[index + 1 :] if head[later] != row]
        heading_count = _count_standard_headings(row, rows_below)
        if not heading_count and _is_data_row(row, rows_below):
            if scores or widths[line] >= modal_width:  # a shorter row may be a title with a year
                break
        elif rows_below or not scores:
            scores[line] = heading_count, widths[line]
    if not scores:
        raise InputError(f"{source_name} has no header; add a first row that names its columns.")
    return max(scores, key=scores.__getitem__)


def is_units_row(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `row` has neither numbers nor sample values, above a numeric column."""
    return (
        any(_is_numeric_column(_get_column(rows_below, index)) for index in range(len(row)))
        and not any(map(is_number_like, row))
        and not _has_sample_values(row, rows_below)
    )


def _count_standard_headings(row: list[str], rows_below: list[list[str]]) -> int:
    """Count the standard headings. A cell that recurs below, such as a class "target", is data."""
    return sum(
        matches_heading(cell, _STANDARD_HEADING) and cell not in _get_column(rows_below, index)
        for index, cell in enumerate(row)
    )


def _is_data_row(row: list[str], rows_below: list[list[str]]) -> bool:
    cells_above_numbers = [
        cell for index, cell in enumerate(row) if _is_numeric_column(_get_column(rows_below, index))
    ]
    if any(map(is_text, cells_above_numbers)):
        return False
    return any(map(is_number_like, cells_above_numbers)) or _has_sample_values(row, rows_below)


def _has_sample_values(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `row` has an image file name, or text that recurs in its column."""
    return any(
        is_text(cell)
        and (cell in _get_column(rows_below, index) or cell.lower().endswith(tuple(IMAGE_SUFFIXES)))
        for index, cell in enumerate(row)
    )


def _get_column(rows: list[list[str]], index: int) -> list[str]:
    """Return the non-empty cells of column `index`, within the lookahead."""
    return [row[index] for row in rows[:_LOOKAHEAD_ROWS] if index < len(row) and row[index]]


def _is_numeric_column(cells: list[str]) -> bool:
    return sum(map(is_number_like, cells)) > sum(map(is_text, cells))
