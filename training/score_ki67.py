"""Score the `ihc` recipe against BCData's Ki-67 labels, and under simulated acquisition changes.

Reading the labels needs h5py.
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import ndimage

import pyfijimorph as pfm

MIN_CELL_COUNT = 20
CHANGED_IMAGE_COUNT = 25


def simulate_scanner(rgb: np.ndarray) -> np.ndarray:
    """Apply another gamma, 15% less saturation, a cool tint, blur and noise."""
    light = (rgb / 255) ** 0.9
    light = 0.85 * light + 0.15 * light.mean(axis=2, keepdims=True)
    light = ndimage.gaussian_filter(light, 0.7, axes=(0, 1)) * [0.92, 0.97, 1]
    return quantise(np.random.default_rng(0).normal(255 * light, 2))


def quantise(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


CHANGES = {
    "warm tint": lambda rgb: quantise(rgb * np.array([235, 215, 175]) / 250),
    "20% less light": lambda rgb: quantise(0.8 * rgb),
    "12 bits": lambda rgb: (rgb * (4095 / 255)).round().astype(np.uint16),
    "simulated scanner": simulate_scanner,
}


def read_true_indices(data: Path, split: str) -> pd.Series:
    """Return the percent positive of each image that has at least `MIN_CELL_COUNT` cells."""
    indices = {}
    for path in sorted((data / "images" / split).glob("*.png")):
        counts = []
        for class_name in ("positive", "negative"):
            with h5py.File(data / "annotations" / split / class_name / f"{path.stem}.h5") as file:
                counts.append(len(file["coordinates"]))
        if sum(counts) >= MIN_CELL_COUNT:
            indices[path.name] = 100 * counts[0] / sum(counts)
    return pd.Series(indices)


def measure_index(rgb: np.ndarray) -> float:
    """Return the recipe's percent positive, or 0 if it finds no nuclei."""
    # BCData's 0.22 µm per pixel corresponds to a zoom of 1.
    steps = pfm.Recipe.load("ihc").with_settings({"network.zoom": 1}).steps
    split = [step["step"] for step in steps].index("measure")
    labels = pfm.find_objects(rgb, steps[:split])
    features = pfm.measure_objects(labels, rgb, steps[split:]).features
    return float(np.nan_to_num(features["Percent positive"]))


def summarise_differences(actual: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    differences = actual - expected
    return {
        "images": len(differences),
        "mean_absolute": np.abs(differences).mean(),
        "mean": differences.mean(),
        "maximum_absolute": np.abs(differences).max(),
        "fraction_over_2": (np.abs(differences) > 2).mean(),
        "fraction_over_10": (np.abs(differences) > 10).mean(),
        "correlation": np.corrcoef(actual, expected)[0, 1],
    }


def score_split(data: Path, split: str) -> pd.DataFrame:
    """Return the differences from the labels, and those that each of `CHANGES` causes."""
    true_indices = read_true_indices(data, split)
    paths = [data / "images" / split / name for name in true_indices.index]
    indices = np.array([measure_index(pfm.read_image(path).pixels) for path in paths])
    rows = {"labels": summarise_differences(indices, true_indices.to_numpy())}
    sample = np.linspace(0, len(paths) - 1, CHANGED_IMAGE_COUNT).astype(int)
    originals = [pfm.read_image(paths[index]).pixels for index in sample]
    for description, change_image in CHANGES.items():
        changed = np.array([measure_index(change_image(rgb)) for rgb in originals])
        rows[description] = summarise_differences(changed, indices[sample])
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("comparison").round(3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="BCData's directory, with images/ and annotations/")
    parser.add_argument("output", type=Path, help="the CSV file to write")
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    arguments = parser.parse_args()
    table = score_split(arguments.data, arguments.split)
    table.to_csv(arguments.output)
    print(table.to_string())
