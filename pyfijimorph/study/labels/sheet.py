"""Classes and groups from a label sheet with a row for each image, slide or patient."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from pyfijimorph.core.class_names import are_diagnoses
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import (
    MISSING_CLASS_VALUES,
    merge_spellings,
    normalize_id,
    normalize_name,
)
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.tables.sheets import read_sheets
from pyfijimorph.study.labels.columns import (
    ColumnNames,
    check_inferred_class_column,
    find_class_column,
    find_column,
    find_group_column,
    is_id_heading,
    is_patient_id_like,
)
from pyfijimorph.study.labels.matching import RowMatcher, RowMatches

# For each label column, the function that merges the spellings of its values.
SPELLING_MERGERS = {
    "class": partial(merge_spellings, missing_values=MISSING_CLASS_VALUES),
    "group": partial(merge_spellings, key=normalize_id),
}
_DITTO_MARKS = ('"', "''", "〃", "ditto")
_MAX_CLASS_COUNT = 10


@dataclass(frozen=True)
class LabelSheet:
    """A label sheet, and the images that it describes.

    Attributes:
        source: A CSV, TSV or XLSX file, or a DataFrame.
        images: The image paths by name.
        column_names: The columns that the user specified.
        image_groups: The group of each image from a pattern or layout, if any.
        directory_classes: The class of each image from its directory name, if that is a class.
        needs_class: Whether to infer a class column if no heading identifies one.
    """

    source: Path | pd.DataFrame
    images: Mapping[str, Path]
    column_names: ColumnNames = ColumnNames()  # noqa: RUF009 (immutable)
    image_groups: pd.Series | None = None
    directory_classes: pd.Series | None = None
    needs_class: bool = True

    @property
    def name(self) -> str:
        """The sheet's name in messages."""
        return self.source.name if isinstance(self.source, Path) else "the table of labels"

    def read_labels(self) -> pd.DataFrame:
        """Return the `class` and `group` columns that the sheet has, indexed by image name.

        Raises:
            InputError: As for `read_rows`, or two rows disagree about an image.
        """
        rows = self.read_rows().filter(["image", "class", "group"]).drop_duplicates()
        if len(duplicates := rows["image"][rows["image"].duplicated()]):
            image = duplicates.iloc[0]
            first, second = rows.index[rows["image"] == image][:2]
            raise InputError(f"Lines {first} and {second} of {self.name} disagree about {image}.")
        return rows.set_index("image").reindex(list(self.images)).rename_axis(None)

    def read_rows(self, extra_columns: Collection[str] = ()) -> pd.DataFrame:
        """Return a row for each matching pair of sheet line and image, indexed by line.

        Args:
            extra_columns: Normalized headings of further columns to keep.

        Returns:
            The column `image`, and those of `class`, `group` and `extra_columns` that exist.

        Raises:
            InputError: The sheet is malformed or ambiguous, or matches no image.
        """
        matcher = RowMatcher(self.images, self.image_groups)
        tables = []
        unmatched = []
        for sheet in self._read_worksheets():
            class_column = find_class_column(sheet, self.column_names)
            group_column = find_group_column(sheet, self.column_names)
            image_column = self.column_names.image and find_column(sheet, self.column_names.image)
            try:
                matches = matcher.match_rows(
                    sheet.drop(columns=class_column or []), image_column, group_column
                )
            except InputError as error:
                raise InputError(f"In {self.name}: {error}") from None
            if not (is_matched := matches.images.map(bool)).any():
                continue
            key_column = matches.columns[0]
            if matcher.image_index.find_matches(key_column):
                raise InputError(
                    f"{self.name} has no header; add a first row such as image,class,group."
                )
            if matches.is_by_file and group_column == key_column and matcher.has_patients:
                group_column = None  # as in CAMELYON, whose "patient" column has file names
            rows = self._extract_labels(
                sheet, matches, class_column, group_column, extra_columns, matcher.has_patients
            )
            tables.append(rows.explode("image").dropna(subset="image"))
            has_class = sheet[class_column] != "" if class_column else True
            unmatched_cells = sheet.loc[~is_matched & has_class, key_column]
            unmatched += [f"line {line} ({cell})" for line, cell in unmatched_cells.items()]
        if not tables:
            raise InputError(
                f"No column of {self.name} names any image, such as {next(iter(self.images))}; "
                "if a row is a patient, name that column with --group-column."
            )
        if unmatched:
            add_notice(f"These rows of {self.name} match no image: {format_list(unmatched, 20)}.")
        rows = pd.concat(tables)
        for role, merge in SPELLING_MERGERS.items():
            if role in rows:
                rows[role] = merge(rows[role])
        return rows

    def _read_worksheets(self) -> list[pd.DataFrame]:
        """Return each table as strings, indexed by line, with ditto marks in files expanded."""
        if isinstance(self.source, pd.DataFrame):
            table = self.source.reset_index(drop=pd.api.types.is_integer_dtype(self.source.index))
            cells = table.astype(object).where(table.notna(), "").astype(str).rename(columns=str)
            return [cells.set_axis(table.index + 1)]
        sheets = read_sheets(self.source, self.column_names.target)
        if len(sheets) > 1:
            for title, sheet in sheets.items():
                sheet.index = [f"{line} ({title})" for line in sheet.index]
                if are_diagnoses(sheets) and not find_class_column(sheet, self.column_names):
                    sheet["class"] = title
        return [
            sheet.mask(sheet.isin(_DITTO_MARKS)).ffill().fillna("") for sheet in sheets.values()
        ]

    def _extract_labels(
        self,
        sheet: pd.DataFrame,
        matches: RowMatches,
        class_column: str | None,
        group_column: str | None,
        extra_columns: Collection[str],
        has_patients: bool,
    ) -> pd.DataFrame:
        """Return the columns of `read_rows` for one `sheet`, with a list of names in `image`."""
        extras = {
            name: normalize_name(name) for name in sheet if normalize_name(name) in extra_columns
        }
        assigned = (*matches.columns, *extras, class_column, group_column)
        unassigned = [name for name in sheet if name not in assigned]
        if not class_column and unassigned and self.needs_class:
            class_column = self._infer_class_column(sheet, matches, unassigned)
            check_inferred_class_column(sheet, class_column, self.column_names)
            unassigned.remove(class_column)
        rows = sheet[list(extras)].rename(columns=extras).assign(image=matches.images.map(sorted))
        if class_column:
            rows["class"] = sheet[class_column]
        if group_column:
            rows["group"] = sheet[group_column]
        elif not (self.column_names.group or has_patients):
            if not matches.is_by_file:  # each row is one slide or patient
                rows["group"] = sheet[matches.columns].agg(" ".join, axis=1)
            self._reject_possible_group_column(sheet[unassigned], rows.get("class"))
        if unassigned or len(matches.columns) > 1:
            columns = {
                "the images": " + ".join(matches.columns),
                "the class": class_column,
                "the group": group_column,
            }
            summary = ", ".join(f"{role} from '{name}'" for role, name in columns.items() if name)
            add_notice(f"{self.name} gives {summary}.")
        return rows

    def _infer_class_column(
        self, sheet: pd.DataFrame, matches: RowMatches, candidates: list[str]
    ) -> str:
        """Return the only column of diagnoses, or the only one of `candidates` if it is plausible.

        Raises:
            InputError: There are several candidates, or the only one could be a patient ID.
        """
        has_directory_classes = self.directory_classes is not None
        diagnosis_columns = [name for name in candidates if are_diagnoses(set(sheet[name]) - {""})]
        if (
            len(diagnosis_columns) == 1
            and not has_directory_classes
            and not sheet[diagnosis_columns[0]].isin(["0", "1"]).any()
        ):
            return diagnosis_columns[0]
        hint = ", or pass --folders to take the classes from there" if has_directory_classes else ""
        if len(candidates) > 1:
            raise InputError(
                f"{self.name} has no class heading; choose from {format_list(candidates)} with "
                f"--class-column{hint}."
            )
        column = candidates[0]
        cells = sheet[column][matches.images.map(bool)]
        if has_directory_classes:
            classes = matches.images[cells.index].map(min).map(self.directory_classes)
            is_class = (classes.fillna("").map(normalize_name) == cells.map(normalize_name)).all()
        else:
            is_class = cells.nunique() <= _MAX_CLASS_COUNT and not is_id_heading(column)
        if not is_class:
            raise InputError(
                f"'{column}' in {self.name} ({format_list(cells.unique(), 3)}) could be the class "
                f"(--class-column) or the patient (--group-column); specify which{hint}."
            )
        return column

    def _reject_possible_group_column(
        self, unassigned: pd.DataFrame, classes: pd.Series | None
    ) -> None:
        """Raise `InputError` if a column of `unassigned` could be a patient ID."""
        for name, cells in unassigned.items():
            is_repeated_id = is_id_heading(name) and 1 < cells.nunique() < len(cells)
            if is_repeated_id or is_patient_id_like(cells, classes):
                raise InputError(
                    f"Several rows of {self.name} share each '{name}'. If that is the patient, "
                    f"pass --group-column '{name}'; if no column is, pass --group-column none."
                )
