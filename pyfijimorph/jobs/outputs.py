"""Output files that several jobs write: the ARFF, object exports, overlays and the workbook."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial

import pandas as pd

from pyfijimorph.bridge.formats.arff import to_arff
from pyfijimorph.core import viewer
from pyfijimorph.core.feature_table import Tables, select_features_and_class
from pyfijimorph.core.notices import collect_notices
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.core.progress import open_progress_bar, track_progress
from pyfijimorph.execute.batch_result import BatchResult
from pyfijimorph.io.discovery import make_output_stems
from pyfijimorph.io.outlines import EXPORT_SUFFIXES
from pyfijimorph.io.tables.workbooks import to_workbook
from pyfijimorph.jobs.lifecycle import JobOutput
from pyfijimorph.jobs.region_names import unify_region_names
from pyfijimorph.stats.comparability import AREA_COLUMN, OBJECT_COUNT_COLUMN, MeasurementMetadata
from pyfijimorph.stats.hypothesis_tests import MIN_UNIT_COUNT, adjust_p_values, compare_classes
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.samples import add_position_columns
from pyfijimorph.study.study import WORKBOOK_EXPORT

WORKBOOK_FILE_NAME = "results.xlsx"
_REGION_SIZE_COLUMNS = {"region_area": AREA_COLUMN, "region_objects": OBJECT_COUNT_COLUMN}
_OBJECT_FILE_SUFFIXES = {"labels": ".tif"} | EXPORT_SUFFIXES


def write_feature_outputs(
    directory: OutputDirectory,
    record: RunRecord,
    tables: Tables,
    relation: str,
    batch_result: BatchResult | None = None,
    export: Collection[str] = (),
) -> JobOutput:
    """Stage the files of a job whose main table is `tables["features"]`.

    Args:
        directory: The open output directory.
        record: The job's run record.
        tables: The job's tables by name.
        relation: The relation name in `features.arff`.
        batch_result: The measured images, whose objects and overlays are also written.
        export: The requested export formats.

    Returns:
        `record`, `tables` with the image, object and region tables added, and the results page.
    """
    from pyfijimorph.report.results_page import render_results_page

    _write_arff(directory, tables["features"], relation, record.classes)
    thumbnails = {}
    if batch_result:
        _write_object_files(directory, batch_result)
        tables = {**tables, **_build_image_tables(batch_result, tables["features"], record)}
        thumbnails = write_overlays(directory, batch_result)
    if WORKBOOK_EXPORT in export:
        with open_progress_bar("Writing the workbook"):
            sheets = {"features": tables["features"], **tables}
            directory.write(WORKBOOK_FILE_NAME, to_workbook(sheets))
    return JobOutput(record, tables, partial(render_results_page, thumbnails=thumbnails))


def write_overlays(
    directory: OutputDirectory, batch_result: BatchResult, prefix: str = ""
) -> dict[str, Thumbnail]:
    """Stage each image's full-size viewer files, with `prefix` before their names.

    Returns:
        Each image's thumbnail, which links to those files.
    """
    stems = make_output_stems(batch_result.results)
    thumbnails = batch_result.get_thumbnails()
    linked_thumbnails = {}
    for name, thumbnail in track_progress(thumbnails.items(), "Writing the pictures"):
        files = batch_result.load_viewer_files(name)
        stem = write_viewer_files(directory, files, prefix + stems[name])
        linked_thumbnails[name] = thumbnail._replace(stem=stem)
    return linked_thumbnails


def write_viewer_files(directory: OutputDirectory, files: Mapping[str, bytes], stem: str) -> str:
    """Stage one image's viewer `files`; return their path stem, or "" if there are none."""
    path_stem = f"report-images/{stem}"
    for name, content in files.items():
        directory.write(path_stem + name.removeprefix(viewer.FILE_PREFIX), content)
    return path_stem if files else ""


def join_sample_labels(table: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """Add to each row of `table` the class and group that `features` gives its image."""
    labels = features.set_index("image").filter(["class", "group"])
    renamed = table.rename(columns={name: f"{name} (measure)" for name in labels})
    return renamed.join(labels, on="image")


def format_relation(record: RunRecord) -> str:
    """Return the ARFF relation name, from which the unit of length is parsed back."""
    return f"{record.recipe['name']}, in {'micrometres' if record.pixel_size else 'pixels'}"


def _write_arff(
    directory: OutputDirectory, features: pd.DataFrame, relation: str, classes: list[str]
) -> None:
    if classes and "class" not in features:  # Weka requires a test set to have the same header
        features = features.assign(**{"class": pd.Series(dtype=pd.CategoricalDtype(classes))})
    content = to_arff(select_features_and_class(features), relation, features.get("group"))
    directory.write("features.arff", content)


def _write_object_files(directory: OutputDirectory, batch_result: BatchResult) -> None:
    stems = make_output_stems(batch_result.tasks)
    for name, result in track_progress(batch_result.results.items(), "Writing the objects"):
        for kind, content in result.exports.items():
            directory.write(f"{kind}/{stems[name]}{_OBJECT_FILE_SUFFIXES[kind]}", content)


def _build_image_tables(
    batch_result: BatchResult, features: pd.DataFrame, record: RunRecord
) -> dict[str, pd.DataFrame]:
    planes = {name: task.source.sample_plane for name, task in batch_result.tasks.items()}
    tables = {
        "images": add_position_columns(batch_result.build_image_table(), planes),
        "particles": join_sample_labels(batch_result.build_object_table(), features),
    }
    if len(regions := batch_result.build_region_table()):
        regions, tables["particles"] = unify_region_names(regions, tables["particles"])
        tables["regions"] = join_sample_labels(regions, features)
        if record.classifier is None:  # applying a saved classifier compares no classes
            tables |= _compare_regions(
                tables["regions"], record, batch_result.build_measurement_metadata()
            )
    return tables


def _compare_regions(
    regions: pd.DataFrame, record: RunRecord, metadata: MeasurementMetadata
) -> dict[str, pd.DataFrame]:
    """Compare the classes within each region name, such as Tumor, that enough images have.

    A region's area and object count replace its image's in `metadata`, and are not tested.
    """
    positive = record.recipe["learn"].get("positive")
    pairing = record.design.pairing if record.design else "unpaired"
    if groups := (record.labels or {}).get("group"):  # as declared: duplicates merge no subjects
        regions = regions.assign(group=regions["image"].map(groups))
    statistics = {}
    with collect_notices():  # discarded: the table's notes say the same for each region
        for name, rows in regions.groupby("region", sort=False):
            if len(rows) >= 2 * MIN_UNIT_COUNT:
                sizes = rows.set_index("image").filter(_REGION_SIZE_COLUMNS)
                images = metadata.images.assign(**sizes.rename(columns=_REGION_SIZE_COLUMNS))
                samples = rows.drop(columns=sizes.columns)
                tables = compare_classes(
                    samples, positive, pairing, replace(metadata, images=images)
                )
                if "statistics" in tables:
                    statistics[name] = tables["statistics"]
    if not statistics:
        return {}
    table = pd.concat(statistics, names=["region"]).reset_index(level=0).reset_index(drop=True)
    return {"region_statistics": adjust_p_values(table)}
