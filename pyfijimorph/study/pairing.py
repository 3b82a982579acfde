"""Matching of names in a sheet, and of annotation files, to images."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from pyfijimorph.bridge.formats.images import ImageFile
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.discovery import PathLike, find_files
from pyfijimorph.io.images.formats import IMAGE_SUFFIXES
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.io.shapes import SHAPE_SUFFIXES

_MASK_TAG_PATTERN = r"[-_ .](cp_masks|masks?|labels?|gt|seg|rois?|roiset|scribbles?)$"
_MASK_DIRECTORY_PATTERN = r"(^|/)(masks?|labels|gt|ground.?truths?)([-_ ][^/]*)?/"
_TAG_REGEX = re.compile(rf"{_MASK_TAG_PATTERN}|\.ome$")
_PLANE_SUFFIX_REGEX = re.compile(r"(#t\d+)?(#z\d+)?$")
_LAST_WORD_REGEX = re.compile(r"_[a-z]+$")

_Key = tuple[str, ...]  # a variant of a file name, followed by its directories from the innermost
# Higher is better: shared directories, minus the samples matched, and minus the suffixes removed.
_Score = tuple[int, int, int]


class ImageIndex:
    """Looks up images by a full or partial path.

    The sample `a.lif#s1#t2` is also found as `a.lif#s1` and as `a.lif`, with or without `.lif`.

    Args:
        images: The image paths by name.
        strip_tags: Also index each name without a tag such as `_mask`, or without its last word.
    """

    def __init__(self, images: Mapping[str, Path], *, strip_tags: bool = False) -> None:
        self._paths = {name: split_path(path.as_posix()) for name, path in images.items()}
        self._by_partial_key: dict[_Key, list[str]] = defaultdict(list)
        self._by_full_key: dict[_Key, list[str]] = defaultdict(list)
        stems = {_list_variants(parts[-1], strip_tag=True)[-1] for parts in self._paths.values()}
        for name, parts in self._paths.items():
            directories = parts[-2::-1][: name.count("/")]
            variants = _list_variants(parts[-1], strip_tag=strip_tags)
            if strip_tags:  # `a.png` is the mask of `a_raw.tif`, unless there is an `a.tif`
                variants += {_LAST_WORD_REGEX.sub("", variants[-1])} - stems
            sample_parts = _split_sample_suffix(name, images[name])
            variants += [
                "#".join([variant, *sample_parts[:end]])
                for variant in variants
                for end in range(1, len(sample_parts) + 1)
            ]
            for variant in set(variants):
                self._by_full_key[variant, *directories].append(name)
                for depth in range(len(directories) + 1):
                    self._by_partial_key[variant, *directories[:depth]].append(name)

    def find_matches(self, query: str) -> list[str]:
        """Return the names of the images that `query` matches, with or without path and suffix."""
        key = tuple(split_path(query)[::-1])
        if key in self._by_partial_key:
            return self._by_partial_key[key]
        # A longer path may predate a move of the files, but "Patient 2" is never "Patient 1".
        names = _find_longest_prefix(key, self._by_full_key)
        return [name for name in names if not self._is_numbered_sibling(query, name)]

    def count_shared_directories(self, query: str, name: str) -> int:
        """Count the equal directories of `query` and the image `name`, from the innermost."""
        return _compare_directories(split_path(query), self._paths[name])[0]

    def match_annotation(self, path: Path) -> tuple[_Score, list[str]]:
        """Return the score of the best match for the annotation file `path`, and its images."""
        file_name, *directories = split_path(path.as_posix())[::-1]
        for index, variant in enumerate(_list_variants(file_name, strip_tag=True)[1:]):
            if names := _find_longest_prefix((variant, *directories), self._by_partial_key):
                depth = self.count_shared_directories(path.as_posix(), names[0])
                return (depth, -len(names), -index), names
        return (0, 0, 0), []

    def _is_numbered_sibling(self, query: str, name: str) -> bool:
        """Return whether the first differing directories differ only in their numbers."""
        _, first, second = _compare_directories(split_path(query), self._paths[name])
        return first != second and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)


def split_path(path: str) -> list[str]:
    """Split a POSIX or Windows `path` into normalized components."""
    parts = normalize_name(path).replace("\\", "/").split("/")
    return [part for part in parts if part not in ("", ".")]


def find_mask_images(images: Mapping[str, Path]) -> list[str]:
    """Return the names in `images` that are masks of other images.

    `a_mask.png` and `masks/a.png` are masks of `a.tif`, and a binary `a.tif` is of `a_raw.tif`.
    """
    stems = {name: normalize_name(path.stem).removesuffix(".ome") for name, path in images.items()}
    tagged_names = {
        name
        for name, stem in stems.items()
        if re.search(_MASK_TAG_PATTERN, stem)
        or re.search(_MASK_DIRECTORY_PATTERN, normalize_name(name))
    }
    untagged_stems = {stem for name, stem in stems.items() if name not in tagged_names}
    shortened_stems = {
        _LAST_WORD_REGEX.sub("", stem) for stem in untagged_stems if _LAST_WORD_REGEX.search(stem)
    }
    image_stems = untagged_stems | shortened_stems
    return [
        name
        for name, stem in stems.items()
        if (name in tagged_names and _TAG_REGEX.sub("", stem) in image_stems)
        or (stem in shortened_stems and _is_binary_image(images[name]))
    ]


def pair_files(
    images: Mapping[str, Path], source: PathLike, *, quiet: bool = False
) -> dict[str, Path]:
    """Pair `images` with the masks, ROIs or GeoJSON files in `source`.

    Args:
        images: The image paths by name.
        source: A directory, glob pattern or file. A single file is paired with a single series,
            whatever its name.
        quiet: Omit the notice about files that match no image.

    Returns:
        The annotation file of each image that has one, by image name.

    Raises:
        InputError: No file matches any image, or a match is ambiguous.
    """
    files = find_files(source, IMAGE_SUFFIXES | SHAPE_SUFFIXES, "masks, ROIs or GeoJSON files")
    if _is_one_series(images) and Path(source).is_file():
        return dict.fromkeys(images, next(iter(files.values())))
    index = ImageIndex(images, strip_tags=True)
    image_paths = set(images.values())
    scores_by_image: dict[str, dict[str, _Score]] = defaultdict(dict)
    unmatched = []
    for name, path in files.items():
        if path in image_paths:
            continue
        score, matches = index.match_annotation(path)
        if matches and not _is_one_series(matches):
            is_one_file = len({images[match] for match in matches}) == 1
            advice = "name it after one of them" if is_one_file else "mirror their folders"
            raise InputError(f"{path} matches several images ({format_list(matches)}); {advice}.")
        for match in matches:
            scores_by_image[match][name] = score
        if not matches:
            unmatched.append(name)
    pairs = {}
    for image, scores in scores_by_image.items():
        best_names = [name for name, score in scores.items() if score == max(scores.values())]
        if len(best_names) > 1:
            raise InputError(
                f"{image} matches several files in {source} ({format_list(best_names)}); keep one."
            )
        pairs[image] = files[best_names[0]]
    if not pairs:
        raise InputError(
            f"{source} contains no mask, ROI or GeoJSON for any image, such as "
            f"{next(iter(images))}."
        )
    if unmatched and not quiet:
        add_notice(f"These files in {Path(source).name} match no image: {format_list(unmatched)}.")
    return pairs


def _split_sample_suffix(name: str, path: Path) -> list[str]:
    """Return `["s1", "t2"]` for the sample `a.lif#s1#t2` of the file `path`."""
    _, separator, suffix = name.rpartition("/")[2].partition(f"{path.name}#")
    return normalize_name(suffix).split("#") if separator else []


def _is_one_series(names: Iterable[str]) -> bool:
    """Return whether the samples `names` differ only in time point and slice."""
    return len({_PLANE_SUFFIX_REGEX.sub("", name) for name in names}) == 1


def _list_variants(file_name: str, *, strip_tag: bool) -> list[str]:
    """Return `a_mask.tif`, `a_mask` and, with `strip_tag`, `a` for `file_name` `a_mask.tif`."""
    variants = [file_name]
    while Path(variants[-1]).suffix in IMAGE_SUFFIXES | SHAPE_SUFFIXES:
        variants.append(Path(variants[-1]).stem)
    return [*variants, _TAG_REGEX.sub("", variants[-1])] if strip_tag else variants


def _compare_directories(first: list[str], second: list[str]) -> tuple[int, str, str]:
    """Compare two split paths from the innermost directory outward.

    Returns:
        The number of equal directories, and the first two that differ, or empty strings.
    """
    pairs = list(zip(first[-2::-1], second[-2::-1], strict=False))
    for index, (first_name, second_name) in enumerate(pairs):
        if first_name != second_name:
            return index, first_name, second_name
    return len(pairs), "", ""


def _find_longest_prefix(key: _Key, index: dict[_Key, list[str]]) -> list[str]:
    """Return the entry of `index` for the longest prefix of `key`, or an empty list."""
    return next((index[key[:end]] for end in range(len(key), 0, -1) if key[:end] in index), [])


def _is_binary_image(path: Path) -> bool:
    with suppress(InputError):
        return len(np.unique(ImageFile(path).read(Plane.read_values))) <= 2
    return False
