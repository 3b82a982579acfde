"""The `evaluate` job: agreement with Weka, leakage between folds, and input errors."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.arff import to_arff
from pyfijimorph.core.errors import InputError, StepError
from tests.helpers import SHARED, needs_shared, run_python
from tests.learn.helpers import make_feature_table, run_weka_cli


def compute_weka_confusion(arff, classifier, weka_home):
    """Return the flattened cross-validation confusion matrix from Weka's command line."""
    output = run_weka_cli(classifier, weka_home, "-t", arff, "-o", "-v")
    return [
        int(count)
        for line in re.findall(r"^([\d ]+)\| +\w+ = ", output, re.MULTILINE)
        for count in line.split()
    ]


@pytest.mark.parametrize(
    "source",
    [
        "three classes",
        pytest.param("reference/ucsb/summary.arff", marks=needs_shared),
        pytest.param("data/arff/labor.arff", marks=needs_shared),
    ],
)
@pytest.mark.slow
def test_evaluate_confusion_matches_weka_cli(source, tmp_path):
    is_synthetic = source == "three classes"
    result = pfm.evaluate(
        make_feature_table(classes=("x", "malignant", "z")) if is_synthetic else SHARED / source
    )
    arff = result.folder / "features.arff" if is_synthetic else SHARED / source
    assert len(result.metrics) == 8
    for classifier, rows in result.confusion.groupby("classifier"):
        assert list(rows["count"]) == compute_weka_confusion(arff, classifier, tmp_path), classifier


@pytest.mark.parametrize(
    "start",
    [
        "import weka.core.jvm as jvm; jvm.start()",
        "import jpype; jpype.startJVM()",
    ],
)
@pytest.mark.slow
def test_evaluate_gives_same_metrics_in_jvm_started_by_user(start, tmp_path):
    path = tmp_path / "t.csv"
    make_feature_table().to_csv(path, index=False)
    code = f"import pyfijimorph as pfm; print(list(pfm.evaluate({str(path)!r}).metrics['auc']))"
    stdout = run_python(f"{start}\n{code}", env={**os.environ, "WEKA_HOME": str(tmp_path)})
    assert str(list(pfm.evaluate(path).metrics["auc"])) in stdout


def test_grouped_validation_is_at_chance_level_for_patient_effect():
    rng = np.random.default_rng(1)
    patient = np.arange(360) // 6
    features = rng.normal(size=(60, 5))[patient] + rng.normal(0, 0.05, (360, 5))
    table = pd.DataFrame(features).assign(**{"class": patient % 2, "Patient": patient})
    metrics = pfm.evaluate(table, classifiers=["IBk"]).metrics.set_index(["validation", "level"])
    assert metrics.loc[("k-fold", "sample"), "accuracy"] > 0.95
    for level in ("sample", "group"):
        assert (
            metrics.loc[("grouped", level), "accuracy_low"]
            < 0.5
            < metrics.loc[("grouped", level), "accuracy_high"]
        )


def make_noise_table(row_count=40):
    table = pd.DataFrame(np.random.default_rng(4).normal(size=(row_count, 3)), columns=list("abc"))
    return table.assign(
        **{"class": np.where(np.arange(row_count) < row_count / 2, "benign", "malignant")}
    )


def get_accuracies(result):
    return result.metrics.query("level == 'sample'").set_index("validation")["accuracy"]


def test_evaluate_groups_duplicate_rows_and_excludes_them_from_test():
    duplicated = pfm.evaluate(
        pd.concat([make_noise_table(), make_noise_table()]), classifiers="IBk"
    )
    assert len(duplicated.features) == 80
    assert duplicated.features["group"].nunique() == 40
    assert get_accuracies(duplicated)["k-fold"] > 0.9 > 0.7 > get_accuracies(duplicated)["grouped"]
    test = pd.concat([make_noise_table()[:20], make_noise_table(50)[40:]]).assign(
        image=range(100, 130)
    )
    metrics = pfm.evaluate(make_noise_table(), test=test, classifiers="IBk").metrics
    assert metrics.set_index("validation").at["test", "n"] == 10


def test_evaluate_keeps_coincidentally_equal_rows():
    table = make_noise_table().assign(a=lambda t: np.where(t["class"] == "benign", "+", "-"))[
        ["a", "class"]
    ]
    result = pfm.evaluate(table, test=table[::2], classifiers="J48")
    assert get_accuracies(result).to_dict() == {"k-fold": 1, "test": 1}
    assert set(result.features["a"]) == {"+", "-"}


def test_train_uses_row_number_attribute_only_in_k_fold(tmp_path):
    table = make_noise_table().astype({"class": "category"}).reset_index(names="n")
    arff = tmp_path / "t.arff"
    arff.write_text(to_arff(table, "t"))
    result = pfm.train(arff, tmp_path / "out", classifiers="J48")
    k_fold_counts = result.confusion.query("validation == 'k-fold'")["count"]
    assert list(k_fold_counts) == compute_weka_confusion(arff, "J48", tmp_path)
    assert get_accuracies(result)["k-fold"] > 0.9 > 0.8 > get_accuracies(result)["grouped"]
    assert "n <=" not in (result.folder / "weka" / "J48.txt").read_text()


def test_evaluate_assigns_unlabelled_rows_to_folds_like_weka(tmp_path):
    table = make_feature_table(60).astype({"class": "category"})
    table.loc[[3, 17, 40], "class"] = None
    arff = tmp_path / "t.arff"
    arff.write_text(to_arff(table, "t"))
    result = pfm.evaluate(arff, classifiers=["SMO", "RandomForest", "JRip", "IBk"])
    for classifier, rows in result.confusion.groupby("classifier"):
        assert list(rows["count"]) == compute_weka_confusion(arff, classifier, tmp_path), classifier


def test_evaluate_restores_groups_from_exported_arff(tmp_path):
    first = pfm.evaluate(make_noise_table().assign(patient=np.arange(40) // 4), classifiers="IBk")
    moved = shutil.copy(first.folder / "features.arff", tmp_path)
    for arff in (first.folder / "features.arff", moved):
        reloaded = pfm.evaluate(arff, classifiers="IBk")
        assert get_accuracies(reloaded).equals(get_accuracies(first))
        assert "features.csv" in reloaded.notices[0]


def test_permutation_test_permutes_within_mixed_groups():
    table = make_feature_table().assign(patient=np.arange(40) // 4)
    result = pfm.evaluate(table, classifiers="NaiveBayes", settings={"learn.permutations": 9})
    observed, *permuted = result.permutations["auc"]
    assert len(permuted) == 9
    assert observed > np.mean(permuted) + 0.15


def test_evaluate_accepts_positive_class():
    default, other = (
        pfm.evaluate(make_feature_table(), classifiers="NaiveBayes", positive=name).metrics.iloc[0]
        for name in (None, "BENIGN")
    )
    assert (default["positive"], other["positive"]) == ("malignant", "benign")
    assert other["tp"] + other["fn"] == 20
    assert other["sensitivity"] == other["tp"] / 20


def test_evaluate_aligns_test_cohort_by_name_and_never_trains_on_it():
    cohort = make_feature_table(30, seed=1)
    swapped = cohort.assign(
        **{"class": cohort["class"].map({"benign": "Malignant", "malignant": "benign"})}
    )
    correct, inverted = (
        pfm.evaluate(make_feature_table(), classifiers="J48 -C 0.1", test=test_table, repeats=2)
        .metrics.set_index("validation")
        .loc["test"]
        for test_table in (cohort, swapped.iloc[:, ::-1])
    )
    assert correct["n"] == 30
    assert correct["accuracy"] + inverted["accuracy"] == pytest.approx(1)


def test_evaluate_excludes_training_rows_from_test_table():
    first, other = (
        make_feature_table(seed=seed).assign(image=lambda t: t.index.map("{}.png".format))
        for seed in (0, 1)
    )
    first.loc[0, "a"] = np.nan
    duplicates = first[:3].assign(image=list("xyz"))
    result = pfm.evaluate(first, test=pd.concat([other, duplicates]), classifiers="NaiveBayes")
    assert result.metrics.set_index("validation").at["test", "n"] == len(other)
    assert "not tested: x, y, z." in result.notices[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (make_feature_table(classes=("benign",)), {}, "two classes or more; found benign"),
        (make_feature_table(7), {}, "at least 10 samples with a class, and there are 7"),
        (make_feature_table(), {"classifiers": "RandomForrest"}, "did you mean 'RandomForest'"),
        (make_feature_table(), {"classifiers": "weka.core.Version"}, "no Weka classifier"),
        (make_feature_table(), {"classifiers": "J48 -nonsense"}, "Illegal options"),
        (make_feature_table(), {"positive": "malignent"}, "did you mean 'malignant'"),
        (
            make_feature_table(),
            {"test": make_feature_table().drop(columns="a")},
            "lacks these features: a",
        ),
        (make_feature_table(classes=("IDC", "fibroadenoma")), {}, "--positive"),
        (make_feature_table(), {"labels": "a.csv"}, "no option of evaluate called 'labels'"),
        (
            make_feature_table(),
            {"settings": {"clahe.bins": 9}},
            "no use for the setting clahe.bins",
        ),
    ],
)
def test_evaluate_rejects_invalid_input(table, options, message):
    with pytest.raises((InputError, StepError), match=message):
        pfm.evaluate(table, **options)
