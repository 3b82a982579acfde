"""DICOM reader. It applies the modality rescale and reports the spacing in the patient."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.image import Spacing
from pyfijimorph.io.images.planes import (
    Plane,
    UnsupportedFormatError,
    check_image_size,
    crop_to_window,
)
from pyfijimorph.io.images.series import Coordinates, Series

# pydicom needs extra packages for these, so imagecodecs, already a dependency, decodes them.
_LOSSLESS_JPEG_SYNTAXES = (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)


@contextmanager
def open_dicom(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`. The frames are slices."""
    dataset = read_dataset(path)
    yield [Series(partial(_create_plane, dataset), "Z", (_count_frames(dataset),))]


def read_dataset(path: Path) -> Any:
    """Read the header of the DICOM image `path`. Large pixel data stays in the file."""
    dataset = pydicom.dcmread(path, defer_size="1 MB", force=True)
    if "SOPClassUID" not in dataset:
        raise ValueError("it has no DICOM header")
    if "Rows" not in dataset and "Image" not in dataset.SOPClassUID.name:
        raise UnsupportedFormatError(
            f"It is a DICOM file without an image ({dataset.SOPClassUID.name})."
        )
    check_image_size(dataset.Columns, dataset.Rows)
    # Legacy files without a file meta header all use this transfer syntax.
    dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    return dataset


def _count_frames(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def _create_plane(dataset: Any, coordinates: Coordinates) -> Plane:
    (frame_index,) = coordinates
    rescale = get_functional_group(dataset, frame_index, "PixelValueTransformationSequence")
    has_palette = dataset.PhotometricInterpretation == "PALETTE COLOR"
    is_rescaled = bool(rescale.get("ModalityLUTSequence")) or (
        (float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0))
        != (1, 0)
    )

    def apply_luts(stored: Array) -> Array:
        if has_palette:
            return apply_color_lut(stored, dataset)
        return apply_modality_lut(stored, rescale).astype(np.float32) if is_rescaled else stored

    def decode_window(_level: int, window: Window | None) -> Array:
        return crop_to_window(apply_luts(decode_frame(dataset, frame_index)), window)

    return Plane(
        level_shapes=[(dataset.Rows, dataset.Columns)],
        sample_count=3 if has_palette else dataset.SamplesPerPixel,
        dtype=apply_luts(np.zeros((1, 1), get_stored_dtype(dataset))).dtype,
        decode=decode_window,
        spacing=read_spacing(dataset, frame_index),
        is_rgb=has_palette or dataset.SamplesPerPixel == 3,
        black_value=get_black_value(dataset),
    )


def get_black_value(dataset: Any) -> int | None:
    """Return `Plane.black_value`."""
    if dataset.PhotometricInterpretation != "MONOCHROME1":
        return None
    return -1 if dataset.get("PixelRepresentation") else 2 ** dataset.get("BitsStored", 8) - 1


def get_stored_dtype(dataset: Any) -> np.dtype:
    """Return the dtype of the frames, before any LUT."""
    kind = {0: "u", 1: "i"}.get(dataset.get("PixelRepresentation"), "f")
    return np.dtype(f"{kind}{max(dataset.BitsAllocated // 8, 1)}")


def decode_frame(dataset: Any, frame_index: int) -> Array:
    """Return the stored values of one frame, before any LUT."""
    import imagecodecs

    syntax = dataset.file_meta.TransferSyntaxUID
    is_12_bit_jpeg = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
    if syntax in _LOSSLESS_JPEG_SYNTAXES or is_12_bit_jpeg:
        with Path(dataset.filename).open("rb") as file:
            file.seek(dataset.get_item("PixelData", keep_deferred=True).value_tell)
            frame = get_frame(file, frame_index, number_of_frames=_count_frames(dataset))
        if syntax in uid.JPEGLSTransferSyntaxes:
            decoded = imagecodecs.jpegls_decode(frame)
        else:
            space = "RGB" if dataset.PhotometricInterpretation == "RGB" else None
            decoded = imagecodecs.jpeg_decode(frame, colorspace=space, outcolorspace=space)
        pixels = decoded.astype(get_stored_dtype(dataset))
        unused_bits = 8 * pixels.itemsize - dataset.BitsStored
        return pixels << unused_bits >> unused_bits  # sign extension: JPEG samples are unsigned
    try:
        has_decoder = get_decoder(syntax).is_available
    except NotImplementedError:
        has_decoder = False
    if not has_decoder:
        raise UnsupportedFormatError(f"Its compression ({syntax.name}) is not supported.")
    # From a path, pydicom reads only that frame; but it needs the file meta header, and no zlib.
    is_seekable = dataset.preamble is not None and not syntax.is_deflated
    source = dataset.filename if is_seekable and _count_frames(dataset) > 1 else dataset
    return pixel_array(source, index=frame_index)


def get_functional_group(dataset: Any, frame_index: int, keyword: str) -> Any:
    """Return Enhanced DICOM's per-frame or shared group `keyword`, or else `dataset` itself."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence", [])[frame_index : frame_index + 1]
    for groups in (*per_frame, *dataset.get("SharedFunctionalGroupsSequence", [])):
        if groups.get(keyword):
            return groups.get(keyword)[0]
    return dataset


def read_spacing(dataset: Any, frame_index: int) -> Spacing | None:
    """Return the spacing in the patient: a detector spacing is divided by the magnification."""
    measures = get_functional_group(dataset, frame_index, "PixelMeasuresSequence")
    properties = get_functional_group(dataset, frame_index, "FramePixelDataPropertiesSequence")
    detector_mm = properties.get("ImagerPixelSpacing")
    spacing_mm = (
        measures.get("PixelSpacing") or detector_mm or dataset.get("NominalScannedPixelSpacing")
    )
    if not spacing_mm:
        return None
    magnification = 1.0
    if spacing_mm == detector_mm and not dataset.get("PixelSpacingCalibrationType"):
        magnification = float(dataset.get("EstimatedRadiographicMagnificationFactor") or 1)
    y, x = (np.array(spacing_mm, float) * np.ones(2) * 1000 / magnification).tolist()
    return (x, y) if x > 0 and y > 0 else None
