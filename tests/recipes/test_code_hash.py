"""The hash of a user-defined step's code."""

import pytest

from pyfijimorph.recipes.code_hash import compute_code_hash

SCRIPT = """
import functools, numpy as np
LEVEL, WEIGHTS, NAMES = 100, np.ones(3), {"a", "b"}
class Rule:
    def test(self, x): return x > 1
@functools.cache
def add_offset(x): return x + 2
def create_step(gain):
    def step(field, *, size=5):
        return gain * add_offset(LEVEL), WEIGHTS, NAMES, RULE.test, (lambda: 7)
    return step
RULE, step, UNUSED = Rule(), create_step(4), 8
"""


def hash_edited_script(old, new):
    assert old in SCRIPT
    namespace = {"__name__": "a_script"}
    exec(SCRIPT.replace(old, new), namespace)
    return compute_code_hash(namespace["step"])


@pytest.mark.parametrize("old", ["100", "(3)", '"b"', "> 1", "+ 2", "=5", ": 7", "(4)"])
def test_code_hash_changes_with_anything_step_refers_to(old):
    new = old.replace('"b"', '"c"').translate(str.maketrans("1234567", "9999999"))
    assert hash_edited_script(old, new) != hash_edited_script(old, old)


@pytest.mark.parametrize(("old", "new"), [("8", "9"), ("import", "\n\nimport")])
def test_code_hash_ignores_unused_globals_and_line_numbers(old, new):
    assert hash_edited_script(old, new) == hash_edited_script(old, old)
