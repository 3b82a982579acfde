"""One options class for each job. Its docstring is the command's `--help` text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pyfijimorph import recipes
from pyfijimorph.options import groups
from pyfijimorph.options.declaration import declare_option, describe_argument, describe_flag
from pyfijimorph.options.types import (
    Answers,
    Images,
    ImagesOrTable,
    Masks,
    Names,
    OneImage,
    PathLike,
    RecipeLike,
    Recipes,
    Table,
)

_IMAGES = describe_argument("Image files, directories or globs. Python also accepts arrays.")
_OUTPUT_DIRECTORY = describe_flag("The output directory.", "-o", "--output")
_TABLE = describe_argument("An ARFF, CSV, TSV or XLSX. Python also accepts a DataFrame.")
_VARY_HELP = "A setting to vary: STEP.NAME for all its choices, or STEP.NAME=[1,2]."
_VALUES_HELP = "The values of `vary` to try. By default, all its choices."


@dataclass(frozen=True, kw_only=True)
class _MeasuringOptions(
    groups.WorkerOptions,
    groups.RegionOptions,
    groups.ResampleOptions,
    groups.ReadOptions,
    groups.ObjectOptions,
    groups.ModelOptions,
    groups.SettingsOptions,
    groups.RecipeOptions,
):
    """The options of every job that measures images."""


@dataclass(frozen=True, kw_only=True)
class _LearningOptions(
    _MeasuringOptions,
    groups.CorrectionOptions,
    groups.ValidationOptions,
    groups.ClassOptions,
    groups.DesignOptions,
    groups.LabelOptions,
):
    """The options of every job that also validates classifiers."""


@dataclass(frozen=True)
class RunOptions(groups.ExportOptions, _LearningOptions):
    """Measure images, write CSV and ARFF, and validate classifiers.

    A failed image doesn't stop the others. A rerun into the same directory reuses cached results.
    """

    images: Images = field(metadata=_IMAGES)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)


@dataclass(frozen=True)
class TrainOptions(groups.ExportOptions, _LearningOptions, groups.TableColumnOptions):
    """As run or evaluate, and save the headline classifier for predict."""

    images: ImagesOrTable = field(
        metadata=describe_argument("Images as for run, or a table of features.")
    )
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)


@dataclass(frozen=True)
class EvaluateOptions(
    groups.CohortOptions,
    groups.DesignOptions,
    groups.TableColumnOptions,
    groups.ValidationOptions,
    groups.SettingsOptions,
    groups.RecipeOptions,
):
    """Compare the classes of a table of features, and validate classifiers on it."""

    table: Table = field(metadata=_TABLE)
    output: PathLike | None = field(default=None, metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    test: Table | None = declare_option(None, "A second cohort, to score after training.")
    export: Names = declare_option((), "With xlsx, also write the tables as one workbook.")


@dataclass(frozen=True)
class PredictOptions(
    groups.WorkerOptions,
    groups.ExportOptions,
    groups.MacroPermissionOptions,
    groups.CorrectionOptions,
    groups.RegionOptions,
    groups.ReadOptions,
    groups.ObjectOptions,
    groups.ModelOptions,
    groups.SettingsOptions,
    groups.CohortOptions,
    groups.LabelOptions,
):
    """Classify new images, or a table's rows, with a saved classifier.

    With classes, they are also scored as a test cohort.
    """

    classifier: PathLike = field(
        metadata=describe_argument(
            "The classifier.pfm or directory from train, or a .model from Explorer."
        )
    )
    images: ImagesOrTable = field(
        metadata=describe_argument("Images as for run, or a table of features.")
    )
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    recipe: RecipeLike | None = declare_option(
        None, "How to measure the images, if the classifier was trained on a table."
    )


@dataclass(frozen=True)
class RepeatOptions(groups.WorkerOptions):
    """Repeat an earlier run or train from its run.json, if its inputs are unchanged."""

    earlier: PathLike = field(
        metadata=describe_argument("The run.json, or the output directory, of a run.")
    )
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)


@dataclass(frozen=True)
class PreviewOptions(_MeasuringOptions):
    """Show one image after each step, for tuning a recipe."""

    image: OneImage = field(
        metadata=describe_argument("An image file. Python also accepts an array.")
    )
    output: PathLike | None = field(
        default=None, metadata=describe_flag("The PNG to write.", "-o", "--output")
    )
    _: KW_ONLY
    labels: Table | None = declare_option(
        None, "A sheet of positions, for a segmenter that takes them."
    )
    vary: str | None = declare_option(None, _VARY_HELP)
    values: Sequence[Any] = declare_option((), _VALUES_HELP, is_python_only=True)


@dataclass(frozen=True)
class CompareOptions(_LearningOptions):
    """Compare a setting's values by classification accuracy, on the same folds."""

    images: Images = field(metadata=_IMAGES)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    vary: str = field(metadata=describe_flag(_VARY_HELP))
    values: Sequence[Any] = declare_option((), _VALUES_HELP, is_python_only=True)


@dataclass(frozen=True)
class ScoreOptions(
    groups.WorkerOptions,
    groups.CoverageOptions,
    groups.RegionOptions,
    groups.ReadOptions,
    groups.ObjectOptions,
    groups.ModelOptions,
    groups.SettingsOptions,
):
    """Score masks or recipes against ground truth.

    Only annotated pixels count. Images that trained a recipe's model are excluded.
    """

    images: Images = field(
        metadata=describe_argument("Images or, with no recipe, the masks to score.")
    )
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    truth: Images = field(
        metadata=describe_flag("A directory of ground truth; repeat it for several.")
    )
    recipes: Recipes = declare_option((), "A recipe to score; repeat it to compare.", "--recipe")


@dataclass(frozen=True)
class TrainPixelsOptions(
    groups.WorkerOptions,
    groups.CoverageOptions,
    groups.RegionOptions,
    groups.ResampleOptions,
    groups.ReadOptions,
    groups.LabelOptions,
    groups.SettingsOptions,
    groups.RecipeOptions,
):
    """Train a pixel classifier on annotated images.

    The recipe's enhancement steps are applied first, as they are when the model is used.
    """

    images: Images = field(metadata=describe_argument("Images, or data.arff from the TWS plugin."))
    output: PathLike | None = field(
        default=None, metadata=describe_flag("The .model or .model.gz to write.", "-o", "--output")
    )
    _: KW_ONLY
    annotations: Masks | None = declare_option(
        None, "Masks, ROI zips or GeoJSON, named like the images.", "--masks", "--annotations"
    )
    scribbles: bool = declare_option(
        False, "0 is unlabelled; each other value is a class, objects first."
    )
    pixels: int = declare_option(20_000, "The total number of training pixels.")
    trees: int = declare_option(60, "The number of trees in the forest.")
    seed: int = declare_option(1, "The seed for sampling pixels and growing trees.")
    overwrite: bool = declare_option(False, "Replace an existing model.")


@dataclass(frozen=True)
class TrainNucleiOptions(
    groups.WorkerOptions,
    groups.CoverageOptions,
    groups.RegionOptions,
    groups.ResampleOptions,
    groups.ReadOptions,
    groups.LabelOptions,
    groups.SettingsOptions,
):
    """Fine-tune the nuclei network on a few images with corrected outlines.

    It needs the cnn extra. Pass the new network.npz to other jobs with --network.
    """

    images: Images = field(metadata=_IMAGES)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    annotations: Masks = field(
        metadata=describe_flag(
            "Label images, ROI zips or GeoJSON, named like the images.",
            *("--masks", "--corrected", "--annotations"),
        )
    )
    recipe: RecipeLike = declare_option(
        recipes.DEFAULT_FINE_TUNING_RECIPE, "The recipe that will use it."
    )
    network: PathLike | None = declare_option(
        None,
        "A network.npz to start from. Default: the bundled one.",
        setting=recipes.NETWORK_SETTING,
    )
    steps: int = declare_option(400, "The number of training steps.")
    seed: int = declare_option(1, "The seed of the held-out split and of training.")


@dataclass(frozen=True)
class TrainCellsOptions(
    groups.WorkerOptions,
    groups.CoverageOptions,
    groups.RegionOptions,
    groups.ReadOptions,
    groups.LabelOptions,
    groups.SettingsOptions,
):
    """Learn to detect and classify cells, from images with a point on each cell.

    It needs the cnn extra. Pass the new cell_model.npz to other jobs with --cell-model.
    """

    images: Images = field(metadata=_IMAGES)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    annotations: Table = field(
        metadata=describe_flag(
            "A table with image, x, y and class; or a directory of point ROIs, Cell Counter XML "
            "or GeoJSON, named like the images."
        )
    )
    network: PathLike | None = declare_option(
        None,
        "A network.npz to start from, and to outline the cells. Default: the bundled one.",
        setting=recipes.NETWORK_SETTING,
    )
    steps: int | None = declare_option(
        None, "The number of training steps. By default, it grows with the number of points."
    )
    seed: int = declare_option(1, "The seed of the held-out split and of training.")


@dataclass(frozen=True)
class PearsonOptions(groups.DesignOptions, groups.ColumnOptions):
    """Fit Pearson curves to a table's columns, by class."""

    table: Table = field(metadata=_TABLE)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    columns: Names = declare_option(
        (), "A column to fit; by default, all numeric ones.", "--column"
    )


@dataclass(frozen=True)
class SlideOptions(
    groups.WorkerOptions,
    groups.MacroPermissionOptions,
    groups.RegionOptions,
    groups.ResampleOptions,
    groups.ReadOptions,
    groups.ModelOptions,
    groups.SettingsOptions,
):
    """Measure whole slides, field by field."""

    slides: Images = field(metadata=describe_argument("Slides, such as SVS or pyramidal TIFF."))
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    recipe: RecipeLike | None = declare_option(
        None, f"A recipe's name or file. The default is {recipes.DEFAULT_SLIDE_RECIPE}."
    )
    classifier: PathLike | None = declare_option(
        None, "A classifier.pfm, for a heat map. It sets the recipe and field size."
    )
    field_size: int | None = declare_option(None, "A field's side in pixels. The default is 800.")
    cores: bool = declare_option(
        False, "Find the cores of a tissue microarray, and measure each.", is_recorded=True
    )
    labels: PathLike | None = declare_option(
        None, "A CSV, TSV or XLSX with the patient of each core or region.", is_recorded=True
    )


@dataclass(frozen=True)
class MacroOptions(groups.WorkerOptions, groups.LabelOptions):
    """Run your own ImageJ macro, unedited and with no display, and save all its outputs.

    A macro is a program that runs with your rights; run only one that you trust.
    """

    file: PathLike = field(metadata=describe_argument("The macro: an .ijm or .txt file."))
    images: Images = field(metadata=_IMAGES)
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)
    _: KW_ONLY
    answers: Answers | None = declare_option(
        None, "The answer to a prompt: LABEL=VALUE. Repeat it for equal labels.", "--answer"
    )
    mode: str = declare_option(
        "auto",
        "Run it once; for each image; or for each with the image already open: once, each or open.",
    )
    name: str | None = declare_option(None, "Which macro to run, if the file defines several.")
    subject: str | None = declare_option(
        None, "The image that the macro was recorded on, if it names several."
    )
    argument: str = declare_option("", "The text that the macro gets from getArgument().")


@dataclass(frozen=True)
class ReproduceOptions(groups.WorkerOptions, groups.PixelModelOptions):
    """Reproduce the paper's tables and figures.

    Table 1 uses a pixel model that is trained on the images numbered 1 and scored on the others.
    Tables 4 and 5 use it too, or the pixel model that you name.
    """

    data: PathLike = field(
        metadata=describe_argument("A directory with the UCSB images and masks.")
    )
    output: PathLike = field(metadata=_OUTPUT_DIRECTORY)


@dataclass(frozen=True)
class DemoOptions(
    groups.WorkerOptions, groups.ValidationOptions, groups.SettingsOptions, groups.RecipeOptions
):
    """Run the whole job on synthetic images, which it writes to the output's synthetic-images."""

    output: PathLike = field(default="out-demo", metadata=_OUTPUT_DIRECTORY)


@dataclass(frozen=True)
class DoctorOptions:
    """Check Java, the jars and Fiji, by running them. A missing or damaged jar is fetched again."""

    fiji: PathLike | None = declare_option(
        None, "A Fiji to check (directory or version). Default: FIJI_HOME."
    )


JOB_OPTIONS = {
    "run": RunOptions,
    "evaluate": EvaluateOptions,
    "train": TrainOptions,
    "predict": PredictOptions,
    "macro": MacroOptions,
    "preview": PreviewOptions,
    "train_pixels": TrainPixelsOptions,
    "train_nuclei": TrainNucleiOptions,
    "train_cells": TrainCellsOptions,
    "score": ScoreOptions,
    "compare": CompareOptions,
    "pearson": PearsonOptions,
    "slide": SlideOptions,
    "reproduce": ReproduceOptions,
    "repeat": RepeatOptions,
    "demo": DemoOptions,
    "doctor": DoctorOptions,
}
