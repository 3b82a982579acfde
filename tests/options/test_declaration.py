import numpy as np

from pyfijimorph.options.declaration import get_explicit_options
from pyfijimorph.options.jobs import TrainOptions


def get_explicit_flags(**values):
    options = TrainOptions("table.csv", "out", **values)
    return set(get_explicit_options(options)) - {"images", "output"}


def test_value_equal_to_default_is_not_explicit_whatever_its_type():
    assert get_explicit_flags(timeout=600.0, export=[], classes=()) == set()
    assert get_explicit_flags(timeout=np.float32(600)) == set()


def test_other_values_are_explicit():
    values = {"timeout": 60, "export": ["xlsx"], "masks": np.zeros((2, 2)), "fiji": False}
    assert get_explicit_flags(**values) == set(values)
