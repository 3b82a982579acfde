"""Check that new samples are comparable with those that trained a saved classifier."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pandas as pd

from pyfijimorph.core.depth import HIGH_DEPTH_DTYPES, IntensityRange, format_depth
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.notices import add_notice
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.execute.image_batch import ImageBatch
from pyfijimorph.execute.tasks import ImageHeader
from pyfijimorph.learn.novelty import AppearanceFeatures
from pyfijimorph.options.groups import WorkerOptions
from pyfijimorph.options.types import RecipeLike
from pyfijimorph.recipes.registry import get_encoder_settings
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.stats.comparability import MAX_AREA_RATIO, list_distinct_scales
from pyfijimorph.store.classifier import Classifier, ClassifierManifest
from pyfijimorph.study.overrides import collect_settings, resolve_recipe

_FIELD_SIZE_TOLERANCE = 0.02
_MAX_INTENSITY_RATIO = 4  # relative to the training images' maximum: two more bits


def assess_novelty(
    manifest: ClassifierManifest,
    features: pd.DataFrame,
    appearances: Sequence[AppearanceFeatures] | None = None,
) -> pd.DataFrame:
    """Compare each row of `features`, independently of the others, with the training samples.

    Returns:
        The columns `trusted` (nullable boolean) and `reason`, with the index of `features`.
    """
    if not manifest.feature_distribution:
        cause = "this classifier doesn't record what its training samples were like"
        add_notice(f"Whether these can be trusted can't be told, as {cause}; train it again.")
        missing = pd.Series(dtype="boolean", index=features.index)
        return pd.DataFrame({"trusted": missing, "reason": f"Can't tell: {cause}."})
    anomalies = manifest.feature_distribution.describe_anomalies(features)
    if manifest.appearance and appearances is not None:
        # An unusual appearance takes precedence, because it causes the unusual features.
        anomalies = [
            manifest.appearance.describe_anomalies(appearance) or feature_anomalies
            for appearance, feature_anomalies in zip(appearances, anomalies, strict=True)
        ]
    reasons = pd.Series(list(map(_format_reason, anomalies)), features.index)
    if len(untrusted_images := features["image"][reasons != ""]):
        add_notice(
            f"{len(untrusted_images)} of {len(features)} samples are untrusted, being unlike those "
            f"that trained the classifier: {format_list(untrusted_images)}. The column reason says "
            "why."
        )
    return pd.DataFrame({"trusted": (reasons == "").astype("boolean"), "reason": reasons})


def resolve_classifier_recipe(
    classifier: Classifier, options: WorkerOptions, requested_recipe: RecipeLike | None
) -> Recipe:
    """Return the recipe that measures images for `classifier`, at its training pixel size.

    Only a classifier that was trained on a table accepts a `requested_recipe`.

    Raises:
        InputError: If `options` would change how the training images were measured.
    """
    manifest = classifier.manifest
    if not manifest.is_measured:
        stored_recipe = classifier.load_recipe({})
        recipe = resolve_recipe(options, requested_recipe or stored_recipe, ["input", "steps"])
        add_notice(
            f"The classifier learned from a table. The images are measured by the recipe "
            f"{recipe.name}; if that table was made in another way, name the way with --recipe."
        )
        return recipe.model_copy(update={"learn": stored_recipe.learn})

    # Pretrained weights are identified by their hash, so their path may change.
    weight_keys = get_encoder_settings()
    settings = collect_settings(options)
    weight_paths = {key: value for key, value in settings.items() if key in weight_keys}
    recipe = classifier.load_recipe(weight_paths)
    fixed_keys = [
        key
        for key in settings
        if key not in weight_keys and (not key.startswith("input.") or "resample" in key)
    ]
    if requested_recipe or fixed_keys:
        subject = "recipe" if requested_recipe else fixed_keys[0]
        raise InputError(f"The classifier was trained with its own {subject}, which can't change.")
    if getattr(options, "masks", None) is not None and not recipe.uses_annotation("masks"):
        raise InputError(
            "The classifier was trained with its own segmenter, so --masks can't apply."
        )
    training_settings = {
        "input.resample_to": manifest.pixel_size,
        "input.channel_names": manifest.channel_names,
    }
    return resolve_recipe(options, recipe.with_settings(training_settings))


def get_intensity_ranges(
    manifest: ClassifierManifest, input_range: IntensityRange | None
) -> dict[str, IntensityRange]:
    """Return, by dtype, the range that is mapped to 8 bits for a classifier trained on 8 bits."""
    if input_range and manifest.is_measured and manifest.max_intensity is None:
        return dict.fromkeys(HIGH_DEPTH_DTYPES, input_range)
    return manifest.intensity_ranges


def describe_header_mismatch(
    manifest: ClassifierManifest, header: ImageHeader, pixel_size: float | None, has_range: bool
) -> str | None:
    """Return why an image's scale, depth or colour makes it incomparable; None if it doesn't."""
    was_trained_in_pixels = not manifest.pixel_size and (
        manifest.is_measured or manifest.unit == "pixels"
    )
    if pixel_size and was_trained_in_pixels:
        return (
            "It has a pixel size and the training images had none; if the scale is the same, "
            "say so with --set input.calibrated=false."
        )
    if manifest.unit == "micrometres" and not pixel_size:
        return "It has no pixel size, and the training table was in µm; give --pixel-size."
    if not manifest.is_measured:
        return None
    was_trained_on_8_bits = manifest.max_intensity is None
    if not was_trained_on_8_bits and header.dtype == "uint8":
        return "It is 8-bit, and the training images had a higher bit depth."
    converts_to_8_bits = has_range or header.dtype in ("uint8", *manifest.intensity_ranges)
    if was_trained_on_8_bits and not converts_to_8_bits:
        return (
            f"It is {format_depth(header.dtype)}, and the classifier learned 8-bit values; say "
            "which of its values are 0 and 255 with --set input.range=[LOW,HIGH]."
        )
    if header.is_colour != manifest.is_colour:
        return f"The training images were {'RGB' if manifest.is_colour else 'grey'}, and it is not."
    return None


def reject_by_header(batch: ImageBatch, manifest: ClassifierManifest) -> None:
    """Reject the images in `batch` whose scale, depth, colour or size is incomparable."""
    tasks = batch.create_tasks(batch.study.recipe)
    for name, task in tasks.items():
        has_range = bool(task.depth.limits)
        reason = describe_header_mismatch(manifest, task.header, task.pixel_size, has_range)
        if reason := reason or _describe_size_mismatch(manifest, task.working_size):
            batch.reject_image(name, reason)
    resampled_images = [name for name in batch.headers if tasks[name].zoom != 1]
    if manifest.pixel_size and resampled_images:
        add_notice(f"Resampled to {manifest.pixel_size:.4g} µm: {format_list(resampled_images)}.")


def reject_by_content(
    batch_result: BatchResult, manifest: ClassifierManifest, has_range: bool
) -> None:
    """Turn results with an incomparable measured area or intensity into failures, in place."""
    for name, result in list(batch_result.results.items()):
        recorded_range = None if has_range else batch_result.tasks[name].depth.limits
        reason = _describe_area_mismatch(manifest, result.area)
        reason = reason or _describe_intensity_mismatch(manifest, result.max_value, recorded_range)
        reason = reason or _describe_scale_mismatch(manifest, result.intensity_scale)
        if reason:
            del batch_result.results[name]
            batch_result.failures[name] = reason


def _format_reason(anomalies: Sequence[str]) -> str:
    text = "; ".join(anomalies)
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _has_size_dependent_features(manifest: ClassifierManifest) -> bool:
    kinds = manifest.get_feature_kinds(manifest.features)
    return any(kind.depends_on_size for kind in kinds.values())


def _describe_size_mismatch(manifest: ClassifierManifest, shape: tuple[int, int]) -> str | None:
    # The features of a user-defined step are assumed to depend on the size.
    may_depend_on_size = bool(manifest.step_hashes) or _has_size_dependent_features(manifest)
    if not (manifest.field_sizes and may_depend_on_size):
        return None
    training_sizes = pd.DataFrame(manifest.field_sizes)
    max_ratio = 1 + _FIELD_SIZE_TOLERANCE
    min_size = training_sizes.min() * (2 - max_ratio)
    max_size = training_sizes.max() * max_ratio
    if pd.Series(shape[::-1]).between(min_size, max_size).all():
        return None
    sizes = format_list(f"{width}×{height}" for width, height in manifest.field_sizes)
    return (
        f"Its field is {shape[1]}×{shape[0]} px at the classifier's scale, and the training fields "
        f"were {sizes}; crop it to match, or train on fields like it."
    )


def _describe_area_mismatch(manifest: ClassifierManifest, area: int) -> str | None:
    """Check `area`, because regions change counts and totals as a smaller field would."""
    if not (manifest.area_range and _has_size_dependent_features(manifest)):
        return None
    min_area, max_area = manifest.area_range
    if min_area / MAX_AREA_RATIO <= area <= max_area * MAX_AREA_RATIO:
        return None
    return (
        f"Its measured area is {area / max_area:.0%} of the training images', and the classifier "
        "uses counts; train on regions like these."
    )


def _describe_scale_mismatch(manifest: ClassifierManifest, scale: str) -> str | None:
    training_scales = manifest.intensity_scales
    is_known = any(len(list_distinct_scales({scale, other})) == 1 for other in training_scales)
    kinds = (manifest.feature_kinds or {}).values()
    if is_known or not training_scales or not any(kind.depends_on_intensity for kind in kinds):
        return None
    return (
        f"Its intensity scale ({scale}) differs from the training images' "
        f"({format_list(training_scales)}); train on images like it."
    )


def _describe_intensity_mismatch(
    manifest: ClassifierManifest, max_value: float | None, recorded_range: IntensityRange | None
) -> str | None:
    """Check `max_value`: far above the training values, it implies another camera or encoding."""
    if manifest.max_intensity:
        training_max = manifest.max_intensity
        limit = _MAX_INTENSITY_RATIO * training_max
        advice = "train on images like it"
    else:  # values above the recorded range would be clipped to 255
        training_max = limit = recorded_range[1] if recorded_range else math.inf
        advice = "state its range with --set input.range=[LOW,HIGH]"
    if max_value is None or max_value <= limit:
        return None
    return (
        f"Its values reach {max_value:g}, and the training images' reached {training_max:g}; "
        f"{advice}."
    )
