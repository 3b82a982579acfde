"""Table arguments of jobs, and the unit of length in which a table was measured."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from pyfijimorph.core.errors import InputError
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.io.tables.files import get_table_suffix
from pyfijimorph.jobs.outputs import WORKBOOK_FILE_NAME
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.feature_table import TABLE_SUFFIXES, FeatureTable, parse_relation_unit

TableSource: TypeAlias = Path | pd.DataFrame


def to_table_source(table: Any) -> TableSource:
    """Return `table` as an absolute path or a DataFrame; raise `InputError` if it is neither."""
    if isinstance(table, pd.DataFrame):
        return table
    if not isinstance(table, str | os.PathLike):
        raise InputError(f"A table must be a file or a DataFrame; received {type(table).__name__}.")
    return to_absolute_paths(table)[0]


def detect_table_source(argument: Any) -> TableSource | None:
    """Return the table in an `argument` that is images or a table; None if it is images."""
    if isinstance(argument, list | tuple) and len(argument) == 1:
        argument = argument[0]
    is_path = isinstance(argument, str | os.PathLike)
    is_table_file = is_path and get_table_suffix(Path(argument)) in TABLE_SUFFIXES
    if is_table_file or isinstance(argument, pd.DataFrame):
        return to_table_source(argument)
    return None


def select_paths(*sources: TableSource | None) -> list[Path]:
    """Return those of `sources` that are files."""
    return [source for source in sources if isinstance(source, Path)]


def find_run_record(source: TableSource) -> RunRecord | None:
    """Return the record of the job that measured `source`, if it is that job's feature table."""
    if isinstance(source, Path) and (
        source.stem == "features" or source.name == WORKBOOK_FILE_NAME
    ):
        with suppress(InputError):  # the run.json may belong to another program
            record = RunRecord.read(source.parent)
            return record if record.unit else None
    return None


def get_table_unit(source: TableSource, table: FeatureTable) -> str | None:
    """Return "micrometres" or "pixels", from the run record or the ARFF relation; else None."""
    if record := find_run_record(source):
        return "micrometres" if record.pixel_size else "pixels"
    return parse_relation_unit(table.relation)


def check_same_unit(first_unit: str | None, second_unit: str | None) -> None:
    """Raise `InputError` if both units are known and they differ."""
    if first_unit and second_unit and first_unit != second_unit:
        raise InputError(
            "One table is in pixels and the other in µm; measure both with a --pixel-size."
        )
