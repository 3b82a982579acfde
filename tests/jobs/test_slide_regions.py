"""Tests of the `slide` job with regions and with the cores of a tissue microarray."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely.geometry
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.annotations import AnnotatedImage, read_regions
from pyfijimorph.core.errors import InputError
from pyfijimorph.study.region_sheet import join_region_sheet, read_region_sheet

RECIPE = """
steps = [
    {step = "otsu"},
    {step = "measure"},
    {step = "positivity", measure = "Mean C1", weak = 230, moderate = 240, strong = 260},
    {step = "architecture"},
]
learn = {classifiers = []}
"""


def write_inputs(directory, is_tissue, is_positive):
    """Write a recipe, and a slide with a square nucleus every 8 pixels where `is_tissue`."""
    rows, columns = np.indices(is_tissue.shape)
    is_nucleus = (rows % 8 < 4) & (columns % 8 < 4) & is_tissue[rows // 8 * 8, columns // 8 * 8]
    pixels = np.where(is_nucleus, np.where(is_positive, 250, 200), 0).astype(np.uint8)
    tifffile.imwrite(directory / "a.tif", pixels, tile=(128, 128))
    (directory / "recipe.toml").write_text(RECIPE)
    return directory / "a.tif", directory / "recipe.toml"


def write_regions(path, **geometries):
    features = [
        {"geometry": shapely.geometry.mapping(geometry), "properties": {"name": name}}
        for name, geometry in geometries.items()
    ]
    path.write_text(json.dumps(features))
    return path


def test_slide_regions_equal_run_and_contain_hot_spot(tmp_path):
    rows, columns = np.indices((400, 640))
    is_positive = (columns >= 400) | ((rows // 8 + columns // 8) % 4 == 0)
    path, recipe = write_inputs(tmp_path, rows < 250, is_positive)
    regions = {"Tumor": shapely.Point(190, 200).buffer(180), "Core": shapely.box(150, 70, 300, 200)}
    options = {
        "recipe": recipe,
        "include": write_regions(tmp_path / "include.geojson", **regions),
        "exclude": write_regions(tmp_path / "exclude.geojson", Fold=shapely.box(0, 126, 640, 150)),
    }
    expected = pfm.run(path, tmp_path / "run", **options)
    actual = pfm.slide(path, tmp_path / "slide", field_size=256, **options)
    names = ["Count", "Positive", "Percent positive", "H-score", "area_fraction"]
    np.testing.assert_allclose(actual.slides[names], expected.features[names])
    names += ["region", "region_area", "region_objects"]
    pd.testing.assert_frame_equal(actual.regions[names], expected.regions[names], check_dtype=False)
    actual_objects, expected_objects = (
        result.particles.sort_values(["Y", "X"])[["Area", "region"]].to_numpy().tolist()
        for result in (actual, expected)
    )
    assert actual_objects == expected_objects
    percentage, x, y = actual.slides.filter(like="ot spot").iloc[0, :3]
    assert percentage < 30
    assert regions["Tumor"].contains(shapely.Point(x, y))
    assert actual.regions.filter(like="ot spot").iloc[:, 0].notna().tolist() == [True, False]


def test_slide_measures_each_core_and_joins_sheet(tmp_path):
    rows, columns = np.indices((320, 480))
    is_tissue = np.hypot(rows % 160 - 80, columns % 160 - 80) < 60
    is_tissue[:160, :160] = False
    path, recipe = write_inputs(tmp_path, is_tissue, columns >= 320)
    (sheet := tmp_path / "map.csv").write_text("Core,patient\nA1,p1\nA2,p2\nA3,p3\nb-01,p4\nB3,p3")
    result = pfm.slide(path, tmp_path / "out", recipe=recipe, cores=True, labels=sheet)
    regions = result.regions
    assert regions["region"].tolist() == ["A-2", "A-3", "B-1", "B-2", "B-3"]
    assert regions["patient"].fillna("").tolist() == ["p2", "p3", "p4", "", "p3"]
    assert regions["Percent positive"].tolist() == [0, 100, 0, 0, 100]
    assert regions["Count"].tolist() == [is_tissue[::8, ::8].sum() / 5] * 5
    assert any("missing: A-1" in notice for notice in result.notices)
    exported = read_regions(tmp_path / "out/cores/a.geojson", None, AnnotatedImage(rows.shape))
    areas = {name: pixels.area for name, pixels in exported.by_name.items()}
    assert areas == regions.set_index("region")["region_area"].to_dict()


def test_region_sheet_matches_slides_rows_and_columns(tmp_path):
    slides = {name: tmp_path / name for name in ("a.svs", "b.svs")}
    (path := tmp_path / "map.csv").write_text("slide,row,column,patient\na,2,1,007\nb,B,1,008\n")
    regions = pd.DataFrame({"image": ["b.svs", "a.svs"], "region": "B-1"})
    joined = join_region_sheet(regions, read_region_sheet(path, slides))
    assert joined["patient"].tolist() == ["008", "007"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("core,patient\nA1,p1\n", "needs a column slide"),
        ("slide,patient\na,p1\n", "needs a column core"),
        ("slide,core,patient\na,A1,p1\na,A-1,p2\n", "more than once"),
        ("slide,core,patient\nc,A1,p1\n", "No row"),
    ],
)
def test_read_region_sheet_rejects_ambiguous_sheet(tmp_path, content, message):
    (path := tmp_path / "map.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_region_sheet(path, {name: tmp_path / name for name in ("a.svs", "b.svs")})
