"""The permutation test and feature influence."""

import numpy as np

import pyfijimorph as pfm
from pyfijimorph.learn.inspection import compute_permutation_p_value, permute_classes
from tests.learn.helpers import make_feature_table


def test_permutation_test_and_influence_detect_informative_feature():
    table = make_feature_table(60).assign(b=np.random.default_rng(5).normal(size=60))
    table["d"] = np.where(table["class"] == "malignant", -2, 2) + table["b"][::-1].to_numpy()
    settings = {"learn.permutations": 19, "learn.explain": True}
    result = pfm.evaluate(table, classifiers="Logistic -R 1", settings=settings)
    assert result.permutations["accuracy"][0] == result.metrics["accuracy"].item()
    assert compute_permutation_p_value(result.permutations, "auc") == 1 / 20
    assert abs(result.permutations["auc"][1:].mean() - 0.5) < 0.12
    assert result.influence["feature"][0] == "d"
    assert result.influence["influence"][0] < -0.1


def test_permute_classes_keeps_single_class_groups_uniform():
    groups = np.arange(60) // 3
    classes = groups % 2
    permuted = permute_classes(classes, groups, np.random.default_rng(0))
    assert (permuted != classes).any()
    assert permuted.sum() == 30
    assert not np.ptp(permuted.reshape(20, 3), axis=1).any()
