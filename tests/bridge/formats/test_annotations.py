"""Tests of reading and writing masks, ROIs and GeoJSON."""

import json
import zipfile

import numpy as np
import pytest
import roifile
import shapely.geometry
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge import imagej, jvm
from pyfijimorph.bridge.formats.annotations import AnnotatedImage, read_annotation, read_regions
from pyfijimorph.bridge.formats.shapes import encode_roi_zip
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.pixel_runs import SamplingGrid
from pyfijimorph.io import outlines
from tests.helpers import SHARED, generate_discs, needs_shared
from tests.io.helpers import make_ragged_labels


def measure_roi_areas(files, shape):
    """Return the area of each ROI as Analyze > Measure does. Runs in ImageJ's JVM."""
    image = jvm.get_java_class("ij.IJ").createImage("blank", "8-bit", shape[1], shape[0], 1)
    areas = []
    for content in files:
        image.setRoi(jvm.get_java_class("ij.io.RoiDecoder").openFromByteArray(content))
        areas.append(float(image.getStatistics().area))
    return areas


@pytest.mark.parametrize("seed", range(4))
def test_roi_and_geojson_exports_round_trip_exactly(tmp_path, seed):
    labels = make_ragged_labels(seed)
    areas = np.bincount(labels.ravel())[1:].tolist()
    (tmp_path / "a.zip").write_bytes(encode_roi_zip(labels))
    (tmp_path / "a.geojson").write_bytes(outlines.encode_geojson(labels))
    for name in ("a.zip", "a.geojson"):
        np.testing.assert_array_equal(
            read_annotation(tmp_path / name, AnnotatedImage(labels.shape)).labels, labels
        )
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        files = [archive.read(name) for name in archive.namelist()]
    assert imagej.IMAGEJ.call(measure_roi_areas, files, labels.shape) == areas
    shapes = [
        shapely.geometry.shape(feature["geometry"])
        for feature in json.loads(outlines.encode_geojson(labels))["features"]
    ]
    assert [shape.area for shape in shapes] == areas and all(shape.is_valid for shape in shapes)


def test_read_annotation_splits_lines_by_class(tmp_path):
    lines = [
        roifile.ImagejRoi.frompoints([[2, y], [12, y]], name=name)
        for y, name in ((3, "Nucleus-1"), (9, "background-7"))
    ]
    for line in lines:
        line.roitype = roifile.ROI_TYPE.POLYLINE
    roifile.roiwrite(tmp_path / "a.zip", lines)
    foreground, background = read_annotation(
        tmp_path / "a.zip", AnnotatedImage((20, 20)), "marks"
    ).split_foreground_background()
    assert (
        foreground[3, 2:12].all()
        and background[9, 2:12].all()
        and foreground.sum() + background.sum() <= 22
    )


def make_square_roi(left, name, **position):
    roi = roifile.ImagejRoi(roitype=roifile.ROI_TYPE.RECT, name=name, **position)
    roi.left, roi.top, roi.right, roi.bottom = left, 0, left + 6, 6
    return roi


def make_square_feature(left, side, *, plane=None, **classification):
    outline = shapely.geometry.mapping(shapely.geometry.box(left, 0, left + side, side))
    geometry = {**outline, "plane": plane} if plane else outline
    return {"geometry": geometry, "properties": {"classification": classification}}


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("class 1,class 2,class 2-1,background 3", "class 1,class 2,class 2,background"),
        ("Grade 1,Grade 3,class-1,0012-0345", "Grade 1,Grade 3,class-1,"),
        ("cell 1,cell 2,cell 3,cell 4,cell 5,Ki67", "cell,cell,cell,cell,cell,Ki67"),
    ],
)
def test_read_annotation_strips_only_serial_numbers_from_roi_names(tmp_path, names, classes):
    rois = [make_square_roi(8 * index, name) for index, name in enumerate(names.split(","))]
    roifile.roiwrite(tmp_path / "a.zip", rois)
    assert (
        ",".join(read_annotation(tmp_path / "a.zip", AnnotatedImage((9, 60))).class_names.values())
        == classes
    )


def test_read_annotation_handles_derived_and_ignored_qupath_classes(tmp_path):
    shapes = [
        make_square_feature(0, 10, names=["Tumor", "Positive"]),
        make_square_feature(6, 20, name="Ignore*"),
    ]
    (path := tmp_path / "a.geojson").write_text(json.dumps(shapes))
    image = AnnotatedImage((30, 30))
    grid = SamplingGrid.from_shapes(image.shape)
    marks = read_annotation(path, image, "marks")
    assert list(marks.class_names.values()) == ["Tumor: Positive", "Ignore*"]
    assert read_regions(path, None, image).to_mask(grid).sum() == 60
    assert np.count_nonzero(read_annotation(path, image).labels) == 60
    path.write_text(json.dumps(shapes[1:]))
    assert read_regions(path, None, image).to_mask(grid).sum() == 500


def test_run_uses_shapes_and_masks_of_selected_plane(tmp_path):
    stack = np.zeros((2, 3, 2, 30, 40), np.uint8)
    masks = np.zeros((2, 3, 30, 40), np.uint8)
    tifffile.imwrite(image := tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    stack_rois = []
    hyperstack_rois = []
    shapes = []
    for index, (t, z) in enumerate(np.ndindex(2, 3)):
        stack_rois.append(make_square_roi(6 * index, f"r{index}", position=2 * index + 2))
        hyperstack_rois.append(
            make_square_roi(
                6 * index, f"r{index}", c_position=1, z_position=z + 1, t_position=t + 1
            )
        )
        shapes.append(make_square_feature(6 * index, 6, plane=index and {"c": -1, "z": z, "t": t}))
        masks[t, z, :6, 6 * index : 6 * index + 6] = 255
    roifile.roiwrite(tmp_path / "stack.zip", stack_rois)
    roifile.roiwrite(tmp_path / "hyperstack.zip", hyperstack_rois)
    (tmp_path / "shapes.geojson").write_text(json.dumps(shapes))
    tifffile.imwrite(tmp_path / "masks.tif", masks, imagej=True, metadata={"axes": "TZYX"})
    for name in ("stack.zip", "hyperstack.zip", "shapes.geojson", "masks.tif"):
        result = pfm.run(
            image,
            tmp_path / "out",
            masks=tmp_path / name,
            plane=5,
            channel=1,
            settings={"clahe.block_size": 15},
        )
        assert list(result.particles["X"]) == [27], name


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_read_annotation_takes_white_as_foreground_in_1_bit_mask(tmp_path, photometric):
    mask = generate_discs()[1]
    stored = mask if photometric == "minisblack" else ~mask
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric)
    np.testing.assert_array_equal(
        read_annotation(tmp_path / "a.tif", AnnotatedImage(mask.shape)).labels > 0, mask
    )


@pytest.mark.parametrize("name", ["a.zip", "a.roi", "a.geojson", "a.png"])
def test_read_annotation_rejects_invalid_file_by_name(tmp_path, name):
    (tmp_path / name).write_text("[1, 2]")
    with pytest.raises(InputError, match=f"^{name}: It "):
        read_annotation(tmp_path / name, AnnotatedImage((5, 5)))


@needs_shared
def test_read_annotation_opens_public_sample_files():
    formats = SHARED / "data" / "formats"
    assert (
        len(
            np.unique(
                read_annotation(formats / "roi" / "EduROIs.zip", AnnotatedImage((707, 707))).labels
            )
        )
        == 5
    )
    cells = read_annotation(
        formats / "geojson" / "cell_detections.geojson", AnnotatedImage((1024, 1024))
    )
    assert len(np.unique(cells.labels)) == len(cells.class_names) + 1


def test_encode_geojson_writes_empty_collection_without_objects():
    assert json.loads(outlines.encode_geojson(np.zeros((4, 4), int)))["features"] == []
