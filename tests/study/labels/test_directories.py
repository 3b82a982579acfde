"""Tests of inferring classes and groups from directory names."""

from pathlib import Path

import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.study.labels.resolver import LabelResolver

CLASSES = ["benign", "benign", "malignant"]
PATIENTS = ["p1", "p2", "p3"]


def resolve_labels(names, classes=(), **options):
    return LabelResolver(
        {name: Path(name) for name in names}, classes=classes, **options
    ).resolve_labels()


def make_image_names(directories):
    return [f"{directory}/{index}.png" for index, directory in enumerate(directories.split())]


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        ("x/Benign/p1 x/benign/p2 x/malignant/p3", {"class": CLASSES, "group": PATIENTS}),
        ("p1/benign p2/benign p3/malignant", {"class": CLASSES, "group": PATIENTS}),
        ("train/benign test/benign train/malignant", {"class": CLASSES}),
        ("benign/40X benign/100X malignant/40X", {"class": CLASSES}),
        ("2023/p1/slide1 2023/p2/slide2 2024/p3/slide1", {"group": PATIENTS}),
        ("8863/0 8863/1 9022/0", {"class": ["0", "1", "0"], "group": ["8863", "8863", "9022"]}),
        ("Slide_01 Slide_02", {"group": ["Slide_01", "Slide_02"]}),
        (
            "grade1/1 grade2/2 grade3/1",
            {"class": ["grade1", "grade2", "grade3"], "group": ["1", "2", "1"]},
        ),
        ("2024-01-05 2024-02-11", {}),
        (
            "treated/1 treated/2 control/3",
            {"class": ["treated"] * 2 + ["control"], "group": list("123")},
        ),
        (
            "benign/P1 benign/patient_01 malignant/P2",
            {"class": CLASSES, "group": ["p1", "p1", "P2"]},
        ),
        ("benign/p1 new/benign/p2 malignant/p3", {"class": CLASSES, "group": PATIENTS}),
        ("fold1/Training_set/a fold2/test/b", {"class": ["a", "b"]}),
        (
            "benign/H23-1/a benign/H23-1/b malignant/H23-2/a",
            {"class": CLASSES, "group": ["H23-1", "H23-1", "H23-2"]},
        ),
        ("x x", {}),
    ],
)
def test_resolver_infers_role_of_each_directory_level(directories, expected):
    assert resolve_labels(make_image_names(directories)).to_dict("list") == expected


@pytest.mark.parametrize(
    ("directories", "layout", "role", "expected"),
    [
        (
            "benign/adenosis/Ash benign/adenosis/Oak malignant/ductal/Elm",
            "class/_/group",
            "group",
            "Ash Oak Elm",
        ),
        (
            "HE/H23-101/benign Ki67/H23-101/benign HE/H23-102/malignant",
            "_/group/class",
            "group",
            "H23-101 H23-101 H23-102",
        ),
        ("colon/aca colon/n lung/scc", "_/class", "class", "aca n scc"),
        ("pT1 pT2", "class", "class", "pT1 pT2"),
        ("well1 well2", "group", "group", "well1 well2"),
    ],
)
def test_resolver_rejects_ambiguous_directories_and_suggests_layout(
    directories, layout, role, expected
):
    with pytest.raises(InputError, match=f"--folders {layout}\\)"):
        resolve_labels(make_image_names(directories))
    assert (
        list(resolve_labels(make_image_names(directories), layout=layout)[role]) == expected.split()
    )
    assert resolve_labels(make_image_names(directories), layout="none").columns.empty


def test_resolver_finds_directories_named_by_known_classes():
    names = ["monday/b/1.png", "tuesday/a/1.png"]
    assert list(resolve_labels(names, ["A", "B"])["class"]) == ["b", "a"]
    assert "class" not in resolve_labels(names, ["c", "d"])


def test_resolver_takes_many_years_as_groups_and_never_reuses_class_level():
    assert resolve_labels([f"{2000 + index}/1.png" for index in range(12)])["group"].nunique() == 12
    assert list(resolve_labels(["case 1/a.png", "case 2/a.png"], ["case 1", "case 2"])) == ["class"]


def test_resolver_tolerates_unknown_directory_and_ungrouped_image():
    names = ["benign/p1/1.png", "malignant/p2/1.png", "excluded/p3/1.png", "benign/loose.png"]
    labels = resolve_labels(names, CLASSES)
    assert list(labels["class"].fillna("")) == ["benign", "malignant", "", "benign"]
    assert list(labels["group"]) == [*PATIENTS, "benign/loose.png"]


@pytest.mark.parametrize(("directory", "has_groups"), [("Patient ", True), ("shelf", False)])
def test_resolver_combines_pattern_classes_with_patient_directories(directory, has_groups):
    labels = resolve_labels(
        [f"{directory}1/a_x.png", f"{directory}2/b_y.png"], pattern=r"_(?P<class>.)\."
    )
    assert list(labels["class"]) == ["x", "y"] and ("group" in labels) == has_groups
