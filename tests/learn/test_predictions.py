"""Aggregation of predictions by group."""

import numpy as np
import pandas as pd
import pytest

from pyfijimorph.learn.predictions import aggregate_by_group, build_prediction_table


@pytest.mark.parametrize(
    ("votes", "expected"), [(2, ["m", "m"]), ("majority", ["f", "m"]), (9, ["f", "m"])]
)
def test_aggregate_by_group_applies_mean_support_and_vote(votes, expected):
    classes = list("mbf")
    probabilities = np.array(
        [[0.5, 0.4, 0.1]] * 2 + [[0, 0.9, 0.1]] + [[0, 0.4, 0.6]] * 2 + [[0.9, 0.1, 0]]
    )
    samples = pd.DataFrame({"group": list("pppppq")})
    predictions = build_prediction_table(samples, probabilities, classes)
    groups = aggregate_by_group(predictions, classes, "m", votes)
    assert list(groups["predicted"]) == ["b", "m", *expected]
