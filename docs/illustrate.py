"""Run the worked examples on synthetic images, and update their output and screenshots.

It needs the browser extra, and Chromium on PATH.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tifffile
from PIL import Image

from pyfijimorph.segment.synthetic import (
    generate_fluorescence_field,
    generate_ihc_section,
    generate_tissue_field,
)

DOCS = Path(__file__).parent
WORKED_EXAMPLES = "first-study ihc fluorescence first-macro weka own-steps".split()
_EXAMPLE = re.compile(r'```(sh|python)\n([^`]*)```(\n\n```text title="It prints"\n.*?```)?', re.S)
# Each screenshot's output directory and the heading to scroll to. None opens the first image.
_SCREENSHOTS = {
    "report": ("study", "pyfijimorph train"),
    "viewer": ("study", None),
    "ihc": ("ki67-results", "Comparison"),
    "fluorescence": ("cells-results", None),
    "macro": ("counted", "pyfijimorph macro"),
    "weka": ("from-table", "Classifiers"),
    "own-step": ("own-step", None),
}


def write_example_inputs(directory: Path, shape: tuple[int, int], per_class: int) -> None:
    """Write the input files of the manual's examples into `directory`."""

    def prepare_path(name: str) -> Path:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        return directory / name

    rows = ["image,class,group"]
    for seed in range(2 * per_class + 3):
        class_name = ("benign", "malignant")[seed % 2]
        name = f"{seed:02}.png"
        rgb, labels = generate_tissue_field(seed, atypia=seed % 2, shape=shape)
        if seed >= 2 * per_class:
            Image.fromarray(rgb).save(prepare_path(f"new-images/{name}"))
            continue
        Image.fromarray(rgb).save(prepare_path(f"images/{class_name}/{name}"))
        Image.fromarray(labels > 0).save(prepare_path(f"masks/{class_name}/{name}"))
        rows.append(f"{name},{class_name},patient {seed % per_class + 1}")
        arm = ("control", "treated")[seed % 2]
        number, mouse = divmod(seed, per_class)
        field = f"{arm}/mouse{mouse}/field{number + 1}"
        positive_fraction = 0.4 - 0.2 * (seed % 2) + 0.01 * (seed % per_class)
        Image.fromarray(
            generate_ihc_section(seed, positive=positive_fraction, shape=shape)[0]
        ).save(prepare_path(f"ki67/{field}.png"))
        cells = generate_fluorescence_field(seed, marker=900 + 600 * (seed % 2), shape=shape)[0]
        tifffile.imwrite(
            prepare_path(f"cells/{field}.tif"),
            cells.transpose(2, 0, 1),
            imagej=True,
            metadata={"axes": "CYX"},
        )
    prepare_path("labels.csv").write_text("\n".join(rows), "utf-8")
    for page in DOCS.glob("*.md"):
        for name, content in re.findall(
            r'```\w+ title="(\w+\.(?:ijm|toml))"\n([^`]*)```', page.read_text("utf-8")
        ):
            prepare_path(name).write_text(content, "utf-8")


def run_example(example: re.Match, directory: Path) -> str:
    """Run an example, and return its Markdown with the current output."""
    kind, code, old_output = example.groups()
    commands = (
        [["-m", *shlex.split(line)] for line in code.splitlines()]
        if kind == "sh"
        else [["-c", code]]
    )
    output = "".join(
        subprocess.check_output(
            [sys.executable, *arguments], cwd=directory, stderr=subprocess.STDOUT, text=True
        )
        for arguments in commands
    )
    output_block = f'\n\n```text title="It prints"\n{output.replace(f"{directory}/", "")}```'
    return f"```{kind}\n{code}```{output_block if old_output else ''}"


def capture_screenshots(directory: Path) -> None:
    """Save a screenshot of each report in `directory` to docs/pictures."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = chromium.new_page(viewport={"width": 1000, "height": 600})
        for name, (output_name, heading) in _SCREENSHOTS.items():
            page.goto((directory / output_name / "report.html").as_uri())
            if heading:
                page.get_by_role("heading", name=heading).first.evaluate(
                    "element => element.scrollIntoView()"
                )
            else:
                page.click("a.card")
                page.wait_for_selector('#viewer[aria-busy="false"]')
            page.wait_for_timeout(300)
            page.screenshot(path=DOCS / "pictures" / f"{name}.jpg", quality=80)
    with Image.open(directory / "ki67.png") as preview:
        preview.convert("RGB").reduce(2).save(DOCS / "pictures" / "ki67-thresholds.jpg", quality=85)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_example_inputs(directory := Path(scratch).resolve(), (320, 400), 10)
        for page in (DOCS / f"{name}.md" for name in WORKED_EXAMPLES):
            page.write_text(
                _EXAMPLE.sub(lambda match: run_example(match, directory), page.read_text("utf-8")),
                "utf-8",
            )
        capture_screenshots(directory)
