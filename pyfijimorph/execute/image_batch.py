"""Applying recipes to all images of a study."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from pyfijimorph.core.dependencies import collect_dependencies
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.execute.acquisition import add_acquisition_notices
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.cache import JsonFormat, ResultFormat
from pyfijimorph.execute.executor import Executor, Operation, create_batch_error
from pyfijimorph.execute.image_processing import process_image, read_image_header
from pyfijimorph.execute.results import ImageResult
from pyfijimorph.execute.scale_estimation import (
    SCALE_SAMPLE_SIZE,
    estimate_scale_settings,
    probe_image_scale,
)
from pyfijimorph.execute.tasks import DepthConversion, ImageHeader, ImageSource, ImageTask
from pyfijimorph.recipes.registry import Stage
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.study.channels import resolve_channel_orders
from pyfijimorph.study.scale import compute_working_scale, resolve_pixel_sizes
from pyfijimorph.study.study import WORKBOOK_EXPORT, Study

_READ_HEADER = Operation(read_image_header, "Reading", JsonFormat(ImageHeader.from_json))
_PROBE_SCALE = Operation(probe_image_scale, "Finding the scale", JsonFormat[Any]())
_PROCESS_IMAGE = Operation(process_image, "Measuring", ResultFormat(ImageResult))
# An entry that holds the key of a result, under the key of that result's segmentation.
_KEY_FORMAT = JsonFormat[str]()


class ImageBatch:
    """The images of a study, and an executor that processes them.

    Entering the context starts the workers and reads the image headers.

    Args:
        study: The images and their annotations.
        cache_directory: Where results are cached. None disables caching.
        other_recipes: The recipes that will be applied in addition to `study.recipe`.

    Attributes:
        headers: The header of each readable image, in the order of `study.images`.
        pixel_sizes: The pixel size of each readable image in µm, or None if unknown.
        read_failures: The error message of each unreadable or rejected image.
        run_tasks: Runs tasks in this batch's workers, uncached; see `Pool.run_tasks`.
    """

    def __init__(
        self,
        study: Study,
        cache_directory: Path | None = None,
        other_recipes: Iterable[Recipe] = (),
    ) -> None:
        # Fiji occupies gigabytes of memory, and user code may keep state between jobs.
        runs_user_code = any(recipe.runs_user_code for recipe in (study.recipe, *other_recipes))
        reuse_workers = not study.fiji and not runs_user_code
        self._executor = Executor(study, cache_directory, reuse_workers=reuse_workers)
        self.study = study
        self.run_tasks = self._executor.run_tasks
        self.read_failures: dict[str, str] = {}

    def __enter__(self) -> Self:
        try:
            self._executor.open_pool(len(self.study.images))
            self.headers = self._read_headers()
            spacings = {name: header.spacing for name, header in self.headers.items()}
            self.pixel_sizes = resolve_pixel_sizes(spacings, self.study.recipe.input)
            self._channel_orders = resolve_channel_orders(
                {name: header.channel_names for name, header in self.headers.items()},
                self.study.recipe.input.channel_names,
            )
        except BaseException:
            self._executor.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()

    def reject_image(self, name: str, reason: str) -> None:
        """Remove the image `name` from the batch, and record `reason` as its failure.

        Raises:
            InputError: If no image remains.
        """
        del self.headers[name]
        self.read_failures[name] = reason
        if not self.headers:
            raise create_batch_error(self.read_failures)

    def create_tasks(self, recipe: Recipe) -> dict[str, ImageTask]:
        """Return a task that applies `recipe` for each readable image, by name."""
        study = self.study
        steps = recipe.bind_steps()
        tasks = {}
        for name, header in self.headers.items():
            zoom, pixel_size = compute_working_scale(name, self.pixel_sizes[name], recipe)
            tasks[name] = ImageTask(
                source=ImageSource.from_study(study, name, self._channel_orders.get(name, ())),
                depth=DepthConversion.from_study(study, header),
                zoom=zoom,
                pixel_size=pixel_size,
                steps=steps,
                header=header,
                companions=study.get_companions(name),
                export=tuple(kind for kind in study.export if kind != WORKBOOK_EXPORT),
                sample_metadata=study.sample_metadata.get(name, {}),
            )
        return tasks

    def estimate_settings(self, recipe: Recipe) -> dict[str, float]:
        """Return the settings of `recipe` that substitute for a missing pixel size."""
        pixel_size = next(iter(self.pixel_sizes.values()))
        return estimate_scale_settings(recipe, pixel_size, partial(self._probe_scale, recipe))

    def measure(self, recipe: Recipe, names: Collection[str] = ()) -> BatchResult:
        """Apply `recipe` to the images, reusing cached results and segmentations.

        Args:
            recipe: The steps to apply.
            names: The images to measure. By default, all readable images.

        Returns:
            The results, and the error messages of the images that failed.

        Raises:
            PyfijimorphError: If `recipe` would fail on every image.
        """
        estimated_settings = self.estimate_settings(recipe)
        recipe = recipe.with_settings(estimated_settings)
        tasks = {
            name: task
            for name, task in self.create_tasks(recipe).items()
            if not names or name in names
        }

        executor = self._executor
        results = {
            name: result.drop_viewer_files()
            for name, result in executor.load_cached(_PROCESS_IMAGE, tasks)
        }
        pending = {
            name: replace(task, previous_result=self._load_previous_result(task))
            for name, task in tasks.items()
            if name not in results
        }
        if pending:
            self.study.check_recipe(recipe)
        failures = dict(self.read_failures)
        keys = {name: executor.compute_key(_PROCESS_IMAGE, task) for name, task in tasks.items()}
        for name, result in executor.run_and_cache(_PROCESS_IMAGE, pending, failures):
            results[name] = result.drop_viewer_files()
            segmentation_key = self._compute_segmentation_key(tasks[name])
            executor.cache.save(segmentation_key, _KEY_FORMAT, keys[name])
        results = {name: results[name] for name in tasks if name in results}
        add_acquisition_notices(results)
        return BatchResult(
            results=results,
            failures=dict(sorted(failures.items())),
            tasks=tasks,
            estimated_settings=estimated_settings,
            matches_channel_names=recipe.input.channel_names != (),
            load_result=lambda name: executor.cache.load(keys[name], _PROCESS_IMAGE.entry_format),
        )

    def _read_headers(self) -> dict[str, ImageHeader]:
        sources = {name: ImageSource.from_study(self.study, name) for name in self.study.images}
        headers = dict(self._executor.load_or_run(_READ_HEADER, sources, self.read_failures))
        if not headers:
            raise create_batch_error(self.read_failures)
        return {name: headers[name] for name in sources if name in headers}

    def _probe_scale(self, recipe: Recipe) -> list[Any]:
        """Probe a sample of images, chosen by file hash so that file names have no effect."""
        tasks = self.create_tasks(recipe)
        names = sorted(tasks, key=lambda name: self.study.get_file_hash(tasks[name].source.path))
        sample = {
            name: replace(tasks[name].truncate_after(Stage.SEGMENT), companions={}, export=())
            for name in names[:SCALE_SAMPLE_SIZE]
        }
        probes = dict(self._executor.load_cached(_PROBE_SCALE, sample))
        if pending := {name: task for name, task in sample.items() if name not in probes}:
            self.study.check_recipe(recipe)
            probes.update(self._executor.run_and_cache(_PROBE_SCALE, pending, failures={}))
        return [probes[name] for name in sample if probes.get(name) is not None]

    def _compute_segmentation_key(self, task: ImageTask) -> str:
        """Return a key that is equal for tasks that differ only after segmentation."""
        segmentation_task = replace(task.truncate_after(Stage.SEGMENT), export=())
        return compute_hash(
            {"segmentation": self._executor.compute_key(_PROCESS_IMAGE, segmentation_task)}
        )

    def _load_previous_result(self, task: ImageTask) -> ImageResult | None:
        """Return a cached result with the segmentation of `task`, which is the slow stage."""
        cache = self._executor.cache
        key = cache.load(self._compute_segmentation_key(task), _KEY_FORMAT)
        with collect_dependencies() as dependencies:
            result = self._executor.load_result(_PROCESS_IMAGE, key) if key else None
        # A reused segmenter doesn't run, so the files that it read would not be traced again.
        return result.drop_viewer_files() if result and not dependencies else None
