"""Metrics of detected cells against annotated points."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.cells.classes import parse_classes
from pyfijimorph.segment.cells.model import CellPoints

ANY_CLASS = "(any class)"
ANY_POSITIVE = "(positive index)"
MIN_INDEX_CELL_COUNT = 20  # a percentage of fewer cells is too noisy to score


def count_matches(true_positions: Array, predicted_positions: Array, max_distance: float) -> int:
    """Return the size of the largest one-to-one matching of two sets of points.

    Args:
        true_positions: (N, 2) coordinates.
        predicted_positions: (M, 2) coordinates.
        max_distance: The largest distance between two points that match.
    """
    if not (len(true_positions) and len(predicted_positions)):
        return 0
    pairs = scipy.spatial.KDTree(true_positions).sparse_distance_matrix(
        scipy.spatial.KDTree(predicted_positions), max_distance, output_type="ndarray"
    )
    graph = scipy.sparse.csr_array(
        (np.ones(len(pairs)), (pairs["i"].astype(np.int32), pairs["j"].astype(np.int32))),
        (len(true_positions), len(predicted_positions)),
    )
    return int((scipy.sparse.csgraph.maximum_bipartite_matching(graph) >= 0).sum())


def score_cells(
    y_true: CellPoints, y_pred: CellPoints, classes: Sequence[str], max_distance: float
) -> pd.DataFrame:
    """Compare the cells that were detected in one image with its annotated cells.

    Returns:
        A row for `ANY_CLASS`, for each of `classes` and, if they state grades, for `ANY_POSITIVE`.
        The columns are `class`; the numbers of cells `annotated`, `detected` and `matched`; and
        `annotated_percent` and `detected_percent`, of all cells or, for `ANY_POSITIVE`, of the
        graded ones. Percentages are NaN below `MIN_INDEX_CELL_COUNT` annotated cells.
    """
    all_classes = np.ones(len(classes), bool)
    selections = {ANY_CLASS: (all_classes, ~all_classes)}
    for name, is_class in zip(classes, np.eye(len(classes), dtype=bool), strict=True):
        selections[name] = (is_class, all_classes)
    meanings = parse_classes(classes)
    is_positive = np.array([meaning.min_grade > 0 for meaning in meanings])
    if is_positive.any():
        is_graded = np.array([meaning.is_graded for meaning in meanings])
        selections[ANY_POSITIVE] = (is_positive, is_graded)
    rows = []
    for name, (is_selected, is_in_total) in selections.items():
        true_positions = y_true.positions[is_selected[y_true.class_indices]]
        predicted_positions = y_pred.positions[is_selected[y_pred.class_indices]]
        row = {
            "class": name,
            "annotated": len(true_positions),
            "detected": len(predicted_positions),
            "matched": count_matches(true_positions, predicted_positions, max_distance),
            "annotated_percent": np.nan,
            "detected_percent": np.nan,
        }
        true_total = is_in_total[y_true.class_indices].sum()
        if true_total >= MIN_INDEX_CELL_COUNT:
            predicted_total = max(is_in_total[y_pred.class_indices].sum(), 1)
            row["annotated_percent"] = 100 * len(true_positions) / true_total
            row["detected_percent"] = 100 * len(predicted_positions) / predicted_total
        rows.append(row)
    return pd.DataFrame(rows)


def summarise_cell_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Pool the rows of `score_cells` over images.

    Returns:
        A row for each `class`: `annotated`, `detected`, `precision`, `recall`, `f1`, and
        `index_error`, the mean absolute error of its percentage in an image.
    """
    errors = (scores["detected_percent"] - scores["annotated_percent"]).abs()
    totals = scores.groupby("class", sort=False)[["annotated", "detected", "matched"]].sum()
    summary = totals[["annotated", "detected"]].assign(
        precision=totals["matched"] / totals["detected"],
        recall=totals["matched"] / totals["annotated"],
        f1=2 * totals["matched"] / (totals["annotated"] + totals["detected"]),
        index_error=errors.groupby(scores["class"]).mean(),
    )
    return summary.reset_index()
