"""Fuzzy features, feature selection, tuning and the random subspace ensemble."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer

import pyfijimorph as pfm
from pyfijimorph.learn.base import WekaLearner
from pyfijimorph.learn.meta_learners import combine_supports, compute_memberships, fit_fuser_weights
from pyfijimorph.learn.specifications import parse_learner
from pyfijimorph.learn.validation import to_sample_set
from tests.learn.helpers import make_feature_table


def test_compute_memberships_matches_worked_example():
    # A mean of 10 and a maximum of 20 give corners at 4, 8, 12 and 16.
    expected = {
        -5: [1, 0, 0],
        4: [1, 0, 0],
        6: [0.5, 0.5, 0],
        10: [0, 1, 0],
        13: [0, 0.75, 0.25],
        20: [0, 0, 1],
        99: [0, 0, 1],
    }
    actual = compute_memberships(np.array(list(expected)), 10, 20)
    np.testing.assert_allclose(actual, list(expected.values()), atol=1e-12)


def test_compute_memberships_is_crisp_for_constant_feature():
    assert compute_memberships(np.array([2.0, 3, 4]), 3, 3).tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    ("combiner", "expected"),
    [
        ("vote", 2 / 3),
        ("mean", 1.3 / 3),
        ("product", 0.036 / 0.18),
        ("min", 0.1 / 0.5),
        ("max", 0.6 / 1.5),
    ],
)
def test_combine_supports_matches_worked_example(combiner, expected):
    supports = np.array([[[0.6, 0.4], [0.6, 0.4], [0.1, 0.9]]])
    assert combine_supports(combiner, supports)[0, 0] == pytest.approx(expected)


def test_fit_fuser_weights_favours_accurate_member():
    y_true = np.arange(300) % 3
    supports = np.random.default_rng(0).dirichlet(np.ones(3), (300, 4))
    supports[:, 2] = np.eye(3)[y_true]
    weights = fit_fuser_weights(supports, y_true)
    assert weights.shape == (4, 3)
    assert (weights[2] > 0.9).all()
    assert (weights >= 0).all()


@pytest.mark.slow
def test_subspace_ensemble_is_accurate_on_wisconsin_dataset():
    dataset = load_breast_cancer(as_frame=True)
    table = dataset.data.assign(**{"class": dataset.target_names[dataset.target]})
    metrics = pfm.evaluate(table, classifiers="Subspace trained Logistic -R 1").metrics
    assert metrics["accuracy"].item() >= 0.96


@pytest.mark.parametrize(
    "specification", ["Subspace trained NaiveBayes", "Tuned NaiveBayes | Top 2 Fuzzy OneR"]
)
def test_inner_splits_keep_groups_disjoint(monkeypatch, specification):
    overlaps = []
    original_fit = WekaLearner.fit
    original_predict_proba = WekaLearner.predict_proba

    def fit(self, training_sets):
        groups = [set(samples.groups) for samples in training_sets]
        return list(zip(original_fit(self, training_sets), groups, strict=True))

    def predict_proba(self, states, test_sets):
        for (_, training_groups), samples in zip(states, test_sets, strict=True):
            overlaps.append(training_groups & set(samples.groups))
        return original_predict_proba(self, [state for state, _ in states], test_sets)

    monkeypatch.setattr(WekaLearner, "fit", fit)
    monkeypatch.setattr(WekaLearner, "predict_proba", predict_proba)
    table = make_feature_table().astype({"class": "category"})
    table = table.assign(image="x", group=np.arange(40) % 8)
    parse_learner(specification).fit([to_sample_set(table)])
    assert len(overlaps) >= 10
    assert not any(overlaps)


def test_top_features_is_at_chance_level_on_noise():
    table = pd.DataFrame(np.random.default_rng(3).normal(size=(60, 400)))
    table["class"] = np.arange(60) % 2
    assert pfm.evaluate(table, classifiers="Top 10 NaiveBayes").metrics["accuracy"].item() < 0.65


def test_top_features_is_identity_when_all_are_kept():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 5)), columns=list("abcde"))
    table["class"] = ["x", "y"] * 15
    metrics = pfm.evaluate(table, classifiers=["RandomForest", "Top 5 RandomForest"]).metrics
    assert len(metrics) == 2
    assert metrics["auc"].nunique() == 1


def test_tuned_learner_selects_better_candidate():
    classifiers = ["Tuned ZeroR | NaiveBayes", "NaiveBayes"]
    metrics = pfm.evaluate(make_feature_table(300), classifiers=classifiers).metrics
    assert metrics["auc"][0] == metrics["auc"][1] > 0.7
