"""The Bio-Formats reader. This runs in Fiji's worker process, which keeps the last file open."""

from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.bridge.fiji_errors import describe_missing_class
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.errors import InputError
from pyfijimorph.io.images.series import is_auxiliary_name
from pyfijimorph.io.images.units import convert_to_seconds

# Indexed by Bio-Formats' pixel type. The last is 1-bit, which is unpacked to bytes.
_DTYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "u1")
_open_readers: dict[str, tuple[Any, Any]] = {}


class SeriesMetadata(NamedTuple):
    """The metadata of one image series in a file."""

    number: int
    level_shapes: list[tuple[int, int]]  # height and width at each level of its pyramid
    slice_count: int
    time_point_count: int
    channel_count: int
    is_rgb: bool
    dtype: str
    pixel_sizes: tuple[float | None, float | None]
    units: tuple[str, str]
    palette: Array | None  # the (256, 3) uint8 palette of an indexed-colour image
    name: str
    channel_names: list[str]
    times: list[float]  # in seconds; empty if they are not recorded


def read_metadata(path: str) -> list[SeriesMetadata]:
    """Return the series in `path`, without label, overview and thumbnail images.

    The list is empty if Bio-Formats does not recognise the format.

    Raises:
        InputError: If the format is recognised but the file can't be read.
    """
    import jpype

    try:
        reader, metadata = _open_reader(path)
    except jpype.JException as error:
        if isinstance(error, get_java_class("loci.formats.UnknownFormatException")):
            return []
        if missing_class := describe_missing_class(
            error.stacktrace()
        ):  # other formats may not need it
            raise InputError(f"Bio-Formats can't read it, because {missing_class}.") from None
        raise InputError(f"Bio-Formats can't read it ({error}).") from None
    all_series = []
    specimens = []
    for number in range(reader.getSeriesCount()):
        reader.setSeries(number)
        all_series.append(series := _describe_series(reader, metadata, number))
        if not (reader.isThumbnailSeries() or is_auxiliary_name(series.name)):
            specimens.append(series)
    return specimens or all_series[:1]


def read_plane(path: str, series: int, level: int, z: int, t: int, window: Window | None) -> Array:
    """Read `window`, or a whole plane, as (H, W, channels) in the stored dtype."""
    reader = _open_reader(path)[0]
    reader.setSeries(series)
    reader.setResolution(level)
    rows, columns = window or (slice(0, reader.getSizeY()), slice(0, reader.getSizeX()))
    height, width = int(rows.stop - rows.start), int(columns.stop - columns.start)
    dtype = ("<" if reader.isLittleEndian() else ">") + _DTYPES[reader.getPixelType()]
    planes = []
    for channel in range(reader.getEffectiveSizeC()):
        index = reader.getIndex(z, channel, t)
        content = reader.openBytes(index, int(columns.start), int(rows.start), width, height)
        values = np.frombuffer(memoryview(content), dtype)
        if reader.isInterleaved():
            planes.append(values.reshape(height, width, -1))
        else:
            planes.append(np.moveaxis(values.reshape(-1, height, width), 0, 2))
    return np.dstack(planes)


def close_reader() -> None:
    """Close the open file, if any."""
    while _open_readers:
        _open_readers.popitem()[1][0].close()


def _open_reader(path: str) -> tuple[Any, Any]:
    """Return the reader and OME metadata of `path`, closing any other file."""
    if path not in _open_readers:
        close_reader()
        get_java_class("loci.common.DebugTools").enableLogging("ERROR")
        reader = get_java_class("loci.formats.ImageReader")()
        metadata = get_java_class("loci.formats.MetadataTools").createOMEXMLMetadata()
        reader.setMetadataStore(metadata)
        reader.setFlattenedResolutions(False)  # so pyramid levels are not listed as series
        reader.setId(path)
        _open_readers[path] = reader, metadata
    return _open_readers[path]


def _describe_series(reader: Any, metadata: Any, number: int) -> SeriesMetadata:
    sizes = []
    for level in range(reader.getResolutionCount()):
        reader.setResolution(level)
        sizes.append((int(reader.getSizeY()), int(reader.getSizeX())))
    reader.setResolution(0)
    size_x, size_y = (
        metadata.getPixelsPhysicalSizeX(number),
        metadata.getPixelsPhysicalSizeY(number),
    )
    channels = int(reader.getSizeC())
    colours = None
    if channels == 1 and reader.isIndexed() and not reader.isFalseColor():
        lookup_table = reader.get8BitLookupTable()
        colours = None if lookup_table is None else np.array(lookup_table).view(np.uint8).T
    return SeriesMetadata(
        number,
        sizes,
        int(reader.getSizeZ()),
        int(reader.getSizeT()),
        channels,
        reader.getRGBChannelCount() == 3 or reader.getRGBChannelCount() == channels == 4,
        _DTYPES[reader.getPixelType()],
        (size_x and float(size_x.value()), size_y and float(size_y.value())),
        (
            str(size_x.unit().getSymbol()) if size_x else "",
            str(size_y.unit().getSymbol()) if size_y else "",
        ),
        colours,
        str(metadata.getImageName(number) or ""),
        [
            str(metadata.getChannelName(number, channel) or "")
            for channel in range(metadata.getChannelCount(number))
        ],
        _read_times(reader, metadata, number),
    )


def _read_times(reader: Any, metadata: Any, number: int) -> list[float]:
    """Return the time of the first plane of each time point of the series `number`."""
    times = []
    for t in range(reader.getSizeT()):
        index = reader.getIndex(0, 0, t)
        delta = index < metadata.getPlaneCount(number) and metadata.getPlaneDeltaT(number, index)
        if not delta:
            return []
        times += convert_to_seconds([float(delta.value())], str(delta.unit().getSymbol()))
    return times
