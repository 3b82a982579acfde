"""Score the bundled segmenters on the test splits, each as one study with no pixel size.

python training/score_segmenters.py DATA OUTPUT.csv
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from instance_datasets import FLUORESCENCE, load_labelled_images
from mask_datasets import list_masked_images, write_dataset

import pyfijimorph as pfm
from pyfijimorph.recipes.models import BUNDLED_MODELS


def load_legacy_recipe(network_format: int) -> pfm.Recipe:
    """Return the `nuclei` recipe with the bundled network of an earlier format."""
    path = BUNDLED_MODELS["network"].with_name(f"nuclei-network-{network_format}.npz")
    recipe = pfm.Recipe.load("nuclei").with_settings({"network.model": path})
    name = f"nuclei, with the network of format {network_format}"
    return recipe.model_copy(update={"name": name})


def score_recipes(
    images: object, truth: object, recipes: list[pfm.Recipe], **options: object
) -> pd.DataFrame:
    """Return the summary table of `pfm.score`."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "out")
        return pfm.score(
            images, output, truth=truth, recipes=recipes, fiji=False, **options
        ).summary


def score_on_ucsb(
    data_directory: Path, recipes: list[pfm.Recipe], *, test_only: bool
) -> pd.DataFrame:
    """Score `recipes` within UCSB's annotated windows."""
    ucsb_images = [
        image
        for image in list_masked_images(data_directory)
        if image.source == "ucsb" and (image.is_test or not test_only)
    ]
    with tempfile.TemporaryDirectory() as directory:
        images, masks, regions = write_dataset(ucsb_images, Path(directory))
        return score_recipes(images, masks, recipes, include=regions)


def score_segmenters(data_directory: Path) -> pd.DataFrame:
    """Return one row for each data set and recipe."""
    nuclei = pfm.Recipe.load("nuclei")
    paper = pfm.Recipe.load("paper")
    format_1 = load_legacy_recipe(1)
    format_2 = load_legacy_recipe(2)
    network_only = nuclei.with_steps([*nuclei.steps[:2], {"step": "count"}])
    recipes_by_source = {
        "consep": [nuclei, format_2, format_1],
        "tnbc": [nuclei, format_2, format_1, paper],
        FLUORESCENCE: [
            network_only.model_copy(update={"name": "find_nuclei"}),
            pfm.Recipe.load("fluorescence"),
        ],
    }
    test_images = [image for image in load_labelled_images(data_directory) if image.split == "test"]
    tables = {}
    for source, recipes in recipes_by_source.items():
        images = [image.pixels for image in test_images if image.source == source]
        truth = [image.labels for image in test_images if image.source == source]
        tables[source] = score_recipes(images, truth, recipes, coverage="full")
    tables["ucsb"] = score_on_ucsb(data_directory, [nuclei, format_2], test_only=False)
    # The pixel model and the network of format 1 were trained on the other UCSB images.
    tables["ucsb, 18 windows"] = score_on_ucsb(
        data_directory, [nuclei, format_1, paper], test_only=True
    )
    return pd.concat(tables, names=["scored_on"]).reset_index(level=0)


if __name__ == "__main__":
    data_path, output_path = map(Path, sys.argv[1:])
    table = score_segmenters(data_path)
    table.to_csv(output_path, index=False, float_format="%.4f")
    columns = ["scored_on", "method", "images", "dice", "aji", "object_f1"]
    print(table[columns].to_string(index=False))
