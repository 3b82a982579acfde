"""The `[learn]` table of a recipe: which classifiers to train and how to validate them."""

from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from pyfijimorph.core.errors import InputError, create_unknown_name_error, format_list

DEFAULT_CLASSIFIERS = [
    "MultilayerPerceptron",
    "LMT",
    "RandomForest",
    "RotationForest",
    "NaiveBayes",
    "SMO",
    "JRip",
    "PART",
]
_DEFAULT_HEADLINE = "RotationForest"  # the best classifier of the main paper


class ValidationConfig(BaseModel):
    """The settings of training and validation.

    Attributes:
        classifiers: Classifier specifications; by default, those of the main paper. If empty,
            a run only measures.
        headline: The pre-specified primary classifier. By default, RotationForest if it is in
            `classifiers`, or else the first.
        positive: The positive class. By default, it is inferred from the class names.
        folds: The number of cross-validation folds.
        repeats: The number of cross-validation repeats.
        seed: The seed of the first repeat.
        feature_groups: Named lists of glob patterns for feature names.
        votes: The positive votes needed under a second decision rule for groups.
        permutations: The number of permutations in the permutation test.
        explain: Whether to compute the influence of each feature.
        curves: The object measurements to fit Pearson distributions to.
        estimators: scikit-learn estimators, keyed by their names in `classifiers`. Not stored.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    classifiers: list[str] = DEFAULT_CLASSIFIERS
    headline: str = ""
    positive: str | None = None
    folds: int = Field(default=10, ge=2)
    repeats: int = Field(default=1, ge=1, le=1000)
    seed: int = Field(default=1, ge=0, lt=2**31)
    feature_groups: dict[str, list[str]] = Field(default={}, max_length=5)
    votes: PositiveInt | Literal["majority"] | None = None
    permutations: int = Field(default=0, ge=0, le=10_000)
    explain: bool = False
    curves: list[str] = []
    estimators: dict[str, Any] = Field(default={}, exclude=True)

    @property
    def headline_features(self) -> str:
        """The name of the primary feature set, which is the union of all `feature_groups`."""
        return "+".join(self.feature_groups) or "all"

    def resolve_feature_sets(self, features: list[str]) -> dict[str, list[int]]:
        """Map each combination of `feature_groups` to its indices in `features`.

        Returns:
            Sorted indices by feature set name, with `headline_features` first.

        Raises:
            InputError: The patterns of a group match no element of `features`.
        """
        group_indices = {}
        for group, patterns in (self.feature_groups or {"all": ["*"]}).items():
            group_indices[group] = {
                index
                for index, name in enumerate(features)
                if any(fnmatchcase(name, pattern) for pattern in patterns)
            }
            if not group_indices[group]:
                raise InputError(
                    f"No feature belongs to the set '{group}'; "
                    f"the features are {format_list(features)}."
                )
        return {
            "+".join(groups): sorted(set().union(*(group_indices[group] for group in groups)))
            for size in range(len(group_indices), 0, -1)
            for groups in combinations(group_indices, size)
        }

    @field_validator("classifiers", mode="before")
    @classmethod
    def _wrap_single_classifier(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _resolve_headline(self) -> Self:
        self.classifiers = [
            name for name in dict.fromkeys(self.classifiers) if name.lower() != "none"
        ]
        if not self.classifiers:
            return self
        if not self.headline:
            has_default = _DEFAULT_HEADLINE in self.classifiers
            self.headline = _DEFAULT_HEADLINE if has_default else self.classifiers[0]
        if self.headline not in self.classifiers:
            raise create_unknown_name_error(
                "classifier for learn.headline called", self.headline, self.classifiers
            )
        return self
