"""Parsing of Trainable Weka Segmentation `.model` files into NumPy arrays, without Java."""

import io
import json
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS, get_cache_directory, write_atomically
from pyfijimorph.io.java_stream import decompress_stream, read_objects

logger = logging.getLogger(__name__)

LEAF = -1
MAX_CLASSES = 100  # the plugin's limit
_CACHE_FORMAT = 2
_TC_STRING, _TC_LONGSTRING = b"\x74", b"\x7c"  # type codes of Java's serialization protocol


class Forest(NamedTuple):
    """A random forest as flat arrays: tree after tree, each in breadth-first order.

    The field names are the keys of the cache file.

    Attributes:
        roots: (trees,) index of every tree's root node.
        feature: (nodes,) feature index of a split, or `LEAF`.
        threshold: (nodes,); a value below the threshold goes to the left child.
        left: (nodes,) index of the left child. The right child is at `left + 1`.
        votes: (nodes, classes) contribution of a leaf to every class; it need not sum to 1.
    """

    roots: Array
    feature: Array
    threshold: Array
    left: Array
    votes: Array


class ModelHeader(NamedTuple):
    """The metadata of a `.model` file.

    Attributes:
        classifier: Java class name of the classifier.
        relation: Weka relation name of the training data.
        features: Feature names, in column order.
        classes: Class names.
        trained_on: Hashes of the training images; empty unless pyfijimorph trained the model.
        enhancements: The recipe steps applied to those images, or None if not recorded.
    """

    classifier: str
    relation: str
    features: list[str]
    classes: list[str]
    trained_on: list[str]
    enhancements: list[dict[str, Any]] | None


def read_model(content: bytes, digest: str, name: str) -> tuple[ModelHeader, Forest | None]:
    """Parse a `.model` file. Parsing is slow, so the result is cached on disk.

    Args:
        content: The plain or gzipped file.
        digest: Hash of `content`, used as the cache key.
        name: Name of the model in error messages.

    Returns:
        The header, and the forest or None if the classifier is not a random forest.

    Raises:
        InputError: If `content` is not a valid model.
    """
    cache_path = get_cache_directory("forests") / f"{digest}.{_CACHE_FORMAT}.npz"
    with suppress(*CORRUPT_FILE_ERRORS), np.load(cache_path) as arrays:
        forest = Forest(*(arrays[field] for field in Forest._fields)) if "roots" in arrays else None
        return ModelHeader(*json.loads(str(arrays["header"]))), forest
    logger.debug("Parsing pixel model %s, which is not cached at %s", name, cache_path)
    objects = read_objects(decompress_stream(content, name), name)
    try:
        header = _parse_header(*objects[:4])
        forest = _parse_forest(objects[0], header)
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        logger.debug("Invalid pixel model %s: %r", name, error)
        raise InputError(
            f"{name} is not a classifier saved from Trainable Weka Segmentation."
        ) from None
    buffer = io.BytesIO()
    np.savez(buffer, header=json.dumps(header), **(forest._asdict() if forest else {}))
    write_atomically(cache_path, buffer.getvalue())
    return header, forest


def append_training_record(
    stream: bytes, image_hashes: list[str], enhancements: list[dict[str, Any]] | None
) -> bytes:
    """Return the uncompressed model `stream` with `image_hashes` and `enhancements` appended.

    They are serialized as two Java strings. The plugin and Weka ignore them, because they read
    only the first two objects of the stream.
    """
    for text in (" ".join(image_hashes).encode(), json.dumps(enhancements).encode()):
        type_code, length_bytes = (_TC_STRING, 2) if len(text) < 2**16 else (_TC_LONGSTRING, 8)
        stream += type_code + len(text).to_bytes(length_bytes) + text
    return stream


def _parse_header(
    classifier: Any, instances: Any, image_hashes: Any = "", steps_json: Any = "null"
) -> ModelHeader:
    """Build the header from the stream's objects, of which the last two are optional."""
    *attributes, class_attribute = instances.m_Attributes
    classes = [str(value) for value in class_attribute.m_AttributeInfo.m_Values]
    if instances.m_ClassIndex != len(attributes) or not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(f"the class attribute must be last and have 2 to {MAX_CLASSES} values")
    enhancements = json.loads(str(steps_json))
    if not all("step" in dict(enhancement) for enhancement in enhancements or ()):
        raise ValueError("every enhancement must have the key 'step'")
    return ModelHeader(
        classifier=classifier.classdesc.name,
        relation=str(instances.m_RelationName),
        features=[str(attribute.m_Name) for attribute in attributes],
        classes=classes,
        trained_on=str(image_hashes).split(),
        enhancements=enhancements,
    )


def _parse_forest(classifier: Any, header: ModelHeader) -> Forest | None:
    ensemble = getattr(classifier, "m_bagger", classifier)  # Weka 3.8.1 removed m_bagger
    if header.classifier == "hr.irb.fastRandomForest.FastRandomForest":
        return _flatten_trees(list(ensemble.m_Classifiers), _get_fast_forest_votes, header)
    if header.classifier == "weka.classifiers.trees.RandomForest":
        trees = [tree.m_Tree for tree in ensemble.m_Classifiers]
        return _flatten_trees(trees, _get_weka_forest_votes, header)
    return None


def _get_fast_forest_votes(leaf: Any, parent: Any) -> list[float]:
    return list(leaf.m_ClassProbs)


def _get_weka_forest_votes(leaf: Any, parent: Any) -> list[float]:
    # A leaf without training pixels uses its parent's class distribution.
    counts = list(leaf.m_ClassDistribution or parent.m_ClassDistribution)
    total = np.cumsum(counts)[-1]
    return [count / total for count in counts]


def _flatten_trees(
    trees: list[Any], get_votes: Callable[[Any, Any], list[float]], header: ModelHeader
) -> Forest:
    """Convert deserialized Java `trees` to arrays, validating every node."""
    zero_votes = [0.0] * len(header.classes)
    roots = []
    visited_ids = set()
    rows: list[tuple[int, float, int, list[float]]] = []
    for tree in trees:
        roots.append(len(rows))
        queue = [(tree, None)]
        for node, parent in queue:
            if id(node) in visited_ids:
                raise ValueError("a node has more than one parent")
            visited_ids.add(id(node))
            feature = node.m_Attribute
            if feature == LEAF:
                rows.append((LEAF, 0.0, 0, get_votes(node, parent)))
                continue
            threshold = node.m_SplitPoint
            left, right = node.m_Successors
            if not (0 <= feature < len(header.features) and math.isfinite(threshold)):
                raise ValueError(f"invalid split on feature {feature} at threshold {threshold}")
            rows.append((feature, threshold, roots[-1] + len(queue), zero_votes))
            queue += [(left, node), (right, node)]
    feature, threshold, left, votes = map(np.array, zip(*rows, strict=True))
    if votes.shape[1] != len(zero_votes) or not (np.isfinite(votes) & (votes >= 0)).all():
        raise ValueError("a leaf must have one finite, non-negative vote per class")
    return Forest(np.array(roots), feature, threshold, left, votes)
