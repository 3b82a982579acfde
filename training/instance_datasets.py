"""The data sets with instance labels that train the bundled network, and their fixed splits.

The data directory contains `tnbc`, `consep` (with `images` and `inst`) and `dsb` (with
`stage1_train`).
"""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from mask_datasets import TEST_GROUPS
from skimage import io, measure

Split = Literal["training", "validation", "test"]

FLUORESCENCE = "dsb fluorescence"
VALIDATION_GROUPS = {
    "tnbc": {"05", "09"},
    "consep": {"train_3", "train_10", "train_17", "train_24"},
}

# A CoNSeP image is stored as 16 tiles: a 3×3 block, the bottom row, the right column, the corner.
_BLOCK_OFFSETS = (0, 256, 512)
_EDGE_OFFSET = 744
_TILE_ORIGINS = [
    *((top, left) for top in _BLOCK_OFFSETS for left in _BLOCK_OFFSETS),
    *((_EDGE_OFFSET, left) for left in _BLOCK_OFFSETS),
    *((top, _EDGE_OFFSET) for top in _BLOCK_OFFSETS),
    (_EDGE_OFFSET, _EDGE_OFFSET),
]


class LabelledImage(NamedTuple):
    """An (H, W) or (H, W, 3) uint8 image, its (H, W) labels, and the SHA-256 of its files."""

    source: str
    split: Split
    name: str
    pixels: np.ndarray
    labels: np.ndarray
    hashes: list[str]


def load_labelled_images(data_directory: Path) -> list[LabelledImage]:
    """Load all splits of TNBC, CoNSeP and the 2018 Data Science Bowl."""
    return [
        *_load_tnbc(data_directory / "tnbc"),
        *_load_consep(data_directory / "consep"),
        *_load_dsb(data_directory / "dsb"),
    ]


def _get_split(is_test: bool, is_validation: bool) -> Split:
    return "test" if is_test else "validation" if is_validation else "training"


def _hash_files(paths: Iterable[Path]) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]


def _load_tnbc(directory: Path) -> Iterator[LabelledImage]:
    for path in sorted(directory.glob("Slide_*/*.png")):
        patient = path.parent.name.removeprefix("Slide_")
        mask = io.imread(directory / f"GT_{patient}" / path.name) > 0
        labels = measure.label(mask, connectivity=1)
        split = _get_split(patient in TEST_GROUPS, patient in VALIDATION_GROUPS["tnbc"])
        rgb = io.imread(path)[..., :3]
        yield LabelledImage("tnbc", split, path.stem, rgb, labels, _hash_files([path]))


def _load_consep(directory: Path) -> Iterator[LabelledImage]:
    for first_path in sorted(directory.glob("images/*/*_000.jpg")):
        name = first_path.stem.removesuffix("_000")
        subset = first_path.parent.name
        paths = [first_path.with_stem(f"{name}_{index:03}") for index in range(len(_TILE_ORIGINS))]
        rgb = np.zeros((1000, 1000, 3), np.uint8)
        labels = np.zeros((1000, 1000), np.int32)
        for path, (top, left) in zip(paths, _TILE_ORIGINS, strict=True):
            tile = np.s_[top : top + 256, left : left + 256]
            rgb[tile] = io.imread(path)
            labels[tile] = np.load(directory / "inst" / subset / f"{path.stem}.npy")
        split = _get_split(subset == "test", name in VALIDATION_GROUPS["consep"])
        yield LabelledImage("consep", split, name, rgb, labels, _hash_files(paths))


def _load_dsb(directory: Path) -> Iterator[LabelledImage]:
    """The image names are hashes, so every fifth in sorted order is a random fifth."""
    fluorescence_index = 0
    for index, image_directory in enumerate(sorted(directory.glob("stage1_train/*"))):
        (path,) = image_directory.glob("images/*.png")
        hashes = _hash_files([path])
        pixels = io.imread(path)[..., :3]
        labels = np.zeros(pixels.shape[:2], np.int32)
        for label, mask_path in enumerate(sorted(image_directory.glob("masks/*.png")), 1):
            labels[np.atleast_3d(io.imread(mask_path))[..., 0] > 0] = label
        if np.ptp(pixels, axis=2).any() or np.median(pixels) > 128:
            split = _get_split(False, index % 8 == 0)
            yield LabelledImage("dsb", split, path.stem, pixels, labels, hashes)
        else:
            split = _get_split(fluorescence_index % 5 == 0, fluorescence_index % 10 == 1)
            yield LabelledImage(FLUORESCENCE, split, path.stem, pixels[..., 0], labels, hashes)
            fluorescence_index += 1
