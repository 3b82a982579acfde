"""Tests of writing ARFF and reading it back with Weka."""

import numpy as np
import pandas as pd
import pytest

from pyfijimorph.bridge.formats.arff import read_arff, to_arff
from pyfijimorph.io.tables.sheets import read_csv, to_csv

SPECIAL_STRINGS = ["<b>x</b>", "=1+1", "a,'b%", "?", '"q"\\', "-1", "'=x", "{µ}", "NA"]


@pytest.mark.parametrize("seed", range(5))
def test_special_characters_round_trip_through_csv_and_arff(tmp_path, seed):
    rng = np.random.default_rng(seed)
    random_strings = ["".join(rng.choice(list("ab ,'\"%\\{}?=é\t"), 6)) for _ in range(8)]
    names = list(dict.fromkeys([*SPECIAL_STRINGS, *random_strings]))
    table = pd.DataFrame(rng.normal(size=(len(names),) * 2) * 1e5, columns=names).mask(
        lambda frame: frame > 1e5
    )
    table["class"] = pd.Categorical(names, names)
    (tmp_path / "t.arff").write_bytes(to_arff(table, "a 'b'").encode())
    pd.testing.assert_frame_equal(read_arff(tmp_path / "t.arff"), table)
    (tmp_path / "t.csv").write_bytes(to_csv(table).encode())
    pd.testing.assert_frame_equal(
        read_csv(tmp_path / "t.csv", ["class"]), table.astype({"class": str}), check_exact=True
    )
    raw_table = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert not any(
        text.startswith(("=", "-", "\t")) for text in [*raw_table.columns, *raw_table["class"]]
    )
