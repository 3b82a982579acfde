"""The README's and the manual's examples run, and the reference is up to date."""

import os
import re
import shlex
import sys

import pytest

import pyfijimorph as pfm
import start
from docs import generate, illustrate
from pyfijimorph.cli.commands import app
from tests.helpers import FIJI_HOME, ROOT, needs_fiji, run_python

README = ROOT / "README.md"
PAGES = [
    *(
        ROOT / "docs" / f"{name}.md" for name in illustrate.WORKED_EXAMPLES
    ),  # others use their outputs
    *sorted(
        path for path in (ROOT / "docs").glob("*.md") if path.stem not in illustrate.WORKED_EXAMPLES
    ),
    README,
]


def find_examples(kind, pages=PAGES):
    """Return the code blocks in `pages` whose info string is exactly `kind`."""
    texts = (page.read_text("utf-8") for page in pages)
    return [block for text in texts for block in re.findall(f"```{kind}\n(.*?)```", text, re.S)]


def find_commands(kind, pages=PAGES):
    lines = (line for block in find_examples(kind, pages) for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    illustrate.write_example_inputs(tmp_path, (160, 192), 6)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_shell_examples_succeed(example_directory):
    assert len(find_commands("sh")) > 15
    for program, *arguments in find_commands("sh"):
        assert program == "pyfijimorph" and not app(arguments, standalone_mode=False), arguments


def test_console_examples_parse():
    from typer.main import get_command

    cli_commands = get_command(app).commands
    examples = [words[1:] for words in find_commands("console") if words[0] == "pyfijimorph"]
    assert len(examples) > 15
    for name, *arguments in examples:
        cli_commands[name].make_context(name, arguments)


def test_start_script_runs_readme_commands(example_directory, monkeypatch):
    """This uses the current environment; `.ci/run` tests the installation."""
    monkeypatch.setattr(start, "install_environment", lambda extras: None)
    monkeypatch.setattr(start, "PYTHON", sys.executable)
    examples = [words[2:] for words in find_commands("console", [README]) if words[1] == "start.py"]
    [run_arguments] = [words for words in examples if words[:1] == ["images"]]
    assert start.main(run_arguments) == 0 and len(pfm.Result("out").features) == 12
    assert [] in examples and ["--test"] in examples


@pytest.mark.parametrize(
    "kind", ["python", pytest.param('python title="With Fiji"', marks=needs_fiji)]
)
def test_python_examples_succeed(example_directory, kind):
    assert find_examples(kind)
    run_python(
        "\n".join(find_examples(kind)),
        env={**os.environ, "FIJI_HOME": FIJI_HOME if "Fiji" in kind else ""},
    )


def test_contributing_step_example_registers_a_step(example_directory):
    [step] = find_examples('python title="recipes/steps/minimum.py"', [ROOT / "CONTRIBUTING.md"])
    (example_directory / "minimum.py").write_text(step)
    code = """
        import numpy as np, pyfijimorph as pfm, pyfijimorph.recipes.steps as steps
        steps.__path__.append(".")
        import pyfijimorph.recipes.steps.minimum
        for settings in ({"step": "square_minimum", "radius": 2}, {"step": "square_minimum"}):
            image = np.pad(np.full((9, 9), 200, np.uint8), 5)
            print(pfm.find_objects(image, [settings, "otsu"]).sum())
    """
    assert run_python(re.sub(r"\n {8}", "\n", code)).split() == ["25", "49"]


@pytest.mark.parametrize(
    ("name", "images"),
    [("dab.toml", "ki67"), ("marker.toml", "cells"), ("watershed.toml", "new-images")],
)
def test_recipe_examples_find_objects(example_directory, name, images):
    assert (pfm.run(images, "out", recipe=name, pixel_size=0.3).features["Count"] > 0).all()


def test_generated_reference_is_up_to_date():
    for path, content in generate.render_pages().items():
        assert path.read_text("utf-8") == content, "Run: python docs/generate.py"


@pytest.mark.parametrize(
    "name", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "results/README.md"]
)
def test_links_outside_docs_resolve(name):
    """`mkdocs build` checks the links within docs/."""
    page = ROOT / name
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", page.read_text("utf-8")):
        path = page.parent / target
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
