"""Single runs in real ImageJ, all in one process."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.bridge import jars
from pyfijimorph.bridge.macros import patches, snapshot
from pyfijimorph.bridge.macros.listener import MacroListener
from pyfijimorph.bridge.macros.runner import MacroRunner
from pyfijimorph.bridge.macros.script import MacroInputs, Script
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.errors import PyfijimorphError
from pyfijimorph.core.log import log_to_file
from tests.helpers import generate_discs, save_image

GREY = np.arange(80 * 90, dtype=np.uint8).reshape(80, 90)
DIALOG_MACRO = """Dialog.create("Options");
Dialog.addNumber("Smallest size:", 20); Dialog.addString("Stain", "DAB");
Dialog.addCheckbox("Split nuclei", true); Dialog.addChoice("Method", newArray("Otsu", "Li"));
Dialog.addSlider("Sigma", 0, 5, 1.5);
Dialog.addRadioButtonGroup("Side", newArray("L", "R"), 1, 2, "L");
Dialog.show();
n = Dialog.getNumber();
print(n, Dialog.getString(), Dialog.getCheckbox(), Dialog.getChoice(),
    Dialog.getNumber(), Dialog.getRadioButton(), getNumber("Channel", 2), getString("Who", "me"));
"""
SAME_LABEL_MACRO = """Dialog.create("Blur"); Dialog.addNumber("Radius", 2);
Dialog.addNumber("Radius", 100); Dialog.show();
a = Dialog.getNumber(); b = Dialog.getNumber(); print(a, b);"""
COUNTER_PLUGIN = """
public class Run_Counter implements ij.plugin.PlugIn {
    static int count = 10;
    static final int[] cells = {0};
    static final java.util.List<String> names = new java.util.ArrayList<>();
    static final java.util.concurrent.atomic.AtomicInteger total =
        new java.util.concurrent.atomic.AtomicInteger();
    static class Helper { static double sum; static String last; }
    public void run(String argument) {
        names.add("a");
        ij.IJ.log(++count + " " + ++cells[0] + " " + names.size() + " " + total.incrementAndGet()
            + " " + ++Helper.sum + " " + Helper.last);
        Helper.last = "a";
    }
}
"""


@pytest.fixture
def run_macro(runner, tmp_path):
    image = save_image(tmp_path / "a.png", generate_discs()[0])
    inputs = MacroInputs(tmp_path, {"a.png": image}, {"a.png": "a.png"})
    return lambda code, **answers: runner.run_on_files(
        Script.from_text(MacroText(code), answers), inputs, tmp_path / "output.zip"
    )


def read_log(output):
    return output.read_member("log").decode().strip()


def test_prompts_use_answers_or_defaults(run_macro):
    assert read_log(run_macro(DIALOG_MACRO)) == "20 DAB 1 Otsu 1.5 L 2 me"
    text = '"); exit("ran'
    answers = {"smallest": 7, "Stain": text, "Split nuclei": False, "METHOD": "li", "Sigma": 2.5}
    output = run_macro(DIALOG_MACRO, **answers, Side="R", Channel=3)
    assert read_log(output) == f"7 {text} 0 Li 2.5 R 3 me"
    assert output.metadata.prompts[0] == (6, "Smallest size:", "7", "--answer")
    assert output.metadata.prompts[-1][1:] == ("Who", "me", "default")


def test_script_parameter_values_are_escaped(run_macro):
    code = '// @Integer(label="Size", value=3) size\n#@ String name\n'
    code += "#@ Boolean on\nprint(size + 1, name, on);"
    text = '\\"; exit("ran"); //'
    assert read_log(run_macro(code, name=text, on="yes")) == f"4 {text} 1"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1;\nnonsense();\n\n\ny = 2;", "line 2.*Undefined identifier"),
        (
            '\nrun("No Such Command");',
            "line 2.*'No Such Command' belongs to a plugin that is absent",
        ),
        ('if (true) exit("too dark");', "line 1.*too dark"),
        ('run("RGB Color");\nrun("Watershed");\nprint(1);', "line 2.*8-bit"),
        ('\n\nwaitForUser("Draw the tumour");', "line 3.*Draw the tumour"),
        ('x = getBoolean("Go on?");', "line 1.*'Go on\\?', which has no default"),
        ("#@ Integer size\n", "line 1.*'size', which has no default"),
        ('run("Clear Outside");', "by hand"),
        ('selectWindow("b.png");', "These are open: a.png"),
        (
            'do { x = getNumber("Again", 1); } while (x == 1);',
            "repeats a prompt more than 25 times",
        ),
        (
            'd = getDir("Pick"); for (i = 0; i < 0; i++) open(getFileList(d));',
            "without having opened",
        ),
    ],
)
def test_runner_reports_line_and_cause_and_recovers(run_macro, code, message):
    with pytest.raises(PyfijimorphError, match=message):
        run_macro(code)
    assert read_log(run_macro("print(nImages, getTitle());")) == "1 a.png"


def test_repeated_answer_fills_fields_with_same_label_in_order(run_macro):
    output = run_macro(SAME_LABEL_MACRO, Radius=[3, 50])
    assert read_log(output) == "3 50"
    assert [prompt.question for prompt in output.metadata.prompts] == ["Radius", "Radius (2)"]
    assert read_log(run_macro(SAME_LABEL_MACRO)) == "2 100"
    code = 'print(getNumber("Radius", 1),\ngetNumber("Radius", 1));'
    assert read_log(run_macro(code, Radius=3, radius=50)) == "3 50"


@pytest.mark.parametrize(
    ("code", "answer", "message"),
    [
        (SAME_LABEL_MACRO, 3, "several fields labelled 'Radius'"),
        (SAME_LABEL_MACRO, [1, 2, 3], "which is 2; received 3"),
        ("#@ Integer(min=1, max=10) radius\n", 2.5, "must be an integer"),
        ("#@ Integer(min=1, max=10) radius\n", 25, "must be from 1 to 10"),
        ("#@ Float(min=0.5f) radius\n", 0.25, "must be from 0.5 to inf"),
    ],
)
def test_runner_rejects_invalid_answer(run_macro, code, answer, message):
    with pytest.raises(PyfijimorphError, match=message):
        run_macro(code, Radius=answer)


def test_only_one_image_parameter_gets_the_input_image(run_macro, tmp_path):
    code = """#@ ImagePlus mask\n#@ ImagePlus cells
    print(getTitle()); selectImage(mask); print(getTitle()); selectImage(cells); print(getTitle());
    """
    with pytest.raises(PyfijimorphError, match="takes the images 'mask', 'cells'"):
        run_macro(code)
    output = run_macro(code, mask=save_image(tmp_path / "mask.png", GREY))
    assert read_log(output).split() == ["a.png", "mask.png", "a.png"]


def test_error_names_unanswered_directory_fields(run_macro):
    code = """Dialog.create("Folders"); Dialog.addDirectory("First", "");
    Dialog.addDirectory("Second", ""); Dialog.show();
    a = Dialog.getString(); b = Dialog.getString(); names = getFileList(a);
    if (File.exists(b + names[0])) open(b + names[0]);"""
    with pytest.raises(PyfijimorphError, match=r"'First', 'Second'.*--answer 'First=DIRECTORY'"):
        run_macro(code)
    assert run_macro(code, First="IMAGES", Second="IMAGES").metadata.roi_counts == {"a.png": 0}


def test_pause_with_no_open_image_opens_the_input(run_macro):
    code = 'run("Close All"); waitForUser("Load your picture"); print(nImages, getTitle());'
    assert read_log(run_macro(code, Load="ok")) == "1 a.png"


def test_tab_in_cell_or_heading_stays_in_its_cell(run_macro):
    output = run_macro(r'setResult("x\ty", 0, "a\tb"); setResult("Count", 0, 5); updateResults();')
    assert output.read_rows("Results") == [["x\ty", "Count"], ["a\tb", "5"]]


@pytest.mark.skipif(not shutil.which("javac"), reason="javac is absent")
def test_runner_resets_static_fields_of_plugin(tmp_path):
    imagej_jar = jars.fetch_all_jars()[jars.IMAGEJ]
    for name in ("jars", "plugins"):
        (tmp_path / name).mkdir()
    shutil.copy(imagej_jar, tmp_path / "jars")
    source = tmp_path / "Run_Counter.java"
    source.write_text(COUNTER_PLUGIN)
    command = ["javac", "--release", "11", "-cp", imagej_jar, "-d", tmp_path / "plugins", source]
    subprocess.run(command, check=True)
    inputs = MacroInputs(tmp_path, {"a.png": save_image(tmp_path / "a.png", GREY)}, {"a": "a.png"})
    script = Script.from_text(MacroText('run("Run Counter"); run("Run Counter");'), {})
    with MacroRunner(str(tmp_path)) as runner:
        for _ in range(3):
            output = runner.run_on_files(script, inputs, tmp_path / "output.zip")
            assert read_log(output) == "11 1 1 1 1.0 null\n12 2 2 2 2.0 a"


def test_answered_pause_does_not_block(run_macro):
    output = run_macro(
        'waitForUser("Check the outlines"); print(getBoolean("Keep?"));', Check="ok", Keep="no"
    )
    assert read_log(output) == "0"


def test_runner_resets_state_between_runs(run_macro):
    probe = """setAutoThreshold("Otsu dark"); run("Analyze Particles...", "display add summarize");
    getPixelSize(unit, w, h);
    print(nImages, nResults, roiManager("count"), Table.size("Summary"), unit, is("Batch Mode"),
        String.getResultsHeadings, getValue("color.foreground"),
        call("ij.Prefs.get", "lab.n", "none"),
        List.size, isOpen("Mine"));"""
    state_changes = """run("Set Scale...", "distance=2 known=1 unit=um global"); run("Measure");
    run("Set Measurements...", "shape decimal=1"); makeOval(1, 1, 5, 5); roiManager("add");
    setForegroundColor(9, 9, 9); call("ij.Prefs.set", "lab.n", "1"); Table.create("Mine");
    newImage("b", "8-bit", 9, 9, 1); List.set("a", 1); setBatchMode(true);"""
    initial_log = read_log(run_macro(probe))
    run_macro(state_changes)
    assert initial_log.startswith("1 3 3 1 pixel") and read_log(run_macro(probe)) == initial_log


def test_windows_do_not_leak_between_runs(runner, run_macro):
    counts = []
    for _ in range(3):
        run_macro('run("Measure"); Table.create("Mine"); roiManager("reset");')
        counts.append(runner._worker.call(snapshot.close_windows))
    assert counts[0] == counts[2] > 0


def test_rois_survive_roi_manager_reset(run_macro):
    code = 'setAutoThreshold("Otsu dark"); run("Analyze Particles...", "add"); roiManager("reset");'
    assert run_macro(code).metadata.roi_counts == {"a.png": 3}


def test_threshold_window_does_not_change_threshold(run_macro):
    code = """run("Threshold..."); setAutoThreshold("Li dark"); setThreshold(50, 210); wait(300);
    getThreshold(low, high); print(low, high);"""
    assert read_log(run_macro(code)) == "50 210"


def test_workspace_keeps_directory_name_and_collects_saved_files(run_macro, tmp_path):
    code = """d = getDirectory("image"); print(File.getName(d), d);
    File.saveString("a", File.getParent(d) + "/beside.txt"); File.saveString("b", d + "in.txt");
    run("Table...", "name=[Mine]"); print("[Mine]", "\\\\Headings:A\\tB"); print("[Mine]", "1");"""
    output = run_macro(code)
    assert read_log(output) == f"{tmp_path.name} {tmp_path}{os.sep}"
    assert sorted(output.metadata.saved_files) == ["beside.txt", "in.txt"]
    assert output.read_rows("Mine") == [["A", "B"], ["1", ""]]


def test_argument_is_not_executed(runner):
    text = '"); exit("ran"); //'
    code = "setColor(lengthOf(getArgument())); fill();"
    assert (runner.run_on_array(GREY, code, text, {}, 60) == len(text)).all()


def test_fiji_macro_runs_plugins(fiji):
    code = 'setBatchMode(true); run("Bilateral Filter", "spatial=3 range=50"); setBatchMode(false);'
    np.testing.assert_array_equal(fiji.macro(GREY, code), pfm.bilateral(GREY))
    code = (
        'run("Enhance Local Contrast (CLAHE)", "blocksize=31 histogram=256 maximum=3 mask=*None*");'
    )
    np.testing.assert_array_equal(
        fiji.macro(GREY, code), pfm.clahe(GREY, block_size=31, fast=False)
    )


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ('run("Robust Automatic Threshold Selection", "noise=25 lambda=3 min=500");', "Exception"),
        ('exit("too dark");', "too dark"),
        ("close();", "must end with one image"),
    ],
)
def test_fiji_macro_raises_and_recovers(fiji, code, message):
    with pytest.raises(PyfijimorphError, match=message):
        fiji.macro(GREY, code)
    np.testing.assert_array_equal(fiji.macro(GREY, 'run("Invert");'), ~GREY)


def test_listener_handles_every_patched_event():
    events = re.findall(r'dispatch\("(\w+)"', str(patches._PATCHES))
    assert set(events) == set(MacroListener._HANDLERS)


def test_java_output_during_a_macro_reaches_the_log(run_macro, tmp_path):
    with log_to_file(tmp_path / "job.log"):
        run_macro('call("java.lang.Thread.dumpStack");')
    assert "java.lang.Exception: Stack trace" in (tmp_path / "job.log").read_text()
