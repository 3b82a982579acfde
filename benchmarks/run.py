"""Time every step, recipe and command at three sizes, with peak memory, and write the tables."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import benchmark_jobs, benchmark_scaling
from steps import benchmark_steps

from pyfijimorph import read_image
from pyfijimorph.segment.synthetic import generate_tissue_field

SIZES = {"256×256": (256, 256), "896×768": (768, 896), "4096×4096": (4096, 4096)}
PARTS = ("steps", "jobs", "scaling")


def crop_fields(image: Path | None) -> dict[str, np.ndarray]:
    """Crop a field of each size from the centre of `image`, with symmetric padding."""
    rgb = read_image(image).pixels if image else generate_tissue_field(1, shape=(768, 896))[0]
    padded = np.pad(rgb, ((2048, 2048), (2048, 2048), (0, 0)), "symmetric")
    y, x = padded.shape[0] // 2, padded.shape[1] // 2
    return {
        name: padded[y - h // 2 : y + h // 2, x - w // 2 : x + w // 2].copy()
        for name, (h, w) in SIZES.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a directory for the tables")
    parser.add_argument("--image", type=Path, help="an H&E image; by default a generated one")
    parser.add_argument("--pixel-model", help="by default the bundled one")
    parser.add_argument("--fiji", help="a Fiji to time beside the embedded engine")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    fields = crop_fields(arguments.image)
    with tempfile.TemporaryDirectory() as scratch:
        parts = {
            "steps": benchmark_steps(fields, arguments.pixel_model, arguments.fiji),
            "jobs": benchmark_jobs(fields, Path(scratch)),
            "scaling": benchmark_scaling(fields["896×768"], Path(scratch)),
        }
        for name in arguments.only:
            table = pd.DataFrame(parts[name]).drop(columns="out", errors="ignore")
            table.to_csv(arguments.output / f"{name}.csv", index=False)
            print(table.to_string(index=False, na_rep=""), end="\n\n", flush=True)
