"""Merging of the groups of duplicate samples."""

import pandas as pd

from pyfijimorph.learn.duplicates import merge_duplicate_groups


def test_merge_duplicate_groups_is_transitive_and_keeps_first_name():
    table = pd.DataFrame({"image": list("stuvwx"), "group": ["a", "b", "c", "b", "d", None]})
    digests = pd.Series(["1", "1", "2", "2", "3", "3"])
    groups = merge_duplicate_groups(table, digests, "rows are equal")["group"]
    assert list(groups[:5]) == ["c", "c", "c", "c", "d"]
    assert pd.isna(groups[5])
