"""The lifecycle of every job that writes an output directory.

A job checks its inputs and then calls `execute_job`, which locks the directory, starts the log,
calls the job's computation, and writes the tables, the report and the run record.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyfijimorph import __version__
from pyfijimorph.core.dependencies import Dependencies, collect_dependencies
from pyfijimorph.core.errors import BatchError, PyfijimorphError
from pyfijimorph.core.feature_table import Tables
from pyfijimorph.core.log import log_to_file
from pyfijimorph.core.notices import get_notices
from pyfijimorph.core.progress import open_progress_bar, track_progress
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.execute.versions import compute_software_hash
from pyfijimorph.io.discovery import OUTPUT_MARKER, PathLike
from pyfijimorph.jobs.result import Result
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import RunRecord
from pyfijimorph.study.study import Study

if TYPE_CHECKING:
    from pyfijimorph.report.page import ReportFiles

logger = logging.getLogger(__name__)

LOG_FILE_NAME = "pyfijimorph.log"


class JobOutput(NamedTuple):
    """What a job's computation returns, for `execute_job` to write.

    Attributes:
        record: The content of `run.json`. `execute_job` adds the notices and the fingerprint.
        tables: The tables by name; each is written as `NAME.csv`.
        render_report: Renders the report's files from `tables` and the completed `record`.
    """

    record: RunRecord
    tables: Tables
    render_report: Callable[[Tables, RunRecord], "ReportFiles"]


def execute_job(
    output: PathLike,
    kind: str,
    input_files: Iterable[Path],
    compute: Callable[[OutputDirectory], JobOutput],
    fingerprint: str | None = None,
) -> Result:
    """Call `compute` in the locked output directory, and commit its output.

    Args:
        output: The output directory.
        kind: Jobs of the same kind may replace each other's results.
        input_files: Files that the job reads, and therefore must not replace.
        compute: Does the job's work. It may stage additional files in the directory.
        fingerprint: If the directory holds complete results with this fingerprint, they are
            returned and `compute` is not called.

    Returns:
        The committed results.

    Raises:
        PyfijimorphError: If `output` can't be used, or `compute` rejects its inputs. The
            directory then keeps its previous results and, unless every task failed, its log.
    """
    with OutputDirectory(output, kind, input_files) as directory:
        if fingerprint and directory.is_up_to_date(fingerprint):
            logger.info("The results in %s are up to date", directory.path)
            return Result(directory.path)
        with _write_log(directory.path):
            logger.info("pyfijimorph %s: %s into %s", __version__, kind, directory.path)
            with collect_dependencies() as dependencies:
                job_output = compute(directory)
            if fingerprint:
                job_output.record.fingerprint = fingerprint
            _commit_output(directory, job_output, dependencies)
    return Result(directory.path)


def compute_fingerprint(study: Study, *extra_inputs: object) -> str:
    """Hash everything that determines the results of `study`, including `extra_inputs`."""
    recipe = study.recipe
    if recipe.learn.estimators:
        import joblib

        extra_inputs = (*extra_inputs, joblib.hash(recipe.learn.estimators))
    paths = track_progress(study.files, "Checking the files")
    file_hashes = [(str(path), study.get_file_hash(path)) for path in paths]
    step_hashes = [(step.code_hash, step.weights_hash) for step in recipe.bind_steps()]
    return compute_hash(
        compute_software_hash(study.fiji),
        file_hashes,
        (recipe.to_dict(), step_hashes, study.get_input_options()),
        (study.sample_labels.to_csv(), dict(study.intensity_ranges), get_notices(), extra_inputs),
    )


def _commit_output(
    directory: OutputDirectory, job_output: JobOutput, dependencies: Dependencies
) -> None:
    record, tables, render_report = job_output
    with open_progress_bar("Writing the tables and the report"):
        directory.write_tables(tables)
        record.notices = get_notices()
        directory.write_all(render_report(tables, record))
        directory.commit(record, dependencies)
    logger.info("Finished: %d failures, %d notices", len(record.failures), len(record.notices))


@contextmanager
def _write_log(output_directory: Path) -> Iterator[None]:
    """Log to a hidden file that replaces the previous log on exit, unless the job is rejected.

    The log is not part of the results: it also survives a crash, an interrupt or the failure of
    every task, and editing or deleting it doesn't make the results out of date.
    """
    pending_path = output_directory / OUTPUT_MARKER / LOG_FILE_NAME
    pending_path.unlink(missing_ok=True)  # from a job that was killed
    is_rejected = False
    try:
        with log_to_file(pending_path):
            try:
                yield
            except BatchError as error:
                logger.error("%s", error)
                raise BatchError(f"{error} See {output_directory / LOG_FILE_NAME}.") from None
            except PyfijimorphError:
                is_rejected = True
                raise
            except BaseException:
                logger.debug("The job was aborted", exc_info=True)
                raise
    finally:
        with suppress(OSError):  # must not mask the job's own outcome
            if is_rejected:
                pending_path.unlink()
            else:
                pending_path.replace(output_directory / LOG_FILE_NAME)
