"""Tests of pairing annotation files with images."""

import numpy as np

from pyfijimorph.core.notices import collect_notices
from pyfijimorph.study.pairing import pair_files
from tests.helpers import save_image


def test_pair_files_matches_by_name_and_directory(tmp_path):
    images = {name: tmp_path / "images" / name for name in ("a/1.png", "b/1.png", "b/X_ccd.tif")}
    for name in ("a/1.tif", "b/1_cp_masks.png", "x.TIF", "other.png"):
        save_image(tmp_path / "masks" / name, np.zeros((2, 2), np.uint8))
    with collect_notices() as notices:
        pairs = pair_files(images, tmp_path / "masks")
    assert {name: path.name for name, path in pairs.items()} == {
        "a/1.png": "1.tif",
        "b/1.png": "1_cp_masks.png",
        "b/X_ccd.tif": "x.TIF",
    }
    assert notices == ["These files in masks match no image: other.png."]
