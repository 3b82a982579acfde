"""Comparison of classes by t-tests on the means of their groups."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats

import pyfijimorph as pfm
from pyfijimorph.core.notices import collect_notices
from pyfijimorph.stats.hypothesis_tests import compare_classes
from pyfijimorph.stats.t_tests import run_t_tests


def make_animal_table(seed, animal_counts=(5, 6), feature_count=3, paired=False):
    """Return a table with no class effect, in which animals vary far more than their images."""
    rng = np.random.default_rng(seed)
    animals = []
    for class_name, count in zip(("treated", "control", "other"), animal_counts, strict=False):
        for index in range(count):
            image_count = rng.integers(2, 9)
            group = str(index) if paired else f"{class_name}{index}"
            means = rng.normal(50, 8, feature_count)
            rows = pd.DataFrame(means + rng.normal(0, 2, (image_count, feature_count)))
            animals.append(rows.add_prefix("f").assign(**{"class": class_name}, group=group))
    table = pd.concat(animals, ignore_index=True)
    table.insert(0, "image", [f"{row}.tif" for row in table.index])
    return table


@pytest.mark.parametrize("paired", [False, True])
def test_compare_classes_has_nominal_false_positive_rate(paired):
    p_values = compare_classes(make_animal_table(1, (6, 6), 1000, paired), pairing="paired")[
        "statistics"
    ]["p"]
    assert len(p_values) == 1000
    assert 0.03 <= (p_values < 0.05).mean() <= 0.07


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("paired", [False, True])
def test_compare_classes_tests_group_means(seed, paired):
    table = make_animal_table(seed, (5, 5, 5) if paired else (4, 7, 3), paired=paired)
    statistics = compare_classes(table, pairing="paired")["statistics"]
    means = table.drop(columns="image").groupby(["class", "group"]).mean()
    for row in statistics.itertuples():
        a, b = (means.loc[name, row.feature] for name in (row.a, row.b))
        result = stats.ttest_rel(b, a) if paired else stats.ttest_ind(b, a, equal_var=False)
        expected = len(a), len(b), b.mean() - a.mean(), result.pvalue, *result.confidence_interval()
        actual = row.n_a, row.n_b, row.difference, row.p, row.difference_low, row.difference_high
        assert actual == pytest.approx(expected)
    expected_adjusted = stats.false_discovery_control(statistics["p"])
    assert list(statistics["p_adjusted"]) == pytest.approx(expected_adjusted)
    assert len(statistics) == 9
    assert statistics["a"][0] == "control"


@pytest.mark.parametrize("paired", [False, True])
def test_compare_classes_omits_missing_values_per_feature(paired):
    table = make_animal_table(0, (6, 6), paired=paired)
    table.loc[(table["class"] == "treated") & table["group"].str.endswith("2"), "f1"] = np.nan
    statistics = compare_classes(table, pairing="paired")["statistics"]
    means = table.drop(columns="image").groupby(["class", "group"]).mean()
    b, a = means.loc["treated"], means.loc["control"]
    assert list(statistics["n_a"]) == [6, 6, 6]
    assert list(statistics["n_b"]) == [6, 5, 6]
    if paired:
        assert list(statistics["test"]) == ["paired t", "partly paired t", "paired t"]
        assert list(statistics["p"][::2]) == pytest.approx(stats.ttest_rel(b, a).pvalue[::2])
    else:
        expected = stats.ttest_ind(b, a, equal_var=False, nan_policy="omit")
        assert list(statistics["p"]) == pytest.approx(expected.pvalue)


def test_compare_classes_gives_no_p_value_for_too_few_groups():
    with collect_notices() as notices:
        statistics = compare_classes(make_animal_table(0, (2, 9)))["statistics"]
    assert statistics[["p", "p_adjusted", "difference_low"]].isna().all(axis=None)
    assert statistics["difference"].notna().all()
    assert "too few groups" in notices[0]


def simulate_subjects(pair_count, only_a_count, only_b_count, correlation, study_count=1000):
    """Return `(a, b)` with no effect: a row per subject, NaN if absent, and a column per study."""
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, pair_count + only_a_count + only_b_count, study_count))
    b = 1.5 * (correlation * a + np.sqrt(1 - correlation**2) * noise)
    b[pair_count : pair_count + only_a_count] = np.nan
    a[pair_count + only_a_count :] = np.nan
    return a, b


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
@pytest.mark.parametrize("counts", [(3, 0, 5), (4, 2, 2), (2, 3, 3), (5, 1, 0), (10, 5, 5)])
def test_partly_paired_test_has_nominal_false_positive_rate(counts, correlation):
    results = run_t_tests(*simulate_subjects(*counts, correlation, study_count=4000), 3)
    assert set(results.names) == {"partly paired t"}
    assert 0.03 <= (results.p_values < 0.05).mean() <= 0.07
    assert np.array_equal(results.p_values < 0.05, (results.low > 0) | (results.high < 0))


def test_partly_paired_test_gains_power_from_pairs():
    a, b = simulate_subjects(8, 1, 1, 0.9)
    welch_power = (stats.ttest_ind(b + 1, a, nan_policy="omit").pvalue < 0.05).mean()
    assert (run_t_tests(a, b + 1, 3).p_values < 0.05).mean() > 2 * welch_power


def test_unpaired_design_has_nominal_false_positive_rate_with_reused_ids():
    table = make_animal_table(2, (8, 5), 1000, paired=True)
    statistics = compare_classes(table, pairing="unpaired")["statistics"]
    assert set(statistics["test"]) == {"Welch"}
    assert 0.03 <= (statistics["p"] < 0.05).mean() <= 0.07


@pytest.mark.parametrize("pairing", ["paired", "unpaired", "undecided"])
def test_compare_classes_uses_every_group(pairing):
    table = make_animal_table(0, (8, 3), paired=True)
    with collect_notices() as notices:
        statistics = compare_classes(table, pairing=pairing)["statistics"]
    means = table.groupby(["class", "group"])["f0"].mean().groupby("class").mean()
    assert (statistics["n_a"][0], statistics["n_b"][0]) == (3, 8)
    assert statistics["difference"][0] == pytest.approx(means["treated"] - means["control"])
    assert list(statistics["p"].isna()) == [pairing == "undecided"] * 3
    assert ("--design" in " ".join(notices)) == (pairing == "undecided")


def test_compare_classes_gives_no_p_value_for_constant_feature():
    statistics = compare_classes(make_animal_table(0).assign(f0=0.1))["statistics"]
    assert np.isnan(statistics["p"][0])
    assert statistics["note"][0] == "no spread"


def test_evaluate_compares_classes_without_classifier_or_positive_class(tmp_path):
    table = make_animal_table(0).replace({"treated": "=drug", "control": "radiation"})
    result = pfm.evaluate(table, tmp_path, classifiers="none", export="xlsx")
    assert len(result.statistics) == 3
    assert "metrics" not in result.tables
    workbook = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert workbook.sheetnames == ["features", "group_means", "statistics"]
    cells = [cell for row in workbook["features"] for cell in row if cell.value == "=drug"]
    assert {cell.data_type for cell in cells} == {"s"}
