"""Every reader handles a corrupted file with a result or a one-line `InputError`."""

import numpy as np
import pandas as pd
import pytest

from pyfijimorph import Recipe
from pyfijimorph.core.errors import InputError
from pyfijimorph.jobs.result import Result
from pyfijimorph.recipes.masses import SampleInputs, list_masses
from pyfijimorph.recipes.models import BUNDLED_MODELS
from pyfijimorph.segment.nuclei.network import NucleiNetwork
from pyfijimorph.store.classifier_file import SavedClassifier
from pyfijimorph.study.feature_table import read_feature_table
from pyfijimorph.study.labels.sheet import LabelSheet
from pyfijimorph.study.pairing import ImageIndex
from tests.helpers import ROOT
from tests.study.helpers import FEATURES_CSV, IMAGES, LABELS_CSV

RELEASED_DIRECTORY = ROOT / "tests" / "released"
FILMS = {f"mdb00{number}.pgm": ROOT / f"mdb00{number}.pgm" for number in (1, 2, 3)}
MIAS_LISTING = "mdb001 G CIRC B 535 425 197\nmdb002 G SPIC M 522 280 69\nmdb003 D NORM \n"
ARFF = "@relation r\n@attribute a numeric\n@attribute class {x,y}\n@data\n1,x\n2.5,y\n"


def write_label_workbook(path):
    pd.DataFrame([line.split(",") for line in LABELS_CSV.splitlines()]).to_excel(
        path, header=False, index=False
    )
    return path.read_bytes()


def read_labels(path):
    return LabelSheet(path, IMAGES).read_labels()


def read_masses(path):
    return list_masses(
        SampleInputs(
            FILMS, path, LabelSheet(path, FILMS).read_rows, ImageIndex(FILMS).find_matches, {}
        )
    )


READERS = {
    "labels.csv": (LABELS_CSV, read_labels),
    "labels.xlsx": (write_label_workbook, read_labels),
    "table.csv": (FEATURES_CSV, read_feature_table),
    "table.arff": (ARFF, read_feature_table),
    "Info.txt": (MIAS_LISTING, read_masses),
    "masses.csv": ("film,x,y,class\nmdb001,5,7.5,benign\nmdb002,9,3,malignant\n", read_masses),
    "recipe.toml": (RELEASED_DIRECTORY / "recipe.toml", Recipe.load),
    "run.json": ('{"format": 1, "notices": [], "failures": {}}', Result),
    "classifier.pfm": (
        RELEASED_DIRECTORY / "classifier.pfm",
        lambda path: SavedClassifier(path, allow_macro=False).load_recipe({}),
    ),
    "network.npz": (
        BUNDLED_MODELS["network"],
        lambda path: NucleiNetwork(path.read_bytes(), path.name),
    ),
}


def corrupt_bytes(content, rng):
    start, stop = sorted(rng.integers(len(content), size=2))
    noise = bytes(rng.choice(list(b',;"\n\t -0.?\xff\x00a'), rng.integers(1, 4)).tolist())
    return [
        content[:stop],
        content[:start] + content[stop:],
        content[:start] + noise + content[start + len(noise) :],
        content[:stop] + content[start:],
    ][rng.integers(4)]


@pytest.mark.parametrize("name", READERS)
def test_reader_accepts_or_rejects_corrupted_file_with_one_line_error(tmp_path, name):
    source, read = READERS[name]
    path = tmp_path / name
    if isinstance(source, str):
        content = source.encode()
    else:
        content = source(path) if callable(source) else source.read_bytes()
    path.write_bytes(content)
    read(path)
    rng = np.random.default_rng(0)
    other_formats = [
        b"",
        b"%PDF-1.7\n" + rng.bytes(500),
        (ROOT / "docs" / "pictures" / "report.jpg").read_bytes(),
    ]
    for candidate in [*other_formats, *(corrupt_bytes(content, rng) for _ in range(100))]:
        path.write_bytes(candidate)
        try:
            read(path)
        except InputError as error:
            assert "\n" not in str(error)
        else:
            assert candidate not in other_formats


@pytest.mark.parametrize("seed", range(5))
def test_mias_listing_is_independent_of_delimiter_case_and_encoding(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path = tmp_path / "Info.txt"
    path.write_text(MIAS_LISTING)
    expected = read_masses(path)[0]
    delimiter = rng.choice(["\t", "   ", ",", " ; "])
    change_case = rng.choice([str.lower, str.upper])
    text = "MIAS\n\n" + change_case(MIAS_LISTING).replace(" ", delimiter).replace(
        "\n", rng.choice(["\r\n", " \n\n"])
    )
    path.write_bytes(text.encode(rng.choice(["utf-8-sig", "utf-16", "cp1252"])))
    assert len(expected) == 2 and read_masses(path)[0].equals(expected)


def test_read_feature_table_rejects_arff_with_truncated_header(tmp_path):
    for end in range(ARFF.index("@data") + 6):
        (tmp_path / "cut.arff").write_text(ARFF[:end])
        with pytest.raises(InputError, match=r"cut\.arff"):
            read_feature_table(tmp_path / "cut.arff")
