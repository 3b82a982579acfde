"""The files that the report's viewer loads for one image: JPEGs, and a script with its objects.

A page opened from disk can load data in no other form.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.overlays import to_jpeg

FILE_PREFIX = "view"  # of the viewer's file names
OUTSIDE_LABEL = -1  # the label of pixels outside the measured region
_MAX_JPEG_SIDE = 65_500
_NO_MEASUREMENTS: dict[str, Any] = {
    "pixelSize": None,
    "columns": [],
    "categories": {},
    "rings": [],
    "features": {},
}


def build_viewer_files(
    pictures: Mapping[str, Array], labels: Array, measurements: Mapping[str, Any] = _NO_MEASUREMENTS
) -> dict[str, bytes]:
    """Encode one image for the viewer.

    Args:
        pictures: (H, W) or (H, W, 3) uint8 images, by their titles in the viewer.
        labels: (H, W) integer label image.
        measurements: Passed to the viewer's script as JSON, with arrays compressed.

    Returns:
        File contents by name. Empty if the image is too large for JPEG.
    """
    if max(labels.shape) > _MAX_JPEG_SIDE:
        return {}
    content = {
        "size": labels.shape[::-1],
        "channels": list(pictures),
        "runs": _encode_runs(labels.ravel()),
    }
    script = f"onObjectsLoaded({json.dumps({**content, **measurements}, default=_pack_array)});\n"
    jpegs = (to_jpeg(Image.fromarray(pixels), 88) for pixels in pictures.values())
    files = {f"{FILE_PREFIX}.{index}.jpg": jpeg for index, jpeg in enumerate(jpegs)}
    return files | {f"{FILE_PREFIX}.js": script.encode()}


def _encode_runs(values: Array) -> Array:
    """Run-length encode the 1-D array `values` as int32 rows of (value, length)."""
    starts = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1]
    return np.c_[values[starts], np.diff(np.r_[starts, len(values)])].astype("<i4")


def _pack_array(values: Array) -> str:
    return base64.b64encode(zlib.compress(values.tobytes(), 1)).decode()
