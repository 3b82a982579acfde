"""Tests of the DICOM reader."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from pyfijimorph import read_image
from tests.helpers import generate_discs

PIXELS = generate_discs(0, 640, 3520, np.uint16)[0] // 2 * 2


def make_dataset(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def write_and_read(
    tmp_path, pixels=PIXELS, syntax=uid.ExplicitVRLittleEndian, encode=None, **elements
):
    dataset = make_dataset(SOPClassUID=uid.SecondaryCaptureImageStorage, **elements)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.file_meta.TransferSyntaxUID = syntax
    if encode:
        dataset.PixelData = encapsulate([encode(pixels.view(np.uint16) & 4095)])
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    return read_image(tmp_path / "a.dcm")


def encode_lossless_jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, bitspersample=12)


@pytest.mark.parametrize(
    ("syntax", "encode", "tolerance"),
    [
        (uid.DeflatedExplicitVRLittleEndian, None, 0),
        (uid.JPEGLosslessSV1, encode_lossless_jpeg, 0),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, 0),
        (
            uid.JPEGExtended12Bit,
            lambda pixels: imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12),
            4,
        ),
    ],
)
def test_read_image_decodes_each_transfer_syntax(tmp_path, syntax, encode, tolerance):
    pixels = write_and_read(tmp_path, PIXELS, syntax, encode).pixels
    np.testing.assert_allclose(pixels.astype(int), PIXELS, atol=tolerance)


def test_read_image_keeps_sign_of_jpeg_values(tmp_path):
    signed = PIXELS.astype(np.int16) - 2000
    pixels = write_and_read(tmp_path, signed, uid.JPEGLosslessSV1, encode_lossless_jpeg).pixels
    np.testing.assert_array_equal(pixels, signed)


def test_read_image_applies_rescale_at_top_level_or_in_functional_group(tmp_path):
    rescale = {"RescaleSlope": 2, "RescaleIntercept": 100}
    shared = make_dataset(PixelValueTransformationSequence=[make_dataset(**rescale)])
    for elements in (rescale, {"SharedFunctionalGroupsSequence": [shared]}):
        pixels = write_and_read(tmp_path, (PIXELS - 100) // 2, **elements).pixels
        np.testing.assert_array_equal(pixels, PIXELS)


PIXEL_MEASURES = [make_dataset(PixelMeasuresSequence=[make_dataset(PixelSpacing=[0.07, 0.07])])]
MAGNIFIED = {"ImagerPixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 2}


@pytest.mark.parametrize(
    ("elements", "expected_size"),
    [
        (MAGNIFIED, 50),
        ({**MAGNIFIED, "PixelSpacing": [0.1, 0.1]}, 50),
        ({**MAGNIFIED, "PixelSpacing": [0.06, 0.06]}, 60),
        ({"SharedFunctionalGroupsSequence": PIXEL_MEASURES}, 70),
        ({"PerFrameFunctionalGroupsSequence": PIXEL_MEASURES}, 70),
        ({"PixelSpacing": [0, 0]}, None),
    ],
)
def test_read_image_reports_spacing_in_patient(tmp_path, elements, expected_size):
    assert write_and_read(tmp_path, **elements).pixel_size == (
        expected_size and pytest.approx(expected_size)
    )
