"""Reading of any image file: with a native reader if possible, and otherwise with Bio-Formats."""

import logging
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

import numpy as np

from pyfijimorph.bridge.fiji_installation import resolve_fiji
from pyfijimorph.bridge.formats.projection import ZProjection, create_projected_plane
from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Image, PlaneIndex, normalize_channel_names
from pyfijimorph.io.images.channel_files import join_channels
from pyfijimorph.io.images.channel_order import reorder_channels
from pyfijimorph.io.images.palettes import detect_palette
from pyfijimorph.io.images.planes import Plane, UnsupportedFormatError
from pyfijimorph.io.images.readers import open_with_native_reader, translate_decoder_errors
from pyfijimorph.io.images.series import Coordinates, Series, select_plane
from pyfijimorph.io.images.units import compute_spacing

if TYPE_CHECKING:
    from pyfijimorph.bridge.bio_formats import SeriesMetadata
    from pyfijimorph.bridge.fiji import Fiji

logger = logging.getLogger(__name__)

T = TypeVar("T")
FijiStarter = Callable[[], "Fiji | None"]
ChannelFiles = tuple[tuple[str, Path], ...]  # the name and the file of each channel


def _start_no_fiji() -> None:
    return None


class ImageFile(NamedTuple):
    """One plane, or one Z projection, of an image file.

    Error messages omit the file name, which the caller prefixes.

    Attributes:
        path: The file.
        plane: The one-based plane number. May be None if the file has a single plane or stack.
        start_fiji: Returns a running Fiji, or None. Called only if Bio-Formats is needed.
        z_project: If set, the stack that contains `plane` is projected.
        channel_order: The zero-based indices of the file's named channels, in the order in which
            they are read. Empty for the file's own order.
        channel_files: The files to join in place of `path`, if each channel has its own.
    """

    path: Path
    plane: int | None = None
    start_fiji: FijiStarter = _start_no_fiji
    z_project: ZProjection | None = None
    channel_order: tuple[int, ...] = ()
    channel_files: ChannelFiles = ()

    def read(self, reader: Callable[[Plane], T]) -> T:
        """Open the plane and return `reader(plane)`, as in `file.read(Plane.read_image)`.

        Raises:
            InputError: The file is unreadable, damaged, unsupported or too large.
        """
        with self.open_plane() as plane, translate_decoder_errors():
            return reader(plane)

    @contextmanager
    def open_plane(self) -> Iterator[Plane]:
        """Open the plane without decoding it.

        Raises:
            InputError: The file is unreadable, damaged or unsupported, or `plane` is invalid.
        """
        with ExitStack() as resources:

            def open_file(path: Path) -> Plane:
                all_series = resources.enter_context(open_series(path, self.start_fiji))
                if self.z_project:
                    return create_projected_plane(all_series, self.plane, self.z_project)
                return select_plane(all_series, self.plane)

            with translate_decoder_errors():
                channels = {name: open_file(path) for name, path in self.channel_files}
                plane = join_channels(channels) if channels else open_file(self.path)
            yield reorder_channels(plane, self.channel_order)

    def get_cache_key(self) -> Hashable:
        """Return a key that changes with the selected plane and the modification time."""
        paths = [self.path, *(path for _, path in self.channel_files)]
        return self._replace(start_fiji=_start_no_fiji), *(
            path.stat().st_mtime_ns for path in paths
        )


@contextmanager
def open_series(path: Path, start_fiji: FijiStarter = _start_no_fiji) -> Iterator[list[Series]]:
    """Open `path` with a native reader, or else with Bio-Formats. See `ImageReader`.

    Raises:
        InputError: The file is unreadable, damaged or unsupported.
    """
    with ExitStack() as resources:
        try:
            with translate_decoder_errors():
                all_series = resources.enter_context(open_with_native_reader(path))
        except UnsupportedFormatError as error:
            if path.suffix.lower() == ".mrxs":  # Bio-Formats would read its JPEG preview
                raise InputError(
                    f"{error} A MIRAX slide needs its complete directory {path.stem} beside it."
                ) from error
            if not (fiji := start_fiji()):
                raise UnsupportedFormatError(
                    f"{error} Pass --fiji to read it with Bio-Formats, or export it as OME-TIFF."
                ) from error
            logger.debug("Reading %s with Bio-Formats: %s", path, error)
            all_series = resources.enter_context(_open_with_bio_formats(path, fiji))
        yield all_series


def read_image(
    path: str | os.PathLike[str],
    *,
    plane: int | None = None,
    fiji: str | os.PathLike[str] | Literal[False] | None = None,
) -> Image:
    """Read one plane of an image file, with all its channels and its stored values.

    Args:
        path: A TIFF, PNG, JPEG, DICOM, CZI, ND2, LIF or other image file, or an OME-Zarr.
        plane: For a stack, the plane number: from 1, through slices, time points and series.
        fiji: A Fiji whose Bio-Formats reads the formats that have no built-in reader. Defaults to
            `FIJI_HOME`.

    Returns:
        An `Image` whose `pixels` are (H, W) or (H, W, channels), in the file's dtype. Values that
        the file rescales, as DICOM can, are float32.

    Raises:
        InputError: The file is unreadable, damaged, unsupported or too large; or it has several
            planes and `plane` is missing or out of range.

    Examples:
        ```python
        image = pfm.read_image("stack.tif", plane=3)
        nuclei = image.channel(1)
        ```
    """
    with ExitStack() as resources:

        def start_fiji() -> "Fiji | None":
            from pyfijimorph.bridge.fiji import Fiji

            location = resolve_fiji(fiji)
            return resources.enter_context(Fiji(location)) if location else None

        file = ImageFile(Path(path).expanduser().absolute(), plane, start_fiji)
        try:
            return file.read(Plane.read_image)
        except InputError as error:
            raise type(error)(f"{file.path.name}: {error}") from error.__cause__


@contextmanager
def _open_with_bio_formats(path: Path, fiji: "Fiji") -> Iterator[list[Series]]:
    """Open `path` in the process of `fiji`."""
    from pyfijimorph.bridge import bio_formats

    all_metadata = fiji.call("bio_formats", bio_formats.read_metadata, str(path))
    try:
        if not all_metadata:
            raise UnsupportedFormatError(
                "Neither the built-in readers nor Bio-Formats recognize its format."
            )
        if path.suffix.lower() == ".nd2" and any(metadata.is_rgb for metadata in all_metadata):
            raise InputError("Bio-Formats misreads colour ND2 files; export it as TIFF.")
        yield [_create_bio_formats_series(path, fiji, metadata) for metadata in all_metadata]
    finally:
        fiji.call("bio_formats", bio_formats.close_reader)


def _create_bio_formats_series(path: Path, fiji: "Fiji", metadata: "SeriesMetadata") -> Series:
    from pyfijimorph.bridge import bio_formats

    channel_count = metadata.channel_count // (3 if metadata.is_rgb else 1)

    def create_plane(coordinates: Coordinates) -> Plane:
        t, z = coordinates

        def decode_window(level: int, window: Window | None) -> Array:
            arguments = str(path), metadata.number, level, z, t, window
            return fiji.call("bio_formats", bio_formats.read_plane, *arguments)

        palette = None
        if metadata.palette is not None:
            indices = decode_window(len(metadata.level_shapes) - 1, None)[..., 0]
            palette = detect_palette(metadata.palette, indices, is_scientific=True)
        return Plane(
            level_shapes=metadata.level_shapes,
            sample_count=metadata.channel_count,
            dtype=np.dtype(metadata.dtype),
            decode=decode_window,
            spacing=compute_spacing(metadata.pixel_sizes, metadata.units),
            index=PlaneIndex(channel_count=channel_count),
            is_rgb=metadata.is_rgb,
            palette=palette,
            channel_names=normalize_channel_names(metadata.channel_names, channel_count),
        )

    shape = metadata.time_point_count, metadata.slice_count
    return Series(create_plane, "TZ", shape, metadata.name, lambda: metadata.times)
