"""An adapter for Weka's classifiers in scikit-learn's pipelines, searches and cross-validation."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import require_value
from pyfijimorph.learn.base import SampleSet
from pyfijimorph.learn.serialization import train_deferred_models
from pyfijimorph.learn.specifications import parse_learner


class WekaClassifier(ClassifierMixin, BaseEstimator):
    """A Weka classifier as a scikit-learn estimator. NaN is a missing value.

    Args:
        specification: A classifier and its options, in the syntax of `--classifier`, such as "LMT"
            or "J48 -C 0.1". Weka's classifiers are seeded by their own option, usually `-S`.

    Examples:
        >>> model = WekaClassifier("IBk").fit([[0.0], [1.0]], ["benign", "malignant"])
        >>> model.predict([[0.9]]).tolist()
        ['malignant']
    """

    def __init__(self, specification: str = "RotationForest") -> None:
        self.specification = specification

    def fit(self, X: Any, y: Any) -> Self:
        """Train the classifier on `X` and `y`.

        Args:
            X: (samples, features) numbers, converted to float64.
            y: (samples,) class labels.

        Returns:
            The fitted estimator.

        Raises:
            ValueError: `X`, `y` or `specification` is invalid, or `y` has only one class.
        """
        X, y = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(y)
        self.classes_, class_codes = np.unique(y, return_inverse=True)
        require_value(len(self.classes_) > 1, "y", "labels of two classes or more", "one class")
        learner = parse_learner(self.specification)
        learner.check_ready()
        self.state_ = train_deferred_models(learner.fit([self._to_sample_set(X, class_codes)])[0])
        return self

    def predict_proba(self, X: Any) -> Array:
        """Predict the class probabilities of each row of `X`.

        Args:
            X: (samples, features) numbers, converted to float64.

        Returns:
            (samples, classes) float64 probabilities, in the order of `classes_`.

        Raises:
            ValueError: The estimator is not fitted, or `X` doesn't match the training features.
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        samples = self._to_sample_set(X, np.full(len(X), np.nan))
        return parse_learner(self.specification).predict_proba([self.state_], [samples])[0]

    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row of `X`.

        Args:
            X: (samples, features) numbers, converted to float64.

        Returns:
            (samples,) labels, with the dtype of `classes_`.

        Raises:
            ValueError: The estimator is not fitted, or `X` doesn't match the training features.
        """
        class_codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_codes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _to_sample_set(self, features: Array, class_codes: Array) -> SampleSet:
        sample_count, feature_count = features.shape
        names = [*(f"x{index}" for index in range(feature_count)), "class"]
        class_names = [str(code) for code in range(len(self.classes_))]
        levels = [*[None] * feature_count, class_names]
        dataset = Dataset(names, levels, np.c_[features, class_codes])
        return SampleSet(dataset, np.arange(sample_count))
