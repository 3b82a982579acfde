"""Reader for PNG, JPEG, BMP, GIF, PNM, WebP and JPEG 2000, based on Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.io.images.palettes import detect_palette
from pyfijimorph.io.images.planes import (
    Plane,
    UnsupportedFormatError,
    check_image_size,
    crop_to_window,
)
from pyfijimorph.io.images.series import Coordinates, Series

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000")
_DTYPE_BY_MODE = {"1": bool, "I": np.uint16, "I;16": np.uint16, "F": np.float32}
_SIGNATURE_LENGTH = 16


@contextmanager
def open_with_pillow(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`. The frames of an animation are slices, as in ImageJ."""
    with _open_image(path) as image:
        check_image_size(*image.size)
        # The extra frames of a camera's JPEG (MPO) are previews.
        frame_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        yield [Series(partial(_create_plane, path, image), "Z", (frame_count,))]


def _create_plane(path: Path, image: Any, coordinates: Coordinates) -> Plane:
    image.seek(coordinates[0])
    is_16_bit = _needs_16_bit_decoder(image)
    bands = "RGB" if image.mode == "CMYK" else "".join(image.getbands())
    if is_16_bit and "LA" in str(image.tile[0].args):
        bands = "LA"

    def decode_window(_level: int, window: Window | None) -> Array:
        if is_16_bit:
            return crop_to_window(_decode_16_bit(path, image), window)
        image.seek(coordinates[0])
        pixels = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        return crop_to_window(pixels.astype(np.uint16) if image.mode == "I" else pixels, window)

    return Plane(
        level_shapes=[image.size[::-1]],
        sample_count=len(bands),
        dtype=np.dtype(np.uint16 if is_16_bit else _DTYPE_BY_MODE.get(image.mode, np.uint8)),
        decode=decode_window,
        is_rgb=bands.startswith("RGB"),
        alpha="straight" if bands.endswith("A") else None,
        palette=_read_palette(image) if image.mode == "P" else None,
    )


def _open_image(path: Path) -> Any:
    """Open `path` without `Image.open`, whose size limit can only be lifted process-wide."""
    Image.init()
    with path.open("rb") as file:
        signature = file.read(_SIGNATURE_LENGTH)
    for format_name in _FORMATS:
        factory, accepts = Image.OPEN[format_name]
        if accepts and accepts(signature):
            try:
                return factory(path, str(path))  # type: ignore[arg-type]
            except (SyntaxError, OSError) as error:
                if "cannot handle" in str(error) or "Unsupported" in str(error):
                    raise UnsupportedFormatError(
                        f"It is an unsupported variant of {format_name} ({error})."
                    ) from None
                raise
    if len(signature) < _SIGNATURE_LENGTH:
        raise ValueError("the file is truncated")
    raise UnsupportedFormatError("Its content is of no image format with a built-in reader.")


def _read_palette(image: Any) -> Array | None:
    colour_table = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
    if image.format == "GIF" and (colour_table == colour_table[:, :1]).all():
        return colour_table  # GIF can store greyscale only as a palette
    return detect_palette(colour_table, np.array(image), is_scientific=False)


def _needs_16_bit_decoder(image: Any) -> bool:
    """Return whether Pillow would alter the stored values of `image`.

    It truncates 16-bit colour to 8 bits, and rescales 12-bit PGM and JPEG 2000 to 16 bits.
    """
    if image.format == "PPM":
        arguments = image.tile[0].args
        return isinstance(arguments, tuple) and len(arguments) == 2 and arguments[1] > 255
    if image.format == "JPEG2000":
        return _decode_16_bit(Path(image.filename), image).dtype == np.uint16
    return image.format == "PNG" and any(";16" in str(tile.args) for tile in image.tile)


def _decode_16_bit(path: Path, image: Any) -> Array:
    """Decode a PNG, JPEG 2000 or PNM file at its stored bit depth."""
    import imagecodecs

    content = path.read_bytes()
    if image.format == "PNG":
        return imagecodecs.png_decode(content)
    if image.format == "JPEG2000":
        return imagecodecs.jpeg2k_decode(content)
    shape = image.height, image.width, len(image.getbands())
    body = content[image.tile[0].offset :]
    value_count = int(np.prod(shape))
    if image.tile[0].codec_name == "ppm_plain":
        values = np.array(body.split()[:value_count])
    else:
        values = np.frombuffer(body, ">u2", value_count)
    return values.astype(np.uint16).reshape(shape)
