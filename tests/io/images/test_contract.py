"""The contract of `ImageReader`, over every format that the tests can write."""

import tracemalloc
from functools import partial

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.images import open_series
from pyfijimorph.core.errors import InputError
from pyfijimorph.io.discovery import find_images
from pyfijimorph.io.images.series import iter_stacks, select_plane
from pyfijimorph.io.images.sidecars import group_image_files
from tests.helpers import run_python
from tests.io.images import writers

STACKS = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 2, 20, 31), np.uint16)  # PTZCYX
RGB = np.random.default_rng(1).integers(0, 256, (64, 96, 3), np.uint8)
STACK_WRITERS = {
    "a.ome.tif": writers.write_ome_tiff,
    "a.czi": writers.write_czi,
    "a.nd2": writers.write_nd2,
    "a.lif": writers.write_lif,
    "a.oif": writers.write_oif,
    "a.ome.zarr": writers.write_ome_zarr,
    "version-0.5": partial(writers.write_ome_zarr, zarr_format=3),
}
SLIDE_WRITERS = {
    "a.dcm": writers.write_dicom_slide,
    "no-series.dcm": partial(writers.write_dicom_slide, series_uid=None),
    "sparse.dcm": partial(writers.write_dicom_slide, series_uid=None, is_sparse=True),
    "philips.tiff": writers.write_philips_tiff,
    "a.scn": writers.write_leica_scn,
    "fluorescence.scn": partial(writers.write_leica_scn, illumination="fluorescence"),
    "a.bif": writers.write_ventana_bif,
    "a.mrxs": writers.write_mirax,
}
WINDOW = np.s_[3:17, 5:29]


@pytest.fixture(autouse=True)
def skip_missing_reader(request):
    if ".czi" in request.node.name:
        pytest.importorskip("pylibCZIrw")


def assert_plane_equals(plane, expected):
    assert plane.spacing == pytest.approx((writers.PIXEL_SIZE,) * 2)
    np.testing.assert_array_equal(plane.read_image().pixels, expected, strict=True)
    np.testing.assert_array_equal(plane.read_image(0, WINDOW).pixels, expected[WINDOW])
    prototype = plane.make_prototype().pixels
    assert (*plane.level_shapes[0], prototype.shape[2]) == expected.shape
    assert prototype.dtype == expected.dtype


@pytest.mark.parametrize("name", STACK_WRITERS)
def test_reader_returns_every_plane_with_its_metadata(tmp_path, name):
    STACK_WRITERS[name](tmp_path / name, STACKS)
    assert list(group_image_files(find_images(tmp_path))) == [name]
    expected = STACKS[:1] if name == "a.oif" else STACKS
    with open_series(tmp_path / name) as all_series:
        stacks = list(iter_stacks(all_series))
        assert len(stacks) == len(expected) * 3
        for stack in stacks:
            for z, number in enumerate(stack.plane_numbers):
                plane = select_plane(all_series, number)
                pixels = expected[stack.series_index, stack.time_index, z]
                assert_plane_equals(plane, np.moveaxis(pixels, 0, 2))
                assert plane.index[:3] == (number - 1, z, stack.time_index)
                assert plane.channel_names == writers.CHANNEL_NAMES and not plane.is_rgb
        if name not in ("a.czi", "a.oif"):  # their writers store no times
            assert all_series[-1].read_times() == pytest.approx([0, 30, 60])
        if name in ("a.ome.tif", "a.nd2", "a.lif"):
            assert tuple(series.name for series in all_series) == writers.SERIES_NAMES


@pytest.mark.parametrize("name", [name for name in STACK_WRITERS if name != "a.oif"])
def test_reader_returns_colour_in_rgb_order(tmp_path, name):
    rgb = RGB[:, :31]
    STACK_WRITERS[name](tmp_path / name, np.moveaxis(rgb, 2, 0)[None, None, None], is_rgb=True)
    with open_series(tmp_path / name) as all_series:
        plane = select_plane(all_series, None)
        assert plane.is_rgb
        assert_plane_equals(plane, rgb)


@pytest.mark.parametrize("name", SLIDE_WRITERS)
def test_reader_returns_stitched_scan_as_only_plane(tmp_path, name):
    SLIDE_WRITERS[name](tmp_path / name, RGB)
    assert list(group_image_files(find_images(tmp_path))) == [name]
    padding = 16 if name == "a.bif" else 0  # the overlap of the last tile
    with open_series(tmp_path / name) as all_series:
        plane = select_plane(all_series, None)
        assert plane.is_rgb
        assert_plane_equals(plane, np.pad(RGB, [(0, 0), (0, padding), (0, 0)], "edge"))


@pytest.mark.parametrize("name", ["a.czi", "a.nd2", "a.lif", "a.dcm", "a.scn", "a.bif"])
def test_reader_rejects_truncated_file_with_one_line(tmp_path, name):
    write = STACK_WRITERS.get(name) or SLIDE_WRITERS[name]
    write(tmp_path / name, STACKS if name in STACK_WRITERS else RGB)
    content = (tmp_path / name).read_bytes()
    for length in (0, 100, len(content) // 2):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"^{name}: [^\n]*\.$"):
            pfm.read_image(tmp_path / name, plane=12, fiji=False)


@pytest.mark.parametrize("name", ["a.ome.tif", "a.nd2", "a.lif", "a.ome.zarr", "a.tif"])
def test_reader_allocates_memory_for_only_one_plane(tmp_path, name):
    height = 512 if name.endswith(".tif") else 128  # a TIFF under 64 MB is read whole
    stacks = np.zeros((1, 7, 10, 2, height, 512), np.uint16)
    if name == "a.tif":  # ImageJ's layout for stacks over 4 GB
        options = {"imagej": True, "truncate": True, "metadata": {"axes": "TZCYX"}}
        tifffile.imwrite(tmp_path / name, stacks[0], **options)
    else:
        STACK_WRITERS[name](tmp_path / name, stacks)
    pfm.read_image(tmp_path / name, plane=1)  # imports the reader
    tracemalloc.start()
    pfm.read_image(tmp_path / name, plane=50)
    _, peak_size = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_size < stacks.nbytes / 10


def test_read_image_imports_no_vendor_reader_for_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB)
    code = f"import sys, pyfijimorph; pyfijimorph.read_image({str(tmp_path / 'a.tif')!r}); "
    modules = run_python(code + "print(*sys.modules)").split()
    assert "tifffile" in modules
    assert not {"nd2", "liffile", "pylibCZIrw", "oiffile", "openslide", "pydicom"} & set(modules)


def test_read_image_rejects_mirax_preview_without_starting_fiji(tmp_path):
    writers.write_mirax(tmp_path / "a.mrxs", RGB)
    (tmp_path / "a" / "Index.dat").unlink()
    with pytest.raises(InputError, match="complete directory a beside it") as error:
        pfm.read_image(tmp_path / "a.mrxs", fiji=tmp_path / "no-fiji")
    assert "--fiji" not in str(error.value)


def test_dicom_levels_and_label_form_one_image(tmp_path):
    writers.write_dicom_slide(tmp_path / "1.dcm", RGB[:32, :32], flavour="LABEL")
    writers.write_dicom_slide(tmp_path / "2.dcm", RGB[:32, :64])
    writers.write_dicom_slide(tmp_path / "3.dcm", RGB)
    writers.write_dicom_slide(tmp_path / "4.dcm", ~RGB, series_uid="1.2.4")
    writers.write_dicom_slide(tmp_path / "5.dcm", RGB[::-1], series_uid="1.2.4")
    assert list(group_image_files(find_images(tmp_path))) == ["3.dcm", "4.dcm", "5.dcm"]
    for name, expected in {"1.dcm": RGB, "4.dcm": ~RGB, "5.dcm": RGB[::-1]}.items():
        np.testing.assert_array_equal(pfm.read_image(tmp_path / name).pixels, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("layout", ["separate", "contig"])
def test_read_image_keeps_fourth_channel_that_is_declared_as_alpha(tmp_path, dtype, layout):
    pixels = np.dstack([RGB, RGB[::-1, :, 0]]).astype(dtype)
    stored = np.moveaxis(pixels, 2, 0) if layout == "separate" else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=layout)
    image = pfm.read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(image.pixels, pixels, strict=True)
    assert not image.is_rgb


def test_read_image_ignores_unmarked_thumbnail_page(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB, metadata=None)
        file.write(RGB[:10, :13], metadata=None)
    np.testing.assert_array_equal(pfm.read_image(tmp_path / "a.tif").pixels, RGB)
