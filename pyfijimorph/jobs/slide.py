"""The `slide` job: measure whole slides as overlapping tiles, which the output calls fields."""

from dataclasses import replace
from functools import partial

import pandas as pd

from pyfijimorph import recipes
from pyfijimorph.core.errors import InputError, require_value
from pyfijimorph.execute.executor import create_batch_error
from pyfijimorph.execute.slide_batch import SlideBatch
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.jobs import input_checks
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.partial_slides import FAILED_FIELDS_COLUMN, clear_partial_totals
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.slide_overviews import write_tile_images
from pyfijimorph.jobs.slide_regions import build_region_table, draw_regions, write_cores
from pyfijimorph.jobs.slide_tables import build_slide_table, classify_tiles, write_objects
from pyfijimorph.jobs.summary import Summary, format_table, summarise_result
from pyfijimorph.measure.spatial import HOT_SPOT_COLUMNS
from pyfijimorph.options.jobs import SlideOptions
from pyfijimorph.recipes.column_kinds import resolve_feature_kinds
from pyfijimorph.recipes.registry import get_all_steps
from pyfijimorph.store.classifier import Classifier, ClassifierManifest
from pyfijimorph.store.classifier_file import open_classifier
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.region_sheet import read_region_sheet
from pyfijimorph.study.samples import add_position_columns
from pyfijimorph.study.study import Study

_DEFAULT_TILE_SIZE = 800


def _summarise_slides(result: Result, _options: SlideOptions) -> Summary:
    features = [name for step in get_all_steps().values() for name in step.traits.summary_features]
    columns = ["image", "fields", FAILED_FIELDS_COLUMN, "objects", *features, HOT_SPOT_COLUMNS[0]]
    tables = [result.slides.filter(columns)]
    if "regions" in result.tables:
        tables.append(result.regions.filter(["image", "region", "region_objects", *columns[1:]]))
    return summarise_result(result, map(format_table, tables))


@define_job(SlideOptions, _summarise_slides)
def slide(options: SlideOptions) -> Result:
    """Measure whole slides, field by field.

    Returns:
        The tables `slides`, `fields` and `particles`, with one row for each slide, field and
        object; and `regions`, with one for each named region or core.

    Raises:
        InputError: If the recipe needs positions, a slide is incomparable with the classifier's
            training images, or every slide or field fails.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    classifier = None
    if options.classifier:
        classifier = open_classifier(options.classifier, allow_macro=options.allow_macro)
    study = _load_study(options, classifier)
    sheet = read_region_sheet(study.label_sheet, study.images) if study.label_sheet else None
    tile_shape = _get_tile_shape(options, classifier)
    compute = partial(_compute_output, study, classifier, tile_shape, options.cores, sheet)
    input_files = [*study.files, classifier.path] if classifier else study.files
    return execute_job(options.output, "slide", input_files, compute)


def _compute_output(
    study: Study,
    classifier: Classifier | None,
    tile_shape: tuple[int, int],
    detects_cores: bool,
    region_sheet: pd.DataFrame | None,
    directory: OutputDirectory,
) -> JobOutput:
    from pyfijimorph.report.slide_page import render_slide_page

    with SlideBatch(study, directory.cache_directory, tile_shape) as batch:
        if classifier:
            _check_slide_headers(batch, classifier.manifest, bool(study.recipe.input.range))
        batch_result = batch.measure(detects_cores=detects_cores)
    tiles = batch_result.tiles
    study = replace(study, recipe=study.recipe.with_settings(batch_result.estimated_settings))

    record = RunRecord.from_inputs("slide", study)
    record.set_scale(batch.pixel_size)
    record.field_size = tile_shape[::-1]
    record.failures = batch_result.failures
    record.zoom_factors = {name: zoom for name, zoom in batch_result.zooms.items() if zoom != 1}
    record.positive = classifier.manifest.positive if classifier else None
    record.classes = classifier.manifest.classes if classifier else []

    fields, hot_spots = write_objects(directory, tiles, record)
    if classifier:
        fields = fields.join(classify_tiles(fields, tiles, classifier, tile_shape))
    kinds = resolve_feature_kinds(fields, [step.kinds for step in study.recipe.bind_steps()])
    slides = build_slide_table(fields, kinds, hot_spots, record.classes)
    slides = add_position_columns(slides, study.sample_planes)
    failed_counts = batch_result.failed_tile_counts
    slides = clear_partial_totals(slides, failed_counts)
    hot_spots = {name: spot for name, spot in hot_spots.items() if name not in failed_counts}
    tables = {"fields": fields, "slides": slides}
    write_cores(directory, batch_result.regions)
    if len(regions := build_region_table(batch_result, kinds, region_sheet)):
        tables["regions"] = regions
    overviews, stems = write_tile_images(directory, tiles)
    for name in overviews.keys() & batch_result.regions:
        region_set = batch_result.regions[name].regions
        overviews[name] = draw_regions(overviews[name], region_set, batch.headers[name].size)
    render_report = partial(
        render_slide_page, overviews=overviews, stems=stems, kinds=kinds, hot_spots=hot_spots
    )
    return JobOutput(record, tables, render_report)


def _load_study(options: SlideOptions, classifier: Classifier | None) -> Study:
    if options.cores and options.include is not None:
        raise InputError("--cores and --include both define the regions; pass only one.")
    if options.labels and not options.cores and options.include is None:
        raise InputError("--labels describes a slide's regions; pass --cores or --include too.")
    if classifier:
        recipe = input_checks.resolve_classifier_recipe(classifier, options, options.recipe)
    else:
        recipe_source = options.recipe or recipes.DEFAULT_SLIDE_RECIPE
        recipe = resolve_recipe(options, recipe_source, ["input", "steps"])
    if recipe.has_subimage_samples:
        raise InputError("This recipe measures at given positions, which a slide's fields lack.")
    study = Study.from_inputs(options.slides, recipe, options)
    study.check_recipe()
    if options.labels:
        study = replace(study, label_sheet=to_absolute_paths(options.labels)[0])
    if classifier is None:
        return study
    intensity_ranges = input_checks.get_intensity_ranges(classifier.manifest, recipe.input.range)
    return replace(study, intensity_ranges=intensity_ranges)


def _get_tile_shape(options: SlideOptions, classifier: Classifier | None) -> tuple[int, int]:
    """Return `(height, width)`: that of the classifier's training images, if it records one."""
    if classifier and classifier.manifest.field_sizes:
        if options.field_size:
            raise InputError("A classifier has its own field size; leave out --field-size.")
        return classifier.manifest.field_sizes[0][::-1]
    size = options.field_size or _DEFAULT_TILE_SIZE
    require_value(128 <= size <= 4096, "field_size", "from 128 to 4096", size)
    return size, size


def _check_slide_headers(batch: SlideBatch, manifest: ClassifierManifest, has_range: bool) -> None:
    pixel_size = batch.pixel_size
    for name, header in batch.headers.items():
        if reason := input_checks.describe_header_mismatch(manifest, header, pixel_size, has_range):
            raise create_batch_error({name: reason})
