"""The design of a feature table, which may have been given to the run that wrote it."""

import pandas as pd

from pyfijimorph.jobs.table_inputs import TableSource, find_run_record
from pyfijimorph.study.design import Design, resolve_design


def resolve_table_design(
    source: TableSource, rows: pd.DataFrame, pairing: str | None
) -> tuple[pd.DataFrame, Design]:
    """Apply `resolve_design` to `rows`. `pairing` defaults to `--design` of the run of `source`."""
    table, design = resolve_design(rows, pairing)
    record = find_run_record(source) if pairing is None and design.shared_groups else None
    if record and record.design and record.design.is_pairing_explicit:
        return resolve_design(rows, record.design.pairing)
    return table, design
