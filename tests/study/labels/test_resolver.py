"""Tests of labels from a file name pattern."""

from pyfijimorph.study.labels.resolver import extract_pattern_labels


def test_extract_pattern_labels_returns_classes_and_groups():
    names = ["x/Benign/p1/1.png", "x/benign/p2/1.png", "x/malignant/p3/1.png"]
    labels = extract_pattern_labels(r"(?P<class>benign|malignant)/(?P<group>p\d)", names)
    assert labels.to_dict("list") == {
        "class": ["benign", "benign", "malignant"],
        "group": ["p1", "p2", "p3"],
    }
