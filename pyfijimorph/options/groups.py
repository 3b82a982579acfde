"""Groups of options that several jobs share. A job inherits only the groups that it uses."""

from __future__ import annotations

from dataclasses import dataclass

from pyfijimorph import recipes
from pyfijimorph.options.declaration import declare_option
from pyfijimorph.options.types import (
    Channel,
    Classifiers,
    Coverage,
    FijiChoice,
    Labels,
    Masks,
    Names,
    Pairing,
    PathLike,
    Plane,
    RecipeLike,
    Scheduler,
    Settings,
    SharedIds,
)


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """Select a recipe."""

    recipe: RecipeLike | None = declare_option(
        None,
        f"A recipe's name, a TOML file or a run.json. The default is {recipes.DEFAULT_RECIPE}.",
    )


@dataclass(frozen=True, kw_only=True)
class SettingsOptions:
    """Override settings of the recipe."""

    settings: Settings | None = declare_option(
        None, "Override a recipe setting: STEP.NAME=VALUE.", "--set"
    )


@dataclass(frozen=True, kw_only=True)
class PixelModelOptions:
    """Select a pixel classifier."""

    pixel_model: PathLike | None = declare_option(
        None,
        "A .model from Trainable Weka Segmentation or train-pixels.",
        setting=recipes.PIXEL_MODEL_SETTING,
    )


@dataclass(frozen=True, kw_only=True)
class ModelOptions(PixelModelOptions):
    """Select the models that segmenting steps use."""

    network: PathLike | None = declare_option(
        None, "A network.npz from train-nuclei.", setting=recipes.NETWORK_SETTING
    )
    cell_model: PathLike | None = declare_option(
        None,
        "A cell_model.npz from train-cells, which replaces the recipe's segmenter.",
        setting=recipes.CELL_MODEL_SETTING,
    )


@dataclass(frozen=True, kw_only=True)
class CorrectionOptions:
    """Replace the segmentation of some images."""

    corrected: Masks | None = declare_option(
        None,
        "Corrected outlines of some images, which replace the segmenter's.",
        is_recorded=True,
    )


@dataclass(frozen=True, kw_only=True)
class ObjectOptions:
    """Supply objects or seeds to the segmenter."""

    masks: Masks | None = declare_option(
        None,
        "Masks, label images, ROIs or GeoJSON to use instead of a segmenter.",
        is_recorded=True,
    )
    seeds: Masks | None = declare_option(
        None, "Seeds or positions for a segmenter that takes them.", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class RegionOptions:
    """Restrict measurement to regions."""

    include: Masks | None = declare_option(
        None,
        "Regions to measure in: ROIs, GeoJSON or masks, named like the images.",
        is_recorded=True,
    )
    exclude: Masks | None = declare_option(
        None, "Regions to exclude, such as folds and pen marks.", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class PatternOptions:
    """Extract labels and channels from the paths of images."""

    pattern: str | None = declare_option(
        None,
        "A regular expression on the path, with (?P<class>...), (?P<group>...) or, to join one "
        "file a channel, (?P<channel>...).",
        is_recorded=True,
    )


@dataclass(frozen=True, kw_only=True)
class ReadOptions(PatternOptions):
    """Select the plane, channel and pixel size of each file."""

    series: Names = declare_option(
        (),
        "Read only this series of each file: its name, which may have *, or its number.",
        is_recorded=True,
    )
    plane: Plane | None = declare_option(
        None,
        "One plane of each file, from 1; or all, for a sample of each slice.",
        setting="input.plane",
    )
    z_slice: int | None = declare_option(
        None, "The slice, from 1, of each series and time point.", setting="input.z_slice"
    )
    z_project: str | None = declare_option(
        None, "Z Project a stack: max, average, min, sum, sd or median.", setting="input.z_project"
    )
    channel: Channel | None = declare_option(
        None,
        "A channel's name or number from 1; or red, green, blue, grey or rgb.",
        setting="input.channel",
    )
    pixel_size: float | None = declare_option(
        None, "The pixel size in µm. It overrides the files' metadata.", setting="input.pixel_size"
    )


@dataclass(frozen=True, kw_only=True)
class ResampleOptions:
    """Resample images to a common pixel size."""

    resample_to: float | None = declare_option(
        None, "Resample every image to this pixel size, in µm.", setting="input.resample_to"
    )


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """Name the id, class and group columns of a table."""

    image_column: str | None = declare_option(
        None, "The header of the column that names each image or row.", is_recorded=True
    )
    class_column: str | None = declare_option(
        None, "The header of the class column.", is_recorded=True
    )
    group_column: str | None = declare_option(
        None, "The header of the group (patient) column, or none.", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class TableColumnOptions(ColumnOptions):
    """Name the columns of a feature table."""

    features: Names = declare_option(
        (), "A table's column that is a feature, though it looks like an id.", "--feature"
    )


@dataclass(frozen=True, kw_only=True)
class LabelOptions(PatternOptions, ColumnOptions):
    """Assign a class and a group to each image."""

    labels: Labels | None = declare_option(
        None, "A CSV, TSV or XLSX with each image's class and group.", is_recorded=True
    )
    folders: str | None = declare_option(
        None, "The role of each directory level, as in class/_/group; or none.", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """State what a group name in several classes denotes."""

    design: Pairing | None = declare_option(
        None,
        "paired if a group name in two classes is one animal or patient; unpaired if it is two.",
        is_recorded=True,
    )


@dataclass(frozen=True, kw_only=True)
class CohortOptions:
    """State what a group name in both the training and the test cohort denotes."""

    shared_ids: SharedIds | None = declare_option(
        None,
        "same if a test group named like a training group is that patient; otherwise different.",
        is_recorded=True,
    )


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """Declare the classes of the ARFF file."""

    classes: Names = declare_option(
        (), "A class to declare in the ARFF, even if no image has it.", "--class", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """Configure the classifiers and their cross-validation."""

    classifiers: Classifiers | None = declare_option(
        None,
        "A Weka classifier, with its options if any; or none. Python also accepts an estimator.",
        "--classifier",
        setting="learn.classifiers",
    )
    positive: str | None = declare_option(None, "The positive class.", setting="learn.positive")
    folds: int | None = declare_option(None, "Cross-validation folds.", setting="learn.folds")
    repeats: int | None = declare_option(
        None, "The number of cross-validation repeats.", setting="learn.repeats"
    )
    seed: int | None = declare_option(None, "The seed of the first repeat.", setting="learn.seed")


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """Select additional output formats."""

    export: Names = declare_option(
        (), "Also write the objects as rois or geojson, or the tables as xlsx.", is_recorded=True
    )


@dataclass(frozen=True, kw_only=True)
class FijiOptions:
    """Select the engine."""

    fiji: FijiChoice | None = declare_option(
        None, "Run the real plugins in this Fiji (directory or version). Default: FIJI_HOME."
    )


@dataclass(frozen=True, kw_only=True)
class WorkerOptions(FijiOptions):
    """Configure parallel execution."""

    workers: int | None = declare_option(None, "The number of worker processes.")
    scheduler: Scheduler | None = declare_option(
        None, "The address of a Dask scheduler, to run on its cluster."
    )
    timeout: float = declare_option(600, "The timeout for one image, in seconds.")
    progress: bool = declare_option(
        False, "Print a summary of the inputs, and progress bars.", is_python_only=True
    )


@dataclass(frozen=True, kw_only=True)
class CoverageOptions:
    """State which part of an image a ground-truth mask annotates."""

    coverage: Coverage = declare_option(
        "auto", "What a mask annotates: the full image, the window around its objects, or auto."
    )


@dataclass(frozen=True, kw_only=True)
class MacroPermissionOptions:
    """Permit code that a classifier file contains."""

    allow_macro: bool = declare_option(
        False, "Allow a macro that is stored in the classifier to run."
    )
