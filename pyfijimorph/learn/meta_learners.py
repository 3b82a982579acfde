"""Learners that wrap other learners: feature transforms, model selection and an ensemble.

Each is fitted on the training fold only. The keys of their states are stored in classifier.pfm.
"""

from abc import abstractmethod
from typing import Literal

import numpy as np
import pandas as pd

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.core.arrays import Array
from pyfijimorph.learn.base import Learner, SampleSet, State, run_cross_validation
from pyfijimorph.learn.splitting import concatenate_in_row_order

Combiner = Literal["trained", "vote", "mean", "product", "min", "max"]
_FUZZY_SETS = ("low", "medium", "high")
_MEMBER_COUNT = 15
# Shrinks the fuser's weights toward uniform. The members are so highly correlated that, without
# it, a few of them would get all the weight.
_FUSER_REGULARIZATION = 1.0


class TransformingLearner(Learner):
    """Fits a feature transform, and passes the transformed samples to `inner`."""

    def __init__(self, inner: Learner) -> None:
        self.inner = inner

    @abstractmethod
    def fit_parameters(self, samples: SampleSet) -> Array:
        """Return the parameters of the transform, fitted on the training set `samples`."""

    @abstractmethod
    def transform(self, parameters: Array, samples: SampleSet) -> SampleSet:
        """Return `samples` transformed with `parameters` from `fit_parameters`."""

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        fold_parameters = [self.fit_parameters(samples) for samples in training_sets]
        inner_states = self.inner.fit(list(map(self.transform, fold_parameters, training_sets)))
        return [
            {"change": parameters, "inner": inner_state}
            for parameters, inner_state in zip(fold_parameters, inner_states, strict=True)
        ]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        transformed_sets = [
            self.transform(state["change"], samples)
            for state, samples in zip(states, test_sets, strict=True)
        ]
        return self.inner.predict_proba([state["inner"] for state in states], transformed_sets)

    def check_ready(self) -> None:
        self.inner.check_ready()


class TopFeaturesLearner(TransformingLearner):
    """Selects the `feature_count` features with the highest ReliefF weights."""

    def __init__(self, feature_count: int, inner: Learner) -> None:
        super().__init__(inner)
        self.feature_count = feature_count

    def fit_parameters(self, samples: SampleSet) -> Array:
        available_count = samples.features.shape[1]
        if self.feature_count >= available_count:
            return np.arange(available_count)  # unsorted: the column order affects Weka's results
        weights = weka.compute_relief_weights(samples.dataset)
        return np.argsort(-weights, kind="stable")[: self.feature_count]

    def transform(self, parameters: Array, samples: SampleSet) -> SampleSet:
        return samples.select_features(parameters)


class FuzzyLearner(TransformingLearner):
    """Replaces each numeric feature by its memberships of three trapezoidal fuzzy sets.

    Nominal attributes, including the class, are unchanged.
    """

    def fit_parameters(self, samples: SampleSet) -> Array:
        return pd.DataFrame(samples.features).agg(["mean", "max"]).to_numpy().T

    def transform(self, parameters: Array, samples: SampleSet) -> SampleSet:
        dataset = samples.dataset
        names: list[str] = []
        levels: list[list[str] | None] = []
        columns = []
        for index, (name, categories) in enumerate(
            zip(dataset.names, dataset.nominal_values, strict=True)
        ):
            values = dataset.values[:, index]
            if categories is None:
                names += [f"{name} is {fuzzy_set}" for fuzzy_set in _FUZZY_SETS]
                levels += [None] * len(_FUZZY_SETS)
                columns.append(compute_memberships(values, *parameters[index]))
            else:
                names.append(name)
                levels.append(categories)
                columns.append(values)
        return samples._replace(dataset=Dataset(names, levels, np.column_stack(columns)))


def compute_memberships(values: Array, mean: float, maximum: float) -> Array:
    """Return the (n, 3) memberships of (n,) `values` in low, medium and high; rows sum to 1.

    The range from `2 * mean - maximum` to `maximum` is divided into fifths: low, a ramp, medium,
    a ramp and high. Low and high are unbounded, so every value has a membership.
    """
    offsets = values - mean
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant feature has no ramps
        position = np.where(offsets == 0, 0, offsets / max(maximum - mean, 0))
    low, high = (((sign * position - 0.2) / 0.4).clip(0, 1) for sign in (-1, 1))
    return np.column_stack([low, 1 - low - high, high])


class TunedLearner(Learner):
    """Selects the one of `candidates` with the lowest Brier score in nested cross-validation."""

    def __init__(self, candidates: list[Learner]) -> None:
        self.candidates = candidates

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        indices = [self._select_candidate(samples) for samples in training_sets]
        return [
            {"choice": index, "inner": self.candidates[index].fit([samples])[0]}
            for index, samples in zip(indices, training_sets, strict=True)
        ]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return [
            self.candidates[state["choice"]].predict_proba([state["inner"]], [samples])[0]
            for state, samples in zip(states, test_sets, strict=True)
        ]

    def check_ready(self) -> None:
        for candidate in self.candidates:
            candidate.check_ready()

    def _select_candidate(self, samples: SampleSet) -> int:
        splits = samples.make_inner_splits()
        if not splits:
            return 0
        one_hot = np.eye(len(samples.class_names))[samples.classes]
        squared_errors = [
            ((run_cross_validation(candidate, samples, splits).probabilities - one_hot) ** 2).sum()
            for candidate in self.candidates
        ]
        return int(np.argmin(squared_errors))


class RandomSubspaceLearner(Learner):
    """An ensemble of `member` learners, combined by a fixed rule or by a trained fuser.

    Each member gets a random half of the features. The halves don't depend on `combiner`.
    """

    def __init__(self, combiner: Combiner, member: Learner) -> None:
        self.combiner = combiner
        self.member = member

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        states = [self._fit_members(samples) for samples in training_sets]
        if self.combiner == "trained":
            for state, samples in zip(states, training_sets, strict=True):
                state["weights"] = self._fit_fuser(samples)
        return states

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return [
            combine_supports(
                self.combiner, self._predict_supports(state, samples), state.get("weights")
            )
            for state, samples in zip(states, test_sets, strict=True)
        ]

    def check_ready(self) -> None:
        self.member.check_ready()

    def _fit_members(self, samples: SampleSet) -> State:
        rng = np.random.default_rng(samples.seed)
        feature_count = samples.features.shape[1]
        subspace_size = (feature_count + 1) // 2
        subspaces = np.sort(
            [rng.permutation(feature_count)[:subspace_size] for _ in range(_MEMBER_COUNT)]
        )
        member_states = self.member.fit(list(map(samples.select_features, subspaces)))
        return {"subspaces": subspaces, "members": member_states}

    def _predict_supports(self, state: State, samples: SampleSet) -> Array:
        """Return the (samples, members, classes) probabilities of all members."""
        member_inputs = list(map(samples.select_features, state["subspaces"]))
        return np.stack(self.member.predict_proba(state["members"], member_inputs), axis=1)

    def _fit_fuser(self, samples: SampleSet) -> Array:
        """Return (members, classes) weights, fitted on supports from nested cross-validation."""
        splits = samples.make_inner_splits()
        if not splits:
            return np.ones((_MEMBER_COUNT, len(samples.class_names)))
        supports = []
        for train, test in splits:
            state = self._fit_members(samples.select_rows(train))
            supports.append(self._predict_supports(state, samples.select_rows(test)))
        return fit_fuser_weights(concatenate_in_row_order(supports, splits), samples.classes)


def fit_fuser_weights(supports: Array, y_true: Array) -> Array:
    """Regress each class indicator on the members' supports by non-negative least squares.

    Args:
        supports: (samples, members, classes) probabilities.
        y_true: (samples,) integer class codes.

    Returns:
        (members, classes) weights.
    """
    from scipy.optimize import nnls

    _, member_count, class_count = supports.shape
    prior_rows = _FUSER_REGULARIZATION * np.eye(member_count)
    prior_targets = np.full(member_count, _FUSER_REGULARIZATION / member_count)
    return np.column_stack(
        [
            nnls(np.vstack([supports[..., k], prior_rows]), np.r_[y_true == k, prior_targets])[0]
            for k in range(class_count)
        ]
    )


def combine_supports(combiner: Combiner, supports: Array, weights: Array | None = None) -> Array:
    """Reduce (samples, members, classes) `supports` to (samples, classes) probabilities.

    Only the combiner "trained" uses the (members, classes) `weights`.
    """
    match combiner:
        case "trained":
            scores = (supports * weights).sum(axis=1)
        case "vote":
            scores = np.eye(supports.shape[2])[supports.argmax(axis=2)].sum(axis=1)
        case "product":
            scores = supports.prod(axis=1)
        case _:
            scores = getattr(supports, combiner)(axis=1)
    # If every class scores 0, as under "product" or "min", fall back to the mean.
    scores = np.where(scores.any(axis=1, keepdims=True), scores, supports.mean(axis=1))
    return scores / scores.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
