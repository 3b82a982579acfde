"""Read a finished output directory as DataFrames and figures."""

import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pandas as pd

from pyfijimorph.core.errors import create_unknown_name_error
from pyfijimorph.io.discovery import PathLike, to_absolute_paths
from pyfijimorph.io.tables.sheets import read_csv
from pyfijimorph.stats.comparability import CHANNEL_NAMES_COLUMN, SATURATED_CHANNELS_COLUMN
from pyfijimorph.store.run_record import RunRecord

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The key in `DataFrame.attrs` of the output directory from which a feature table was read.
SOURCE_ATTRIBUTE = "pyfijimorph_output_directory"
# These columns are read as text even if every value looks like a number.
_TEXT_COLUMNS = (
    *("image", "class", "group", "predicted", "positive", "feature"),
    *("method", "check", "rule", "value", "type", "compared"),
)
_TEXT_COLUMNS_BY_TABLE = {
    "images": (CHANNEL_NAMES_COLUMN, SATURATED_CHANNELS_COLUMN),
    **dict.fromkeys(("predictions", "fields"), ("reason",)),
    **dict.fromkeys(("particles", "regions"), ("region", "object_class", "cell_type")),
    **dict.fromkeys(("statistics", "region_statistics"), ("region", "a", "b", "note")),
}


class Result:
    """The output of a job. Each CSV is an attribute: `.features`, `.particles`, `.metrics`, ...

    Args:
        folder: The output directory of a finished job, or its run.json.

    Attributes:
        folder: The output directory.
        report: The path of the HTML report.
        record: The content of run.json.
        notices: What the user must know when reading the results.
        failures: The error message of each image that failed.

    Raises:
        InputError: If `folder` holds no finished job, or one of a newer format.
    """

    def __init__(self, folder: PathLike) -> None:
        path = to_absolute_paths(folder)[0]
        record = RunRecord.read(path)
        self.folder = path.parent if path.is_file() else path
        self.report = self.folder / "report.html"
        self.record: dict[str, Any] = record.to_dict()
        self.notices = record.notices
        self.failures = record.failures
        self._table_directory = self.folder / "tables" if record.macro else self.folder

    @staticmethod
    def temporary(job: Callable[[str], "Result"]) -> "Result":
        """Run a job in a temporary directory, which is deleted with its result.

        Args:
            job: Takes the path of the output directory, and returns the result.

        Returns:
            The result of `job`. Its files exist for as long as it is referenced.
        """
        directory = tempfile.TemporaryDirectory()
        with ExitStack() as on_failure:
            on_failure.callback(directory.cleanup)
            result = job(directory.name)
            on_failure.pop_all()
        weakref.finalize(result, directory.cleanup)
        return result

    @property
    def tables(self) -> list[str]:
        """The names of the tables, sorted."""
        return sorted(path.stem for path in self._table_directory.glob("*.csv"))

    def table(self, name: str) -> pd.DataFrame:
        """Read one table.

        Args:
            name: One of `tables`.

        Returns:
            The content of `NAME.csv`.

        Raises:
            InputError: If there is no table called `name`.
        """
        if name not in self.tables:
            description = f"table in {self.folder.name} called"
            raise create_unknown_name_error(description, name, self.tables)
        text_columns = _TEXT_COLUMNS + _TEXT_COLUMNS_BY_TABLE.get(name, ())
        table = read_csv(self._table_directory / f"{name}.csv", text_columns)
        if name == "features":
            table.attrs[SOURCE_ATTRIBUTE] = str(self.folder)
        return table

    def figures(self) -> dict[str, "Figure"]:
        """Draw the report's charts.

        Returns:
            A Matplotlib figure for each chart, by name.
        """
        from pyfijimorph.report.result_charts import create_charts

        tables = {name: self.table(name) for name in self.tables if name != "particles"}
        return {name: chart.figure for name, chart in create_charts(tables).items()}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name.startswith("_") or name == "folder" or name not in self.tables:
            raise AttributeError(f"This result has no table called {name!r}.")
        return self.table(name)

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {', '.join(self.tables)}>"
