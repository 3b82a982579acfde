"""Dispatch to the native image readers, and translation of their errors.

Error messages omit the file name, which the caller prefixes.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name

from pyfijimorph.core.errors import InputError, PyfijimorphError
from pyfijimorph.io.images.formats import TIFF_SUFFIXES, VENDOR_SUFFIXES, is_dicom, is_tiff
from pyfijimorph.io.images.planes import UnsupportedFormatError
from pyfijimorph.io.images.series import ImageReader, Series

_MAX_REASON_LENGTH = 120
# A reader is "module:function" in this package, so that it is imported only when a file needs it.
_VENDOR_READERS = {
    ".czi": "czi:open_czi",
    ".nd2": "nd2:open_nd2",
    **dict.fromkeys((".lif", ".lof"), "lif:open_lif"),
    **dict.fromkeys((".oib", ".oif"), "oif:open_oif"),
    **dict.fromkeys((".mrxs", ".vms", ".vmu", ".svslide"), "scanners:open_with_openslide"),
}


@contextmanager
def open_with_native_reader(path: Path) -> Iterator[list[Series]]:
    """Open `path` with the reader for its format. See `ImageReader`.

    Raises:
        UnsupportedFormatError: No native reader supports the file.
    """
    reader_name = _choose_reader(path)
    with ExitStack() as resources:
        try:
            reader: ImageReader = resolve_name(f"{__package__}.{reader_name}")
            all_series = resources.enter_context(reader(path))
        except (PyfijimorphError, MemoryError):
            raise
        except Exception as error:
            if reader_name not in _VENDOR_READERS.values():
                raise
            # These libraries raise the same errors for a damaged file and an unknown variant.
            raise UnsupportedFormatError(
                f"The {path.suffix} reader can't open it ({_format_reason(error)})."
            ) from error
        if not all_series:
            raise InputError("It contains no image other than labels and overviews.")
        yield all_series


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Re-raise any exception from a third-party decoder as a one-line `InputError`."""
    try:
        yield
    except (PyfijimorphError, MemoryError):
        raise
    except Exception as error:
        reason = _format_reason(error)
        if isinstance(error, OSError) and error.filename:
            raise InputError(f"It can't be opened ({error.strerror}).") from error
        if isinstance(error, NotImplementedError | ImportError):
            raise UnsupportedFormatError(f"Its encoding is not supported ({reason}).") from error
        raise InputError(f"It is damaged ({reason}).") from error


def _choose_reader(path: Path) -> str:
    if path.is_dir():
        return "ome_zarr:open_ome_zarr"
    suffix = path.suffix.lower()
    has_tiff_signature = is_tiff(path)  # raises if the file can't be opened
    if suffix in _VENDOR_READERS:
        return _VENDOR_READERS[suffix]
    if suffix in VENDOR_SUFFIXES and not (suffix in TIFF_SUFFIXES and has_tiff_signature):
        raise UnsupportedFormatError(f"It is a {path.suffix} file.")
    if is_dicom(path):
        from pyfijimorph.io.images.dicom_slides import list_slide_instances

        return "dicom_slides:open_dicom_slide" if list_slide_instances(path) else "dicom:open_dicom"
    return "tiff:open_tiff" if has_tiff_signature else "pillow:open_with_pillow"


def _format_reason(error: Exception) -> str:
    return " ".join(str(error).split())[:_MAX_REASON_LENGTH]
