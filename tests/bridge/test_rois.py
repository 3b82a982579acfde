"""Tests of ROIs against ImageJ's own measurements, and of outlines' round trips."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.annotations import AnnotatedImage, read_annotation
from pyfijimorph.bridge.formats.shapes import encode_roi_zip
from pyfijimorph.bridge.imagej import IMAGEJ
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_image
from pyfijimorph.bridge.rois import decode_rois
from pyfijimorph.core.image import Image, PlaneIndex
from pyfijimorph.core.overlaps import draw_objects, iter_layers
from pyfijimorph.core.pixel_runs import Region, SamplingGrid
from pyfijimorph.io.outlines import encode_geojson
from pyfijimorph.jobs.region_names import unify_region_names
from pyfijimorph.recipes.bound_step import apply_steps, bind_step
from pyfijimorph.recipes.field import Field

SHAPE = (80, 90)
PIXELS = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)


def create_overlapping_rois(seed, include_composite=True):
    """Return `.roi` files of each area type, and ImageJ's measurements. Runs in ImageJ's JVM."""
    import jpype

    rng = np.random.default_rng(seed)

    def create_roi(class_name, *arguments):
        box = [*rng.integers(0, 45, 2).tolist(), *rng.integers(8, 35, 2).tolist()]
        return get_java_class(f"ij.gui.{class_name}")(*box, *arguments)

    rois = [create_roi("OvalRoi"), create_roi("OvalRoi"), create_roi("Roi"), create_roi("Roi", 6)]
    rois.append(rois[0].clone())
    if include_composite:
        shape_roi = get_java_class("ij.gui.ShapeRoi")
        rois.append(shape_roi(create_roi("Roi")).xor(shape_roi(create_roi("OvalRoi"))))
        for vertices in (rng.integers(0, 80, (2, 6)), rng.uniform(0, 80, (2, 6))):
            x, y = (jpype.JArray(jpype.JFloat)(axis.astype(np.float32)) for axis in vertices)
            rois.append(get_java_class("ij.gui.PolygonRoi")(x, y, rois[0].POLYGON))
    files = [bytes(get_java_class("ij.io.RoiEncoder").saveAsByteArray(roi)) for roi in rois]
    image = to_image(PIXELS)
    rows = []
    for content in files:
        image.setRoi(get_java_class("ij.io.RoiDecoder").openFromByteArray(content))
        statistics = image.getAllStatistics()
        values = statistics.area, statistics.mean, statistics.xCentroid, statistics.yCentroid
        rows.append([float(value) for value in values])
    return files, rows


def write_roi_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for index, content in enumerate(files):
            archive.writestr(f"{index}.roi", content)
    return path


def measure_drawn_objects(path, steps):
    field = Field(Image(PIXELS))
    field.load_objects(read_annotation(path, AnnotatedImage(SHAPE)))
    return apply_steps(field, map(bind_step, steps))


def list_object_pixels(labels, occluded):
    return sorted(
        np.flatnonzero(layer == label).tolist()
        for layer in iter_layers(labels, occluded)
        for label in np.unique(layer[layer > 0])
    )


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_rois_measure_as_in_imagej(tmp_path, seed):
    files, expected = IMAGEJ.call(create_overlapping_rois, seed)
    min_size = min(row[0] for row in expected)
    steps = [{"step": "select", "min_size": min_size}, {"step": "measure"}]
    field = measure_drawn_objects(write_roi_zip(tmp_path / "a.zip", files), steps)
    rows = field.objects[["Area", "Mean C1", "X", "Y"]].to_numpy().tolist()
    np.testing.assert_allclose(sorted(rows), sorted(expected))


def test_analyze_particles_summarises_complete_overlapping_rois(tmp_path):
    files, expected = IMAGEJ.call(create_overlapping_rois, 0, False)
    path = write_roi_zip(tmp_path / "a.zip", files)
    field = measure_drawn_objects(path, [{"step": "analyze_particles"}])
    rows = field.objects[["Area", "Mean", "X", "Y"]].to_numpy()
    np.testing.assert_allclose(sorted(rows.tolist()), sorted(expected))
    np.testing.assert_allclose(rows[:, 2:], field.compute_centroids())
    assert field.features["Count"] == len(files)
    assert field.features["Total Area"] == sum(row[0] for row in expected)


@pytest.mark.parametrize("seed", range(4))
def test_large_roi_outline_fills_as_imagej_mask(seed):
    files = [("", content) for content in IMAGEJ.call(create_overlapping_rois, seed)[0]]
    from_masks = decode_rois(files, (60, 60))
    from_outlines = decode_rois(files, (60, 60), max_mask_pixels=0)
    grid = SamplingGrid.from_shapes((60, 60))
    del from_masks[3], from_outlines[3]  # ImageJ draws rounded corners with Java 2D
    for expected, actual in zip(from_masks, from_outlines, strict=True):
        np.testing.assert_array_equal(actual.pixels.to_mask(grid), expected.pixels.to_mask(grid))


@pytest.mark.parametrize("seed", range(12))
def test_exported_outlines_round_trip_on_any_plane(tmp_path, seed):
    rng = np.random.default_rng(seed)
    objects = [
        Region(np.s_[top : top + 9, left : left + 9], rng.random((9, 9)) < 0.7)
        for top, left in rng.integers(0, 22, (8, 2)).tolist()
    ]
    labels, occluded = draw_objects(objects, (30, 30))
    expected = list_object_pixels(labels, occluded)
    assert sorted(map(len, expected)) == sorted(mask.sum() for _, mask in objects)
    frame_count, slice_count, channel_count = rng.integers(1, 4, 3).tolist()
    plane_count = frame_count * slice_count
    planes = [
        PlaneIndex(index, z, t, index, channel_count, plane_count)
        for index, (t, z) in enumerate(np.ndindex(frame_count, slice_count))
    ]
    exported_plane = planes[rng.integers(plane_count)]
    (tmp_path / "a.zip").write_bytes(encode_roi_zip(labels, occluded, exported_plane))
    (tmp_path / "a.geojson").write_bytes(
        encode_geojson(labels, None, None, occluded, exported_plane)
    )
    for path in tmp_path.iterdir():
        for plane in planes:
            annotation = read_annotation(path, AnnotatedImage(labels.shape, plane))
            actual = list_object_pixels(annotation.labels, annotation.occluded)
            assert actual == (expected if plane == exported_plane else [])


def test_run_measures_corrected_outlines_as_exported_on_plane(tmp_path):
    stack = np.zeros((3, *SHAPE), np.uint8)
    stack[1, 20:36, 20:36] = 200
    tifffile.imwrite(image := tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'steps = [{step = "otsu"}, {step = "half_maximum"}, {step = "measure"}, {step = "count"}]\n'
        "learn = {classifiers = []}"
    )
    files, rows = IMAGEJ.call(create_overlapping_rois, 1)
    expected = sorted(row[0] for row in rows)
    rois = write_roi_zip(tmp_path / "a.zip", files)
    options = {"recipe": recipe, "plane": 2}
    first = pfm.run(image, tmp_path / "first", masks=rois, export=["geojson"], **options)
    assert sorted(first.particles["Area"]) == expected
    second = pfm.run(image, tmp_path / "second", corrected=tmp_path / "first/geojson", **options)
    assert sorted(second.particles["Area"]) == expected


def test_unify_region_names_merges_spellings_across_images():
    names = ["Tumor", "Stroma", "Tumor-1", "stroma", "Stroma", "A-1"]
    table = pd.DataFrame({"image": list("aabbcc"), "region": names})
    regions, objects = unify_region_names(table, table[::-1])
    expected = ["Tumor", "Stroma", "Tumor", "Stroma", "Stroma", "A-1"]
    assert regions["region"].tolist() == expected
    assert objects["region"].tolist() == expected[::-1]
