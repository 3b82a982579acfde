"""The `train` job: validate a classifier on images or a table, and save it."""

from pyfijimorph import recipes
from pyfijimorph.jobs.decorator import define_job, reject_unused_options
from pyfijimorph.jobs.evaluate import TABLE_OUTPUT_KIND, load_table_study
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.outputs import write_feature_outputs
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.run import TRAIN_MODE, run_study
from pyfijimorph.jobs.table_inputs import (
    TableSource,
    detect_table_source,
    find_run_record,
    get_table_unit,
)
from pyfijimorph.options.declaration import iter_options
from pyfijimorph.options.jobs import EvaluateOptions, TrainOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.store import classifier_file
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.labelling import attach_training_labels
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import WORKBOOK_EXPORT, Study, validate_exports


@define_job(TrainOptions, TRAIN_MODE.summarise)
def train(options: TrainOptions) -> Result:
    """As run or evaluate, and save the headline classifier for predict.

    Returns:
        The same tables as `run` or `evaluate`. The directory also holds `classifier.pfm`.

    Raises:
        InputError: If the samples have no classes or are too few, an option doesn't apply to the
            kind of input, or the classifier can't be saved.
        SetupError: If Java, Fiji or a required extra is unavailable.
    """
    source = detect_table_source(options.images)
    return _train_on_images(options) if source is None else _train_on_table(source, options)


def _train_on_images(options: TrainOptions) -> Result:
    used_names = {field.name for field, _ in iter_options(TrainOptions)} - {"features"}
    reject_unused_options(options, used_names, "with images")
    study = Study.from_inputs(options.images, resolve_recipe(options, options.recipe), options)
    study = attach_training_labels(study, options, options.classes)
    return run_study(study, options.output, TRAIN_MODE)


def _train_on_table(source: TableSource, options: TrainOptions) -> Result:
    used_names = {field.name for field, _ in iter_options(EvaluateOptions)}
    reject_unused_options(options, used_names, "with a table")
    source_record = find_run_record(source)
    recipe = _resolve_table_recipe(options, source_record)
    classifier_file.check_can_be_saved(recipe.learn)
    export = validate_exports(options.export, [WORKBOOK_EXPORT])
    study = load_table_study(source, recipe, options, requires_validation=True)
    feature_table = study.feature_table

    def compute_output(directory: OutputDirectory) -> JobOutput:
        record, tables = study.analyse(TRAIN_MODE.command)
        classifier_file.save_classifier(
            directory,
            recipe,
            tables,
            source_record.image_metadata if source_record else None,
            id_columns=feature_table.id_columns,
            unit=get_table_unit(source, feature_table),
        )
        relation = feature_table.relation or "table"
        return write_feature_outputs(directory, record, tables, relation, export=export)

    return execute_job(options.output, TABLE_OUTPUT_KIND, study.input_files, compute_output)


def _resolve_table_recipe(options: TrainOptions, source_record: RunRecord | None) -> Recipe:
    """Keep the steps that measured the table, if known, so that images can be classified."""
    if source_record is None:
        return resolve_recipe(options, options.recipe, ["learn"])
    update = {}
    if options.recipe is not None and options.recipe != recipes.DEFAULT_RECIPE:
        update["learn"] = Recipe.load(options.recipe).learn
    recipe = source_record.restore_recipe().model_copy(update=update)
    return resolve_recipe(options, recipe, ["learn"])
