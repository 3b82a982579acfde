"""Tests of the `run` job, and of `train` on images."""

import json

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.arff import read_arff
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import hash_file
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import (
    FIJI_HOME,
    QUICK_OPTIONS,
    SHARED,
    needs_fiji,
    needs_shared,
    read_pixels,
    run_cli,
    run_python,
    save_image,
)
from tests.jobs.helpers import save_calibrated_tiff

RGB_IMAGE, TRUE_LABELS = generate_tissue_field(1, shape=(160, 192))


def test_run_gives_same_results_for_label_sheet_and_class_directories(study, tmp_path):
    by_directory = pfm.run(study / "images", tmp_path / "a", **QUICK_OPTIONS)
    by_sheet = pfm.run(
        study / "images", tmp_path / "b", labels=study / "labels.csv", **QUICK_OPTIONS
    )
    assert list(by_directory.features["image"][:2]) == ["benign/00.png", "malignant/01.png"]
    pd.testing.assert_frame_equal(by_directory.features, by_sheet.features.drop(columns="group"))
    k_fold_metrics = by_sheet.metrics.query("validation == 'k-fold'").reset_index(drop=True)
    pd.testing.assert_frame_equal(by_directory.metrics, k_fold_metrics)
    arff = read_arff(by_sheet.folder / "features.arff")
    assert arff.shape == (12, 17) and list(arff["class"].cat.categories) == ["malignant", "benign"]
    areas = np.bincount(read_pixels(tmp_path / "a" / "labels" / "benign" / "00.tif").ravel())[1:]
    assert list(by_directory.particles.query("image == 'benign/00.png'")["Area"]) == list(areas)
    assert set(by_sheet.figures()) == {"roc", "ranking", "distributions"}


@needs_shared
@pytest.mark.parametrize("fiji", [None, pytest.param(FIJI_HOME, marks=needs_fiji, id="fiji")])
@pytest.mark.slow
def test_paper_recipe_matches_fiji_reference_features(tmp_path, fiji):
    reference = SHARED / "reference" / "ucsb"
    expected = pd.read_csv(reference / "summary.csv", index_col=0)[:: 10 if fiji else 1]
    images = [SHARED / "data" / "ucsb" / "images" / f"{name}.tif" for name in expected.index]
    labels = SHARED / "data" / "ucsb" / "labels.csv"
    result = pfm.run(
        images,
        tmp_path,
        recipe="paper",
        labels=labels,
        pixel_model=reference / "nuclei.model.gz",
        fiji=fiji,
    )
    np.testing.assert_allclose(result.features.iloc[:, 1:17], expected.iloc[:, :16], rtol=1e-9)
    assert result.record["engines"]["tws"] == ("fiji" if fiji else "embedded")
    if not fiji:
        k_fold_metrics = result.metrics.query("validation == 'k-fold'")
        assert list(k_fold_metrics["tp"] + k_fold_metrics["tn"]) == [49, 49, 43, 47, 41, 47, 43, 42]
        assert list(k_fold_metrics["auc"].round(3)) == [
            0.888,
            0.881,
            0.812,
            0.871,
            0.784,
            0.799,
            0.735,
            0.754,
        ]


@pytest.mark.parametrize("recipe", ["paper", "rats", "siox", "mixture-modeling"])
def test_run_segments_nuclei_and_finds_none_in_blank_image(tmp_path, recipe):
    save_image(tmp_path / "in" / "field.png", RGB_IMAGE)
    save_image(tmp_path / "in" / "blank.png", RGB_IMAGE * 0 + 245)
    result = pfm.run(tmp_path / "in", tmp_path / "out", recipe=recipe)
    predicted = read_pixels(tmp_path / "out" / "labels" / "field.tif") > 0
    truth = TRUE_LABELS > 0
    assert 2 * (predicted & truth).sum() / (predicted.sum() + truth.sum()) > 0.6
    blank = result.features.iloc[0]
    assert blank["Count"] == 0 and np.isnan(blank["Circ."]) and "metrics" not in result.tables


@pytest.mark.parametrize(
    ("pattern", "reason"), [("benign/*", "two classes"), ("*/0[0-3].png", "at least 10")]
)
def test_run_measures_without_validation_when_samples_are_too_few(study, tmp_path, pattern, reason):
    result = pfm.run(
        study / "images" / pattern, tmp_path, labels=study / "labels.csv", recipe="rats"
    )
    assert "metrics" not in result.tables and len(result.features) in (4, 6)
    assert any(reason in notice for notice in result.notices)


def test_run_isolates_failure_of_corrupt_image(images, tmp_path):
    (images / "benign" / "00.png").write_bytes(b"not an image")
    result = pfm.run(images, tmp_path / "out", **QUICK_OPTIONS)
    assert list(result.failures) == ["benign/00.png"] and len(result.features) == 11
    assert "<b>benign/00.png</b> failed" in result.report.read_text("utf-8")


def test_run_applies_pixel_size_and_rejects_mixed_scales(tmp_path):
    directory = tmp_path / "in"
    output = tmp_path / "out"
    save_calibrated_tiff(directory / "a.tif", RGB_IMAGE, 0.5)
    in_pixels = pfm.run(
        directory,
        output,
        recipe="rats",
        settings={"input.calibrated": False, "analyze_particles.min_size": 200},
    ).particles
    size_settings = {"analyze_particles.min_size": 50, "analyze_particles.size_unit": "um2"}
    result = pfm.run(directory, output, recipe="rats", settings=size_settings)
    assert (
        list(result.particles["Area"]) == list(in_pixels["Area"] / 4)
        and result.record["unit"] == "µm"
    )

    save_calibrated_tiff(directory / "b.tif", RGB_IMAGE.repeat(2, 0).repeat(2, 1), 0.25)
    with pytest.raises(InputError, match=r"can't share a table.*--resample-to"):
        pfm.run(directory, output, recipe="rats")
    areas = pfm.run(directory, output, recipe="rats", resample_to=0.5).features["Total Area"]
    assert areas[1] == pytest.approx(areas[0], rel=0.03)
    save_image(directory / "c.png", RGB_IMAGE)
    with pytest.raises(InputError, match=r"c\.png has no pixel size"):
        pfm.run(directory, output, recipe="rats")


def test_run_applies_external_masks_and_regions(tmp_path):
    labels, region, tissue_fold = np.zeros((3, 160, 192), np.uint8)
    labels[10:20, 10:20] = 1
    labels[10:20, 20:30] = 2
    labels[100:110, 10:20] = 3
    labels[10:20, 150:160] = 4
    region[:, :96] = 255
    tissue_fold[80:] = 255
    for directory, pixels in {
        "in": RGB_IMAGE,
        "in/masks": labels,
        "tumour": region,
        "folds": tissue_fold,
    }.items():
        save_image(tmp_path / directory / "a.png", pixels)
    annotations = {
        "masks": tmp_path / "in" / "masks",
        "include": tmp_path / "tumour",
        "exclude": tmp_path / "folds",
    }
    result = pfm.run(tmp_path / "in", tmp_path / "out", export=["rois", "geojson"], **annotations)
    assert list(result.particles["Area"]) == [100, 100]
    assert result.features["%Area"][0] == pytest.approx(100 * 200 / (96 * 80))
    for kind in ("rois", "geojson"):
        reimported = pfm.run(
            tmp_path / "in" / "a.png", tmp_path / kind, masks=tmp_path / "out" / kind
        )
        pd.testing.assert_frame_equal(reimported.particles, result.particles)


def test_run_accepts_cellpose_masks_in_image_directory(tmp_path):
    save_image(tmp_path / "in" / "a.tif", RGB_IMAGE)
    save_image(tmp_path / "in" / "a_cp_masks.png", TRUE_LABELS.astype(np.uint16))
    settings = {"analyze_particles.min_size": 0}
    result = pfm.run(tmp_path / "in", tmp_path / "out", masks=tmp_path / "in", settings=settings)
    assert list(result.features["Count"]) == [TRUE_LABELS.max()]


@pytest.mark.parametrize("mask", ["a_mask.png", "masks/a.png", "a.TIF"])
def test_run_ignores_masks_in_image_directory(tmp_path, mask):
    rgb, labels = generate_tissue_field(0, shape=(160, 192))
    save_image(tmp_path / "in" / "a_ccd.png", rgb)
    save_image(tmp_path / "in" / mask, labels > 0)
    result = pfm.run(tmp_path / "in", tmp_path / "out", recipe="rats")
    assert list(result.features["image"]) == ["a_ccd.png"] and mask in result.notices[0]


def test_run_puts_duplicate_images_in_same_fold(images, tmp_path):
    save_image(images / "benign" / "copy.tif", read_pixels(images / "benign" / "00.png"))
    grouped_predictions = pfm.run(images, tmp_path / "out", **QUICK_OPTIONS).predictions.query(
        "validation == 'grouped'"
    )
    assert (
        grouped_predictions[grouped_predictions["image"].str.contains("00|copy")]["fold"].nunique()
        == 1
    )


def test_train_excludes_features_that_depend_on_image_size(tmp_path):
    for seed in range(12):  # the same kind of tissue in both classes
        shape = (160, 192) if seed % 2 else (300, 340)
        save_image(
            tmp_path / "in" / "ab"[seed % 2] / f"{seed}.png",
            generate_tissue_field(seed, shape=shape)[0],
        )
    options = {**QUICK_OPTIONS, "classifiers": "NaiveBayes"}
    result = pfm.train(tmp_path / "in", tmp_path / "out", **options)
    for table in (result.features, result.folder / "features.arff"):
        metrics = pfm.evaluate(table, **options).metrics
        assert metrics["accuracy"].item() == result.metrics["accuracy"].item()
    assert result.metrics["accuracy"].item() < 0.8 and "Count" in result.features
    assert "Count" not in (tmp_path / "out" / "weka" / "NaiveBayes.txt").read_text()
    assert len(pfm.predict(result.folder, tmp_path / "in", tmp_path / "new").predictions) == 12


def test_siox_recipe_uses_seed_annotations(tmp_path):
    seeds = np.where(TRUE_LABELS > 0, 2, 1).astype(np.uint8) * (np.arange(192) % 4 == 0)
    result = pfm.run(
        save_image(tmp_path / "a.png", RGB_IMAGE),
        tmp_path / "out",
        recipe="siox",
        seeds=save_image(tmp_path / "s.png", seeds),
    )
    assert result.features["%Area"][0] > 60  # the seeds select everything except the nuclei


def test_run_treats_undecided_diagnosis_as_missing_class(study, tmp_path):
    sheet = pd.read_csv(study / "labels.csv")
    sheet.loc[:2, "class"] = ["?", "Pending", "benign?"]
    sheet.to_csv(path := tmp_path / "l.csv", index=False)
    result = pfm.run(study / "images", tmp_path / "out", labels=path, **QUICK_OPTIONS)
    assert list(result.features["class"].isna()) == [True] * 3 + [False] * 9


def test_train_escapes_special_characters_in_names(images, tmp_path):
    classes = ["<b>x</b>", "=1+1", "a,'b%", "?"]
    paths = sorted(images.rglob("*.png"))
    paths[0] = paths[0].rename(images / "=2+2 $a_$ é.png")
    pd.DataFrame({"image": [path.name for path in paths], "class": classes * 3}).to_csv(
        tmp_path / "l.csv"
    )
    result = pfm.train(images, tmp_path / "out", labels=tmp_path / "l.csv", **QUICK_OPTIONS)
    assert (
        set(read_arff(result.folder / "features.arff")["class"])
        == set(result.features["class"])
        == set(classes)
    )
    assert (
        "<b>x</b>" not in (page := result.report.read_text("utf-8"))
        and "&lt;b&gt;x&lt;/b&gt;" in page
    )
    for table in result.folder.glob("*.csv"):
        assert not pd.read_csv(table, dtype=str, header=None).stack().str.startswith("=").any()
    assert set(
        pfm.predict(result.folder, images, tmp_path / "new").predictions["predicted"]
    ) <= set(classes)


@needs_shared
@pytest.mark.slow
def test_run_reports_images_that_trained_the_segmenter(tmp_path):
    ucsb = SHARED / "data" / "ucsb"
    assert not {hash_file(path) for path in (ucsb / "images").iterdir()} & set(
        pfm.Recipe.load("nuclei").training_images()
    )
    training_hashes = set(pfm.Recipe.load("paper").training_images())
    images = [
        path for path in sorted((ucsb / "images").iterdir()) if hash_file(path) in training_hashes
    ]
    flags = "--folds", "2", "--classifier", "NaiveBayes"
    process = run_cli("run", *images[::8], "-o", tmp_path, "--labels", ucsb / "labels.csv", *flags)
    expected = f"as {len(images[::8])} of the images trained the segmenter"
    assert expected in process.stdout
    assert expected in (tmp_path / "report.html").read_text("utf-8")


def test_run_gives_same_results_for_arrays_and_files(study, tmp_path):
    sheet = pd.read_csv(study / "labels.csv")
    paths = {name: next(study.glob(f"images/*/{name}")) for name in sheet["image"]}
    masks = {name: read_pixels(next(study.glob(f"masks/*/{name}"))) > 0 for name in paths}
    files = pfm.run(
        study / "images",
        tmp_path / "a",
        labels=study / "labels.csv",
        masks=study / "masks",
        **QUICK_OPTIONS,
    )
    arrays = {name: read_pixels(path) for name, path in paths.items()}
    from_mapping = pfm.run(arrays, tmp_path / "b", labels=sheet, masks=masks, **QUICK_OPTIONS)
    assert list(from_mapping.features["image"]) == list(paths)
    pd.testing.assert_frame_equal(from_mapping.metrics, files.metrics)
    options = {"labels": list(sheet["class"]), "masks": list(masks.values()), **QUICK_OPTIONS}
    from_list = pfm.run(list(arrays.values()), tmp_path / "c", **options)
    pd.testing.assert_frame_equal(from_list.features.iloc[:, 1:], files.features.iloc[:, 1:-1])
    with pytest.raises(InputError, match="given arrays"):
        pfm.repeat(from_list.folder, tmp_path / "d")


def test_array_functions_match_run(tmp_path):
    run_result = pfm.run(pfm.Image(RGB_IMAGE, (0.3, 0.3), is_rgb=True), tmp_path, recipe="nuclei")
    labels = pfm.find_nuclei(RGB_IMAGE, 0.3)
    np.testing.assert_array_equal(labels, read_pixels(tmp_path / "labels" / "1.tif"))
    measured = pfm.measure_objects(
        labels, RGB_IMAGE, ["shape", "stain", "architecture"], pixel_size=0.3
    )
    np.testing.assert_allclose(measured.objects, run_result.particles[measured.objects.columns])
    assert measured.features["density"] == pytest.approx(run_result.features["density"][0])
    with pytest.raises(InputError, match="one segmenter"):
        pfm.find_objects(RGB_IMAGE, "shape")


def test_run_works_in_script_without_main_guard(study, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        f"import pyfijimorph as pfm\nprint('once')\n"
        f"pfm.run({str(study / 'images' / 'benign')!r}, 'out', recipe='rats', workers=2)"
    )
    assert (
        run_python("import runpy; runpy.run_path('job.py', run_name='__main__')", cwd=tmp_path)
        == "once\n"
    )
    assert len(json.loads((tmp_path / "out" / "run.json").read_bytes())["images"]) == 6
