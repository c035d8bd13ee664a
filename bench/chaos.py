"""Fitting and evaluating a Hermite chaos in 10 variables, beside chaospy and OpenTURNS."""

from collections.abc import Callable
from typing import Any

import chaospy
import numpy as np
import openturns as ot
from threadpoolctl import threadpool_limits

from bench.common import table, timed
from hpcuq import chaos
from hpcuq.arrays import Array

GERMS, EVALUATIONS = 10, 20_000
# Each library gives its set-up, which is not timed, as a function from data to a callable chaos.
Fitter = Callable[[Array, Array], Callable[[Array], Any]]


def ours(degree: int) -> Fitter:
    basis = chaos.total_degree(GERMS, degree)
    return lambda x, y: chaos.regress(basis, y, x).chaos


def with_chaospy(degree: int) -> Fitter:
    basis = chaospy.generate_expansion(degree, chaospy.Iid(chaospy.Normal(), GERMS), normed=True)

    def fit(x: Array, y: Array) -> Callable[[Array], Array]:
        fitted = chaospy.fit_regression(basis, x.T, y)
        return lambda points: fitted(*points.T)

    return fit


def with_openturns(degree: int, method: str) -> Fitter:
    factory = ot.OrthogonalProductPolynomialFactory([ot.HermiteFactory()] * GERMS)
    size = factory.getEnumerateFunction().getBasisSizeFromTotalDegree(degree)

    def fit(x: Array, y: Array) -> Callable[[Array], Array]:
        inputs, outputs = ot.Sample(x), ot.Sample(y[:, None])
        algorithm = ot.LeastSquaresExpansion(
            inputs, outputs, ot.Normal(GERMS), factory, size, method
        )
        algorithm.run()
        fitted = algorithm.getResult().getMetaModel()
        return lambda points: np.ravel(fitted(ot.Sample(points)))

    return fit


def main() -> None:
    ot.TBB.SetThreadsNumber(1)
    rng, rows = np.random.default_rng(0), []
    for degree in (3, 4):
        terms = len(chaos.total_degree(GERMS, degree))
        x, points = rng.normal(size=(3 * terms, GERMS)), rng.normal(size=(EVALUATIONS, GERMS))
        y, first = np.exp(x @ (0.4 / np.arange(1, GERMS + 1))), None
        fitters = {"hpcuq": ours(degree), "chaospy": with_chaospy(degree)}
        fitters |= {f"OpenTURNS, {m}": with_openturns(degree, m) for m in ("Cholesky", "QR")}
        for name, fit in fitters.items():
            fitting, fitted = min((timed(fit, x, y) for _ in range(3)), key=lambda run: run[0])
            using, values = min((timed(fitted, points) for _ in range(3)), key=lambda run: run[0])
            first = first or (fitting, using, values)
            ratios = fitting / first[0], using / first[1], (fitting + using) / sum(first[:2])
            rows.append(
                (
                    f"{degree} ({terms:,})",
                    name,
                    f"{1e3 * fitting:,.0f}",
                    f"{1e3 * using:,.0f}",
                    ", ".join(f"{ratio:.3g}×" for ratio in ratios),
                    f"{np.abs(values - first[2]).max():.0e}",
                )
            )
    header = "Degree (terms)", "Library", "Fit, ms", "Evaluate, ms", "Ratios: fit, evaluate, both"
    table((*header, "Values differ by"), rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
