"""Class comparisons that follow the kinds of the features."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from pyfijimorph.core.feature_kinds import COUNT, FeatureKind
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.stats.comparability import MeasurementMetadata
from pyfijimorph.stats.hypothesis_tests import compare_classes

STUDY_COUNT = 1000
PERCENTAGE_KINDS = {"Count": COUNT, "Percent": FeatureKind("fraction", "Count")}
INTENSITY_KINDS = {
    "Area": FeatureKind("length", "objects"),
    "Mean C1": FeatureKind("intensity", "objects", channels=(1,)),
    "Mean C2": FeatureKind("intensity", "objects", channels=(2,)),
}


def create_samples(features, fields_per_animal):
    """Label the rows as consecutive fields of animals, of which the second half is treated."""
    samples = pd.DataFrame(features)
    rows = np.arange(len(samples))
    labels = {
        "image": rows.astype(str),
        "class": np.where(rows < len(rows) / 2, "control", "treated"),
        "group": (rows // fields_per_animal).astype(str),
    }
    return pd.concat([samples, pd.DataFrame(labels)], axis=1)


def create_metadata(samples, kinds, **image_columns):
    return MeasurementMetadata(kinds, pd.DataFrame(image_columns, samples["image"]))


def compute_statistics(samples, kinds, **image_columns):
    metadata = create_metadata(samples, kinds, **image_columns)
    return compare_classes(samples, metadata=metadata)["statistics"].set_index("feature")


def test_percentage_is_pooled_over_cells_of_animal():
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 60, 24)
    counts[0] = 0
    positives = rng.binomial(counts, 0.3)
    percentages = 100 * pd.Series(positives) / pd.Series(counts)
    samples = create_samples({"Count": counts, "Percent": percentages}, 3)
    pooled = 100 * positives.reshape(8, 3).sum(axis=1) / counts.reshape(8, 3).sum(axis=1)
    expected = scipy.stats.ttest_ind(pooled[:4], pooled[4:], equal_var=False).pvalue
    assert compute_statistics(samples, PERCENTAGE_KINDS)["p"]["Percent"] == pytest.approx(expected)


def test_false_positive_rate_is_nominal_for_unequal_cell_counts():
    """Each animal has a small hot field. Only the treated animals' other fields are large."""
    rng = np.random.default_rng(1)
    cell_counts = np.array([[10, 90, 0]] * 6 + [[40, 180, 180]] * 6).ravel()
    rates = rng.uniform(0.15, 0.25, (STUDY_COUNT, 12, 1)) * [3, 1, 1]
    positives = rng.binomial(cell_counts, rates.reshape(STUDY_COUNT, -1))
    percentages = 100 * pd.DataFrame(positives.T).div(cell_counts, axis=0).add_prefix("Percent ")
    samples = create_samples({"Count": cell_counts, **percentages}, 3)
    kinds = dict.fromkeys(percentages, PERCENTAGE_KINDS["Percent"])
    assert 0.03 <= (compute_statistics(samples, kinds)["p"][list(kinds)] < 0.05).mean() <= 0.07
    assert (compute_statistics(samples, {})["p"][list(kinds)] < 0.05).mean() > 0.2


def test_false_positive_rate_is_nominal_for_unequal_areas():
    rng = np.random.default_rng(2)
    areas = rng.uniform(0.5e5, 1.5e5, 24) * np.repeat([1, 3], 12)
    densities = rng.normal(1e-3, 1e-4, (STUDY_COUNT, 12)).repeat(2, axis=1)
    counts = pd.DataFrame(rng.poisson(densities * areas).T).add_prefix("Count ")
    samples = create_samples(counts, 2)
    statistics = compute_statistics(samples, dict.fromkeys(counts, COUNT), measured_area=areas)
    assert list(statistics.index) == [f"{name} per megapixel" for name in counts]
    assert 0.03 <= (statistics["p"] < 0.05).mean() <= 0.07


@pytest.mark.parametrize("seed", range(5))
def test_splitting_field_changes_no_p_value(seed):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame({"animal": rng.integers(0, 8, 400), "x": rng.random(400)})
    cells = cells.assign(is_positive=rng.random(400) < 0.3, size=rng.normal(50, 9, 400))
    kinds = {**PERCENTAGE_KINDS, "Area": INTENSITY_KINDS["Area"]}

    def compute_p_values(boundaries):
        """Split each animal's field at its x in `boundaries`; 1 leaves the field whole."""
        fields = cells.groupby(["animal", cells["x"] > boundaries[cells["animal"]]])
        samples = fields.agg(
            Count=("x", "size"), Percent=("is_positive", "mean"), Area=("size", "mean")
        )
        animals, is_right = np.array(samples.index.tolist()).T
        samples = create_samples(samples.reset_index(drop=True), 1)
        samples = samples.assign(
            **{"class": np.where(animals < 4, "a", "b")}, group=animals.astype(str)
        )
        areas = np.abs(is_right - boundaries[animals])
        objects = samples["Count"].to_numpy()
        return list(compute_statistics(samples, kinds, measured_area=areas, objects=objects)["p"])

    boundaries = np.where(np.arange(8) % 3, 1, rng.uniform(0.2, 0.8, 8))
    assert compute_p_values(boundaries) == pytest.approx(compute_p_values(np.ones(8)))


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("intensity_scale", ["8-bit", "16-bit"], ["Mean C1", "Mean C2"]),
        ("intensity_scale", ["16-bit, step 1", "16-bit, step 16"], ["Mean C1", "Mean C2"]),
        ("intensity_scale", ["16-bit", "16-bit, step 16"], []),
        ("channel_names", ["DAPI; GFP", "dapi; RFP"], ["Mean C2"]),
        ("channel_names", ["DAPI; GFP", ""], []),
        ("saturated_channels", ["", "2"], []),
    ],
)
def test_incomparable_intensities_are_neither_tested_nor_learned(column, values, expected):
    rng = np.random.default_rng(0)
    samples = create_samples({name: rng.normal(size=8) for name in INTENSITY_KINDS}, 1)
    image_columns = {column: np.repeat(values, 4)}
    statistics = compute_statistics(samples, INTENSITY_KINDS, **image_columns)
    assert list(statistics.index[statistics["p"].isna()]) == expected
    assert statistics["note"][expected].str.contains("differ").all()
    assert (statistics["note"]["Mean C2"] == "saturated objects") == (
        column == "saturated_channels"
    )

    features = list(INTENSITY_KINDS)
    metadata = create_metadata(samples, INTENSITY_KINDS, **image_columns)
    config = metadata.exclude_incomparable_features(ValidationConfig(), samples, features)
    (indices,) = config.resolve_feature_sets(features).values()
    assert set(features) - {features[index] for index in indices} == set(expected)


def test_classes_with_equal_scales_are_tested_beside_class_with_other_scale():
    samples = create_samples({"Mean C1": np.random.default_rng(0).normal(size=9)}, 1)
    samples["class"] = np.repeat(list("abc"), 3)
    scales = np.repeat(["8-bit", "8-bit", "16-bit"], 3)
    statistics = compute_statistics(samples, INTENSITY_KINDS, intensity_scale=scales)
    assert list(statistics["p"].notna()) == list(statistics["b"] != "c")
