"""Per-class descriptive statistics, tests of equal means and Pearson fits, as tables."""

import warnings
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from pyfijimorph.core.errors import InputError, create_unknown_name_error
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.stats.hypothesis_tests import add_undecided_notice
from pyfijimorph.stats.pearson import PearsonCurve, compute_bin_edges, fit_pearson
from pyfijimorph.stats.t_tests import Pairing, run_t_tests

_SIGNIFICANCE_LEVEL = 0.05


@open_progress_bar("Fitting Pearson curves")
def build_pearson_tables(
    table: pd.DataFrame, columns: Sequence[str], pairing: Pairing = "unpaired"
) -> dict[str, pd.DataFrame]:
    """Describe each of `columns` in each class of `table`, and fit a Pearson distribution to it.

    `pairing` says whether a group name in several classes denotes one subject.

    Returns:
        `descriptives`, `pearson` and `histograms`, which correspond to Table 1, Table 2 and
        Figure 3 of the paper on Pearson curves. A table that would be empty is omitted.

    Raises:
        InputError: An element of `columns` is not a numeric column of `table`.
    """
    numeric_columns = list(table.select_dtypes("number"))
    classes = table["class"] if "class" in table else pd.Series("all", table.index)
    descriptives, fits, histograms = [], [], []
    for column in columns:
        if column not in numeric_columns:
            raise create_unknown_name_error("numeric column", column, numeric_columns)
        column_values = table[column].dropna()
        p_value, unit_name = _test_equal_means(column_values, classes, table, pairing)
        means_differ = None if np.isnan(p_value) else p_value < _SIGNIFICANCE_LEVEL
        for class_name, values in column_values.groupby(classes, observed=True):
            keys = {"feature": column, "class": class_name}
            row = keys | {"n": len(values)}
            descriptives.append(
                row | _describe_values(values) | {"p_equal_means": p_value, "compared": unit_name}
            )
            try:
                curve = fit_pearson(values)
            except InputError as error:
                add_notice(f"No curve for {column} of {class_name}. {error}")
                continue
            fits.append(row | {"means_differ": means_differ} | _describe_fit(curve, values))
            histograms.append(pd.DataFrame(keys | _compute_histogram(curve, values)))
    tables = {"descriptives": pd.DataFrame(descriptives)} if descriptives else {}
    if fits:
        tables |= {"pearson": pd.DataFrame(fits), "histograms": pd.concat(histograms)}
    return tables


def _describe_values(values: pd.Series) -> dict[str, float]:
    # Continuous values rarely repeat, so the mode is the centre of the highest histogram bin.
    counts, edges = np.histogram(values, compute_bin_edges(values.to_numpy()))
    with warnings.catch_warnings(action="ignore"):  # the skewness of a constant is undefined
        return {
            "mean": values.mean(),
            "median": values.median(),
            "mode": edges[counts.argmax() :][:2].mean(),
            "sd": values.std(),
            "min": values.min(),
            "max": values.max(),
            "range": np.ptp(values),
            "skewness": stats.skew(values),
            "kurtosis": stats.kurtosis(values, fisher=False),
        }


def _describe_fit(curve: PearsonCurve, values: pd.Series) -> dict[str, object]:
    result = curve.run_chi_square_test(values)
    return {
        "type": curve.type,
        "beta1": curve.beta1,
        "beta2": curve.beta2,
        "kappa": curve.kappa,
        "chi_square": result.statistic,
        "degrees_of_freedom": result.degrees_of_freedom,
        "p_fit": result.p_value,
        "parameters": ", ".join(f"{name} {value:.6g}" for name, value in curve.parameters.items()),
    }


def _compute_histogram(curve: PearsonCurve, values: pd.Series) -> dict[str, object]:
    observed, edges = np.histogram(values, compute_bin_edges(values.to_numpy()))
    expected = np.diff(curve.cdf(edges)) * len(values)
    return {"from": edges[:-1], "to": edges[1:], "observed": observed, "expected": expected}


def _test_equal_means(
    values: pd.Series, classes: pd.Series, table: pd.DataFrame, pairing: Pairing
) -> tuple[float, str]:
    """Return the p-value and unit of the test that suits `pairing`, or `(nan, "")`.

    Paired classes are tested two at a time, and the lowest p-value is Bonferroni-adjusted.
    """
    if pairing == "unpaired":
        return _run_welch_anova(values, classes, table)
    if pairing == "undecided":
        class_counts = classes.groupby(table["group"]).nunique()
        add_undecided_notice(class_counts.index[class_counts > 1])
        return np.nan, ""
    means = values.groupby([table["group"], classes], observed=True).mean().unstack()
    p_values = pd.Series(
        run_t_tests(means[[a]].to_numpy(float), means[[b]].to_numpy(float), 2).p_values[0]
        for a, b in combinations(means, 2)
    ).dropna()
    return (min(p_values.min() * len(p_values), 1), "groups") if len(p_values) else (np.nan, "")


def _run_welch_anova(
    values: pd.Series, classes: pd.Series, table: pd.DataFrame
) -> tuple[float, str]:
    """Test whether `values` have equal means in all `classes`, allowing unequal variances.

    The nuclei of one patient are not independent, so the unit is the first of group, image and
    row of which every class has at least two.

    Returns:
        The p-value and the unit ("groups", "images" or "rows"), or `(nan, "")` if no unit fits.
    """
    units = {f"{name}s": table[name] for name in ("group", "image") if name in table}
    if len(units) == 2 and table["group"].nunique() == table["image"].nunique():
        del units["groups"]  # each group is a single image
    units["rows"] = table.index.to_series()
    for unit_name, unit_ids in units.items():
        means = values.groupby([classes, unit_ids], observed=True).mean()
        samples = [class_means for _, class_means in means.groupby(level=0, observed=True)]
        if len(samples) > 1 and min(map(len, samples)) > 1:
            with warnings.catch_warnings(action="ignore"):
                p_value = float(stats.f_oneway(*samples, equal_var=False).pvalue)
            return p_value, "rows" if len(means) == len(values) else unit_name
    return np.nan, ""
