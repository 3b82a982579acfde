"""Tests of reading feature tables and label sheets from manually edited files."""

import numpy as np
import pandas as pd
import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.core.notices import collect_notices
from pyfijimorph.study.feature_table import read_feature_table
from pyfijimorph.study.labels.columns import ColumnNames
from pyfijimorph.study.labels.sheet import LabelSheet
from tests.study.helpers import FEATURES_CSV, IMAGES, LABELS_CSV

FILE_VARIANTS = {
    "excel-europe": lambda text: (
        text.replace(",", ";").replace(".5", ",5").replace(".25", ",25").encode("cp1252")
    ),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode-text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "title-and-gaps": lambda text: (
        "Study 7, second batch\n\n" + text.replace("\n", "\n,,\n")
    ).encode(),
    "old-mac-with-total": lambda text: (text + "Total,,\n").replace("\n", "\r").encode(),
    "spaces": lambda text: text.replace(",", " , ").encode(),
    "headings": lambda text: (
        text.replace("image", "File Name")
        .replace("class", "DIAGNOSIS")
        .replace("group", "Patient ID")
        .encode()
    ),
}


def read_sheet_labels(tmp_path, content, name="labels.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with collect_notices() as notices:
        return LabelSheet(tmp_path / name, IMAGES).read_labels(), notices


def read_table(tmp_path, content, *options):
    (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_feature_table(tmp_path / "t.csv", *options)[0]


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_readers_give_same_result_for_each_file_variant(tmp_path, variant):
    labels, notices = read_sheet_labels(tmp_path, FILE_VARIANTS[variant](LABELS_CSV))
    assert labels.to_numpy().tolist() == [["benign", "p1"], ["malignant", "p2"], ["benign", "p1"]]
    assert not notices
    table = read_table(tmp_path, FILE_VARIANTS[variant](FEATURES_CSV))
    np.testing.assert_array_equal(table[["Area", "Circ."]], [[1234.5, 0.25], [17, np.nan]])
    assert list(table) == ["image", "Area", "Circ.", "class"]


def test_label_sheet_normalizes_typed_names_in_workbook(tmp_path):
    rows = [
        ["Cohort A"],
        [],
        ["Slide", "Label"],
        [r"C:\old\A\1.PNG", "Benign"],
        ["b/1", "malignant"],
        ["cafe\u0301 2", "BENIGN "],
        ["lost", "benign"],
    ]
    pd.DataFrame([dict(enumerate(row)) for row in rows]).to_excel(
        tmp_path / "l.xlsx", header=False, index=False
    )
    labels, notices = read_sheet_labels(tmp_path, (tmp_path / "l.xlsx").read_bytes(), "l.xlsx")
    assert list(labels["class"]) == ["benign", "malignant", "benign"]
    assert notices == ["These rows of l.xlsx match no image: line 7 (lost)."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LABELS_CSV + "a/1,malignant,p1", "Lines 2 and 5 .* disagree about a/1.png"),
        (LABELS_CSV + "1.png,benign,p1", "could be a/1.png, b/1.png"),
        (LABELS_CSV.partition("\n")[2], "has no header"),
        ("image,class\nx,benign", "names any image"),
        ("image,grade,site\na/1,2,x", "--class-column"),
        (LABELS_CSV.replace("p2", '"p2'), "quotation mark in line 3 .* never closed"),
        ("", "no rows"),
        (b"\x00\x01\x02\x00\x00\x00\x00", "not a text file"),
    ],
)
def test_label_sheet_rejects_invalid_content_with_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_sheet_labels(tmp_path, content)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;class\n1,234;x\n2,500;y", "'1,234' in line 2.*decimal comma or a thousands"),
        ("a,class\n1,x\n2,y\n3O,y", "'3O' in line 4.*not a number"),
        ("a,class\n1,5,x\n2,y", "Line 2 .* more cells"),
        ("a,b,class\n1,2,x\n2,3,y\n1,y", "Line 4 .* fewer cells|'y' in line 4"),
        ("a,group\n1,x\n2,y", "no class column"),
        ("a,a,class\n1,2,x", "two columns"),
    ],
)
def test_read_feature_table_rejects_invalid_content_with_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, content)


@pytest.mark.parametrize("numbers", ["1,234.5;12,000", "1.234,5;12.000", "1 234,5;12 000"])
def test_read_feature_table_parses_unambiguous_thousands_separators(tmp_path, numbers):
    table = read_table(tmp_path, f"a;b;Remarks;class\n{numbers};ok;x\n{numbers};ok;y")
    assert table.iloc[0].tolist() == ["1", 1234.5, 12000, "x"]


@pytest.mark.parametrize(
    ("header", "image"),
    [(" ,Label,Area,Type", "{}.tif"), ("ObjectNumber,Metadata_Patient,Area,class", "{}")],
)
def test_read_feature_table_excludes_imagej_and_cellprofiler_ids(tmp_path, header, image):
    rows = [
        f"{index % 2},{image.format(index // 2)},{index}.5,{'xyx'[index // 2]}"
        for index in range(6)
    ]
    table = read_table(tmp_path, "\n".join([header, *rows]))
    assert list(table) == ["image", "Area", "class", "group"]
    assert (table["class"].nunique(), table["group"].nunique()) == (2, 3)


def test_read_feature_table_reads_imagej_summary_without_class(tmp_path):
    rows = [f"{index}.tif\t{index}\t{index}.25" for index in range(6)]
    (path := tmp_path / "Summary.xls").write_text("\n".join(["Slice\tCount\tIntDen", *rows]))
    assert list(read_feature_table(path, needs_class=False)[0]) == ["image", "Count", "IntDen"]
    with pytest.raises(InputError, match=r"'IntDen' .* add a column headed class"):
        read_feature_table(path)


def test_read_feature_table_uses_shared_id_as_group(tmp_path):
    rows = "".join(
        f"{index},slide {index // 2},{index}.5,{'xy'[index // 2]}\n" for index in range(4)
    )
    table = read_table(tmp_path, f"No,Slide,Area,class\n{rows}")
    assert list(table["group"]) == ["slide 0", "slide 0", "slide 1", "slide 1"]
    assert "group" not in read_table(tmp_path, FEATURES_CSV)


def make_cohort_csv(**columns):
    """Return CSV with `columns`, two noise features and a class: 24 rows, three per patient."""
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(24, 2)).round(3), columns=["a", "b"])
    classes = np.where(ROW_INDICES // 3 % 2, "malignant", "benign")
    return (
        pd.DataFrame(columns, ROW_INDICES)
        .join(noise)
        .assign(**{"class": classes})
        .to_csv(index=False)
    )


ROW_INDICES = np.arange(24)
AGES = np.random.default_rng(1).integers(35, 70, 24)


@pytest.mark.parametrize(
    ("columns", "features", "group_count"),
    [
        ({"Index": ROW_INDICES}, [], 0),
        ({"n": ROW_INDICES[::-1] + 1}, [], 0),
        ({"PID": ROW_INDICES // 3 * 7}, [], 8),
        (
            {"biopsy_id": [f"B{index // 6}" for index in ROW_INDICES], "image": ROW_INDICES // 2},
            [],
            4,
        ),
        (
            {
                "age": AGES,
                "grade": ROW_INDICES // 3 % 2 + 1 + ROW_INDICES % 2,
                "Lipid": ROW_INDICES % 5,
            },
            None,
            0,
        ),
        ({"patient": ROW_INDICES // 3, "age": AGES[ROW_INDICES // 3]}, ["age"], 8),
        ({"ER": list("+-") * 12, "mitoses": ["none", "few", "many"] * 8}, None, 0),
    ],
)
def test_read_feature_table_separates_ids_from_discrete_features(
    tmp_path, columns, features, group_count
):
    table = read_table(tmp_path, make_cohort_csv(**columns))
    expected = [*(columns if features is None else features), "a", "b"]
    assert [name for name in table if name not in ("image", "class", "group")] == expected
    assert table[expected].notna().all(axis=None)
    assert table.get("group", pd.Series()).nunique() == group_count


@pytest.mark.parametrize(
    ("cells", "column_names"),
    [
        (np.random.default_rng(2).permutation(8)[ROW_INDICES // 3] + 100, ColumnNames(group="who")),
        ([f"Surname{'abcdefgh'[index // 3]}" for index in ROW_INDICES], ColumnNames(group="who")),
        (1001 + ROW_INDICES, ColumnNames(image="who")),
        (np.cumsum(AGES), ColumnNames(image="who")),
    ],
)
def test_read_feature_table_rejects_ambiguous_id_until_specified(tmp_path, cells, column_names):
    with pytest.raises(InputError, match=r"-column 'who'.*--feature 'who'"):
        read_table(tmp_path, make_cohort_csv(who=cells))
    assert "who" not in read_table(tmp_path, make_cohort_csv(who=cells), column_names)
    assert "who" in read_table(tmp_path, make_cohort_csv(who=cells), ColumnNames(), ["who"])


def test_read_feature_table_finds_header_and_skips_titles_and_units(tmp_path):
    text = make_cohort_csv().replace("class", "type").replace("malignant", "target")
    assert len(read_table(tmp_path, text)) == len(read_table(tmp_path, f"Run,2024\n\n{text}")) == 24
    with pytest.raises(InputError, match="has no header"):
        read_table(tmp_path, text.partition("\n")[2])
    assert list(read_table(tmp_path, make_cohort_csv().replace("a,b", "0,1", 1)))[1:3] == ["0", "1"]
    for units in ("-,-,", "µm²,(px),"):
        assert len(read_table(tmp_path, text.replace("\n", f"\n{units}\n", 1))) == 24


def test_read_feature_table_drops_summary_rows_but_not_matching_initials(tmp_path):
    rows = "patient,a,class\nAB,1.5,{0}\nCD,2.5,{1}\nEF,5,{1}\nSD,7,{0}\nMin,3.5,{1}\n"
    for classes in (("benign", "malignant"), (0, 1)):
        assert len(read_table(tmp_path, rows.format(*classes))) == 5
    assert len(read_table(tmp_path, rows.format("x", "y") + "Mean,3.9,\nTotal,19.5,")) == 5
    (path := tmp_path / "Results.csv").write_text(" ,Label,Area\n1,,2\n2,,4\n3,Mean,3\n4,SD,1.414")
    assert list(read_feature_table(path, needs_class=False).rows["Area"]) == [2, 4]


@pytest.mark.parametrize("word", ["µm²", "bénin", "“x”", "É", "lesão", "Größe"])
def test_read_feature_table_decodes_accents_in_each_encoding(tmp_path, word):
    for encoding in ("cp1252", "utf-8", "utf-8-sig", "utf-16"):
        assert word in read_table(
            tmp_path, make_cohort_csv().replace("a,", f"{word},", 1).encode(encoding)
        )


def test_read_feature_table_rejects_other_code_pages(tmp_path):
    for word, encoding in (("доброкач", "cp1251"), ("καλοήθης", "cp1253")):
        with pytest.raises(InputError, match="save it as UTF-8"):
            read_table(tmp_path, make_cohort_csv().replace("benign", word).encode(encoding))
        assert word in set(read_table(tmp_path, make_cohort_csv().replace("benign", word))["class"])
