"""Reader for plain TIFF, ImageJ TIFF, OME-TIFF and TIFF-based slide formats."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.image import PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.ome import SeriesMetadata, read_ome_metadata, require_sidecar_file
from pyfijimorph.io.images.palettes import detect_palette
from pyfijimorph.io.images.planes import MAX_PIXEL_COUNT, AlphaMode, Plane, UnsupportedFormatError
from pyfijimorph.io.images.series import Coordinates, Series
from pyfijimorph.io.images.tiff_metadata import list_specimen_series

_PLANE_AXES = "YXCS"
_JPEG_COMPRESSIONS = (
    COMPRESSION.JPEG,
    COMPRESSION.OJPEG,
    COMPRESSION.ALT_JPEG,
    COMPRESSION.JPEG_LOSSY,
)
_SMALL_STACK_BYTES = 64 * 2**20  # a smaller stack is faster to read whole than by chunk
_ALPHA_MODES: dict[tuple[int, ...], AlphaMode] = {
    (EXTRASAMPLE.ASSOCALPHA,): "premultiplied",
    (EXTRASAMPLE.UNASSALPHA,): "straight",
}
_ALPHA_SAMPLE_SIZE = 2048


@contextmanager
def open_tiff(path: Path) -> Iterator[list[Series]]:
    """See `ImageReader`."""
    with ExitStack() as resources:
        tiff = resources.enter_context(tifffile.TiffFile(path))
        if not len(tiff.pages):
            raise ValueError("it contains no image")
        if scanner_series := _open_scanner_file(tiff, path, resources):
            yield scanner_series
            return
        if ome := read_ome_metadata(path, tiff):
            for sidecar_file in ome.sidecar_files:
                require_sidecar_file(sidecar_file)
            if ome.xml != tiff.ome_metadata:
                tiff = resources.enter_context(tifffile.TiffFile(path, omexml=ome.xml))
        yield [
            _create_series(tiff, series, metadata)
            for series, metadata in list_specimen_series(tiff, path, ome)
        ]


def _open_scanner_file(tiff: Any, path: Path, resources: ExitStack) -> list[Series]:
    """Open a scanner's dialect with OpenSlide. Return nothing if tifffile is to read the file."""
    if not (tiff.is_bif or tiff.is_philips or tiff.is_scn or tiff.is_ndpi):
        return []
    if tiff.is_ndpi and "Z" in tiff.series[0].axes:  # OpenSlide reads only one focal plane
        return []
    from pyfijimorph.io.images.scanners import open_with_openslide

    try:
        return resources.enter_context(open_with_openslide(path))
    except UnsupportedFormatError:
        if tiff.is_bif:  # its tiles overlap, and tifffile doesn't stitch them
            raise
        return []


def _create_series(tiff: Any, series: Any, metadata: SeriesMetadata) -> Series:
    _check_decodable(series.keyframe)
    stack_axes = [axis for axis, name in enumerate(series.axes) if name not in _PLANE_AXES]

    def create_plane(coordinates: Coordinates) -> Plane:
        plane = _create_plane(tiff, series, dict(zip(stack_axes, coordinates, strict=True)))
        return replace(
            plane,
            spacing=metadata.spacing,
            channel_names=normalize_channel_names(
                metadata.channel_names, plane.index.channel_count
            ),
            significant_bits=metadata.significant_bits or series.keyframe.bitspersample,
        )

    return Series(
        create_plane,
        axes="".join(series.axes[axis] for axis in stack_axes),
        shape=tuple(series.shape[axis] for axis in stack_axes),
        name=metadata.name,
        read_times=lambda: metadata.times,
    )


def _get_axis_size(series: Any, axis: str) -> int:
    return series.shape[series.axes.index(axis)] if axis in series.axes else 1


def _check_decodable(page: Any) -> None:
    """Raise if `page` has an unsupported encoding, or extends past the end of the file."""
    compression, photometric = (
        getattr(tag, "name", f"number {tag}") for tag in (page.compression, page.photometric)
    )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise UnsupportedFormatError(f"Its compression ({compression}) is not supported.")
    if page.dtype is None:
        raise UnsupportedFormatError(
            f"Its {page.bitspersample}-bit sample format is not supported."
        )
    is_subsampled = page.is_subsampled and page.compression not in _JPEG_COMPRESSIONS
    if page.photometric > PHOTOMETRIC.PALETTE and (photometric != "YCBCR" or is_subsampled):
        raise UnsupportedFormatError(
            f"Its colour space ({photometric}) is not supported; save it as RGB or greyscale."
        )
    if max(np.add(page.dataoffsets, page.databytecounts)) > page.parent.filehandle.size:
        raise ValueError("the file is truncated")


def _create_plane(tiff: Any, series: Any, axis_indices: dict[int, int]) -> Plane:
    """Create the `Plane` of `series` at `axis_indices`."""
    page = series.keyframe
    has_channels = "C" in series.axes
    calibration = _read_calibration(tiff, page)
    is_ycbcr = _is_decoded_as_ycbcr(page)
    shapes = [(_get_axis_size(level, "Y"), _get_axis_size(level, "X")) for level in series.levels]

    @cache
    def open_zarr(level: int) -> Any:
        import zarr

        return zarr.open(series.levels[level].aszarr(level=0), mode="r")

    def decode_window(level: int, window: Window | None) -> Array:
        stack = series.levels[level]
        spans = dict(zip("YX", window or (), strict=False))
        selection = tuple(
            axis_indices.get(axis, spans.get(name, slice(None)))
            for axis, name in enumerate(series.axes)
        )
        is_small_or_single = not axis_indices or stack.nbytes < _SMALL_STACK_BYTES
        # ImageJ's largest stacks have one page for all planes, so they have no chunks to select.
        if stack.is_truncated and stack.nbytes > _SMALL_STACK_BYTES:
            pixels = tifffile.memmap(tiff.filehandle.path, mode="r")[selection].copy()
        elif stack.is_truncated or (window is None and is_small_or_single):
            pixels = stack.asarray()[selection]
        else:
            pixels = open_zarr(level)[selection]
        axes = [name for name in series.axes if name in _PLANE_AXES]
        pixels = pixels.transpose([axes.index(name) for name in _PLANE_AXES if name in axes])
        pixels = (pixels[..., :3] if pixels.ndim == 4 else pixels).reshape(*pixels.shape[:2], -1)
        if calibration:
            intercept, slope = calibration
            return (intercept + slope * pixels.astype(float)).astype(np.float32)
        return _convert_ycbcr_to_rgb(pixels) if is_ycbcr else pixels

    palette = None
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None and not has_channels:
        table = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
        # Inspect the finest level within the size limit, or else a corner of the coarsest.
        level = min(len(shapes) - 1, sum(math.prod(shape) > MAX_PIXEL_COUNT for shape in shapes))
        corner = None if math.prod(shapes[level]) <= MAX_PIXEL_COUNT else (slice(4096), slice(4096))
        indices = decode_window(level, corner)[..., 0].astype(np.uint16)
        palette = detect_palette(table, indices, is_scientific=tiff.is_imagej or tiff.is_ome)
    # ImageJ writes MINISWHITE for its inverting LUT, and measures the stored values at any depth.
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not tiff.is_imagej
    sample_count = _get_axis_size(series, "S")
    if has_channels:
        sample_count = _get_axis_size(series, "C") * min(sample_count, 3)
    plane = Plane(
        level_shapes=shapes,
        sample_count=sample_count,
        dtype=np.dtype(np.float32 if calibration else series.dtype),
        decode=decode_window,
        index=PlaneIndex(channel_count=_get_axis_size(series, "C")),
        is_rgb=page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR),
        alpha=None if has_channels else _ALPHA_MODES.get(tuple(page.extrasamples)),
        palette=palette,
        black_value=2**page.bitspersample - 1 if is_inverted and page.bitspersample <= 8 else None,
    )
    if page.extrasamples and not has_channels and _are_extra_samples_channels(page, plane):
        return replace(
            plane, is_rgb=False, alpha=None, index=PlaneIndex(channel_count=sample_count)
        )
    return plane


def _are_extra_samples_channels(page: Any, plane: Plane) -> bool:
    """Return whether the extra samples of `page` are measurements, rather than alpha or padding.

    Writers such as tifffile declare any four-channel array as RGBA. Real alpha is constant, or is
    opaque in most of the pixels that are not transparent.
    """
    if plane.alpha == "premultiplied":
        return False
    is_interleaved_8_bit = page.bitspersample == 8 and page.planarconfig == PLANARCONFIG.CONTIG
    if plane.alpha is None and is_interleaved_8_bit and len(page.extrasamples) == 1:
        return False
    if len(page.extrasamples) > 1:
        return True
    shape = plane.level_shapes[-1]
    centre = None
    if max(shape) > _ALPHA_SAMPLE_SIZE:
        top, left = (max(length - _ALPHA_SAMPLE_SIZE, 0) // 2 for length in shape)
        centre = slice(top, top + _ALPHA_SAMPLE_SIZE), slice(left, left + _ALPHA_SAMPLE_SIZE)
    values = plane.decode(len(plane.level_shapes) - 1, centre)[..., -1]
    if values.min() == values.max():
        return False
    opaque = 1 if values.dtype.kind == "f" else 2**page.bitspersample - 1
    return bool(2 * np.count_nonzero(values == opaque) < np.count_nonzero(values))


def _read_calibration(tiff: Any, page: Any) -> tuple[float, float] | None:
    """Return the `(intercept, slope)` that restores ImageJ's signed or rescaled 16-bit values."""
    metadata = tiff.imagej_metadata or {}
    if metadata.get("cf") == 0 and page.bitspersample == 16 and page.dtype.kind == "u":
        return float(metadata.get("c0", 0)), float(metadata.get("c1", 1))
    return None


def _is_decoded_as_ycbcr(page: Any) -> bool:
    """Return whether the decoder leaves `page` in YCbCr.

    The JPEG decoder converts to RGB. The JPEG 2000 decoder does only if the stream indicates YCbCr.
    """
    if page.compression != COMPRESSION.APERIO_JP2000_YCBC:
        return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEG_COMPRESSIONS
    handle = page.parent.filehandle
    handle.seek(max(page.dataoffsets))
    header = handle.read(51)
    # In a raw codestream, these bytes are the subsampling factors of the first two components.
    return header.startswith(b"\xff\x4f\xff\x51") and header[46:48] == header[43:45]


def _convert_ycbcr_to_rgb(ycbcr: Array) -> Array:
    matrix = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)
    centred = ycbcr - np.array([0, 128, 128], np.float32)
    return np.rint(centred @ matrix).clip(0, 255).astype(np.uint8)
