"""Tests of inferring the positive class from the class names."""

import pytest

from pyfijimorph.core.class_names import resolve_positive_class
from pyfijimorph.core.errors import InputError


@pytest.mark.parametrize(
    "classes",
    [
        ["Benign tumour", "Malignant tumour"],
        ["bénin", "malin"],
        ["non-cancerous", "cancerous"],
        ["no-recurrence-events", "recurrence-events"],
        ["B", "M"],
        ["-", "+"],
        ["grade 2", "grade 10"],
        ["benign", "invasive carcinoma of no special type"],
        ["0", "1"],
        ["normal", "DCIS"],
        ["carcinoma in situ", "invasive carcinoma"],
    ],
)
def test_resolve_positive_class_selects_diseased_class(classes):
    assert (
        resolve_positive_class(classes, strict=True)
        == resolve_positive_class(classes[::-1])
        == classes[1]
    )


@pytest.mark.parametrize("classes", ["IDC fibroadenoma", "DCIS ADH", "normal IDC papilloma"])
def test_resolve_positive_class_rejects_ambiguous_names(classes):
    with pytest.raises(InputError, match="--positive"):
        resolve_positive_class(classes.split(), strict=True)
