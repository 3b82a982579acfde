"""Classification metrics with 95% confidence intervals.

With three or more classes, accuracy, BCR and MCC cover all classes; sensitivity, specificity,
F-measure and AUC are one-vs-rest for the positive class.
"""

import warnings
from collections.abc import Callable

import numpy as np

from pyfijimorph.core.arrays import Array

METRICS = ("accuracy", "sensitivity", "specificity", "bcr", "f_measure", "mcc", "auc")
_ACCURACY, _SENSITIVITY, _SPECIFICITY, _BCR, _F_MEASURE, _MCC, _AUC = range(len(METRICS))
_RESAMPLE_COUNT = 2000
# Fewer groups have so few distinct resamples that a bootstrap interval can have zero width.
_MIN_BOOTSTRAP_GROUPS = 5
_Z_95 = 1.959964


def compute_metrics(
    y_true: Array,
    probabilities: Array,
    positive_index: int,
    weights: Array,
    y_pred: Array | None = None,
) -> Array:
    """Compute all `METRICS` for a batch of weighted resamples.

    Args:
        y_true: (samples,) integer class codes.
        probabilities: (samples, classes) predicted probabilities.
        positive_index: The code of the positive class.
        weights: (resamples, samples) multiplicity of each sample in each resample.
        y_pred: (samples,) predicted codes; by default, the most probable classes.

    Returns:
        A (resamples, len(METRICS)) float64 array, NaN where a metric is undefined.
    """
    if y_pred is None:
        y_pred = probabilities.argmax(axis=1)
    confusion = _compute_confusion_matrices(y_true, y_pred, probabilities.shape[1], weights)
    actual = confusion.sum(axis=2)
    predicted = confusion.sum(axis=1)
    correct = confusion.diagonal(axis1=1, axis2=2)
    total = actual.sum(axis=1)
    tp = correct[:, positive_index]
    fp = predicted[:, positive_index] - tp
    present_classes = np.unique(y_true)
    with np.errstate(invalid="ignore", divide="ignore"):
        recall = correct / actual
        if len(present_classes) > 1:
            bcr = recall[:, present_classes].prod(axis=1) ** (1 / len(present_classes))
        else:
            bcr = np.full(len(total), np.nan)
        variances = (total**2 - (actual**2).sum(axis=1)) * (total**2 - (predicted**2).sum(axis=1))
        covariance = correct.sum(axis=1) * total - (actual * predicted).sum(axis=1)
        columns = {
            "accuracy": correct.sum(axis=1) / total,
            "sensitivity": recall[:, positive_index],
            "specificity": 1 - fp / (total - actual[:, positive_index]),
            "bcr": bcr,
            "f_measure": 2 * tp / (actual[:, positive_index] + predicted[:, positive_index]),
            "mcc": np.where(variances > 0, covariance / np.sqrt(variances), 0),
            "auc": _compute_auc(
                y_true == positive_index, probabilities[:, positive_index], weights
            ),
        }
    return np.column_stack([columns[name] for name in METRICS])


def _compute_confusion_matrices(
    y_true: Array, y_pred: Array, class_count: int, weights: Array
) -> Array:
    """Return (resamples, true class, predicted class) counts for (resamples, samples) weights."""
    cells = y_true * class_count + y_pred
    counts = [weights[:, cells == cell].sum(axis=1) for cell in range(class_count**2)]
    return np.array(counts).T.reshape(-1, class_count, class_count)


def _compute_auc(is_positive: Array, scores: Array, weights: Array) -> Array:
    """Return, per resample, the probability that a positive outscores a negative; ties count ½."""
    order = np.argsort(scores)
    tie_starts = np.unique(scores[order], return_index=True)[1]
    positives, negatives = (
        np.add.reduceat((weights * mask)[:, order], tie_starts, axis=1)
        for mask in (is_positive, ~is_positive)
    )
    concordant_pairs = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return concordant_pairs / (positives.sum(axis=1) * negatives.sum(axis=1))


def compute_roc_curve(is_positive: Array, scores: Array) -> Array:
    """Compute the ROC curve from (n,) boolean `is_positive` and (n,) `scores`.

    Returns:
        The (2, thresholds) float64 false and true positive rates, starting at 0. The shape is
        (2, 0) if there are no positives or no negatives.
    """
    ranks = np.unique(-scores, return_inverse=True)[1] + 1
    counts = np.array([np.bincount(ranks, mask).cumsum() for mask in (~is_positive, is_positive)])
    return counts / counts[:, -1:] if counts[:, -1].all() else np.empty((2, 0))


def summarize_metrics(
    y_true: Array,
    probabilities: Array,
    positive_index: int,
    groups: Array | None,
    seed: int,
    y_pred: Array | None = None,
) -> dict[str, float]:
    """Average each metric over the repeats of a cross-validation, and compute its 95% interval.

    Repeats reuse the same samples, so they don't narrow the interval. The bootstrap interval is
    widened to include Wilson's, or Hanley and McNeil's for AUC, because it collapses near a
    perfect score.

    Args:
        y_true: (samples,) integer class codes.
        probabilities: (repeats, samples, classes) predicted probabilities.
        positive_index: The code of the positive class.
        groups: (samples,) group IDs, to resample whole groups; or None, to resample samples.
        seed: The seed of the bootstrap.
        y_pred: (repeats, samples) predicted codes; by default, the most probable classes.

    Returns:
        `NAME`, `NAME_low` and `NAME_high` for each name in `METRICS`.
    """
    predictions = probabilities.argmax(axis=2) if y_pred is None else y_pred

    def compute_mean_metrics(weights: Array) -> Array:
        repeat_metrics = [
            compute_metrics(y_true, repeat_probabilities, positive_index, weights, repeat_y_pred)
            for repeat_probabilities, repeat_y_pred in zip(probabilities, predictions, strict=True)
        ]
        return np.mean(repeat_metrics, axis=0)

    estimates = compute_mean_metrics(np.ones((1, len(y_true))))[0]
    units = np.arange(len(y_true)) if groups is None else groups
    low, high = compute_bootstrap_interval(compute_mean_metrics, units, seed)
    is_degenerate = (
        (groups is not None and len(set(groups)) < _MIN_BOOTSTRAP_GROUPS)
        or estimates[_ACCURACY] == 1
        or np.isclose(low[_BCR], high[_BCR])
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        analytic_low, analytic_high = _compute_analytic_intervals(
            estimates, y_true == positive_index, is_degenerate
        )
    summary = dict(zip(METRICS, estimates.tolist(), strict=True))
    for index, name in enumerate(METRICS):
        summary[f"{name}_low"] = float(np.fmin(low[index], analytic_low[index]))
        summary[f"{name}_high"] = float(np.fmax(high[index], analytic_high[index]))
    return summary


def compute_bootstrap_interval(
    statistic: Callable[[Array], Array], units: Array, seed: int
) -> Array:
    """Compute the 95% percentile interval of `statistic` by resampling whole units.

    Args:
        statistic: Maps (resamples, samples) float64 weights to (resamples, k) values.
        units: (samples,) ID of the unit that each sample belongs to.
        seed: The seed of the resampling.

    Returns:
        The (2, k) float64 lower and upper bounds. Resamples that give NaN are ignored.
    """
    rng = np.random.default_rng(seed)
    unit_codes = np.unique(units, return_inverse=True)[1]
    unit_count = unit_codes.max() + 1
    batch_count = min(1 + len(units) // 1000, _RESAMPLE_COUNT)  # limits the memory per batch
    values = []
    for batch in np.array_split(np.arange(_RESAMPLE_COUNT), batch_count):
        unit_weights = rng.multinomial(unit_count, [1 / unit_count] * unit_count, len(batch))
        values.append(statistic(unit_weights[:, unit_codes].astype(float)))
    with warnings.catch_warnings(action="ignore"):  # a metric may be undefined in every resample
        return np.nanpercentile(np.concatenate(values), [2.5, 97.5], axis=0)


def compute_wilson_interval(proportions: Array, counts: Array) -> Array:
    """Return the (2, k) 95% Wilson bounds of (k,) `proportions` of (k,) `counts` trials.

    A proportion that is averaged over repeats is not a whole number of successes, which
    `scipy.stats.binomtest` requires.
    """
    margin = _Z_95 * np.sqrt(proportions * (1 - proportions) / counts + _Z_95**2 / (4 * counts**2))
    centre = proportions + _Z_95**2 / (2 * counts)
    return ((centre + np.array([-margin, margin])) / (1 + _Z_95**2 / counts)).clip(0, 1)


def _compute_analytic_intervals(estimates: Array, is_positive: Array, is_degenerate: bool) -> Array:
    """Return (2, len(METRICS)) bounds; where no formula applies, both equal the estimate.

    If the bootstrap `is_degenerate`, BCR, F-measure and MCC are bounded by their values at the
    bounds of sensitivity and specificity.
    """
    positives, negatives = is_positive.sum(), (~is_positive).sum()
    bounds = np.tile(estimates, (2, 1))
    proportion_columns = [_ACCURACY, _SENSITIVITY, _SPECIFICITY]
    bounds[:, proportion_columns] = compute_wilson_interval(
        estimates[proportion_columns], np.array([len(is_positive), positives, negatives], float)
    )
    if is_degenerate:
        recall, specificity = bounds[:, _SENSITIVITY], bounds[:, _SPECIFICITY]
        bounds[:, _BCR] = np.sqrt(recall * specificity)
        bounds[:, _F_MEASURE] = (
            2 * recall * positives / ((1 + recall) * positives + (1 - specificity) * negatives)
        )
        bounds[:, _MCC] = recall + specificity - 1
    # Accept each AUC on a grid from which the estimate is within 1.96 Hanley-McNeil errors.
    auc = estimates[_AUC]
    grid = np.linspace(0, 1, 2001)
    factor = 1 + ((positives + negatives) / 2 - 1) * ((1 - grid) / (2 - grid) + grid / (1 + grid))
    max_squared_error = _Z_95**2 * grid * (1 - grid) * factor / (positives * negatives)
    accepted = grid[(grid - auc) ** 2 <= max_squared_error]
    if len(accepted):
        bounds[:, _AUC] = min(accepted[0], auc), max(accepted[-1], auc)
    return bounds
