"""Reading, validating, modifying and writing recipes."""

import ast
import inspect
import re

import numpy as np
import pytest

from pyfijimorph import Recipe
from pyfijimorph.bridge.fiji_startup import PLUGIN_CLASSES
from pyfijimorph.core.errors import InputError
from pyfijimorph.recipes.registry import get_all_steps
from tests.helpers import ROOT

PAPER = Recipe.load("paper")
BUILTIN_STEPS = {name: step for name, step in get_all_steps().items() if step.is_builtin}


def test_paper_recipe_has_only_published_steps():
    names = [step["step"] for step in PAPER.steps]
    assert names == ["clahe", "bilateral", "tws", "analyze_particles"]


@pytest.mark.parametrize("name", Recipe.names())
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_to_toml_round_trips(tmp_path, name, encoding):
    recipe = Recipe.load(name)
    (tmp_path / "r.toml").write_text(recipe.to_toml(), encoding, newline="\r\n")
    assert Recipe.load(tmp_path / "r.toml") == recipe


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"clahe"', '"clahee"', "no step 'clahee'; did you mean 'clahe'"),
        ("block_size", "blocksize", "did you mean 'block_size'"),
        ("[learn]", "[lern]", "did you mean 'learn'"),
        ("bins = 256", "bins = 999", "clahe.bins must be less than or equal to 256; received 999"),
        ("max_slope = 3.0", "max_slope = 3,5", "not a valid recipe.*line"),
        ("format = 1", "format = 2", "upgrade"),
        ('headline = "RotationForest"', 'headline = "LMTT"', "did you mean 'LMT'"),
        ("object_class = 0", 'model = "gone.model"', "tws.model is invalid.*gone.model"),
        ('"tws"\nobject_class = 0', '"watershed"', "one segmenter"),
    ],
)
def test_load_names_invalid_setting(tmp_path, old, new, message):
    (tmp_path / "r.toml").write_text(PAPER.to_toml().replace(old, new))
    with pytest.raises(InputError, match=message):
        Recipe.load(tmp_path / "r.toml")


def test_load_accepts_or_rejects_fuzzed_recipe_in_one_line(tmp_path):
    rng = np.random.default_rng(0)
    rejected_count = 0
    for _ in range(300):
        lines = PAPER.to_toml().splitlines()
        index = rng.integers(len(lines))
        value = rng.choice(["[]", "-1", '"x"', "{}", "nan", "true", "[[1]]"])
        lines[index] = f"{lines[index].partition('=')[0]} = {value}" if rng.integers(3) else ""
        (tmp_path / "r.toml").write_text("\n".join(lines))
        try:
            Recipe.load(tmp_path / "r.toml")
        except InputError as error:
            assert "\n" not in str(error)
            rejected_count += 1
    assert rejected_count > 100


def test_with_settings_returns_modified_copy():
    modified = PAPER.with_settings({"clahe.block_size": 63, "learn.classifiers": "J48"})
    assert modified.steps[0]["block_size"] == 63
    assert modified.learn.headline == "J48"
    assert PAPER.steps[0]["block_size"] == 127
    with pytest.raises(InputError, match="did you mean 'bilateral'"):
        PAPER.with_settings({"bilatral.range_radius": 1})


def test_with_settings_addresses_repeated_step_by_occurrence():
    steps = [{"step": "rats"}, {"step": "texture"}, {"step": "texture", "channel": "red"}]
    recipe = Recipe.load(Recipe(steps=steps))
    modified = recipe.with_settings({"texture#2.levels": 8})
    assert [step["levels"] for step in modified.steps[1:]] == [32, 8]
    assert len(recipe.variants("texture#1.image")) == 2
    with pytest.raises(InputError, match="texture#1 or texture#2"):
        recipe.with_settings({"texture.levels": 8})


def test_check_produces_features_rejects_only_per_object_measurements():
    recipe = Recipe.load(Recipe(steps=[{"step": "rats"}, {"step": "texture"}]))
    with pytest.raises(InputError, match="no features; end it with the step summarise"):
        recipe.check_produces_features()


@pytest.mark.parametrize("name", BUILTIN_STEPS)
def test_builtin_step_documents_each_parameter(name):
    step = BUILTIN_STEPS[name]
    documented = re.findall(r"(?m)^    (\w+): ", inspect.getdoc(step.function))
    assert documented == list(step.parameters.model_fields)


def test_general_code_names_no_recipe_or_step():
    # These are also the names of plugins, annotation roles, options, statistics, classes, columns,
    # or keys of ImageJ and timm.
    homonyms = {*PLUGIN_CLASSES, "masks", "channel", "median", "crops", "nuclei", "macro"}
    homonyms |= {"tissue", "count", "shape", "architecture"}
    names = {*Recipe.names(), *BUILTIN_STEPS} - homonyms
    for path in (ROOT / "pyfijimorph").rglob("*.py"):
        if not {"recipes", "paper"} & set(path.relative_to(ROOT).parts):
            nodes = ast.walk(ast.parse(path.read_text("utf-8")))
            constants = {node.value for node in nodes if isinstance(node, ast.Constant)}
            assert not constants & names, path
