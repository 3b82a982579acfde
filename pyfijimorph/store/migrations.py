"""The versions of the stored formats, and the conversion of old files to the current ones.

Every reader passes the parsed file through this module, so that the rest of the package sees only
the current structure. The `format` key keeps its stored value. A key that a later format added,
and that can't be reconstructed, is absent and takes the default of its pydantic model.

Output directory (`run.json` and `.pyfijimorph/manifest.json`):

1. The class and group labels are stored only in `features.csv`. There is no `facts`. Images
   deeper than 8 bits were converted to 8 bits before measurement, with the ranges in `levels`.
2. Adds `labels` and `facts`. Early files have no `bundled_model`.
3. Adds `design`. Before it, a group name in several classes was always one subject.
   `facts` gains `feature_kinds`, `channel_names` and `intensity_scales`.

`classifier.pfm`:

1. Images deeper than 8 bits were converted with the ranges in `levels`, which still apply.
2. Adds `brightest`, `pixels`, `is_measured`, `unit`, `steps`, `nominal` and `rows`.
3. Adds `spread`, `appearance` and `weights`.
4. Adds `feature_kinds`, `channel_names` and `intensity_scales`.

Before run format 3 and classifier format 4, `input.z_project` implied `input.project_time`.

Recipes have a single format, whose number `Recipe.from_dict` checks.
"""

import logging
from pathlib import Path
from typing import Any

from pyfijimorph.core.errors import check_format
from pyfijimorph.core.normalization import strip_id_prefix
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, compute_hash, hash_file
from pyfijimorph.io.tables.sheets import read_csv
from pyfijimorph.recipes.models import BUNDLED_MODELS

logger = logging.getLogger(__name__)

RECORD_FORMAT = 3  # of run.json and of the output directory's manifest
CLASSIFIER_FORMAT = 4

# The models that earlier releases bundled, oldest first, by the file name of their successor. They
# are shipped so that the runs of those releases can be repeated.
_LEGACY_MODELS = {"nuclei-network.npz": ["nuclei-network-1.npz", "nuclei-network-2.npz"]}


def migrate_run_record(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Convert the parsed `content` of the run.json at `path` to the current structure.

    Raises:
        InputError: If this release can't read the file's format.
    """
    check_format(str(path), content["format"], RECORD_FORMAT)
    if int(content["format"]) == 1:
        content = {**content, "labels": _read_labels(path.with_name("features.csv"))}
    if int(content["format"]) < 3 and content.get("command") in ("run", "train"):
        content = _add_paired_design(content)
    return _add_time_projection(content) if int(content["format"]) < 3 else content


def migrate_directory_manifest(content: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Convert the parsed manifest of an output `directory` to the current structure.

    All formats have the same keys.

    Raises:
        InputError: If this release can't read the manifest's format.
    """
    check_format(str(directory), content["format"], RECORD_FORMAT)
    return content


def migrate_classifier_manifest(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """Convert the parsed manifest of the classifier.pfm at `path` to the current structure.

    Raises:
        InputError: If this release can't read the file's format.
    """
    check_format(path.name, content["format"], CLASSIFIER_FORMAT)
    return _add_time_projection(content) if int(content["format"]) < 4 else content


def compute_group_hash_variants(group: str) -> set[str]:
    """Return every hash under which a classifier of any release may have stored `group`.

    Release 0.1.0 hashed the name unchanged, and 0.2.0 stripped fewer prefixes such as "patient".
    """
    return {compute_hash(strip_id_prefix(group)), compute_hash(group)}


def find_bundled_model(step_name: str, model_hash: str | None) -> Path | None:
    """Find the current or legacy bundled model of a step by its file hash.

    Args:
        step_name: A key of `BUNDLED_MODELS`.
        model_hash: The hash that a run recorded. A run that recorded none used the oldest model.

    Returns:
        The model's path, or None if this release has no model with that hash.
    """
    current = BUNDLED_MODELS[step_name]
    paths = [*map(current.with_name, _LEGACY_MODELS.get(current.name, ())), current]
    return next((path for path in paths if model_hash in (None, hash_file(path))), None)


def _add_paired_design(content: dict[str, Any]) -> dict[str, Any]:
    """State the reading of a run before format 3: a group name in two classes is one subject."""
    labels = content.get("labels") or {}
    classes = labels.get("class", {})
    pairs = {
        (group, classes[name]) for name, group in labels.get("group", {}).items() if name in classes
    }
    if len(pairs) == len({group for group, _ in pairs}):
        return content
    return {**content, "options": {**content.get("options", {}), "design": "paired"}}


def _add_time_projection(content: dict[str, Any]) -> dict[str, Any]:
    """State that the stored recipe projects a time series with no z axis over time."""
    recipe = content.get("recipe", {})
    if not recipe.get("input", {}).get("z_project"):
        return content
    return {**content, "recipe": {**recipe, "input": {**recipe["input"], "project_time": True}}}


def _read_labels(features_path: Path) -> dict[str, dict[str, str]] | None:
    """Read `RunRecord.labels` from a feature table. Return None if it is missing or unreadable."""
    if not features_path.is_file():
        return None
    try:
        table = read_csv(features_path, ("image", "class", "group")).set_index("image")
    except CORRUPT_FILE_ERRORS as error:
        logger.warning("Could not read the labels from %s: %r", features_path, error)
        return None
    columns = table.filter(["class", "group"]).items()
    return {str(name): column.dropna().to_dict() for name, column in columns}
