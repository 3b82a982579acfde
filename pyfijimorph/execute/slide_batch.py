"""Applying a recipe to whole slides, tile by tile."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from pyfijimorph.core.arrays import compute_zoomed_size, list_tiles
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.execute.cache import Cache, JsonFormat, ResultFormat
from pyfijimorph.execute.executor import Executor, Operation, create_batch_error
from pyfijimorph.execute.results import TileResult
from pyfijimorph.execute.scale_estimation import (
    SCALE_SAMPLE_SIZE,
    estimate_scale_settings,
    probe_tile_scale,
)
from pyfijimorph.execute.slide_regions import (
    SlideRegions,
    SlideRegionTask,
    iter_tile_regions,
    load_slide_regions,
)
from pyfijimorph.execute.tasks import (
    DepthConversion,
    ImageHeader,
    ImageSource,
    TileRegions,
    TileTask,
)
from pyfijimorph.execute.tile_processing import SlideStatistics, process_tile, read_slide_header
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.study.channels import resolve_channel_orders
from pyfijimorph.study.scale import compute_working_scale, resolve_pixel_sizes
from pyfijimorph.study.study import Study

_PROBE_SCALE = Operation(
    probe_tile_scale, "Scale", JsonFormat[Any](), aborts_on_modified_input=True
)
_PROCESS_TILE = Operation(
    process_tile, "Fields", ResultFormat(TileResult), aborts_on_modified_input=True
)


class Tile(NamedTuple):
    """A measured tile. Its result stays in the cache, as those of a slide don't fit in memory.

    Attributes:
        slide_name: The name of the slide.
        number: One-based position among the measured tiles of the slide.
        task: The tile's geometry and steps.
        cache: The cache that holds the result.
        cache_key: The key of the result.
    """

    slide_name: str
    number: int
    task: TileTask
    cache: Cache
    cache_key: str

    def load_result(self) -> TileResult:
        """Read the tile's result from the cache."""
        result = self.cache.load(self.cache_key, _PROCESS_TILE.entry_format)
        assert result, "the entry was just stored, and the output directory is locked"
        return result


@dataclass
class SlideBatchResult:
    """The result of `SlideBatch.measure`.

    Attributes:
        tiles: The tiles that were measured, slide by slide.
        failures: The error message of each slide or tile that failed, sorted by name.
        estimated_settings: The recipe settings that substitute for a missing pixel size.
        zooms: The rescaling factor of each readable slide.
        failed_tile_counts: The number of failed tiles of each slide that has any.
        regions: The regions of each slide that has any.
        incomplete_regions: The slide and region name of each region near a failed tile.
    """

    tiles: list[Tile]
    failures: dict[str, str]
    estimated_settings: dict[str, float]
    zooms: dict[str, float]
    failed_tile_counts: dict[str, int]
    regions: dict[str, SlideRegions]
    incomplete_regions: set[tuple[str, str]]


class SlideBatch:
    """The slides of a study, and an executor that processes their tiles.

    Entering the context starts the workers and reads the slide headers.

    Args:
        study: The slides and the recipe.
        cache_directory: Where results are stored.
        tile_shape: Height and width of a tile after rescaling, without the overlap.

    Attributes:
        headers: The header of each readable slide, in the order of `study.images`.
        pixel_size: Side of a pixel of the first slide in µm after rescaling, or None if unknown.
    """

    def __init__(self, study: Study, cache_directory: Path, tile_shape: tuple[int, int]) -> None:
        self.headers: dict[str, ImageHeader] = {}
        self._study = study
        self._tile_shape = tile_shape
        self._executor = Executor(study, cache_directory)
        self._statistics: dict[str, SlideStatistics] = {}
        self._read_failures: dict[str, str] = {}
        self._regions: dict[str, SlideRegions] = {}

    def __enter__(self) -> Self:
        try:
            # The tile count depends on the headers, so it can't limit the number of workers.
            self._executor.open_pool(max_workers=sys.maxsize)
            self._read_headers()
            self._scales = self._compute_scales()
            self._channel_orders = resolve_channel_orders(
                {name: header.channel_names for name, header in self.headers.items()},
                self._study.recipe.input.channel_names,
            )
        except BaseException:
            self._executor.close()
            raise
        _, self.pixel_size = next(iter(self._scales.values()))
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.close()

    def measure(self, *, detects_cores: bool = False) -> SlideBatchResult:
        """Estimate the scale if necessary, and apply the recipe to every uncached tile.

        Args:
            detects_cores: Whether to measure only the cores of a tissue microarray.

        Raises:
            InputError: If every tile fails, or an input file is modified during the run.
        """
        self._load_regions(detects_cores)
        recipe = self._study.recipe
        estimated_settings = estimate_scale_settings(recipe, self.pixel_size, self._probe_scale)
        tasks, slide_names = self._create_tasks(recipe.with_settings(estimated_settings))
        executor = self._executor
        failures = dict(self._read_failures)
        measured = {name for name, _ in executor.load_or_run(_PROCESS_TILE, tasks, failures)}
        if not measured:
            raise create_batch_error(failures)

        tiles = []
        tile_counts = Counter[str]()
        for name, task in tasks.items():
            if name in measured:
                slide_name = slide_names[name]
                tile_counts[slide_name] += 1
                key = executor.compute_key(_PROCESS_TILE, task)
                tiles.append(Tile(slide_name, tile_counts[slide_name], task, executor.cache, key))
        zooms = {name: zoom for name, (zoom, _) in self._scales.items()}
        failed_counts = Counter(slide_names[name] for name in tasks if name not in measured)
        failures = dict(sorted(failures.items()))
        incomplete_regions = {
            (slide_names[name], region_name)
            for name, task in tasks.items()
            if task.regions and name not in measured
            for region_name, _ in task.regions.named
        }
        return SlideBatchResult(
            tiles,
            failures,
            estimated_settings,
            zooms,
            failed_counts,
            self._regions,
            incomplete_regions,
        )

    def _load_regions(self, detects_cores: bool) -> None:
        """Read or detect the regions of each slide, and drop the slides for which that fails."""
        study = self._study
        tasks = {
            name: SlideRegionTask(
                ImageSource.from_study(study, name, self._channel_orders.get(name, ())),
                header,
                study.recipe.input.range or self._statistics[name].limits,
                companions,
                detects_cores,
            )
            for name, header in self.headers.items()
            if (companions := study.get_companions(name)) or detects_cores
        }
        if not tasks:
            return
        failures = self._read_failures
        results = dict(self._executor.run_tasks(load_slide_regions, tasks, "Regions", failures))
        self._regions = {name: results[name] for name in tasks if name in results}
        self.headers = {name: self.headers[name] for name in self.headers if name not in failures}
        if not self.headers:
            raise create_batch_error(failures)

    def _read_headers(self) -> None:
        sources = {name: ImageSource.from_study(self._study, name) for name in self._study.images}
        results = dict(
            self._executor.run_tasks(read_slide_header, sources, "Reading", self._read_failures)
        )
        if not results:
            raise create_batch_error(self._read_failures)
        for name in sources:
            if name in results:
                self.headers[name], self._statistics[name] = results[name]

    def _compute_scales(self) -> dict[str, tuple[float, float | None]]:
        """Return `(zoom, pixel_size)` for each slide."""
        recipe = self._study.recipe
        spacings = {name: header.spacing for name, header in self.headers.items()}
        pixel_sizes = resolve_pixel_sizes(spacings, recipe.input)
        return {name: compute_working_scale(name, pixel_sizes[name], recipe) for name in spacings}

    def _create_tasks(self, recipe: Recipe) -> tuple[dict[str, TileTask], dict[str, str]]:
        """Return the task and the slide name of each tile, both by tile name."""
        steps = recipe.bind_steps()
        tasks = {}
        slide_names = {}
        for slide_name, header in self.headers.items():
            channel_order = self._channel_orders.get(slide_name, ())
            source = ImageSource.from_study(self._study, slide_name, channel_order)
            depth = DepthConversion.from_study(self._study, header)
            limits, stain_estimate = self._statistics[slide_name]
            depth = depth._replace(limits=depth.limits or limits)
            zoom, pixel_size = self._scales[slide_name]
            size = compute_zoomed_size(header.size, zoom)
            cores = list(list_tiles(size, self._tile_shape))
            tile_regions: Iterable[TileRegions | None] = [None] * len(cores)
            if slide_name in self._regions:
                region_set = self._regions[slide_name].regions
                tile_regions = iter_tile_regions(region_set, header.size, size, cores)
            for core, regions in zip(cores, tile_regions, strict=True):
                name = f"{slide_name} at {core[1].start}, {core[0].start}"
                tasks[name] = TileTask(
                    source, depth, zoom, pixel_size, steps, size, core, stain_estimate, regions
                )
                slide_names[name] = slide_name
        return tasks, slide_names

    def _probe_scale(self) -> list[Any]:
        """Probe tiles in a fixed pseudo-random order, until enough of them contain tissue."""
        tasks, _ = self._create_tasks(self._study.recipe)
        names = sorted(tasks, key=lambda name: compute_hash(tasks[name].core))
        probes: list[Any] = []
        for start in range(0, len(names), SCALE_SAMPLE_SIZE):
            sample = {name: tasks[name] for name in names[start : start + SCALE_SAMPLE_SIZE]}
            results = self._executor.load_or_run(_PROBE_SCALE, sample, failures={})
            probes += [probe for _, probe in results if probe]
            if len(probes) >= SCALE_SAMPLE_SIZE:
                break
        return probes
