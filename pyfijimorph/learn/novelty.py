"""Novelty detection: whether a single new sample lies outside the training distribution."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.feature_table import get_vector_name
from pyfijimorph.measure.appearance import COLOUR_DESCRIPTORS, GRAIN_DESCRIPTORS

AppearanceFeatures = Mapping[str, float]  # one image's descriptors, from `measure.appearance`

_COLOUR_NAMES = list(COLOUR_DESCRIPTORS)
_GRAIN_NAMES = list(GRAIN_DESCRIPTORS)
_SCALE_NAMES = [*_GRAIN_NAMES[1:-1], "size"]
# Small or synthetic training sets underestimate the variation, so each descriptor has a floor.
_MIN_STD = {
    **dict.fromkeys(_COLOUR_NAMES, 0.008),
    **dict.fromkeys(_GRAIN_NAMES, 0.01),
    "size": 0.03,
    "contrast": 0.15,
}
_MAX_Z_SCORE = 3.2
_MAX_MAHALANOBIS_DISTANCE = 5.0
# The change in log object size at twice the magnification. It is below log(2) because segmenters
# are biased toward the sizes that they were trained on.
_LOG_SIZE_PER_DOUBLING = 0.45
_BLURRED_GRAIN = pd.Series([0.67, 0.66, 0.59, 0.42, np.nan], _GRAIN_NAMES)  # tissue, 3 px blur
_BLANK_LOG_RATIO = np.log(1 / 3)  # relative to the lowest contrast of a training image


class AppearanceDistribution(BaseModel):
    """A Gaussian model of the appearance descriptors of the training images.

    Attributes:
        names: The descriptors that more than half of the images have.
        mean: The mean of each descriptor.
        covariance: Their covariance matrix, with a variance floor added to the diagonal.
        min_contrast: The lowest log contrast of an image.
        count: The number of images.
        empty_fraction: The fraction of images without objects.
    """

    model_config = ConfigDict(populate_by_name=True)

    names: list[str]
    mean: list[float]
    covariance: list[list[float]]
    min_contrast: Annotated[float | None, Field(alias="least_contrast")]
    count: PositiveInt
    empty_fraction: Annotated[float, Field(alias="share_without_objects")]

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        # These raise ValueError for a wrong length or a matrix that is not positive definite.
        pd.Series(self.mean, self.names)
        np.linalg.cholesky(pd.DataFrame(self.covariance, self.names, self.names, float))
        return self

    @classmethod
    def from_appearances(cls, appearances: Sequence[AppearanceFeatures]) -> Self:
        """Fit the model to one element of `appearances` per image, imputing NaN by the median."""
        all_descriptors = pd.DataFrame(appearances, dtype=float)
        table = all_descriptors.loc[:, all_descriptors.notna().mean() > 0.5]
        table = table.fillna(table.median())
        variance_floor = np.diag([_MIN_STD[name] ** 2 for name in table])
        covariance = table.cov(ddof=min(len(table) - 1, 1)) + variance_floor
        return cls(
            names=list(table),
            mean=table.mean().tolist(),
            covariance=covariance.to_numpy().tolist(),
            min_contrast=table["contrast"].min() if "contrast" in table else None,
            count=len(table),
            empty_fraction=all_descriptors["size"].isna().mean(),
        )

    def describe_anomalies(self, appearance: AppearanceFeatures) -> list[str]:
        """Return one clause for each way in which `appearance` is an outlier; empty if none."""
        if appearance["contrast"] < (self.min_contrast or -np.inf) + _BLANK_LOG_RATIO:
            return ["it is blank, or nearly so"]
        anomalies = []
        if np.isnan(appearance["size"]) and self.empty_fraction < 0.05:
            anomalies.append("no objects were found in it")
        if self._compute_distance(appearance, _COLOUR_NAMES) > _MAX_MAHALANOBIS_DISTANCE:
            anomalies.append("its colours are unlike the training images'")
        grain = pd.Series(self.mean, self.names).reindex(_GRAIN_NAMES)
        # At half the magnification, the grain at each lag equals that at twice the lag before.
        if self._is_shifted(appearance, grain.shift(-1) - grain, -_LOG_SIZE_PER_DOUBLING):
            anomalies.append("its structures are smaller, as at a lower magnification")
        elif self._is_shifted(appearance, grain.shift(1) - grain, _LOG_SIZE_PER_DOUBLING):
            anomalies.append("it is blurred or enlarged, as at a higher magnification")
        elif self._is_shifted(appearance, (_BLURRED_GRAIN - grain).clip(lower=0), np.nan):
            anomalies.append("it is blurred")
        elif self._compute_distance(appearance, _GRAIN_NAMES) > _MAX_MAHALANOBIS_DISTANCE:
            anomalies.append("its sharpness or texture is unlike the training images'")
        return anomalies

    def _compute_offset_and_precision(
        self, appearance: AppearanceFeatures, names: list[str]
    ) -> tuple[pd.Series, Array]:
        """Return the offset from the mean and the inverse covariance, for the available `names`.

        The covariance is inflated to allow for its estimation error.
        """
        offset = (pd.Series(appearance) - pd.Series(self.mean, self.names)).reindex(names).dropna()
        covariance = pd.DataFrame(self.covariance, self.names, self.names)
        inflated = covariance.loc[offset.index, offset.index].to_numpy() * (1 + 8 / self.count)
        return offset, np.linalg.inv(inflated)

    def _compute_distance(self, appearance: AppearanceFeatures, names: list[str]) -> float:
        """Return the Mahalanobis distance of `appearance` over the descriptors `names`."""
        offset, precision = self._compute_offset_and_precision(appearance, names)
        return float(np.sqrt(offset @ precision @ offset))

    def _is_shifted(
        self, appearance: AppearanceFeatures, grain_shift: pd.Series, size_shift: float
    ) -> bool:
        """Return whether `appearance` is an outlier along the linear discriminant of a shift."""
        shift = pd.concat([grain_shift, pd.Series({"size": size_shift})])
        shift = shift.reindex(_SCALE_NAMES).dropna()
        offset, precision = self._compute_offset_and_precision(appearance, list(shift.index))
        direction = shift[offset.index].to_numpy()
        separation = np.sqrt(direction @ precision @ direction)
        if not separation:
            return False
        z_score = direction @ precision @ offset / separation
        return bool(z_score > np.clip(separation / 2, 2.2, _MAX_Z_SCORE))


class FeatureDistribution(BaseModel):
    """The distribution of the numeric training features, with outlier thresholds.

    Attributes:
        names: The features that are not constant.
        mean: The mean of each feature.
        std: The standard deviation of each feature.
        limits: The maximum RMS z-score of each vector, and under "" that of the scalar features.
    """

    model_config = ConfigDict(populate_by_name=True)

    names: list[str]
    mean: Annotated[list[float], Field(alias="centre")]
    std: Annotated[list[float], Field(alias="width")]
    limits: dict[str, float]

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        if not len(self.names) == len(self.mean) == len(self.std):
            raise ValueError(
                "names, centre and width must have equal lengths; "
                f"got {len(self.names)}, {len(self.mean)} and {len(self.std)}"
            )
        if unexpected := set(self.limits) - set(map(get_vector_name, self.names)):
            raise ValueError(
                f"the keys of limits must be vectors in names; got {sorted(unexpected)}"
            )
        return self

    @classmethod
    def from_features(cls, features: pd.DataFrame) -> Self:
        """Fit the model to the numeric columns of `features`, one row per training sample."""
        values = features.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
        values = values.loc[:, values.std() > 0]
        n = len(values)
        mean, std = values.mean(), values.std()
        # Leave-one-out z-scores are distributed like those of a new sample.
        leverage = ((values - mean) / std) ** 2 * n / max(n - 1, 1) ** 2
        z_scores = np.sqrt(leverage * max(n - 2, 1) * n / (n - 1) / (1 - leverage).clip(0.02))
        log_rms = np.log(_compute_rms_by_vector(z_scores).clip(lower=1e-3))
        robust_std = ((log_rms.quantile(0.75) - log_rms.quantile(0.25)) / 1.349).clip(lower=0.1)
        limits = np.exp(
            np.maximum(log_rms.median() + _MAX_Z_SCORE * robust_std, log_rms.quantile(0.95))
        )
        return cls(
            names=list(values),
            mean=mean.tolist(),
            std=std.tolist(),
            limits=limits.dropna().to_dict(),
        )

    def describe_anomalies(self, features: pd.DataFrame) -> list[list[str]]:
        """Return, for each row of `features`, one clause per limit that it exceeds."""
        z_scores = (features.reindex(columns=self.names) - self.mean) / self.std
        limits = pd.Series(self.limits, dtype=float)
        is_outlier = _compute_rms_by_vector(z_scores)[list(self.limits)] > limits
        scalar_scores = z_scores[[name for name in self.names if not get_vector_name(name)]]
        anomalies: list[list[str]] = [[] for _ in range(len(features))]
        for row, column in np.argwhere(is_outlier):
            if vector_name := is_outlier.columns[column]:
                message = f"its {vector_name} is unlike any that trained the classifier"
            else:
                feature = scalar_scores.iloc[row].abs().idxmax()
                direction = "high" if scalar_scores.iloc[row][feature] > 0 else "low"
                message = f"its features are unusual, with a very {direction} {feature}"
            anomalies[row].append(message)
        return anomalies


def _compute_rms_by_vector(z_scores: pd.DataFrame) -> pd.DataFrame:
    """Return each row's root mean square per vector, with the scalar features in column ""."""
    return np.sqrt((z_scores**2).T.groupby(list(map(get_vector_name, z_scores))).mean().T)


def is_untrusted(predictions: pd.DataFrame) -> pd.Series:
    """Return a boolean mask of the rows of `predictions` whose `trusted` is False.

    If `trusted` is absent or NaN, the row was not assessed and does not count as untrusted.
    """
    return predictions.reindex(columns=["trusted"])["trusted"].eq(False).fillna(False)
