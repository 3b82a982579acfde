"""Weka, through python-weka-wrapper3, in a dedicated JVM.

Fiji bundles another Weka version, and Weka can't see jars added to a running JVM. A separate
process makes the results independent of any JVM that the user has started.
"""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.bridge import jars, jvm
from pyfijimorph.bridge.instances import Dataset, from_instances, to_instances, to_pixel_instances
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.pixels import to_java_array
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.engine import TrainingPixels
from pyfijimorph.core.errors import InputError, StepError, create_unknown_name_error
from pyfijimorph.core.resources import count_usable_cores
from pyfijimorph.core.storage import get_cache_directory

Split = tuple[Array, Array]  # training rows, in training order, and test rows

_CLASSIFIERS_BY_PACKAGE = {
    "bayes": "NaiveBayes BayesNet",
    "functions": "MultilayerPerceptron SMO RBFNetwork Logistic SimpleLogistic",
    "lazy": "IBk",
    "meta": "RotationForest AdaBoostM1 Bagging",
    "rules": "JRip PART OneR ZeroR",
    "trees": "LMT RandomForest J48",
}
SHORT_NAMES = {
    name: f"weka.classifiers.{package}.{name}"
    for package, names in _CLASSIFIERS_BY_PACKAGE.items()
    for name in names.split()
}


class UntrainedModel(NamedTuple):
    """A classifier specification and its training data, trained when it is first applied."""

    specification: str
    dataset: Dataset


def _start_weka() -> None:
    os.environ["WEKA_HOME"] = str(get_cache_directory("weka"))  # excludes the user's packages
    import weka.core.jvm as wrapper

    class_path = [
        str(path) for jar, path in jars.fetch_all_jars().items() if jar in jars.WEKA_PACKAGES
    ]
    wrapper.add_bundled_jars(class_path)
    jvm.start_jvm(
        class_path,
        jvm.HEADLESS,
        "-Dweka.packageManager.loadPackages=false",
        "-XX:+UseSerialGC",
        "-XX:MaxRAMPercentage=50",
        "-Xss64m",  # trees are saved recursively
    )
    wrapper.started = True


WEKA = jvm.SharedJvm("Weka", _start_weka)


@WEKA.wrap_remote
def get_version() -> str:
    """Return Weka's version."""
    return str(get_java_class("weka.core.Version").VERSION)


@WEKA.wrap_remote
def read_arff(text: str, name: str, *, is_xrff: bool = False) -> tuple[Dataset, str, list[str]]:
    """Parse the ARFF or XRFF `text` of the file `name`.

    Returns:
        The table, its relation name, and the names of its string attributes.

    Raises:
        InputError: If Weka can't parse `text`, or its rows have weights.
    """
    import jpype

    try:
        # Weka never returns from a file that ends within an attribute's line.
        reader = get_java_class("java.io.StringReader")(text + "\n")
        instances = (_parse_xrff if is_xrff else get_java_class("weka.core.Instances"))(reader)
    except jpype.JException as error:
        raise InputError(
            f"Weka can't read {name}: {str(error.getMessage()).rstrip('.')}."
        ) from None
    if not instances.allInstanceWeightsIdentical():
        raise InputError(f"{name} gives its rows weights, which are not supported; remove them.")
    dataset = from_instances(instances)
    string_attributes = [
        attribute for attribute in dataset.names if instances.attribute(attribute).isString()
    ]
    return dataset, str(instances.relationName()), string_attributes


def _parse_xrff(reader: Any) -> Any:
    """Return the instances in the XRFF `reader`, with the declared class attribute last."""
    parser = get_java_class("weka.core.xml.XMLInstances")()
    parser.setValidating(False)
    parser.setXML(reader)
    instances = parser.getInstances()
    if (class_index := instances.classIndex()) < 0:
        return instances
    other_indices = [index for index in range(instances.numAttributes()) if index != class_index]
    reorder = get_java_class("weka.filters.unsupervised.attribute.Reorder")()
    reorder.setAttributeIndicesArray([*other_indices, class_index])
    reorder.setInputFormat(instances)
    reordered = get_java_class("weka.filters.Filter").useFilter(instances, reorder)
    reordered.setRelationName(instances.relationName())
    return reordered


@WEKA.wrap_remote
def make_stratified_splits(classes: Array, folds: int, seed: int) -> list[Split]:
    """Return the folds and the training order that Weka Explorer's cross-validation uses.

    Args:
        classes: (samples,) class indices. -1 is a missing class; Weka assigns it to folds too.
        folds: The number of folds.
        seed: Explorer's random seed.

    Returns:
        The training and test row indices of each fold.
    """
    levels = [str(level) for level in range(classes.max() + 1)]
    class_values = np.where(classes < 0, np.nan, classes)
    rows = Dataset(["row", "class"], [None, levels], np.c_[np.arange(len(classes)), class_values])
    instances = to_instances(rows)
    rng = get_java_class("java.util.Random")(seed)
    instances.randomize(rng)
    instances.stratify(folds)

    def get_row_indices(subset: Any) -> Array:
        return np.array(subset.attributeToDoubleArray(0)).astype(int)

    return [
        (
            get_row_indices(instances.trainCV(folds, i, rng)),
            get_row_indices(instances.testCV(folds, i)),
        )
        for i in range(folds)
    ]


@WEKA.wrap_remote
def check_classifier(specification: str) -> None:
    """Raise `InputError` for an unknown classifier, and `StepError` for invalid options."""
    _create_classifier(specification)


@WEKA.wrap_remote
def predict_probabilities(
    models: list[bytes | UntrainedModel], tests: list[Dataset]
) -> list[Array]:
    """Apply each of `models` to the corresponding table of `tests`, using all cores.

    Args:
        models: The contents of `.model` files, or classifiers to train first.
        tests: One table for each model.

    Returns:
        A (rows, classes) float64 array for each model.

    Raises:
        InputError: If a saved model's header differs from that of its table.
        StepError: If training fails.
    """
    specifications = {model.specification for model in models if isinstance(model, UntrainedModel)}
    templates = {
        specification: _create_classifier(specification) for specification in specifications
    }

    def predict_test_set(source: bytes | UntrainedModel, test: Dataset) -> Array:
        instances = to_instances(test)
        if isinstance(source, bytes):
            model, header = jvm.deserialize_model(source)
            if mismatch := header.equalHeadersMsg(instances):
                raise InputError(
                    f"The classifier does not fit its features: {' '.join(mismatch.split())}."
                )
            return _predict_instances(model, instances)
        with _translate_errors(source.specification):
            model = get_java_class("weka.classifiers.AbstractClassifier").makeCopy(
                templates[source.specification]
            )
            model.buildClassifier(to_instances(source.dataset))
            return _predict_instances(model, instances)

    with ThreadPoolExecutor(count_usable_cores()) as pool:
        return list(pool.map(predict_test_set, models, tests))


class SavedModelInfo(NamedTuple):
    """The metadata of a `.model` file saved by Weka Explorer."""

    classifier: str
    relation: str
    header: Dataset  # with no rows
    class_index: int


@WEKA.wrap_remote
def describe_saved_model(content: bytes, name: str) -> SavedModelInfo:
    """Return the metadata in `content`, the bytes of the `.model` file `name`.

    Raises:
        InputError: If it is not a nominal-class model with a header.
    """
    import jpype

    try:
        model, header = jvm.deserialize_model(content)
        if not header.classAttribute().isNominal():
            raise InputError(f"{name} predicts a number, and not a class.")
        class_name = str(model.getClass().getSimpleName())
        relation = str(header.relationName())
        return SavedModelInfo(
            class_name, relation, from_instances(header), int(header.classIndex())
        )
    except (jpype.JException, AttributeError) as error:
        raise InputError(
            f"Weka can't load {name} ({error}); it must hold a classifier "
            "and its table's header, as Explorer's Save model writes them."
        ) from None


@WEKA.wrap_remote
def apply_saved_model(content: bytes, values: Array) -> Array:
    """Return the (rows, classes) probabilities of the `.model` file `content`.

    `values` is (rows, attributes), with a number or NaN for each attribute of the model's header.
    """
    model, header = jvm.deserialize_model(content)
    instances = get_java_class("weka.core.Instances")(header, len(values))
    for row in to_java_array(np.ascontiguousarray(values, np.float64)):
        instances.add(get_java_class("weka.core.DenseInstance")(1.0, row))
    with _translate_errors("saved classifier"):
        return _predict_instances(model, instances)


@WEKA.wrap_remote
def compute_relief_weights(dataset: Dataset, sample_size: int = -1) -> Array:
    """Return (features,) ReliefF weights with Explorer's defaults. -1 samples every row."""
    from weka.attribute_selection import ASEvaluation

    relief = ASEvaluation("weka.attributeSelection.ReliefFAttributeEval").jobject
    relief.setSampleSize(sample_size)
    relief.buildEvaluator(to_instances(dataset))
    return np.array([relief.evaluateAttribute(i) for i in range(len(dataset.names) - 1)])


@WEKA.wrap_remote
def train_model(specification: str, dataset: Dataset) -> tuple[bytes, str]:
    """Train a classifier; return its `.model` file as Explorer saves it, and its description."""
    model = _create_classifier(specification)
    instances = to_instances(dataset)
    with _translate_errors(specification):
        model.buildClassifier(instances)
    return jvm.serialize_objects(model, instances.stringFreeStructure()), str(model.toString())


@WEKA.wrap_remote
def train_pixel_forest(pixels: TrainingPixels, trees: int, seed: int) -> bytes:
    """Train a random forest of `trees` trees on `pixels`, and return a TWS `.model` file."""
    instances = to_pixel_instances(pixels)
    # Leaves of at least five pixels keep the file small and cost no accuracy.
    forest = _create_classifier(f"RandomForest -I {trees} -M 5 -S {seed} -num-slots 0")
    forest.buildClassifier(instances)
    return jvm.serialize_objects(forest, instances.stringFreeStructure())


def _create_classifier(specification: str) -> Any:
    """Build a classifier from a class name or a key of `SHORT_NAMES`, followed by options."""
    from weka.classifiers import Classifier

    name, _, options = specification.strip().partition(" ")
    if "." not in name and name not in SHORT_NAMES:
        raise create_unknown_name_error(
            "classifier (others go by their full Weka class name)", name, SHORT_NAMES
        )
    name = SHORT_NAMES.get(name, name)
    try:
        if not issubclass(get_java_class(name), get_java_class("weka.classifiers.Classifier")):
            raise TypeError(name)
    except TypeError:
        raise create_unknown_name_error("Weka classifier", name, SHORT_NAMES.values()) from None
    classifier = Classifier(name).jobject
    if options:
        with _translate_errors(specification):
            arguments = get_java_class("weka.core.Utils").splitOptions(options)
            classifier.setOptions(arguments)
            get_java_class("weka.core.Utils").checkForRemainingOptions(arguments)
    return classifier


def _predict_instances(model: Any, instances: Any) -> Array:
    for row in instances:
        row.setClassMissing()
    return np.array([model.distributionForInstance(row) for row in instances])


@contextmanager
def _translate_errors(specification: str) -> Iterator[None]:
    """Convert Java exceptions to a `StepError` that names `specification`."""
    import jpype

    try:
        yield
    except jpype.JException as error:
        reason = re.sub(r"\s+", " ", str(error.getMessage() or error)).strip(" .!")
        raise StepError(f"Weka's {specification} failed: {reason[:200]}.") from None
