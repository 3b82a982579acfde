"""analyze_particles against ImageJ's Summary table."""

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge import imagej, jvm
from pyfijimorph.bridge.pixels import to_image
from tests.helpers import SHARED, needs_shared, read_pixels
from tests.io.helpers import make_ragged_labels


def compute_imagej_summary(mask, pixel_size, flag, min_size):
    """Run Analyze Particles with ImageJ's filters and Summary table, in the ImageJ process."""
    analyzer_class = jvm.get_java_class("ij.plugin.filter.ParticleAnalyzer")
    table_class = jvm.get_java_class("ij.measure.ResultsTable")
    image = to_image(mask)
    image.getCalibration().pixelWidth = image.getCalibration().pixelHeight = pixel_size
    image.getProcessor().setThreshold(255, 255, 2)
    summary = table_class()
    jvm.get_java_class("ij.plugin.filter.Analyzer").setRedirectImage(None)
    analyzer_class.setSummaryTable(summary)
    options = analyzer_class.DISPLAY_SUMMARY | (getattr(analyzer_class, flag) if flag else 0)
    analyzer_class(options, 59521, table_class(), min_size, 1e9).analyze(image)
    return {str(name): float(summary.getValue(name, 0)) for name in list(summary.getHeadings())[1:]}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("flag", "options"),
    [
        ("", {}),
        ("INCLUDE_HOLES", {"include_holes": True}),
        ("EXCLUDE_EDGE_PARTICLES", {"exclude_edges": True}),
    ],
)
def test_summary_equals_imagej(seed, flag, options):
    mask = np.pad(make_ragged_labels(seed) > 0, ((0, 3), (3, 0)))
    mask[::13] = mask[:, ::17] = False
    pixel_size = 0.35 if seed % 2 else 1
    min_size = 3 * seed
    expected = imagej.IMAGEJ.call(compute_imagej_summary, mask, pixel_size, flag, min_size)
    result = pfm.analyze_particles(mask, min_size=min_size, pixel_size=pixel_size, **options)
    pd.testing.assert_series_equal(result.summary, pd.Series(expected), rtol=1e-6)


def test_touching_labels_are_measured_separately():
    labels = make_ragged_labels(9)
    result = pfm.analyze_particles(labels * 7)
    np.testing.assert_array_equal(result.labels, labels)
    for label in result.particles.index[::5]:
        isolated = pfm.analyze_particles(labels == label).particles
        np.testing.assert_array_equal(isolated.iloc[0], result.particles.loc[label])


def test_empty_mask_gives_zero_count_and_nan_means():
    summary, particles, _ = pfm.analyze_particles(np.zeros((9, 9), bool))
    assert summary.dropna().to_dict() == {"Count": 0, "Total Area": 0, "%Area": 0}
    assert len(summary) == 16
    assert particles.empty
    assert "Area" in particles


def test_percent_area_is_relative_to_region():
    mask, region = np.zeros((2, 20, 20), bool)
    mask[2:6, 8:12] = True
    region[:, :10] = True
    assert pfm.analyze_particles(mask, region=region).summary["%Area"] == 100 * 8 / 200


@needs_shared
def test_summary_after_watershed_equals_reference():
    directory = SHARED / "reference" / "ucsb"
    expected_rows = pd.read_csv(directory / "summary-watershed.csv", index_col=0)[::12]
    for name, expected in expected_rows.iterrows():
        image = tifffile.imread(SHARED / "data" / "ucsb" / "images" / f"{name}.tif")
        enhanced = pfm.bilateral(pfm.clahe(image))
        mask = imagej.apply_watershed(read_pixels(directory / "tws-masks" / f"{name}.png") > 0)
        summary = pfm.analyze_particles(mask, enhanced, min_size=30).summary
        np.testing.assert_allclose(summary, expected[:16].astype(float), rtol=1e-9)
