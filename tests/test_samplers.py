import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpcuq.fields import (
    Exponential,
    Grid,
    Normal,
    RandomField,
    SquaredExponential,
    Uniform,
    gaussian,
    generator,
)
from hpcuq.fields.spectral_kernels import fill_normals

models = st.sampled_from([SquaredExponential, Exponential])


def implied_covariance(sampler):
    """Exact, since a sampler is linear in its normals."""
    columns = np.array([sampler(unit).ravel() for unit in np.eye(sampler.size)], dtype=float)
    return columns.T @ columns


@given(model=models, length=st.floats(0.02, 10), seed=st.integers(0, 99), d=st.integers(1, 3))
def test_covariance_at_scattered_points(model, length, seed, d):
    points = np.random.default_rng(seed).random((60, d)).repeat(2, axis=0)
    sampler = gaussian(model(length), points)
    r = np.linalg.norm(points[:, None] - points, axis=-1) / length
    exact = np.exp(-r * r) if model is SquaredExponential else np.exp(-r)
    assert abs(implied_covariance(sampler) - exact).max() <= sampler.error + 1e-12 < 1.001e-4


@given(model=models, length=st.floats(0.02, 0.5), shape=st.sampled_from([(9,), (5, 8), (4, 3, 2)]))
def test_covariance_on_a_grid_does_not_wrap_round(model, length, shape):
    grid = Grid(shape, [1.0, 1.5, 0.7][: len(shape)])
    sampler, points = gaussian(model(length), grid), grid.points.reshape(-1, len(shape))
    exact = model(length)(points[:, None] - points)
    assert abs(implied_covariance(sampler) - exact).max() <= sampler.error + 1e-6 < 1.02e-4


def test_one_large_rough_field_has_its_covariance():
    field = gaussian(Exponential(0.1), Grid([2048, 2048], [25, 25])).draw(np.random.default_rng(0))
    for lag in (0, 4, 16):
        exact = np.exp(-lag * 25 / 2047 / 0.1)
        assert np.mean(field[lag:] * field[: 2048 - lag]) == pytest.approx(exact, abs=0.02)
        assert np.mean(field[:, lag:] * field[:, : 2048 - lag]) == pytest.approx(exact, abs=0.02)


def test_numba_normals_are_normal_and_independent():
    pairs = np.empty((2, 10**6, 2), np.float32)
    for out, key in zip(pairs, ([1, 2], [1, 3]), strict=True):
        fill_normals(out, 0, np.array(key, np.uint64))
    values = pairs[0].ravel().astype(float)
    assert stats.kstest(values, "norm").pvalue > 0.01
    assert (abs(values) > 4).sum() == pytest.approx(2e6 * 2 * stats.norm.sf(4), abs=35)
    for other in (np.roll(values, 1), np.roll(values, 2), pairs[1].ravel()):
        assert abs(np.corrcoef(values, other)[0, 1]) < 0.003
        assert abs(np.corrcoef(values**2, other**2)[0, 1]) < 0.003


@pytest.mark.parametrize(
    ("marginal", "exact"),
    [
        (Normal(3, 2), stats.norm(3, 2)),
        (Uniform(1, 3), stats.uniform(1, 2)),
        (Uniform(1, 3, "gamma-ratio"), stats.uniform(1, 2)),
    ],
)
def test_marginals_and_their_correlations(marginal, exact):
    a, b = np.random.default_rng(1).normal(size=(2, marginal.gaussians, 200_000))
    here, there = marginal(*a), marginal(*(0.8 * a + 0.6 * b))
    assert stats.kstest(here, exact.cdf).pvalue > 0.001
    rho = marginal.correlation(np.array(0.8))
    assert np.corrcoef(here, there)[0, 1] == pytest.approx(rho, abs=0.008)


def test_a_stream_depends_on_seed_name_and_number():
    field = RandomField(gaussian(Exponential(1), np.arange(5.0)))
    keys = [(1, "a", 2), (1, "a", 2), (2, "a", 1), (1, "b", 2), (1, "a", 3)]
    draws = [field.draw(generator(*key)).tobytes() for key in keys]
    assert draws[0] == draws[1] and len(set(draws)) == 4
