"""Interpretation of a cell model's class names as cell types, grades or both."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MAX_GRADE = 3
_GRADE_RANGES = {
    **dict.fromkeys(("negative", "neg"), (0, 0)),
    **dict.fromkeys(("positive", "pos"), (1, _MAX_GRADE)),
    **dict.fromkeys(("1+", "weak"), (1, 1)),
    **dict.fromkeys(("2+", "moderate"), (2, 2)),
    **dict.fromkeys(("3+", "strong"), (3, 3)),
}


class CellClass(NamedTuple):
    """The meaning of a class name.

    Attributes:
        cell_type: The name without its grade; "" if the name is only a grade.
        min_grade: The lowest grade, from 0 (negative) to 3, that a cell of this class can have.
        max_grade: The highest.
    """

    cell_type: str
    min_grade: int = 0
    max_grade: int = _MAX_GRADE

    @property
    def is_graded(self) -> bool:
        """Whether the name states a grade."""
        return (self.min_grade, self.max_grade) != (0, _MAX_GRADE)


def parse_classes(names: Sequence[str]) -> list[CellClass]:
    """Split each of `names` into a cell type and a grade, as in QuPath's "Tumor: Positive".

    Example:
        >>> parse_classes(["Tumor: 2+", "Stroma"])[0]
        CellClass(cell_type='Tumor', min_grade=2, max_grade=2)
    """
    grade_ranges = dict(_GRADE_RANGES)
    if any(name.endswith("1+") for name in names):  # otherwise, 0 is a counter's number
        grade_ranges["0"] = (0, 0)
    pattern = rf"(?:(.*?)[\s:_-]+)?({'|'.join(map(re.escape, grade_ranges))})"
    matches = [re.fullmatch(pattern, name, re.IGNORECASE | re.ASCII) for name in names]
    return [
        CellClass(match[1] or "", *grade_ranges[match[2].lower()]) if match else CellClass(name)
        for name, match in zip(names, matches, strict=True)
    ]
