"""Cross-validation splits, as `(train, test)` row indices. All learners get the same splits."""

import warnings

import numpy as np

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.weka import Split
from pyfijimorph.core.arrays import Array


def make_k_fold_splits(classes: Array, fold_count: int, seed: int) -> list[Split]:
    """Return Weka's stratified splits and training order, so that metrics equal Explorer's.

    Args:
        classes: (n,) integer class codes. As in Explorer, rows with the code -1 (unknown) are
            assigned to folds but are not tested.
        fold_count: The number of folds. Folds with no row to test are omitted.
        seed: The seed of Weka's shuffle.
    """
    weka_splits = weka.make_stratified_splits(classes, fold_count, seed)
    splits = [(train, test[classes[test] >= 0]) for train, test in weka_splits]
    return [(train, test) for train, test in splits if len(test)]


def make_grouped_splits(classes: Array, groups: Array, fold_count: int, seed: int) -> list[Split]:
    """Return stratified splits in which no group is in both the training and the test set.

    Args:
        classes: (n,) integer class codes.
        groups: (n,) integer group codes.
        fold_count: The maximum number of folds. With no more groups than this, the result is
            leave-one-group-out.
        seed: The seed for the assignment of groups and for the training order.
    """
    rng = np.random.default_rng(seed)
    group_ids = np.unique(groups)
    if len(group_ids) <= fold_count:
        test_masks = [groups == group_id for group_id in group_ids]
    else:
        from sklearn.model_selection import StratifiedGroupKFold

        shuffled_groups = rng.permutation(len(group_ids))[np.searchsorted(group_ids, groups)]
        splitter = StratifiedGroupKFold(min(fold_count, np.bincount(classes).max()))
        with warnings.catch_warnings(action="ignore"):  # a rare class can't be in every fold
            tests = [test for _, test in splitter.split(classes, classes, shuffled_groups)]
        test_masks = [np.isin(np.arange(len(classes)), test) for test in tests if len(test)]
    return [(rng.permutation(np.flatnonzero(~mask)), np.flatnonzero(mask)) for mask in test_masks]


def concatenate_in_row_order(fold_values: list[Array], splits: list[Split]) -> Array:
    """Concatenate one array per test set of `splits`, sorted by the original row index."""
    return np.concatenate(fold_values)[np.concatenate([test for _, test in splits]).argsort()]
