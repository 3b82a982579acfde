"""Tests of the native image readers, through `read_image`."""

import struct
import zlib

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from pyfijimorph import read_image
from pyfijimorph.core.errors import InputError
from pyfijimorph.io.discovery import find_images
from tests.helpers import SHARED, needs_shared, save_image

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
GREY = RGB[..., 0].copy()
GREY_12_BIT = GREY.astype(np.uint16) * 16


def write_dicom(path, pixels, photometric):
    file = pydicom.Dataset()
    file.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    file.set_pixel_data(pixels, photometric, 12)
    file.PixelSpacing = [0.05, 0.05]
    file.save_as(path, enforce_file_format=True)


def write_inverted_palette(path):
    image = Image.fromarray(255 - GREY).convert("P")
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(path)


SUPPORTED_FILES = {
    "plain.bmp": (lambda path: save_image(path, RGB), RGB),
    "grey.PGM": (lambda path: save_image(path, GREY), GREY),
    "opaque.png": (lambda path: save_image(path, np.dstack([RGB, GREY | 255])), RGB),
    "16-bit.png": (lambda path: save_image(path, GREY_12_BIT), GREY_12_BIT),
    "16-bit-rgb.png": (
        lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([GREY_12_BIT] * 3))),
        np.dstack([GREY_12_BIT] * 3),
    ),
    "12-bit.pgm": (
        lambda path: path.write_bytes(b"P5 30 20 4095\n" + GREY_12_BIT.astype(">u2").tobytes()),
        GREY_12_BIT,
    ),
    "16-bit.ppm": (
        lambda path: path.write_bytes(
            b"P6 30 20 65535\n" + (RGB * np.uint16(200)).astype(">u2").tobytes()
        ),
        RGB * np.uint16(200),
    ),
    "12-bit.jp2": (
        lambda path: path.write_bytes(imagecodecs.jpeg2k_encode(GREY_12_BIT, bitspersample=12)),
        GREY_12_BIT,
    ),
    "big-endian.tif": (
        lambda path: tifffile.imwrite(path, GREY_12_BIT, byteorder=">"),
        GREY_12_BIT,
    ),
    "extra-sample.tif": (
        lambda path: tifffile.imwrite(
            path, np.dstack([RGB, GREY]), photometric="rgb", extrasamples=[0]
        ),
        RGB,
    ),
    "palette.gif": (write_inverted_palette, GREY),
    "lzw.tif": (lambda path: tifffile.imwrite(path, RGB, compression="lzw"), RGB),
    "planar.tif": (
        lambda path: tifffile.imwrite(
            path, np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig="separate"
        ),
        RGB,
    ),
    "white-is-0.tif": (lambda path: tifffile.imwrite(path, ~GREY, photometric="miniswhite"), GREY),
    "float.tif": (lambda path: tifffile.imwrite(path, GREY.astype(np.float32)), GREY),
    "IM0001": (lambda path: write_dicom(path, GREY_12_BIT, "MONOCHROME2"), GREY_12_BIT),
    "inverted.dcm": (
        lambda path: write_dicom(path, 4095 - GREY_12_BIT, "MONOCHROME1"),
        GREY_12_BIT,
    ),
}


@pytest.mark.parametrize("name", SUPPORTED_FILES)
def test_read_image_decodes_each_format_and_rejects_truncated_file(tmp_path, name):
    write, expected = SUPPORTED_FILES[name]
    write(tmp_path / name)
    assert list(find_images(tmp_path)) == [name]
    np.testing.assert_array_equal(read_image(tmp_path / name).pixels, expected)
    content = (tmp_path / name).read_bytes()
    for length in (0, 5, len(content) // 2):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(InputError, match=rf"^{name}: It is damaged[^\n]*\.$"):
            read_image(tmp_path / name)


def test_read_image_requires_plane_and_channel_of_stack(tmp_path):
    stack = np.random.default_rng(1).integers(0, 256, (4, 2, 20, 30), np.uint8)
    tifffile.imwrite(path := tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    with pytest.raises(InputError, match="--plane 1 to 4"):
        read_image(path)
    image = read_image(path, plane=3)
    np.testing.assert_array_equal(image.pixels, np.moveaxis(stack[2], 0, 2))
    np.testing.assert_array_equal(image.channel(2), stack[2, 1])
    with pytest.raises(InputError, match="--channel 1 to 2"):
        image.channel(None)


def test_read_image_rejects_oversized_image_from_header(tmp_path):
    content = bytearray(imagecodecs.png_encode(GREY))
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(InputError, match="60,000×60,000 pixels, over the limit"):
        read_image(tmp_path / "huge.png")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("alpha_mode", ["assocalpha", "unassalpha"])
def test_read_image_blends_alpha_over_white(tmp_path, dtype, alpha_mode):
    white = 1 if dtype == np.float32 else np.iinfo(dtype).max
    pixels = np.ones((4, 4, 4)) * [0.8, 0.8, 0.8, 1]
    pixels[:2] = [0.4, 0.4, 0.4, 0.5] if alpha_mode == "assocalpha" else [0.8, 0.8, 0.8, 0.5]
    stored = (pixels * white).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=[alpha_mode])
    actual = read_image(tmp_path / "a.tif").pixels / white
    np.testing.assert_allclose(actual[[0, 3], 0], [[0.9] * 3, [0.8] * 3], atol=0.005)


def write_thunderscan_tiff(path):
    tifffile.imwrite(path, GREY)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(32809)


def write_structured_report(path):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.BasicTextSRStorage, "1.2.3"
    file.save_as(path, enforce_file_format=True, implicit_vr=True, little_endian=True)


UNSUPPORTED_WRITERS = {
    "thunderscan.tif": write_thunderscan_tiff,
    "complex.tif": lambda path: tifffile.imwrite(path, GREY * 1j),
    "lab.tif": lambda path: tifffile.imwrite(path, RGB, photometric="cielab"),
    "12-bit.jpg": lambda path: path.write_bytes(
        imagecodecs.jpeg8_encode(GREY_12_BIT, bitspersample=12)
    ),
    "renamed.png": lambda path: path.write_bytes(imagecodecs.jpegxl_encode(RGB)),
    "report.dcm": write_structured_report,
    "scope.czi": lambda path: path.write_bytes(b"ZISRAWFILE" + bytes(100)),
}


@pytest.mark.parametrize("name", UNSUPPORTED_WRITERS)
def test_read_image_does_not_report_unsupported_file_as_damaged(tmp_path, name):
    UNSUPPORTED_WRITERS[name](tmp_path / name)
    with pytest.raises(InputError) as error:
        read_image(tmp_path / name)
    assert "damaged" not in str(error.value)
    assert "--fiji" in str(error.value) or name == "complex.tif"


@needs_shared
@pytest.mark.parametrize(
    ("name", "shape", "pixel_size"),
    [
        ("qupath_tiff/cells.ome.tif", (131, 93, 3), 0.25),
        ("qupath_tiff/cells-gray32.tif", (131, 93), 0.25),
        ("qupath_tiff/cells-2c.ome.tif", (131, 93, 2), 0.25),
        ("qupath_tiff/cells-2t.ome.tif", "--plane 1 to 2", None),
        ("imagej_tiff/xy_16bit_calibrated__nuclei_various_shapes.tif", (253, 269), 0.2),
        ("imagej_tiff/xy_rgb__cells.tif", (257, 280, 3), None),
        ("imagej_tiff/xyzc_16bit__spots.tif", "--plane 1 to 17", None),
        ("svs/cmu-1-small-region.svs", (2967, 2220, 3), 0.499),
        ("dicom/MG1_J2KI.dcm", (4664, 3064), None),
    ],
)
def test_read_image_opens_public_sample_files(name, shape, pixel_size):
    path = SHARED / "data" / "formats" / name
    if isinstance(shape, str):
        with pytest.raises(InputError, match=shape):
            read_image(path)
    else:
        image = read_image(path)
        assert (image.pixels.shape, image.pixel_size) == (
            shape,
            pixel_size and pytest.approx(pixel_size),
        )
