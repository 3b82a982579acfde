"""Whether the groups of a test cohort that have the names of training groups are those subjects."""

from collections.abc import Callable

import pandas as pd

from pyfijimorph.core.errors import InputError, format_list, require_value
from pyfijimorph.core.normalization import find_serial_ids, strip_id_prefix
from pyfijimorph.core.notices import add_notice
from pyfijimorph.study.design import qualify_groups


def find_training_subjects(
    labels: pd.DataFrame,
    is_training_group: Callable[[str], bool],
    is_training_sample: pd.Series,
    shared_ids: str | None,
) -> set[str]:
    """Return the groups of a test cohort that must not be scored because of their names.

    Args:
        labels: The cohort's `class` and `group`, where known.
        is_training_group: Returns whether a group of this name trained the classifier.
        is_training_sample: Marks the rows of `labels` that are copies of training samples, which
            show that both cohorts use the same names.
        shared_ids: "same", "different", or None to infer it where the names have one reading.

    Raises:
        InputError: The cohort has classes, and may have been numbered independently.
    """
    _check_shared_ids(shared_ids)
    if shared_ids == "different" or not {"class", "group"} <= set(labels):
        return set()
    groups = labels["group"].dropna()
    # A training run with `--design unpaired` stored its groups as CLASS/NAME.
    is_shared = groups.map(is_training_group)
    is_shared |= qualify_groups(labels)[groups.index].map(is_training_group)
    shared = set(groups[is_shared])
    serial = shared & find_serial_ids(groups.unique())
    # One recurring name among new ones is a subject who returned, and not a second numbering.
    is_renumbered = len(serial) >= min(2, max(groups.nunique(), 1))
    if (
        shared_ids is None
        and is_renumbered
        and not labels["group"][is_training_sample].isin(shared).any()
    ):
        raise InputError(
            f"The groups {format_list(sorted(serial))} have the names of groups that trained the "
            "classifier. They could be the same patients, who are then not scored (--shared-ids "
            "same), or different ones (--shared-ids different); specify which."
        )
    return shared


def separate_test_groups(
    test: pd.DataFrame, training: pd.DataFrame, shared_ids: str | None
) -> pd.DataFrame:
    """Return the rows of the table `test` whose groups are not subjects of `training`.

    Raises:
        InputError: The tables share a group name, and `shared_ids` is None or leaves no row.
    """
    _check_shared_ids(shared_ids)
    if shared_ids == "different" or "group" not in training or "group" not in test:
        return test
    training_ids = set(training["group"].dropna().map(strip_id_prefix))
    is_shared = test["group"].map(strip_id_prefix, na_action="ignore").isin(training_ids)
    if not is_shared.any():
        return test
    names = format_list(sorted(set(test["group"][is_shared])))
    if shared_ids is None:
        raise InputError(
            f"Both tables have the groups {names}; pass --shared-ids same to exclude them from "
            "the test, or --shared-ids different if they are different patients."
        )
    if is_shared.all():
        raise InputError("Every group of the test table is also in the training table.")
    add_notice(f"These groups are in both tables, and are not tested: {names}.")
    return test[~is_shared]


def _check_shared_ids(shared_ids: str | None) -> None:
    is_valid = shared_ids in (None, "same", "different")
    require_value(is_valid, "--shared-ids", "same or different", shared_ids)
