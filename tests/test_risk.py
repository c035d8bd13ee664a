import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hpcuq.arrays import as_matrix
from hpcuq.risk import (
    Moments,
    Tally,
    exceedance_curve,
    largest_principal,
    monte_carlo,
    pav,
    von_mises,
)


@given(stress=st.lists(st.floats(-100, 100, width=32), min_size=6, max_size=6))
def test_measures_against_eigenvalues(stress):
    stress = np.array([stress])
    a, b, c = np.linalg.eigvalsh(as_matrix(stress[0]))
    assert largest_principal(stress)[0] == pytest.approx(c, abs=1e-5)
    assert pav(stress)[0] == pytest.approx(np.sqrt(a * a + b * b + c * c))
    exact = np.sqrt(((a - b) ** 2 + (b - c) ** 2 + (c - a) ** 2) / 2)
    assert von_mises(stress)[0] == pytest.approx(exact, abs=1e-9)


@given(cuts=st.lists(st.integers(0, 50), max_size=5))
def test_moments_in_any_batches(cuts):
    values, moments = 1e6 + np.random.default_rng(0).normal(size=(50, 3)), Moments()
    for batch in np.split(values, sorted(cuts)):
        moments.add(batch)
    np.testing.assert_allclose(moments.mean, values.mean(0))
    np.testing.assert_allclose(moments.std, values.std(0, ddof=1))
    assert moments.pooled_std == pytest.approx(values.std())


@given(total=st.integers(1, 500), share=st.floats(0, 1))
def test_interval_is_clopper_pearson(total, share):
    hits = round(share * total)
    exact = stats.binomtest(hits, total).proportion_ci()
    assert monte_carlo(hits, 0, total).interval == pytest.approx(tuple(exact), abs=1e-9)


def test_failed_samples_count_as_unsafe_and_widen_the_interval():
    tally = Tally([2.0], 2)
    tally.add(np.array([[1, 3], [1, 1], [np.nan, np.nan], [2, 2]]))
    (estimate,) = tally.estimates()
    assert estimate.probability == 0.5
    assert estimate.interval == (monte_carlo(1, 0, 4).interval[0], monte_carlo(2, 0, 4).interval[1])
    assert tally.exceeded.tolist() == [[0, 1]]
    assert exceedance_curve(tally.peaks, np.array([0, 2, 9]))[0].tolist() == [1, 0.5, 0.25]
