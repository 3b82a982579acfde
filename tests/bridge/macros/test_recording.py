"""Recorded macros, whose literal paths and titles stand for the current image."""

from pathlib import Path

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge.macros.script import MacroInputs, Script
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.errors import PyfijimorphError
from tests.helpers import FIJI_HOME, generate_discs, needs_fiji, save_image

DIVIDE = 'imageCalculator("Divide create", "a.tif", "flat.tif"); selectImage("Result of a.tif");'


@pytest.fixture
def directory(tmp_path):
    """Constant images: `in/a.tif` is 10, `in/b 2.png` is 60, and `aux/flat.tif` is 2."""
    for name, value in {"in/a.tif": 10, "in/b 2.png": 60, "aux/flat.tif": 2}.items():
        save_image(tmp_path / name, np.full((8, 8), value, np.uint8))
    return tmp_path


def create_script(code, directory):
    text = MacroText(code.replace("DIR", directory.as_posix()))
    return Script.from_text(text, {}).resolve_subject(list((directory / "in").iterdir()))


def run_on_second_image(runner, script, directory):
    name = "b 2.png"
    inputs = MacroInputs(directory / "in", {name: directory / "in" / name}, {name: name})
    return runner.run_on_files(script, inputs, directory / "output.zip")


@pytest.mark.parametrize(
    ("code", "expected_mean"),
    [
        ('open("DIR/in/a.tif"); selectImage("a.tif");', 60),
        (r'open("C:\\Users\\me\\old one.tif"); selectWindow("old one.tif");', 60),
        ('open("DIR/aux/flat.tif");', 60),
        ('d = "/absent/"; f = d + "x.tif";\nopen(f);', 60),
        ('selectImage("old.tif");', 60),
        ('run("RGB Color"); run("Split Channels"); selectImage("old.tif (red)");', 60),
        ('open("/absent/a.tif"); run("Duplicate...", " "); selectImage("a-1.tif");', 60),
        ('open("/absent/a.tif"); run("Duplicate...", "title=a_x"); selectImage("a_x");', 60),
        ('run("Duplicate...", "title=work.tif"); selectImage("work.tif");', 60),
        (f'open("DIR/aux/flat.tif"); open("DIR/in/a.tif"); {DIVIDE}', 30),
        (f'open("/absent/a.tif"); open("DIR/aux/flat.tif"); {DIVIDE}', 30),
        (f'open("DIR/aux/flat.tif"); {DIVIDE}', 30),
        ('t = getTitle(); open("DIR/aux/flat.tif"); imageCalculator("Add", t, "flat.tif");'
         "selectImage(t);", 62),
        ('open("DIR/in/a.tif"); saveAs("Tiff", "/out/a_x.tif"); close("a_x.tif");'
         'open("/out/a_x.tif"); selectImage("a_x.tif");', 60),
        ('open("DIR/in/a.tif"); newImage("blank", "8-bit black", 8, 8, 1);'
         'run("Set Measurements...", "mean redirect=a.tif decimal=3");', 60),
    ],
)  # fmt: skip
def test_macro_measures_current_image(runner, directory, code, expected_mean):
    script = create_script(f'{code}\nrun("Measure"); print(getResult("Mean"));', directory)
    output = run_on_second_image(runner, script, directory)
    assert float(output.read_member("log")) == expected_mean


def test_recorded_macro_saves_under_current_name(runner, directory):
    code = """open("DIR/in/a.tif"); run("Measure"); saveAs("Results", "DIR/tables/a_area.csv");
    selectImage("a.tif"); saveAs("PNG", "DIR/masks/a.png"); selectImage("a.png");"""
    output = run_on_second_image(runner, create_script(code, directory), directory)
    assert sorted(output.metadata.saved_files) == ["masks/b 2.png", "tables/b 2_area.csv"]
    assert not (directory / "masks").exists()


def test_two_possible_subjects_need_a_choice(directory):
    code = 'open("/absent/x.tif"); open("/absent/y.tif");'
    with pytest.raises(PyfijimorphError, match=r"x\.tif, y\.tif.*--subject"):
        create_script(code, directory)
    script = Script.from_text(MacroText(code), {}).resolve_subject(name="y.tif")
    assert script.subject == ("y.tif", "/absent/y.tif")


@pytest.mark.parametrize(
    "code",
    [
        'd = "DIR/aux/"; names = getFileList(d); open(d + names[0]);',
        'd = "DIR/in/"; names = getFileList(d); for (i = 0; i < 2; i++) open(d + names[i]);',
        'run("Set Measurements...", "mean"); open("DIR/aux/" + toLowerCase("FLAT.tif"));',
    ],
)
def test_measuring_other_images_is_an_error(runner, directory, code):
    script = create_script(f'{code} run("Measure");', directory)
    with pytest.raises(PyfijimorphError, match="in place of the input images"):
        run_on_second_image(runner, script, directory)


def test_macro_job_applies_recorded_macro_to_every_image(directory):
    path = directory / "recorded.ijm"
    path.write_text(f'open("{(directory / "in" / "a.tif").as_posix()}");\nrun("Measure");')
    result = pfm.macro(path, directory / "in", directory / "out", workers=1, fiji=False)
    assert list(result.Results["Mean"]) == [10, 60]
    assert any("recorded on a.tif" in notice for notice in result.notices)


def test_recorded_macro_as_step_segments_current_image(runner):
    image, mask = generate_discs()
    code = 'open("/absent/a.tif"); selectImage("a.tif"); setThreshold(99, 255); run("Make Binary");'
    result = runner.run_on_array(image, code, "", {}, 60, may_be_recorded=True)
    np.testing.assert_array_equal(result > 0, mask)


@needs_fiji
@pytest.mark.slow
def test_recorded_macro_imports_each_image_with_bio_formats(directory):
    path = Path(directory, "recorded.ijm")
    path.write_text(
        'run("Bio-Formats Importer", "open=/absent/old.czi color_mode=Default view=Hyperstack");\n'
        'selectImage("old.czi"); run("Measure");'
    )
    result = pfm.macro(path, directory / "in", directory / "out", workers=1, fiji=FIJI_HOME)
    assert list(result.Results["Mean"]) == [10, 60]
