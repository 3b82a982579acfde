"""Tests of the `repeat` job."""

import shutil

import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from tests.helpers import QUICK_OPTIONS


def test_repeat_reproduces_run_and_rejects_changed_images(study, images, tmp_path):
    original = pfm.run(
        images,
        tmp_path / "a",
        labels=study / "labels.csv",
        settings={"rats.noise": 9},
        **QUICK_OPTIONS,
    )
    repeated = pfm.repeat(tmp_path / "a" / "run.json", tmp_path / "b")
    pd.testing.assert_frame_equal(original.predictions, repeated.predictions)
    shutil.copy(images / "benign" / "02.png", images / "benign" / "00.png")
    with pytest.raises(InputError, match=r"changed or gone.*benign/00\.png"):
        pfm.repeat(tmp_path / "a", tmp_path / "c")
