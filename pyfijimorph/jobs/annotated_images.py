"""Select the annotated images that train a segmenter, and those that are held out to score it."""

from pathlib import Path

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.options.groups import LabelOptions
from pyfijimorph.options.jobs import TrainNucleiOptions, TrainPixelsOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.study.labelling import create_label_resolver
from pyfijimorph.study.study import Study

_MIN_DIRECTORY_COUNT = 4  # two or three directories are more likely classes than patients


def load_annotated_study(
    options: TrainNucleiOptions | TrainPixelsOptions, recipe: Recipe
) -> tuple[Study, dict[str, Path]]:
    """Return the study of the images that have an annotation, and each one's annotation file."""
    study = Study.from_inputs(options.images, recipe, options, annotations=[options.annotations])
    annotation_files = study.pair_annotations(options.annotations)
    if unannotated := [name for name in study.images if name not in annotation_files]:
        add_notice(f"These have no annotation, and are not used: {format_list(unannotated)}.")
    return study.select_samples(annotation_files), annotation_files


def select_holdout_images(study: Study, options: LabelOptions, seed: int) -> list[str]:
    """Return the images of a random quarter of the groups, else directories, else images.

    The list is empty if `study` has only one image.
    """
    names = list(study.images)
    labels = create_label_resolver(study, options, needs_classes=False).resolve_labels()
    groups = [str(group) for group in labels.get("group", ())]
    directories = [str(Path(name).parent) for name in names]
    for units, min_count in ((groups, 2), (directories, _MIN_DIRECTORY_COUNT), (names, 2)):
        unique_units = sorted(set(units))
        if len(unique_units) >= min_count:
            holdout_count = max(len(unique_units) // 4, 1)
            holdout_units = np.random.default_rng(seed).permutation(unique_units)[:holdout_count]
            return [name for name, unit in zip(names, units, strict=True) if unit in holdout_units]
    return []


def select_holdout_areas(
    annotated_areas: dict[str, Array], holdout_images: list[str]
) -> dict[str, Array]:
    """Return the areas of `holdout_images` or, if there are none, the right third of each area."""
    if holdout_images:
        return {name: annotated_areas[name] for name in holdout_images}
    return {name: _select_right_third(area) for name, area in annotated_areas.items()}


def _select_right_third(area: Array) -> Array:
    if not area.any():
        return area
    return area & (np.arange(area.shape[1]) > np.quantile(np.nonzero(area)[1], 2 / 3))
