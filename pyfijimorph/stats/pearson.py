"""The Pearson system of distributions, fitted by the first four moments."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import integrate, interpolate, special, stats

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, require_value

DEFAULT_TOLERANCE = 0.01
_MIN_SAMPLE_SIZE = 8
_MIN_EXPECTED_COUNT = 5  # per pooled bin of the chi-square test


class ChiSquareResult(NamedTuple):
    """The result of a chi-square goodness-of-fit test."""

    statistic: float
    degrees_of_freedom: int
    p_value: float  # NaN if pooling leaves no degree of freedom


@dataclass(frozen=True)
class PearsonCurve:
    """The distribution of `location + scale * z`, where z has a standard Pearson distribution.

    Attributes:
        type: "I" to "VII", or "normal".
        mean: The first moment.
        variance: The second central moment.
        skewness: The third standardized moment.
        kurtosis: The fourth standardized moment, β2, which is 3 for the normal distribution.
        parameters: The shape parameters of z, then `location` and `scale`. A negative scale
            mirrors z, for a left skew.
    """

    type: str
    mean: float
    variance: float
    skewness: float
    kurtosis: float
    parameters: dict[str, float]
    _distribution: Any

    @classmethod
    def from_moments(
        cls,
        mean: float,
        variance: float,
        skewness: float,
        kurtosis: float,
        *,
        tolerance: float = DEFAULT_TOLERANCE,
    ) -> Self:
        """Return the distribution that has the given moments.

        A boundary type is chosen if `skewness` or `kurtosis` is within `tolerance` of its value.

        Raises:
            InputError: No distribution has these moments.
        """
        require_value(0 < variance < math.inf, "The variance", "finite and above 0", variance)
        require_value(
            kurtosis > skewness**2 + 1 + 1e-9,
            "The kurtosis",
            "above the squared skewness plus 1",
            kurtosis,
        )
        curve_type, family, shapes = _select_family(abs(skewness), kurtosis, max(tolerance, 1e-9))
        distribution = family(**shapes)
        is_mirrored = skewness < 0 and curve_type not in ("normal", "II", "VII")
        scale = math.sqrt(variance) / distribution.std() * (-1 if is_mirrored else 1)
        location = mean - scale * distribution.mean()
        parameters = shapes | {"location": float(location), "scale": float(scale)}
        return cls(curve_type, mean, variance, skewness, kurtosis, parameters, distribution)

    @property
    def beta1(self) -> float:
        """Pearson's β1, the squared skewness."""
        return self.skewness**2

    @property
    def beta2(self) -> float:
        """Pearson's β2, the kurtosis."""
        return self.kurtosis

    @property
    def kappa(self) -> float:
        """Pearson's criterion: below 0 for type I, 0 to 1 for IV, above 1 for VI, inf for III."""
        beta1, beta2 = self.beta1, self.beta2
        denominator = 4 * (4 * beta2 - 3 * beta1) * (2 * beta2 - 3 * beta1 - 6)
        if denominator:
            return beta1 * (beta2 + 3) ** 2 / denominator
        return math.inf if beta1 else 0.0

    def pdf(self, x: ArrayLike) -> Array:
        """Return the probability density at `x`, as float64 with the shape of `x`."""
        return self._distribution.pdf(self._standardize_values(x)) / abs(self.parameters["scale"])

    def cdf(self, x: ArrayLike) -> Array:
        """Return the cumulative probability at `x`, as float64 with the shape of `x`."""
        probability = self._distribution.cdf(self._standardize_values(x))
        return probability if self.parameters["scale"] > 0 else 1 - probability

    def run_chi_square_test(self, values: ArrayLike) -> ChiSquareResult:
        """Test the goodness of fit to the (n,) `values`, omitting NaN.

        Bins are pooled until each has an expected count of 5. The end bins are unbounded.

        Raises:
            InputError: `values` is not one-dimensional or contains infinity.
        """
        sample = _validate_sample(values)
        counts, edges = np.histogram(sample, compute_bin_edges(sample))
        cumulative_counts = np.r_[0, self.cdf(edges[1:-1]), 1] * len(sample)
        pool_starts = [0]
        for index, cumulative_count in enumerate(cumulative_counts[1:], 1):
            pooled_count = cumulative_count - cumulative_counts[pool_starts[-1]]
            if min(pooled_count, len(sample) - cumulative_count) >= _MIN_EXPECTED_COUNT:
                pool_starts.append(index)
        observed = np.add.reduceat(counts, pool_starts)
        expected = np.add.reduceat(np.diff(cumulative_counts), pool_starts)
        result = stats.chisquare(observed, expected, ddof=len(self.parameters), sum_check=False)
        degrees_of_freedom = max(len(pool_starts) - 1 - len(self.parameters), 0)
        p_value = float(result.pvalue) if degrees_of_freedom else math.nan
        return ChiSquareResult(float(result.statistic), degrees_of_freedom, p_value)

    def _standardize_values(self, x: ArrayLike) -> Array:
        return (np.asarray(x, float) - self.parameters["location"]) / self.parameters["scale"]


def fit_pearson(values: ArrayLike, *, tolerance: float = DEFAULT_TOLERANCE) -> PearsonCurve:
    """Fit a Pearson distribution to `values` by the method of moments.

    Args:
        values: An (n,) array of at least 8 finite numbers. NaN is omitted.
        tolerance: The maximum distance of the skewness or kurtosis from that of a boundary type,
            such as the normal distribution, at which that type is chosen.

    Returns:
        The fitted distribution, with the attributes `type`, `kappa` and `parameters`, and the
        methods `pdf(x)` and `cdf(x)`.

    Raises:
        InputError: `values` is not one-dimensional, contains infinity, or has fewer than 8
            numbers or fewer than 3 distinct numbers.

    Examples:
        >>> fit_pearson(range(100)).type
        'II'
    """
    sample = _validate_sample(values)
    require_value(
        len(sample) >= _MIN_SAMPLE_SIZE,
        "The sample size for a Pearson curve",
        f"{_MIN_SAMPLE_SIZE} values or more",
        len(sample),
    )
    low, high = sample.min(), sample.max()
    if not ((sample > low) & (sample < high)).any():
        problem = (
            "The values are all the same" if low == high else "There are only two distinct values"
        )
        raise InputError(f"{problem}; a Pearson curve needs at least three distinct values.")
    offsets = (sample - sample.mean()) / (high - low)  # scaled so that the powers can't overflow
    squares = offsets * offsets
    m2, m3, m4 = (float(power.mean()) for power in (squares, squares * offsets, squares * squares))
    variance = float(m2 * (high - low) ** 2)
    return PearsonCurve.from_moments(
        float(sample.mean()), variance, m3 / m2**1.5, m4 / m2**2, tolerance=tolerance
    )


def compute_bin_edges(sample: Array) -> Array:
    """Return equally spaced histogram edges for the (n,) `sample`, by the Rice rule.

    For integer data, such as areas in pixels, the edges lie halfway between integers.
    """
    edges = np.histogram_bin_edges(sample, "rice")
    if (sample == np.rint(sample)).all():
        width = math.ceil(edges[1] - edges[0])
        return np.arange(sample.min() - 0.5, sample.max() + width, width)
    return edges


def _validate_sample(values: ArrayLike) -> Array:
    """Return `values` as a finite (n,) float64 array, without its NaN."""
    sample = np.asarray(values, float)
    require_value(sample.ndim == 1, "values", "one-dimensional", f"shape {sample.shape}")
    require_value(not np.isinf(sample).any(), "values", "finite", "infinity")
    return sample[~np.isnan(sample)]


def _select_family(
    skewness: float, beta2: float, tolerance: float
) -> tuple[str, Any, dict[str, float]]:
    """Return `(type, distribution factory, shape parameters)` for a `skewness` of 0 or more."""
    if skewness < tolerance:
        if abs(beta2 - 3) < tolerance:
            return "normal", stats.norm, {}
        if beta2 > 3:
            return "VII", stats.t, {"df": 4 + 6 / (beta2 - 3)}
        return "II", lambda a: stats.beta(a, a), {"a": 1.5 * (beta2 - 1) / (3 - beta2)}
    beta1 = skewness * skewness
    excess_over_gamma = beta2 - 3 - 1.5 * beta1
    if abs(excess_over_gamma) < tolerance:
        return "III", stats.gamma, {"a": 4 / beta1}
    shape = 3 + (8 + 4 * math.sqrt(4 + beta1)) / beta1  # of the inverse gamma with this skewness
    if shape > 4 and abs(beta2 - 3 - (30 * shape - 66) / ((shape - 3) * (shape - 4))) < tolerance:
        return "V", stats.invgamma, {"a": shape}
    r = -3 * (beta2 - beta1 - 1) / excess_over_gamma
    discriminant = beta1 * (r + 2) ** 2 + 16 * (r + 1)
    if discriminant < 0:
        nu = -r * (r + 2) * skewness / math.sqrt(-discriminant)
        return "IV", _PearsonIV, {"m": 1 - r / 2, "nu": nu}
    smaller_root, larger_root = sorted(
        r / 2 * (1 + sign * (r + 2) * skewness / math.sqrt(discriminant)) for sign in (-1, 1)
    )
    if excess_over_gamma < 0:
        return "I", stats.beta, {"a": smaller_root, "b": larger_root}
    return "VI", stats.betaprime, {"a": larger_root, "b": 1 - r}


class _PearsonIV:
    """The type IV distribution, the only type that SciPy lacks, with SciPy's method names.

    Its density is proportional to (1 + z²)^−m · exp(−nu · arctan z).
    """

    def __init__(self, m: float, nu: float) -> None:
        self.m = m
        self.nu = nu
        self._r = 2 * m - 2
        log_gamma_ratio = special.loggamma(m + 0.5j * nu).real - special.gammaln(m)
        self._log_normalization = 2 * log_gamma_ratio - special.betaln(m - 0.5, 0.5)

    def mean(self) -> float:
        return -self.nu / self._r

    def std(self) -> float:
        return math.sqrt((1 + self.mean() ** 2) / (self._r - 1))

    def pdf(self, z: Array) -> Array:
        return np.exp(self._log_normalization - self.m * np.log1p(z * z) - self.nu * np.arctan(z))

    def cdf(self, z: Array) -> Array:
        spline = self._cdf_spline
        return spline(np.arctan(z).clip(spline.x[0], spline.x[-1])).clip(0, 1)

    @cached_property
    def _cdf_spline(self) -> Any:
        """The CDF as a function of arctan z, in which the density is bounded and unimodal."""
        peak = math.atan(self.mean())
        half_width = 40 * math.cos(peak) / math.sqrt(self._r)
        angles = np.linspace(
            max(peak - half_width, -math.pi / 2), min(peak + half_width, math.pi / 2), 8001
        )
        density = self.pdf(np.tan(angles)) / np.cos(angles) ** 2
        integral = integrate.cumulative_simpson(density, x=angles, initial=0)
        return interpolate.CubicHermiteSpline(angles, integral, density)
