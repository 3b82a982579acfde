"""Whole jobs: from a cold process through the command line, and warm through the API."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from harness import time_call, time_command

import pyfijimorph as pfm
from pyfijimorph.segment.synthetic import generate_tissue_field

_output_counter = itertools.count()


def time_both_interfaces(
    scratch: Path, label: str, name: str, *inputs: object, suffix: str = "", **options: object
) -> dict:
    """Time a job in the CLI and the API, each with a new output so that nothing is cached."""
    cli_output, api_output = (scratch / f"out{next(_output_counter)}{suffix}" for _ in range(2))
    flags = [
        part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", value)
    ]
    cold = time_command(name.replace("_", "-"), *inputs, "-o", cli_output, *flags)
    engine = {} if name in ("evaluate", "pearson") else {"fiji": False}
    warm = time_call(lambda: getattr(pfm, name)(*inputs, api_output, **options, **engine))
    return {
        "job": label,
        "cli_s": cold.seconds,
        "api_s": warm.seconds,
        "largest_mb": cold.largest_mb,
        "out": cli_output,
    }


def benchmark_jobs(fields: dict[str, np.ndarray], scratch: Path) -> Iterator[dict]:
    pfm.run(
        _write_tiff(scratch / "warm-up.tif", fields["256×256"]), scratch / "warm-up", fiji=False
    )
    yield {"job": "--help", "cli_s": time_command("--help").seconds}
    for size, rgb in fields.items():
        image = _write_tiff(scratch / f"{size}.tif", rgb)
        (scratch / "mass.csv").write_text(f"image,x,y,radius\n{image.name},128,128,40", "utf-8")
        for recipe in pfm.Recipe.names():
            positions = {"labels": scratch / "mass.csv"} if recipe in ("mammogram", "mass") else {}
            positions |= {"channel": "red"} if recipe == "fluorescence" else {}
            yield time_both_interfaces(
                scratch, f"run {recipe}, one {size}", "run", image, recipe=recipe, **positions
            )

    images, masks = scratch / "images", scratch / "masks"
    for seed in range(20):
        rgb, labels = generate_tissue_field(seed, atypia=seed % 2, shape=(256, 256))
        _write_tiff(images / ("benign", "malignant")[seed % 2] / f"{seed}.tif", rgb)
        _write_tiff(masks / f"{seed}.tif", labels)
    yield (trained := time_both_interfaces(scratch, "train, 20 of 256×256", "train", images))
    yield time_both_interfaces(scratch, "predict, the same", "predict", trained["out"], images)
    yield time_both_interfaces(
        scratch, "evaluate, their table", "evaluate", trained["out"] / "features.csv"
    )
    yield time_both_interfaces(
        scratch, "pearson, their table", "pearson", trained["out"] / "features.csv"
    )
    yield time_both_interfaces(scratch, "compare, the same", "compare", images, vary="clahe.fast")
    yield time_both_interfaces(
        scratch, "score, their labels", "score", trained["out"] / "labels", truth=masks
    )
    yield time_both_interfaces(
        scratch,
        "train-pixels, the same",
        "train_pixels",
        images,
        suffix=".model",
        annotations=masks,
    )
    yield time_both_interfaces(
        scratch, "preview, one 896×768", "preview", scratch / "896×768.tif", suffix=".png"
    )


def benchmark_scaling(rgb: np.ndarray, scratch: Path) -> Iterator[dict]:
    """Time ten times the images, ten times the pixels, and a 30,000×30,000 slide."""
    for count, height_factor in ((4, 1), (40, 1), (4, 10)):
        directory = scratch / f"scaling-{count}-{height_factor}"
        for index in range(count):
            _write_tiff(
                directory / f"{index}.tif",
                np.tile(np.roll(rgb, index, axis=1), (height_factor, 1, 1)),
            )
        timing = time_command("run", directory, "-o", f"{directory}-out")
        yield {
            "job": f"run paper, {count} of 896×{768 * height_factor}",
            "cli_s": timing.seconds,
            "largest_mb": timing.largest_mb,
        }
    timing = time_command(
        "slide", _generate_slide(scratch / "slide.ome.tif", rgb), "-o", scratch / "slide-out"
    )
    objects = pfm.Result(scratch / "slide-out").slides["objects"].item()
    yield {
        "job": f"slide, 30,000×30,000 with {objects:,} nuclei",
        "cli_s": timing.seconds,
        "largest_mb": timing.largest_mb,
    }


def _write_tiff(path: Path, pixels: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels)
    return path


def _generate_slide(path: Path, rgb: np.ndarray, side: int = 30_000) -> Path:
    """Write a two-level slide with a disc of tissue that covers a tenth of its area."""
    tissue = rgb[:512, :512].copy()
    background = np.full((512, 512, 3), 245, np.uint8)
    count = -(-side // 512)
    filled = np.hypot(*np.indices((count, count)) - count / 2) < 0.18 * count
    encoded = [imagecodecs.zlib_encode(tile) for tile in (background, tissue)]
    coarse = np.array([background, tissue])[:, ::16, ::16][filled.astype(int)]
    options = {"tile": (512, 512), "compression": "zlib", "photometric": "rgb"}
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as file:
        scale = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
        tiles = (encoded[int(is_tissue)] for is_tissue in filled.ravel())
        file.write(
            tiles, shape=(side, side, 3), dtype="uint8", subifds=1, metadata=scale, **options
        )
        overview = coarse.swapaxes(1, 2).reshape(32 * count, 32 * count, 3)
        file.write(overview[: side // 16, : side // 16], subfiletype=1, **options)
    return path
