"""Train the `paper` recipe's bundled pixel model, on nuclei masks and without class labels.

python training/train_pixel_model.py DATA pyfijimorph/models/nuclei.model.gz
"""

import argparse
import tempfile
from pathlib import Path

from mask_datasets import list_masked_images, write_dataset

import pyfijimorph as pfm


def train_pixel_model(data_directory: Path, output_path: Path) -> None:
    """Train on every TNBC and UCSB image outside the test split."""
    training_images = [image for image in list_masked_images(data_directory) if not image.is_test]
    with tempfile.TemporaryDirectory() as directory:
        images, masks, regions = write_dataset(training_images, Path(directory))
        result = pfm.train_pixels(
            images, output_path, annotations=masks, include=regions, fiji=False, overwrite=True
        )
    print(f"Validation Dice on {result.held_out}: {result.dice['nuclei']:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains tnbc/ and ucsb/")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    train_pixel_model(arguments.data, arguments.output)
