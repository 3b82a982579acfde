"""Per-image macros on many fields, each beside the same macro looped in one ImageJ.

python benchmarks/macros.py [FIELDS]

The loop needs a display, so it runs under xvfb-run.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from harness import time_call, time_command
from PIL import Image

import pyfijimorph as pfm
from pyfijimorph.bridge import jars
from pyfijimorph.segment.synthetic import generate_tissue_field

# ImageJ spreads its median filter over the cores by itself, so the loop uses both for that.
FILTER_AND_COUNT = """
run("8-bit");
run("Subtract Background...", "rolling=50 light");
run("Median...", "radius=2");
setAutoThreshold("Otsu");
setOption("BlackBackground", true);
run("Convert to Mask");
run("Fill Holes");
run("Watershed");
run("Set Measurements...", "area mean shape decimal=3");
run("Analyze Particles...", "size=30-Infinity display clear summarize");
"""
MEASURE_AND_DRAW = """
name = getTitle(); roiManager("reset");
run("Duplicate...", "title=mask");
run("8-bit");
run("Subtract Background...", "rolling=50 light");
setAutoThreshold("Otsu");
setOption("BlackBackground", true);
run("Convert to Mask");
run("Watershed");
run("Set Measurements...", "area mean shape feret's decimal=3");
run("Analyze Particles...", "size=30-Infinity clear summarize add");
selectImage(name);
roiManager("Measure");
roiManager("Show All without labels");
run("Flatten");
saveAs("png", "outlines.png");
"""
MACROS = {"filter and count": FILTER_AND_COUNT, "measure and draw": MEASURE_AND_DRAW}
LOOP = """
names = Array.sort(getFileList("{root}/fields"));
for (n = 0; n < names.length; n++) {{ open("{root}/fields/" + names[n]); {body} close("*"); }}
Table.save("{root}/looped.csv", "Summary");
run("Clear Results"); run("Quit");
"""


def write_fields(directory: Path, count: int) -> None:
    directory.mkdir()
    for seed in range(count):
        Image.fromarray(generate_tissue_field(seed, shape=(768, 896))[0]).save(
            directory / f"{seed:04}.tif"
        )


def time_imagej_loop(root: Path, body: str, preamble: str = ""):
    (root / "loop.ijm").write_text(preamble + LOOP.format(root=root, body=body))
    imagej = ["java", f"-Duser.home={root}", "-jar", jars.IMAGEJ.fetch_path(), "-port0"]
    process = subprocess.Popen(["xvfb-run", "-a", *imagej, "-macro", root / "loop.ijm"], cwd=root)
    return time_call(process.wait, process.pid)


def kill_halfway(job: tuple, output: Path, count: int) -> None:
    line = [sys.executable, "-m", "pyfijimorph", *job, "-o", output]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        while len(list(output.glob(".pyfijimorph/cache/*.zip"))) < count // 2:
            time.sleep(0.1)
        process.kill()


def run_benchmark(root: Path, name: str, count: int) -> None:
    (file := root / "lab.ijm").write_text(MACROS[name])
    job = ("macro", file, root / "fields")
    out = root / name
    tenth = sorted(root.glob("fields/*"))[: count // 10]
    timings = {
        "looped, in batch mode": time_imagej_loop(root, MACROS[name], "setBatchMode(true);"),
        "looped in one ImageJ": time_imagej_loop(root, MACROS[name]),
        "command": time_command(*job, "-o", out / "whole"),
        "command, a tenth of them": time_command(*job[:2], *tenth, "-o", out / "tenth"),
    }
    kill_halfway(job, out / "resumed", count)
    timings["API, after a kill halfway"] = time_call(lambda: pfm.macro(*job[1:], out / "resumed"))
    print(name)
    for label, (seconds, memory) in timings.items():
        print(f"  {label:28}{seconds:9.1f} s{memory:7} MB")
    whole, resumed = pfm.Result(out / "whole"), pfm.Result(out / "resumed")
    actual = whole.Summary.drop(columns="image")
    expected = pd.read_csv(root / "looped.csv")
    print("  Equal to the loop's Summary:", actual.equals(expected))
    print(
        "  Equal after resuming:",
        all(whole.table(t).equals(resumed.table(t)) for t in whole.tables),
    )


if __name__ == "__main__":
    field_count = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as scratch:
        write_fields(Path(scratch, "fields"), field_count)
        time_command("doctor")  # downloads are not timed
        for macro_name in MACROS:
            run_benchmark(Path(scratch), macro_name, field_count)
