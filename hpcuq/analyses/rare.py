"""Goes on from plain sampling, for each event of which that has seen too few."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from hpcuq.analyses import memory
from hpcuq.analyses.approximation import Target
from hpcuq.analyses.estimates import Steered
from hpcuq.analyses.failing import worst_step
from hpcuq.analyses.importance import proposer_of, rounds
from hpcuq.analyses.layers import Scoring, by_layers, can_fit, fitted_scoring
from hpcuq.analyses.mesh_error import Corrected
from hpcuq.analyses.refinement import Refiner
from hpcuq.analyses.weighted import SURE, Weighted
from hpcuq.arrays import Array
from hpcuq.errors import InputError, TooLarge
from hpcuq.memory import memory_here
from hpcuq.model import RATIO, Event
from hpcuq.parallel import Workers
from hpcuq.risk.probability import binomial_interval
from hpcuq.runs import PRIOR, Run
from hpcuq.runs.start import require_same_draws, require_same_solver
from hpcuq.store.folder import fingerprint
from hpcuq.study.results import Rare

FORMAT = 2
_LEAST_BUDGET = 200  # of one event


@threadpool_limits.wrap(limits=1)
def steer_all(
    run: Run, refiner: Refiner, corrected: Corrected, scoring: Scoring | None, workers: Workers
) -> dict[Event, Steered]:
    """All ranks call this, on a complete prior. What it solves is stored, and used again."""
    asked, model = run.study.failure.rare, run.model
    table, events = _wanted(run, corrected)
    if not events:
        return {}
    found, left, all_ranks_know = dict[Event, Steered](), table.budget, True
    with model:
        try:
            workers.world.on_root(partial(_require_fit, run, table, workers))
            all_ranks_know = workers.world.size == 1  # of an error, so that they can go on together
            for number, event in enumerate(events):
                share = max(left // min(len(events) - number, 2), _LEAST_BUDGET)
                if asked or share <= left:
                    own = table if asked else Rare(error=table.error, budget=share)
                    found[event] = _steer(run, refiner, corrected, event, own, scoring, workers)
                    left -= found[event].solves
                    if not (asked or found[event].estimate or event.quantity == RATIO):
                        break  # the higher thresholds are further still
        except (InputError, TooLarge) as error:  # as where another solver is not installed
            if asked or not all_ranks_know:
                raise
            workers.console.say(f"No further solves go towards the rare events: {error}")
    return found


def _wanted(run: Run, corrected: Corrected) -> tuple[Rare, list[Event]]:
    """The settings, and the events that call for them: rupture first, and then the likeliest."""
    study, count = run.study, len(corrected.peaks.numbers)
    if not isinstance(table := study.failure.rare, Rare):
        budget = count if study.solver else max(count, min(3 * count, 1000))
        table = Rare(budget=max(budget, _LEAST_BUDGET))
    return table, sorted(corrected.rare_events(study), key=lambda e: (-e.quantity, e.limit))


def _require_fit(run: Run, table: Rare, workers: Workers) -> None:
    need = memory.steering(run.model, run.model.size, table.budget, workers.world.threads)
    memory.require([need], memory_here().emptied())
    require_same_solver(run.folder, run.model)
    require_same_draws(run.folder, run.model, PRIOR)


def _steer(
    run: Run,
    refiner: Refiner,
    corrected: Corrected,
    event: Event,
    table: Rare,
    scoring: Scoring | None,
    workers: Workers,
) -> Steered:
    aim, blur, error = event.limit, 0.0, corrected.error
    if error:
        step = worst_step(corrected.peaks.values[..., event.quantity])
        correction = error.corrections[step][event.quantity]
        aim = float(f"{correction.border(event.limit):.4g}")
        scatter = correction.fitted(np.array([aim]))[1, 0] / (abs(aim) or 1)
        blur = float(f"{math.hypot(scatter, min(correction.doubt, 0.1) / 2):.2g}")
    key = {
        "format": FORMAT,
        "event": [event.quantity, aim, blur],
        "plain": run.study.samples,
    }
    target = Target(run.model, event, aim)
    name = f"rare-{fingerprint(run.judged_by | key | {'normals': target.size})}"

    def measured(found: Weighted) -> Weighted:
        finer = error and refiner.beyond(error, found.samples, _near(found), event)
        return replace(found, mesh_error=finer)

    found, solves, seconds = None, 0, 0.0
    if proposer := proposer_of(run, refiner.samples, target, name, blur, table.budget, workers):
        own = error
        for each, is_trusted in rounds(run, target, proposer, name, table.budget, workers):
            found = replace(each, mesh_error=own)
            if is_trusted and own is error and found.estimate()[1] <= table.error:
                own = (found := measured(found)).mesh_error  # which may leave it less sure again
            if is_trusted and found.estimate()[1] <= table.error:
                break
        if found:
            solves = found.samples.count if target.size else 1
            seconds = found.samples.survey.accounts()[1]["rare"]
        if proposer.leads:
            solves, seconds = solves + proposer.leads.solves, seconds + proposer.leads.seconds
    else:
        guide = run.surrogate_path.stem if scoring else None
        if not scoring and can_fit(corrected.peaks.values):
            scoring = partial(fitted_scoring, refiner.samples, corrected.peaks.values)
        key = {"name": name, "budget": table.budget, "surrogate": guide, "normals": run.model.size}
        name = f"rare-{fingerprint(key)}"
        found, solves, seconds = by_layers(
            run, target, name, table.error, table.budget, scoring, workers
        )
    if found is None:
        return Steered(None, math.inf, table.error, solves, 0, seconds)
    if found.mesh_error is None or found.mesh_error is error:
        found = measured(found)
    failed = len(found.samples.survey.accounts()[0])
    estimate, reached = found.estimate()
    if estimate and proposer and reached > SURE:  # a few heavy weights say nothing of the unseen
        high = max(estimate.interval[1], corrected.probabilities([event])[event].interval[1])
        estimate = replace(estimate, interval=(estimate.interval[0], high))
    is_blind = _is_blind(found, corrected)
    return Steered(estimate, reached, table.error, solves, failed, seconds, found, is_blind)


def _is_blind(found: Weighted, corrected: Corrected) -> bool:
    """Whether more plain samples did not converge, or may fail by the mesh's doubt, than it allows.

    Neither kind raises the lower end of plain sampling's interval, so the two intervals still overlap.
    """
    if (estimate := found.estimate()[0]) is None:
        return False
    _, likely, most = corrected.ends(found.event.quantity)
    counts = np.array([np.isnan(likely).sum(), (~(most <= found.event.limit)).sum()])
    lost = (found.weights * np.isnan(found.peaks).any(axis=2)).sum() * found.together
    allowed = np.array([lost / len(found.weights), estimate.interval[1]])
    return bool((allowed < binomial_interval(counts, 0, len(likely))[0]).any())


def _near(found: Weighted) -> Array:
    """The numbers of the converged samples that hold nine tenths of the probability."""
    shares = np.where(np.isnan(found.peaks).any(axis=(1, 2)), 0, found.failing())
    order = np.argsort(-shares, kind="stable")
    return np.sort(order[np.cumsum(shares[order]) - shares[order] < 0.9 * shares.sum()])
