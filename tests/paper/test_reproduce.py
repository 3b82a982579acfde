"""Reproduction of the main paper."""

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.paper.tables import TABLE_4, compute_printed_variants
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import save_image


@pytest.mark.parametrize("classifier", TABLE_4.index)
def test_compute_printed_variants_matches_published_table_4(classifier):
    row = TABLE_4.loc[classifier]
    tp = round(35 * row["sensitivity"])
    tn = round(35 * row["specificity"])
    y_pred = np.repeat([0, 1, 0, 1], [tp, 35 - tp, 35 - tn, tn])
    actual = compute_printed_variants(np.repeat([0, 1], 35), np.eye(2)[y_pred], 1)[0]
    assert actual == pytest.approx([row["bcr"], row["f_measure"]], abs=0.002)


def write_ucsb_dataset(directory, shape):
    """Write images and masks in the UCSB layout; `shape` counts arrays, classes and images."""
    for seed, (array, class_index, number) in enumerate(np.ndindex(shape)):
        rgb, labels = generate_tissue_field(seed, atypia=class_index, shape=(170, 200))
        name = f"ytma{array}_010704_{('benign', 'malignant')[class_index]}{number + 1}"
        save_image(directory / "Breast Cancer Cells" / f"{name}_ccd.tif", rgb)
        save_image(
            directory / "GroundTruth" / f"{name.upper()}.TIF",
            (labels > 0).astype(np.uint8) * 255,
        )


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 2, 3), "at least 10 UCSB images.* has 6; add 4 or more"),
        ((4, 1, 3), "has only benign images; add"),
    ],
)
def test_reproduce_rejects_insufficient_images_before_any_work(tmp_path, shape, message):
    write_ucsb_dataset(tmp_path / "data", shape)
    with pytest.raises(InputError, match=message) as error:
        pfm.reproduce(tmp_path / "data", tmp_path / "out")
    assert "--folds" not in str(error.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_reproduce_writes_tables_and_figures_from_ucsb_layout(tmp_path):
    write_ucsb_dataset(tmp_path / "data", (2, 2, 3))
    result = pfm.reproduce(tmp_path / "data", tmp_path / "out")
    split = result.record["table_1"]
    assert len(split["trained_on"]) == 4
    assert not set(split["trained_on"]) & set(result.table1_window_images["image"])
    table = result.table4.set_index(["classifier", "metric"])
    assert len(table) == 8 * 9
    assert table["published"]["LMT", "auc"] == 0.92
    assert result.table1_window.query("method == 'TWS' and metric == 'dice'")["ours"].item() > 0.85
    in_interval_count = table.drop(["bcr", "f_measure"], level="metric")[
        "published_in_interval"
    ].sum()
    assert f"{in_interval_count} of 56 for Table 4" in result.report.read_text("utf-8")
    assert (len(result.table4_variants), len(result.table5_top_k)) == (64, 16)
    assert {path.stem[:7] for path in result.folder.glob("*.png")} == {
        f"figure{n}" for n in range(2, 8)
    }
