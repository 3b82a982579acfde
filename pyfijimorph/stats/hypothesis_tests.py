"""Tests of whether a feature's mean differs between classes.

The experimental unit is the group (an animal or a patient) or else the image, never the cell.
"""

from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd

from pyfijimorph.core.class_names import sort_reference_first
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.feature_table import get_scalar_features
from pyfijimorph.core.notices import add_notice
from pyfijimorph.stats.comparability import MeasurementMetadata
from pyfijimorph.stats.t_tests import Pairing, import_scipy_stats, run_t_tests

MIN_UNIT_COUNT = 3  # per class; with 2, Welch's test is far from its nominal error rate
NO_TEST = "none"  # in the column `test`, while the pairing is undecided
_MAX_CLASS_COUNT = 50


def compare_classes(
    samples: pd.DataFrame,
    positive: str | None = None,
    pairing: Pairing = "unpaired",
    metadata: MeasurementMetadata | None = None,
) -> dict[str, pd.DataFrame]:
    """Run a t-test on each numeric scalar feature for each pair of classes.

    Args:
        samples: A table in the layout of features.csv.
        positive: The class to place last, so that the other classes are subtracted from it.
        pairing: Whether a group name in two classes denotes one subject. If "undecided", two
            classes that share a name get no p-value.
        metadata: Determines how samples are pooled, and which features are comparable.

    Returns:
        `group_means` if `samples` has groups, and `statistics`, with one row per feature and
        pair of classes, if it has 2 to 50 classes and a numeric scalar feature. If the
        measured areas differ, also `densities`, which are tested in place of the counts.
    """
    has_groups = "group" in samples and samples["group"].notna().any()
    metadata = metadata or MeasurementMetadata()
    density_names = metadata.get_density_names(samples) if "class" in samples else {}
    if density_names:
        samples, metadata = metadata.add_densities(samples)
    tables = {"group_means": compute_unit_means(samples, "group", metadata)} if has_groups else {}
    classes = list(samples["class"].dropna().unique()) if "class" in samples else []
    if len(classes) > _MAX_CLASS_COUNT:
        add_notice(f"There are over {_MAX_CLASS_COUNT} classes, so no pair of them is compared.")
    features = [name for name in _get_numeric_features(samples) if name not in density_names]
    if not 2 <= len(classes) <= _MAX_CLASS_COUNT or not features:
        return tables
    unit = "group" if has_groups else "image"
    means = tables["group_means"] if has_groups else compute_unit_means(samples, unit, metadata)
    class_means = {
        name: means[means["class"] == name].set_index(unit)[features]
        for name in sort_reference_first(classes, positive)
    }
    if density_names:
        tables["densities"] = samples.filter(["image", *density_names.values(), "class", "group"])
        add_notice(
            "The measured areas differ, so the classes are compared by "
            f"{format_list(density_names.values())}, and not by the counts."
        )
    comparisons = [
        metadata.annotate_tests(
            _compare_pair(class_means, *pair, unit, pairing), samples[samples["class"].isin(pair)]
        )
        for pair in combinations(class_means, 2)
    ]
    return tables | {"statistics": adjust_p_values(pd.concat(comparisons, ignore_index=True))}


def compute_unit_means(
    samples: pd.DataFrame, unit: str, metadata: MeasurementMetadata
) -> pd.DataFrame:
    """Pool the numeric scalar features of `samples` by the column `unit` and by class.

    Returns:
        One row per unit and class, with its sample count in the column `samples`.
    """
    keys = [name for name in (unit, "class") if name in samples]
    samples = samples.dropna(subset=unit)
    units = samples.groupby(keys, observed=True, dropna=False, sort=False)
    means = metadata.pool_samples(samples, _get_numeric_features(samples), keys)
    if "samples" not in means:
        means.insert(0, "samples", units.size())
    return means.reset_index()


def adjust_p_values(tests: pd.DataFrame) -> pd.DataFrame:
    """Return `tests` with `p_adjusted`: Benjamini-Hochberg over all rows whose `p` is not NaN."""
    p_values = tests["p"].dropna()
    if p_values.empty:
        return tests.assign(p_adjusted=np.nan)
    adjusted = import_scipy_stats().false_discovery_control(p_values)
    return tests.assign(p_adjusted=pd.Series(adjusted, p_values.index))


def add_undecided_notice(shared_groups: Iterable[str]) -> None:
    """Explain that there is no p-value because `shared_groups` have two readings."""
    add_notice(
        f"The names {format_list(shared_groups, 3)} occur in several classes, so no p-value is "
        "given. If each name is one animal or patient, pass --design paired; if each class is "
        "numbered separately, pass --design unpaired."
    )


def _get_numeric_features(samples: pd.DataFrame) -> list[str]:
    return list(samples[get_scalar_features(samples)].select_dtypes("number"))


def _compare_pair(
    class_means: dict[str, pd.DataFrame], class_a: str, class_b: str, unit: str, pairing: Pairing
) -> pd.DataFrame:
    """Return the rows of `statistics` for `class_b` minus `class_a`. Every unit is used."""
    a, b = class_means[class_a], class_means[class_b]
    # Only a group can be in both classes: two images with the same name are distinct units.
    shared = a.index.intersection(b.index if unit == "group" else [])
    is_undecided = pairing == "undecided" and len(shared) > 0
    if pairing == "paired" and len(shared):
        subjects_a, subjects_b = (means.to_numpy(float) for means in a.align(b, axis=0))
    else:
        subjects_a = np.vstack([a.to_numpy(float), np.full(b.shape, np.nan)])
        subjects_b = np.vstack([np.full(a.shape, np.nan), b.to_numpy(float)])
    tests = run_t_tests(subjects_a, subjects_b, MIN_UNIT_COUNT)
    has_too_few = np.minimum(a.count(), b.count()) < MIN_UNIT_COUNT
    if has_too_few.all():
        add_notice(
            f"There are too few {unit}s to test {class_a} against {class_b}: each class needs "
            f"{MIN_UNIT_COUNT}, so no p-value is computed."
        )
    notes = np.select(
        [has_too_few, np.isnan(tests.p_values)], [f"too few {unit}s", "no spread"], ""
    )
    columns = {
        "a": class_a,
        "b": class_b,
        "n_a": a.count(),
        "n_b": b.count(),
        "mean_a": a.mean(),
        "mean_b": b.mean(),
        "difference": b.mean() - a.mean(),
        "difference_low": tests.low,
        "difference_high": tests.high,
        "p": tests.p_values,
        "p_adjusted": np.nan,
        "test": tests.names,
        "unit": unit,
        "note": notes,
    }
    if is_undecided:
        add_undecided_notice(shared)
        columns |= dict.fromkeys(("difference_low", "difference_high", "p"), np.nan)
        columns |= {"test": NO_TEST, "note": "needs --design"}
    return pd.DataFrame(columns).reset_index(names="feature")
