"""Load ground-truth objects, and determine which part of each image they annotate."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pyfijimorph.bridge.formats.annotations import read_annotation, read_regions
from pyfijimorph.core.arrays import Array, get_bounding_box_mask
from pyfijimorph.core.errors import require_value
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.pixel_runs import SamplingGrid
from pyfijimorph.execute.tasks import ImageHeader, ImageSource
from pyfijimorph.options.types import Coverage
from pyfijimorph.study.study import Study

_MAX_WINDOW_FRACTION = 0.25  # of the image area


def is_window_coverage(coverage: Coverage, masks: Iterable[Array]) -> bool:
    """Return whether each of `masks` annotates only its bounding box.

    With `coverage="auto"`, that is assumed if every box is small.
    """
    is_valid = coverage in ("auto", "full", "window")
    require_value(is_valid, "coverage", "auto, full or window", coverage)
    if coverage != "auto":
        return coverage == "window"
    max_fraction = max(get_bounding_box_mask(mask).mean() for mask in masks)
    if not 0 < max_fraction < _MAX_WINDOW_FRACTION:
        return False
    add_notice(
        "Every annotation lies in a small window, so only that window is used; "
        "if the rest is truly empty, pass --coverage full."
    )
    return True


class GroundTruth:
    """The true objects of each image, read on demand.

    Args:
        study: Provides the `include` and `exclude` regions.
        annotation_sets: For each annotator, the annotation file of each image.
        headers: The header of each image.
        coverage: Which part of an image its annotation covers.

    Attributes:
        uses_windows: Whether each annotation covers only its bounding box.
    """

    def __init__(
        self,
        study: Study,
        annotation_sets: list[dict[str, Path]],
        headers: dict[str, ImageHeader],
        coverage: Coverage,
    ) -> None:
        self._region_files = study.companions
        self._annotation_sets = annotation_sets
        self._images = {
            name: ImageSource.from_study(study, name).describe_image(header)
            for name, header in headers.items()
        }
        masks = (np.any(self._read_label_images(name), axis=0) for name in headers)
        has_regions = "include" in self._region_files
        self.uses_windows = not has_regions and is_window_coverage(coverage, masks)

    def load(self, name: str) -> tuple[list[Array], Array]:
        """Return each annotator's label image for image `name`, and the annotated area's mask."""
        label_images = self._read_label_images(name)
        if self.uses_windows:
            area = get_bounding_box_mask(np.any(label_images, axis=0))
        else:
            area = np.ones(self._images[name].shape, bool)
        include_path = self._region_files.get("include", {}).get(name)
        exclude_path = self._region_files.get("exclude", {}).get(name)
        regions = read_regions(include_path, exclude_path, self._images[name])
        return label_images, area & regions.to_mask(SamplingGrid.from_shapes(area.shape))

    def read_objects(self, path: Path, name: str) -> Array:
        """Read the objects in `path` as a label image with the shape of image `name`."""
        return read_annotation(path, self._images[name]).labels

    def _read_label_images(self, name: str) -> list[Array]:
        paths = [files[name] for files in self._annotation_sets if name in files]
        return [self.read_objects(path, name) for path in paths]
