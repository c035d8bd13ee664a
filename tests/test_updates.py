"""The updates on chaos coefficients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcuq import chaos, inference, lowrank
from hpcuq.errors import InputError
from hpcuq.inference import Gaussian, Problem, linear_update, polynomial_update
from tests.helpers import kalman, linear_gaussian


def by_problem(**options):
    def update(q, H, data, R):
        return inference.chaos_update(Problem(q, lambda x: H @ x, data, R), **options).updated

    return update


UPDATES = {
    "square-root": lambda q, H, data, R: linear_update(q, H @ q, data, R),
    "fresh-germs": lambda q, H, data, R: linear_update(q, H @ q, data, R, "fresh-germs"),
    "quadratic": lambda q, H, d, R: polynomial_update(q, H @ q, d, R, 2).compressed(q.basis),
    "problem": by_problem(tempered=False),
    "problem, tempered": by_problem(basis=1),
    "problem, quadratic": by_problem(degree=2),
}


@pytest.mark.parametrize("low_rank", [False, True])
@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize(("size", "values"), [(4, 2), (3, 7)])
def test_ten_updates_match_the_kalman_filter(name, low_rank, size, values):
    mean, P, steps = linear_gaussian(size, values, steps=10)
    q = chaos.gaussian(mean, lowrank.factorise(P, "cholesky"))
    q = q.low_rank(0) if low_rank else q
    for H, data, R in steps:
        mean, P = kalman(mean, P, H, data, R)
        q = UPDATES[name](q, H, data, R)
        assert np.abs(q.mean - mean).max() < 1e-10 and np.abs(q.covariance - P).max() < 1e-10
    assert (q.modes is not None) == low_rank and q.germs <= size + 1


@pytest.mark.parametrize("form", ["square-root", "fresh-germs"])
def test_each_update_has_its_own_noise(form):
    q = chaos.germs(1)[0]
    for _ in range(10):
        q = linear_update(q, q, 1.0, 1.0, form)
    assert (q.mean, q.variance) == pytest.approx((10 / 11, 1 / 11))


@given(st.integers(0, 1000), st.sampled_from(["square-root", "fresh-germs", "polynomial"]))
def test_the_linear_update_of_any_variables_has_kalmans_moments(seed, form):
    rng, basis = np.random.default_rng(seed), chaos.total_degree(["hermite", "legendre"], 3)
    both = chaos.Chaos(basis, rng.normal(size=(len(basis), 5)))
    q, y, data = both[:2], both[2:], rng.normal(size=3)
    if form == "polynomial":
        found = polynomial_update(q, y, data, 0.5, 1)
    else:
        found = linear_update(q, y, data, 0.5, form)
    mean, P = kalman(both.mean, both.covariance, np.eye(5)[2:], data, np.eye(3) / 4)
    assert found.mean == pytest.approx(mean[:2]) and found.covariance == pytest.approx(P[:2, :2])


@pytest.mark.parametrize("offset", [0, 293])
@pytest.mark.parametrize(
    ("degree", "mean", "std"), [(1, 3.102, 0.874), (2, 3.352, 0.728), (4, 2.989, 0.679)]
)
def test_the_quadratic_example(degree, mean, std, offset):
    q = 2 * chaos.germs(1)[0]
    found = polynomial_update(q, 0.03 * (q + 3) ** 2 + offset, 1.08 + offset, 0.042, degree)
    assert (found.mean, found.std) == pytest.approx((mean, std), abs=0.003)
    problem = Problem(Gaussian(0, 2), lambda q: 0.03 * (q + 3) ** 2 + offset, 1.08 + offset, 0.042)
    result = inference.chaos_update(problem, degree=degree, tempered=False, strict=False)
    assert (result.mean[0], result.std[0]) == pytest.approx((found.mean, found.std))


def test_the_polynomial_update_is_least_squares_in_several_values():
    theta = chaos.germs(2)
    y = theta * theta[0] * 0.4 + theta[::-1]
    found = polynomial_update(theta, y, [0.5, -0.3], [0.3, 0.6], 2)
    q = theta.sample(400_000)
    a, b = np.vstack(
        [y(q) + [0.3, 0.6] * np.random.default_rng(1).normal(size=q.shape), [0.5, -0.3]]
    ).T
    design = np.column_stack([a**0, a, b, a * a, a * b, b * b])
    phi = design @ np.linalg.lstsq(design[:-1], q)[0]
    assert found.mean == pytest.approx(phi[-1], abs=0.005)
    assert found.covariance == pytest.approx(np.cov((q - phi[:-1]).T), abs=0.005)


def test_a_low_rank_field_is_updated_without_its_full_form():
    x = np.linspace(0, 1, 200_000)
    modes = np.sin(np.pi * np.arange(1, 4)[:, None] * x)
    basis = chaos.total_degree(10, 6)  # 8,008 terms: in full, 13 GB
    field = chaos.Chaos(basis, np.random.default_rng(0).normal(size=(len(basis), 3)), modes)
    found = linear_update(field, field[::2], x[::2] * 0, 100.0)
    H = modes[:, ::2].T / 100
    precision = np.linalg.inv(field.matrix[1:].T @ field.matrix[1:]) + H.T @ H
    assert found[5000].variance == pytest.approx(
        modes[:, 5000] @ np.linalg.inv(precision) @ modes[:, 5000]
    )


def test_mismatched_shapes():
    with pytest.raises(InputError, match=r"shape \(2,\), and the data \(3,\)"):
        linear_update(chaos.germs(2), chaos.germs(2), [1, 2, 3], 1)
