"""Kalman's update on an ensemble: once as a filter, or tempered as a smoother."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from hpcuq.arrays import Array
from hpcuq.errors import InputError, require_memory
from hpcuq.inference.problem import Model, Problem
from hpcuq.inference.result import Result, judged
from hpcuq.inference.tempering import Stage, next_weight
from hpcuq.inference.variables import Ensemble

MEMBERS = 1000
_FOLDS = 10


def ensemble_kalman(
    problem: Problem,
    members: int | None = None,
    *,
    inflation: float = 1.0,
    seed: int = 0,
    strict: bool = True,
) -> Result[Ensemble]:
    """One update with perturbed observations, after which `inflation` stretches the deviations.

    An Ensemble as the prior brings its own members; otherwise there are 1,000.
    """
    model, (points, seed) = Model(problem), _start(problem, members, seed)
    if not isinstance(problem.prior, Ensemble):
        points = problem.prior.from_normals(points)
    forecast = _forecast(model, points)
    moved = _analysis(points, forecast, 1.0, np.random.default_rng([seed, 1]))
    moved += (inflation - 1) * (moved - moved.mean(axis=0))
    return judged(Ensemble(moved), model, "Try tempered_smoother").checked(strict)


def tempered_smoother(
    problem: Problem,
    members: int | None = None,
    *,
    widen: bool = False,
    seed: int = 0,
    strict: bool = True,
    resume: Stage | None = None,
    on_step: Callable[[Stage], None] = lambda stage: None,
) -> Result[Ensemble]:
    """Several Kalman updates, whose weights on the likelihood sum to 1, of the prior's normals.

    With `widen` it stops early if the model cannot fit the data to within the noise, as if that
    were larger. `on_step` gets each Stage, from which `resume` goes on. If `strict`, an update that
    does not explain the data raises UpdateFailed.
    """
    prior, model, (start, seed) = problem.prior, Model(problem), _start(problem, members, seed)

    def ensemble(state: Array) -> Ensemble:
        if isinstance(prior, Ensemble):
            return Ensemble(state)
        return Ensemble(prior.from_normals(state), state)

    stage = resume or Stage(start)
    model.solves, model.failed = stage.solves, stage.failed
    while stage.weight < 1:
        forecast = _forecast(model, ensemble(stage.state).members)
        weight = next_weight(stage.weight, forecast.variances[-1], forecast.residual, widen)
        if weight == stage.weight:
            break
        rng = np.random.default_rng([seed, stage.steps + 1])
        state = _analysis(stage.state, forecast, weight - stage.weight, rng)
        stage = Stage(state, weight, stage.steps + 1, model.solves, model.failed)
        on_step(stage)
    remedy = "Try more members, or mcmc"
    return judged(ensemble(stage.state), model, remedy, stage.steps, stage.weight).checked(strict)


def _start(problem: Problem, members: int | None, seed: int) -> tuple[Array, int]:
    """The prior's members or normals, and a seed."""
    prior, size = problem.prior, np.size(problem.data)
    if isinstance(prior, Ensemble):
        if members not in (None, len(prior.members)):
            raise InputError(f"the prior has {len(prior.members):,} members, not {members:,}")
        members = len(prior.members)
    members = MEMBERS if members is None else members
    if members < 4:
        raise InputError(f"an ensemble needs at least 4 members, not {members}")
    unknowns = prior.shape[0] + (0 if isinstance(prior, Ensemble) else prior.germs)
    require_memory(
        8.0 * members * (3 * size + 3 * unknowns + 4 * min(size, members)),
        f"an ensemble of {members:,}, with {prior.shape[0]:,} unknowns and {size:,} values,",
        "use fewer members or unknowns",
    )
    if not isinstance(prior, Ensemble):
        return np.random.default_rng(seed).standard_normal((members, prior.germs)), seed
    # Each update in a sequence needs fresh noise, even if all are given the same seed.
    return prior.members, seed << 32 | zlib.crc32(prior.members.tobytes())


@dataclass(frozen=True, eq=False)
class _Forecast:
    """The whitened residuals of the members that converged, along their principal axes."""

    good: Array
    residual: Array  # (values,): their mean, not reduced
    variances: Array  # (axes,), rising
    scores: Array  # (good members, axes), not centred


def _forecast(model: Model, points: Array) -> _Forecast:
    """The eigenproblem has the size of the members or of the values, whichever are fewer."""
    rows = model.residuals(points)
    good = model.converged(rows)
    rows = rows if good.all() else rows[good]
    mean, count = rows.mean(axis=0), len(rows)
    rows -= mean
    squares, vectors = np.linalg.eigh(rows.T @ rows if model.size <= count else rows @ rows.T)
    kept = squares >= 1e-14 * squares[-1]
    squares, vectors = np.maximum(squares[kept], 1e-300), vectors[:, kept]
    if model.size <= count:
        scores = rows @ vectors + mean @ vectors
    else:
        scores = vectors * np.sqrt(squares) + (rows @ mean) @ vectors / np.sqrt(squares)
    return _Forecast(good, mean, squares / (count - 1), scores)


def _analysis(state: Array, forecast: _Forecast, weight: float, rng: np.random.Generator) -> Array:
    """Each tenth of the members is moved with the gain that the others give.

    A gain fits the members that made it better than it fits the truth, which is why small ensembles
    collapse. A member that is left out is in the truth's position, so its spread stays honest.
    """
    x = state[forecast.good]
    y = np.sqrt(weight) * forecast.scores[:, weight * forecast.variances > 1e-4]
    noise = rng.standard_normal(y.shape)
    innovations = noise - noise.mean(axis=0) - y
    x_mean = x.mean(axis=0)
    x, y = x - x_mean, y - y.mean(axis=0)
    gram, cross, moved = y.T @ y, y.T @ x, x + x_mean
    for fold in range(min(_FOLDS, len(x)) if y.size else 0):
        own = slice(fold, None, _FOLDS)
        others = len(x) - len(x[own])
        # The last row moves the others' sums of products to their own mean.
        left_x, left_y = (np.vstack([a[own], a[own].sum(axis=0) / others**0.5]) for a in (x, y))
        covariance = gram - left_y.T @ left_y + max(others - 1, 1) * np.eye(len(gram))
        weights = linalg.lu_solve(linalg.lu_factor(covariance), innovations[own].T).T
        moved[own] += weights @ cross - (weights @ left_y.T) @ left_x

    # A member that failed starts again as a mixture of two others, with their mean and covariance.
    result, centre = np.empty_like(state), moved.mean(axis=0)
    pairs = moved[rng.integers(len(moved), size=(2, len(state) - len(moved)))] - centre
    result[forecast.good], result[~forecast.good] = moved, centre + pairs.sum(axis=0) / np.sqrt(2)
    return result
