"""Tests of the `slide` job."""

import json

import imagecodecs
import numpy as np
import pytest
import shapely.geometry
import tifffile
from PIL import Image

import pyfijimorph as pfm
from pyfijimorph.core import arrays
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import QUICK_OPTIONS

# Benign tissue above malignant, and background on the right.
TISSUE = np.vstack(
    [generate_tissue_field(seed, atypia=2 * seed, shape=(320, 576))[0] for seed in (0, 1)]
)
SECTION = np.pad(TISSUE, ((0, 0), (0, 400), (0, 0)), constant_values=246)


def write_slide(path, pixels, size):
    options = {"tile": (128, 128), "compression": "zlib", "photometric": "rgb"}
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(
            pixels, subifds=1, metadata={"PhysicalSizeX": size, "PhysicalSizeY": size}, **options
        )
        file.write(pixels[::4, ::4], subfiletype=1, **options)
    return path


@pytest.mark.slow
def test_slide_counts_each_nucleus_once_for_any_field_size(tmp_path):
    path = write_slide(tmp_path / "a.ome.tif", SECTION, 0.25)
    expected_objects = pfm.run(path, tmp_path / "whole", recipe="nuclei").particles
    for size in (208, 400):
        result = pfm.slide(path, tmp_path / "out", field_size=size)
        objects = result.particles.sort_values(["Y", "X"])
        assert (
            result.slides["objects"].item()
            == result.fields["objects"].sum()
            == len(objects)
            == len(expected_objects)
        )
        np.testing.assert_allclose(
            objects[["X", "Y"]], expected_objects.sort_values(["Y", "X"])[["X", "Y"]], atol=0.3
        )
        # A neighbour counts though it lies in the next field.
        actual, expected = (
            table.sort_values(["Y", "X"])["nearest_distance"]
            for table in (objects, expected_objects)
        )
        np.testing.assert_allclose(actual, expected, atol=0.3)
    assert (result.fields.query("left >= 800")["tissue"] == 0).all()


def test_slide_writes_outlines_in_slide_coordinates(tmp_path):
    path = write_slide(tmp_path / "a.ome.tif", SECTION.repeat(2, 0).repeat(2, 1), 0.25)
    result = pfm.slide(path, tmp_path / "out", recipe="paper", resample_to=0.5, field_size=300)
    features = json.loads((result.folder / "geojson" / "a.ome.geojson").read_text())["features"]
    shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    objects = [
        (shape.centroid.x * 0.25, shape.centroid.y * 0.25, shape.area / 16) for shape in shapes
    ]
    assert len(objects) > 100
    np.testing.assert_allclose(objects, result.particles[["X", "Y", "Area"]], atol=1e-3)


@pytest.mark.slow
def test_slide_classifier_produces_heat_map(study, tmp_path):
    trained = pfm.train(study / "images", tmp_path / "model", pixel_size=0.5, **QUICK_OPTIONS)
    result = pfm.slide(
        write_slide(tmp_path / "a.ome.tif", SECTION, 0.5),
        tmp_path / "out",
        classifier=trained.folder,
    )
    heat_map = result.fields.pivot_table("p(malignant)", "top", "left")
    assert heat_map.shape == (4, 3) and heat_map.iloc[:2].mean(
        axis=None
    ) < 0.3 < 0.7 < heat_map.iloc[2:].mean(axis=None)
    assert 0.3 < result.slides["p(malignant)"].item() < 0.7
    assert result.fields["trusted"].dropna().mean() > 0.7

    recoloured_slide = write_slide(tmp_path / "b.ome.tif", np.roll(SECTION, 1, axis=2), 0.5)
    result = pfm.slide(recoloured_slide, tmp_path / "out", classifier=trained.folder)
    classified = result.fields.dropna(subset="predicted")
    assert (
        len(classified)
        and not classified["trusted"].any()
        and classified["reason"].str.contains("colours").all()
    )
    assert "A cross marks" in result.report.read_text("utf-8")
    assert result.slides["untrusted"].item() == len(classified)
    assert np.isnan(result.slides["p(malignant)"].item())


def write_aperio(path, pixels, description, **options):
    text = f"Aperio Image Library v11.2.1\n256x256|AppMag = 40|{description}"
    tifffile.imwrite(path, pixels, tile=(128, 128), description=text, metadata=None, **options)


def write_jpeg_2000(path, rgb):
    ycbcr = np.array(Image.fromarray(rgb).convert("YCbCr"))
    tiles = (
        imagecodecs.jpeg2k_encode(ycbcr[window], codecformat="j2k", mct=False)
        for window in arrays.list_tiles(rgb.shape, (128, 128))
    )
    layout = {"shape": rgb.shape, "dtype": np.uint8, "photometric": "rgb", "compression": 33003}
    write_aperio(path, tiles, "MPP = 0.25", **layout)


SMALL_IMAGE = TISSUE[:256, :256]
SCALE_METADATA = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
CHANNELS = np.moveaxis(np.dstack([SMALL_IMAGE, SMALL_IMAGE[..., 0]]), 2, 0)
WRITERS = {
    "ycbcr.svs": (write_jpeg_2000, None),
    "comma.svs": (lambda path, rgb: write_aperio(path, rgb, "MPP = 0,25"), None),
    "planar.ome.tif": (
        lambda path, _: tifffile.imwrite(
            path, CHANNELS[:3], photometric="rgb", tile=(128, 128), metadata=SCALE_METADATA
        ),
        None,
    ),
    "deep.ome.tif": (
        lambda path, _: tifffile.imwrite(
            path,
            CHANNELS * np.uint16(9),
            photometric="minisblack",
            metadata={"axes": "CYX", **SCALE_METADATA},
        ),
        4,
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_slide_reads_same_pixels_as_run(tmp_path, name):
    write, channel = WRITERS[name]
    write(path := tmp_path / name, SMALL_IMAGE)
    image = pfm.read_image(path)
    assert image.pixel_size == 0.25
    expected = SMALL_IMAGE[..., 0] * np.uint16(9) if channel else SMALL_IMAGE
    np.testing.assert_allclose(image.channel(channel), expected, atol=3)
    if channel:
        with pytest.raises(InputError, match="--channel 1 to 4"):
            pfm.slide(path, tmp_path / "slide", recipe="rats")
    expected_objects, slide_objects = (
        job(path, tmp_path / job.__name__, recipe="rats", channel=channel).particles
        for job in (pfm.run, pfm.slide)
    )
    assert len(expected_objects) > 10
    np.testing.assert_allclose(slide_objects[["Area", "Mean"]], expected_objects[["Area", "Mean"]])


def test_slide_rejects_anisotropic_pixels(tmp_path):
    tifffile.imwrite(
        path := tmp_path / "a.ome.tif", SMALL_IMAGE, metadata={**SCALE_METADATA, "PhysicalSizeY": 1}
    )
    with pytest.raises(InputError, match="anisotropic pixels"):
        pfm.slide(path, tmp_path / "out")


def test_slide_reports_unreadable_file(tmp_path):
    (tmp_path / "a.svs").write_text("not a slide")
    with pytest.raises(InputError, match=r"a\.svs: It is damaged"):
        pfm.slide(tmp_path / "a.svs", tmp_path / "out")
