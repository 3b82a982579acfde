"""The `Study`: all inputs of a job, discovered and validated before any work starts."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from pyfijimorph.bridge.fiji_installation import resolve_fiji
from pyfijimorph.bridge.formats.images import ChannelFiles
from pyfijimorph.core.depth import IntensityRange
from pyfijimorph.core.errors import (
    InputError,
    create_unknown_name_error,
    require_value,
)
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.io.images.series import SamplePlane
from pyfijimorph.io.outlines import EXPORT_SUFFIXES
from pyfijimorph.options.declaration import get_explicit_options
from pyfijimorph.options.groups import ReadOptions, WorkerOptions
from pyfijimorph.recipes.registry import Stage, StepContext
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.study.design import Design
from pyfijimorph.study.files import ArraySpool, FileHashCache, is_array_input
from pyfijimorph.study.image_files import ImageFiles, find_image_files
from pyfijimorph.study.pairing import pair_files
from pyfijimorph.study.samples import Sample, list_samples

logger = logging.getLogger(__name__)

# The options that name a companion file (a mask, ROIs or GeoJSON) for each image.
_COMPANION_ROLES = ("masks", "include", "exclude", "seeds", "corrected")
_OPTIONAL_ROLES = ("exclude", "corrected")  # an image may have no file for these
WORKBOOK_EXPORT = "xlsx"  # the only export of the tables; the others are per image


@dataclass(frozen=True)
class Study:
    """The inputs of a job.

    Attributes:
        recipe: The recipe, with all settings applied.
        options: The job's options.
        fiji: The directory or version of the Fiji to use, or None for the embedded engine.
        input_paths: The input files, directories and glob patterns. Empty for arrays.
        images: The image file of each sample, by sample name.
        sidecar_files: For each image file, the other files that contain its data.
        channel_files: For each image whose channels are separate files, those files.
        sample_planes: By sample name: the position in its file, where the file was inspected.
        companions: Annotation files, by role and then by sample name.
        export: The requested export formats.
        label_sheet: The file that the labels were read from, if any.
        sample_labels: By sample name: `class` and `group` where known, and any features that the
            sheet supplies.
        classes: The classes that the ARFF declares, whether or not any sample has them.
        design: The unit and pairing, in a job that compares classes.
        sample_metadata: By sample name: values that are passed to the steps.
        intensity_ranges: By dtype name: the range with which a stored classifier or run reduced
            its images to 8 bits on reading.
        file_hashes: The cache of content hashes.
        spool: The owner of the temporary files of in-memory images.
    """

    recipe: Recipe
    options: WorkerOptions
    fiji: str | None
    input_paths: list[Path]
    images: Mapping[str, Path]
    sidecar_files: Mapping[Path, list[Path]]
    channel_files: Mapping[Path, ChannelFiles] = field(default_factory=dict)
    sample_planes: Mapping[str, SamplePlane] = field(default_factory=dict)
    companions: Mapping[str, Mapping[str, Path]] = field(default_factory=dict)
    export: tuple[str, ...] = ()
    label_sheet: Path | None = None
    sample_labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    classes: tuple[str, ...] = ()
    design: Design | None = None
    sample_metadata: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    intensity_ranges: Mapping[str, IntensityRange] = field(default_factory=dict)
    file_hashes: FileHashCache = field(default_factory=FileHashCache)
    spool: ArraySpool = field(default_factory=ArraySpool)

    @classmethod
    def from_inputs(
        cls,
        images: Any,
        recipe: Recipe,
        options: WorkerOptions,
        *,
        annotations: Iterable[Any] = (),
        roles: Iterable[str] = _COMPANION_ROLES,
    ) -> Self:
        """Discover `images` and pair them with their companion files.

        Args:
            images: Files, directories, glob patterns or in-memory images.
            recipe: The recipe, with all settings applied.
            options: The job's options.
            annotations: Further annotation directories, which are not searched for images.
            roles: The options to read companion files from.

        Returns:
            A study with one sample for each image, series and time point, and no labels.

        Raises:
            InputError: An option is invalid, there are no images, or pairing fails.
        """
        _check_worker_options(options)
        sources = {
            role: source for role in roles if (source := getattr(options, role, None)) is not None
        }
        spool = ArraySpool()
        fiji = resolve_fiji(options.fiji)
        if is_array_input(images):
            input_paths = []
            files = ImageFiles(spool.write(images))
        else:
            input_paths = to_absolute_paths(images)
            annotation_paths = [
                source for source in (*sources.values(), *annotations) if not is_array_input(source)
            ]
            pattern = getattr(options, "pattern", None)
            files = find_image_files(input_paths, annotation_paths, pattern)
        samples = {name: Sample(path) for name, path in files.images.items()}
        if not isinstance(options, ReadOptions):  # a macro opens whole files
            if files.channel_files:
                raise InputError("This job can't join channels; leave out (?P<channel>...).")
        elif input_paths and not recipe.has_subimage_samples:
            series = [options.series] if isinstance(options.series, str | int) else options.series
            samples = list_samples(files.images, recipe.input, list(map(str, series)), fiji)
        logger.debug("Found %d samples in %d images", len(samples), len(files.images))
        study = cls(
            recipe=recipe,
            options=options,
            fiji=fiji,
            input_paths=input_paths,
            images={name: sample.path for name, sample in samples.items()},
            sidecar_files=files.sidecar_files,
            channel_files=files.channel_files,
            sample_planes={name: sample.plane for name, sample in samples.items() if sample.plane},
            export=validate_exports(
                getattr(options, "export", ()), [*EXPORT_SUFFIXES, WORKBOOK_EXPORT]
            ),
            sample_labels=pd.DataFrame(index=list(samples)),
            spool=spool,
        )
        companions = {role: study.pair_annotations(source) for role, source in sources.items()}
        return replace(study, companions=companions)

    @property
    def auxiliary_files(self) -> list[Path]:
        """The sidecar files, label sheet, companion files and the recipe's files."""
        sidecars = [
            file
            for path in dict.fromkeys(self.images.values())
            for file in self.sidecar_files.get(path, ())
        ]
        sheets = [self.label_sheet] if self.label_sheet else []
        companions = [path for paths in self.companions.values() for path in paths.values()]
        return [*sidecars, *sheets, *companions, *self.recipe.files]

    @property
    def files(self) -> list[Path]:
        """Every input file: the images, followed by `auxiliary_files`."""
        return [*dict.fromkeys(self.images.values()), *self.auxiliary_files]

    def pair_annotations(self, source: Any) -> dict[str, Path]:
        """Return each sample's annotation file from `source`, a path or in-memory masks.

        Raises:
            InputError: The annotations do not match the images.
        """
        if not is_array_input(source):
            return pair_files(self.images, source)
        files = self.spool.write(source, list(self.images))
        for name in files:
            if name not in self.images:
                raise create_unknown_name_error("image", name, self.images)
        return files

    def get_companions(self, name: str) -> dict[str, Path | None]:
        """Return the companion files of sample `name` by role; None if a required one is absent."""
        return {
            role: paths.get(name)
            for role, paths in self.companions.items()
            if name in paths or role not in _OPTIONAL_ROLES
        }

    def select_samples(self, names: Iterable[str]) -> Self:
        """Return a copy with only the samples in `names`, in their existing order."""
        selected = set(names)
        images = {name: path for name, path in self.images.items() if name in selected}
        return replace(self, images=images, sample_labels=self.sample_labels.loc[list(images)])

    def get_file_hash(self, path: Path) -> str:
        """Return the content hash of `path`, computed on first use."""
        return self.file_hashes.get_hash(path)

    def get_image_files(self, image: Path) -> list[Path]:
        """Return `image` followed by its sidecar files."""
        return [image, *self.sidecar_files.get(image, ())]

    def get_input_options(self) -> dict[str, Any]:
        """Return the options that `repeat` needs besides the recipe. In-memory data is None."""
        recorded: dict[str, Any] = {}
        explicit = get_explicit_options(self.options, lambda info: info.is_recorded)
        for name, value in explicit.items():
            if name in ("labels", *_COMPANION_ROLES):
                value = str(to_absolute_paths(value)[0]) if isinstance(value, str | Path) else None
            recorded[name] = list(value) if isinstance(value, tuple | set) else value
        return recorded

    @open_progress_bar("Checking the recipe")
    def check_recipe(self, recipe: Recipe | None = None, up_to: Stage = Stage.MEASURE) -> None:
        """Raise if a step of `recipe`, through stage `up_to`, would fail on every image.

        `recipe` defaults to the study's.
        """
        (recipe or self.recipe).check(StepContext(bool(self.fiji), self.companions), up_to)


def validate_exports(formats: str | Iterable[str], allowed: list[str]) -> tuple[str, ...]:
    """Return the distinct export `formats`, sorted.

    Raises:
        InputError: A format is not in `allowed`.
    """
    requested = {formats} if isinstance(formats, str) else set(formats)
    for name in requested - set(allowed):
        raise create_unknown_name_error("export", name, allowed)
    return tuple(sorted(requested))


def _check_worker_options(options: WorkerOptions) -> None:
    require_value(
        options.workers is None or options.workers >= 1, "workers", "1 or more", options.workers
    )
    require_value(options.timeout > 0, "timeout", "above 0", options.timeout)
    if options.workers and options.scheduler is not None:
        raise InputError("A cluster has its own number of workers; leave out --workers.")
