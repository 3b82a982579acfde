"""Parsing of text cells as numbers, with one decimal separator for the whole table."""

import re

import pandas as pd

from pyfijimorph.core.errors import InputError

_MISSING_VALUES = {"", "?", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER_LIKE_PATTERN = r"[-+−(]?[\d.,' \u00a0\u202f]*\d[\d.,]*(?:[eE][-+]?\d+)?\)?\s*%?"
_GROUPED_INTEGER_PATTERN = r"[-+]?[1-9]\d{0,2}(?:[%s]\d{3})+"  # %s is the thousands separator


def is_number_like(cell: str) -> bool:
    """Return whether `cell` resembles a number in any locale."""
    return bool(re.fullmatch(_NUMBER_LIKE_PATTERN, cell))


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither number-like nor a missing-value marker."""
    return cell.lower() not in _MISSING_VALUES and not is_number_like(cell)


def parse_numeric_columns(
    cells: pd.DataFrame, source_name: str, *, all_columns: bool = False
) -> pd.DataFrame:
    """Convert the columns of `cells` that are mostly numbers to float.

    Args:
        cells: String cells, indexed by line number.
        source_name: The table's name in error messages.
        all_columns: Convert every column.

    Returns:
        The table with those columns as float64, NaN where missing. Other columns are unchanged.

    Raises:
        InputError: A cell of such a column is not a number, or the decimal separator is ambiguous.
    """
    if cells.columns.empty:
        return cells
    values = cells.mask(cells.apply(lambda column: column.str.lower().isin(_MISSING_VALUES)))
    is_number = values.apply(lambda column: column.str.fullmatch(_NUMBER_LIKE_PATTERN, na=False))
    numeric_columns = [
        name for name in cells if all_columns or is_number[name].sum() * 2 > values[name].count()
    ]
    separator = _detect_thousands_separator(
        values[numeric_columns].stack().dropna().astype(str), source_name
    )
    parsed = {}
    for name in numeric_columns:
        texts = values[name].str.replace(separator, "").str.replace(",", ".").str.replace("−", "-")
        if texts.dropna().str.endswith("%").all():
            texts = texts.str.rstrip("% ")
        texts = texts.str.replace(r"(?<=\d)[ '\u00a0\u202f](?=\d{3})", "", regex=True)
        for line, text in texts.dropna().items():
            if not _is_float_literal(text):
                raise InputError(
                    f"'{cells[name][line]}' in line {line} of {source_name} ({name}) is not a "
                    "number; correct it or leave the cell empty."
                )
        parsed[name] = texts.astype(float)
    return cells.assign(**parsed)


def _detect_thousands_separator(values: pd.Series, source_name: str) -> str:
    """Return the thousands separator, or "". Only a value with both separators identifies it."""
    for thousands, decimal in ((",", "."), (".", ",")):
        grouped = values[values.str.contains(thousands, regex=False)]
        has_both = grouped.str.contains(decimal, regex=False).any()
        pattern = rf"{_GROUPED_INTEGER_PATTERN % thousands}(?:[{decimal}]\d+)?"
        if has_both and grouped.str.fullmatch(pattern).all():
            return thousands
    with_comma = values[values.str.contains(",")]
    has_point = values.str.contains(".", regex=False).any()
    if len(with_comma) and (
        has_point or with_comma.str.fullmatch(_GROUPED_INTEGER_PATTERN % ",").all()
    ):
        (line, column), value = next(iter(with_comma.items()))
        raise InputError(
            f"'{value}' in line {line} of {source_name} ({column}) could have a decimal comma or a "
            "thousands separator; save the numbers with one decimal separator and no grouping."
        )
    return ""


def _is_float_literal(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))
