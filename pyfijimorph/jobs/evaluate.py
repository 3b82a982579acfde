"""The `evaluate` job: compare classes and validate classifiers on an existing feature table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from pyfijimorph.core.class_names import list_positive_candidates, to_class_categorical
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_feature_columns
from pyfijimorph.core.notices import add_notice, collect_notices
from pyfijimorph.io.discovery import PathLike
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.outputs import WORKBOOK_FILE_NAME, write_feature_outputs
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import (
    Summary,
    format_analysis,
    format_existing_path,
    summarise_result,
)
from pyfijimorph.jobs.table_design import resolve_table_design
from pyfijimorph.jobs.table_inputs import (
    TableSource,
    check_same_unit,
    get_table_unit,
    select_paths,
    to_table_source,
)
from pyfijimorph.jobs.table_metadata import load_measurement_metadata, merge_cohorts
from pyfijimorph.learn.duplicates import group_duplicate_rows
from pyfijimorph.learn.specifications import resolve_learner
from pyfijimorph.learn.validation import check_sample_counts, validate_classifiers
from pyfijimorph.options.groups import TableColumnOptions
from pyfijimorph.options.jobs import EvaluateOptions, TrainOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.stats.hypothesis_tests import compare_classes
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.cohorts import separate_test_groups
from pyfijimorph.study.design import Design
from pyfijimorph.study.feature_table import FeatureTable, read_feature_table
from pyfijimorph.study.labelling import check_groups, get_column_names, show_label_summary
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import WORKBOOK_EXPORT, validate_exports

TABLE_OUTPUT_KIND = "evaluate"  # also of `train` on a table


@dataclass(frozen=True)
class TableStudy:
    """A feature table that has passed the input checks, and whose classes have been compared.

    Attributes:
        recipe: Its `learn` section configures the validation.
        feature_table: The table as it was read.
        design: The unit and pairing of its rows.
        tables: `features`, and the tables of the class comparison.
        test_features: The rows of the test cohort, if there is one.
        input_files: The files that were read.
        validates_classifiers: Whether `analyse` validates classifiers.
    """

    recipe: Recipe
    feature_table: FeatureTable
    design: Design
    tables: dict[str, pd.DataFrame]
    test_features: pd.DataFrame | None
    input_files: list[Path]
    validates_classifiers: bool

    def analyse(self, command: str) -> tuple[RunRecord, dict[str, pd.DataFrame]]:
        """Validate the classifiers, and return the run record of `command` and all the tables."""
        record = RunRecord.from_inputs(command, self.recipe, files=self.input_files)
        record.design = self.design
        if not self.validates_classifiers:
            return record, self.tables
        validation_tables = validate_classifiers(
            self.tables["features"],
            self.recipe.learn,
            test=self.test_features,
            ids=self.feature_table.id_columns,
        )
        record.set_weka_version()
        return record, self.tables | validation_tables


def _summarise_evaluation(result: Result, _options: EvaluateOptions) -> Summary:
    outputs = format_existing_path(result, "Workbook", WORKBOOK_FILE_NAME)
    return summarise_result(result, format_analysis(result), outputs)


@define_job(EvaluateOptions, _summarise_evaluation)
def evaluate(options: EvaluateOptions) -> Result:
    """Compare the classes of a table of features, and validate classifiers on it.

    A script may omit `output`. The results then go to a temporary directory, which lasts as long
    as the result.

    Returns:
        The tables `features` and `statistics`; with classifiers, also `metrics` and `predictions`.

    Raises:
        InputError: If a table is unreadable or ambiguous, has too few samples, or has another
            unit of length than the other.
        SetupError: If Java or a required extra is unavailable.
    """
    recipe = resolve_recipe(options, options.recipe, ["learn"])
    source = to_table_source(options.table)
    test_source = None if options.test is None else to_table_source(options.test)
    export = validate_exports(options.export, [WORKBOOK_EXPORT])
    study = load_table_study(source, recipe, options, test_source)
    default_relation = source.stem if isinstance(source, Path) else "table"
    relation = study.feature_table.relation or default_relation

    def compute_output(directory: OutputDirectory) -> JobOutput:
        record, tables = study.analyse("evaluate")
        return write_feature_outputs(directory, record, tables, relation, export=export)

    def write_results(output: PathLike) -> Result:
        return execute_job(output, TABLE_OUTPUT_KIND, study.input_files, compute_output)

    if options.output is None:
        return Result.temporary(write_results)
    return write_results(options.output)


def load_table_study(
    source: TableSource,
    recipe: Recipe,
    options: EvaluateOptions | TrainOptions,
    test_source: TableSource | None = None,
    *,
    requires_validation: bool = False,
) -> TableStudy:
    """Read and check the table in `source`, and the test cohort in `test_source`.

    With `requires_validation`, the table must suit validation even if `recipe` has no classifier.

    Raises:
        InputError: If a table is invalid, or has too few samples.
    """
    config = recipe.learn
    column_names = get_column_names(options)
    feature_names = [options.features] if isinstance(options.features, str) else options.features
    feature_table = read_feature_table(source, column_names, feature_names)
    features = feature_table.rows
    validates = bool(config.classifiers) or requires_validation or test_source is not None
    if validates:
        check_sample_counts(features, config)
    check_groups(features)
    features["class"] = to_class_categorical(features["class"], config.positive, strict=validates)
    if validates and config.positive is None:
        _report_default_positive_class(list(features["class"].cat.categories))
    features, design = resolve_table_design(source, features, options.design)
    show_label_summary(features, config.positive, design)
    id_columns = feature_table.id_columns
    metadata = load_measurement_metadata(source, features)
    comparison_tables = compare_classes(
        features.drop(columns=list(id_columns)), config.positive, design.pairing, metadata
    )
    if validates:
        features = group_duplicate_rows(features, id_columns)

    test_features = None
    cohort_samples = features
    if test_source is not None:
        test_table = _read_test_table(test_source, options, get_feature_columns(features))
        check_same_unit(
            get_table_unit(source, feature_table), get_table_unit(test_source, test_table)
        )
        shared_ids = getattr(options, "shared_ids", None)
        test_features = separate_test_groups(test_table.rows, feature_table.rows, shared_ids)
        test_metadata = load_measurement_metadata(test_source, test_table.rows)
        cohort_samples, metadata = merge_cohorts(
            [(features, metadata), (test_table.rows, test_metadata)]
        )
    if validates:
        config = metadata.exclude_incomparable_features(
            config, cohort_samples, get_feature_columns(features)
        )
    for name in config.classifiers:
        resolve_learner(config, name).check_ready()
    return TableStudy(
        recipe=recipe.model_copy(update={"learn": config}),
        feature_table=feature_table,
        design=design,
        tables={"features": features, **comparison_tables},
        test_features=test_features,
        input_files=select_paths(source, test_source),
        validates_classifiers=validates,
    )


def _report_default_positive_class(classes: list[str]) -> None:
    first, *others = list_positive_candidates(classes)
    if others:
        add_notice(
            f"The names don't say which class is positive, so it is the first, {first}; "
            "--positive chooses another."
        )


def _read_test_table(
    source: TableSource, options: TableColumnOptions, feature_names: list[str]
) -> FeatureTable:
    try:
        with collect_notices():  # discarded: they would be taken for the main table's
            return read_feature_table(
                source,
                get_column_names(options),
                known_features=feature_names,
                reject_ambiguous=False,
            )
    except InputError as error:
        raise InputError(f"In the test table: {error}") from None
