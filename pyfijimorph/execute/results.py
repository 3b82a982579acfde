"""Result types: what a worker returns for an image or a slide tile.

Attributes hold only arrays, bytes and JSON values, so that the cache can store them without pickle.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class FieldResult:
    """The measurements of one field.

    Attributes:
        features: The sample's features, by name.
        object_values: float64 array of shape (objects, columns). Categorical columns hold codes.
        object_columns: The column names of `object_values`.
        object_categories: The category names of each categorical column.
        appearance: Colour and texture statistics, for novelty detection.
        step_engines: The engine that ran each step.
        fiji_versions: Component versions of the worker's Fiji, if it has started one.
        attachments: Learner inputs other than features, by name.
        flags: The steps' reasons to inspect the field.
        viewer_files: The files that the report's viewer loads, by name.
    """

    features: dict[str, float] = field(default_factory=dict)
    object_values: Array = field(default_factory=lambda: np.empty((0, 0)))
    object_columns: list[str] = field(default_factory=list)
    object_categories: dict[str, list[str]] = field(default_factory=dict)
    appearance: dict[str, float] = field(default_factory=dict)
    step_engines: dict[str, str] = field(default_factory=dict)
    fiji_versions: dict[str, str] | None = None
    attachments: dict[str, bytes] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    viewer_files: dict[str, bytes] = field(default_factory=dict)

    @property
    def object_count(self) -> int:
        """The number of measured objects."""
        return len(self.object_values)

    def build_object_table(self) -> pd.DataFrame:
        """Return one row per object, indexed by its label, which starts at 1."""
        index = range(1, self.object_count + 1)
        table = pd.DataFrame(self.object_values, index, self.object_columns)
        for column, categories in self.object_categories.items():
            codes = table[column].astype(int)
            table[column] = pd.Categorical.from_codes(codes, categories).astype(object)
        return table

    def drop_viewer_files(self) -> Self:
        """Return a copy without `viewer_files`, which for a whole study don't fit in memory."""
        return replace(self, viewer_files={})


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageResult(FieldResult):
    """The result of an `ImageTask`.

    Attributes:
        pixel_hash: Hash of the stored pixels, independent of the file format.
        max_value: The highest intensity of a 16- or 32-bit image; None for an 8-bit image.
        intensity_scale: The bit depth and quantisation step of the measured values, as text.
        saturated_labels: The labels of the saturated objects, by one-based channel number.
        is_colour: Whether the measured image is RGB.
        area: Number of measured pixels: the whole image, or its regions.
        counts: The counts that steps report for images.csv, by name.
        quality: The image quality metrics and the steps' diagnostics, by name.
        region_features: The area and features of each named region.
        segmentation: The segmenter's output before refinement, as an NPZ file.
        exports: Encoded outlines by format: always "labels", and any that the task requested.
        thumbnail: A small JPEG with the outlines.
        is_close_up: Whether the thumbnail is cropped to the objects.
        legend: Explains the thumbnail's colours and rings.
        caption: Summarizes the result in a few words.
    """

    pixel_hash: str
    max_value: float | None
    intensity_scale: str
    saturated_labels: dict[str, list[int]]
    is_colour: bool
    area: int
    counts: dict[str, int]
    quality: dict[str, float]
    region_features: dict[str, dict[str, float]]
    segmentation: bytes
    exports: dict[str, bytes]
    thumbnail: bytes
    is_close_up: bool
    legend: str
    caption: str

    @property
    def saturated_objects(self) -> set[int]:
        """The labels of the objects that are saturated in any measured channel."""
        return {label for labels in self.saturated_labels.values() for label in labels}


@dataclass(frozen=True, kw_only=True, eq=False)
class TileResult(FieldResult):
    """The result of a `TileTask`. A background tile has no features and no objects.

    Attributes:
        tissue_fraction: The fraction of the tile's core that is tissue.
        overview: A downsampled JPEG of the core.
        positive_classes: The object classes that count towards the slide's hot spot.
        geojson: Comma-separated GeoJSON features of the objects, in slide coordinates.
        region_area: The area of the core that is included, or None if the slide has no regions.
        region_features: The area, object count and features of each named region in the core.
    """

    tissue_fraction: float
    overview: bytes
    positive_classes: list[str] = field(default_factory=list)
    geojson: bytes = b""
    region_area: float | None = None
    region_features: dict[str, dict[str, float]] = field(default_factory=dict)
