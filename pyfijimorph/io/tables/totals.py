"""Removal of the summary rows that spreadsheets and ImageJ's Summarize append to a table."""

import numpy as np
import pandas as pd

from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.tables.numbers import is_number_like, is_text

_AGGREGATION_BY_NAME = {
    **{"total": "sum", "sum": "sum", "mean": "mean", "average": "mean"},
    **{"sd": "std", "min": "min", "max": "max", "median": "median"},
}
_INSPECTED_ROW_COUNT = 20


def drop_summary_rows(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop the trailing rows named Total, Mean, SD and so on from the string table `cells`.

    A row with other text, or with numbers that are not that statistic, is a sample and is kept.
    """
    body_length = len(cells)
    while body_length > 1 and _get_aggregation(cells.iloc[body_length - 1]):
        body_length -= 1
    body, candidates = cells.iloc[:body_length], cells.iloc[body_length:]
    # If samples have several text cells (a name and a class), a row with only one is not a sample.
    has_text_columns = body.head(_INSPECTED_ROW_COUNT).map(is_text).sum(axis=1).median() > 1
    summary_lines = [
        line for line, row in candidates.iterrows() if has_text_columns or _is_summary(row, body)
    ]
    if summary_lines:
        add_notice(f"The summary rows from line {summary_lines[0]} of the table are skipped.")
    return cells.drop(index=summary_lines)


def _get_aggregation(row: pd.Series) -> str | None:
    """Return the pandas aggregation that the only text cell of `row` names, if any."""
    texts = [cell for cell in row if is_text(cell)]
    if len(texts) != 1:
        return None
    return _AGGREGATION_BY_NAME.get(normalize_name(texts[0]).partition(":")[0].strip())


def _is_summary(row: pd.Series, body: pd.DataFrame) -> bool:
    """Return whether most numbers in `row` equal its statistic over `body`."""
    columns = [name for name, cell in row.items() if is_number_like(cell)]
    if body.head(_INSPECTED_ROW_COUNT).loc[:, row == ""].map(is_text).all().any():
        return True  # `row` has an empty cell in a column that every sample fills
    expected = [_to_numeric(body[name]).agg(_get_aggregation(row)) for name in columns]
    is_close = np.isclose(_to_numeric(row[columns].astype(str)), expected, rtol=0.01, atol=0.006)
    return bool(is_close.sum() * 2 > len(columns) or not columns)


def _to_numeric(texts: pd.Series) -> pd.Series:
    return pd.to_numeric(texts.str.replace(",", "."), errors="coerce")
