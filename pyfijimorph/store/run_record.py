"""`run.json`: a job's inputs, settings, software versions, failures and notices.

Where an attribute's name differs from its stored key, the key is the field's alias.
"""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.java_home import find_java
from pyfijimorph.core.depth import IntensityRange
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_kinds import FeatureKind
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, hash_file
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.results import FieldResult
from pyfijimorph.execute.versions import get_versions
from pyfijimorph.learn.novelty import AppearanceDistribution
from pyfijimorph.recipes.column_kinds import infer_feature_kinds
from pyfijimorph.recipes.registry import MODEL_PARAMETER
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.migrations import RECORD_FORMAT, find_bundled_model, migrate_run_record
from pyfijimorph.study.design import Design
from pyfijimorph.study.study import Study

RECORD_FILE_NAME = "run.json"


class ImageSetMetadata(BaseModel):
    """Properties of a job's images, against which a classifier checks new images.

    Attributes:
        pixel_size: µm per pixel, or None if the images were measured in pixels.
        field_sizes: The distinct (width, height) of the images, in pixels.
        area_range: The minimum and maximum measured area, in pixels.
        is_colour: Whether any image is RGB.
        intensity_ranges: By dtype name, the values that were mapped to 0 and 255 before
            measurement. Empty if the images were measured at their own bit depth.
        max_intensity: The maximum pixel value, if the images were measured at more than 8 bits.
        file_hashes: The hash of each image's file.
        pixel_hashes: The hash of each image's pixels.
        appearance: The distribution of the images' appearance features.
        feature_kinds: The kind of each feature that has one, or None if they weren't recorded.
        channel_names: The channel names in measured order, if all images have the same several.
        intensity_scales: The distinct values of `intensity_scale` in images.csv.
    """

    model_config = ConfigDict(populate_by_name=True)

    pixel_size: float | None = None
    field_sizes: list[tuple[int, int]] = []
    area_range: Annotated[tuple[int, int] | None, Field(alias="areas")] = None
    is_colour: Annotated[bool | None, Field(alias="colour")] = None
    intensity_ranges: Annotated[dict[str, IntensityRange], Field(alias="levels")] = {}
    max_intensity: Annotated[float | None, Field(alias="brightest")] = None
    file_hashes: Annotated[list[str], Field(alias="images")] = []
    pixel_hashes: Annotated[list[str], Field(alias="pixels")] = []
    appearance: AppearanceDistribution | None = None
    feature_kinds: dict[str, FeatureKind] | None = None
    channel_names: tuple[str, ...] = ()
    intensity_scales: list[str] = []

    @classmethod
    def from_results(cls, study: Study, batch_result: BatchResult, names: Iterable[str]) -> Self:
        """Summarise the samples called `names`, of which there must be at least one."""
        tasks = {name: batch_result.tasks[name] for name in names}
        results = [batch_result.results[name] for name in tasks]
        areas = [result.area for result in results]
        max_values = [result.max_value for result in results if result.max_value]
        channel_names, *other_names = {batch_result.get_channel_names(name) for name in tasks}
        return cls(
            pixel_size=next(iter(tasks.values())).pixel_size,
            field_sizes=sorted({task.working_size[::-1] for task in tasks.values()}),
            area_range=(min(areas), max(areas)),
            is_colour=any(result.is_colour for result in results),
            intensity_ranges=dict(study.intensity_ranges),
            max_intensity=None if study.intensity_ranges else max(max_values, default=None),
            file_hashes=[study.get_file_hash(study.images[name]) for name in tasks],
            pixel_hashes=[result.pixel_hash for result in results],
            appearance=AppearanceDistribution.from_appearances(
                [result.appearance for result in results]
            ),
            feature_kinds=batch_result.resolve_feature_kinds(),
            channel_names=() if other_names or len(channel_names) == 1 else channel_names,
            intensity_scales=sorted({result.intensity_scale for result in results}),
        )

    def get_feature_kinds(self, features: Collection[str]) -> dict[str, FeatureKind]:
        """Return the recorded kinds of `features`, or else those that their names imply."""
        if self.feature_kinds is None:
            return infer_feature_kinds(features)
        return {name: self.feature_kinds[name] for name in features if name in self.feature_kinds}


class ClassifierRecord(BaseModel):
    """The saved classifier that a job applied, with the metrics of its validation."""

    file: str
    positive: str
    classes: list[str] = []
    validation: list[dict[str, Any]]


class MacroRecord(BaseModel):
    """The macro that a job ran.

    Attributes:
        file: The macro's file.
        mode: "once" for the whole directory, or "each" for every image.
        mode_description: The mode as a sentence for the report.
        argument: The value of `getArgument()`.
        prompts: Each prompt's line, question, answer, source and other answers.
    """

    model_config = ConfigDict(populate_by_name=True)

    file: str
    mode: str
    mode_description: Annotated[str, Field(alias="how")]
    argument: str
    prompts: Annotated[list[dict[str, Any]], Field(alias="questions")]


class RunRecord(BaseModel):
    """The content of `run.json`. Only the attributes that a job has set are written.

    Attributes:
        fingerprint: A hash of all inputs and settings. Equal fingerprints give equal results.
        images: The file hash of each sample's image, by sample name.
        files: The hash of each other input file, by path.
        labels: The labels as they were read, by column ("class" or "group") and then by sample
            name. None if the job had labels that are lost.
        design: The unit and pairing with which classes were compared.
        estimated_settings: The settings that were estimated because there was no pixel size.
        weights: The hashes of the pretrained encoders' weights.
        bundled_model: The file hash of the bundled model that the segmenter used.
        intensity_ranges: As in `ImageSetMetadata`.
        segmenter_training_images: The samples whose images also trained the segmenter.
        holdout_description: The data on which a fine-tuned network was evaluated.
        varied_setting: The setting whose values `compare` compared.
        coverage: Whether the ground truth of `score` covers a "window" or the "full" image.
        field_size: The (width, height) of a slide's fields, in pixels.
        zoom_factors: The zoom factor of each slide that was resampled.
        engines: The name of the engine that ran each step.
        failures: The error message of each sample that failed.
    """

    model_config = ConfigDict(extra="allow", populate_by_name=True)

    format: int
    command: str = ""
    fingerprint: str | None = None
    recipe: dict[str, Any] = {}
    recipes: list[dict[str, Any]] = []
    inputs: list[str] = []
    options: dict[str, Any] = {}
    images: dict[str, str] = {}
    files: dict[str, str] = {}
    labels: dict[str, dict[str, str]] | None = {}
    design: Design | None = None
    classes: list[str] = []
    positive: str | None = None
    seed: int | None = None
    unit: str | None = None
    pixel_size: float | None = None
    estimated_settings: Annotated[dict[str, float], Field(alias="estimated")] = {}
    weights: list[str] = []
    bundled_model: str | None = None
    intensity_ranges: Annotated[dict[str, IntensityRange], Field(alias="levels")] = {}
    image_metadata: Annotated[ImageSetMetadata | None, Field(alias="facts")] = None
    segmenter_training_images: Annotated[list[str], Field(alias="trained_the_segmenter")] = []
    classifier: ClassifierRecord | None = None
    macro: MacroRecord | None = None
    holdout_description: Annotated[str | None, Field(alias="held_out")] = None
    varied_setting: Annotated[str | None, Field(alias="vary")] = None
    coverage: str | None = None
    field_size: tuple[int, int] | None = None
    zoom_factors: Annotated[dict[str, float], Field(alias="resampled")] = {}
    fiji: str | None = None
    engines: dict[str, str] = {}
    versions: dict[str, Any] = {}
    failures: dict[str, str] = {}
    notices: list[str]

    @classmethod
    def from_inputs(
        cls,
        command: str,
        source: Study | Recipe | None = None,
        batch_result: BatchResult | None = None,
        files: Iterable[Path] = (),
    ) -> Self:
        """Create the record of a job.

        Args:
            command: The job's name on the command line.
            source: The job's study or, if it has no images, its recipe.
            batch_result: The measurements of the study's images.
            files: Input files other than those of the study.
        """
        record = cls(
            format=RECORD_FORMAT, command=command, versions=dict(get_versions()), notices=[]
        )
        if isinstance(source, Study):
            paths = [*source.auxiliary_files, *files]
            record.files = {str(path): source.get_file_hash(path) for path in paths}
            record._set_study(source)
            if batch_result:
                record._set_results(source, batch_result)
        else:
            record.files = {str(path): hash_file(path) for path in files}
            if source:
                record._set_recipe(source)
        return record

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a record of any released format from a `run.json` or its output directory.

        Raises:
            InputError: If the file is missing or corrupt, or its format is too new.
        """
        record_path = path if path.is_file() else path / RECORD_FILE_NAME
        try:
            content = json.loads(record_path.read_bytes())
            return cls.model_validate(migrate_run_record(content, record_path))
        except InputError:
            raise
        except CORRUPT_FILE_ERRORS:
            raise InputError(
                f"{path} is not the {RECORD_FILE_NAME} or output directory of a finished job."
            ) from None

    def restore_recipe(self) -> Recipe:
        """Return the recipe of this run, with the bundled model that the run used.

        Raises:
            InputError: If the encoder's weights have changed, or this release lacks that model.
        """
        recipe = Recipe.from_dict(self.recipe)
        if self.weights and recipe.weights() != self.weights:
            raise InputError(
                "The encoder's weights have changed since that run; restore the original weights."
            )
        if not recipe.bundled_model:
            return recipe
        step_name = recipe.segmenter["step"]
        model_path = find_bundled_model(step_name, self.bundled_model)
        if model_path is None:
            raise InputError(
                f"That run used a {step_name} model that this release lacks; upgrade pyfijimorph."
            )
        if model_path == recipe.bundled_model:
            return recipe
        add_notice(
            f"That run used the {step_name} model of an earlier release, so this one does too."
        )
        return recipe.with_settings({f"{step_name}.{MODEL_PARAMETER}": model_path})

    def get_label_table(self) -> pd.DataFrame | None:
        """Return `labels` as a table indexed by sample name, or None if they are lost."""
        return None if self.labels is None else pd.DataFrame(self.labels)

    def set_inputs(self, study: Study) -> None:
        """Record the input paths, input options, image hashes and Fiji of `study`."""
        self.inputs = [str(path) for path in study.input_paths]
        self.options = study.get_input_options()
        self.images = {name: study.get_file_hash(path) for name, path in study.images.items()}
        self.fiji = study.fiji

    def set_scale(self, pixel_size: float | None) -> None:
        """Record `pixel_size`, in µm per pixel, and the length unit that follows from it."""
        self.pixel_size = pixel_size
        self.unit = "µm" if pixel_size else "pixel"

    def set_engines(self, results: Iterable[FieldResult]) -> None:
        """Record which engine ran each step of `results`, and Fiji's versions if it ran any."""
        for result in results:
            # Assign rather than update: pydantic writes only the attributes that were assigned.
            self.engines = {**self.engines, **result.step_engines}
            if result.fiji_versions:
                self.versions["fiji"] = result.fiji_versions

    def set_weka_version(self) -> None:
        self.versions["weka"] = weka.get_version()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes that are set, as JSON values under their stored keys."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, ensure_ascii=False) + "\n"

    def _set_recipe(self, recipe: Recipe) -> None:
        self.recipe = recipe.to_dict()
        self.seed = recipe.learn.seed

    def _set_study(self, study: Study) -> None:
        self._set_recipe(study.recipe)
        self.set_inputs(study)
        columns = study.sample_labels.filter(["class", "group"]).items()
        self.labels = {str(name): column.dropna().astype(str).to_dict() for name, column in columns}
        if study.design:
            self.design = study.design
        self.classes = list(study.classes)
        self.intensity_ranges = dict(study.intensity_ranges)
        self.versions["java"] = find_java().version
        if weights := study.recipe.weights():
            self.weights = weights
        if study.recipe.bundled_model:
            self.bundled_model = study.get_file_hash(study.recipe.bundled_model)

    def _set_results(self, study: Study, batch_result: BatchResult) -> None:
        if batch_result.estimated_settings:
            self.estimated_settings = batch_result.estimated_settings
            self._set_recipe(study.recipe.with_settings(batch_result.estimated_settings))
        results = batch_result.results
        self.image_metadata = ImageSetMetadata.from_results(study, batch_result, results)
        self.set_scale(self.image_metadata.pixel_size)
        self.set_engines(results.values())
        self.failures = batch_result.failures
