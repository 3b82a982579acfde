"""How quickly a large report opens and pans in Chromium, and what making one adds to a run.

python benchmarks/report.py IMAGES LABELS
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import Page, Playwright, sync_playwright

import pyfijimorph as pfm
from pyfijimorph.core.overlays import OverlayStyle, Thumbnail, render_thumbnail
from pyfijimorph.core.resources import count_usable_cores
from pyfijimorph.execute.field_conversion import export_viewer_files
from pyfijimorph.jobs import outputs
from pyfijimorph.report import results_page
from pyfijimorph.store.run_record import RunRecord

PAN = """async () => {
    const frame = () => new Promise(requestAnimationFrame), start = await frame();
    for (let step = 0; step < 120; step++) { viewport.panBy(step < 60 ? 3 : -3, 1); await frame(); }
    return 120000 / (await frame() - start);
}"""


def measure_report_overhead(images: Path, labels: Path, out: Path) -> pfm.Result:
    """Print the report's fraction of a run. The workers' part is extrapolated from one image."""
    durations = []

    def add_timer(function):
        def wrapper(*args, **kwargs):
            start = time.perf_counter()
            result = function(*args, **kwargs)
            durations.append(time.perf_counter() - start)
            return result

        return wrapper

    results_page.render_results_page = add_timer(results_page.render_results_page)
    outputs.write_overlays = add_timer(outputs.write_overlays)
    start = time.perf_counter()
    result = pfm.run(images, out, labels=labels, fiji=False)
    total_seconds = time.perf_counter() - start
    first = result.features["image"][0]
    field = pfm.Field(pfm.read_image(images / first))
    field.labels = pfm.read_image((out / "labels" / first).with_suffix(".tif")).pixels
    field.measured_labels()
    add_timer(
        lambda: (
            export_viewer_files(field, field.image),
            render_thumbnail(field.image, field.labels, None, OverlayStyle()),
        )
    )()
    durations[-1] *= len(result.features) / count_usable_cores()
    print(
        f"A run of {total_seconds:.1f} s spends {sum(durations):.1f} s on its report: "
        f"{sum(durations) / total_seconds:.1%}"
    )
    return result


def write_large_report(result: pfm.Result, images: Path, path: Path) -> Path:
    """Write a report of 2,000 images by repeating the run's rows and one thumbnail."""
    first = result.features["image"][0]
    labels = pfm.read_image((result.folder / "labels" / first).with_suffix(".tif")).pixels
    picture = Thumbnail(
        render_thumbnail(pfm.read_image(images / first).pixels, labels, None, OverlayStyle()),
        {},
        "",
        "",
    )
    tables = {name: result.table(name) for name in result.tables if name != "particles"}
    tables["images"] = tables["images"].fillna({"check": ""})
    rows = np.arange(2000) % len(result.features)
    names = [f"{n}.tif" for n in range(2000)]
    for name in ("predictions", "metrics"):
        tables[name] = tables[name].query(
            "classifier == 'RotationForest' and validation == 'grouped'"
        )
    for name in ("features", "images", "predictions"):
        tables[name] = tables[name].iloc[rows].assign(image=names).reset_index(drop=True)
    files = results_page.render_results_page(
        tables, RunRecord.read(result.folder), dict.fromkeys(names, picture)
    )
    path.write_text(files["report.html"], "utf-8")
    return path


def write_dense_report(images: Path, out: Path) -> Path:
    y, x = np.indices((3408, 3408))
    mask = (np.hypot(y % 24 - 12, x % 24 - 12) < 9) * np.uint8(255)
    with Image.open(min(images.iterdir())) as tissue:
        rgb = np.tile(np.array(tissue.convert("RGB")), (20, 20, 1))[:3408, :3408]
    result = pfm.run([rgb], out, masks=[mask], recipe="ihc", fiji=False)
    assert result.features["Count"][0] > 20_000
    return result.report


def open_new_browser(playwright: Playwright) -> Page:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    return chromium.new_page(viewport={"width": 1440, "height": 900})


if __name__ == "__main__":
    images, labels = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        run = measure_report_overhead(images, labels, Path(scratch, "run"))
        large = write_large_report(run, images, Path(scratch, "large.html"))
        dense = write_dense_report(images, Path(scratch, "dense"))
        with sync_playwright() as playwright:
            for _ in range(5):  # each in a new browser, since one timing is noisy
                page = open_new_browser(playwright)
                start = time.perf_counter()
                page.goto(large.as_uri())
                page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                seconds = time.perf_counter() - start
                megabytes = large.stat().st_size / 1e6
                print(f"2,000 images ({megabytes:.0f} MB) respond after {seconds:.1f} s")
                page.context.browser.close()
            page = open_new_browser(playwright)
            page.goto(dense.as_uri())
            page.click("a.card")
            page.wait_for_selector('#viewer[aria-busy="false"]')
            for zoom in ("whole", "enlarged"):
                print(f"20,000 nuclei, {zoom}, pan at {page.evaluate(PAN):.0f} frames a second")
                page.evaluate("viewport.zoomBy(6)")
