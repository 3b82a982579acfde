"""Print the fraction of BCData's tumour cells that have a segmented nucleus nearby. Requires h5py.

python training/score_detection.py BCDATA validation
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree
from skimage import io

from pyfijimorph.recipes.models import load_model

MAX_DISTANCE = 12.5  # px, from an annotated point to a nucleus's centroid
CELL_CLASSES = ("positive", "negative")


def compute_centroids(labels: np.ndarray) -> np.ndarray:
    """Return the (N, 2) x and y of each label's centroid."""
    rows, columns = np.nonzero(labels)
    values = labels[rows, columns]
    areas = np.bincount(values)
    sums = np.column_stack([np.bincount(values, axis) for axis in (columns, rows)])
    return sums[areas > 0] / areas[areas > 0, None]


def score_detection(directory: Path, split: str, network_path: Path | None) -> None:
    """Segment every image of `split` at a zoom of 1, and print the recall of each class."""
    network = load_model("network", network_path)
    distances = {name: [] for name in CELL_CLASSES}
    object_count = 0
    for path in sorted(directory.glob(f"images/{split}/*.png")):
        centroids = KDTree(compute_centroids(network.segment_nuclei(io.imread(path)[..., :3])))
        object_count += centroids.n
        for name in CELL_CLASSES:
            with h5py.File(directory / "annotations" / split / name / f"{path.stem}.h5") as file:
                distances[name].extend(centroids.query(np.reshape(file["coordinates"], (-1, 2)))[0])
    distances["all"] = np.concatenate(list(distances.values()))
    for name, values in distances.items():
        print(f"{name}: {np.mean(np.less_equal(values, MAX_DISTANCE)):.3f} of {len(values)} cells")
    print(f"{object_count} objects")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with images/ and annotations/")
    parser.add_argument("split", choices=["validation", "test"])
    parser.add_argument("--network", type=Path, help="by default, the bundled network")
    arguments = parser.parse_args()
    score_detection(arguments.data, arguments.split, arguments.network)
