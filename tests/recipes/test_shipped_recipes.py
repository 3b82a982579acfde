"""The shipped histology and cytology recipes, end to end."""

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.segment.synthetic import generate_smear, generate_tissue_field
from tests.helpers import needs_pytorch, save_image


@pytest.fixture(scope="module")
def smears(tmp_path_factory):
    """Three classes of four patients with two images each."""
    directory = tmp_path_factory.mktemp("smears")
    for seed, (class_index, patient, _) in enumerate(np.ndindex(3, 4, 2)):
        class_name = ("benign", "fibroadenoma", "malignant")[class_index]
        image = generate_smear(seed, radius=8 + 3 * class_index, shape=(200, 240))[0]
        save_image(directory / class_name / f"{class_name}-{patient}" / f"{seed}.png", image)
    return directory


@pytest.mark.slow
def test_nuclei_classifies_and_explains_study_with_blank_image(images, tmp_path):
    save_image(images / "benign" / "blank.png", np.full((160, 192, 3), 245, np.uint8))
    result = pfm.train(
        images, tmp_path / "out", recipe="nuclei", folds=3, settings={"learn.permutations": 3}
    )
    assert result.metrics["auc"].item() > 0.9
    assert result.features["density"].min() == 0
    assert len(result.influence) == 39
    assert "atypicality" in result.particles
    assert "What drives the decision" in result.report.read_text("utf-8")


def test_summarise_rejects_misspelt_measure(images, tmp_path):
    settings = {"summarise.measures": ["solidty"]}
    with pytest.raises(pfm.PyfijimorphError, match="did you mean 'solidity'"):
        pfm.run(images, tmp_path / "out", recipe="nuclei", settings=settings)


@pytest.mark.slow
def test_fnac_pearson_fits_curves_and_counts_overlaps(smears, tmp_path):
    result = pfm.run(smears, tmp_path / "a", recipe="fnac-pearson", folds=3)
    assert len(result.pearson) == 15
    assert result.pearson.query("feature == 'area'")["means_differ"].all()
    areas = result.descriptives.query("feature == 'area'").set_index("class")["median"]
    assert areas["malignant"] == pytest.approx(np.pi * 14**2, rel=0.2)

    y, x = np.indices((80, 160))
    nuclei = np.min([np.hypot(y - 40, x - centre) for centre in (30, 90, 113)], axis=0) < 14
    pixels = np.where(nuclei[..., None], (90, 60, 140), (225, 220, 230)).astype(np.uint8)
    image = save_image(tmp_path / "pair.png", pixels)
    counts = pfm.run(image, tmp_path / "b", recipe="fnac-pearson").images.iloc[0]
    assert (counts["objects"], counts["overlapping"]) == (1, 1)
    assert len(pfm.preview(image, recipe="fnac-pearson", vary="channel.name").axes) == 11


@pytest.mark.slow
def test_fnac_ensemble_classifies_each_patient(smears, tmp_path):
    classifier = "Subspace trained NaiveBayes"
    result = pfm.train(
        smears, tmp_path / "a", recipe="fnac-ensemble", classifiers=classifier, folds=3
    )
    patient_metrics = result.metrics.query("level == 'group'")
    assert list(patient_metrics["rule"]) == ["mean support", "majority vote"]
    assert set(patient_metrics["n"]) == {12}
    assert patient_metrics["accuracy"].min() > 0.8
    image = save_image(tmp_path / "new.png", generate_smear(99, radius=11, shape=(200, 240))[0])
    predictions = pfm.predict(result.folder, image, tmp_path / "b").predictions
    assert predictions["predicted"].item() == "fibroadenoma"


@pytest.mark.slow
def test_fnac_ensemble_compares_four_clustering_methods(smears, tmp_path):
    options = {"recipe": "fnac-ensemble", "classifiers": "NaiveBayes", "folds": 3}
    comparison = pfm.compare(smears, tmp_path, vary="hybrid.clustering", **options).comparison
    assert len(comparison) == 4
    assert set(comparison["validation"]) == {"grouped"}
    assert comparison["accuracy"].min() > 0.7


@needs_pytorch
@pytest.mark.slow
def test_clahe_cnn_trains_network_reproducibly(study, tmp_path):
    options = {
        "recipe": "clahe-cnn",
        "classifiers": "LeNet -E 15",
        "folds": 4,
        "settings": {"crops.size": 40},
    }
    result = pfm.train(study / "images", tmp_path / "a", **options)
    assert result.metrics["auc"].item() > 0.9
    assert result.crop_scores["image"].nunique() == 12
    expected_features = {"lab_a mean", "grey_laws_E5E5 mean", "grey_fractal_dimension mean"}
    assert expected_features <= set(result.features)
    rerun = pfm.run(study / "images", tmp_path / "b", **options)
    pd.testing.assert_frame_equal(rerun.predictions, result.predictions)
    image = save_image(
        tmp_path / "new.png", generate_tissue_field(77, atypia=2, shape=(160, 192))[0]
    )
    predictions = pfm.predict(result.folder, image, tmp_path / "c").predictions
    assert predictions["predicted"].item() == "malignant"
