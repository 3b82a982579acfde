"""Tests of the `predict` job."""

import json
import re
import shutil
import zipfile

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge import weka
from pyfijimorph.bridge.formats.arff import read_arff, to_arff
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import read_pixels, save_image
from tests.io.helpers import serialize_in_list
from tests.jobs.helpers import save_calibrated_tiff
from tests.learn.helpers import make_feature_table, run_weka_cli

PROBABILITY_COLUMNS = ["p(malignant)", "p(benign)"]


@pytest.fixture(scope="module")
def training_result(study, tmp_path_factory):
    return pfm.train(
        study / "images",
        tmp_path_factory.mktemp("trained"),
        labels=study / "labels.csv",
        pixel_size=0.5,
        folds=3,
        classifiers=["RotationForest", "JRip", "PART", "LMT"],
    )


def generate_unseen_image(seed):
    return generate_tissue_field(100 + seed, atypia=2 * (seed % 2), shape=(160, 192))[0]


def test_predict_scores_test_cohort_like_evaluate(training_result, study, tmp_path):
    for seed in range(8):
        save_image(
            tmp_path / "new" / ("benign", "malignant")[seed % 2] / f"new{seed % 4}" / f"{seed}.png",
            generate_unseen_image(seed),
        )
    file = shutil.copy(training_result.folder / "classifier.pfm", tmp_path)
    result = pfm.predict(file, tmp_path / "new", tmp_path / "out", pixel_size=0.5)
    assert list(result.groups["samples"]) == [2] * 4 and list(result.metrics["level"]) == [
        "sample",
        "group",
    ]
    assert result.metrics["accuracy"][0] >= 0.75
    tables = [job_result.folder / "features.csv" for job_result in (training_result, result)]
    evaluated = pfm.evaluate(
        tables[0], test=tables[1], classifiers="RotationForest", folds=3
    ).predictions
    np.testing.assert_allclose(
        result.predictions[PROBABILITY_COLUMNS],
        evaluated.query("validation == 'test'")[PROBABILITY_COLUMNS],
    )


def test_predict_excludes_training_images_from_scoring(training_result, study, tmp_path):
    for path in (study / "images").glob("*/*"):
        save_image(tmp_path / "copies" / path.parent.name / f"{path.stem}.tif", read_pixels(path))
    result = pfm.predict(
        training_result.folder, tmp_path / "copies", tmp_path / "out", pixel_size=0.5
    )
    assert len(result.predictions) == 12 and "metrics" not in result.tables
    table = pfm.predict(
        training_result.folder, training_result.features.drop(columns="group"), tmp_path / "rows"
    )
    assert "metrics" not in table.tables
    np.testing.assert_allclose(
        table.predictions[PROBABILITY_COLUMNS], result.predictions[PROBABILITY_COLUMNS]
    )


def test_train_gives_same_classifier_from_images_and_their_table(training_result, tmp_path):
    from_table = pfm.train(training_result.folder / "features.csv", tmp_path / "model")
    image = save_image(tmp_path / "new.png", generate_unseen_image(1))
    first, second = (
        pfm.predict(job_result.folder, image, tmp_path / "out", pixel_size=0.5).predictions
        for job_result in (training_result, from_table)
    )
    assert first.equals(second)
    with pytest.raises(InputError, match="--pixel-size has no use with a table"):
        pfm.train(training_result.features, tmp_path / "model", pixel_size=1)


@pytest.mark.slow
def test_every_listed_classifier_round_trips(tmp_path):
    table = make_feature_table().assign(e=list("xy") * 20)
    test_table = make_feature_table(seed=1).assign(e=list("xy") * 20)
    for name in weka.SHORT_NAMES:
        training_result = pfm.train(table, tmp_path / name, classifiers=name, folds=2)
        from_classifier_file, from_weka_model = (
            pfm.predict(path, test_table, tmp_path / "out").predictions[PROBABILITY_COLUMNS]
            for path in (training_result.folder, training_result.folder / "weka" / f"{name}.model")
        )
        assert from_classifier_file.equals(from_weka_model) and np.allclose(
            from_classifier_file.sum(axis=1), 1
        ), name


def test_predict_applies_weka_explorer_model_to_images_and_tables(training_result, study, tmp_path):
    table = read_arff(training_result.folder / "features.arff")
    table = table[["class", *table.columns[:-1]]]  # Explorer lets any attribute be the class
    (arff := tmp_path / "t.arff").write_text(to_arff(table, table.attrs["relation"]))
    model = tmp_path / "explorer.model"
    run_weka_cli("NaiveBayes", tmp_path, "-t", arff, "-c", "first", "-d", model, "-no-cv")
    stdout = run_weka_cli("NaiveBayes", tmp_path, "-l", model, "-T", arff, "-c", "first", "-p", "0")
    expected = re.findall(r"\d:\w+ +\d:(\w+)", stdout)
    rows = pfm.predict(model, training_result.folder / "features.csv", tmp_path / "a")
    images = pfm.predict(model, study / "images", tmp_path / "b", pixel_size=0.5)
    assert list(rows.predictions["predicted"]) == list(images.predictions["predicted"]) == expected
    with pytest.raises(InputError, match="training table was in µm"):
        pfm.predict(model, study / "images", tmp_path / "b")


def test_predict_excludes_training_groups_from_scoring(training_result, tmp_path):
    groups = ["P 00", "other", "other", "another", "another"]  # trained as patient0
    rows = ["image,class,group"]
    for seed, group in enumerate(groups):
        save_image(tmp_path / "new" / f"{seed}.png", generate_unseen_image(seed))
        rows.append(f"{seed}.png,{('benign', 'malignant')[seed % 2]},{group}")
    (sheet := tmp_path / "labels.csv").write_text("\n".join(rows))
    result = pfm.predict(
        training_result.folder, tmp_path / "new", tmp_path / "out", labels=sheet, pixel_size=0.5
    )
    assert (len(result.predictions), result.metrics["n"][0]) == (5, 4)
    with pytest.raises(InputError, match=f"Both tables have the groups {groups[0]};"):
        pfm.evaluate(training_result.features, test=result.features, folds=3)


def test_predict_rejects_image_with_smaller_measured_area(training_result, tmp_path):
    for name, columns in (("half", 96), ("speck", 2)):
        save_image(tmp_path / "new" / f"{name}.png", generate_unseen_image(columns))
        save_image(tmp_path / "folds" / f"{name}.png", np.indices((160, 192))[1] < columns)
    options = {"exclude": tmp_path / "folds", "pixel_size": 0.5}
    result = pfm.predict(training_result.folder, tmp_path / "new", tmp_path / "out", **options)
    assert list(result.predictions["image"]) == ["speck.png"]
    assert "50% of the training images'" in result.failures["half.png"]


def test_train_writes_weka_models_and_rules(training_result):
    assert "JRIP rules" in (training_result.folder / "weka" / "JRip.txt").read_text()
    assert "PART decision list" in (training_result.folder / "weka" / "PART.txt").read_text()
    assert "Logistic model tree" in (training_result.folder / "weka" / "LMT.txt").read_text()
    table = weka.read_arff((training_result.folder / "features.arff").read_text(), "features")[0]
    assert weka.predict_probabilities(
        [(training_result.folder / "weka" / "LMT.model").read_bytes()], [table]
    )[0].shape == (12, 2)


def test_predict_resamples_other_scale_and_rejects_other_field_size(training_result, tmp_path):
    rgb = generate_unseen_image(1)
    directory = tmp_path / "new"
    save_calibrated_tiff(directory / "same.tif", rgb, 0.5)
    save_calibrated_tiff(directory / "finer.tif", rgb.repeat(2, 0).repeat(2, 1), 0.25)
    save_calibrated_tiff(directory / "wider.tif", np.hstack([rgb, rgb]), 0.5)
    result = pfm.predict(training_result.folder, directory, tmp_path / "out")
    assert (
        list(result.failures) == ["wider.tif"]
        and "training fields were 192×160" in result.failures["wider.tif"]
    )
    finer, same = result.features["Total Area"]
    assert finer == pytest.approx(same, rel=0.05)
    with pytest.raises(InputError, match=r"no pixel size.*--pixel-size"):
        pfm.predict(
            training_result.folder, save_image(tmp_path / "bare.png", rgb), tmp_path / "out"
        )


def copy_with_modified_member(training_result, tmp_path, member, modify):
    with (
        zipfile.ZipFile(training_result.folder / "classifier.pfm") as source,
        zipfile.ZipFile(tmp_path / "x.pfm", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(
                name, modify(source.read(name)) if name == member else source.read(name)
            )
    return tmp_path / "x.pfm"


def make_first_step_replacer(step):
    def modify(content):
        manifest = json.loads(content)
        manifest["recipe"]["steps"][0] = step
        return json.dumps(manifest)

    return modify


@pytest.mark.parametrize(
    ("member", "modify", "message"),
    [
        (
            "0.model",
            lambda _: weka.WEKA.call(serialize_in_list, "java.util.PriorityQueue"),
            "aren't safe",
        ),
        ("manifest.json", lambda text: text.replace(b'"format": ', b'"format": 9', 1), "upgrade"),
        ("manifest.json", lambda text: text.replace(b'"centre": [', b'"centre": [1,'), "damaged"),
        ("manifest.json", lambda text: text.replace(b'"mean": [', b'"mean": [1,'), "damaged"),
        ("manifest.json", lambda text: text[:40], "damaged"),
        (
            "manifest.json",
            make_first_step_replacer({"step": "macro", "file": "manifest.json"}),
            "--allow-macro",
        ),
        ("manifest.json", make_first_step_replacer({"step": "macro", "file": __file__}), "damaged"),
    ],
)
def test_predict_rejects_unsafe_or_damaged_classifier_file(
    training_result, study, tmp_path, member, modify, message
):
    with pytest.raises(InputError, match=message):
        pfm.predict(
            copy_with_modified_member(training_result, tmp_path, member, modify),
            study / "images",
            tmp_path / "out",
        )
    assert not (tmp_path / "out").exists()
