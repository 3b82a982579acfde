"""Inspection of a validated classifier: the permutation test and feature influence."""

import numpy as np
import pandas as pd

from pyfijimorph.bridge.weka import Split
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_table import get_vector_name
from pyfijimorph.core.progress import track_progress
from pyfijimorph.learn.base import CrossValidationResult, Learner, SampleSet, run_cross_validation
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.metrics import METRICS, compute_metrics
from pyfijimorph.learn.specifications import resolve_learner
from pyfijimorph.learn.splitting import make_grouped_splits, make_k_fold_splits

_MAX_EXPLAINED_SAMPLES = 50  # per fold


def run_permutation_test(
    samples: SampleSet, positive_index: int, config: ValidationConfig
) -> pd.DataFrame:
    """Cross-validate the headline classifier on the true and on permuted classes.

    Returns:
        The columns `shuffle`, `accuracy` and `auc`. Row 0 is for the true classes.
    """
    learner = resolve_learner(config, config.headline)
    rng = np.random.default_rng(config.seed)
    weights = np.ones((1, len(samples.names)))
    rows = []
    for index in track_progress(range(config.permutations + 1), "Shuffling the classes"):
        values = samples.dataset.values.copy()
        if index:
            values[:, -1] = permute_classes(samples.classes, samples.groups, rng)
        permuted = samples._replace(dataset=samples.dataset._replace(values=values))
        result = run_cross_validation(learner, permuted, _make_strictest_splits(permuted, config))
        metrics = compute_metrics(permuted.classes, result.probabilities, positive_index, weights)
        rows.append(metrics[0])
    table = pd.DataFrame(rows, columns=METRICS)[["accuracy", "auc"]]
    return table.rename_axis("shuffle").reset_index()


def compute_permutation_p_value(permutations: pd.DataFrame, metric: str) -> float:
    """Return the fraction of `permutations`, including row 0, with `metric` at least row 0's."""
    return float((permutations[metric] >= permutations[metric].iloc[0]).mean())


def permute_classes(classes: Array, groups: Array | None, rng: np.random.Generator) -> Array:
    """Return a permutation of the (n,) integer `classes` that respects the (n,) `groups`.

    Single-class groups exchange classes as whole groups. In a mixed group, the classes are
    permuted among its samples.
    """
    if groups is None:
        return rng.permutation(classes)
    grouped = pd.Series(classes).groupby(groups)
    is_single_class = grouped.nunique() == 1
    within_groups = grouped.transform(rng.permutation)
    group_classes = grouped.first()[is_single_class]
    between_groups = pd.Series(rng.permutation(list(group_classes)), group_classes.index)
    return pd.Series(groups).map(between_groups).fillna(within_groups).to_numpy(int)


def _make_strictest_splits(samples: SampleSet, config: ValidationConfig) -> list[Split]:
    if samples.groups is None:
        return make_k_fold_splits(samples.classes, config.folds, config.seed)
    return make_grouped_splits(samples.classes, samples.groups, config.folds, config.seed)


def compute_feature_influence(
    learner: Learner, result: CrossValidationResult, positive_index: int
) -> pd.DataFrame:
    """Measure how held-out probabilities change when one feature is set to its training median.

    Returns:
        The columns `feature` and `influence`, for each scalar feature, by descending magnitude.
        `influence` is the mean absolute change in the probability of the positive class. It is
        negative if high values of the feature lower that probability.
    """
    names = np.array(result.test_sets[0].feature_names)
    scalar_columns = np.flatnonzero([not get_vector_name(name) for name in names])
    feature_count = len(scalar_columns)
    perturbed_sets, offsets = [], []
    for training_set, test_set in zip(result.training_sets, result.test_sets, strict=True):
        rows = np.arange(len(test_set.names))[:_MAX_EXPLAINED_SAMPLES]
        medians = pd.DataFrame(training_set.features).quantile(interpolation="lower").to_numpy()
        # One block of rows for each feature, then one unperturbed block.
        perturbed = test_set.select_rows(np.tile(rows, feature_count + 1))
        blocks = perturbed.dataset.values.reshape(feature_count + 1, len(rows), -1)
        blocks[np.arange(feature_count), :, scalar_columns] = medians[scalar_columns, None]
        perturbed_sets.append(perturbed)
        offsets.append((test_set.features[rows] - medians).T[scalar_columns])
    positive_probabilities = np.hstack(
        [
            probabilities[:, positive_index].reshape(feature_count + 1, -1)
            for probabilities in learner.predict_proba(result.states, perturbed_sets)
        ]
    )
    changes = positive_probabilities[-1] - positive_probabilities[:-1]
    signs = np.where(np.nansum(changes * np.hstack(offsets), axis=1) < 0, -1, 1)
    influence = signs * np.abs(changes).mean(axis=1)
    table = pd.DataFrame({"feature": names[scalar_columns], "influence": influence})
    return table.sort_values(
        "influence", key=abs, ascending=False, kind="stable", ignore_index=True
    )
