"""This checkout beside another, such as an earlier release, on the same inputs.

python benchmarks/releases.py OTHER_CHECKOUT IMAGES PIXEL_SIZE

IMAGES is a directory of H&E fields of at least 1000×1000 px. The checkouts alternate three
times, and each timing is the minimum of three.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from harness import time_command

import pyfijimorph as pfm

WARM_SCRIPT = """
import sys, time, pyfijimorph as pfm
image, out, recipe = sys.argv[1:]
for number in range(4):
    start = time.perf_counter()
    pfm.run(image, f"{out}/{number}", recipe=recipe, fiji=False)
    print(time.perf_counter() - start)
"""


def time_checkout(checkout: Path, inputs: Path, size: float) -> dict[str, float]:
    def time_cold(*arguments: object) -> float:
        with tempfile.TemporaryDirectory() as out:
            return time_command(*arguments, "-o", out, checkout=checkout).seconds

    timings = {}
    for recipe in ("paper", "nuclei"):
        job = "run", inputs / "one.tif", "--recipe", recipe
        timings[f"{recipe}, one image, cold"] = time_cold(*job)
        with tempfile.TemporaryDirectory() as out:
            line = [sys.executable, "-c", WARM_SCRIPT, inputs / "one.tif", out, recipe]
            seconds = subprocess.check_output(line, cwd=checkout).split()
        timings[f"{recipe}, one image, warm"] = min(map(float, seconds))
    job = "--recipe", "nuclei", "--pixel-size", size
    timings["nuclei, 36 fields"] = time_cold("run", inputs / "fields", *job)
    timings["nuclei, a slide of those"] = time_cold("slide", inputs / "slide.tif", *job)
    return timings


if __name__ == "__main__":
    other = Path(sys.argv[1]).resolve()
    images = Path(sys.argv[2])
    size = float(sys.argv[3])
    paths = sorted(images.iterdir())
    fields = np.array(
        [pfm.read_image(paths[n * len(paths) // 36]).pixels[:1000, :1000] for n in range(36)]
    )
    with tempfile.TemporaryDirectory() as scratch:
        (inputs := Path(scratch)).joinpath("fields").mkdir()
        for number, pixels in enumerate(fields):
            tifffile.imwrite(inputs / "fields" / f"{number}.tif", pixels)
        tifffile.imwrite(inputs / "one.tif", fields[0, :768, :896])
        whole = np.vstack([np.hstack(row) for row in np.split(fields, 6)])
        tifffile.imwrite(inputs / "slide.tif", whole, tile=(256, 256))
        rounds = [
            time_checkout(checkout, inputs, size)
            for checkout in [Path(__file__).parents[1], other] * 3
        ]
    this_seconds, other_seconds = (pd.DataFrame(rounds[first::2]).min() for first in (0, 1))
    speedup = other_seconds / this_seconds
    print("job,this_s,other_s,times_as_fast")
    for job in this_seconds.index:
        print(f'"{job}",{this_seconds[job]:.2f},{other_seconds[job]:.2f},{speedup[job]:.2f}')
