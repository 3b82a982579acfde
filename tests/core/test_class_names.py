"""The order of classes that is inferred from their names."""

import pytest

from pyfijimorph.core.class_names import sort_reference_first


@pytest.mark.parametrize(
    "names", [["WT", "KO"], ["vehicle", "2 mg", "10 mg"], ["benign", "malignant"], ["pre", "post"]]
)
def test_sort_reference_first_puts_control_first(names):
    assert sort_reference_first(names[::-1]) == names
