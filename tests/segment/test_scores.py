"""Segmentation metrics against their definitions."""

import numpy as np
import pytest
from skimage.metrics import variation_of_information
from sklearn.metrics import f1_score, rand_score

from pyfijimorph.segment.scores import score_segmentation


def compute_refinement_error(source, target):
    errors = [
        ((source == source_label) & (target != target_label)).sum() / (source == source_label).sum()
        for source_label, target_label in zip(source, target, strict=True)
    ]
    return np.mean(errors)


def compute_reference_gce(y_true, y_pred):
    return min(compute_refinement_error(y_true, y_pred), compute_refinement_error(y_pred, y_true))


def compute_reference_vi(y_true, y_pred):
    return variation_of_information(y_true.astype(int), y_pred.astype(int)).sum()


@pytest.mark.parametrize("seed", range(5))
def test_pixel_scores_equal_reference_implementations(seed):
    densities = np.reshape([0.3, 0.4, 0.6, 0.8], (4, 1, 1))
    prediction, *truths, annotated = np.random.default_rng(seed).random((4, 12, 14)) < densities
    scores = score_segmentation(prediction, truths, annotated)
    references = {
        "pri": rand_score,
        "dice": f1_score,
        "gce": compute_reference_gce,
        "vi": compute_reference_vi,
    }
    for name, reference in references.items():
        expected = np.mean([reference(truth[annotated], prediction[annotated]) for truth in truths])
        assert scores[name] == pytest.approx(expected)


def test_object_scores_equal_worked_example():
    truth = np.array([[1, 1, 1, 1, 2, 2, 0, 0, 3, 3, 0, 0, 0]])
    prediction = np.array([[5, 5, 5, 5, 5, 5, 0, 0, 0, 0, 0, 7, 7]])
    scores = score_segmentation(prediction, [truth])
    # Objects 1 and 2 both match 5; 3 is a false negative, and 7 is a false positive.
    assert scores["aji"] == (4 + 2) / (6 + 6 + 2 + 2)
    assert scores["object_f1"] == 2 * 1 / (3 + 2)
    assert score_segmentation(np.zeros_like(truth), [truth])["aji"] == 0
    perfect_scores = {"pri": 1, "gce": 0, "vi": 0, "dice": 1, "aji": 1, "object_f1": 1}
    assert score_segmentation(truth, [truth]) == perfect_scores
