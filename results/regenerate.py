"""Regenerate the files in results/. No source pixels are copied."""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage
from skimage import data as sample_images
from sklearn.datasets import load_breast_cancer

import pyfijimorph as pfm
from pyfijimorph.core.arrays import resample_image, rescale_image
from pyfijimorph.segment.synthetic import generate_smear

RESULTS_DIRECTORY = Path(__file__).parent
_WITH_SOURCE_PIXELS = ("figure2", "figure3", "figure4")


def save_results(
    result: pfm.Result, name: str, *patterns: str, charts: tuple[str, ...] = ()
) -> None:
    """Copy the files that match `patterns`, the `charts` and the versions to results/`name`."""
    target = RESULTS_DIRECTORY / name
    target.mkdir(parents=True, exist_ok=True)
    for path in (path for pattern in patterns for path in result.folder.glob(pattern)):
        if path.stem not in _WITH_SOURCE_PIXELS:
            shutil.copy(path, target)
    figures = result.figures() if charts else {}
    for chart in charts:
        figures[chart].savefig(target / f"{chart}.png", dpi=100)
    (target / "versions.json").write_text(json.dumps(result.record["versions"], indent=1) + "\n")


def get_ucsb_options(data: Path) -> dict:
    return {
        "images": data / "ucsb" / "images",
        "labels": data / "ucsb" / "labels.csv",
        "fiji": False,
    }


def regenerate_paper(data: Path, work: Path) -> None:
    save_results(
        pfm.reproduce(data / "ucsb", work / "paper", fiji=False),
        "paper",
        "*.csv",
        "*.arff",
        "*.png",
    )


def regenerate_fiji(data: Path, work: Path) -> None:
    """Run `reproduce` in FIJI_HOME's Fiji, and record its versions if every table matches."""
    result = pfm.reproduce(data / "ucsb", work / "fiji")
    tables = sorted(path.name for path in result.folder.glob("*.csv"))
    if "fiji" not in result.record["versions"]:
        sys.exit("Set FIJI_HOME.")
    if differing := [
        name
        for name in tables
        if (result.folder / name).read_bytes() != (RESULTS_DIRECTORY / "paper" / name).read_bytes()
    ]:
        sys.exit(f"These differ between the engines: {differing}")
    record = {
        "fiji": result.record["versions"]["fiji"],
        "engines": result.record["engines"],
        "same_tables": tables,
    }
    (RESULTS_DIRECTORY / "paper" / "fiji.json").write_text(json.dumps(record, indent=1) + "\n")


def regenerate_nuclei(data: Path, work: Path) -> None:
    result = pfm.run(output=work / "nuclei", recipe="nuclei", repeats=10, **get_ucsb_options(data))
    tables = "metrics.csv", "permutations.csv", "influence.csv", "features.arff"
    save_results(result, "nuclei", *tables, charts=("roc", "influence"))
    plain = pfm.run(output=work / "plain", repeats=10, **get_ucsb_options(data))
    plain.metrics.to_csv(RESULTS_DIRECTORY / "nuclei" / "metrics-paper-recipe.csv", index=False)


def prepare_bach(data: Path, work: Path) -> dict[str, str]:
    """Write BACH at its true aspect ratio to WORK/bach, and return each image's class."""
    (work / "bach").mkdir(parents=True, exist_ok=True)
    classes = {}
    for path in sorted(data.glob("bach/*_jpg/*.jpeg")):
        classes[name := f"{path.stem}.tif"] = path.parent.name.removesuffix("_jpg")
        if not (work / "bach" / name).exists():
            with Image.open(path) as picture:
                picture.resize((2048, 1536), Image.Resampling.BICUBIC).save(work / "bach" / name)
    return classes


def regenerate_tissue(data: Path, work: Path) -> None:
    """Validate within each cohort and across the two, for `tissue` and for `nuclei`."""
    four_classes = prepare_bach(data, work)
    two_classes = {
        k: "malignant" if v in ("insitu", "invasive") else "benign" for k, v in four_classes.items()
    }
    options = {"recipe": "tissue", "fiji": False}
    results = {
        "BACH": pfm.train(
            work / "bach", work / "bach-tissue", labels=two_classes, pixel_size=0.42, **options
        ),
        "UCSB": pfm.train(
            output=work / "ucsb-tissue", pixel_size=0.45, **get_ucsb_options(data) | options
        ),
    }
    save_results(results["BACH"], "tissue")
    evaluate_across_cohorts(results["BACH"].features, results["UCSB"].features, four_classes)


def evaluate_across_cohorts(
    bach: pd.DataFrame, other: pd.DataFrame, four_classes: dict[str, str]
) -> None:
    rows = {}
    for recipe in ("tissue", "nuclei"):
        if recipe == "nuclei":
            bach, other = (table.filter(regex="^(?!embedding)") for table in (bach, other))
        options = {"recipe": recipe, "settings": {"learn.permutations": 0, "learn.explain": False}}
        by_four = bach.assign(**{"class": bach["image"].map(four_classes)})
        for name, table, extra_options in (
            ("BACH", bach, {"test": other}),
            ("UCSB", other, {"test": bach}),
            ("BACH, four classes", by_four, {"positive": "invasive"}),
        ):
            metrics = pfm.evaluate(table, repeats=10, **options, **extra_options).metrics
            rows[recipe, name] = metrics[metrics["level"] == "sample"]
    table = pd.concat(rows, names=["recipe", "trained_on"]).reset_index(level=[0, 1])
    table.to_csv(RESULTS_DIRECTORY / "tissue" / "metrics.csv", index=False)


def regenerate_mass(data: Path, work: Path) -> None:
    cbis, mias = data / "cbis-masses", data / "mias"
    sheet = pd.read_csv(cbis / "labels.csv")
    sheet["patient"] = "CBIS " + sheet["patient"]  # both sets number their patients from 1
    trained = pfm.train(cbis / "images", work / "cbis", labels=sheet, recipe="mass")
    save_results(trained, "mass", "metrics.csv")
    tested = pfm.predict(trained.folder, mias, work / "cbis-on-mias", labels=mias / "Info.txt")
    tested.metrics.to_csv(RESULTS_DIRECTORY / "mass" / "metrics-mias.csv", index=False)


def regenerate_trust(data: Path, work: Path) -> None:
    """Train on seven UCSB groups, and predict the other three, unchanged and altered."""
    sheet = pd.read_csv(data / "ucsb" / "labels.csv").set_index("image")
    is_held_out = sheet["group"].isin(sorted(set(sheet["group"]))[1::3])
    images = {name: pfm.read_image(data / "ucsb" / "images" / name).pixels for name in sheet.index}
    changes = {
        "held out": lambda rgb: rgb,
        "half": lambda rgb: np.pad(
            rescale_image(rgb, 0.5), ((0, 384), (0, 448), (0, 0)), "symmetric"
        ),
        "double": lambda rgb: rescale_image(rgb[192:576, 224:672], 2),
        "blurred": lambda rgb: ndimage.gaussian_filter(rgb, (3, 3, 0)),
    }
    new = {
        f"{kind} - {number}": change(images[name])
        for kind, change in changes.items()
        for number, name in enumerate(sheet.index[is_held_out])
    }
    unrelated_images = [
        getattr(sample_images, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")
    ]
    unrelated_images += [
        sample_images.immunohistochemistry(),
        generate_smear(1)[0],
        np.full((9, 9, 3), 240, np.uint8),
    ]
    new |= {
        f"other - {n}": resample_image(rgb, (768, 896)) for n, rgb in enumerate(unrelated_images)
    }
    rows = {}
    for recipe in ("nuclei", "paper"):
        training_images = [data / "ucsb" / "images" / name for name in sheet.index[~is_held_out]]
        options = {
            "recipe": recipe,
            "classifiers": "NaiveBayes",
            "settings": {"learn.permutations": 0},
        }
        pfm.train(
            **get_ucsb_options(data) | {"images": training_images},
            output=work / f"trust-{recipe}",
            **options,
        )
        result = pfm.predict(work / f"trust-{recipe}", new, work / f"trusted-{recipe}", fiji=False)
        kinds = result.predictions["image"].str.partition(" - ")[0].rename("images")
        rows[recipe] = result.predictions["trusted"].groupby(kinds).agg(n="size", trusted="sum")
    pd.concat(rows, names=["recipe"]).to_csv(RESULTS_DIRECTORY / "nuclei" / "trust.csv")


def regenerate_cytology(data: Path, work: Path) -> None:
    cancer = load_breast_cancer(as_frame=True)
    table = cancer.data.assign(**{"class": cancer.target_names[cancer.target]})
    save_results(
        pfm.evaluate(table, work / "wisconsin", recipe="fnac-ensemble"), "wisconsin", "metrics.csv"
    )
    patients = {"pattern": r"(?P<group>14-\d+)", "recipe": "fnac-ensemble", "fiji": False}
    save_results(
        pfm.run(data / "breakhis-224", work / "breakhis", **patients), "breakhis", "metrics.csv"
    )


def regenerate_mammogram(data: Path, work: Path) -> None:
    result = pfm.run(
        data / "mias", work / "mias", labels=data / "mias" / "Info.txt", recipe="mammogram"
    )
    save_results(result, "mammogram", "metrics.csv", "features.arff", charts=("feature_sets",))


def regenerate_cnn(data: Path, work: Path) -> None:
    """Compare LeNet with and without the enhancement."""
    result = pfm.compare(
        output=work / "cnn",
        recipe="clahe-cnn",
        vary="hsv_enhance.enabled",
        **get_ucsb_options(data),
    )
    save_results(result, "clahe-cnn", "all_metrics.csv", charts=("comparison",))


if __name__ == "__main__":
    parts = {
        name.removeprefix("regenerate_"): function
        for name, function in dict(globals()).items()
        if name.startswith("regenerate_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the data sets")
    parser.add_argument("work", type=Path, help="a directory for the runs")
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.data, arguments.work)
