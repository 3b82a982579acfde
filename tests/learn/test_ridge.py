"""The ridge classifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import pyfijimorph as pfm
from pyfijimorph.learn import ridge


def make_wide_table(seed, row_count, effect_size):
    """Return one scalar feature and a 300-vector; it and 30 components have `effect_size`."""
    rng = np.random.default_rng(seed)
    is_malignant = np.arange(row_count) % 2
    vector = rng.normal(size=(row_count, 300))
    vector[:, :30] += effect_size * is_malignant[:, None]
    table = pd.DataFrame(vector, columns=[f"view #{n}" for n in range(1, 301)])
    table.insert(0, "area", rng.normal(size=row_count) + effect_size * is_malignant)
    return table.assign(**{"class": np.where(is_malignant, "malignant", "benign")})


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_ridge_solver_matches_sklearn_in_dual_and_primal_form(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    targets = np.eye(3)[rng.integers(3, size=len(x))]
    solver = ridge._RidgeSolver(x, targets)
    # One large group, and pairs.
    groups = rng.permutation(np.maximum(np.arange(len(x)) // 2, len(x) // 4))
    for penalty in ridge._PENALTIES[::3]:
        reference = Ridge(penalty * len(x))
        expected_weights = reference.fit(x, targets).coef_.T
        np.testing.assert_allclose(solver.compute_weights(penalty), expected_weights, atol=1e-8)
        scores = solver.predict_held_out(penalty, groups)
        for group in set(groups):
            is_test = groups == group
            reference.fit(x[~is_test], targets[~is_test])
            expected = reference.predict(x[is_test]) - targets[~is_test].mean(0)
            np.testing.assert_allclose(scores[is_test], expected, atol=1e-7)


@pytest.mark.slow
def test_ridge_probabilities_are_calibrated(tmp_path):
    training = pfm.train(make_wide_table(0, 200, 0.4), tmp_path / "a", classifiers="Ridge")
    test_table = make_wide_table(1, 1500, 0.4)
    predictions = pfm.predict(training.folder, test_table, tmp_path / "b").predictions
    is_correct = predictions["predicted"] == predictions["class"]
    terciles = pd.qcut(predictions["probability"], 3)
    accuracy = is_correct.groupby(terciles, observed=True).mean()
    confidence = predictions["probability"].groupby(terciles, observed=True).mean()
    assert is_correct.mean() > 0.72
    assert (accuracy - confidence).abs().max() < 0.09
    assert list(training.statistics["feature"]) == list(training.ranking["feature"]) == ["area"]
    assert predictions["trusted"].mean() > 0.9


def test_ridge_has_chance_accuracy_and_low_confidence_on_noise():
    result = pfm.evaluate(make_wide_table(2, 120, 0), classifiers="Ridge")
    assert 0.3 < result.metrics["accuracy"][0] < 0.65
    assert result.predictions["probability"].median() < 0.62


def test_ridge_training_ignores_groups_of_test_cohort():
    table = make_wide_table(3, 60, 0.5)
    cohort = make_wide_table(4, 20, 0.5).assign(group=list("abcd") * 5)
    expected = pfm.evaluate(table, classifiers="Ridge").predictions
    actual = pfm.evaluate(table, classifiers="Ridge", test=cohort).predictions
    assert list(actual["probability"][:60]) == list(expected["probability"])
