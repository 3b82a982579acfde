"""Two-sided t-tests of `b - a`, for independent, paired and partly paired units."""

import warnings
from functools import cache
from itertools import combinations
from typing import Any, Literal, NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.worker import pause_garbage_collection

# Whether a group name that occurs in two classes denotes one subject, or two, or may denote either.
Pairing = Literal["paired", "unpaired", "undecided"]

WELCH_TEST = "Welch"
PAIRED_TEST = "paired t"
PARTLY_PAIRED_TEST = "partly paired t"
_RELATIVE_TOLERANCE = 1e-12  # means of equal values differ by rounding, which is not variance


class TTestResults(NamedTuple):
    """One test per feature. The numbers are NaN if a feature has no variance or too few values.

    Attributes:
        names: (features,) the name of the test.
        p_values: (features,) two-sided p-values.
        low: (features,) the lower bound of the 95% interval of `mean(b) - mean(a)`.
        high: (features,) the upper bound.
    """

    names: Array
    p_values: Array
    low: Array
    high: Array


@cache
def import_scipy_stats() -> Any:
    """Import `scipy.stats` on first use, because the import takes about half a second."""
    with pause_garbage_collection():
        from scipy import stats

    return stats


def run_t_tests(a: Array, b: Array, min_count: int) -> TTestResults:
    """Test `mean(b) - mean(a)` in each column, using every value that is not NaN.

    Args:
        a: (subjects, features) floats; NaN where the subject has no value in this class.
        b: The same subjects and features in the other class.
        min_count: The number of values that each class needs for a p-value. The partly paired
            test needs at least 3.
    """
    # Columns with equal NaN masks have the same design, and are tested in one vectorised call.
    batches: dict[bytes, list[int]] = {}
    for column, nan_mask in enumerate(np.isnan(np.vstack([a, b])).T):
        batches.setdefault(nan_mask.tobytes(), []).append(column)
    names = np.empty(a.shape[1], object)
    results = np.full((3, a.shape[1]), np.nan)
    for columns in batches.values():
        in_a = ~np.isnan(a[:, columns[0]])
        in_b = ~np.isnan(b[:, columns[0]])
        name = _select_test(in_a, in_b)
        names[columns] = name
        required_count = max(min_count, 3) if name == PARTLY_PAIRED_TEST else min_count
        if min(in_a.sum(), in_b.sum()) >= required_count:
            # SciPy warns of precision loss if one class is constant; the test is still valid.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                results[:, columns] = _run_test(name, a[:, columns], b[:, columns], in_a, in_b)
    return TTestResults(names, *results)


def _select_test(in_a: Array, in_b: Array) -> str:
    if not (in_a & in_b).any():
        return WELCH_TEST
    return PAIRED_TEST if np.array_equal(in_a, in_b) else PARTLY_PAIRED_TEST


def _run_test(name: str, a: Array, b: Array, in_a: Array, in_b: Array) -> Array:
    """Return the (3, features) p-values and interval bounds of the test called `name`."""
    stats = import_scipy_stats()
    if name == PARTLY_PAIRED_TEST:
        is_pair = in_a & in_b
        variance, degrees_of_freedom = _estimate_partly_paired_variance(
            a[is_pair], b[is_pair], a[in_a & ~in_b], b[in_b & ~in_a]
        )
        difference = b[in_b].mean(axis=0) - a[in_a].mean(axis=0)
        standard_error = np.sqrt(variance)
        p_values = 2 * stats.t.sf(np.abs(difference) / standard_error, degrees_of_freedom)
        margin = stats.t.ppf(0.975, degrees_of_freedom) * standard_error
        results = np.array([p_values, difference - margin, difference + margin])
    else:
        if name == PAIRED_TEST:
            result = stats.ttest_rel(b[in_b], a[in_a])
        else:
            result = stats.ttest_ind(b[in_b], a[in_a], equal_var=False)
        results = np.array([result.pvalue, *result.confidence_interval()])
    magnitude = np.abs(np.vstack([a[in_a], b[in_b]])).max(axis=0)
    return np.where(results[2] - results[1] > 4 * _RELATIVE_TOLERANCE * magnitude, results, np.nan)


def _estimate_partly_paired_variance(
    paired_a: Array, paired_b: Array, single_a: Array, single_b: Array
) -> tuple[Array, Array]:
    """Estimate the variance of the difference of the class means, and its degrees of freedom.

    The difference is a sum of independent terms: `b / n_b - a / n_a` for each pair, and a value
    over its class's size for each other subject. Variances are taken about the means of those
    strata, so that the estimate is independent of the difference. The degrees of freedom are
    Satterthwaite's, allowing for the pairs' part in each class's variance. The result equals the
    paired test's if there are only pairs.

    Args:
        paired_a: (pairs, features) values in class a, with at least one pair.
        paired_b: The same subjects in class b.
        single_a: (subjects, features) values of the subjects that are only in class a.
        single_b: Those that are only in class b.
    """
    pair_count = len(paired_a)
    pair_df = pair_count - 1
    deviations = [values - values.mean(axis=0) for values in (paired_a, paired_b)]
    sizes = [pair_count + len(singles) for singles in (single_a, single_b)]
    pair_terms = deviations[1] / sizes[1] - deviations[0] / sizes[0]
    # Each component is (weight, deviations of the pairs, sum of squares, degrees of freedom).
    components = []
    if pair_df:
        components.append((pair_count / pair_df, pair_terms, (pair_terms**2).sum(axis=0), pair_df))
    for paired, singles, size in zip(deviations, (single_a, single_b), sizes, strict=True):
        if len(singles):
            class_df = pair_df + len(singles) - 1
            # One pair gives no covariance, so its values count as independent.
            weight = (len(singles) if pair_df else size) / size**2 / class_df
            squares = (paired**2).sum(axis=0) + len(singles) * singles.var(axis=0)
            components.append((weight, paired, squares, class_df))
    variance = sum(weight * squares for weight, _, squares, _ in components)
    uncertainty = sum((weight * squares) ** 2 / df for weight, _, squares, df in components)
    for (weight_1, paired_1, *_), (weight_2, paired_2, *_) in combinations(components, 2):
        cross_product = (paired_1 * paired_2).sum(axis=0)
        uncertainty += 2 * weight_1 * weight_2 * cross_product**2 / max(pair_df, 1)
    return np.asarray(variance), np.asarray(variance**2 / uncertainty)
