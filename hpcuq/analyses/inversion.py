"""A study and its measurements as an inverse problem, which gives ensembles of specimens."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcuq.analyses import memory, pooled
from hpcuq.analyses.chains import STATES, Draws, Sampling
from hpcuq.analyses.explaining import Explanation, Fitter, explain
from hpcuq.analyses.specimen_model import SpecimenModel, seen
from hpcuq.analyses.survival import survivors
from hpcuq.arrays import Array
from hpcuq.errors import InputError, RunError, at
from hpcuq.fields import generator
from hpcuq.inference.checkpoint import Clock
from hpcuq.inference.ensemble import MEMBERS_EACH, default_members
from hpcuq.inference.proxy import Curves
from hpcuq.inference.result import CHECKED, misfit_of
from hpcuq.inference.tempering import Stage
from hpcuq.measurements import Observation
from hpcuq.memory import memory_here
from hpcuq.model import Model
from hpcuq.model.inputs import Fields
from hpcuq.model.observation import require_plausible
from hpcuq.model.unknowns import MOST_NORMALS, Unknowns
from hpcuq.parallel import Workers, World
from hpcuq.runs.specimen import EnsembleFile
from hpcuq.runs.verdict import rejection
from hpcuq.study import StudyFile
from hpcuq.study.measurements import Inference

MAX_NORMALS = 20_000
_MEMBERS = 1000  # of the chains, by default
_FEW_TERMS = 300  # of a chaos, up to which it takes more modes than the study has normals

Keep = Callable[[Mapping[str, Any], Mapping[str, Any]], None]


def require_identifiable(file: StudyFile) -> None:
    study = file.study
    with at(file.path):
        if not study.solves:
            raise InputError("identifying needs displacements, from a [material] or a [solver]")
        if study.solver and study.measurements and study.measurements.forces:
            raise InputError("measurements.forces: another solver gives no forces")
        if study.measurements is None:
            raise InputError(
                "identifying needs a table [measurements] with `noise`, the standard deviation of "
                "a measured displacement in the mesh's units"
            )
        if not study.inputs:
            raise InputError("no material parameter or load is random, so nothing to identify")
        for name in study.inputs:
            if not study.fields[name].distribution.monotone:
                raise InputError(
                    f"fields.{name}.marginal: this construction squares its Gaussians, so no "
                    'update can move them. Use construction = "translation", which keeps the '
                    "marginal; `hpcuq check` shows the correlation length that each gives"
                )
            if study.fields[name].random_phases:
                raise InputError(f"fields.{name}: no update can move random_phases; leave them out")
    if (normals := sum(file.fields()[name].size for name in study.inputs)) > MAX_NORMALS:
        raise InputError(
            f"{file.path}: the fields take {normals:,} normals, and at most {MAX_NORMALS:,} can be "
            'identified. Use sampler = "karhunen-loeve", with no grid'
        )


class Inversion:
    """A posterior that an `earlier` release began goes on under that one's assumptions."""

    def __init__(
        self, model: Model, observation: Observation, world: World, earlier: bool = False
    ) -> None:
        study, self.observation, self.world = model.study, observation, world
        self.model, self.settings = model, study.inference or Inference()
        self.method = self.settings.method_for(derivatives=not (study.solver or earlier))
        self.doubts = self.settings.prior == "flexible" and not earlier
        self.survived = study.survives and not earlier
        self.unknowns = Unknowns(model)
        self.specimen = SpecimenModel(self.unknowns, observation, world)
        self.by_chains = self.method in ("gauss-newton", "mcmc")
        default = (
            _MEMBERS if self.method == "gauss-newton" else default_members(self.unknowns.normals)
        )
        self.members = self.settings.members or default
        self._found: tuple[Explanation, Fitter] | None = None

    @property
    def modes(self) -> int:
        """The most that the ensemble or the chaos infers."""
        most = self.members // MEMBERS_EACH
        if self.method != "chaos":
            return most
        few = max(k for k in range(1, _FEW_TERMS) if self._terms(k) <= _FEW_TERMS)
        return min(most, max(self.unknowns.normals, few))

    @property
    def solves(self) -> int:
        """Roughly, for one ensemble."""
        each = {"gauss-newton": STATES + 1, "mcmc": self.settings.thin, "ensemble": 45, "chaos": 10}
        return (each[self.method] + self.survived) * self.members

    def _terms(self, modes: int) -> int:
        return math.comb(modes + self.settings.degree, self.settings.degree)

    def _chaos_samples(self, terms: int) -> int:
        return self.settings.members or max(3 * terms, 200)

    def needs(self, threads: int) -> list[memory.Need]:
        """The memory of the solves, of the update and of the report."""
        values, sites, rows, terms = (
            self.observation.size,
            len(self.unknowns.owners),
            self.members,
            0,
        )
        what, remedy = f"an ensemble of {rows:,}", "lower inference.members"
        if self.method == "chaos":
            rows = max(rows, self._chaos_samples(terms := self._terms(self.modes)))
            what, remedy = f"a chaos of {terms:,} terms", "lower inference.degree"
        normals = min(self.unknowns.normals, MOST_NORMALS)
        each = 2 * STATES * (sites + normals + self.unknowns.normals)
        each += 0 if self.by_chains else 2 * values + 6 * min(self.modes, sites) + 2 * terms
        fitting = 3 * sites * min(sites, normals + 1000) + 4 * values * min(sites + 64, 400)
        size = 8.0 * (rows * each + fitting) + 16.0 * terms**2
        sampling = memory.sampling(self.model.file, True, self.model.size, threads)
        update = replace(sampling, size=sampling.size + size, what=what, remedy=remedy)
        return [sampling, update, *memory.reporting(self.model)]

    def check(self) -> None:
        """Refuse now what would fail or be nonsense after all the solves."""
        memory.require(self.needs(self.world.threads), memory_here())
        normals = np.random.default_rng(0).standard_normal((8, self.unknowns.normals))
        # Another solver works in a temporary folder, since the run's does not exist yet.
        model = Model(self.model.file) if self.model.study.solver else self.model
        with model.observing(self.observation.steps, self.specimen.kept) as trial:
            solutions = trial.at(normals)
        if not (good := [seen(s) for s in solutions if not s.failure]):
            raise RunError(f"none of 8 samples of the prior converged: {solutions[0].failure}")
        require_plausible(self.observation, good)

    def fields(
        self, members: Mapping[str, Array], k: int, number: int, names: Sequence[str]
    ) -> Fields:
        """Of member k. The fields that the solver does not feel take the normals of `number`."""
        given = self.model.inputs.split(members["normals"][k])
        return self.model.inputs.draw(number, given, names, self.departures(members, k))

    def departures(self, members: Mapping[str, Array], k: int) -> Fields:
        return self.unknowns.departures(members["departures"][k]) if "departures" in members else {}

    def ensemble(self, file: EnsembleFile, label: str, workers: Workers) -> dict[str, Array]:
        """The members. It goes on from what the file holds, and stores its progress there."""
        world, start = workers.world, time.perf_counter()
        arrays, notes = world.on_root(file.read)
        if "normals" in arrays:
            return arrays
        seed = int(generator(self.model.study.seed, "posterior", file.number).integers(2**31))

        def seconds() -> float:
            return notes.get("seconds", 0) + time.perf_counter() - start

        def keep(state: Mapping[str, Any], about: Mapping[str, Any]) -> None:
            file.write(
                {k: np.asarray(v) for k, v in state.items()}, {**about, "seconds": seconds()}
            )

        with workers.console.progress(label, 100) as show:
            members, about = self.specimen.shared.led(
                lambda: self._infer(arrays, notes, seed, keep, show, file.number == 0)
            )
        first = file.number * self.members
        chosen, numbers = np.arange(self.members), range(first, first + self.members)
        if self.survived and not about["rejected"]:

            def draw(k: int, number: int, names: Sequence[str]) -> Fields:
                return self.fields(members, k, number, names)

            count, steps = len(members["normals"]), self.observation.steps
            chosen, members["numbers"], found = survivors(
                self.model, steps, draw, count, numbers, world
            )
            about["solves"] += found.pop("solves")
            about["failed_solves"] += found.pop("failed")
            about["survival"] = found
        members |= {name: members[name][chosen] for name in ("normals", "departures")}
        world.on_root(lambda: keep(members, about))
        return members

    def _explained(
        self, arrays: dict[str, Array], notes: dict[str, Any]
    ) -> tuple[Explanation, Fitter]:
        """It is the same for every ensemble."""
        if self._found is None:
            if "explanation" in notes:
                found = Explanation.read(arrays, notes["explanation"])
                family = self.unknowns.family(found.modes, self.doubts)
            else:
                found, family = explain(self.specimen, self.doubts)
            curves = Curves(found.curves, self.unknowns.owners)
            self._found = found, Fitter(self.specimen, family, curves)
        return self._found

    def _infer(
        self,
        arrays: dict[str, Array],
        notes: dict[str, Any],
        seed: int,
        keep: Keep,
        show: Callable[[int], None],
        is_first: bool,
    ) -> tuple[dict[str, Array], dict[str, Any]]:
        """On rank 0: candidates for the members, and what is known of them."""
        if "explanation" not in notes:  # an earlier release's steps are of no use
            arrays, notes = {}, {}
        (found, fitter), shared = self._explained(arrays, notes), self.specimen.shared
        # All ensembles share the explanation, so only one counts its solves.
        before = found.about["solves"] * is_first, found.about["failed"] * is_first
        shared.solves, shared.failed = notes.get("counts", before)
        fixed, explanation = found.stored()

        def checkpoint(state: Mapping[str, Any], about: Mapping[str, Any]) -> None:
            counts = {"explanation": explanation, "counts": (shared.solves, shared.failed)}
            keep({**fixed, **state}, {**about, **counts})

        if not notes:
            checkpoint({}, {})
        show(20)
        sample = self._chains if self.by_chains else self._pooled
        draws = sample(arrays, notes, seed, checkpoint, lambda share: show(20 + int(80 * share)))
        stated, normals = fitter.family.stated, draws.stated @ found.modes
        if len(found.modes) < self.unknowns.normals:
            fine = np.random.default_rng(seed).standard_normal(normals.shape)
            normals += fine - fine @ found.modes.T @ found.modes
        departures = draws.x - stated.mean - draws.stated @ stated.rows[: len(found.modes)]
        residuals, misfit = self._fit(found, draws.inferred[:CHECKED])
        about = {
            key: found.about[key] for key in ("widening", "unresolved", "mesh_solves", "unmeasured")
        }
        about |= {"method": self.method, "misfit": misfit, "priors": found.priors(fitter)}
        about |= draws.about | {"solves": shared.solves, "failed_solves": shared.failed}
        about["rejected"] = rejection(self.observation, residuals, about)
        members = {"normals": normals, "departures": departures.astype(np.float32)}
        return members | {"residuals": residuals}, about

    def _chains(
        self,
        arrays: dict[str, Array],
        notes: dict[str, Any],
        seed: int,
        keep: Keep,
        show: Callable[[float], None],
    ) -> Draws:
        (found, fitter), clock = self._explained(arrays, notes), Clock()

        def now_and_then(paths: Mapping[str, Any], share: float) -> None:
            show(share)
            if clock.is_due():
                keep(paths, {})

        sweeps = -(-self.settings.thin // STATES) if self.method == "mcmc" else 1
        paths = {name: list(own) for name, own in arrays.items() if name.startswith("chains/")}
        return Sampling(fitter, found, self.members, sweeps, seed)(paths, now_and_then)

    def _pooled(
        self,
        arrays: dict[str, Array],
        notes: dict[str, Any],
        seed: int,
        keep: Keep,
        show: Callable[[float], None],
    ) -> Draws:
        (found, fitter), first = self._explained(arrays, notes), list[float]()

        def each_step(stage: Stage) -> None:
            keep(
                {"state": stage.state},
                {"stage": {k: v for k, v in vars(stage).items() if k != "state"}},
            )
            # The weight grows geometrically, and the first one shows how far there is to go.
            first.append(min(stage.weight, 0.5))
            show(0.9 * np.clip(1 - np.log(stage.weight) / np.log(first[0]), 0, 1))

        resume = Stage(arrays["state"], **notes["stage"]) if "stage" in notes else None
        expansion = None
        if self.method == "chaos":
            terms = self._terms(min(self.modes, len(self.unknowns.owners)))
            expansion = self.settings.degree, self._chaos_samples(terms)
        options = {"seed": seed, "resume": resume}
        return pooled.updated(
            fitter, found, self.members, self.modes, expansion, options, each_step
        )

    def _fit(self, found: Explanation, x: Array) -> tuple[Array, float | None]:
        """The mean residual of every measured value, and the misfit, less the model's own error."""
        observation, squares = self.observation, []
        total, explained = np.zeros(observation.count), np.zeros(observation.size)
        for solution in self.specimen.model.at(x):
            if solution.failure:
                squares.append(np.nan)
                continue
            residuals, few = (
                observation.residuals(*seen(solution)),
                observation.condensed(*seen(solution)),
            )
            left = found.unexplained(few)
            squares.append(residuals @ residuals - few @ few + few @ left)
            total, explained = total + residuals, explained + few - left
        misfit = misfit_of(np.array(squares).clip(min=0), len(total))
        mean = (total - observation.spread(explained)) / max(np.isfinite(squares).sum(), 1)
        return mean, misfit if np.isfinite(misfit) else None
