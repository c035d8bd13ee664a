"""Marginals, targets for the final field, and conditioning."""

import numpy as np
import pytest
from scipy import stats

from hpcuq import fields
from hpcuq.errors import InputError
from hpcuq.fields import Beta, Empirical, Gamma, Grid, Lognormal, Normal, RandomField, Uniform
from hpcuq.fields.choose import sites_of

MEASURED = stats.triang(0.3).ppf((np.arange(5000) + 0.5) / 5000)


@pytest.mark.parametrize(
    ("marginal", "exact"),
    [
        (Normal(3, 2), stats.norm(3, 2)),
        (
            Lognormal(np.exp(1.125), np.exp(1.125) * np.expm1(0.25) ** 0.5),
            stats.lognorm(0.5, scale=np.e),
        ),
        (Uniform(1, 3), stats.uniform(1, 2)),
        (Uniform(1, 3, "gamma-ratio"), stats.uniform(1, 2)),
        (Gamma(0.7, 2), stats.gamma(0.7, scale=2)),
        (Gamma(1.5, 2, "sum-of-squares"), stats.gamma(1.5, scale=2)),
        (Beta(2, 0.7, 1, 2), stats.beta(2, 0.7, 1)),
        (Beta(4, 1, construction="gamma-ratio"), stats.beta(4, 1)),
        (Beta(0.5, 0.5, construction="gamma-ratio"), stats.beta(0.5, 0.5)),
        (fields.Translation(stats.weibull_min(2, scale=5)), stats.weibull_min(2, scale=5)),
        (Empirical(MEASURED), stats.triang(0.3)),
    ],
)
def test_marginals_and_their_correlations(marginal, exact):
    a, b = np.random.default_rng(1).normal(size=(2, marginal.gaussians, 200_000))
    here = marginal(*a)
    assert stats.kstest(here, exact.cdf).pvalue > 0.001
    for rho in (-0.6, 0.8, 1):
        there = marginal(*(rho * a + np.sqrt(1 - rho**2) * b))
        assert np.corrcoef(here, there)[0, 1] == pytest.approx(
            marginal.correlation(np.array(rho)), abs=0.008
        )
    g = np.linspace(-3, 3, 50)
    np.testing.assert_allclose(marginal.translate(g), exact.ppf(stats.norm.cdf(g)), rtol=1e-3)
    np.testing.assert_allclose(marginal.invert(marginal.translate(g)), g, atol=1e-6)


def test_the_lengths_that_the_uniform_fields_really_have():
    for construction, length in (("gamma-ratio", 5.06), ("translation", 8.18)):
        factor = fields.effective_length(
            fields.SquaredExponential(8.35), Uniform(construction=construction)
        )
        assert 8.35 * factor == pytest.approx(length, abs=0.01)


def lag_correlation(field, lag):
    values = np.array([field.draw(seed) for seed in range(300)], dtype=float)
    return np.corrcoef(values[:, lag:].ravel(), values[:, :-lag].ravel())[0, 1]


def test_a_reachable_target_is_reached():
    grid, target, skewed = Grid([101, 60], [20, 12]), fields.Exponential(1), Lognormal(1, 1)
    match = fields.match_spectrum(target, skewed, grid)
    assert match.residual < 1e-3
    assert lag_correlation(match.field, 5) == pytest.approx(np.exp(-1), abs=0.02)
    assert (
        lag_correlation(RandomField(fields.gaussian(target, grid), skewed), 5) < np.exp(-1) - 0.05
    )


def test_an_unreachable_target_reports_its_residual():
    """No lognormal field with std = mean has a correlation below −1/2."""
    wave = fields.Function(1, lambda r: np.exp(-r / 20) * np.cos(np.pi * r))
    match = fields.match_spectrum(wave, Lognormal(1, 1), Grid([2001], [200]))
    assert 0.05 < match.residual < 1 and 1 < match.iterations < 100
    miss = lag_correlation(match.field, 10) + np.exp(-1 / 20)
    assert miss > 0.45 and miss == pytest.approx(match.field.sampler.error, abs=0.03)


@pytest.mark.parametrize("noise", [0.0, 0.6])
@pytest.mark.parametrize(
    ("covariance", "where"),
    [
        (fields.Exponential(0.5), Grid([40, 31], [1, 1])),
        (fields.SquaredExponential(0.3), Grid([40, 31], [1, 1])),
        (fields.Matern(0.4), np.random.default_rng(0).random((200, 2))),
    ],
)
def test_conditioning_gives_the_kriging_mean_and_covariance(covariance, where, noise):
    sites = sites_of(where)
    points = np.array([sites[50], [0.503, 0.31], [0.61, 0.42], [1.1, 0.8]])
    values, free = (
        np.array([6.0, 2, 3, 1]),
        RandomField(fields.gaussian(covariance, where), Normal(3, 2)),
    )
    field = fields.condition(free, covariance, where, points, values, noise)
    probes = np.r_[50, np.random.default_rng(1).integers(len(sites), size=60)]
    cross = 4 * covariance(sites[probes, None] - points)
    gain = cross @ np.linalg.inv(4 * covariance(points[:, None] - points) + noise**2 * np.eye(4))

    unit = np.zeros(field.size)
    mean, columns = field(unit).ravel()[probes], []
    for i in range(field.size):
        unit[i] = 1
        columns.append(field(unit).ravel()[probes] - mean)
        unit[i] = 0
    np.testing.assert_allclose(mean, 3 + gain @ (values - 3), atol=1e-6)
    exact = 4 * covariance(sites[probes, None] - sites[probes]) - gain @ cross.T
    assert abs(np.transpose(columns) @ columns - exact).max() < 4 * 0.005
    assert noise or field.draw(3).ravel()[50] == pytest.approx(6, abs=1e-6)


@pytest.mark.parametrize(
    ("marginal", "points", "values", "message"),
    [
        (Uniform(), [0.5, 0.2, 0.5], [0.1, 0.3, 0.2], r"1 and 3 are both at \(0.5\), and disagree"),
        (Uniform(), [0.5], [1.2], "not inside the marginal's range"),
        (Uniform(), [0.5, 0.500001], [0.1, 0.9], "cannot differ so much"),
        (Uniform(), [[0.5, 0.5]], [0.1], "points of 1 coordinates"),
        (Uniform(construction="gamma-ratio"), [0.5], [0.1], "by translation"),
    ],
)
def test_conditioning_refuses(marginal, points, values, message):
    covariance, line = fields.SquaredExponential(0.3), Grid([11], [1])
    with pytest.raises(InputError, match=message):
        fields.condition(
            RandomField(fields.gaussian(covariance, line), marginal),
            covariance,
            line,
            points,
            values,
        )


def test_duplicates_that_agree_are_harmless():
    covariance, line = fields.SquaredExponential(0.3), Grid([11], [1])
    free = RandomField(fields.gaussian(covariance, line), Uniform())
    assert fields.condition(free, covariance, line, [0.5, 0.5], [0.9, 0.9]).draw(0)[
        5
    ] == pytest.approx(0.9)
