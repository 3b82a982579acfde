"""Withholding the totals of slides in which some tiles failed."""

from collections.abc import Mapping

import pandas as pd

from pyfijimorph.core.notices import add_notice

FAILED_FIELDS_COLUMN = "failed_fields"


def clear_partial_totals(slides: pd.DataFrame, failed_counts: Mapping[str, int]) -> pd.DataFrame:
    """Return `slides` with only `image` and `fields` in the row of a slide with a failed tile.

    Args:
        slides: One row for each slide.
        failed_counts: The number of failed tiles of each slide that has any. Unless it is empty,
            it is added as `FAILED_FIELDS_COLUMN`.
    """
    if not failed_counts:
        return slides
    counts = slides["image"].map(lambda name: failed_counts.get(name, 0))
    table = slides.copy()
    for column in table.columns.drop(["image", "fields"]):
        table[column] = table[column].mask(counts > 0)
    for name in slides["image"][counts > 0]:
        add_notice(
            f"{name} has no totals, because {failed_counts[name]} of its fields failed; "
            "fields.csv has the others."
        )
    table.insert(list(table).index("fields") + 1, FAILED_FIELDS_COLUMN, counts)
    return table
