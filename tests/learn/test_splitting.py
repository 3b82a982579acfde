"""Cross-validation splits."""

import numpy as np
import pytest

from pyfijimorph.learn.splitting import make_grouped_splits


@pytest.mark.parametrize("seed", range(8))
def test_make_grouped_splits_tests_each_row_once_and_splits_no_group(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3 + 4 * seed, size=80)
    classes = rng.integers(3, size=80)
    splits = make_grouped_splits(classes, groups, 10, seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(80))
    for train, test in splits:
        assert len(train) + len(test) == 80
        assert not set(groups[train]) & set(groups[test])
