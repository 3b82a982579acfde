"""Classification metrics and their confidence intervals."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sklearn_metrics

from pyfijimorph.learn.metrics import (
    METRICS,
    compute_roc_curve,
    compute_wilson_interval,
    summarize_metrics,
)


@pytest.mark.parametrize("seed", range(6))
def test_summarize_metrics_matches_sklearn(seed):
    rng = np.random.default_rng(seed)
    class_count = 2 + seed % 3
    y_true = rng.integers(class_count, size=70)
    scores = rng.random((70, class_count)) + 0.4 * np.eye(class_count)[y_true]
    scores = scores.round(1)  # creates ties
    y_pred = scores.argmax(axis=1)
    summary = summarize_metrics(y_true, scores[None], 1, None, 1)
    expected = [
        sklearn_metrics.accuracy_score(y_true, y_pred),
        sklearn_metrics.recall_score(y_true == 1, y_pred == 1),
        sklearn_metrics.recall_score(y_true != 1, y_pred != 1),
        stats.gmean(sklearn_metrics.recall_score(y_true, y_pred, average=None)),
        sklearn_metrics.f1_score(y_true == 1, y_pred == 1),
        sklearn_metrics.matthews_corrcoef(y_true, y_pred),
        sklearn_metrics.roc_auc_score(y_true == 1, scores[:, 1]),
    ]
    assert [summary[name] for name in METRICS] == pytest.approx(expected)
    for name in METRICS:
        assert summary[f"{name}_low"] < summary[name] < summary[f"{name}_high"], name


def test_compute_wilson_interval_matches_scipy():
    expected = stats.binomtest(47, 58).proportion_ci(method="wilson")
    actual = compute_wilson_interval(np.array([47 / 58]), np.array([58]))
    assert actual.ravel() == pytest.approx(expected)


def test_summarize_metrics_gives_wide_interval_for_perfect_score_on_few_samples():
    y_true = np.arange(12) % 2
    summary = summarize_metrics(y_true, np.eye(2)[y_true][None], 0, None, 1)
    for name in METRICS:
        assert summary[name] == 1, name
        assert summary[f"{name}_low"] < 0.8, name


def test_summarize_metrics_widens_interval_for_clustered_errors():
    y_true = np.arange(200) % 2
    groups = np.arange(200) // 20
    probabilities = np.eye(2)[np.where(groups < 3, 1 - y_true, y_true)][None]
    independent = summarize_metrics(y_true, probabilities, 0, None, 1)
    clustered = summarize_metrics(y_true, probabilities, 0, groups, 1)
    assert clustered["accuracy_low"] < independent["accuracy_low"] - 0.1


@pytest.mark.parametrize(
    ("y_pred", "groups"),
    [([0, 1, 1, 1], np.array([0, 0, 1, 1])), ([0] * 12, None), ([0, 0, 1, 1], None)],
)
def test_summarize_metrics_never_gives_zero_width_interval(y_pred, groups):
    y_true = np.arange(len(y_pred)) * 2 // len(y_pred)
    summary = summarize_metrics(y_true, np.eye(2)[y_pred][None], 0, groups, seed=1)
    for name in METRICS:
        assert summary[f"{name}_low"] <= summary[name] <= summary[f"{name}_high"]
        assert summary[f"{name}_high"] - summary[f"{name}_low"] > 0.2, name


@pytest.mark.parametrize("seed", range(3))
def test_compute_roc_curve_matches_sklearn(seed):
    rng = np.random.default_rng(seed)
    is_positive = rng.random(40) < 0.4
    scores = rng.random(40).round(1)
    expected = sklearn_metrics.roc_curve(is_positive, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(compute_roc_curve(is_positive, scores), expected)
