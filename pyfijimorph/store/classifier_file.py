"""`classifier.pfm`: a zip archive of all that `predict` needs, with no pickle or Python code."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

import pyfijimorph
from pyfijimorph.bridge import weka
from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_feature_columns
from pyfijimorph.core.normalization import strip_id_prefix
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import open_progress_bar, track_progress
from pyfijimorph.core.storage import (
    CORRUPT_FILE_ERRORS,
    compute_hash,
    get_cache_directory,
    read_bytes,
    write_atomically,
)
from pyfijimorph.io.discovery import PathLike, to_absolute_paths
from pyfijimorph.io.java_stream import MAX_MODEL_BYTES
from pyfijimorph.learn.base import Attachments, WekaLearner
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.duplicates import are_equal_rows_duplicates, hash_rows
from pyfijimorph.learn.novelty import FeatureDistribution
from pyfijimorph.learn.predictions import get_headline_row
from pyfijimorph.learn.serialization import deserialize_state, serialize_state
from pyfijimorph.learn.specifications import parse_learner, resolve_learner
from pyfijimorph.learn.validation import exclude_id_columns, to_sample_set
from pyfijimorph.recipes.code_hash import compute_code_hash
from pyfijimorph.recipes.registry import MODEL_PARAMETER, get_step
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store.classifier import Classifier, ClassifierManifest
from pyfijimorph.store.explorer_model import ExplorerModel
from pyfijimorph.store.migrations import CLASSIFIER_FORMAT, migrate_classifier_manifest
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import ImageSetMetadata

CLASSIFIER_FILE_NAME = "classifier.pfm"
_MANIFEST_MEMBER = "manifest.json"
_MAX_UNPACKED_BYTES = 2 * MAX_MODEL_BYTES


def check_can_be_saved(config: ValidationConfig) -> None:
    """Raise InputError if the headline classifier of `config` is a scikit-learn estimator."""
    if config.headline in config.estimators:
        raise InputError(
            f"{config.headline} could be saved only as a pickle, which isn't safe to share; put a "
            "Weka classifier first, or fit it yourself on the result's features."
        )


@open_progress_bar("Training on all the samples")
def save_classifier(
    output_directory: OutputDirectory,
    recipe: Recipe,
    tables: Mapping[str, pd.DataFrame],
    image_metadata: ImageSetMetadata | None,
    *,
    attachments: Mapping[str, Attachments] | None = None,
    id_columns: Collection[str] = (),
    unit: str | None = None,
) -> None:
    """Fit the headline classifier on all labelled samples, and write `classifier.pfm`.

    Each plain Weka classifier of the recipe is also written to `weka/`, as a model and as text.

    Args:
        output_directory: Where the files are staged.
        recipe: The recipe that measured the features and names the classifiers.
        tables: The job's tables, with "features" and "metrics".
        image_metadata: The training images' properties, or None for a table of unknown images.
        attachments: Each sample's attachments, by sample name.
        id_columns: The columns that look like identifiers.
        unit: The length unit of a training table, if the table stated it.
    """
    config = recipe.learn
    labelled = tables["features"].dropna(subset="class")
    columns = config.resolve_feature_sets(get_feature_columns(labelled))[config.headline_features]
    samples = to_sample_set(labelled, attachments, config.seed).select_features(
        exclude_id_columns(labelled, columns, id_columns)
    )
    _save_explorer_models(output_directory, config, samples.dataset)

    attribute_names, categories, _ = samples.dataset
    feature_names = attribute_names[:-1]  # the last attribute is the class
    features = labelled[feature_names]
    headline_metrics = tables["metrics"][tables["metrics"]["headline"]]
    members: dict[str, bytes] = {}
    manifest = ClassifierManifest(
        **dict(image_metadata or ()),
        format=CLASSIFIER_FORMAT,
        pyfijimorph=pyfijimorph.__version__,
        state=serialize_state(parse_learner(config.headline).fit([samples])[0], members),
        recipe=_serialize_recipe(recipe, members),
        is_measured=image_metadata is not None,
        unit=unit,
        step_hashes=_hash_user_steps(recipe),
        weights=recipe.weights() if image_metadata else [],
        feature_distribution=FeatureDistribution.from_features(features),
        features=feature_names,
        nominal={
            name: values for name, values in zip(feature_names, categories, strict=False) if values
        },
        classes=list(labelled["class"].cat.categories),
        positive=get_headline_row(headline_metrics)["positive"],
        row_hashes=(
            list(hash_rows(features).dropna()) if are_equal_rows_duplicates(features) else []
        ),
        group_hashes=_hash_groups(labelled),
        validation=json.loads(headline_metrics.to_json(orient="records")),
    )
    output_directory.write(CLASSIFIER_FILE_NAME, _build_archive(manifest, members))


def open_classifier(source: PathLike, *, allow_macro: bool) -> Classifier:
    """Open a `classifier.pfm`, the output directory that has one, or a Weka `.model` file.

    Args:
        source: The path of the file or directory.
        allow_macro: Whether the classifier's recipe may contain an ImageJ macro.

    Raises:
        InputError: If the file is missing, corrupt or too large, or its format is too new.
    """
    path = to_absolute_paths(source)[0]
    if path.name.lower().endswith((".model", ".model.gz")):
        return ExplorerModel(path)
    if path.is_dir():
        path /= CLASSIFIER_FILE_NAME
    return SavedClassifier(path, allow_macro=allow_macro)


class SavedClassifier(Classifier):
    """A `classifier.pfm`.

    Opening one executes nothing. The only file outside the archive that it can refer to is a
    pretrained encoder.
    """

    def __init__(self, path: Path, *, allow_macro: bool) -> None:
        self.path = path
        self._allow_macro = allow_macro
        self._content = read_bytes(path)
        with self._open_archive() as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise InputError(f"{path.name} unpacks to over {_MAX_UNPACKED_BYTES >> 20} MB.")
            content = migrate_classifier_manifest(json.loads(archive.read(_MANIFEST_MEMBER)), path)
            self.manifest = ClassifierManifest.model_validate(content)
            self._state = deserialize_state(self.manifest.state, archive, path.name)
            self._headline = ValidationConfig(**self.manifest.recipe["learn"]).headline

    def load_recipe(self, encoder_settings: Mapping[str, Any]) -> Recipe:
        """Return the stored recipe, with its files extracted and `encoder_settings` applied.

        Raises:
            InputError: If a step is undefined, a macro is not allowed, or the encoder's weights
                differ from those of training.
        """
        stored_recipe = self.manifest.recipe
        with self._open_archive() as archive:
            steps = [self._extract_step_files(step, archive) for step in stored_recipe["steps"]]
        recipe = Recipe.from_dict({**stored_recipe, "steps": steps}).with_settings(encoder_settings)
        if self.manifest.weights and recipe.weights() != self.manifest.weights:
            raise InputError(
                f"The encoder's weights are not those that trained {self.path.name}, so its "
                "features would differ; restore the original weights, or train again."
            )
        for step in recipe.bind_steps():
            if step.code_hash != self.manifest.step_hashes.get(step.name):
                add_notice(
                    f"The step {step.name}, or a library that it uses, has changed since training."
                )
        return recipe

    def _predict_proba(
        self, table: pd.DataFrame, attachments: Mapping[Any, Attachments]
    ) -> tuple[Array, dict[str, pd.DataFrame]]:
        missing_classes = pd.Series(dtype=pd.CategoricalDtype(self.manifest.classes))
        samples = [to_sample_set(table.assign(**{"class": missing_classes}), attachments)]
        learner = parse_learner(self._headline)
        try:
            probabilities = learner.predict_proba([self._state], samples)[0]
            return probabilities, learner.build_detail_tables([self._state], samples)
        except (AttributeError, IndexError, KeyError, TypeError):
            raise InputError(
                f"{self.path.name} is damaged: its fitted state doesn't match its manifest."
            ) from None

    @contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        """Open the zip archive, and convert any parsing error in the block to an InputError."""
        try:
            with zipfile.ZipFile(io.BytesIO(self._content)) as archive:
                yield archive
        except InputError:
            raise
        except CORRUPT_FILE_ERRORS:
            raise InputError(
                f"{self.path.name} is damaged, or not a file made by `train`."
            ) from None

    def _extract_step_files(
        self, step_config: dict[str, Any], archive: zipfile.ZipFile
    ) -> dict[str, Any]:
        """Return `step_config` with each member name replaced by the path of an extracted copy."""
        try:
            step = get_step(step_config["step"])
        except InputError:
            raise InputError(
                f"{self.path.name} needs the step '{step_config['step']}', whose code it doesn't "
                "store; define it with @pfm.step before this call, or install the plugin that "
                "provides it."
            ) from None
        paths = {}
        for parameter in step.list_file_parameters(step_config):
            paths[parameter] = _extract_member(archive, step_config[parameter])
            if step.traits.executes_code and not self._allow_macro:
                raise InputError(
                    f"{self.path.name} holds a macro, which can run any code with your "
                    f"permissions; read {paths[parameter]}, and pass --allow-macro if you trust it."
                )
        return {**step_config, **paths}


def _extract_member(archive: zipfile.ZipFile, member: str) -> Path:
    """Copy `member` to the user's cache, named by its content so the archive can't pick a path."""
    content = archive.read(member)
    suffix = re.sub(r"[^\w.]", "", Path(member).suffix)
    path = get_cache_directory("unpacked") / f"{hashlib.sha256(content).hexdigest()[:32]}{suffix}"
    if not path.exists() or read_bytes(path) != content:
        write_atomically(path, content)
    return path


def _build_archive(manifest: ClassifierManifest, members: dict[str, bytes]) -> bytes:
    manifest_json = manifest.model_dump_json(indent=1, by_alias=True).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in ({_MANIFEST_MEMBER: manifest_json} | members).items():
            # A bare ZipInfo has a fixed timestamp, so equal classifiers give equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _hash_user_steps(recipe: Recipe) -> dict[str, str]:
    steps = {config["step"]: get_step(config["step"]) for config in recipe.steps}
    return {
        name: compute_code_hash(step.function)
        for name, step in steps.items()
        if not step.is_builtin
    }


def _hash_groups(table: pd.DataFrame) -> list[str]:
    """Hash the group names of `table`, unless they are only the names of its rows.

    Otherwise row 5 of a new table would be mistaken for the training patient 5.
    """
    if "group" not in table:
        return []
    groups = table["group"].dropna()
    if groups.isin(table["image"]).all():
        return []
    return sorted({compute_hash(strip_id_prefix(group)) for group in groups.unique()})


def _serialize_recipe(recipe: Recipe, members: dict[str, bytes]) -> dict[str, Any]:
    """Return `recipe` as a dict that names its files as members, and add those to `members`."""
    content = recipe.to_dict()
    content["input"].pop("pixel_size", None)  # it describes the training files, not the method
    for step_number, step_config in enumerate(content["steps"], 1):
        step = get_step(step_config["step"])
        if step.traits.bundled_model:  # a later release may bundle a different model
            step_config.setdefault(MODEL_PARAMETER, step.traits.bundled_model)
        for parameter in step.list_file_parameters(step_config):
            path = Path(step_config[parameter])
            member = f"step{step_number}-{parameter}-{path.name}"
            members[member] = read_bytes(path)
            step_config[parameter] = member
    return content


def _save_explorer_models(
    output_directory: OutputDirectory, config: ValidationConfig, dataset: Dataset
) -> None:
    """Train each plain Weka classifier of `config`, and write it in Weka Explorer's format."""
    specifications = [
        specification
        for specification in config.classifiers
        if isinstance(resolve_learner(config, specification), WekaLearner)
    ]
    names = [
        re.sub(r"\W", "_", specification.split()[0].split(".")[-1])
        for specification in specifications
    ]
    for number, (name, specification) in enumerate(
        zip(names, track_progress(specifications, "Saving"), strict=True), 1
    ):
        model, description = weka.train_model(specification, dataset)
        stem = name if names.count(name) == 1 else f"{name}_{number}"
        output_directory.write(f"weka/{stem}.model", model)
        output_directory.write(f"weka/{stem}.txt", description)
