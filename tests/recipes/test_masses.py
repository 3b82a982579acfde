"""Masses as samples, and the recipe `mammogram`."""

import numpy as np
import pandas as pd
from scipy import ndimage

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.shapes import encode_roi_zip
from pyfijimorph.recipes.masses import read_mias_masses
from pyfijimorph.study.pairing import ImageIndex
from tests.helpers import SHARED, needs_shared, read_pixels, save_image


def test_mammogram_reads_same_masses_from_info_txt_sheet_and_rois(tmp_path):
    y, x = np.indices((300, 260))
    masks = [np.hypot(y - row, x - 100) < 20 for row in (70, 200)]
    pixels = ndimage.gaussian_filter(100 + 40.0 * sum(masks), 2).astype(np.uint8)
    image = save_image(tmp_path / "films" / "mdb005.pgm", pixels)
    (tmp_path / "Info.txt").write_text(
        "mdb003 D NORM \nmdb005 F CIRC B 100 229 20\nmdb005 F SPIC M 100 99 20\nmdb005 F MISC B\n"
    )
    (tmp_path / "sheet.csv").write_text(
        "Film;X;Y;Radius;Age;Diagnosis\nmdb005;100;70;20,0;61;benign\nmdb005;100;200;20;61;malignant"
    )
    (tmp_path / "rois.zip").write_bytes(encode_roi_zip(masks[0] + 2 * masks[1]))

    from_info = pfm.run(image, tmp_path / "a", recipe="mammogram", labels=tmp_path / "Info.txt")
    from_sheet = pfm.run(image, tmp_path / "b", recipe="mammogram", labels=tmp_path / "sheet.csv")
    from_rois = pfm.run(image, tmp_path / "c", recipe="mammogram", seeds=tmp_path / "rois.zip")

    for result in (from_info, from_sheet, from_rois):
        assert list(result.features["image"]) == ["mdb005.pgm#1", "mdb005.pgm#2"]
        actual_mask = read_pixels(result.folder / "labels" / "mdb005.pgm#2.tif") > 0
        assert (actual_mask != masks[1]).sum() < 0.12 * masks[1].sum()
    assert list(from_info.features["class"]) == ["benign", "malignant"]
    assert list(from_sheet.features["class"]) == ["benign", "malignant"]
    assert "no position to measure at: mdb005.pgm#3" in from_info.notices[0]
    assert list(from_sheet.features["age"]) == [61, 61]


def test_mammogram_takes_groups_from_pattern(tmp_path):
    y, x = np.indices((90, 90))
    for index, name in enumerate(("w1_left", "w1_right", "w2_left")):
        mask = np.hypot(y - 45, x - 45) < 12 + index
        save_image(tmp_path / "films" / f"{name}.png", (100 + 40 * mask).astype(np.uint8))
    rows = "w1_left,45,45,14,benign\nw1_right,45,45,14,benign\nw2_left,45,45,14,malignant"
    sheet = tmp_path / "masses.csv"
    sheet.write_text(f"image,x,y,radius,class\n{rows}")
    options = {"recipe": "mammogram", "labels": sheet, "pattern": r"(?P<group>w\d)"}
    result = pfm.run(tmp_path / "films", tmp_path / "out", **options)
    assert list(result.features["group"]) == ["w1", "w1", "w2"]
    assert pfm.repeat(result.folder, tmp_path / "again").features.equals(result.features)


@needs_shared
def test_read_mias_masses_parses_published_info_txt():
    directory = SHARED / "data" / "mias"
    index = ImageIndex({path.name: path for path in directory.glob("*.pgm")})
    masses = read_mias_masses(directory / "Info.txt", index.find_matches).set_index("image")
    assert masses["class"].value_counts().to_dict() == {"benign": 39, "malignant": 20}
    assert list(masses.index[masses["x"].isna()]) == ["mdb059.pgm"]
    groups = masses["group"]
    assert groups["mdb001.pgm"] == groups["mdb002.pgm"] != groups["mdb010.pgm"]


def test_mammogram_validates_every_combination_of_feature_groups():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=["grey_mean", "area", "convexity"])
    table["class"] = table.index % 2
    table["convexity"] += 5 * table["class"]
    result = pfm.evaluate(table, recipe="mammogram", classifiers="Fuzzy RBFNetwork")
    metrics = result.metrics.set_index("features")
    assert len(metrics) == 7
    assert list(metrics.index[metrics["headline"]]) == ["texture+shape+margin"]
    assert metrics["auc"]["margin"] > 0.95
    assert metrics["auc"]["texture+shape"] < 0.8
