"""The built-in steps, each a thin adapter from a `Field` to a function on arrays.

Their docstrings are the manual's reference, so `Args` lists the parameters that a recipe can set
and omits `field`. Modules that are slow to import are imported inside the steps, so that validating
a recipe stays fast.
"""

from pyfijimorph.recipes.steps import (
    cells,
    classification,
    embedding,
    enhancement,
    fiji,
    imagej,
    intensity,
    macros,
    measurement,
    network,
    segmentation,
    stains,
)

__all__ = [
    "cells",
    "classification",
    "embedding",
    "enhancement",
    "fiji",
    "imagej",
    "intensity",
    "macros",
    "measurement",
    "network",
    "segmentation",
    "stains",
]
