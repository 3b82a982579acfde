"""PixelClassifier against Weka's predictions, and its errors for unusable models."""

import gzip

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge import weka
from pyfijimorph.bridge.instances import Dataset
from pyfijimorph.core.errors import InputError
from pyfijimorph.embedded.feature_names import list_default_features
from tests.embedded.helpers import FEATURE_SUBSET, GREY, LABELS, RGB, make_training_pixels


def to_weka_dataset(pixels):
    nominal_values = [None] * len(pixels.features) + [pixels.classes]
    return Dataset([*pixels.features, "class"], nominal_values, pixels.rows)


@pytest.mark.parametrize(
    ("image", "feature_names"),
    [(RGB, list_default_features(True)), (GREY, FEATURE_SUBSET)],
    ids=["rgb", "grey"],
)
def test_forest_predictions_equal_weka(engine, image, feature_names):
    pixels = make_training_pixels(image, feature_names)
    content = weka.train_pixel_forest(pixels._replace(rows=pixels.rows[::7]), 12, 1)
    expected = weka.predict_probabilities([content], [to_weka_dataset(pixels)])[0]
    expected = expected.reshape(*LABELS.shape, 3)
    model = pfm.PixelClassifier(gzip.compress(content))
    np.testing.assert_array_equal(engine.classify(image, model), expected.argmax(axis=2))
    np.testing.assert_array_equal(model.predict_proba(image), expected.astype(np.float32))


def test_predict_names_unsupported_classifier():
    pixels = make_training_pixels(GREY, FEATURE_SUBSET)
    model = pfm.PixelClassifier(weka.train_model("J48", to_weka_dataset(pixels))[0])
    with pytest.raises(InputError, match=r"weka\.classifiers\.trees\.J48.*--fiji"):
        model.predict(GREY)


def test_predict_names_unsupported_feature():
    pixels = make_training_pixels(GREY, FEATURE_SUBSET)
    renamed = pixels._replace(
        features=[*FEATURE_SUBSET[:-1], "Entropy_1_32"], rows=pixels.rows[::50]
    )
    model = pfm.PixelClassifier(weka.train_pixel_forest(renamed, 2, 1))
    with pytest.raises(InputError, match=r"Entropy.*--fiji"):
        model.predict(GREY)


def test_fiji_applies_non_forest_classifier(fiji):
    dataset = to_weka_dataset(make_training_pixels(GREY, FEATURE_SUBSET))
    content = weka.train_model("J48", dataset)[0]
    expected = weka.predict_probabilities([content], [dataset])[0].argmax(axis=1)
    actual = fiji.classify(GREY, pfm.PixelClassifier(content))
    np.testing.assert_array_equal(actual.ravel(), expected)


def test_constructor_rejects_corrupt_model():
    pixels = make_training_pixels(GREY, FEATURE_SUBSET)
    content = weka.train_pixel_forest(pixels._replace(rows=pixels.rows[::200]), 2, 1)
    lengths = np.random.default_rng(0).integers(len(content), size=25)
    truncated = [content[:length] for length in lengths]
    for corrupt in (b"", b"hello", gzip.compress(content)[:-20], *truncated):
        with pytest.raises(InputError, match=r"^The pixel model is .*\.$"):
            pfm.PixelClassifier(corrupt)
