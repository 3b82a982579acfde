"""The results of an image batch, and the tables that are built from them."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.feature_kinds import FeatureKind
from pyfijimorph.core.feature_table import METADATA_COLUMNS, get_feature_columns
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.execute.acquisition import SATURATED_COLUMN
from pyfijimorph.execute.results import ImageResult
from pyfijimorph.execute.tasks import ImageTask
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.duplicates import group_duplicate_rows, merge_duplicate_groups
from pyfijimorph.measure.quality import MIN_CONTENT, flag_images
from pyfijimorph.recipes.column_kinds import resolve_feature_kinds
from pyfijimorph.stats.comparability import (
    AREA_COLUMN,
    CHANNEL_NAMES_COLUMN,
    INTENSITY_SCALE_COLUMN,
    LIST_SEPARATOR,
    OBJECT_COUNT_COLUMN,
    SATURATED_CHANNELS_COLUMN,
    MeasurementMetadata,
)


@dataclass
class BatchResult:
    """The result of `ImageBatch.measure`. All mappings are keyed by image name.

    Attributes:
        results: The successful results in the study's order, without their viewer files.
        failures: The error message of each image that failed.
        tasks: The task of each readable image.
        estimated_settings: The recipe settings that substitute for a missing pixel size.
        load_result: Reads an image's complete result from the cache, or returns None.
        matches_channel_names: False if the recipe matches channels by position only.
    """

    results: dict[str, ImageResult]
    failures: dict[str, str]
    tasks: dict[str, ImageTask]
    estimated_settings: dict[str, float]
    load_result: Callable[[str], ImageResult | None]
    matches_channel_names: bool = True

    def build_feature_table(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Return one row per image: its name, its features and its columns of `labels`.

        Args:
            labels: The class, group and other metadata, indexed by image name.

        Raises:
            InputError: If a feature has a reserved name, or the steps produced no feature.
        """
        rows = [result.features for result in self.results.values()]
        table = pd.DataFrame(rows, list(self.results), dtype=float)
        if reserved_names := set(table) & {*METADATA_COLUMNS, *labels}:
            raise InputError(
                f"A step names a feature '{min(reserved_names)}', which is taken; rename it."
            )
        if table.columns.empty and not any(self.get_attachments().values()):
            raise InputError("The recipe's steps gave no feature; one must set field.features.")
        return table.join(labels).rename_axis("image").reset_index()

    def build_sample_table(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Return the feature table, with images that have equal pixels in the same group."""
        table = self.build_feature_table(labels)
        if "class" not in table:
            return table
        pixel_hashes = table["image"].map(self.get_pixel_hashes())
        return merge_duplicate_groups(table, pixel_hashes, "have equal pixels")

    def build_training_table(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Return the sample table, with images that have equal features in the same group too."""
        table = self.build_sample_table(labels)
        return group_duplicate_rows(table) if "class" in table else table

    def build_object_table(self) -> pd.DataFrame:
        """Return one row per object: `image`, `object` (its label) and its measurements."""
        tables = {name: result.build_object_table() for name, result in self.results.items()}
        if any(result.saturated_labels for result in self.results.values()):
            for name, table in tables.items():
                table[SATURATED_COLUMN] = table.index.isin(self.results[name].saturated_objects)
        return pd.concat(tables, names=["image", "object"]).reset_index()

    def build_region_table(self) -> pd.DataFrame:
        """Return one row per named region: `image`, `region`, its area and its features."""
        return pd.DataFrame(
            {"image": name, "region": region, **features}
            for name, result in self.results.items()
            for region, features in result.region_features.items()
        )

    def build_image_table(self) -> pd.DataFrame:
        """Return one row per image: its size, counts, quality metrics and quality flags."""
        rows = [
            {
                "image": name,
                "width": self.tasks[name].working_size[1],
                "height": self.tasks[name].working_size[0],
                "pixel_size": self.tasks[name].pixel_size,
                "colour": result.is_colour,
                OBJECT_COUNT_COLUMN: result.object_count,
                AREA_COLUMN: result.area * (self.tasks[name].pixel_size or 1) ** 2,
                **result.counts,
                **result.quality,
                **self._describe_acquisition(name),
            }
            for name, result in self.results.items()
        ]
        table = pd.DataFrame(rows).assign(check=flag_images)
        step_flags = pd.Series([", ".join(result.flags) for result in self.results.values()])
        table["check"] = (step_flags + ", " + table["check"]).str.strip(", ")
        for flag, names in table["image"].groupby(step_flags):
            if flag:
                add_notice(f"Check {format_list(names)}, flagged as {flag}.")
        if not table[SATURATED_COLUMN].any():
            table = table.drop(columns=[SATURATED_COLUMN, SATURATED_CHANNELS_COLUMN])
        if (table[CHANNEL_NAMES_COLUMN] == "").all():
            table = table.drop(columns=CHANNEL_NAMES_COLUMN)
        is_corrected = ["corrected" in self.tasks[name].companions for name in self.results]
        return table.assign(corrected=is_corrected) if any(is_corrected) else table

    def resolve_feature_kinds(self) -> dict[str, FeatureKind]:
        """Return the kind of each feature for which the recipe's steps declare one."""
        results = self.results.values()
        return resolve_feature_kinds(
            dict.fromkeys(name for result in results for name in result.features),
            [step.kinds for step in next(iter(self.tasks.values())).steps],
            {column for result in results for column in result.object_columns},
        )

    def build_measurement_metadata(self) -> MeasurementMetadata:
        """Return the features' kinds, and the conditions under which each image was measured."""
        images = self.build_image_table().set_index("image")
        is_calibrated = bool(images["pixel_size"].notna().any())
        return MeasurementMetadata(self.resolve_feature_kinds(), images, is_calibrated)

    def exclude_incomparable_features(self, config: ValidationConfig) -> ValidationConfig:
        """Return `config` without the features that aren't comparable between the images."""
        samples = self.build_feature_table(pd.DataFrame())
        metadata = self.build_measurement_metadata()
        return metadata.exclude_incomparable_features(config, samples, get_feature_columns(samples))

    def get_pixel_hashes(self) -> dict[str, str]:
        """Return the hash of each image's pixels, except for blank images, which are all equal."""
        return {
            name: result.pixel_hash
            for name, result in self.results.items()
            if not math.isnan(result.quality["sharpness"])
            and (result.object_count or result.quality["content"] >= MIN_CONTENT)
        }

    def get_step_engines(self) -> dict[str, str]:
        """Return the engine that ran each step, for the first image."""
        return next((result.step_engines for result in self.results.values()), {})

    def get_attachments(self) -> dict[str, dict[str, bytes]]:
        """Return each image's learner inputs other than features."""
        return {name: result.attachments for name, result in self.results.items()}

    def get_thumbnails(self) -> dict[str, Thumbnail]:
        """Return each image's thumbnail, with its counts, legend and caption."""
        return {
            name: Thumbnail(
                result.thumbnail,
                {"objects": result.object_count, **result.counts},
                result.legend,
                result.caption,
            )
            for name, result in self.results.items()
        }

    def load_viewer_files(self, name: str) -> dict[str, bytes]:
        """Read the viewer files of the image `name` from the cache; empty without a cache."""
        result = self.load_result(name)
        return result.viewer_files if result else {}

    def decode_label_image(self, name: str) -> Array:
        """Return the integer labels of the image `name`, with the stored (height, width)."""
        import tifffile

        return tifffile.imread(io.BytesIO(self.results[name].exports["labels"]))

    def get_channel_names(self, name: str) -> tuple[str, ...]:
        """Return the channel names of the image `name` in measured order, if they are matched."""
        return self.tasks[name].channel_names if self.matches_channel_names else ()

    def _describe_acquisition(self, name: str) -> dict[str, object]:
        result = self.results[name]
        return {
            INTENSITY_SCALE_COLUMN: result.intensity_scale,
            CHANNEL_NAMES_COLUMN: LIST_SEPARATOR.join(self.get_channel_names(name)),
            SATURATED_COLUMN: len(result.saturated_objects),
            SATURATED_CHANNELS_COLUMN: LIST_SEPARATOR.join(result.saturated_labels),
        }
