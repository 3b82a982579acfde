"""Pearson distributions and their tables."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.stats.pearson import PearsonCurve

DISTRIBUTIONS = {
    "normal": (stats.norm(), {}),
    "I": (stats.beta(2, 5), {"a": 2, "b": 5}),
    "II": (stats.beta(3, 3), {"a": 3}),
    "III": (stats.gamma(4), {"a": 4}),
    "V": (stats.invgamma(12), {"a": 12}),
    "VI": (stats.betaprime(5, 14), {"a": 5, "b": 14}),
    "VII": (stats.t(10), {"df": 10}),
}


def integrate_moments(density, low=-np.inf, high=np.inf):
    """Return the integral, mean, variance, skewness and kurtosis of `density`."""

    def integrate_expectation(function):
        return integrate.quad(lambda x: function(x) * density(x), low, high, limit=300)[0]

    total = integrate_expectation(lambda x: 1)
    mean = integrate_expectation(lambda x: x) / total
    m2, m3, m4 = (integrate_expectation(lambda x, k=k: (x - mean) ** k) / total for k in (2, 3, 4))
    return total, mean, m2, m3 / m2**1.5, m4 / m2**2


@pytest.mark.parametrize("curve_type", DISTRIBUTIONS)
@pytest.mark.parametrize("sign", [1, -1])
def test_from_moments_recovers_type_and_parameters(curve_type, sign):
    distribution, shapes = DISTRIBUTIONS[curve_type]
    mean, variance, skewness, excess = map(float, distribution.stats("mvsk"))
    sign = sign if skewness else 1
    curve = PearsonCurve.from_moments(
        7 + 3 * sign * mean, 9 * variance, sign * skewness, excess + 3
    )
    assert curve.type == curve_type
    assert curve.parameters == pytest.approx({**shapes, "location": 7, "scale": 3 * sign})
    z = distribution.ppf([0.05, 0.5, 0.9])
    assert curve.pdf(7 + 3 * sign * z) == pytest.approx(distribution.pdf(z) / 3)
    assert curve.cdf(7 + 3 * sign * z) == pytest.approx(
        distribution.cdf(z) if sign > 0 else distribution.sf(z)
    )


def test_from_moments_recovers_type_iv_parameters():
    moments = integrate_moments(lambda z: (1 + z * z) ** -6 * np.exp(4 * np.arctan(z)))
    curve = PearsonCurve.from_moments(*moments[1:])
    assert curve.type == "IV"
    assert 0 < curve.kappa < 1
    assert curve.parameters == pytest.approx(
        {"m": 6, "nu": -4, "location": 0, "scale": 1}, abs=1e-5
    )


@pytest.mark.parametrize("seed", range(25))
def test_pearson_curve_has_requested_moments_and_type_of_kappa(seed):
    rng = np.random.default_rng(seed)
    skewness = rng.uniform(0.1, 1.2) * rng.choice([-1, 1])
    moments = (
        1,
        0.5,
        2,
        skewness,
        3 + 1.5 * skewness**2 + rng.choice([-0.25, 0.2 * skewness**2, 1.5]),
    )
    curve = PearsonCurve.from_moments(*moments[1:], tolerance=0)
    assert curve.type == ("I" if curve.kappa < 0 else "IV" if curve.kappa < 1 else "VI")
    assert integrate_moments(curve.pdf) == pytest.approx(moments, rel=1e-3)
    assert curve.cdf(1.1) - curve.cdf(-0.2) == pytest.approx(
        integrate.quad(curve.pdf, -0.2, 1.1)[0]
    )


def test_chi_square_test_accepts_true_family_and_rejects_bimodal_sample():
    rng = np.random.default_rng(0)
    samples = [rng.beta(4, 6, 600) for _ in range(60)]
    results = [pfm.fit_pearson(sample).run_chi_square_test(sample) for sample in samples]
    ratios = [result.statistic / result.degrees_of_freedom for result in results]
    assert np.mean(ratios) == pytest.approx(1, abs=0.2)
    bimodal = rng.normal(size=600) + 6 * rng.integers(2, size=600)
    assert pfm.fit_pearson(bimodal).run_chi_square_test(bimodal).p_value < 1e-3


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([3] * 20, "all the same"),
        ([0, 1] * 20, "only two"),
        ([1, 2, 4], "8 values"),
        ([np.inf] * 9, "finite"),
    ],
)
def test_fit_pearson_rejects_invalid_sample(values, message):
    with pytest.raises(InputError, match=message):
        pfm.fit_pearson(values)


def test_pearson_job_accepts_table_with_or_without_classes(tmp_path):
    rng = np.random.default_rng(1)
    classes = np.repeat(["benign", "malignant"], 300)
    table = pd.DataFrame(
        {
            "size": rng.gamma(np.where(classes == "benign", 5, 9)),
            "noise": rng.normal(size=600),
            "flat": 1,
        }
    )
    result = pfm.pearson(table.assign(Diagnosis=classes), tmp_path)
    assert result.pearson.groupby("feature")["means_differ"].all().to_dict() == {
        "noise": False,
        "size": True,
    }
    assert result.descriptives["mean"][0] == pytest.approx(table["size"][:300].mean())
    assert "all the same" in result.notices[0]
    table[["size"]].to_csv(tmp_path.parent / "one.csv", index=False)
    assert list(pfm.pearson(tmp_path.parent / "one.csv", tmp_path).pearson["n"]) == [600]


def test_pearson_job_compares_means_of_patients(tmp_path):
    rng = np.random.default_rng(2)
    patient = np.arange(1200) // 100
    size = rng.normal(size=12)[patient] + rng.normal(size=1200)  # the class has no effect
    table = pd.DataFrame({"size": size, "class": patient % 2})
    naive = pfm.pearson(table, tmp_path).descriptives.iloc[0]
    assert naive["compared"] == "rows"
    assert naive["p_equal_means"] < 0.01
    means = table["size"].groupby(patient).mean()
    expected = stats.ttest_ind(means[::2], means[1::2], equal_var=False).pvalue
    for column in ("image", "group"):
        row = pfm.pearson(table.assign(**{column: patient}), tmp_path).descriptives.iloc[0]
        assert row["compared"] == f"{column}s"
        assert row["p_equal_means"] == pytest.approx(expected)
        assert expected > 0.05
