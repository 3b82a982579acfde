"""The measurement metadata of a feature table, from the job that wrote it if that is known."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_feature_columns
from pyfijimorph.core.storage import CORRUPT_FILE_ERRORS
from pyfijimorph.jobs.result import SOURCE_ATTRIBUTE, Result
from pyfijimorph.jobs.table_inputs import TableSource
from pyfijimorph.recipes.column_kinds import infer_feature_kinds
from pyfijimorph.stats.comparability import AREA_COLUMN, MeasurementMetadata
from pyfijimorph.store.run_record import RunRecord


def load_measurement_metadata(source: TableSource, samples: pd.DataFrame) -> MeasurementMetadata:
    """Return the metadata of `samples`, the rows that were read from `source`.

    It is complete for a table in the output directory of the job that measured its rows, and for
    the `features` of a `Result`. Otherwise it has only the kinds that the column names imply.
    """
    features = get_feature_columns(samples)
    directory = source.parent if isinstance(source, Path) else source.attrs.get(SOURCE_ATTRIBUTE)
    # The directory may hold no job, or the files of another program.
    with suppress(InputError, *CORRUPT_FILE_ERRORS):
        if directory and (record := RunRecord.read(Path(directory))).unit:
            images = _read_image_table(Result(directory), record)
            if isinstance(source, Path) and source.name == "features.arff":
                images = images.set_axis(samples["image"])  # its rows have no names
            if samples["image"].isin(images.index).all():
                metadata = record.image_metadata
                kinds = (metadata.get_feature_kinds if metadata else infer_feature_kinds)(features)
                return MeasurementMetadata(kinds, images, bool(record.pixel_size))
    return MeasurementMetadata(infer_feature_kinds(features))


def merge_cohorts(
    cohorts: Sequence[tuple[pd.DataFrame, MeasurementMetadata]],
) -> tuple[pd.DataFrame, MeasurementMetadata]:
    """Concatenate the samples and the metadata of `cohorts`, whose image names may coincide.

    Returns:
        The samples with their row number as `image`, and metadata with the first cohort's kinds.
    """
    samples = pd.concat([rows for rows, _ in cohorts], ignore_index=True)
    image_tables = [metadata.images.reindex(rows["image"]) for rows, metadata in cohorts]
    images = pd.concat(image_tables, ignore_index=True)
    return samples.assign(image=samples.index), replace(cohorts[0][1], images=images)


def _read_image_table(result: Result, record: RunRecord) -> pd.DataFrame:
    images = result.table("images").set_index("image")
    if AREA_COLUMN not in images:  # an earlier release recorded only the size of the whole image
        images[AREA_COLUMN] = images["width"] * images["height"] * (record.pixel_size or 1) ** 2
    return images
