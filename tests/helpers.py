"""What several test modules need, other than fixtures."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from pyfijimorph.segment.synthetic import generate_tissue_field

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
FIJI_HOME = os.environ.get("FIJI_HOME")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared (public data) is absent")
needs_fiji = pytest.mark.skipif(not FIJI_HOME, reason="FIJI_HOME is not set")
needs_pytorch = pytest.mark.pytorch

# Quick settings, for tests of what surrounds the segmenter and the classifiers.
QUICK_OPTIONS = {"recipe": "rats", "classifiers": ["NaiveBayes", "JRip"], "folds": 3}


def read_pixels(path):
    return np.array(Image.open(path))


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def save_channels(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, pixels.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    return path


def generate_discs(seed=0, low=20, high=200, dtype=np.uint8):
    """Three discs on a faint pattern, by whole numbers alone; and their mask."""
    y, x = np.indices((96, 128))
    mask = np.zeros(y.shape, bool)
    for n, (row, column) in enumerate(((25, 25), (30, 90), (70, 60))):
        mask |= (y - row) ** 2 + (x - column) ** 2 < (9 + (seed + n) % 5) ** 2
    pattern = (7 * x + 13 * y + x * y + seed) % 5 * (high - low) // 100
    return (np.where(mask, high, low) + pattern).astype(dtype), mask


def save_12_bit_study(folder):
    """Eight 12-bit images in two classes, as PGM files, whose bytes no library can change."""
    for seed in range(8):
        pixels = generate_discs(seed, 200, 1500 + 1200 * (seed % 2) + 40 * seed, ">u2")[0]
        path = folder / ("dim", "bright")[seed % 2] / f"{seed}.pgm"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"P5 128 96 65535\n" + pixels.tobytes())
    return folder


def save_ucsb_like_dataset(folder):
    for seed in range(12):
        name = f"ytma{seed // 4}_1_{('benign', 'malignant')[seed % 2]}{seed // 2 % 2 + 1}"
        rgb, labels = generate_tissue_field(seed, shape=(130, 140))
        save_image(folder / f"{name}_ccd.tif", rgb)
        save_image(folder / f"{name}.TIF", labels > 0)
    return folder


def build_command_line(*arguments):
    return [sys.executable, "-m", "pyfijimorph", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(build_command_line(*arguments), capture_output=True, text=True, **options)


def run_python(code, **options):
    """Run code in a new interpreter, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
