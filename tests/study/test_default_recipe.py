"""The choice of a recipe for a pixel model that doesn't record its enhancements."""

import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.options.jobs import RunOptions
from pyfijimorph.recipes.models import BUNDLED_MODELS, load_model
from pyfijimorph.study.overrides import resolve_recipe

MODEL_PATH = BUNDLED_MODELS["tws"]


def list_step_names(**arguments):
    options = RunOptions("images", "out", **arguments)
    return [step["step"] for step in resolve_recipe(options, options.recipe).steps]


def test_pixel_model_without_recorded_enhancements_needs_a_recipe(monkeypatch):
    monkeypatch.setattr(load_model("tws", MODEL_PATH), "enhancements", None)
    for arguments in ({"pixel_model": MODEL_PATH}, {"settings": {"tws.model": MODEL_PATH}}):
        with pytest.raises(InputError, match=r"--recipe tws if they were raw, or --recipe paper"):
            list_step_names(**arguments)
    assert list_step_names(pixel_model=MODEL_PATH, recipe="tws") == ["tws", "analyze_particles"]
    assert list_step_names(pixel_model=MODEL_PATH, recipe="paper") == list_step_names()


def test_pixel_model_with_recorded_enhancements_gets_default_recipe(monkeypatch):
    monkeypatch.setattr(load_model("tws", MODEL_PATH), "enhancements", [{"step": "clahe"}])
    assert list_step_names(pixel_model=MODEL_PATH)[:3] == ["clahe", "bilateral", "tws"]
