"""A ridge classifier with calibrated probabilities, for far more features than samples."""

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_vector_name
from pyfijimorph.learn.base import Attachments, Learner, SampleSet, State
from pyfijimorph.measure.patches import TILES_ATTACHMENT, TileEmbeddings

_PENALTIES = np.geomspace(3e-4, 0.3, 7)  # per training sample
_SCALAR_VARIANCE_FRACTIONS = (0.1, 0.25, 0.5)  # candidates, for all scalar features together
_MAX_Z_SCORE = 5  # so that one outlying feature can't determine the prediction
_DEFAULT_LOGIT_SCALE = 4.0  # used if there is only one group, so that none can be held out


class RidgeLearner(Learner):
    """Ridge regression on one-hot classes.

    Leave-one-group-out validation on the training set selects the penalty and the weight of the
    scalar features relative to the vectors, and then calibrates the probabilities. The state has
    the features' mean (`centre`) and standard deviation (`spread`), `weights` and `bias`.
    """

    def check_ready(self) -> None:
        pass

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        return [_fit_fold(samples) for samples in training_sets]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return [
            scipy.special.softmax(
                _standardize_features(samples.features, state) @ state["weights"] + state["bias"], 1
            )
            for state, samples in zip(states, test_sets, strict=True)
        ]

    def build_detail_tables(
        self, states: list[State], test_sets: list[SampleSet]
    ) -> dict[str, pd.DataFrame]:
        """Return `tiles`, each tile's contribution to the logits, if the samples have tiles."""
        tables = [
            table
            for state, samples in zip(states, test_sets, strict=True)
            for name, attachments in zip(samples.names, samples.attachments or (), strict=False)
            for table in _compute_tile_evidence(state, samples, name, attachments)
        ]
        return {"tiles": pd.concat(tables, ignore_index=True)} if tables else {}


class _RidgeSolver:
    """Solves the ridge regression of `targets` on `x` for any penalty from one decomposition."""

    def __init__(self, x: Array, targets: Array) -> None:
        self._x = x - x.mean(axis=0)
        self._targets = targets
        is_dual = x.shape[1] > len(x)  # the dual and primal forms are equivalent; use the smaller
        gram = self._x @ self._x.T if is_dual else self._x.T @ self._x
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        is_nonzero = eigenvalues > 1e-9 * max(eigenvalues[-1], 0)
        self._eigenvalues = eigenvalues[is_nonzero]
        basis = eigenvectors[:, is_nonzero]
        self._basis = basis if is_dual else self._x @ basis / self._eigenvalues**0.5

    def compute_weights(self, penalty: float) -> Array:
        """Return the (features, classes) coefficients for the per-sample `penalty`."""
        denominators = self._eigenvalues + len(self._x) * penalty
        projected = self._basis.T @ self._targets / denominators[:, None]
        return self._x.T @ (self._basis @ projected)

    def predict_held_out(self, penalty: float, groups: Array) -> Array:
        """Return exact leave-one-group-out (samples, classes) scores, without refitting.

        The scores are centred on the mean target of the other `groups`.
        """
        targets = self._targets
        sample_count = len(self._x)
        shrinkage = np.sqrt(self._eigenvalues / (self._eigenvalues + sample_count * penalty))
        # The hat matrix is `factor @ factor.T`; the last column is for the intercept.
        factor = np.c_[self._basis * shrinkage, np.full(sample_count, sample_count**-0.5)]
        rank = factor.shape[1]
        residuals = targets - factor @ (factor.T @ targets)
        group_sizes = np.bincount(groups)[groups]
        order = np.argsort(groups, kind="stable")
        for size in np.unique(group_sizes):  # groups of equal size are solved as one batch
            rows = order[group_sizes[order] == size].reshape(-1, size)
            blocks = factor[rows]
            if size <= rank:
                system = np.eye(size) - blocks @ blocks.mT
                residuals[rows] = np.linalg.solve(system, residuals[rows])
            else:  # the Woodbury identity gives a smaller system
                system = np.eye(rank) - blocks.mT @ blocks
                residuals[rows] += blocks @ np.linalg.solve(system, blocks.mT @ residuals[rows])
        group_sums = pd.DataFrame(targets).groupby(groups).transform("sum").to_numpy()
        other_sums = targets.sum(axis=0) - group_sums
        return targets - residuals - other_sums / (sample_count - group_sizes)[:, None]


def _fit_fold(samples: SampleSet) -> State:
    for name, categories in zip(
        samples.feature_names, samples.dataset.nominal_values, strict=False
    ):
        if categories:
            raise InputError(f"Ridge accepts only numeric features; {name} is nominal.")
    scaling = _fit_scaling(samples.features)
    x = _standardize_features(samples.features, scaling)
    targets = np.eye(len(samples.class_names))[samples.classes]
    candidate_gains = _list_feature_gains(samples.feature_names)
    solvers = [_RidgeSolver(x * gains, targets) for gains in candidate_gains]
    groups = pd.factorize(samples.groups if samples.has_groups else np.arange(len(x)))[0]
    if groups.any():
        scores = {
            (index, penalty): solver.predict_held_out(penalty, groups)
            for index, solver in enumerate(solvers)
            for penalty in _PENALTIES
        }
        centred = targets - targets.mean(axis=0)
        best_index, penalty = min(scores, key=lambda key: ((scores[key] - centred) ** 2).sum())
        logit_scale = _calibrate_logit_scale(scores[best_index, penalty], targets)
    else:
        best_index = 0
        penalty = float(np.median(_PENALTIES))
        logit_scale = _DEFAULT_LOGIT_SCALE
    weights = candidate_gains[best_index][:, None] * solvers[best_index].compute_weights(penalty)
    return scaling | {"weights": logit_scale * weights, "bias": _compute_log_priors(targets)}


def _fit_scaling(features: Array) -> State:
    table = pd.DataFrame(features)
    std = table.std(ddof=0).where(table.max() > table.min(), np.inf)  # maps a constant to 0
    return {"centre": table.mean().fillna(0).to_numpy(), "spread": std.to_numpy()}


def _standardize_features(features: Array, state: State) -> Array:
    """Return clipped z-scores. Missing values are imputed with the training mean."""
    z_scores = np.nan_to_num((features - state["centre"]) / state["spread"])
    return z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)


def _list_feature_gains(feature_names: list[str]) -> list[Array]:
    """Return candidate (features,) scale factors. All vectors get the same total variance."""
    vectors = pd.Series(map(get_vector_name, feature_names))
    inverse_lengths = 1 / vectors.map(vectors.value_counts())
    is_scalar = vectors == ""
    if is_scalar.all() or not is_scalar.any():
        return [np.sqrt(inverse_lengths / vectors.nunique()).to_numpy()]
    vector_count = vectors.nunique() - 1
    return [
        np.sqrt(
            inverse_lengths * np.where(is_scalar, fraction, (1 - fraction) / vector_count)
        ).to_numpy()
        for fraction in _SCALAR_VARIANCE_FRACTIONS
    ]


def _compute_log_priors(targets: Array) -> Array:
    return np.log((targets.sum(axis=0) + 0.5) / len(targets))


def _calibrate_logit_scale(scores: Array, targets: Array) -> float:
    """Return the maximum-likelihood factor from the held-out `scores` to logits.

    As in Platt scaling, `targets` are smoothed; otherwise a few error-free folds would give
    probabilities of 1.
    """
    class_sizes = targets @ targets.sum(axis=0)[:, None]
    smoothed_targets = (targets * class_sizes + 1) / (class_sizes + targets.shape[1])
    log_priors = _compute_log_priors(targets)

    def compute_loss(scale: float) -> float:
        return -(smoothed_targets * scipy.special.log_softmax(scale * scores + log_priors, 1)).sum()

    # The lower bound is positive: with no signal, probabilities are near the priors but not tied.
    result = scipy.optimize.minimize_scalar(compute_loss, bounds=(0.05, 100), method="bounded")
    return float(result.x)


def _compute_tile_evidence(
    state: State, samples: SampleSet, image_name: str, attachments: Attachments
) -> list[pd.DataFrame]:
    """Return one table per vector, with each tile's box and contribution to the logits.

    A vector is the mean of its tiles' embeddings, so the decomposition is exact.
    """
    vector_names = np.array(list(map(get_vector_name, samples.feature_names)))
    evidence_columns = [f"evidence({name})" for name in samples.class_names]
    tables = []
    for vector_name in dict.fromkeys(vector_names):
        if content := attachments.get(f"{TILES_ATTACHMENT} {vector_name}"):
            tiles = TileEmbeddings.from_bytes(content)
            in_vector = vector_names == vector_name
            z_scores = (tiles.features - state["centre"][in_vector]) / state["spread"][in_vector]
            table = pd.DataFrame(tiles.boxes, columns=["left", "top", "right", "bottom"])
            table[evidence_columns] = z_scores @ state["weights"][in_vector]
            table.insert(0, "image", image_name)
            table.insert(1, "vector", str(vector_name))
            tables.append(table)
    return tables
