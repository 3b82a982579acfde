"""Which features of a table are comparable between its samples, and the densities of its counts."""

import glob
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from pyfijimorph.core.errors import format_list
from pyfijimorph.core.feature_kinds import PER_AREA, PER_OBJECT, FeatureKind
from pyfijimorph.core.notices import add_notice
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.stats.pooling import pool_features

# Areas within this ratio count as equal for a classifier.
MAX_AREA_RATIO = 1.05
# A test of large counts detects much smaller differences, so it tolerates only rounding.
_MAX_TESTED_AREA_RATIO = 1.001

# The columns of images.csv that describe how a sample was measured.
AREA_COLUMN = "measured_area"
OBJECT_COUNT_COLUMN = "objects"
INTENSITY_SCALE_COLUMN = "intensity_scale"
CHANNEL_NAMES_COLUMN = "channel_names"
SATURATED_CHANNELS_COLUMN = "saturated_channels"
LIST_SEPARATOR = "; "

_TEST_RESULT_COLUMNS = ["difference", "difference_low", "difference_high", "p"]


@dataclass(frozen=True, eq=False)
class MeasurementMetadata:
    """The kinds of a table's features, and the conditions under which its samples were measured.

    Methods take `samples` in the layout of features.csv.

    Attributes:
        kinds: The kind of each feature that has one.
        images: Any of the columns of images.csv, indexed by sample name.
        is_calibrated: Whether the areas are in µm² rather than in pixels.
    """

    kinds: Mapping[str, FeatureKind] = field(default_factory=dict)
    images: pd.DataFrame = field(default_factory=pd.DataFrame)
    is_calibrated: bool = False

    def get_density_names(self, samples: pd.DataFrame) -> dict[str, str]:
        """Map each count in `samples` to the name of its density; empty if the areas are equal."""
        if not _exceeds_ratio(self._get_column(samples, AREA_COLUMN), _MAX_TESTED_AREA_RATIO):
            return {}
        unit = "mm²" if self.is_calibrated else "megapixel"
        counts = [name for name in samples if name in self.kinds and self.kinds[name].is_additive]
        return {name: f"{name} per {unit}" for name in counts}

    def add_densities(self, samples: pd.DataFrame) -> tuple[pd.DataFrame, Self]:
        """Return `samples` with each density after its count, and metadata that describes them."""
        names = self.get_density_names(samples)
        areas = self._get_column(samples, AREA_COLUMN).to_numpy(float)
        values = 1e6 * samples[list(names)].to_numpy(float) / areas[:, None]
        densities = pd.DataFrame(values, samples.index, list(names.values()))
        others = samples.drop(columns=densities.columns, errors="ignore")
        order = dict.fromkeys(column for name in others for column in (name, names.get(name, name)))
        density_kinds = {
            density: replace(self.kinds[count], quantity="fraction", denominator=PER_AREA)
            for count, density in names.items()
        }
        metadata = replace(self, kinds={**self.kinds, **density_kinds})
        return pd.concat([others, densities], axis=1)[list(order)], metadata

    def pool_samples(
        self, samples: pd.DataFrame, features: Sequence[str], keys: Sequence[str]
    ) -> pd.DataFrame:
        """Pool the `features` of the samples that agree in the columns `keys`."""
        denominators = {
            PER_OBJECT: self._get_column(samples, OBJECT_COUNT_COLUMN),
            PER_AREA: self._get_column(samples, AREA_COLUMN),
        }
        key_columns = [samples[key] for key in keys]
        return pool_features(samples[list(features)], key_columns, self.kinds, denominators)

    def find_incomparable_features(
        self, samples: pd.DataFrame, max_area_ratio: float = _MAX_TESTED_AREA_RATIO
    ) -> dict[str, str]:
        """Return, by feature, why its values can't be compared between `samples`."""
        areas_differ = _exceeds_ratio(self._get_column(samples, AREA_COLUMN), max_area_ratio)
        scales = list_distinct_scales(
            self._get_column(samples, INTENSITY_SCALE_COLUMN).dropna().unique()
        )
        differing_channels = _find_differing_channels(
            self._get_column(samples, CHANNEL_NAMES_COLUMN).dropna().unique()
        )
        reasons = {}
        for name, kind in self.kinds.items():
            if name not in samples:
                continue
            if kind.depends_on_intensity and len(scales) > 1:
                reasons[name] = f"intensity scales differ ({LIST_SEPARATOR.join(scales)})"
            elif channels := _select_channels(kind, differing_channels):
                names = LIST_SEPARATOR.join(differing_channels[channels[0]])
                reasons[name] = f"names of channel {channels[0]} differ ({names})"
            elif kind.depends_on_size and areas_differ:
                reasons[name] = "measured areas differ"
        return reasons

    def _find_saturated_features(self, samples: pd.DataFrame) -> list[str]:
        """Return the features of `samples` that saturated objects make too low."""
        entries = self._get_column(samples, SATURATED_CHANNELS_COLUMN).dropna()
        channels = {int(number) for entry in entries for number in entry.split(LIST_SEPARATOR)}
        return [
            name
            for name, kind in self.kinds.items()
            if name in samples and kind.quantity == "intensity" and _select_channels(kind, channels)
        ]

    def annotate_tests(self, tests: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
        """Remove the results of incomparable features from `tests`, and note why.

        Args:
            tests: The rows of `statistics` for one pair of classes.
            samples: The samples of those classes.
        """
        tests = tests.copy()
        is_saturated = tests["feature"].isin(self._find_saturated_features(samples))
        tests.loc[is_saturated & (tests["note"] == ""), "note"] = "saturated objects"
        reasons = self.find_incomparable_features(samples)
        reasons = {name: reasons[name] for name in tests["feature"] if name in reasons}
        for reason, names in _group_by_reason(reasons).items():
            add_notice(f"The {reason}, so the classes aren't compared by {format_list(names)}.")
            is_incomparable = tests["feature"].isin(names)
            tests.loc[is_incomparable, _TEST_RESULT_COLUMNS] = math.nan
            tests.loc[is_incomparable, "note"] = reason
        return tests

    def exclude_incomparable_features(
        self, config: ValidationConfig, samples: pd.DataFrame, features: Sequence[str]
    ) -> ValidationConfig:
        """Return `config` without those `features` that aren't comparable between `samples`.

        A classifier could otherwise learn how the images were cropped or stored. A `config` that
        already selects features is returned unchanged.
        """
        reasons = self.find_incomparable_features(samples, MAX_AREA_RATIO)
        if config.feature_groups or not reasons:
            return config
        for reason, names in _group_by_reason(reasons).items():
            add_notice(f"The {reason}, so the classifiers here don't use {format_list(names)}.")
        is_size_only = all(self.kinds[name].depends_on_size for name in reasons)
        patterns = [glob.escape(name) for name in features if name not in reasons]
        feature_groups = {"size-free" if is_size_only else "comparable": patterns}
        return config.model_copy(update={"feature_groups": feature_groups})

    def _get_column(self, samples: pd.DataFrame, column: str) -> pd.Series:
        """Return `images[column]` with the index of `samples`, and NaN where it is unknown."""
        if column not in self.images:
            return pd.Series(index=samples.index, dtype=float)
        return samples["image"].map(self.images[column].replace("", None))


def _group_by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    """Invert a mapping from feature to reason."""
    return {
        reason: [name for name in reasons if reasons[name] == reason]
        for reason in dict.fromkeys(reasons.values())
    }


def _exceeds_ratio(areas: pd.Series, max_ratio: float) -> bool:
    return bool(areas.max() > max_ratio * areas.min())


def list_distinct_scales(scales: Collection[str]) -> list[str]:
    """Sort `scales`, without those that another one refines, as "16-bit, step 4" does "16-bit"."""
    return sorted(
        scale for scale in scales if not any(other.startswith(f"{scale},") for other in scales)
    )


def _find_differing_channels(entries: Iterable[str]) -> dict[int, list[str]]:
    """Return the names of each one-based channel that has several, ignoring case."""
    names: dict[int, dict[str, str]] = {}
    for entry in entries:
        for number, name in enumerate(entry.split(LIST_SEPARATOR), 1):
            if name:
                names.setdefault(number, {})[name.casefold()] = name
    return {number: sorted(names[number].values()) for number in names if len(names[number]) > 1}


def _select_channels(kind: FeatureKind, channels: Collection[int]) -> list[int]:
    """Return those of `channels` that `kind` may depend on: all, for an unattributed intensity."""
    if kind.depends_on_intensity and not kind.channels:
        return sorted(channels)
    return [number for number in kind.channels if number in channels]
