"""Resolution of the kinds that steps declare, as patterns, to the columns of a table."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, get_args

from pyfijimorph.core.feature_kinds import (
    PER_OBJECT,
    RATIO,
    X_COORDINATE,
    Y_COORDINATE,
    FeatureKind,
)
from pyfijimorph.measure.coordinates import translate_coordinates
from pyfijimorph.measure.summaries import DISPERSION_STATISTICS, Statistic
from pyfijimorph.recipes.field import CENTROID_COLUMNS, Field
from pyfijimorph.recipes.registry import StepTraits, get_all_steps

_CENTROID_KINDS = dict(zip(CENTROID_COLUMNS, (X_COORDINATE, Y_COORDINATE), strict=True))
_CHANNEL_SUFFIX = re.compile(r" C(\d+)$")


class KindDeclarations(NamedTuple):
    """The kinds that one step of a recipe declares. See `StepTraits` for the patterns.

    Attributes:
        features: The kinds of its features, by pattern.
        measures: The kinds of its object measurements, by pattern.
        summarises_measures: Whether its features are statistics of the object measurements.
        thresholded_measure: The object measurement to which it applies thresholds.
        thresholds_intensity: Whether it applies fixed thresholds to the stored pixel values.
    """

    features: Mapping[str, FeatureKind]
    measures: Mapping[str, FeatureKind]
    summarises_measures: bool = False
    thresholded_measure: str | None = None
    thresholds_intensity: bool = False

    @classmethod
    def from_traits(cls, traits: StepTraits, parameters: Mapping[str, Any]) -> Self:
        """Create the declarations of a step that runs with `parameters`."""
        return cls(
            traits.feature_kinds,
            traits.measure_kinds,
            traits.summarises_measures,
            parameters.get(traits.thresholded_measure_parameter or ""),
            traits.thresholds_intensity,
        )


def resolve_measure_kinds(
    columns: Iterable[str], declarations: Sequence[KindDeclarations]
) -> dict[str, FeatureKind]:
    """Return the kind of each of the object table's `columns`; "ratio" if no step declares it."""
    return {
        name: _find_measure_kind(name, declarations) or _add_channel(RATIO, name)
        for name in columns
    }


def resolve_feature_kinds(
    features: Iterable[str],
    declarations: Sequence[KindDeclarations],
    object_columns: Collection[str] = (),
) -> dict[str, FeatureKind]:
    """Return the kind of each of `features` that has one.

    Args:
        features: The feature names.
        declarations: Those of the recipe's steps, in order.
        object_columns: The object measurements, so that the statistics of an undeclared one are
            recognised too.
    """
    has_summaries = any(step.summarises_measures for step in declarations)
    is_thresholded = any(step.thresholds_intensity for step in declarations)
    kinds = {}
    for name in features:
        kind = _find_feature_kind(name, declarations)
        if kind is None and has_summaries:
            kind = _find_summary_kind(name, declarations, object_columns)
        if kind:
            kinds[name] = replace(kind, uses_intensity=True) if is_thresholded else kind
    return kinds


def infer_feature_kinds(features: Collection[str]) -> dict[str, FeatureKind]:
    """Resolve `features` whose recipe is unknown, against the declarations of all built-in steps.

    A step's wildcards apply only if each of its patterns matches a feature, because a table from
    another program may match one by coincidence.
    """
    declarations = []
    for step in get_all_steps().values():
        if not step.is_builtin:
            continue
        patterns = step.traits.feature_kinds
        if not all(any(_match_pattern(key, name) for name in features) for key in patterns):
            patterns = {key: kind for key, kind in patterns.items() if "*" not in key}
        declarations.append(
            KindDeclarations(patterns, step.traits.measure_kinds, step.traits.summarises_measures)
        )
    return resolve_feature_kinds(features, declarations)


def translate_field_features(
    field: Field, declarations: Sequence[KindDeclarations], offset: tuple[int, int]
) -> None:
    """Add the pixel `offset`, as x and y, to the coordinates among the features of `field`."""
    kinds = resolve_feature_kinds(field.features, declarations, field.objects.columns)
    translate_coordinates(field.features, kinds, offset, field.scale)


def translate_field_objects(
    field: Field, declarations: Sequence[KindDeclarations], offset: tuple[int, int]
) -> None:
    """Add the pixel `offset`, as x and y, to the coordinates of the objects of `field`."""
    kinds = resolve_measure_kinds(field.objects.columns, declarations)
    translate_coordinates(field.objects, kinds, offset, field.scale)


def _match_pattern(pattern: str, name: str) -> str | None:
    """Return the text of `name` that the `*` in `pattern` matches, or `name` if they are equal."""
    prefix, wildcard, suffix = pattern.partition("*")
    name = str(name)  # a user's step may use any key
    if not wildcard:
        return name if name == pattern else None
    if len(name) > len(prefix) + len(suffix) and name.startswith(prefix) and name.endswith(suffix):
        return name[len(prefix) : len(name) - len(suffix)]
    return None


def _find_declared_kind(name: str, kinds: Mapping[str, FeatureKind]) -> FeatureKind | None:
    if name in kinds:
        return kinds[name]
    for pattern, kind in kinds.items():
        if matched_text := _match_pattern(pattern, name):
            denominator = kind.denominator and kind.denominator.replace("*", matched_text)
            return replace(kind, denominator=denominator)
    return None


def _add_channel(kind: FeatureKind, measure: str) -> FeatureKind:
    match = _CHANNEL_SUFFIX.search(str(measure))
    return replace(kind, channels=(int(match[1]),)) if match else kind


def _find_measure_kind(name: str, declarations: Sequence[KindDeclarations]) -> FeatureKind | None:
    for kinds in (*(step.measures for step in reversed(declarations)), _CENTROID_KINDS):
        if kind := _find_declared_kind(name, kinds):
            return _add_channel(kind, name)
    return None


def _find_feature_kind(name: str, declarations: Sequence[KindDeclarations]) -> FeatureKind | None:
    # An exact name takes precedence over a wildcard, and a later step over an earlier one.
    steps = [step for step in declarations if name in step.features] or declarations
    matches = [(step, kind) for step in steps if (kind := _find_declared_kind(name, step.features))]
    if not matches:
        return None
    kind = matches[-1][1]
    for step, _ in matches:
        denominators = {
            other.denominator: RATIO for other in step.features.values() if other.denominator
        }
        # A denominator counts the objects on both sides of the thresholds.
        if step.thresholded_measure and not _find_declared_kind(name, denominators):
            (source,) = resolve_measure_kinds([step.thresholded_measure], declarations).values()
            kind = replace(
                kind,
                uses_intensity=kind.uses_intensity or source.depends_on_intensity,
                channels=tuple(sorted({*kind.channels, *source.channels})),
            )
    return kind


def _find_summary_kind(
    name: str, declarations: Sequence[KindDeclarations], object_columns: Collection[str]
) -> FeatureKind | None:
    """Return the kind of a feature that is called "MEASURE STATISTIC" or "MEASURE"."""
    measure, _, statistic = str(name).rpartition(" ")
    if name in object_columns or statistic not in get_args(Statistic):
        measure = name
        statistic = "mean"
    kind = _find_measure_kind(measure, declarations)
    if kind is None and measure not in object_columns:
        return None
    kind = kind or _add_channel(RATIO, measure)
    return replace(
        kind,
        quantity="ratio" if kind.is_additive else kind.quantity,  # a mean count per object
        denominator=PER_OBJECT,
        axis=None if statistic in DISPERSION_STATISTICS else kind.axis,
    )
