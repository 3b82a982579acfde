"""The interface through which `predict` uses a stored classifier of any file type."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.learn.base import Attachments
from pyfijimorph.learn.cohorts import match_categories
from pyfijimorph.learn.duplicates import hash_rows
from pyfijimorph.learn.novelty import FeatureDistribution
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.migrations import compute_group_hash_variants
from pyfijimorph.store.run_record import ImageSetMetadata


class ClassifierManifest(ImageSetMetadata):
    """`manifest.json` of a classifier. The inherited attributes describe its training images.

    Attributes:
        format: The version of the file format.
        pyfijimorph: The release that wrote the file.
        recipe: The recipe, whose file parameters name members of the archive.
        is_measured: False if it was trained on a table, so that the recipe is only assumed.
        unit: The length unit of that table, "pixels" or "micrometres", if the table stated it.
        step_hashes: The code hash of each user-defined step. The code itself is never stored.
        weights: The hashes of the pretrained encoders' weights, which are too large to store.
        feature_distribution: The distribution of the training features, if it was recorded.
        state: The fitted state, whose arrays and Weka models name members of the archive.
        features: The feature names, in the order of training.
        nominal: The categories of each non-numeric feature.
        classes: The class names, in the order of the probabilities.
        positive: The positive class.
        row_hashes: The hashes of the training rows.
        group_hashes: The hashes of the training groups' names.
        validation: The headline rows of the metrics table.
    """

    format: int
    pyfijimorph: str
    recipe: dict[str, Any]
    is_measured: bool = True
    unit: str | None = None
    step_hashes: Annotated[dict[str, str], Field(alias="steps")] = {}
    weights: list[str] = []
    feature_distribution: Annotated[FeatureDistribution | None, Field(alias="spread")] = None
    state: Any
    features: list[str]
    nominal: dict[str, list[str]] = {}
    classes: list[str]
    positive: str
    row_hashes: Annotated[list[str], Field(alias="rows")] = []
    group_hashes: Annotated[list[str], Field(alias="groups")]
    validation: list[dict[str, Any]]

    def is_training_group(self, group: str) -> bool:
        """Return whether a group with this name was in the training data."""
        return not compute_group_hash_variants(group).isdisjoint(self.group_hashes)

    def find_training_rows(self, features: pd.DataFrame) -> pd.Series:
        """Return a boolean Series that marks the rows of `features` that equal a training row."""
        return hash_rows(features[self.features]).isin(self.row_hashes)


class Classifier(ABC):
    """A trained classifier that was read from `path`."""

    path: Path
    manifest: ClassifierManifest

    @abstractmethod
    def load_recipe(self, encoder_settings: Mapping[str, Any]) -> Recipe:
        """Return the recipe that measures this classifier's features.

        Args:
            encoder_settings: Settings that give the current location of its pretrained encoder.
        """

    @open_progress_bar("Classifying")
    def apply(
        self, features: pd.DataFrame, attachments: Mapping[Any, Attachments]
    ) -> tuple[Array, dict[str, pd.DataFrame]]:
        """Classify each row of `features`.

        Args:
            features: A table with the column `image` and every feature of the manifest.
            attachments: Each sample's attachments, by its value of `image`.

        Returns:
            The (rows, classes) float probabilities, and the learner's detail tables by name.

        Raises:
            InputError: If a feature is missing, or is text where training had numbers.
        """
        manifest = self.manifest
        if missing := [name for name in manifest.features if name not in features]:
            raise InputError(
                f"The classifier needs features that these samples lack: {format_list(missing)}."
            )
        table = features[["image", *manifest.features]].copy()
        for name in manifest.features:
            column = table[name]
            is_numeric = pd.api.types.is_numeric_dtype(column)
            if name in manifest.nominal:
                if is_numeric:  # categories such as 1, 2 and 3
                    column = column.map("{:g}".format, na_action="ignore")
                table[name] = match_categories(column, pd.CategoricalDtype(manifest.nominal[name]))
            elif not is_numeric:
                raise InputError(f"The feature {name} is text here, but was numeric in training.")
        return self._predict_proba(table, attachments)

    @abstractmethod
    def _predict_proba(
        self, table: pd.DataFrame, attachments: Mapping[Any, Attachments]
    ) -> tuple[Array, dict[str, pd.DataFrame]]:
        """Implement `apply` for a validated `table` that has only the manifest's features."""
