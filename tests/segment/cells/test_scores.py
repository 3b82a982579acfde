import numpy as np
import pytest

from pyfijimorph.segment.cells.classes import parse_classes
from pyfijimorph.segment.cells.model import CellPoints
from pyfijimorph.segment.cells.scores import (
    ANY_CLASS,
    ANY_POSITIVE,
    count_matches,
    score_cells,
    summarise_cell_scores,
)


def test_count_matches_finds_largest_one_to_one_matching():
    true_positions = np.array([[0, 0], [4, 0], [50, 50]])
    predicted_positions = np.array([[1, 0], [-3, 0], [50, 50], [50, 51]])
    assert count_matches(true_positions, predicted_positions, 3) == 3  # a greedy matching has 2
    assert count_matches(true_positions, predicted_positions[:0], 3) == 0


def test_score_cells_computes_index_over_graded_classes_only():
    positions = np.c_[np.arange(50) * 10, np.zeros(50)]
    y_true = CellPoints(positions, np.repeat([0, 1, 2], [30, 10, 10]))
    y_pred = CellPoints(positions[:45], np.repeat([0, 1, 2], [20, 20, 5]))
    scores = score_cells(y_true, y_pred, ["negative", "positive", "stroma"], 3)
    summary = summarise_cell_scores(scores).set_index("class")
    assert summary.at[ANY_CLASS, "f1"] == pytest.approx(90 / 95)
    assert summary.at["positive", "precision"] == 0.5
    assert summary.at["stroma", "recall"] == 0.5
    assert summary.at[ANY_POSITIVE, "index_error"] == 50 - 25


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Negative", "positive"], [("", 0, 0), ("", 1, 3)]),
        (["Tumor: 2+", "tumour_neg"], [("Tumor", 2, 2), ("tumour", 0, 0)]),
        (["0", "1+"], [("", 0, 0), ("", 1, 1)]),
        (["counter 0", "CD3+", "Type 1"], [("counter 0", 0, 3), ("CD3+", 0, 3), ("Type 1", 0, 3)]),
    ],
)
def test_parse_classes_separates_type_from_grade(names, expected):
    assert parse_classes(names) == expected
