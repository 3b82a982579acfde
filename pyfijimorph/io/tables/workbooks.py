"""Reading and writing of Excel workbooks."""

import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import read_bytes, replace_invalid_xml_characters

_MAX_WORKSHEET_ROWS = 2**20 - 1  # excluding the header
_MAX_WORKSHEET_COLUMNS = 2**14
_FEATURE_SHEET = "features"


def read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """Read every worksheet of `path` as rows of strings, starting at its first row.

    A vertically merged cell, such as a patient's over their images, is repeated in each row. Of a
    workbook that a job exported, only the feature table is returned.

    Raises:
        InputError: The file is unreadable, damaged or not a workbook.
    """
    content = io.BytesIO(read_bytes(path))
    try:
        sheets = pd.read_excel(content, sheet_name=None, header=None, dtype=str, na_filter=False)
        merged_ranges = _find_merged_ranges(content)
    except Exception:
        raise InputError(f"{path.name} is damaged or not an Excel workbook.") from None
    grids = {name: sheet.to_numpy(object, copy=True) for name, sheet in sheets.items()}
    for name, column, first_row, last_row in merged_ranges:
        cells = grids[name][first_row - 1 : last_row, column - 1 : column]
        cells[1:] = cells[:1]
    rows_by_sheet = {name: grid.tolist() for name, grid in grids.items()}
    return _join_feature_sheets(rows_by_sheet) if _is_exported(rows_by_sheet) else rows_by_sheet


def to_workbook(tables: Mapping[str, pd.DataFrame]) -> bytes:
    """Encode `tables` as XLSX, with a worksheet for each, or several beyond Excel's size limits.

    Strings are never written as formulas. Missing and infinite values become empty cells.
    """
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    workbook = openpyxl.Workbook(write_only=True)

    def to_cell(value: object) -> object:
        if isinstance(value, str):
            cell = WriteOnlyCell(sheet, replace_invalid_xml_characters(value))
            cell.data_type = "s"
            return cell
        return None if pd.isna(value) or value in (math.inf, -math.inf) else value

    for name, table in tables.items():
        for title, block in _split_table(name, table):
            sheet = workbook.create_sheet(title)
            sheet.freeze_panes = "A2"
            sheet.append([to_cell(str(heading)) for heading in block])
            for row in block.itertuples(index=False, name=None):
                sheet.append(list(map(to_cell, row)))
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def _split_table(name: str, table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield `(title, block)` for each worksheet of `table`. Every block has the first column.

    Further rows go to "NAME 2", and further columns to "NAME (2)".
    """
    column_count = len(table.columns)
    column_starts = range(1, max(column_count, 2), _MAX_WORKSHEET_COLUMNS - 1)
    for row_part, row_start in enumerate(range(0, max(len(table), 1), _MAX_WORKSHEET_ROWS), 1):
        rows = table.iloc[row_start : row_start + _MAX_WORKSHEET_ROWS]
        title = f"{name} {row_part}" if row_part > 1 else name
        for column_part, start in enumerate(column_starts, 1):
            columns = rows.iloc[:, start : start + _MAX_WORKSHEET_COLUMNS - 1]
            block = pd.concat([rows.iloc[:, :1], columns], axis=1)
            yield f"{title} ({column_part})" if column_part > 1 else title, block


def _is_exported(sheets: Mapping[str, list[list[str]]]) -> bool:
    """Return whether the first of `sheets` has the title and first heading of a feature table."""
    title, rows = next(iter(sheets.items()), ("", []))
    return title == _FEATURE_SHEET and bool(rows) and rows[0][:1] == ["image"]


def _join_feature_sheets(sheets: Mapping[str, list[list[str]]]) -> dict[str, list[list[str]]]:
    """Return the feature table alone, undoing `_split_table`."""
    row_parts: dict[str, list[list[str]]] = {}
    for title, rows in sheets.items():
        if match := re.fullmatch(rf"({_FEATURE_SHEET}(?: \d+)?)( \(\d+\))?", title):
            left_rows = row_parts.setdefault(match[1], rows)
            if left_rows is rows:
                continue
            if [row[:1] for row in left_rows] != [row[:1] for row in rows]:
                raise InputError(f"The sheets {match[1]} and {title} must list the same images.")
            row_parts[match[1]] = [
                left + right[1:] for left, right in zip(left_rows, rows, strict=True)
            ]
    first_part, *other_parts = row_parts.values()
    if any(part[:1] != first_part[:1] for part in other_parts):
        return row_parts
    return {_FEATURE_SHEET: first_part + [row for part in other_parts for row in part[1:]]}


def _find_merged_ranges(content: io.BytesIO) -> list[tuple[str, int, int, int]]:
    """Return the worksheet and one-based first column, first row and last row of each range.

    pandas does not expose merged cells, so this loads the workbook again.
    """
    import openpyxl

    with zipfile.ZipFile(content) as archive:  # skip the slow second load if nothing is merged
        if not any(b"mergeCell" in archive.read(name) for name in archive.namelist()):
            return []
    return [
        (sheet.title, merged.min_col, merged.min_row, merged.max_row)
        for sheet in openpyxl.load_workbook(content).worksheets
        for merged in sheet.merged_cells.ranges
    ]
