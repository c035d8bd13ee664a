"""Which inputs drive the judged peak and the failure, within a budget of solves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from hpcuq.analyses.failing import Failing
from hpcuq.analyses.failure_sensitivity import Guesses, OfFailure, of_failure
from hpcuq.analyses.mesh_error import Corrected
from hpcuq.analyses.swaps import BLOCK, mapped
from hpcuq.analyses.trials import FEWEST, Trials, fitted_count
from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.parallel import Workers
from hpcuq.risk import shares
from hpcuq.risk.shares import Shares
from hpcuq.runs import PRIOR, Run, Samples
from hpcuq.runs.start import require_same_draws, require_same_solver

_DRAWS = 24  # for the approximation alone, for each solve that the pairs may take


@dataclass(frozen=True, eq=False)
class Sensitivity:
    notes: Sequence[str]  # what is left out, and why
    groups: Sequence[Sequence[str]] = ()  # of correlated fields, without those that nothing uses
    variance: Shares | None = None
    explained: float = 0.0  # the share of the variance that the approximation gets right
    maps: Mapping[str, Array] = field(default_factory=dict)  # by element, the peak's correlation
    noise: Mapping[str, float] = field(default_factory=dict)  # each map's standard error
    failure: OfFailure | None = None
    solves: int = 0
    seconds: float = 0.0


@threadpool_limits.wrap(limits=1)
def analyse(
    run: Run,
    samples: Samples,
    corrected: Corrected | None,
    failing: Failing | None,
    workers: Workers,
) -> Sensitivity | None:
    """All ranks call this. What it solves is stored, and used again. None unless the study asks."""
    if run.study.sensitivity is None:
        return None
    if why := _obstacle(run, samples, corrected, workers):
        return Sensitivity([f"There is no sensitivity, because {why}."])
    assert corrected is not None
    trials, budget = (
        Trials(run, samples, corrected.peaks.values, workers),
        run.study.sensitivity_budget,
    )
    with run.model:
        found, guesses = _of_variance(trials, budget // 3)
        rest = budget - budget // 3
        failure = of_failure(trials, failing, guesses, rest) if failing and guesses else None
    solves, failed = trials.solves.tolist()
    if trials.failures:
        trials.notes.append(
            f"{failed:,} of the sensitivity's {solves:,} solves did not converge. They count as "
            f"failures. The first: {trials.failures[0]}."
        )
    return replace(
        found, notes=trials.notes, failure=failure, solves=solves, seconds=trials.seconds
    )


def _obstacle(
    run: Run, samples: Samples, corrected: Corrected | None, workers: Workers
) -> str | None:
    if run.posterior:
        return "the measurements make the inputs depend on each other, and its indices need them not to"
    if corrected is None:
        return "nothing was solved"
    if samples.survey.missing:
        return "the run is partial"
    if not run.study.groups:
        return "no parameter, load or strength is random"
    peaks = corrected.peaks.values.max(axis=1)[:, int(bool(run.study.failure.strengths()))]
    if np.isfinite(peaks[: fitted_count(len(peaks))]).sum() < FEWEST // 2:
        return f"it needs {FEWEST} samples that converge"
    if np.nanstd(peaks, dtype=float) <= 1e-5 * abs(np.nanmean(peaks, dtype=float)):
        return "the peak is the same in all samples"
    try:
        workers.world.on_root(lambda: require_same_draws(run.folder, run.model, PRIOR))
        workers.world.on_root(lambda: require_same_solver(run.folder, run.model))
    except InputError as error:
        return str(error)
    return None


def _of_variance(trials: Trials, budget: int) -> tuple[Sensitivity, Guesses | None]:
    """Plain samples that the fit has not seen make free pairs."""
    study, groups = trials.run.study, trials.run.study.groups
    felt = sum(bool(set(group) & set(study.inputs)) for group in groups)
    each = felt * (felt > 1)
    free = min((len(trials.peaks) - trials.fitted) // 2, budget // each if each else budget)
    count = free + (budget - free * each) // (each + 2) * (each > 0 or free < 5 * FEWEST)
    if count < FEWEST:
        needed = 3 * FEWEST * (each + 2)
        trials.notes.append(f"There is no sensitivity, unless sensitivity.budget is {needed:,}.")
        return Sensitivity([]), None
    pairs = trials.rows("pairs", count, "Swapping inputs", lambda: trials.swaps.pair)
    blocks = max(FEWEST, _DRAWS * budget // BLOCK)
    cheap = trials.rows("blocks", blocks, "Approximating swaps", lambda: trials.swaps.block)

    plain = trials.peaks[:, :, trials.quantity].max(axis=1).astype(float)
    products = partial(shares.products, centre=np.nanmean(plain[: trials.fitted]))
    approximate, unknown = pairs["approximate"], np.isnan(pairs["true"])
    limits = [event.limit for event in trials.run.model.events[:1]]
    true = np.where(unknown, max([np.nanmax(plain), *limits]), pairs["true"])
    means = products(cheap["values"]).mean(axis=1)
    found, hopeful = (
        shares.variance_shares(means, products(values) - products(approximate))
        for values in (true, np.where(unknown, approximate, true))
    )
    if unknown.any():
        trials.notes.append(
            "In the shares of the variance, a solve that failed counts as the largest peak. The "
            "intervals reach to what they would be with its approximate peak."
        )
    variance = max(means[:, 0].mean() + (products(true) - products(approximate))[:, 0].mean(), 0)
    explained = 1 - np.mean((true - approximate)[:, :2] ** 2) / (variance or np.inf)

    maps, noise, errors = {}, {}, true - approximate
    error = float(np.linalg.norm(errors[~unknown]) / np.linalg.norm(true[~unknown]))
    for k, (name, group) in enumerate(zip(*mapped(trials.run.model, groups), strict=True)):
        missed = pairs["changes"][:, k] * (errors[:, [2 + group]] - errors[:, :1]) / 2
        parts, spreads = (cheap["moves"][:, k], missed), cheap["spreads"][:, k].mean(axis=0)
        scale = np.sqrt(np.where(spreads * variance > 0, spreads * variance, np.inf))
        maps[name] = (sum(part.mean(axis=0) for part in parts) / scale).clip(-1, 1)
        unsure = sum(part.var(axis=0) / len(part) for part in parts)
        noise[name] = float(np.median(np.sqrt(unsure) / scale))
    found = found.covering(hopeful) if len(groups) > 1 else Shares.whole()
    guesses = Guesses(cheap["guesses"].ravel(), error)
    return Sensitivity([], groups, found, float(max(explained, 0)), maps, noise), guesses
