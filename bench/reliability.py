"""How often the 95 % interval of `risk.rare_event` holds the answer, on reliability problems."""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special, stats

from bench.common import table
from hpcuq.arrays import Array
from hpcuq.risk import rare_event

Function = Callable[[Array], Array]
ROOT2 = math.sqrt(2)


@dataclass(frozen=True)
class Problem:
    """It fails where `truth` exceeds `limit`."""

    size: int
    truth: Function
    limit: float
    probability: float
    blind: Function | None = None  # the truth without a mode that holds half of it or more
    gradient: Function | None = None


def tail(x: Array | float) -> Array:
    return special.ndtr(np.negative(x))


def mean_of(f: Function) -> float:
    """E f(u) for one standard normal, by the trapezoidal rule."""
    u, step = np.linspace(-12, 12, 48_000, retstep=True)
    return float(step * (stats.norm.pdf(u) * f(u)).sum())


def either(*probabilities: Array | float) -> float:
    return float(-np.expm1(np.log1p(-np.array(probabilities)).sum()))


def four_branch(a: float, b: float) -> Problem:
    def curved(z: Array) -> Array:
        return abs(z[:, 0] + z[:, 1]) / ROOT2 - a - 0.1 * (z[:, 0] - z[:, 1]) ** 2

    def straight(z: Array) -> Array:
        return abs(z[:, 0] - z[:, 1]) - b * ROOT2

    exact = 2 * tail(b) + mean_of(lambda v: (abs(v) < b) * 2 * tail(a + 0.2 * v**2))
    return Problem(2, lambda z: np.maximum(curved(z), straight(z)), 0, float(exact), curved)


def parabola(b: float, curvature: float, offset: float = 0.0) -> Problem:
    def bend(u: Array) -> Array:
        return curvature * (u - offset) ** 2

    return Problem(2, lambda z: z[:, 1] + bend(z[:, 0]), b, mean_of(lambda u: tail(b - bend(u))))


def paraboloid(size: int, b: float, curvature: float) -> Problem:
    """z₁ + curvature · Σ zᵢ² > b, summed over the others."""
    law = stats.chi2(size - 1)
    exact = mean_of(lambda u: (law.sf if curvature > 0 else law.cdf)((b - u) / curvature))
    return Problem(
        size, lambda z: z[:, 0] + curvature * np.einsum("ij,ij->i", z[:, 1:], z[:, 1:]), b, exact
    )


def rp89() -> Problem:
    def plane(z: Array) -> Array:
        return z[:, 0] / 5 + z[:, 1] - 6

    exact = mean_of(lambda u: tail(np.minimum(8 - u**2, 6 - u / 5)))
    return Problem(2, lambda z: np.maximum(z[:, 0] ** 2 + z[:, 1] - 8, plane(z)), 0, exact, plane)


def rp110() -> Problem:
    def first(z: Array) -> Array:
        return np.where(z[:, 0] <= 3.5, 0.1 * z[:, 0] - 0.85, z[:, 0] - 4)

    def second(z: Array) -> Array:
        return np.where(z[:, 1] <= 2, z[:, 1] - 2.3, 0.1 * z[:, 1] - 0.5)

    return Problem(
        2, lambda z: np.maximum(first(z), second(z)), 0, either(tail(4), tail(5)), second
    )


def rp111() -> Problem:
    exact = mean_of(lambda u: 2 * tail(12.5 / abs(u)))
    return Problem(2, lambda z: abs(z[:, 0] * z[:, 1]), 12.5, exact, lambda z: z[:, 0] * z[:, 1])


def logistic() -> Problem:
    """A plane at 5, and a nearer one at 4 whose function levels off."""

    def truth(z: Array) -> Array:
        return np.maximum(z[:, 0] - 5, 0.5 - special.expit(2 * (z[:, 1] + 4)))

    return Problem(2, truth, 0, either(tail(4), tail(5)))


def strengths() -> Problem:
    """A lognormal load on a lognormal strength, and on a far larger but widely spread Weibull one."""

    def first(z: Array) -> Array:
        return np.exp(0.1 * z[:, 0] - 0.05 * z[:, 1]) / 1.9

    def second(z: Array) -> Array:
        return np.exp(0.1 * z[:, 0]) / (20 * (-special.log_ndtr(-z[:, 2])) ** 0.25)

    def given(u: Array) -> Array:
        a, b = tail((math.log(1.9) - 0.1 * u) / 0.05), -np.expm1(-((np.exp(0.1 * u) / 20) ** 4))
        return a + b - a * b

    return Problem(3, lambda z: np.maximum(first(z), second(z)), 1, mean_of(given), first)


def planes(size: int, distances: list[float], slopes: list[float]) -> Problem:
    """At right angles to each other, and along no axis."""
    normals = np.linalg.qr(np.random.default_rng(0).normal(size=(size, len(slopes))))[0]
    scaled, offsets = normals * slopes, np.multiply(distances, slopes)
    return Problem(
        size,
        lambda z: (z @ scaled - offsets).max(axis=1),
        0,
        either(*tail(np.array(distances))),
        lambda z: z @ scaled[:, 0] - offsets[0],
        lambda z: scaled.T[(z @ scaled - offsets).argmax(axis=1)],
    )


def exponentials(size: int, probability: float) -> Problem:
    """A sum of exponential variables, which has a Gamma distribution."""
    limit = float(stats.gamma(size).isf(probability))
    return Problem(size, lambda z: -np.log(tail(z)).sum(axis=1), limit, probability)


def lognormals(size: int, limit: float) -> Problem:
    """Σ exp zᵢ, with one design point for each term. The answer is by convolution."""
    edges = np.linspace(0, limit, 2**15 + 1)
    one = np.diff(stats.lognorm(1).cdf((edges - edges[1] / 2).clip(0)))
    total = one
    for _ in range(size - 1):
        total = np.fft.irfft(np.fft.rfft(total, 2**16) * np.fft.rfft(one, 2**16))[: 2**15]
    return Problem(size, lambda z: np.exp(z).sum(axis=1), limit, float(1 - total.sum()))


def gamma_ratios(size: int, probability: float) -> Problem:
    """The largest of eight ratios X/(X + Y) of sums of squares: even, and blind to the scale."""

    def ratios(z: Array) -> Array:
        groups = z.reshape(len(z), 8, 2, -1)
        sums = np.einsum("ijkl,ijkl->ijk", groups, groups)
        return sums[..., 0] / sums.sum(axis=2)

    law = stats.beta(size / 32, size / 32)
    limit = optimize.brentq(lambda x: either(*[law.sf(x)] * 8) - probability, 0.5, 1)
    return Problem(
        size, lambda z: ratios(z).max(axis=1), limit, probability, lambda z: ratios(z)[:, :4].max(1)
    )


# Each with the helps that the table tries.
PROBLEMS: dict[str, tuple[Problem, *tuple[str, ...]]] = {
    "Four branches": (four_branch(4, 4), "none", "blind"),
    "Parabola, two design points": (parabola(7, 0.5, 0.1), "none"),
    "Parabola, concave": (parabola(5, 0.1), "poor"),
    "Parabola, convex": (parabola(4, -2.5), "none"),
    "RP89": (rp89(), "none"),
    "RP110": (rp110(), "none", "blind"),
    "RP111": (rp111(), "none", "blind"),
    "Plane and logistic": (logistic(), "none"),
    "Lognormal and Weibull": (strengths(), "none", "perfect", "blind"),
    "Sum of exponentials": (exponentials(20, 1e-6), "none"),
    "Sum of lognormals": (lognormals(10, 130), "none"),
    "RP63": (paraboloid(100, -4.5, -0.1), "none"),
    "Gamma ratios, few": (gamma_ratios(64, 2.3e-4), "blind"),
    "Gamma ratios, many": (gamma_ratios(400, 2.3e-4), "good"),
    "Plane": (planes(1000, [6], [1]), "gradient"),
    "Three planes": (planes(1000, [4.8, 4.7, 4.6], [1, 3, 10]), "blind"),
    "Paraboloid": (paraboloid(1000, -5.5, -0.01), "none"),
    "Katafygiotis and Zuev": (paraboloid(1000, -20.27, -0.025), "none"),
}


def attempt(problem: Problem, aid: str, seed: int, budget: int = 20_000) -> tuple[float, ...]:
    """The estimate and its interval's ends over the answer, and the true values spent."""
    spent = 0

    def counted(f: Function, cost: int, z: Array) -> Array:
        nonlocal spent
        spent += cost * len(z)
        return f(z)

    def noisy(share: float) -> Function:
        spread = problem.truth(np.random.default_rng(0).normal(size=(100, problem.size))).std()
        return lambda z: 0.8 * (problem.truth(z) + share * spread * ROOT2 * np.sin(40 * z[:, -1]))

    scores = {"perfect": problem.truth, "blind": problem.blind}
    score = noisy(0.1 if aid == "good" else 1) if aid in ("good", "poor") else scores.get(aid)
    slope = problem.gradient if aid == "gradient" else None
    found = rare_event(
        score,
        lambda z: counted(problem.truth, 1, z),
        problem.size,
        problem.limit,
        gradient=slope and (lambda z: counted(slope, 2, z)),
        budget=budget,
        seed=seed,
    )
    numbers = (found.probability, *found.interval) if found else (0, 0, 0)
    return *(x / problem.probability for x in numbers), spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    header = "Problem", "Normals", "P", "Aid", "Covered", "Mean / P", "Scatter", "True values"
    table(header, [])
    for name in options.names:
        problem, *aids = PROBLEMS[name]
        for aid in aids:
            runs = [attempt(problem, aid, seed) for seed in range(options.repeats)]
            found, low, high, spent = np.transpose(runs)
            print(
                f"| {name} | {problem.size:,} | {problem.probability:.1e} | {aid}"
                f" | {np.mean((low <= 1) & (high >= 1)):.1%} | {found.mean():.2f}"
                f" | {found.std():.0%} | {np.median(spent):,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
