"""Reading of manually edited CSV, TSV and XLSX files; writing of formula-safe CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import TypeVar

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.storage import read_bytes
from pyfijimorph.io.tables.files import check_table_size, read_table_text
from pyfijimorph.io.tables.header import (
    CLASS_HEADING,
    Rows,
    find_header_line,
    is_units_row,
    matches_heading,
    normalize_heading,
)
from pyfijimorph.io.tables.workbooks import read_workbook

CellT = TypeVar("CellT")

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_MAX_CELL_LINES = 6
_INSPECTED_ROW_COUNT = 50
_SNIFFED_CHARACTER_COUNT = 200_000
_NEGATIVE_NUMBER_PATTERN = r"-\d+(\.\d+)?([Ee]-?\d+)?"
_FORMULA_PATTERN = r"'*[=+\-@\t\r]"
# A tree can split on a value's last digit, and pandas round-trips floats by default only from 3.1.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_ROUND_TRIP_OPTIONS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def read_sheet(path: Path, class_column: str | None = None) -> pd.DataFrame:
    """Read the only table in `path`. See `read_sheets`.

    Raises:
        InputError: As for `read_sheets`, or a workbook has several such tables.
    """
    sheets = read_sheets(path, class_column)
    if len(sheets) > 1:
        raise InputError(
            f"{path.name} has several sheets of data ({format_list(sheets)}); keep one."
        )
    return next(iter(sheets.values()))


def read_sheets(path: Path, class_column: str | None = None) -> dict[str, pd.DataFrame]:
    """Read each worksheet of `path` that has a class column or, if none has, a table.

    Args:
        path: A delimited text file or an Excel workbook.
        class_column: The heading of the class column, if it is not a standard one.

    Returns:
        Tables by worksheet name, which is "" for a text file. Each has string cells and is indexed
        by line number. Titles, a units row, empty rows and unnamed columns are dropped.

    Raises:
        InputError: The file is unreadable, too large or malformed, or has no header or no rows.
    """
    check_table_size(path)
    suffix = path.suffix.lower()
    # ImageJ saves plain text as .xls.
    is_binary_xls = suffix == ".xls" and read_bytes(path).startswith(_XLS_MAGIC)
    if suffix in (".ods", ".numbers") or is_binary_xls:
        raise InputError(f"{path.name} can't be read as {path.suffix}; save it as .xlsx or .csv.")
    if suffix in WORKBOOK_SUFFIXES:
        sheets = {
            name: _clean_rows(enumerate(rows, 1)) for name, rows in read_workbook(path).items()
        }
    else:
        sheets = {"": _read_delimited_rows(path)}
    sheets = {name: rows for name, rows in sheets.items() if len(rows) > 1}
    if not sheets:
        raise InputError(f"{path.name} has no rows under a header.")
    pattern = re.escape(normalize_heading(class_column)) if class_column else CLASS_HEADING
    with_class = {name: rows for name, rows in sheets.items() if _has_heading(rows, pattern)}
    return {name: _build_table(rows, path.name) for name, rows in (with_class or sheets).items()}


def to_csv(table: pd.DataFrame, *, header: bool = True, numbers_are_text: bool = False) -> str:
    """Format `table` as CSV, with an apostrophe before text that a spreadsheet would evaluate.

    Args:
        table: The table. Its index is not written.
        header: Whether to write the column names.
        numbers_are_text: Whether numbers are stored as strings, so negative ones stay unescaped.

    Returns:
        The CSV text, with LF line endings.
    """

    def escape_formula(cell: object) -> object:
        if not (isinstance(cell, str) and re.match(_FORMULA_PATTERN, cell)):
            return cell
        is_number = numbers_are_text and re.fullmatch(_NEGATIVE_NUMBER_PATTERN, cell)
        return cell if is_number else f"'{cell}"

    escaped = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = table[name].astype(object).map(escape_formula)
    escaped = escaped.rename(columns=escape_formula)
    return escaped.to_csv(index=False, header=header, lineterminator="\n")


def read_csv(path: Path, text_columns: Collection[str]) -> pd.DataFrame:
    """Read a file written by `to_csv`, with `text_columns` as str and only empty cells as NaN."""
    table = pd.read_csv(
        path,
        dtype=dict.fromkeys(text_columns, str),
        keep_default_na=False,
        na_values=[""],
        **_ROUND_TRIP_OPTIONS,
    )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        column = table[name]  # without `astype`, `map` would make an empty column numeric
        table[name] = column.map(_strip_formula_escape, na_action="ignore").astype(column.dtype)
    return table.rename(columns=_strip_formula_escape)


def _build_table(rows: Rows, source_name: str) -> pd.DataFrame:
    """Split `rows` into header and body, and validate them."""
    header_line = find_header_line(rows, source_name)
    header = rows[header_line]
    body = {line: row for line, row in rows.items() if line > header_line and row != header}
    first_rows = list(islice(body.values(), _INSPECTED_ROW_COUNT))
    if len(first_rows) > 2 and is_units_row(first_rows[0], first_rows[1:]):
        add_notice(f"Line {min(body)} of {source_name} contains units, and is skipped.")
        del body[min(body)]
    if not body:
        raise InputError(f"{source_name} has no rows under its header in line {header_line}.")
    if duplicates := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source_name} has two columns named '{duplicates[0]}'; rename one.")
    for line, row in body.items():
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {source_name} has more cells than its header in line "
                f"{header_line}; look for an extra separator or a decimal comma."
            )
    cells = [(row + [""] * len(header))[: len(header)] for row in body.values()]
    table = pd.DataFrame(cells, index=list(body), columns=header, dtype=str)
    return table.loc[:, [bool(name) for name in header]]  # unnamed columns are row numbers or notes


def _strip_formula_escape(cell: CellT) -> CellT | str:
    if isinstance(cell, str) and re.match(f"'{_FORMULA_PATTERN}", cell):
        return cell[1:]
    return cell


def _clean_rows(numbered_rows: Iterable[tuple[int, list[str]]]) -> Rows:
    """Strip each cell, and drop empty rows and Markdown code fences."""
    rows = {
        line: [_strip_formula_escape(cell.strip().replace("\n", " ")) for cell in row]
        for line, row in numbered_rows
    }
    return {line: row for line, row in rows.items() if any(row) and not row[0].startswith("```")}


def _read_delimited_rows(path: Path) -> Rows:
    """Read the text file `path`, with the delimiter that gives the most rows of equal width."""
    text = read_table_text(path)

    def parse_rows(content: str, delimiter: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(content), delimiter=delimiter, skipinitialspace=True)
        try:
            return [(reader.line_num, row) for row in reader]
        except csv.Error as error:
            raise InputError(
                f"{path.name} is not a table (line {reader.line_num}: {error})."
            ) from None

    def count_consistent_rows(delimiter: str) -> int:
        rows = _clean_rows(parse_rows(text[:_SNIFFED_CHARACTER_COUNT], delimiter))
        width_counts = Counter(len(row) for row in rows.values())
        return max((count for width, count in width_counts.items() if width > 1), default=0)

    # The comma is last so that it loses ties: with another delimiter, it is a decimal separator.
    delimiter = max("\t;|,", key=count_consistent_rows)
    # The padding makes an unclosed quotation mark near the end of the file exceed the limit too.
    rows = parse_rows(text + "\n" * _MAX_CELL_LINES, delimiter)
    start_line = 1
    for end_line, row in rows:
        if any(cell.count("\n") >= _MAX_CELL_LINES for cell in row):
            raise InputError(
                f"A quotation mark in line {start_line} of {path.name} is never closed."
            )
        start_line = end_line + 1
    return _clean_rows(rows)


def _has_heading(rows: Rows, pattern: str) -> bool:
    return any(
        matches_heading(cell, pattern)
        for row in islice(rows.values(), _INSPECTED_ROW_COUNT)
        if sum(map(bool, row)) > 1
        for cell in row
    )
