"""Static analysis of macro source code."""

import pytest

from pyfijimorph.bridge.macros.script import Script, parse_parameters
from pyfijimorph.bridge.macros.text import MacroText

OPEN_FIRST_FILE = "names = getFileList(d); open(d + names[0]);"


@pytest.mark.parametrize(
    ("code", "expected_mode"),
    [
        ('run("Measure");', "open image"),
        (f'// d = getDirectory("Pick"); {OPEN_FIRST_FILE}\nrun("Measure");', "open image"),
        ('d = getDirectory("Save where?"); saveAs("png", d + "a.png");', "open image"),
        ('d = getDirectory("image"); open(d + "a.roi");', "open image"),
        (
            f'macro "A" {{ run("Measure"); }} macro "B" {{ d = getDir("x"); {OPEN_FIRST_FILE} }}',
            "open image",
        ),
        (f'function all() {{ d = getDir("x"); {OPEN_FIRST_FILE} }} all();', "folder"),
        (f'#@ File (style="directory") d\n{OPEN_FIRST_FILE}', "folder"),
        (f"// @File d\n{OPEN_FIRST_FILE}", "folder"),
        ("open();", "file"),
        ('open(File.openDialog("Pick"));', "file"),
    ],
)
def test_script_infers_input_mode(code, expected_mode):
    assert Script.from_text(MacroText(code), {}).input_mode == expected_mode


def test_parse_parameters_accepts_both_syntaxes():
    code = (
        '// @Integer(label="Size, in px", value=30) size\n'
        '#@ String method (choices={"Otsu", "Li"})\n'
        "x = 1;\n// @String late\n"
    )
    (_, size), (_, method) = parse_parameters(MacroText(code))
    assert (size.label, size.kind, size.default) == ("Size, in px", "number", "30")
    assert (method.default, method.choices, method.line) == ("Otsu", ["Otsu", "Li"], 2)
