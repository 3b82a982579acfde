"""Recipes: short TOML files that name steps and their parameters.

Only this package refers to a recipe or a step by name. This module imports nothing, so that
`--help` can use its constants without delay.
"""

DEFAULT_RECIPE = "paper"
DEFAULT_SLIDE_RECIPE = "nuclei"
RAW_PIXEL_MODEL_RECIPE = "tws"
DEFAULT_FINE_TUNING_RECIPE = "nuclei"
PIXEL_MODEL_SETTING = "tws.model"
NETWORK_SETTING = "network.model"
CELL_MODEL_SETTING = "cells.model"
