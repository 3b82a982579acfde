"""Tests of writing Excel workbooks."""

import numpy as np
import pandas as pd

from pyfijimorph.io.tables import workbooks


def test_to_workbook_splits_long_table_across_worksheets(tmp_path, monkeypatch):
    monkeypatch.setattr(workbooks, "_MAX_WORKSHEET_ROWS", 2)
    table = pd.DataFrame({"a": [1.5, np.nan, 3], "b": ["x\x07", "#N/A", None]})
    (tmp_path / "a.xlsx").write_bytes(workbooks.to_workbook({"t": table}))
    assert workbooks.read_workbook(tmp_path / "a.xlsx") == {
        "t": [["a", "b"], ["1.5", "x\ufffd"], ["", "#N/A"]],
        "t 2": [["a", "b"], ["3", ""]],
    }
