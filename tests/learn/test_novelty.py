"""Detection of samples outside the training distribution, through `predict`."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage import data

import pyfijimorph as pfm
from pyfijimorph.core.arrays import rescale_image
from pyfijimorph.segment.synthetic import (
    generate_ihc_section,
    generate_smear,
    generate_tissue_field,
)
from tests.helpers import ROOT, run_cli, save_image

pytestmark = pytest.mark.slow

SHAPE = (256, 320)


def make_field(seed, shape=SHAPE):
    return generate_tissue_field(seed, atypia=seed % 2, shape=shape)[0]


OUTLIERS = {
    "photograph": (data.astronaut()[:256, :320], "colours"),
    "DAB": (generate_ihc_section(1, shape=SHAPE)[0], "colours"),
    "smear": (generate_smear(1, shape=SHAPE)[0], "colours"),
    "blank": (np.full((*SHAPE, 3), 240, np.uint8), "blank"),
    "blurred": (ndimage.gaussian_filter(make_field(101), (4, 4, 0)), "blurred"),
    "half": (rescale_image(make_field(103, (512, 640)), 0.5), "smaller"),
    "double": (rescale_image(make_field(102, (128, 160)), 2), "enlarged"),
}


@pytest.fixture(scope="module", params=["nuclei", "rats"])
def classifier(request, tmp_path_factory):
    images = {f"{seed}": make_field(seed) for seed in range(24)}
    options = {"labels": [("benign", "malignant")[seed % 2] for seed in range(24)], "folds": 2}
    settings = {"learn.permutations": 0, "learn.explain": False}
    output_directory = tmp_path_factory.mktemp("trust")
    pfm.train(
        images,
        output_directory,
        recipe=request.param,
        classifiers="NaiveBayes",
        settings=settings,
        **options,
    )
    return output_directory


def test_predict_flags_outliers_and_trusts_inliers(classifier, tmp_path):
    inliers = {f"inlier {seed}": make_field(seed) for seed in range(30, 60)}
    outliers = {name: pixels for name, (pixels, _) in OUTLIERS.items()}
    result = pfm.predict(classifier, inliers | outliers, tmp_path / "a")
    predictions = result.predictions.set_index("image")
    for name, (_, expected_reason) in OUTLIERS.items():
        assert not predictions.at[name, "trusted"], name
        assert expected_reason in predictions.at[name, "reason"], name
    assert predictions.loc[list(inliers), "trusted"].mean() >= 0.9
    assert predictions["probability"].notna().all()
    assert "of them can&#39;t be trusted" in result.report.read_text("utf-8")

    single = pfm.predict(classifier, {"half": OUTLIERS["half"][0]}, tmp_path / "b").predictions
    assert single["reason"][0] == predictions.at["half", "reason"]


def test_predict_scores_untrusted_images_but_excludes_them_from_votes(classifier, tmp_path):
    images = {"a": make_field(30), "b": OUTLIERS["photograph"][0], "c": OUTLIERS["DAB"][0]}
    for name, pixels in images.items():
        save_image(tmp_path / "new" / f"{name}.png", pixels)
    sheet = "image,class,group\na.png,benign,x\nb.png,benign,x\nc.png,malignant,y"
    (tmp_path / "labels.csv").write_text(sheet)
    process = run_cli(
        "predict", classifier, "new", "--labels", "labels.csv", "-o", "out", cwd=tmp_path
    )
    assert process.returncode == 0
    assert "2 of 3 samples are untrusted" in process.stderr
    result = pfm.Result(tmp_path / "out")
    groups = result.groups
    assert result.metrics["n"][0] == 3
    assert list(groups["untrusted"]) == [1, 1]
    assert groups["p(benign)"][0] == result.predictions["p(benign)"][0]
    assert pd.isna(groups["predicted"][1])


def test_predict_rejects_other_field_size_only_for_size_dependent_features(classifier, tmp_path):
    larger = [make_field(31, (400, 500))]
    if pfm.Result(classifier).record["recipe"]["name"] == "nuclei":
        assert pfm.predict(classifier, larger, tmp_path).predictions["trusted"].all()
    else:
        with pytest.raises(pfm.PyfijimorphError, match="crop it"):
            pfm.predict(classifier, larger, tmp_path)


def test_predict_flags_table_row_with_outlying_feature(classifier, tmp_path):
    rows = pfm.Result(classifier).features.drop(columns="class")[:4].copy()
    name = rows.columns[2]
    rows.loc[3, name] *= 50
    predictions = pfm.predict(classifier, rows, tmp_path).predictions
    assert list(predictions["trusted"]) == [True] * 3 + [False]
    assert f"high {name}" in predictions["reason"][3]


def test_predict_leaves_trust_undefined_for_old_classifier_format(tmp_path):
    released_classifier = ROOT / "tests" / "released" / "classifier.pfm"
    sheet = pd.DataFrame({"image": ["a"], "group": ["x"]})
    result = pfm.predict(
        released_classifier, {"a": make_field(1, (160, 192))}, tmp_path, labels=sheet
    )
    assert result.predictions["trusted"].isna().all()
    assert result.groups["predicted"].notna().all()
    assert result.predictions["reason"][0].startswith("Can't tell")
