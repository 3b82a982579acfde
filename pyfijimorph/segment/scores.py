"""Pixel-level and object-level metrics of a segmentation against ground truth."""

from collections.abc import Sequence

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import require_value
from pyfijimorph.segment.objects import label_objects

SCORE_NAMES = ("pri", "gce", "vi", "dice", "aji", "object_f1")


def score_segmentation(
    prediction: Array, truths: Sequence[Array], annotated: Array | None = None
) -> dict[str, float]:
    """Score `prediction` against every one of `truths`, and average the scores.

    The probabilistic Rand index, global consistency error, variation of information (in bits) and
    Dice coefficient compare foreground with background. The aggregated Jaccard index and object F1
    compare individual objects.

    Args:
        prediction: (H, W) mask or label image.
        truths: One or more (H, W) masks or label images.
        annotated: (H, W) bool mask of the pixels to score; by default all.

    Returns:
        The scores, keyed by `SCORE_NAMES`.

    Raises:
        InputError: If the shapes differ, or an array is not a mask or label image.
    """
    shape = prediction.shape
    for truth in truths:
        require_value(truth.shape == shape, "The ground truth", f"of shape {shape}", truth.shape)
    region = np.ones(shape, bool) if annotated is None else annotated
    y_pred = label_objects(prediction * region)[region]
    rows = [_score_labels(label_objects(truth * region)[region], y_pred) for truth in truths]
    # The probabilistic Rand index over several truths is the mean of their Rand indices.
    return dict(zip(SCORE_NAMES, np.mean(rows, axis=0).tolist(), strict=True))


def _score_labels(y_true: Array, y_pred: Array) -> tuple[float, ...]:
    """Return the scores of two flat label arrays, in the order of `SCORE_NAMES`."""
    counts = np.bincount(2 * (y_true > 0) + (y_pred > 0), minlength=4)
    contingency = counts.reshape(2, 2).astype(float)
    return (
        _compute_rand_index(contingency),
        _compute_global_consistency_error(contingency),
        _compute_variation_of_information(contingency),
        _compute_dice(contingency),
        *_score_objects(y_true, y_pred),
    )


def _compute_rand_index(table: Array) -> float:
    """Return the fraction of pixel pairs on which the partitions of a contingency `table` agree."""
    pixel_count = table.sum()
    disagreements = (table.sum(0) ** 2).sum() + (table.sum(1) ** 2).sum() - 2 * (table**2).sum()
    return 1 - disagreements / max(pixel_count * (pixel_count - 1), 1)


def _compute_global_consistency_error(table: Array) -> float:
    """Return the smaller of the two directional mean refinement errors (Martin et al., 2001)."""
    consistencies = [(table**2 / table.sum(axis, keepdims=True).clip(1)).sum() for axis in (0, 1)]
    return 1 - max(consistencies) / table.sum()


def _compute_variation_of_information(table: Array) -> float:
    def compute_entropy(counts: Array) -> float:
        probabilities = counts[counts > 0] / counts.sum()
        return -(probabilities * np.log2(probabilities)).sum()

    return (
        2 * compute_entropy(table) - compute_entropy(table.sum(0)) - compute_entropy(table.sum(1))
    )


def _compute_dice(table: Array) -> float:
    total_area = table[1].sum() + table[:, 1].sum()
    return 2 * table[1, 1] / total_area if total_area else 1.0


def _score_objects(y_true: Array, y_pred: Array) -> tuple[float, float]:
    """Return the aggregated Jaccard index (Kumar et al., 2017), and F1 at an IoU above 0.5."""
    true_areas, pred_areas = np.bincount(y_true)[1:], np.bincount(y_pred)[1:]
    if not (len(true_areas) and len(pred_areas)):
        score = float(len(true_areas) == len(pred_areas))  # 1 only if both are empty
        return score, score
    is_overlap = (y_true > 0) & (y_pred > 0)
    overlaps = scipy.sparse.coo_array(
        (np.ones(is_overlap.sum()), (y_true[is_overlap] - 1, y_pred[is_overlap] - 1)),
        (len(true_areas), len(pred_areas)),
    )
    overlaps.sum_duplicates()
    true_indices, pred_indices, intersections = overlaps.row, overlaps.col, overlaps.data
    iou = intersections / (true_areas[true_indices] + pred_areas[pred_indices] - intersections)
    order = np.argsort(-iou, kind="stable")
    matches = order[np.unique(true_indices[order], return_index=True)[1]]  # best per true object
    excess_area = (pred_areas[pred_indices[matches]] - intersections[matches]).sum()
    unmatched_area = np.delete(pred_areas, pred_indices[matches]).sum()
    aji = intersections[matches].sum() / (true_areas.sum() + excess_area + unmatched_area)
    f1 = 2 * (iou > 0.5).sum() / (len(true_areas) + len(pred_areas))
    return aji, f1
