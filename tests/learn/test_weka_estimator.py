"""Weka's classifiers as scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import pyfijimorph as pfm
from tests.learn.helpers import make_feature_table


@pytest.mark.slow
def test_weka_classifier_passes_sklearn_checks():
    results = check_estimator(pfm.WekaClassifier("LMT"), on_skip=None)
    skipped = {result["check_name"] for result in results if result["status"] != "passed"}
    assert len(results) > 40
    # This check needs SciPy's array API mode, and the estimator accepts only NumPy arrays.
    assert skipped <= {"check_array_api_input"}


def test_weka_classifier_matches_predictions_of_evaluate():
    table = make_feature_table()
    cohort = make_feature_table(seed=1)
    model = pfm.WekaClassifier("Top 2 NaiveBayes").fit(table.iloc[:, :-1], table["class"])
    actual = pickle.loads(pickle.dumps(model)).predict_proba(cohort.iloc[:, :-1])
    predictions = pfm.evaluate(table, test=cohort, classifiers=model).predictions
    expected = predictions.query("validation == 'test'")[["p(benign)", "p(malignant)"]]
    np.testing.assert_allclose(actual, expected)
