"""Fixtures that run each kind of job once, and open reports in Chromium."""

import shutil
from functools import cache

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.segment.synthetic import generate_fluorescence_field, generate_ihc_section
from tests.helpers import QUICK_OPTIONS, save_channels, save_image, save_ucsb_like_dataset

CHROMIUM = shutil.which("chromium")
OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
STEM_WITH_SPECIAL_CHARACTERS = "a#1 %20 <i>&'é"


@pytest.fixture(scope="session")
def get_result(study, tmp_path_factory):
    """A function that returns the result of a kind of job, and runs the job on first use."""
    root = tmp_path_factory.mktemp("reports")
    images = study / "images"
    one_image = images / "benign" / "00.png"
    masks = study / "masks"
    bayes_options = {**QUICK_OPTIONS, "classifiers": "NaiveBayes"}

    def run_ihc(output):
        for seed in range(6):
            directory = root / "ki67" / ("control", "treated")[seed % 2] / f"mouse{seed}"
            pixels = generate_ihc_section(seed, shape=(160, 192))[0]
            save_image(directory / f"{STEM_WITH_SPECIAL_CHARACTERS}.png", pixels)
        return pfm.run(root / "ki67", output, recipe="ihc", pixel_size=0.25)

    def run_slide(output):
        tissue = generate_ihc_section(1, shape=(500, 400))[0]
        pixels = np.pad(tissue, ((0, 0), (600, 0), (0, 0)), constant_values=245)
        tifffile.imwrite(root / "a.tif", pixels)
        return pfm.slide(root / "a.tif", output, recipe="ihc", field_size=256, pixel_size=0.25)

    def run_macro(output):
        code = 'run("8-bit"); setAutoThreshold("Otsu"); run("Analyze Particles...", "display add");'
        (root / "lab.ijm").write_text(code)
        return pfm.macro(root / "lab.ijm", one_image, output)

    def run_fluorescence(output):
        pixels = generate_fluorescence_field(1, shape=(160, 192))[0]
        path = save_channels(root / "cells.tif", pixels)
        return pfm.run(path, output, recipe="fluorescence", channel=1)

    jobs = {
        "train": lambda output: pfm.train(
            images, output, labels=study / "labels.csv", **QUICK_OPTIONS
        ),
        "predict": lambda output: pfm.predict(run_job("train").folder, images / "benign", output),
        "evaluate": lambda output: pfm.evaluate(run_job("train").features, output, **bayes_options),
        "compare": lambda output: pfm.compare(images, output, vary="clahe.fast", **bayes_options),
        "pearson": lambda output: pfm.pearson(run_job("train").particles, output, columns="Area"),
        "score": lambda output: pfm.score(images / "benign", output, recipes="rats", truth=masks),
        "reproduce": lambda output: pfm.reproduce(save_ucsb_like_dataset(root / "ucsb"), output),
        "train-nuclei": lambda output: pfm.train_nuclei(
            one_image, output, annotations=masks, steps=50
        ),
        "ihc": run_ihc,
        "fluorescence": run_fluorescence,
        "slide": run_slide,
        "macro": run_macro,
    }

    @cache
    def run_job(kind):
        return jobs[kind](root / kind)

    return run_job


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


@pytest.fixture
def page(browser):
    """A browser page that fails the test on a script error or a network request."""
    errors = []

    def check_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            errors.append(request.url)

    browser_page = browser.new_page(viewport={"width": 1280, "height": 800})
    browser_page.set_default_timeout(15_000)
    browser_page.on("pageerror", lambda error: errors.append(error))
    browser_page.on("request", check_request)
    yield browser_page
    browser_page.close()
    assert not errors
