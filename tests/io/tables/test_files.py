"""The formats and the size limit of table files."""

import gzip

import numpy as np
import pandas as pd
import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.io.tables import files
from pyfijimorph.io.tables.workbooks import _split_table, to_workbook
from pyfijimorph.study.feature_table import read_feature_table

ARFF = "@relation r\n@attribute a numeric\n@attribute kind {x,y}\n@data\n0.123456789,x\n2,y\n"
CSV = "a,class\n0.123456789,x\n2,y\n"
XRFF = """<?xml version="1.0"?><!DOCTYPE dataset SYSTEM "absent.dtd">
<dataset name="r"><header><attributes>
<attribute class="yes" name="kind" type="nominal"><labels><label>x</label><label>y</label></labels>
</attribute><attribute name="a" type="numeric"/></attributes></header><body><instances>
<instance><value>x</value><value>0.123456789</value></instance>
<instance><value>y</value><value>2</value></instance></instances></body></dataset>"""
TABLES = {"t.arff": ARFF, "t.ARFF.gz": ARFF, "t.xrff": XRFF, "t.xrff.gz": XRFF, "t.csv.gz": CSV}


def write_table(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("name", TABLES)
def test_read_feature_table_reads_each_format(tmp_path, name):
    rows = read_feature_table(write_table(tmp_path / name, TABLES[name]), features=["a"]).rows
    assert list(rows["a"]) == [0.123456789, 2]
    assert list(rows["class"]) == ["x", "y"]


@pytest.mark.parametrize("name", TABLES)
def test_read_feature_table_rejects_oversized_file(tmp_path, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_TABLE_BYTES", 2**20)
    with pytest.raises(InputError, match="over the 1 MB limit"):
        read_feature_table(write_table(tmp_path / name, TABLES[name] + "\n" * 2**20))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff.gz", ARFF, "not a gzip file"),
        ("t.xrff", ARFF, "not an XRFF file"),
        ("t.xrff", XRFF[:-30], "Weka can't read"),
    ],
)
def test_read_feature_table_names_cause_of_malformed_file(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_feature_table(tmp_path / name)


def test_workbook_splits_wide_table_within_excel_limit():
    table = pd.DataFrame(np.zeros((1, 2**14 + 1))).add_prefix("f")
    assert [(title, block.shape[1]) for title, block in _split_table("features", table)] == [
        ("features", 2**14),
        ("features (2)", 2),
    ]


def test_exported_workbook_is_read_as_its_feature_table(tmp_path, monkeypatch):
    monkeypatch.setattr("pyfijimorph.io.tables.workbooks._MAX_WORKSHEET_COLUMNS", 3)
    monkeypatch.setattr("pyfijimorph.io.tables.workbooks._MAX_WORKSHEET_ROWS", 4)
    features = pd.DataFrame(np.random.default_rng(0).random((6, 4)).round(3)).add_prefix("f")
    features.insert(0, "image", [f"{letter}.tif" for letter in "abcdef"])
    features["class"] = list("xy" * 3)
    path = tmp_path / "results.xlsx"
    path.write_bytes(to_workbook({"features": features, "particles": features[::-1]}))
    pd.testing.assert_frame_equal(read_feature_table(path).rows, features, check_dtype=False)
