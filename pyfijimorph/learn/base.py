"""The interface of all learners, its input type, and the learner for Weka's classifiers.

A learner processes a batch of training sets per call, so that Weka can train them in parallel.
The result of fitting is a `State`: plain data, which `classifier.pfm` stores without pickle.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.bridge.weka import Split, UntrainedModel
from pyfijimorph.core.arrays import Array
from pyfijimorph.learn.splitting import (
    concatenate_in_row_order,
    make_grouped_splits,
    make_k_fold_splits,
)

Attachments = Mapping[str, bytes]  # a sample's non-tabular step outputs, such as crops, by name
State = Any  # nested dicts and lists of numbers, arrays and Weka models (bytes or UntrainedModel)
_INNER_FOLD_COUNT = 5


class SampleSet(NamedTuple):
    """The input of a learner.

    Attributes:
        dataset: The features, with the class as the last attribute.
        names: (n,) sample names.
        groups: (n,) integer group codes, -1 where a sample has no group.
        attachments: The attachments of each sample.
        seed: The seed for all randomness in fitting.
    """

    dataset: Dataset
    names: Array
    groups: Array | None = None
    attachments: list[Attachments] | None = None
    seed: int = 1

    @property
    def features(self) -> Array:
        """The (n, features) float64 feature values, NaN where missing."""
        return self.dataset.values[:, :-1]

    @property
    def feature_names(self) -> list[str]:
        return self.dataset.names[:-1]

    @property
    def classes(self) -> Array:
        """The (n,) integer indices into `class_names`."""
        return self.dataset.values[:, -1].astype(int)

    @property
    def class_names(self) -> list[str]:
        return self.dataset.nominal_values[-1] or []

    @property
    def has_groups(self) -> bool:
        """Whether any sample has a group. All codes are -1 if only the test cohort has groups."""
        return self.groups is not None and bool((self.groups >= 0).any())

    def select_rows(self, indices: Array) -> Self:
        """Return a copy with the samples at the integer `indices`."""
        return self._replace(
            dataset=self.dataset._replace(values=self.dataset.values[indices]),
            names=self.names[indices],
            groups=None if self.groups is None else self.groups[indices],
            attachments=self.attachments and [self.attachments[index] for index in indices],
        )

    def select_features(self, indices: Iterable[int]) -> Self:
        """Return a copy with the features at `indices`, followed by the class."""
        columns = [*indices, -1]
        names, levels, values = self.dataset
        dataset = Dataset(
            [names[i] for i in columns], [levels[i] for i in columns], values[:, columns]
        )
        return self._replace(dataset=dataset)

    def make_inner_splits(self) -> list[Split]:
        """Return splits for nested cross-validation, which keep each group in one fold.

        The list is empty if there is only one group or one sample.
        """
        if self.groups is not None and self.has_groups:
            if len(np.unique(self.groups)) < 2:
                return []
            return make_grouped_splits(self.classes, self.groups, _INNER_FOLD_COUNT, self.seed)
        fold_count = min(_INNER_FOLD_COUNT, len(self.names))
        return make_k_fold_splits(self.classes, fold_count, self.seed) if fold_count > 1 else []


class Learner(ABC):
    """A classification algorithm. Fitted parameters live in a `State`, not in the instance."""

    @abstractmethod
    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        """Return one fitted state for each of `training_sets`."""

    @abstractmethod
    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        """Return (samples, classes) float64 probabilities for each state and its test set."""

    @abstractmethod
    def check_ready(self) -> None:
        """Validate the configuration and dependencies, before any image is measured.

        Raises:
            PyfijimorphError: `fit` would fail on any input.
        """

    def build_detail_tables(
        self, states: list[State], test_sets: list[SampleSet]
    ) -> dict[str, pd.DataFrame]:
        """Return learner-specific tables for the report, keyed by file stem."""
        return {}


class WekaLearner(Learner):
    """A Weka classifier, specified by its name and options, such as "J48 -C 0.1"."""

    def __init__(self, specification: str) -> None:
        self.specification = specification

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        # Training is deferred to `predict_proba`, so that a fold's model never leaves the JVM.
        return [UntrainedModel(self.specification, samples.dataset) for samples in training_sets]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return weka.predict_probabilities(states, [samples.dataset for samples in test_sets])

    def check_ready(self) -> None:
        weka.check_classifier(self.specification)


class CrossValidationResult(NamedTuple):
    """The fitted states and held-out predictions of one pass over a list of splits.

    Attributes:
        training_sets: The training set of each fold.
        test_sets: The test set of each fold.
        states: The fitted state of each fold.
        row_indices: (n,) ascending indices of the tested rows.
        fold_numbers: (n,) 1-based fold in which each of these rows was tested.
        probabilities: (n, classes) held-out probabilities of these rows.
    """

    training_sets: list[SampleSet]
    test_sets: list[SampleSet]
    states: list[State]
    row_indices: Array
    fold_numbers: Array
    probabilities: Array


def run_cross_validation(
    learner: Learner, samples: SampleSet, splits: list[Split]
) -> CrossValidationResult:
    """Fit `learner` on the training rows of each of `splits` and predict its test rows."""
    training_sets = [samples.select_rows(train) for train, _ in splits]
    test_sets = [samples.select_rows(test) for _, test in splits]
    states = learner.fit(training_sets)
    fold_numbers = [np.full(len(test), number) for number, (_, test) in enumerate(splits, 1)]
    return CrossValidationResult(
        training_sets,
        test_sets,
        states,
        row_indices=concatenate_in_row_order([test for _, test in splits], splits),
        fold_numbers=concatenate_in_row_order(fold_numbers, splits),
        probabilities=concatenate_in_row_order(learner.predict_proba(states, test_sets), splits),
    )
