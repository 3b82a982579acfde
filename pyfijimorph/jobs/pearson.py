"""The `pearson` job: fit Pearson curves to the columns of a table."""

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.feature_table import get_feature_columns
from pyfijimorph.core.notices import get_notices, show_message
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import Summary, format_analysis, summarise_result
from pyfijimorph.jobs.table_design import resolve_table_design
from pyfijimorph.jobs.table_inputs import select_paths, to_table_source
from pyfijimorph.options.jobs import PearsonOptions
from pyfijimorph.stats.pearson_tables import build_pearson_tables
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.feature_table import read_feature_table
from pyfijimorph.study.labelling import get_column_names


def _summarise_fits(result: Result, _options: PearsonOptions) -> Summary:
    return summarise_result(result, format_analysis(result))


@define_job(PearsonOptions, _summarise_fits)
def pearson(options: PearsonOptions) -> Result:
    """Fit Pearson curves to a table's columns, by class.

    Returns:
        The table `pearson`, with one row for each column and class.

    Raises:
        InputError: If the table is unreadable, or has no column that can be fitted.
    """
    from pyfijimorph.report.evaluation_pages import render_pearson_page

    source = to_table_source(options.table)
    columns = [options.columns] if isinstance(options.columns, str) else options.columns
    table = read_feature_table(
        source,
        get_column_names(options),
        known_features=columns,
        needs_class=False,
        reject_ambiguous=False,
    )
    if not columns:
        numeric_table = table.rows.select_dtypes("number")
        numeric_table = numeric_table.drop(columns=list(table.id_columns), errors="ignore")
        columns = get_feature_columns(numeric_table)
    rows, design = resolve_table_design(source, table.rows, options.design)
    if "class" in rows:
        show_message(design.format_summary())
    tables = build_pearson_tables(rows, columns, design.pairing)
    if "pearson" not in tables:
        notices = get_notices()  # the last one says why a column was not fitted
        raise InputError(notices[-1] if notices else "The table has no column of numbers.")
    input_files = select_paths(source)
    record = RunRecord.from_inputs("pearson", files=input_files)
    record.design = design
    job_output = JobOutput(record, tables, render_pearson_page)
    return execute_job(options.output, "pearson", input_files, lambda _: job_output)
