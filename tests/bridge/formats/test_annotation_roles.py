"""Tests of the role that each kind of QuPath object, ImageJ ROI and mask gets."""

import json

import numpy as np
import pytest
import roifile
import shapely.geometry
import tifffile
from PIL import Image, ImageOps

from pyfijimorph.bridge.formats.annotations import AnnotatedImage, read_annotation, read_regions
from pyfijimorph.bridge.formats.shapes import read_points
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.pixel_runs import SamplingGrid
from pyfijimorph.io.masks import MaskConfig

IMAGE = AnnotatedImage((100, 100))
GRID = SamplingGrid.from_shapes(IMAGE.shape)


def make_feature(object_type, left, top, side, **properties):
    geometry = shapely.geometry.mapping(shapely.box(left, top, left + side, top + side))
    return {"geometry": geometry, "properties": {"objectType": object_type, **properties}}


def make_rectangle(left, top, side, name="", roitype=roifile.ROI_TYPE.RECT):
    return roifile.ImagejRoi(
        roitype=roitype, name=name, left=left, top=top, right=left + side, bottom=top + side
    )


def write_json(directory, content):
    (path := directory / "a.geojson").write_text(json.dumps(content))
    return path


def read_areas(path, image=IMAGE):
    return np.bincount(read_annotation(path, image).labels.ravel())[1:].tolist()


def read_region_areas(path):
    regions = read_regions(path, None, IMAGE)
    areas = {name: pixels.area for name, pixels in regions.by_name.items()}
    return regions.to_mask(GRID).sum(), areas


def make_qupath_features():
    cell = make_feature("cell", 20, 20, 9)
    cell["nucleusGeometry"] = make_feature("cell", 22, 22, 5)["geometry"]
    ruler = {"type": "LineString", "coordinates": [[60, 5], [90, 5]]}
    return [
        make_feature("annotation", 0, 0, 100, classification={"name": "Region*"}),
        make_feature("annotation", 0, 0, 40, name="Tumor"),
        make_feature("detection", 5, 5, 4),
        cell,
        make_feature("detection", 70, 70, 6),
        make_feature("tile", 50, 50, 50),
        {"geometry": ruler, "properties": {"objectType": "annotation"}},
    ]


@pytest.mark.parametrize("layout", ["flat", "children", "hierarchy"])
def test_qupath_objects_and_regions_are_separated(tmp_path, layout):
    content = make_qupath_features()
    if layout != "flat":
        content[1]["properties"]["childObjects"] = [content.pop(2), content.pop(2)]
    if layout == "hierarchy":
        properties = {"objectType": "root", "childObjects": content}
        content = {"root": {"geometry": {}, "properties": properties}}
    path = write_json(tmp_path, content)
    assert read_areas(path) == [16, 25, 36]
    assert read_region_areas(path) == (1600, {"Tumor": 1600})
    assert read_regions(None, path, IMAGE).to_mask(GRID)[50:, 50:].all()


def test_qupath_annotation_is_object_unless_parent_or_large(tmp_path):
    added = [make_feature("annotation", 50, 10, 7), make_feature("annotation", 0, 60, 30)]
    assert read_areas(write_json(tmp_path, make_qupath_features() + added)) == [16, 25, 36, 49]
    nuclei = [make_feature("annotation", left, 5, 4) for left in (5, 15, 25)]
    path = write_json(tmp_path, [make_feature("annotation", 0, 0, 40), *nuclei])
    assert read_areas(path) == [16, 16, 16]


def test_starred_class_is_removed_from_regions_and_is_no_object(tmp_path):
    fold = make_feature("annotation", 0, 0, 10, classification={"name": "Fold*"})
    path = write_json(tmp_path, [make_feature("annotation", 0, 0, 40, name="Tumor"), fold])
    assert read_region_areas(path)[0] == 1500
    assert read_areas(path) == [1600]


def test_tma_cores_are_regions_unless_missing(tmp_path):
    cores = [
        make_feature("tmaCore", 30 * index, 0, 20, name=f"A-{index + 1}", isMissing=index == 1)
        for index in range(3)
    ]
    assert read_region_areas(write_json(tmp_path, cores)) == (800, {"A-1": 400, "A-3": 400})


def test_roi_regions_merge_duplicates_and_letter_case(tmp_path):
    names = ["Tumor", "Tumor-1", "tumor", "A-1", "A-2"]
    rois = [make_rectangle(12 * index, 0, 10, name) for index, name in enumerate(names)]
    roifile.roiwrite(path := tmp_path / "a.zip", rois, name=list("abcde"))
    assert read_region_areas(path) == (500, {"Tumor": 300, "A-1": 100, "A-2": 100})


def test_huge_roi_is_clipped_to_image(tmp_path):
    make_rectangle(10, 10, 30_000, "Tumor").tofile(path := tmp_path / "a.roi")
    assert read_region_areas(path) == (8100, {"Tumor": 8100})


def test_tiff_yields_overlay_or_selection_unless_it_is_a_mask(tmp_path):
    path = tmp_path / "a.tif"
    grey = np.random.default_rng(0).integers(1, 255, IMAGE.shape, np.uint8)
    rois = [make_rectangle(0, 0, 5), make_rectangle(20, 0, 6), make_rectangle(50, 50, 9, "|SB|")]
    overlay = [roi.tobytes() for roi in rois]
    tifffile.imwrite(path, grey, imagej=True, metadata={"Overlays": overlay})
    assert read_areas(path) == [25, 36]
    tifffile.imwrite(path, grey, imagej=True, metadata={"ROI": overlay[0]})
    assert read_areas(path) == [25]
    mask = np.pad(np.ones((10, 10), np.uint8), 45)
    tifffile.imwrite(path, mask, imagej=True, metadata={"ROI": overlay[0]})
    assert read_areas(path) == [100]


@pytest.mark.parametrize(("foreground", "background"), [(1, 2), (2, 1), (0, 1), (0, 255)])
def test_mask_background_is_found_or_asked_for(tmp_path, foreground, background):
    is_object = np.pad(np.ones((10, 10), bool), 45)
    path = tmp_path / "a.png"
    Image.fromarray(np.where(is_object, foreground, background).astype(np.uint8)).save(path)
    if foreground:
        np.testing.assert_array_equal(read_annotation(path, IMAGE).labels > 0, is_object)
    else:
        with pytest.raises(InputError, match="mask_background=border"):
            read_annotation(path, IMAGE)
    for setting in ("border", background):
        image = IMAGE._replace(mask_config=MaskConfig(background=setting))
        np.testing.assert_array_equal(read_annotation(path, image).labels > 0, is_object)
        np.testing.assert_array_equal(read_regions(path, None, image).to_mask(GRID), is_object)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_upright_mask_is_aligned_with_rotated_jpeg(tmp_path, orientation):
    stored = np.zeros((16, 24), np.uint8)
    stored[:8, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(image_path := tmp_path / "a.jpg", exif=exif)
    with Image.open(image_path) as photo:
        ImageOps.exif_transpose(photo).save(path := tmp_path / "a.png")
    image = AnnotatedImage(stored.shape, path=image_path)
    if orientation < 5:  # the size is the same in both orientations
        with pytest.raises(InputError, match="mask_orientation=upright"):
            read_annotation(path, image)
        image = image._replace(mask_config=MaskConfig(orientation="upright"))
    np.testing.assert_array_equal(read_annotation(path, image).labels > 0, stored > 0)


def test_read_points_gives_classes_of_counters_and_qupath_points(tmp_path):
    roi = roifile.ImagejRoi.frompoints([[3, 4], [10, 20]])
    roi.roitype = roifile.ROI_TYPE.POINT
    roi.counters = np.array([0, 1], np.uint8)
    roi.counter_positions = np.zeros(2, np.uint32)
    roi.tofile(tmp_path / "a.roi")
    points = read_points(tmp_path / "a.roi", IMAGE.shape)
    assert points.to_numpy().tolist() == [[3.5, 4.5, "counter 0"], [10.5, 20.5, "counter 1"]]
    feature = make_feature("annotation", 0, 0, 1, classification={"name": "Tumor"})
    feature["geometry"] = {"type": "MultiPoint", "coordinates": [[1.5, 2], [7, 8]]}
    points = read_points(write_json(tmp_path, [feature]), IMAGE.shape)
    assert points.to_numpy().tolist() == [[1.5, 2, "Tumor"], [7, 8, "Tumor"]]
