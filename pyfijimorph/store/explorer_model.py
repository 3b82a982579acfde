"""A classifier in the `.model` file that Weka Explorer's Save model writes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pyfijimorph
from pyfijimorph.bridge import weka
from pyfijimorph.bridge.formats.arff import to_dataset
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.class_names import resolve_positive_class
from pyfijimorph.core.feature_table import METADATA_COLUMNS
from pyfijimorph.core.storage import read_bytes
from pyfijimorph.io.java_stream import decompress_stream, read_objects
from pyfijimorph.learn.base import Attachments
from pyfijimorph.recipes import DEFAULT_RECIPE
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.classifier import Classifier, ClassifierManifest
from pyfijimorph.study.feature_table import parse_relation_unit


class ExplorerModel(Classifier):
    """A serialized Weka classifier, whose manifest is derived from its dataset header.

    Its Java classes must pass the same allow-list as those in a `classifier.pfm`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = decompress_stream(read_bytes(path), path.name)
        read_objects(self._content, path.name)  # checks the allow-list before Java reads the file
        self._description = weka.describe_saved_model(self._content, path.name)
        names, categories, _ = self._description.header
        class_index = self._description.class_index
        # A string attribute has no categories in a header, and Weka's classifiers can't use it.
        feature_names = {
            index: f"{name} (feature)" if name in METADATA_COLUMNS else name
            for index, name in enumerate(names)
            if categories[index] != [] and index != class_index
        }
        self._feature_indices = list(feature_names)
        classes = categories[class_index] or []
        self.manifest = ClassifierManifest(
            format=0,
            pyfijimorph=pyfijimorph.__version__,
            recipe={"learn": {"classifiers": [self._description.classifier]}},
            is_measured=False,
            unit=parse_relation_unit(self._description.relation),
            state=None,
            features=list(feature_names.values()),
            nominal={
                name: values
                for index, name in feature_names.items()
                if (values := categories[index])
            },
            classes=classes,
            positive=resolve_positive_class(classes),
            group_hashes=[],
            validation=[],
        )

    def load_recipe(self, encoder_settings: Mapping[str, Any]) -> Recipe:
        """Return the shipped recipe that the ARFF's relation names, or else the default recipe."""
        name = self._description.relation.partition(", in ")[0]
        recipe = Recipe.load(name if name in Recipe.names() else DEFAULT_RECIPE)
        return Recipe.from_dict({**recipe.to_dict(), **self.manifest.recipe})

    def _predict_proba(
        self, table: pd.DataFrame, attachments: Mapping[Any, Attachments]
    ) -> tuple[Array, dict[str, pd.DataFrame]]:
        values = np.full((len(table), len(self._description.header.names)), np.nan)
        values[:, self._feature_indices] = to_dataset(table[self.manifest.features]).values
        return weka.apply_saved_model(self._content, values), {}
