import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.segment.cells.scores import ANY_CLASS
from tests.cell_images import generate_cell_image
from tests.helpers import ROOT, needs_pytorch, save_image

RELEASED_MODEL = ROOT / "tests/released/cell-model-1.npz"


@pytest.mark.slow
@needs_pytorch
def test_train_cells_learns_from_points_inside_regions(tmp_path):
    region = np.zeros((160, 160), np.uint8)
    region[:, :96] = 255
    tables = []
    for seed in range(4):
        rgb, points = generate_cell_image(seed)
        save_image(tmp_path / "images" / f"{seed}.png", rgb)
        save_image(tmp_path / "regions" / f"{seed}.png", region)
        tables.append(points[points["x"] < 96].assign(image=f"{seed}.png"))
    result = pfm.train_cells(
        tmp_path / "images",
        tmp_path / "model",
        annotations=pd.concat(tables),
        include=tmp_path / "regions",
        steps=80,
    )
    assert result.scores["image"].nunique() == 1
    assert result.summary.set_index("class").at[ANY_CLASS, "f1"] > 0.8

    rgb, points = generate_cell_image(100)
    model = result.folder / "cell_model.npz"
    features = pfm.run([rgb], tmp_path / "run", recipe="ihc", cell_model=model).features
    assert features.at[0, "Count"] == pytest.approx(len(points), abs=1)
    assert features.at[0, "Positive"] == (points["class"] == "positive").sum()


def test_slide_and_run_agree_with_cell_model(tmp_path):
    rgb, points = generate_cell_image(102, size=320)
    image = save_image(tmp_path / "section.tif", rgb)
    options = {"recipe": "ihc", "cell_model": RELEASED_MODEL}
    run = pfm.run(image, tmp_path / "run", **options)
    slide = pfm.slide(image, tmp_path / "slide", field_size=200, **options)
    expected = points["class"].value_counts().to_dict()
    assert run.particles["cell_type"].value_counts().to_dict() == expected
    assert slide.particles["cell_type"].value_counts().to_dict() == expected
    expected_index = 100 * expected["positive"] / len(points)
    assert slide.slides.at[0, "Percent positive"] == pytest.approx(expected_index, abs=0.01)


def test_corrected_outlines_are_classified(tmp_path):
    rgb, points = generate_cell_image(103)
    labels = np.zeros(rgb.shape[:2], np.uint8)
    for label, (x, y) in enumerate(points[["x", "y"]].to_numpy()[:5], 1):
        labels[y - 4 : y + 4, x - 4 : x + 4] = label
    options = {"recipe": "ihc", "cell_model": RELEASED_MODEL, "corrected": [labels]}
    particles = pfm.run([rgb], tmp_path / "run", **options).particles
    expected = points[:5].sort_values(["y", "x"])["class"]
    assert list(particles.sort_values(["Y", "X"])["cell_type"]) == list(expected)


def test_cell_model_is_rejected_with_masks(tmp_path):
    rgb, _ = generate_cell_image(0)
    with pytest.raises(pfm.PyfijimorphError, match="--cell-model finds the cells itself"):
        pfm.run([rgb], tmp_path, recipe="ihc", masks=[rgb[..., 0]], cell_model=RELEASED_MODEL)
