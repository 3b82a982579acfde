"""Files behind a study: temporary files for in-memory images, and cached content hashes."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.core.errors import require_value
from pyfijimorph.core.image import Image, as_image
from pyfijimorph.core.storage import compute_hash, get_cache_directory, hash_file

# With a constant UUID, equal arrays give identical files, which then hit the cache.
_OME_UUID = "urn:uuid:00000000-0000-0000-0000-000000000000"


def is_array_input(value: object) -> bool:
    """Return whether `value` holds in-memory images rather than paths."""
    if isinstance(value, Mapping | Image):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return isinstance(value, list | tuple) and any(
        isinstance(item, np.ndarray | Image) for item in value
    )


class ArraySpool:
    """Writes in-memory images to files, so that they are processed like any other input.

    The files are in the cache directory, where a cluster can read them, and are deleted when this
    object is garbage-collected.
    """

    def __init__(self) -> None:
        self._root: Path | None = None

    def write(self, arrays: Any, names: Sequence[str] = ()) -> dict[str, Path]:
        """Write each of `arrays` as an OME-TIFF.

        Args:
            arrays: One array or `Image`, a sequence of them, or a mapping from name to one.
            names: The names for a sequence. Defaults to "1", "2" and so on.

        Returns:
            The path of each file, by name.

        Raises:
            InputError: An array is not an image, a name is not a relative path, or the numbers of
                `arrays` and `names` differ.
        """
        if self._root is None:
            self._root = Path(tempfile.mkdtemp(dir=get_cache_directory("arrays")))
            weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)
        directory = Path(tempfile.mkdtemp(dir=self._root))
        paths = {}
        for name, array in _assign_names(arrays, names).items():
            image = as_image(array)
            paths[name] = _make_array_path(directory, name)
            _write_ome_tiff(paths[name], image)
        return paths


class _HashEntry(NamedTuple):
    """A file's hash, and its `_stat_file` result from just before it was hashed."""

    stat: object
    digest: str


class FileHashCache:
    """Hashes each file once, on first use, so that results are cached by content, not by name."""

    def __init__(self) -> None:
        self._entries: dict[Path, _HashEntry] = {}

    def get_hash(self, path: Path) -> str:
        """Return the content hash of `path`, or a placeholder if it is unreadable."""
        if path not in self._entries:
            stat = _stat_file(path)
            try:
                digest = _hash_directory(path) if path.is_dir() else hash_file(path)
            except OSError:  # reading fails again later, as a failure of this file alone
                digest = f"unreadable {path}"
            self._entries[path] = _HashEntry(stat, digest)
        return self._entries[path].digest

    def has_changed(self, path: Path) -> bool:
        """Return whether `path` was modified since it was hashed, even if it was then restored."""
        return path in self._entries and self._entries[path].stat != _stat_file(path)


def _hash_directory(directory: Path) -> str:
    """Hash the names and contents of the files of an image that is a directory, as OME-Zarr is."""
    files = (path for path in directory.rglob("*") if path.is_file())
    return compute_hash({path.relative_to(directory).as_posix(): hash_file(path) for path in files})


def _stat_file(path: Path) -> object:
    """Return the inode, size, mtime and ctime of `path`, or None if it is inaccessible."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _assign_names(arrays: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(arrays, Mapping):
        require_value(arrays, "The number of arrays", "1 or more", 0)
        return {str(name): array for name, array in arrays.items()}
    is_single = isinstance(arrays, Image) or (isinstance(arrays, np.ndarray) and arrays.ndim < 4)
    items = [arrays] if is_single else list(arrays)
    require_value(
        len(names) in (0, len(items)),
        "The number of arrays",
        f"{len(names)}, one for each image",
        len(items),
    )
    return dict(zip(names or map(str, range(1, len(items) + 1)), items, strict=True))


def _make_array_path(directory: Path, name: str) -> Path:
    """Return the path for the array `name` inside `directory`, with an image suffix."""
    parts = PurePosixPath(name).parts
    is_relative = parts and "\\" not in name and not {"..", "/"} & set(parts)
    require_value(is_relative, "An array's name", "a relative path such as benign/a", repr(name))
    path = directory.joinpath(*parts)
    has_suffix = path.suffix.lower() in (".tif", ".png", ".jpg")
    return path if has_suffix else path.with_name(f"{path.name}.tif")


def _write_ome_tiff(path: Path, image: Image) -> None:
    import tifffile

    pixels = image.pixels
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8) * 255
    elif pixels.dtype.name in ("int64", "uint64", "float16"):  # OME has no such pixel types
        pixels = pixels.astype(float)
    metadata: dict[str, object] = dict(
        zip(("PhysicalSizeX", "PhysicalSizeY"), image.spacing or (), strict=False)
    )
    if pixels.ndim == 3 and not image.is_rgb:
        pixels = np.moveaxis(pixels, 2, 0)
        metadata["axes"] = "CYX"
    if image.channel_names:
        metadata["Channel"] = {"Name": list(image.channel_names)}
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(
        path,
        pixels,
        photometric="rgb" if image.is_rgb else "minisblack",
        ome=True,
        metadata={**metadata, "UUID": _OME_UUID},
    )
