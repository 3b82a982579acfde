"""Reader for slide scanners' formats, based on OpenSlide, which stitches their tiles."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.io.images.planes import Plane, UnsupportedFormatError, get_window_bounds
from pyfijimorph.io.images.series import Series
from pyfijimorph.io.images.units import compute_spacing


@contextmanager
def open_with_openslide(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`. The only plane is the scanned area, as in QuPath."""
    try:
        # As a generic TIFF, a scanner's file would be its overview or its unstitched tiles.
        if openslide.OpenSlide.detect_format(path) == "generic-tiff":
            raise openslide.OpenSlideError("its scanner's metadata is not recognized")
        slide = openslide.OpenSlide(path)
    except openslide.OpenSlideError as error:
        raise UnsupportedFormatError(f"OpenSlide can't open it ({error}).") from error
    with slide:
        plane = _create_plane(slide)
        yield [Series(lambda _: plane)]


def _create_plane(slide: openslide.OpenSlide) -> Plane:
    properties = slide.properties
    defaults = zip(("x", "y", "width", "height"), (0, 0, *slide.dimensions), strict=True)
    origin_x, origin_y, full_width, full_height = (
        int(properties.get(f"openslide.bounds-{name}", default)) for name, default in defaults
    )
    downsamples = slide.level_downsamples
    shapes = [
        (max(round(full_height / factor), 1), max(round(full_width / factor), 1))
        for factor in downsamples
    ]

    def decode_window(level: int, window: Window | None) -> Array:
        left, top, *size = get_window_bounds(window, shapes[level])
        factor = downsamples[level]
        location = origin_x + round(left * factor), origin_y + round(top * factor)
        region = slide.read_region(location, level, (size[0], size[1]))
        background = Image.new("RGB", region.size, "white")  # for areas that were not scanned
        background.paste(region, mask=region)
        return np.array(background)

    x, y = (float(properties.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    return Plane(
        level_shapes=shapes,
        sample_count=3,
        dtype=np.dtype(np.uint8),
        decode=decode_window,
        spacing=compute_spacing((x, y), ("µm", "µm")),
        is_rgb=True,
    )
