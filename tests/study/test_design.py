"""The unit and pairing of a study, and the label sources that determine them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pyfijimorph.core.class_names import list_positive_candidates, mask_undecided_classes
from pyfijimorph.core.errors import InputError
from pyfijimorph.stats.hypothesis_tests import compare_classes
from pyfijimorph.stats.pearson_tables import build_pearson_tables
from pyfijimorph.study.cohorts import find_training_subjects, separate_test_groups
from pyfijimorph.study.design import resolve_design
from pyfijimorph.study.feature_table import read_feature_table
from pyfijimorph.study.labels.columns import ColumnNames
from pyfijimorph.study.labels.resolver import LabelResolver


def make_table(control_groups, treated_groups, seed=0):
    """Return three rows for each group of each class."""
    rows = [("control", name) for name in control_groups]
    rows += [("treated", name) for name in treated_groups]
    table = pd.DataFrame(rows * 3, columns=["class", "group"])
    table.insert(0, "area", np.random.default_rng(seed).normal(50, 5, len(table)))
    table.insert(0, "image", [f"{index}.tif" for index in table.index])
    return table


def resolve_labels(directories, **options):
    names = [f"{directory}/{index}.png" for directory in directories.split() for index in (0, 1)]
    return LabelResolver({name: Path(name) for name in names}, **options).resolve_labels()


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("mouse1 mouse2 mouse3", "undecided"),
        ("1 2 3", "undecided"),
        ("rat_02 rat_05 rat_07", "undecided"),
        ("A B C", "undecided"),
        ("F1 F2 M1", "undecided"),
        ("101 102 103", "undecided"),
        ("exp2024_m1 exp2024_m2", "undecided"),
        ("cage1_mouse1 cage2_mouse1", "undecided"),
        ("2041 2042 2053", "paired"),
        ("ytma10_010704 ytma49_042403", "paired"),
        ("TCGA-A2-A04P TCGA-BH-A0B3", "paired"),
        ("Ash Oak Elm", "paired"),
    ],
)
def test_resolve_design_leaves_only_serial_ids_undecided(ids, expected):
    table = make_table(ids.split(), ids.split())
    resolved, design = resolve_design(table)
    assert (design.unit, design.pairing) == ("group", expected)
    assert resolved.equals(table)


@pytest.mark.parametrize(
    ("template", "pairing", "roles"),
    [
        ("{group}/{class}/{image}", "paired", ["group", "class"]),
        ("{class}/{group}/{image}", "undecided", ["class", "group"]),
        ("20x/{class}/{group}/{image}", "undecided", ["ignored", "class", "group"]),
    ],
)
def test_resolve_design_reads_directory_levels(template, pairing, roles):
    table = make_table(["mouse1", "mouse2"], ["mouse1", "mouse2"])
    table["image"] = [template.format(**row) for row in table.to_dict("records")]
    design = resolve_design(table)[1]
    assert design.pairing == pairing
    assert [level.role for level in design.levels] == roles


def test_resolve_design_separates_reused_ids_if_unpaired():
    table, design = resolve_design(make_table("12", "12"), "unpaired")
    assert set(table["group"]) == {"control/1", "control/2", "treated/1", "treated/2"}
    assert design.pairing == "unpaired"


@pytest.mark.parametrize("pairing", ["paired", "matched"])
def test_resolve_design_rejects_inapplicable_pairing(pairing):
    with pytest.raises(InputError, match="--design"):
        resolve_design(make_table("12", "34"), pairing)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("treated", "pairing"),
    [("6789", None), ("1234", "paired"), ("345678", "paired"), ("345678", "unpaired")],
)
def test_statistics_do_not_depend_on_group_names_or_row_order(treated, pairing, seed):
    def compute_statistics(table):
        table, design = resolve_design(table, pairing)
        return compare_classes(table, pairing=design.pairing)["statistics"]

    table = make_table("1234", treated, seed)
    names = np.random.default_rng(seed).permutation(
        ["Ash", "2041", "mouse 7", "P1", "x", "H23-17", "10", "rat2", "2019"]
    )
    renamed = table.assign(group=[names[int(group) - 1] for group in table["group"]])
    expected = compute_statistics(table)
    assert expected["p"].notna().all()
    pd.testing.assert_frame_equal(
        compute_statistics(renamed.sample(frac=1, random_state=seed)), expected
    )


def test_pearson_tables_follow_pairing():
    table = make_table("12345", "12345")
    for pairing in ("paired", "unpaired", "undecided"):
        actual = build_pearson_tables(table, ["area"], pairing)["descriptives"]["p_equal_means"]
        expected = compare_classes(table, pairing=pairing)["statistics"]["p"]
        assert actual[0] == pytest.approx(expected[0], nan_ok=True)


def test_resolver_takes_ear_tags_as_groups():
    labels = resolve_labels("control/2041 control/2042 treated/2051 treated/2052")
    assert list(labels["group"].unique()) == ["2041", "2042", "2051", "2052"]


@pytest.mark.parametrize(
    ("directories", "options", "layout"),
    [
        ("control/2023 control/2024 treated/2023 treated/2024", {}, "class/group"),
        ("control/2041/s1 control/2042/s1 treated/2051/s2", {}, "class/group"),
        ("control/rat1 treated/rat1", {}, "class/group"),
        ("rat1 rat2 rat3", {"pattern": r"(?P<class>\d)\.png"}, "group"),
        ("a/benign/p1 b/benign/p1 a/malignant/p2", {}, "group/class/group"),
    ],
)
def test_resolver_asks_about_level_that_could_be_unit(directories, options, layout):
    with pytest.raises(InputError, match=f"--folders {layout}\\)"):
        resolve_labels(directories, **options)
    assert "group" in resolve_labels(directories, layout=layout, **options)


def test_resolver_puts_samples_of_one_file_in_one_group():
    images = {f"{file}#s{index}": Path(file) for file in ("a.lif", "b.lif") for index in (1, 2)}
    labels = LabelResolver(images | {"c#1.tif": Path("c#1.tif")}).resolve_labels()
    assert list(labels["group"]) == ["a.lif", "a.lif", "b.lif", "b.lif", "c#1.tif"]


def test_null_is_class_except_among_diagnoses():
    assert set(resolve_labels("WT/p1 het/p2 null/p3")["class"]) == {"WT", "het", "null"}
    table = make_table("12", "34").replace("treated", "null")
    assert set(read_feature_table(table).rows["class"]) == {"control", "null"}
    assert mask_undecided_classes(pd.Series(["benign", "malignant", "NULL"])).count() == 2


def test_heading_group_is_not_assumed_to_be_subject():
    table = make_table(["R1", "R2"], ["R3", "R4"]).rename(
        columns={"class": "group", "group": "rat"}
    )
    images = {name: Path("/lab", name) for name in table["image"]}
    sheet = table.drop(columns="area")
    with pytest.raises(InputError, match="--class-column 'group' --group-column 'rat'"):
        LabelResolver(images, sheet).resolve_labels()
    with pytest.raises(InputError, match="--class-column 'group' --group-column 'rat'"):
        read_feature_table(table)
    labels = LabelResolver(images, sheet, ColumnNames(None, "group", "rat")).resolve_labels()
    assert labels.nunique().to_dict() == {"class": 2, "group": 4}


@pytest.mark.parametrize(
    "template",
    [
        "M{0}.tif:{1:04}-0804",
        "M{0}:{1:04}-0804",
        "M{0}.tif:cell {1}",
        "M{0}:cell{1}",
        "C:\\data\\M{0}.tif:0001-{1:04}-0020:c1",
        "Stack:{1:04}-0804:M{0}",
    ],
)
def test_imagej_labels_give_one_group_per_image(template):
    table = make_table("12", "34")
    labels = [template.format(group, row) for row, group in table.pop("group").items()]
    rows = read_feature_table(table.drop(columns="image").assign(Label=labels)).rows
    assert list(rows["group"].value_counts()) == [3] * 4


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["tested_negative", "tested_positive"], ["tested_positive"]),
        (["HER2-", "HER2+"], ["HER2+"]),
        (["grade 1", "grade 2"], ["grade 2"]),
        (["fibroadenoma", "IDC"], ["fibroadenoma", "IDC"]),
    ],
)
def test_list_positive_candidates_ignores_common_prefix(classes, expected):
    assert list_positive_candidates(classes) == expected


def test_find_training_subjects_asks_about_renumbered_cohort():
    cohort = make_table(["P1", "P2"], ["P3", "P9"])
    training_groups = {"P1", "P2", "treated/P3"}
    is_copy = pd.Series(False, cohort.index)

    def find_subjects(is_training_sample, shared_ids):
        is_training_group = training_groups.__contains__
        return find_training_subjects(cohort, is_training_group, is_training_sample, shared_ids)

    with pytest.raises(InputError, match="--shared-ids different"):
        find_subjects(is_copy, None)
    assert find_subjects(is_copy, "different") == set()
    assert find_subjects(is_copy, "same") == {"P1", "P2", "P3"}
    assert find_subjects(cohort["image"] == "0.tif", None) == {"P1", "P2", "P3"}


def test_separate_test_groups_follows_shared_ids():
    training, test = make_table("12", "34"), make_table("15", "36")
    with pytest.raises(InputError, match="--shared-ids"):
        separate_test_groups(test, training, None)
    assert set(separate_test_groups(test, training, "same")["group"]) == {"5", "6"}
    assert separate_test_groups(test, training, "different").equals(test)
