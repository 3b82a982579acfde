"""The state of one image while a recipe's steps process it."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from pyfijimorph.bridge.formats.annotations import Annotation
from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.core.depth import IntensityRange, estimate_range, scale_to_8_bit_range, to_8_bits
from pyfijimorph.core.engine import Engine
from pyfijimorph.core.errors import (
    InputError,
    RecipeError,
    create_unknown_name_error,
    require_value,
)
from pyfijimorph.core.image import Channel, Image
from pyfijimorph.core.overlaps import OccludedObjects, crop_objects, renumber_objects
from pyfijimorph.core.overlays import OverlayStyle
from pyfijimorph.core.pixel_runs import PixelRuns, Region
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.io.outlines import OBJECT_CLASS
from pyfijimorph.measure.stains import StainEstimate, estimate_stains
from pyfijimorph.segment.objects import compute_centroids, keep_objects, label_objects
from pyfijimorph.segment.scale_bars import find_scale_bars

SizeUnit = Literal["px", "um2"]
LengthUnit = Literal["px", "um"]
CENTROID_COLUMNS = ["X", "Y"]


class ClassImage(NamedTuple):
    """The (H, W) index in `names` of the object at or nearest to each pixel, or -1 for none."""

    indices: Array
    names: list[str]


class Field:
    """One image with its objects and measurements, which each step reads and modifies.

    Until an enhancing step replaces `image`, it shares its memory with `original`, `intensities`
    and `source`. Assign a new array to it rather than modifying it in place.

    Attributes:
        source: The image as it was read, with all its channels.
        original: The selected channel, (H, W), or the RGB image, (H, W, 3), in the stored dtype.
        image: `original` after the enhancements so far. An enhancing step replaces it.
        intensities: The pixels that are measured: `image`, except that it keeps its last value
            once a deeper image has been converted to 8 bits.
        labels: The objects, as an (H, W) mask or label image. A segmenting step sets it.
        region: An (H, W) boolean mask of where to measure, or None for the whole image.
        pixel_size: µm per pixel, or None if the image has no scale.
        stated_range: The black and white values of an image deeper than 8 bits, if the job sets
            `input.range`.
        objects: A row for each object, indexed by its label. See `add_measures`.
        features: The sample's row in features.csv, by column name.
        counts: Integers for images.csv, which no classifier uses.
        diagnostics: Other numbers for images.csv, such as the estimated background colour.
        flags: Reasons to inspect the image, for the `check` column of images.csv.
        get_scale_bar_mask: Returns the (H, W) mask of the burnt-in scale bars.
        get_stain_estimate: Returns the background colour and stain vectors of the whole image or
            slide that this field is a part of.

    Args:
        source: The image.
        channel: The channel to process, by its number from 1 or its name.
        limits: The values that become 0 and 255 in 8 bits. By default, the image's own range.
        start_engine: Returns the engine that runs Fiji's plugins.
        annotation: Returns the user's masks, regions or seeds for a role, or None.
    """

    objects: pd.DataFrame

    def __init__(
        self,
        source: Image,
        *,
        channel: Channel = None,
        limits: IntensityRange | None = None,
        start_engine: Callable[[], Engine] = lambda: EMBEDDED,
        annotation: Callable[[str], Annotation | None] = lambda _: None,
    ) -> None:
        self.source = source
        self.pixel_size = source.pixel_size
        self.original = self.intensities = self._image = source.channel(channel)
        self.stated_range = None if self.original.dtype == np.uint8 else limits
        self.region: Array | None = None
        self.class_image: ClassImage | None = None  # set by a segmenter that classifies
        self.annotation = annotation
        self.sample_metadata: Mapping[str, Any] = {}  # of a sample that is a part of its image
        self.runners: dict[str, str] = {}  # the name of the engine that ran each step
        original = self.original
        self.get_scale_bar_mask: Callable[[], Array]
        self.get_scale_bar_mask = get_mask = cache(partial(find_scale_bars, original))
        self.get_stain_estimate: Callable[[], StainEstimate] = cache(
            lambda: estimate_stains(original, get_mask())
        )
        self._start_engine = start_engine  # called late, so only recipes that need Fiji wait for it
        self._is_reduced_to_8_bits = False
        self._labels: Array = np.zeros(0)
        self.has_drawn_objects = False  # whether each label is one object, even if disconnected
        self.occluded: OccludedObjects = {}  # the drawn objects that others partly cover
        self.keeps_outlines = False  # whether built-in refining steps may only filter the objects
        self._neighbour_labels: Array | None = None  # the objects that belong to another sample
        self._reset_measurements()

    @property
    def image(self) -> Array:
        return self._image

    @image.setter
    def image(self, image: Array) -> None:
        image = np.asarray(image)
        shape = self.original.shape[:2]
        require_value(
            image.shape in (shape, (*shape, 3)),
            "The enhanced image",
            f"grey or RGB, of size {shape}",
            image.shape,
        )
        self._image = image * np.uint8(255) if image.dtype == bool else image
        if self._image.dtype == np.uint8 and self.original.dtype != np.uint8:
            self._is_reduced_to_8_bits = True
        if not self._is_reduced_to_8_bits:
            self.intensities = self._image

    @property
    def labels(self) -> Array:
        return self._labels

    @labels.setter
    def labels(self, labels: Array) -> None:
        labels = np.asarray(labels)
        shape = self.original.shape[:2]
        require_value(
            labels.shape == shape, "field.labels", f"of the image's size {shape}", labels.shape
        )
        self._labels = labels
        self.has_drawn_objects = False
        self.occluded = {}

    @property
    def scale(self) -> float:
        """The side of a pixel in the unit of the results: `pixel_size`, or else 1."""
        return self.pixel_size or 1.0

    @property
    def area(self) -> int:
        """The number of pixels in the measured region."""
        return math.prod(self.image.shape[:2]) if self.region is None else int(self.region.sum())

    def range_of(self, pixels: Array) -> IntensityRange:
        """Get the intensity range that is displayed from black to white.

        They are (0, 255) for uint8. Otherwise they are `stated_range`, or else are estimated from
        `pixels`.

        Args:
            pixels: An (H, W) or (H, W, 3) array.

        Returns:
            The (black, white) values.
        """
        if pixels.dtype == np.uint8:
            return 0, 255
        return self.stated_range or estimate_range(pixels)

    def in_8_bits(self, pixels: Array | None = None) -> Array:
        """Return a copy of `image` for a method that needs 8 bits.

        Args:
            pixels: An (H, W) or (H, W, 3) array to convert instead of `image`.

        Returns:
            A new uint8 array of the same shape, scaled by `range_of`.
        """
        if pixels is None:
            pixels = self.image
        return pixels.copy() if pixels.dtype == np.uint8 else to_8_bits(pixels, self.stated_range)

    def for_imagej(self, step: str) -> Array:
        """Return a copy of `image` in a type that ImageJ supports.

        Args:
            step: The name of the step, which is recorded as run by ImageJ.

        Returns:
            A new (H, W) array in the dtype of `image`, or (H, W, 3) uint8 for RGB.
        """
        self.runners[step] = "imagej"
        return self.in_8_bits() if self.image.ndim == 3 else self.image.copy()

    def colours(self) -> Array:
        """Return a copy of `original` as RGB values from 0 to 255.

        Returns:
            A new (H, W, 3) array: uint8 if `original` is, and otherwise float64.

        Raises:
            PyfijimorphError: If the image is grey.
        """
        require_value(self.original.ndim == 3, "The image", "RGB", "a grey one")
        if self.original.dtype == np.uint8:
            return self.original.copy()
        return scale_to_8_bit_range(self.original, self.range_of(self.original))

    def get_engine(self, plugin: str) -> Engine:
        """Return the engine, starting it if necessary, and record that it runs `plugin`."""
        engine = self._start_engine()
        self.runners[plugin] = engine.get_runner_name(plugin)
        return engine

    def convert_size_range(
        self, min_size: float, max_size: float | None, unit: SizeUnit
    ) -> tuple[float, float]:
        """Convert area limits from `unit` to pixels. A `max_size` of None becomes infinity."""
        pixel_area = self.scale**2 if unit == "um2" else 1.0
        max_pixels = round(max_size / pixel_area, 6) if max_size else math.inf
        return round(min_size / pixel_area, 6), max_pixels

    def length(self, value: float, unit: LengthUnit) -> float:
        """Convert a length to pixels.

        Args:
            value: The length.
            unit: Its unit, "px" or "um".

        Returns:
            The length in pixels.

        Raises:
            PyfijimorphError: If `unit` is "um" and the image has no scale.
        """
        if unit == "um" and not self.pixel_size:
            raise InputError("A length is in µm, and the image has no scale; give --pixel-size.")
        return value / self.scale if unit == "um" else value

    def found(self) -> Array:
        """Select the objects inside `region`.

        Returns:
            A new (H, W) int32 label image, numbered from 1.
        """
        labels = self.labels if self.region is None else self.labels * self.region
        return renumber_objects(labels, {})[0] if self.has_drawn_objects else label_objects(labels)

    def load_objects(self, annotation: Annotation) -> None:
        """Set the objects to those of `annotation`, which are drawn if they come from shapes."""
        if annotation.class_names:
            self.set_drawn_objects(annotation.labels, annotation.occluded)
        else:
            self.labels = annotation.labels

    def set_drawn_objects(self, labels: Array, occluded: OccludedObjects) -> None:
        """Set objects that may be disconnected or overlap, clipped to `region` and renumbered.

        Args:
            labels: The (H, W) label image.
            occluded: The complete mask of each object that others partly cover, by its label.
        """
        if (region := self.region) is not None:
            labels = labels * region
            occluded = {
                label: Region(box, mask & region[box]) for label, (box, mask) in occluded.items()
            }
        self._labels, self.occluded = renumber_objects(labels, occluded)
        self.has_drawn_objects = True

    def isolate_layer(self, layer: Array) -> Self:
        """Return an unmeasured copy with the objects in `layer`; the others become neighbours."""
        layer_field = copy.copy(self)
        layer_field._reset_measurements()
        layer_field._neighbour_labels = np.where(layer > 0, 0, self.labels)
        if self._neighbour_labels is not None:
            layer_field._neighbour_labels += self._neighbour_labels * (layer == 0)
        layer_field.set_drawn_objects(layer, {})
        return layer_field

    def compute_centroids(self) -> Array:
        """Return the (objects, 2) x and y, in pixels, of the consecutive `labels`."""
        centroids = compute_centroids(self.labels)
        for label, ((rows, columns), mask) in self.occluded.items():
            pixels = PixelRuns.from_mask(mask, rows.start, columns.start)
            centroids[label - 1] = pixels.compute_centroid()
        return centroids

    def measured_labels(self) -> Array:
        """Get the labels of the objects that are the rows of `objects`.

        The first call sets `labels` to `found()` and creates those rows, so every measurement sees
        the same objects. The result is `labels` itself, not a copy.

        Returns:
            An (H, W) int32 label image, numbered from 1.
        """
        if self.objects.columns.empty:
            self._number_objects()
            centroids = self.compute_centroids() * self.scale
            self.objects = pd.DataFrame(centroids, range(1, len(centroids) + 1), CENTROID_COLUMNS)
        return self.labels

    def add_measures(self, table: pd.DataFrame) -> None:
        """Add columns to `objects`, replacing any of the same name.

        Args:
            table: A row for each object of `measured_labels`, in label order. Its index is ignored.
        """
        self.measured_labels()
        columns = dict(self.objects.items()) | dict(table.set_axis(self.objects.index).items())
        self.objects = pd.DataFrame(columns)

    def measures(self, names: Iterable[str]) -> pd.DataFrame:
        """Get numeric columns that earlier steps have added to `objects`.

        Args:
            names: The columns' names.

        Returns:
            A copy of those columns, indexed by label.

        Raises:
            PyfijimorphError: If one is missing or not numeric.
        """
        numeric = self.objects.select_dtypes("number")
        columns = list(dict.fromkeys(names))
        for name in columns:
            if name not in numeric:
                raise RecipeError(
                    create_unknown_name_error("measure from an earlier step called", name, numeric)
                )
        return numeric[columns]

    def cut_to(self, window: Window, labels: Array) -> Self:
        """Return a field that is cropped to `window`, and has no measurements yet.

        Its arrays are views of this field's, and it keeps this field's black and white values.

        Args:
            window: A (rows, columns) pair of slices.
            labels: The (H, W) objects of the new field, before cropping.

        Returns:
            The cropped field.
        """
        cropped = copy.copy(self)
        cropped.source = replace(self.source, pixels=self.source.pixels[window])
        if self.original.dtype != np.uint8:
            cropped.stated_range = self._original_range
        cropped.original = self.original[window]
        cropped.get_scale_bar_mask = lambda: self.get_scale_bar_mask()[window]
        cropped.intensities = self.intensities[window]
        cropped._image = self._image[window]
        cropped.region = None if self.region is None else self.region[window]
        cropped.labels = labels[window]
        if self.has_drawn_objects:
            cropped.set_drawn_objects(labels[window], crop_objects(self.occluded, window))
        if classes := self.class_image:
            cropped.class_image = ClassImage(classes.indices[window], classes.names)
        cropped._reset_measurements()
        return cropped

    def keep_centred_in(self, inside: Array) -> None:
        """Keep only the objects whose centroids are in a mask, and keep those uncut.

        The other objects become neighbours that belong to another sample. `region` becomes the
        mask, with the kept objects added and the others removed.

        Args:
            inside: An (H, W) boolean mask.
        """
        self._number_objects()
        labels = self.labels
        columns, rows = self.compute_centroids().astype(int).T
        is_inside = inside[rows, columns]
        if is_inside.all() and not self.has_drawn_objects:  # saves two copies of `labels`
            self.region = inside | (labels > 0)
            self._neighbour_labels = np.zeros(labels.shape, labels.dtype)
            return
        if self.has_drawn_objects:
            self.set_drawn_objects(labels * np.r_[False, is_inside][labels], self.occluded)
        else:
            self.labels = keep_objects(labels, np.r_[False, is_inside])
        self.region = np.where(labels > 0, self.labels > 0, inside)
        for box, mask in self.occluded.values():
            self.region[box] |= mask
        self._neighbour_labels = keep_objects(labels, np.r_[False, ~is_inside])

    def with_neighbours(self) -> Array:
        """Get `measured_labels` together with the objects of other samples.

        Returns:
            A new (H, W) label image, with -1 for the objects of another sample.
        """
        labels = self.measured_labels()
        if self._neighbour_labels is None:
            return labels.copy()
        return np.where(self._neighbour_labels > 0, -1, labels)

    def centres(self) -> tuple[Array, Array]:
        """Return the centroids of the measured objects, and those of another sample's objects.

        Returns:
            Two (objects, 2) float arrays of x and y, in µm, or in pixels if there is no scale.
        """
        self.measured_labels()
        centroids = self.compute_centroids() * self.scale
        if self._neighbour_labels is None:
            return centroids, centroids[:0]
        return centroids, compute_centroids(self._neighbour_labels) * self.scale

    def object_colours(self) -> Array | None:
        """Get each object's outline colour, which depends on its class.

        Returns:
            An (objects, 3) uint8 array, or None if the objects have no classes.
        """
        if OBJECT_CLASS not in self.objects:
            return None
        return self.overlay_style.get_class_colours(self.objects[OBJECT_CLASS].cat.codes.to_numpy())

    @cached_property
    def _original_range(self) -> IntensityRange:
        return self.range_of(self.original)

    def _number_objects(self) -> None:
        """Set `labels` to `found()`."""
        if self.has_drawn_objects:
            self.set_drawn_objects(self.labels, self.occluded)
        else:
            self.labels = self.found()

    def _reset_measurements(self) -> None:
        self.overlay_style = OverlayStyle()
        self.objects = pd.DataFrame()
        self.features: dict[str, float] = {}
        self.counts: dict[str, int] = {}
        self.diagnostics: dict[str, float] = {}
        self.flags: list[str] = []
        self.attachments: dict[str, bytes] = {}  # a classifier's input besides the features
