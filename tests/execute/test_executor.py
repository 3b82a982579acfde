"""Which tasks the executor sends to workers, and which it loads from the cache."""

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.execute.image_processing import process_image
from pyfijimorph.execute.pool import Pool
from pyfijimorph.execute.tile_processing import process_tile
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.execute.helpers import list_cached_results
from tests.helpers import QUICK_OPTIONS, save_image

SLIDE_OPTIONS = {"recipe": "rats", "field_size": 128}


def call_before_processing(monkeypatch, callback):
    """Call `callback(tasks)` whenever image or tile tasks are about to be sent to workers."""
    run_tasks = Pool.run_tasks

    def run_tasks_after_callback(pool, function, tasks, *arguments):
        if {process_image, process_tile} & set(getattr(function, "args", ())):
            callback(tasks)
        return run_tasks(pool, function, tasks, *arguments)

    monkeypatch.setattr(Pool, "run_tasks", run_tasks_after_callback)


@pytest.fixture
def submitted_tasks(monkeypatch):
    """The image and tile tasks that have been sent to workers, by name."""
    tasks = {}
    call_before_processing(monkeypatch, tasks.update)
    return tasks


@pytest.fixture
def slide_path(tmp_path):
    """A slide of four tiles, of which the right two are background."""
    tissue = generate_tissue_field(1, shape=(256, 128))[0]
    pixels = np.pad(tissue, ((0, 0), (0, 128), (0, 0)), constant_values=245)
    tifffile.imwrite(tmp_path / "slide.tif", pixels, tile=(128, 128), photometric="rgb")
    return tmp_path / "slide.tif"


@pytest.mark.slow
def test_rerun_processes_only_changed_images(images, tmp_path, submitted_tasks):
    output_directory = tmp_path / "out"
    report_time = pfm.run(images, output_directory, **QUICK_OPTIONS).report.stat().st_mtime_ns
    assert len(submitted_tasks) == 12

    submitted_tasks.clear()
    assert (
        pfm.run(images, output_directory, **QUICK_OPTIONS).report.stat().st_mtime_ns == report_time
    )
    result = pfm.run(images, output_directory, **QUICK_OPTIONS | {"classifiers": "SMO"})
    assert list(result.metrics["classifier"]) == ["SMO"]
    assert not submitted_tasks

    save_image(images / "benign" / "00.png", generate_tissue_field(99, shape=(160, 192))[0])
    pfm.run(images, output_directory, **QUICK_OPTIONS)
    assert list(submitted_tasks) == ["benign/00.png"]


@pytest.mark.slow
def test_rerun_reuses_segmentation_and_recovers_from_corrupt_cache(
    images, tmp_path, submitted_tasks
):
    output_directory = tmp_path / "out"
    pfm.run(images, output_directory, **QUICK_OPTIONS)
    submitted_tasks.clear()
    options = {"settings": {"analyze_particles.min_size": 200}, **QUICK_OPTIONS}
    features = pfm.run(images, output_directory, **options).features
    assert len(submitted_tasks) == 12
    assert all(task.previous_result for task in submitted_tasks.values())
    assert features.equals(pfm.run(images, tmp_path / "uncached", **options).features)

    for path in (output_directory / ".pyfijimorph" / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:50])
    (output_directory / "features.csv").unlink()
    assert features.equals(pfm.run(images, output_directory, **options).features)


@pytest.mark.slow
def test_image_modified_during_run_fails_and_is_not_cached(images, tmp_path, monkeypatch):
    expected = pfm.run(images, tmp_path / "expected", **QUICK_OPTIONS).features
    path = images / "benign" / "00.png"
    original_content = path.read_bytes()
    other_content = (images / "benign" / "02.png").read_bytes()
    with monkeypatch.context() as patch:
        call_before_processing(patch, lambda _: path.write_bytes(other_content))
        assert (
            "changed"
            in pfm.run(images, tmp_path / "out", **QUICK_OPTIONS).failures["benign/00.png"]
        )
    path.write_bytes(original_content)
    assert pfm.run(images, tmp_path / "out", **QUICK_OPTIONS).features.equals(expected)


def test_slide_rerun_processes_only_uncached_tiles(slide_path, tmp_path, submitted_tasks):
    output_directory = tmp_path / "out"
    expected = pfm.slide(slide_path, output_directory, **SLIDE_OPTIONS).fields
    assert len(submitted_tasks) == 4

    submitted_tasks.clear()
    list_cached_results(output_directory)[0].unlink()
    (output_directory / "fields.csv").unlink()
    assert pfm.slide(slide_path, output_directory, **SLIDE_OPTIONS).fields.equals(expected)
    assert len(submitted_tasks) == 1


def test_slide_modified_during_run_aborts_job(slide_path, tmp_path, monkeypatch):
    call_before_processing(monkeypatch, lambda _: slide_path.write_bytes(slide_path.read_bytes()))
    with pytest.raises(InputError, match=r"slide\.tif changed while the job ran"):
        pfm.slide(slide_path, tmp_path / "out", **SLIDE_OPTIONS)
    assert not list_cached_results(tmp_path / "out")
