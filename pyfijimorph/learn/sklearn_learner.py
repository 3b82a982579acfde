"""An adapter that validates any scikit-learn classifier on the same folds as Weka's."""

from typing import Any

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, StepError
from pyfijimorph.learn.base import Learner, SampleSet, State


def format_estimator_name(estimator: Any) -> str:
    """Return the repr of `estimator` on one line, with only its non-default parameters."""
    from sklearn import config_context

    with config_context(print_changed_only=True):
        return " ".join(repr(estimator).split())


class SklearnLearner(Learner):
    """Fits clones of `estimator` on a DataFrame with one-hot encoded nominal features.

    If the estimator doesn't accept NaN, missing values are imputed with the training median.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def check_ready(self) -> None:
        from sklearn.base import BaseEstimator, is_classifier

        if not (isinstance(self.estimator, BaseEstimator) and is_classifier(self.estimator)):
            raise InputError(
                "A classifier must be a Weka classifier's name or a scikit-learn classifier, "
                f"such as LogisticRegression(); received {format_estimator_name(self.estimator)}."
            )

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        return [self._fit_fold(samples) for samples in training_sets]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return [
            _predict_fold(state, samples) for state, samples in zip(states, test_sets, strict=True)
        ]

    def _fit_fold(self, samples: SampleSet) -> State:
        """Return `(fitted model, fill value of each feature)`."""
        from sklearn.base import clone
        from sklearn.dummy import DummyClassifier
        from sklearn.utils import get_tags

        # Holding out a group can leave a single class, which most estimators reject.
        model = clone(self.estimator) if np.ptp(samples.classes) else DummyClassifier()
        seeds = {
            name: samples.seed
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        model.set_params(**seeds)
        features = _encode_features(samples)
        labels = np.array(samples.class_names, object)[samples.classes]
        fill_values = {} if get_tags(model).input_tags.allow_nan else features.median().fillna(0)
        try:
            return model.fit(features.fillna(fill_values), labels), fill_values
        except (ValueError, TypeError) as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise StepError(f"{format_estimator_name(self.estimator)} failed: {reason}.") from error


def _predict_fold(state: State, samples: SampleSet) -> Array:
    """Return (samples, classes) probabilities, 0 for classes absent from the training set."""
    from scipy.special import softmax

    model, fill_values = state
    features = _encode_features(samples).fillna(fill_values)
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(features)
    elif hasattr(model, "decision_function"):  # uncalibrated, but correctly ranked for AUC
        margins = model.decision_function(features)
        scores = softmax(np.c_[0 * margins, margins] if margins.ndim == 1 else margins, axis=1)
    else:
        scores = model.predict(features)[:, None] == model.classes_
    probabilities = np.zeros((len(features), len(samples.class_names)))
    probabilities[:, pd.Index(samples.class_names).get_indexer(model.classes_)] = scores
    return probabilities


def _encode_features(samples: SampleSet) -> pd.DataFrame:
    """Return the features of `samples`, with one 0/1 column per category of a nominal feature."""
    columns = {}
    for name, categories, values in zip(
        samples.feature_names, samples.dataset.nominal_values[:-1], samples.features.T, strict=True
    ):
        if categories is None:
            columns[name] = values
        else:
            for code, category in enumerate(categories):
                columns[f"{name}={category}"] = (values == code).astype(float)
    return pd.DataFrame(columns)
