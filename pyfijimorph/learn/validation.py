"""Cross-validation of classifiers on a feature table, and testing on an external cohort."""

import logging
from collections.abc import Collection, Mapping
from itertools import product

import numpy as np
import pandas as pd

from pyfijimorph.bridge import weka
from pyfijimorph.bridge.formats.arff import to_dataset
from pyfijimorph.core.class_names import get_positive_class
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.feature_table import (
    METADATA_COLUMNS,
    get_feature_columns,
    get_scalar_features,
    select_features_and_class,
)
from pyfijimorph.core.notices import add_notice
from pyfijimorph.core.progress import open_progress_bar, track_progress
from pyfijimorph.learn.base import Attachments, SampleSet, WekaLearner, run_cross_validation
from pyfijimorph.learn.cohorts import prepare_test_cohort
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.inspection import compute_feature_influence, run_permutation_test
from pyfijimorph.learn.predictions import (
    EXPERIMENT_COLUMNS,
    build_prediction_table,
    score_predictions,
)
from pyfijimorph.learn.specifications import resolve_learner
from pyfijimorph.learn.splitting import make_grouped_splits, make_k_fold_splits

logger = logging.getLogger(__name__)

_RUN_COLUMNS = (*EXPERIMENT_COLUMNS, "repeat")
# ReliefF compares each sampled row with every row, so sampling all rows takes quadratic time.
_MAX_RELIEF_SAMPLES = 1000
_Schemes = dict[tuple[str, int], list[weka.Split]]  # splits by (validation, repeat)


class InsufficientSamplesError(InputError):
    """The table is valid, but has too few samples or classes for cross-validation."""


def to_sample_set(
    table: pd.DataFrame, attached: Mapping[str, Attachments] | None = None, seed: int = 1
) -> SampleSet:
    """Convert `table`, in the layout of features.csv, to the input of a learner.

    `attached` maps each `image` to its attachments. A single group is treated as no groups.
    """
    names = table["image"].to_numpy()
    has_groups = "group" in table and table["group"].nunique() > 1
    return SampleSet(
        dataset=to_dataset(select_features_and_class(table)),
        names=names,
        groups=pd.factorize(table["group"], sort=True)[0] if has_groups else None,
        attachments=[attached[name] for name in names] if attached else None,
        seed=seed,
    )


def exclude_id_columns(table: pd.DataFrame, indices: list[int], ids: Collection[str]) -> list[int]:
    """Return the `indices` into the features of `table` whose names are not in `ids`."""
    names = get_feature_columns(table)
    return [index for index in indices if names[index] not in ids]


def validate_classifiers(
    table: pd.DataFrame,
    config: ValidationConfig,
    *,
    test: pd.DataFrame | None = None,
    attached: Mapping[str, Attachments] | None = None,
    ids: Collection[str] = (),
) -> dict[str, pd.DataFrame]:
    """Validate every classifier of `config` on every feature set, under every scheme.

    The schemes are k-fold, grouped (if `table` has groups) and test (if `test` is given).

    Args:
        table: A table in the layout of features.csv, with a categorical `class`.
        config: The classifiers and the validation settings.
        test: An external cohort, which is predicted and never trained on.
        attached: The attachments of each sample, by `image`.
        ids: Attributes that only identify a row or its patient. Weka Explorer trains on them,
            so the k-fold scheme does too; no other scheme does.

    Returns:
        `predictions`, `metrics` and `confusion`; where applicable, `groups`, `ranking`,
        `influence`, `permutations` and the detail tables of the headline learner.

    Raises:
        InsufficientSamplesError: `table` has too few samples or classes.
        InputError: `config` has no classifier, or `test` is incompatible with `table`.
    """
    check_sample_counts(table, config)
    table = table.reset_index(drop=True)
    unlabelled_names = table["image"][table["class"].isna()]
    if len(unlabelled_names):
        add_notice(f"These have no class, and are not validated: {format_list(unlabelled_names)}.")
    labelled_rows = np.flatnonzero(table["class"].notna())
    schemes = _make_schemes(table, config)
    if test is not None:
        cohort = prepare_test_cohort(test, table.iloc[labelled_rows], ids)
        schemes["test", 1] = [(labelled_rows, len(table) + np.arange(len(cohort)))]
        table = pd.concat([table, cohort], ignore_index=True)

    samples = to_sample_set(table, attached, config.seed)
    feature_sets = config.resolve_feature_sets(get_feature_columns(table))
    classes = list(table["class"].cat.categories)
    positive = get_positive_class(table["class"], config.positive)
    positive_index = classes.index(positive)
    has_class = table["class"].notna().to_numpy()
    # The report details the headline's first repeat under the strictest scheme, which is last.
    detailed_run = (config.headline, config.headline_features, next(reversed(schemes))[0], 1)
    tables: dict[str, pd.DataFrame] = {}
    predictions = []
    runs = list(product(feature_sets, config.classifiers, schemes))
    for feature_set, classifier, (validation, repeat) in track_progress(runs, "Validating"):
        run = (classifier, feature_set, validation, repeat)
        logger.debug("Validating %s on the features %s: %s, repeat %d", *run)
        learner = resolve_learner(config, classifier)
        excluded_ids = () if validation == "k-fold" else ids
        columns = exclude_id_columns(table, feature_sets[feature_set], excluded_ids)
        # Explorer also passes unlabelled rows to its classifiers, and some of them use those rows.
        is_trainable = has_class | isinstance(learner, WekaLearner)
        splits = [
            (train[is_trainable[train]], held_out)
            for train, held_out in schemes[validation, repeat]
        ]
        run_samples = samples.select_features(columns)._replace(seed=config.seed + repeat - 1)
        result = run_cross_validation(learner, run_samples, splits)
        rows = table.filter(METADATA_COLUMNS).iloc[result.row_indices]
        rows = rows.assign(**dict(zip(_RUN_COLUMNS, run, strict=True)), fold=result.fold_numbers)
        predictions.append(build_prediction_table(rows, result.probabilities, classes))
        if run == detailed_run:
            tables |= learner.build_detail_tables(result.states, result.test_sets)
            if config.explain:
                tables["influence"] = compute_feature_influence(learner, result, positive_index)

    labelled_table = table.iloc[labelled_rows]
    if config.permutations:
        columns = exclude_id_columns(table, feature_sets[config.headline_features], ids)
        run_samples = to_sample_set(labelled_table, attached, config.seed).select_features(columns)
        tables["permutations"] = run_permutation_test(run_samples, positive_index, config)
    tables["predictions"] = pd.concat(predictions, ignore_index=True)
    tables |= score_predictions(tables["predictions"], classes, positive, config)
    if scalar_features := get_scalar_features(table):
        tables["ranking"] = _rank_features(labelled_table[[*scalar_features, "class"]])
    return tables


def check_sample_counts(labels: pd.DataFrame, config: ValidationConfig) -> None:
    """Check that `labels` suffice for validation. Only `class` is read, not the features.

    Raises:
        InputError: `config` has no classifier.
        InsufficientSamplesError: There are fewer than two classes, fewer labelled samples than
            folds, or only one sample of each class.
    """
    if not config.classifiers:
        raise InputError("Validation needs a classifier; name one with --classifier.")
    classes = labels["class"].dropna()
    if classes.nunique() < 2:
        raise InsufficientSamplesError(
            f"Validation needs two classes or more; found {format_list(classes.unique())}."
        )
    if len(classes) < config.folds:
        raise InsufficientSamplesError(
            f"{config.folds}-fold validation needs at least {config.folds} samples with a class, "
            f"and there are {len(classes)}; add some, or lower --folds."
        )
    if classes.is_unique:
        raise InsufficientSamplesError(
            "Validation needs classes with several samples; each has one."
        )


def _make_schemes(table: pd.DataFrame, config: ValidationConfig) -> _Schemes:
    """Make the k-fold and grouped splits. Repeat r has the seed `config.seed + r - 1`."""
    class_codes = table["class"].cat.codes.to_numpy(int)
    seeds = {repeat: config.seed + repeat - 1 for repeat in range(1, config.repeats + 1)}
    schemes = {
        ("k-fold", repeat): make_k_fold_splits(class_codes, config.folds, seed)
        for repeat, seed in seeds.items()
    }
    labelled_rows = np.flatnonzero(class_codes >= 0)
    if "group" not in table or table["group"].iloc[labelled_rows].isna().all():
        return schemes
    group_codes = pd.factorize(table["group"].iloc[labelled_rows], sort=True)[0]
    if not group_codes.any():
        add_notice("All samples are of one group, so no grouped validation was possible.")
        return schemes
    for repeat, seed in seeds.items():
        splits = make_grouped_splits(class_codes[labelled_rows], group_codes, config.folds, seed)
        schemes["grouped", repeat] = [
            (labelled_rows[train], labelled_rows[test]) for train, test in splits
        ]
    return schemes


def _rank_features(table: pd.DataFrame) -> pd.DataFrame:
    """Rank the features by ReliefF weight. This is descriptive; no classifier selects by it."""
    if len(table) > _MAX_RELIEF_SAMPLES:
        add_notice(
            f"The ReliefF ranking uses the neighbours of {_MAX_RELIEF_SAMPLES:,} sampled rows; for "
            f"the same weights in Explorer, set its sampleSize to {_MAX_RELIEF_SAMPLES}."
        )
    with open_progress_bar("Ranking the features"):
        dataset = to_dataset(select_features_and_class(table))
        weights = weka.compute_relief_weights(dataset, _MAX_RELIEF_SAMPLES)
    ranking = pd.DataFrame({"feature": get_feature_columns(table), "weight": weights})
    ranking = ranking.sort_values("weight", ascending=False, kind="stable", ignore_index=True)
    ranking.insert(0, "rank", ranking.index + 1)
    return ranking
