"""Fine-tune the network on three images of an unseen stain, and score it on the rest.

python benchmarks/fine_tuning.py DATA

No such stain is public with outlines, so TNBC's held-out patients get another one: red becomes
green, green blue, and blue red.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import time_call
from skimage import io, measure

import pyfijimorph as pfm

if __name__ == "__main__":
    images, truth = {}, {}
    for patient in ("03", "07", "11"):
        for file in sorted(Path(sys.argv[1], "tnbc", f"Slide_{patient}").glob("*.png")):
            images[file.stem] = np.roll(io.imread(file)[..., :3], 1, axis=2)
            mask = io.imread(file.parents[1] / f"GT_{patient}" / file.name)
            truth[file.stem] = measure.label(mask > 0, connectivity=1).astype(np.uint16)
    training_names = list(images)[:3]
    test_names = list(images)[3:]
    with tempfile.TemporaryDirectory() as scratch:

        def select_items(items: dict, names: list[str]) -> dict:
            return {name: items[name] for name in names}

        options = {"annotations": select_items(truth, training_names), "coverage": "full"}
        timing = time_call(
            lambda: pfm.train_nuclei(
                select_items(images, training_names), Path(scratch, "tuned"), **options
            )
        )
        for network in (None, Path(scratch, "tuned", "network.npz")):
            options = {
                "truth": select_items(truth, test_names),
                "recipes": "nuclei",
                "network": network,
            }
            summary = pfm.score(
                select_items(images, test_names), Path(scratch, "scores"), **options
            ).summary
            stage = "after" if network else "before"
            print(f"AJI {stage}, on {len(test_names)}: {summary['aji'][0]:.3f}")
    print(f"Fine-tuning took {timing.seconds:.0f} s")
