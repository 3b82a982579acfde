"""Discovery of input files from paths, directories and glob patterns."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import TypeVar

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.figures import is_saved_figure
from pyfijimorph.io.images.formats import (
    DICOM_SUFFIXES,
    IMAGE_SUFFIXES,
    is_dicom,
    is_zarr,
    looks_like_image,
)

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
PathT = TypeVar("PathT", bound=PurePath)

OUTPUT_MARKER = ".pyfijimorph"  # subdirectory that identifies an output directory
MAX_FILE_COUNT = 100_000


def to_absolute_paths(inputs: Paths) -> list[Path]:
    """Return `inputs` as absolute paths, with `~` expanded and symbolic links unresolved."""
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return [Path(os.path.abspath(Path(path).expanduser())) for path in paths]  # noqa: PTH100


def find_images(inputs: Paths, excluded: Paths = ()) -> dict[str, Path]:
    """Find the image files in `inputs`, without saved previews. See `find_files`."""
    images = find_files(inputs, IMAGE_SUFFIXES, "images", excluded)
    figures = dict.fromkeys(name for name, path in images.items() if is_saved_figure(path))
    if len(figures) == len(images):
        raise InputError(f"The only images are previews: {format_list(figures)}.")
    if figures:
        add_notice(f"These are previews, and are not measured: {format_list(figures)}.")
    return {name: path for name, path in images.items() if name not in figures}


def find_files(
    inputs: Paths, suffixes: frozenset[str], description: str, excluded: Paths = ()
) -> dict[str, Path]:
    """Find the files in `inputs` that have one of `suffixes`.

    Args:
        inputs: Files, directories (searched recursively) or glob patterns.
        suffixes: Lower-case suffixes, including the dot.
        description: Plural noun for the files in error messages.
        excluded: Subdirectories to skip.

    Returns:
        Absolute paths, keyed by their POSIX path relative to the inputs' common directory, and
        sorted by file name and then by directory.

    Raises:
        InputError: An input does not exist or is unreadable, or the file count is 0 or above
            `MAX_FILE_COUNT`.
    """
    excluded_paths = set(to_absolute_paths(excluded))
    input_paths = to_absolute_paths(inputs)
    roots = []
    by_resolved_path: dict[Path, Path] = {}
    for input_path in input_paths:
        for directory, candidates in _iter_candidates(input_path, excluded_paths):
            roots.append(directory)
            for path in candidates:
                if _matches_suffix(path, suffixes):
                    by_resolved_path.setdefault(path.resolve(), path)
                if len(by_resolved_path) > MAX_FILE_COUNT:
                    raise InputError(
                        f"{input_path} contains over {MAX_FILE_COUNT:,} {description}; split the "
                        "job."
                    )
    if not by_resolved_path:
        unread = suffixes >= IMAGE_SUFFIXES and describe_unread_images(input_paths, excluded_paths)
        message = f"No {description} were found in {format_list(input_paths)}."
        raise InputError(f"{message} {unread}" if unread else message)
    root = find_common_directory(roots)
    paths = sorted(by_resolved_path.values(), key=lambda path: (path.name, path.parent.parts))
    return {_escape_undecodable(get_relative_name(root, path)): path for path in paths}


def describe_unread_images(
    inputs: Paths, excluded: Paths = (), sidecar_files: Container[Path] = ()
) -> str:
    """Name the files in `inputs` that look like images and that `find_images` omits, if any."""
    excluded_paths = set(to_absolute_paths(excluded))
    names = [
        _escape_undecodable(get_relative_name(directory, path))
        for input_path in to_absolute_paths(inputs)
        for directory, candidates in _iter_candidates(input_path, excluded_paths)
        for path in candidates
        if not (path.name.startswith(".") or path in sidecar_files)
        and not _matches_suffix(path, IMAGE_SUFFIXES)
        and looks_like_image(path)
    ]
    if not names:
        return ""
    return (
        "These look like images, but their file type isn't read; export them as OME-TIFF: "
        f"{format_list(names, len(names))}."
    )


def _iter_candidates(
    input_path: Path, excluded: Container[Path]
) -> Iterator[tuple[Path, Iterable[Path]]]:
    """For each match of `input_path`, yield its directory and its files. A Zarr store is a file."""
    for match in [input_path] if input_path.exists() else _expand_glob(input_path):
        if match.is_dir() and not _is_array_store(match):
            yield match, walk_files(match, excluded, is_file_like=_is_array_store)
        else:
            yield match.parent, [match]


def _is_array_store(directory: Path) -> bool:
    return directory.suffix.lower() == ".n5" or is_zarr(directory)


def find_common_directory(directories: Sequence[PathT]) -> PathT | None:
    """Return the deepest common ancestor of `directories`, or None across Windows drives."""
    for candidate in (directories[0], *directories[0].parents):
        if all(directory.is_relative_to(candidate) for directory in directories):
            return candidate
    return None


def get_relative_name(root: PurePath | None, path: PurePath) -> str:
    """Return `path` relative to `root`, in POSIX form.

    If `root` is None, the drive letter or UNC share becomes the leading directory.
    """
    if root:
        return path.relative_to(root).as_posix()
    return "/".join([*re.findall(r"[^\\/:?]+", path.drive), *path.parts[1:]])


def make_output_stems(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to a unique stem: without its suffix, unless stems would collide."""
    stems = {name: PurePosixPath(name).with_suffix("").as_posix() for name in names}
    while True:
        counts = Counter(stem.casefold() for stem in stems.values())
        colliding = [
            name for name, stem in stems.items() if counts[stem.casefold()] > 1 and stem != name
        ]
        if not colliding:
            return stems
        stems.update({name: name for name in colliding})


def walk_files(
    directory: Path,
    excluded: Container[Path] = (),
    is_file_like: Callable[[Path], bool] = lambda _: False,
) -> Iterator[Path]:
    """Yield the files under `directory` recursively, following symbolic links.

    Hidden subdirectories, output directories and those in `excluded` are skipped. A subdirectory
    that `is_file_like` accepts is yielded in place of its files.

    Raises:
        InputError: A directory is unreadable.
    """

    def raise_input_error(error: OSError) -> None:
        raise InputError(f"Can't read {error.filename}: {error.strerror}.")

    visited = set()
    for parent_name, subdirectories, file_names in os.walk(
        directory, onerror=raise_input_error, followlinks=True
    ):
        parent = Path(parent_name)
        is_excluded = OUTPUT_MARKER in subdirectories or parent in excluded
        if parent.resolve() in visited or (is_excluded and parent != directory):
            subdirectories.clear()
            continue
        visited.add(parent.resolve())
        if is_file_like(parent):
            subdirectories.clear()
            yield parent
            continue
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        yield from (parent / name for name in sorted(file_names))


def _expand_glob(pattern: Path) -> list[Path]:
    matches = sorted(glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"{pattern} does not exist.")
    return [Path(match) for match in matches]


def _matches_suffix(path: Path, suffixes: frozenset[str]) -> bool:
    """Return whether `path` is visible and has one of `suffixes`. DICOM and Zarr need none."""
    if path.name.startswith("."):
        return False
    return path.suffix.lower() in suffixes or (
        suffixes > DICOM_SUFFIXES and (is_dicom(path) or is_zarr(path))
    )


def _escape_undecodable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
