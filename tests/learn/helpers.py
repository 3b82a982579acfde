"""Synthetic feature tables, and Weka's command line as a reference."""

import os
import subprocess

import numpy as np
import pandas as pd
from weka.core.jvm import add_bundled_jars

from pyfijimorph.bridge import jars
from pyfijimorph.bridge.weka import SHORT_NAMES


def make_feature_table(row_count=40, classes=("malignant", "benign"), seed=0):
    """Return features a to d (3% missing) whose means differ by 0.7 SD between classes."""
    rng = np.random.default_rng(seed)
    class_codes = np.arange(row_count) % len(classes)
    values = rng.normal(size=(row_count, 4)) + class_codes[:, None] * 0.7
    table = pd.DataFrame(values, columns=list("abcd"))
    table = table.mask(rng.random(table.shape) < 0.03)
    return table.assign(**{"class": np.array(classes)[class_codes]})


def run_weka_cli(classifier, weka_home, *arguments):
    """Run `classifier` through Weka's own command line and return its stdout."""
    class_path = [str(jars.ROTATION_FOREST.fetch_path())]
    add_bundled_jars(class_path)
    command = ["java", "-cp", os.pathsep.join(class_path), SHORT_NAMES[classifier], *arguments]
    environment = {**os.environ, "WEKA_HOME": str(weka_home)}
    return subprocess.run(command, capture_output=True, text=True, env=environment).stdout
