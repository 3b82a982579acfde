"""The two H&E data sets with binary masks, TNBC and UCSB, and their fixed test split."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import io

# Whole patients (TNBC) and whole tissue arrays (UCSB), chosen before any model was trained.
TEST_GROUPS = {"03", "07", "11", "ytma23_022103", "ytma49_042403", "ytma49_111303"}


class MaskedImage(NamedTuple):
    """The paths of an image and its mask."""

    source: str
    image_path: Path
    mask_path: Path
    is_test: bool


def list_masked_images(data_directory: Path) -> list[MaskedImage]:
    """List every image under `tnbc` and `ucsb` in `data_directory`."""
    images = []
    for path in sorted(data_directory.glob("tnbc/Slide_*/*.png")):
        patient = path.parent.name.removeprefix("Slide_")
        mask_path = data_directory / "tnbc" / f"GT_{patient}" / path.name
        images.append(MaskedImage("tnbc", path, mask_path, patient in TEST_GROUPS))
    for path in sorted(data_directory.glob("ucsb/images/*.tif")):
        name = path.stem.removesuffix("_ccd")
        mask_path = data_directory / "ucsb" / "masks" / f"{name}.TIF"
        images.append(MaskedImage("ucsb", path, mask_path, name.rsplit("_", 1)[0] in TEST_GROUPS))
    return images


def find_annotated_window(image: MaskedImage, mask: np.ndarray) -> tuple[slice, ...]:
    """Return the whole image for TNBC, and the bounding box of `mask` for UCSB."""
    annotated = mask > 0 if image.source == "ucsb" else np.ones(mask.shape)
    return ndimage.find_objects(annotated.astype(int))[0]


def write_dataset(images: Iterable[MaskedImage], directory: Path) -> tuple[Path, Path, Path]:
    """Write and return directories of images, masks and regions, for `train_pixels` or `score`."""
    directories = directory / "images", directory / "masks", directory / "regions"
    image_directory, mask_directory, region_directory = directories
    for subdirectory in directories:
        subdirectory.mkdir(parents=True)
    for image in images:
        shutil.copy(image.image_path, image_directory)
        shutil.copy(image.mask_path, mask_directory)
        mask = io.imread(image.mask_path)
        region = np.zeros(mask.shape, np.uint8)
        region[find_annotated_window(image, mask)] = 255
        io.imsave(region_directory / f"{image.image_path.stem}.png", region, check_contrast=False)
    return directories
