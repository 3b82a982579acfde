"""Slides in which some tiles failed."""

import pandas as pd

from pyfijimorph.core.notices import collect_notices
from pyfijimorph.jobs.partial_slides import clear_partial_totals

SLIDES = pd.DataFrame(
    {"image": ["a", "b"], "objects": [10, 20], "fields": [4, 3], "percent positive": [46.3, 27.7]}
)


def test_clear_partial_totals_clears_only_slide_with_failed_tile():
    with collect_notices() as notices:
        table = clear_partial_totals(SLIDES, {"b": 1}).set_index("image")
    assert table.loc["a"].tolist() == [10, 4, 0, 46.3]
    assert table.loc["b"].dropna().to_dict() == {"fields": 3, "failed_fields": 1}
    assert notices[0].startswith("b has no totals")


def test_clear_partial_totals_keeps_table_without_failures():
    assert clear_partial_totals(SLIDES, {}).equals(SLIDES)
