"""Tests of matching label sheet rows to images in year/patient/slide directories."""

from pathlib import PureWindowsPath

import numpy as np
import openpyxl
import pandas as pd
import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.notices import collect_notices
from pyfijimorph.study.labels.columns import ColumnNames
from pyfijimorph.study.labels.resolver import LabelResolver

CASES = pd.DataFrame(
    [
        (
            2023 + patient % 2,
            patient,
            slide,
            f"Image {number}.tif",
            ("Benign", "Malignant")[patient > 5],
        )
        for patient in (1, 2, 7, 12)
        for slide, number in ((1, 1), (1, 2), (2, 1))
    ],
    columns=["Year", "Patient", "Slide", "File", "Diagnosis"],
)
DIRECTORIES = [
    f"{row.Year}/Patient {row.Patient:03}/Slide {row.Slide}" for row in CASES.itertuples()
]
NAMES = [f"{directory}/{file}" for directory, file in zip(DIRECTORIES, CASES["File"], strict=True)]
WINDOWS_PATHS = [str(PureWindowsPath("D:/Microscopy", name)) for name in NAMES]
BY_PATH = CASES[["Patient", "Diagnosis"]].assign(File=WINDOWS_PATHS)
EXPECTED = CASES[["Diagnosis", "Patient"]].astype(str).to_numpy().tolist()


def write_workbook(directory, *tables, merged_ranges=()):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Kept by the lab; ask before editing"])
    for table in tables:
        sheet = workbook.create_sheet()
        for row in (["Cohort"], [], list(table), *table.to_numpy().tolist()):
            sheet.append(row)
        for cell_range in ("A1:C1", *merged_ranges):
            sheet.merge_cells(cell_range)
    workbook.save(directory / "labels.xlsx")
    return directory / "labels.xlsx"


def resolve_labels(sheet, names=NAMES, root="lab", **options):
    images = {name: sheet.parent / root / name for name in names}
    with collect_notices() as notices:
        labels = LabelResolver(images, sheet, **options).resolve_labels()
    return labels.to_numpy().tolist(), notices


LAYOUTS = {
    "paths from another computer": [BY_PATH],
    "one column per directory": [CASES],
    "directory and file": [BY_PATH.assign(Folder=DIRECTORIES, File=CASES["File"])],
    "one row per patient": [
        CASES[["Patient", "Diagnosis"]].drop_duplicates().assign(Age=[2, 1, 2, 1])
    ],
    "one row per slide": [CASES.drop(columns="File").drop_duplicates()],
    "one worksheet per year": [table for _, table in BY_PATH.groupby(CASES["Year"])],
    **{
        f"headed {heading}": [BY_PATH.rename(columns={"Patient": heading})]
        for heading in ("Patient No.", "Pt #", "N° patient", "case code")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_same_labels_in_any_row_and_column_order(tmp_path, layout):
    rng = np.random.default_rng(0)
    for _ in range(4):
        tables = [
            table.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
            for table in LAYOUTS[layout]
        ]
        labels, notices = resolve_labels(write_workbook(tmp_path, *tables))
        assert labels == EXPECTED and not any("match no image" in notice for notice in notices)


def test_merged_cell_applies_to_each_of_its_rows(tmp_path):
    merged_ranges = [
        f"{column}{first_row}:{column}{first_row + 2}"
        for column in "AB"
        for first_row in (4, 7, 10, 13)
    ]
    assert (
        resolve_labels(write_workbook(tmp_path, BY_PATH, merged_ranges=merged_ranges))[0]
        == EXPECTED
    )


@pytest.mark.parametrize(
    ("template", "pattern"), [("P{}_{}.tif", None), ("x{1}p{0}.tif", r"p(?P<group>\d+)")]
)
def test_patient_matches_file_name_prefix_or_pattern(tmp_path, template, pattern):
    names = [template.format(patient, number) for number, patient in enumerate(CASES["Patient"])]
    assert (
        resolve_labels(
            write_workbook(tmp_path, *LAYOUTS["one row per patient"]), names, pattern=pattern
        )[0]
        == EXPECTED
    )


def test_row_numbers_do_not_match_numbered_images(tmp_path):
    numbers = np.random.default_rng(0).permutation(12) + 1
    names = [f"{number}.tif" for number in numbers]
    table = CASES[["Patient", "Diagnosis"]].assign(**{"No.": range(1, 13)})
    for heading in ("Image", "Photo"):
        assert (
            resolve_labels(write_workbook(tmp_path, table.assign(**{heading: numbers})), names)[0]
            == EXPECTED
        )
    with pytest.raises(InputError, match=r"Both Order and Photo could .* --image-column"):
        resolve_labels(
            write_workbook(tmp_path, table.assign(Order=range(1, 13), Photo=numbers)), names
        )
    ambiguous_sheet = write_workbook(tmp_path, table.assign(Order=range(1, 13), Photo=numbers))
    assert (
        resolve_labels(ambiguous_sheet, names, column_names=ColumnNames(image="Photo"))[0]
        == EXPECTED
    )
    nested_names = [
        f"{patient}/{name}" for patient, name in zip(CASES["Patient"], names, strict=True)
    ]
    patients = table.drop_duplicates("Patient").assign(**{"No.": range(1, 5)})
    assert resolve_labels(write_workbook(tmp_path, patients), nested_names)[0] == EXPECTED


@pytest.mark.parametrize("layout", ["paths from another computer", "one row per slide"])
def test_rows_of_other_patients_do_not_match_input_directory(tmp_path, layout):
    names = [name.split("/", 2)[2] for name in NAMES[:3]]
    table = LAYOUTS[layout][0]
    assert resolve_labels(write_workbook(tmp_path, table), names, "Patient 001")[0] == EXPECTED[:3]
    with pytest.raises(InputError, match="names any image"):
        resolve_labels(write_workbook(tmp_path, table[table["Patient"] == 7]), names, "Patient 001")


def test_path_with_most_shared_directories_matches(tmp_path):
    table = pd.DataFrame({"File": ["D:/Ash/a/1.tif", "D:/Oak/a/1.tif"], "Class": ["x", "y"]})
    for root, class_name in (("Ash", "x"), ("Oak", "y")):
        assert resolve_labels(write_workbook(tmp_path, table), ["a/1.tif"], root)[0] == [
            [class_name]
        ]


def test_ditto_mark_repeats_cell_above(tmp_path):
    table = BY_PATH.astype(str).mask(BY_PATH.shift().eq(BY_PATH), '"')
    assert resolve_labels(write_workbook(tmp_path, table))[0] == EXPECTED


def test_worksheet_names_serve_as_classes(tmp_path):
    with pd.ExcelWriter(sheet := tmp_path / "labels.xlsx") as workbook:
        for class_name, table in BY_PATH.groupby("Diagnosis"):
            table[["Patient", "File"]].to_excel(workbook, sheet_name=class_name, index=False)
    assert resolve_labels(sheet)[0] == EXPECTED


def test_patient_numbers_do_not_match_numbered_files(tmp_path):
    names = [f"Patient {patient}/{field}.tif" for patient in (1, 2) for field in (1, 2)]
    table = pd.DataFrame({"Patient": [1, 2], "Class": ["x", "y"]})
    assert (
        resolve_labels(write_workbook(tmp_path, table), names)[0]
        == [["x", "1"]] * 2 + [["y", "2"]] * 2
    )


def test_number_matches_directory_prefixed_with_heading(tmp_path):
    table = pd.DataFrame({"TMA": [2, 1], "Core": "A1", "Class": ["y", "x"]})
    assert resolve_labels(write_workbook(tmp_path, table), ["TMA1/A1.tif", "TMA2/A1.tif"])[0] == [
        ["x"],
        ["y"],
    ]


def test_patient_column_of_file_names_yields_to_pattern_groups(tmp_path):
    names = ["p1_node1.tif", "p1_node2.tif"]
    sheet = write_workbook(tmp_path, pd.DataFrame({"patient": names, "class": ["x", "y"]}))
    assert resolve_labels(sheet, names, pattern=r"(?P<group>p\d)")[0] == [["x", "p1"], ["y", "p1"]]


def test_patient_ids_ignore_leading_and_decimal_zeros(tmp_path):
    table = BY_PATH.astype(str)
    table.loc[3:4, "Patient"] = ["002", "2.0"]
    assert resolve_labels(write_workbook(tmp_path, table))[0] == EXPECTED


def test_row_without_patient_matches_no_image(tmp_path):
    table = CASES[["Year", "Patient", "Diagnosis"]].drop_duplicates().astype(str)
    labels, notices = resolve_labels(
        write_workbook(tmp_path, table.replace({"Patient": {"1": ""}}))
    )
    assert pd.isna(labels[:3]).all() and labels[3:] == EXPECTED[3:] and "line 4" in notices[-1]


def test_possible_patient_column_is_rejected_until_specified(tmp_path):
    table = BY_PATH.rename(columns={"Patient": "Who"}).assign(File=range(12))
    arguments = write_workbook(tmp_path, table), [f"{number}.tif" for number in range(12)]
    with pytest.raises(InputError, match=r"--group-column 'Who'.*--group-column none"):
        resolve_labels(*arguments)
    assert resolve_labels(*arguments, column_names=ColumnNames(group="who"))[0] == EXPECTED
    assert resolve_labels(*arguments, column_names=ColumnNames(group="none"))[0] == [
        row[:1] for row in EXPECTED
    ]


def test_patient_number_does_not_match_other_prefix(tmp_path):
    names = ["Case 1/a.tif", "Donor 1/a.tif"]
    for heading, cell in (("Patient", "Case 1"), ("Case", "1")):
        sheet = write_workbook(tmp_path, pd.DataFrame({heading: [cell], "Class": ["malignant"]}))
        case, donor = resolve_labels(sheet, names)[0]
        assert case[0] == "malignant" and pd.isna(donor[0])
    with pytest.raises(InputError, match="case 1, donor 1"):
        resolve_labels(
            write_workbook(tmp_path, pd.DataFrame({"Patient": [1], "Class": ["x"]})), names
        )


def test_unknown_column_does_not_override_class_directories(tmp_path):
    names = ["benign/1.tif", "benign/2.tif", "malignant/3.tif"]
    sheet = write_workbook(tmp_path, pd.DataFrame({"image": names, "biopsy": ["B1", "B1", "B2"]}))
    with pytest.raises(InputError, match=r"'biopsy' .*--class-column.*--group-column"):
        resolve_labels(sheet, names)
    grouped = [["benign", "B1"], ["benign", "B1"], ["malignant", "B2"]]
    assert resolve_labels(sheet, names, column_names=ColumnNames(group="biopsy"))[0] == grouped
    assert resolve_labels(sheet, names, layout="class")[0] == [row[:1] for row in grouped]
    assert resolve_labels(sheet, names, column_names=ColumnNames(target="biopsy"))[0] == [
        row[1:] for row in grouped
    ]
