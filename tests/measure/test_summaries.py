"""Per-sample summaries and outlier scores."""

import pandas as pd

from pyfijimorph.measure.summaries import compute_atypicality, summarise_objects

OBJECTS = pd.DataFrame({"area": [10.0, 11, 12, 13, 54], "constant": 1.0})


def test_summarise_objects_names_features_by_column_and_statistic():
    features = summarise_objects(OBJECTS[["area"]], ["median", "iqr"])
    assert features == {"area median": 12, "area iqr": 2}


def test_compute_atypicality_is_highest_for_outlier():
    assert compute_atypicality(OBJECTS).idxmax() == 4
