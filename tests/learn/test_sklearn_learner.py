"""scikit-learn's classifiers as learners."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from tests.learn.helpers import make_feature_table


def test_sklearn_learner_uses_weka_folds_and_is_deterministic():
    table = make_feature_table()
    classifiers = [LogisticRegression(), "SMO", LinearSVC(), RandomForestClassifier(5)]
    result = pfm.evaluate(table, classifiers=classifiers)
    predictions = dict(iter(result.predictions.groupby("classifier")))
    logistic = predictions["LogisticRegression()"]
    assert list(logistic["fold"]) == list(predictions["SMO"]["fold"])
    assert result.metrics["auc"].min() > 0.6
    expected = cross_val_predict(
        make_pipeline(SimpleImputer(strategy="median"), LogisticRegression()),
        table.iloc[:, :-1],
        table["class"],
        cv=PredefinedSplit(logistic["fold"]),
        method="predict_proba",
    )
    np.testing.assert_allclose(logistic["p(malignant)"], expected[:, 1], atol=1e-3)
    assert pfm.evaluate(table, classifiers=classifiers).predictions.equals(result.predictions)


def test_train_rejects_sklearn_headline(tmp_path):
    with pytest.raises(InputError, match="only as a pickle"):
        pfm.train(make_feature_table(), tmp_path / "out", classifiers=LogisticRegression())


def test_evaluate_rejects_estimator_that_is_not_classifier():
    with pytest.raises(InputError, match="scikit-learn classifier"):
        pfm.evaluate(make_feature_table(), classifiers=[SimpleImputer()])
