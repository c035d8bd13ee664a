"""A study as a function of standard normals. Every analysis goes through it."""

import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hpcuq.arrays import Array, finite
from hpcuq.errors import InputError
from hpcuq.fields import Joint
from hpcuq.mesh import Mesh
from hpcuq.model.criterion import Criterion
from hpcuq.model.derivatives import Linearised
from hpcuq.model.events import RATIO, STRESS, Event, events_of
from hpcuq.model.inputs import Fields, Inputs
from hpcuq.model.probe import Probe, probe
from hpcuq.model.slopes import JudgedSlopes
from hpcuq.model.solvers.external import external_solver
from hpcuq.model.solvers.protocol import Backend, BuiltIn, Result
from hpcuq.model.turns import Turns, batch_size
from hpcuq.parallel import World
from hpcuq.parallel.world import own_threads
from hpcuq.risk import MEASURES
from hpcuq.store import Sample
from hpcuq.study import StudyLike, load

# Arrays with one row for each sample, named as they are stored: "fields/NAME" and "outputs/NAME".
Batch = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One row for each sample, over all load steps.

    Where a solve failed, `peak` and `ratio` are infinite, so that no tool takes it for safe.
    """

    converged: Array
    peak: Array  # the largest judged stress
    ratio: Array  # the largest judged stress over strength; NaN if the study has no strength
    place: Array  # (n, 3): where the ratio is largest, or with no strength the stress
    failures: Mapping[int, str]  # why each row that failed did so
    fields: Mapping[str, Array]  # these two are filled on request
    outputs: Mapping[str, Array]  # (n, load steps, ...)


class Model:
    """standard normals → fields → solution → judged stress.

    `study` is a path, a dict or a `Study`. Samplers and the solver are set up on first use. Another
    solver's folders go into `work`. It may be called from several threads.
    """

    def __init__(self, study: StudyLike, work: Path | str | None = None) -> None:
        self.file = load(study)
        self.study, self.work = self.file.study, Path(work or tempfile.gettempdir())
        self.probe: Probe | None = None  # a run keeps it, so that reading it takes no solve
        self.recall: Callable[[], Array | None] = lambda: None  # gives `nominal_states`, if known
        self._solver: Backend | None = None
        self._setting_up = threading.Lock()

    def __reduce__(self) -> tuple[type["Model"], tuple[StudyLike, Path]]:
        """Another process reads the study again."""
        return Model, (self.study, self.work)

    def __repr__(self) -> str:
        return f"<hpcuq.Model of {self.file.path}, with the fields {', '.join(self.study.fields)}>"

    def __call__(self, normals: ArrayLike, *, arrays: bool = False, threads: int = 0) -> Evaluation:
        """Solve for each row of `normals`, (n, size), on `threads` threads or all allowed cores.

        With `arrays`, the result holds the fields and the kept outputs too.
        """
        rows = np.atleast_2d(finite("normals", normals))
        if rows.ndim != 2 or rows.shape[1] != self.size or not len(rows):
            raise InputError(f"normals must have the shape (n, {self.size}), not {rows.shape}")

        world = World(threads or own_threads())
        batch_rows = min(self.batch, -(-len(rows) // world.threads))  # so that no thread is idle

        def part(first: int) -> tuple[dict[str, Array], dict[int, str]]:
            samples = self.at(rows[first : first + batch_rows])
            batch = stacked([sample.arrays for sample in samples])
            failures = {first + i: s.failure for i, s in enumerate(samples) if s.failure}
            return self.outcome(batch) | (batch if arrays else {}), failures

        with threadpool_limits(1):
            self.prepare()
            parts = world.map_threads(part, range(0, len(rows), batch_rows))
        found = {key: np.concatenate([p[key] for p, _ in parts]) for key in parts[0][0]}
        good = found["converged"]
        return Evaluation(
            good,
            np.where(good, found["peak"], np.inf).astype(float),
            np.where(good, found["ratio"], np.inf).astype(float),
            found["place"],
            {row: why for _, failures in parts for row, why in failures.items()},
            _group(found, "fields/"),
            _group(found, "outputs/"),
        )

    def linearise(
        self, normals: ArrayLike, *, tolerance: float = 1e-4, factorise: bool = False
    ) -> Linearised:
        """Solve for one row of normals, (size,), and give the derivatives there.

        `tolerance` is their relative residual. With `factorise` the sample gets a factor of its own,
        which pays for hundreds of products. A solve that fails raises `RunError`.
        """
        if self.study.solver:
            raise InputError(f"{self.file.path}: only the built-in solver gives derivatives")
        if not self.is_prepared:
            with threadpool_limits(1):
                self.prepare()
        assert isinstance(self.solver, BuiltIn)
        joint, solver = self.inputs.joint, self.solver.solver
        return Linearised(self.file, joint, solver, normals, tolerance, factorise)

    def gradient(self, normals: ArrayLike, *, tolerance: float = 1e-4) -> tuple[float, Array]:
        """Of one row of normals: the `ratio`, or with no strength the `peak`, and its gradient."""
        return self.slopes(normals, tolerance).worst(
            RATIO if self.study.failure.strengths() else STRESS
        )

    def slopes(self, normals: ArrayLike, tolerance: float = 1e-4) -> JudgedSlopes:
        """The derivatives of what is judged."""
        name = self.study.failure.stress
        output = MEASURES[name].tensor if self._judges_tensor else name
        return JudgedSlopes(self.criterion, self.linearise(normals, tolerance=tolerance), output)

    @property
    def size(self) -> int:
        """How many standard normals one sample takes."""
        return self.inputs.joint.size

    @property
    def names(self) -> list[str]:
        """The field to which each normal belongs."""
        return [name for name, f in self.inputs.joint.fields.items() for _ in range(f.size)]

    def normals(self, number: int) -> Array:
        """(size,): those from which a run draws the sample with this number."""
        if not isinstance(number, Integral) or number < 0:
            raise InputError(f"a sample's number is an integer from 0, not {number!r}")
        return self.inputs.normals(number)

    @property
    def mesh(self) -> Mesh:
        """The study's mesh. Raises InputError if it has none."""
        if self.file.mesh is None:
            raise InputError(f"{self.file.path}: there is no [mesh]")
        return self.file.mesh

    @cached_property
    def inputs(self) -> Inputs:
        """Makes the fields from a row of normals, or from a sample's number."""
        with threadpool_limits(1):  # a threaded BLAS would make the last bits depend on the threads
            return Inputs(self.file.joint(), self.study.seed)

    @cached_property
    def criterion(self) -> Criterion:
        """Judges a stress, as `[failure]` says."""
        return Criterion(self.file, self.mesh, None if self.study.solver else self._probed)

    def _probed(self) -> Probe:
        if self.probe is None:
            solver = self.solver
            assert isinstance(solver, BuiltIn)
            with threadpool_limits(1):
                draws = (
                    replace(self.inputs, seed=0).draw(n, {}, self.study.inputs) for n in (0, 1)
                )
                self.probe = probe(solver.solver, map(solver.values, draws))
        return self.probe

    @property
    def events(self) -> list[Event]:
        """Those whose probability the study asks for: rupture, and each threshold."""
        return events_of(self.study.failure)

    @property
    def solver(self) -> Backend:
        """The built-in solver or the study's other one, which is set up on first use."""
        with self._setting_up:
            if self._solver is None and (table := self.study.solver):
                self._solver = external_solver(table, self.mesh, self.study.kept, self.work)
            elif self._solver is None:
                with threadpool_limits(1):
                    solver = self.file.solver(self.recall())
                self._solver = BuiltIn(solver, self.study.kept, self.file.values)
            return self._solver

    def nominal_states(self) -> Array | None:
        """Of the built-in solver, which each save it some factorisations."""
        solver = self.solver
        return solver.solver.states if isinstance(solver, BuiltIn) else None

    @cached_property
    def batch(self) -> int:
        """How many samples are best solved in one call."""
        if self.study.material is None:
            return 1
        return batch_size(self.mesh, self.study.stages)

    @cached_property
    def _turns(self) -> Turns:
        sizes = (field.size for field in self.inputs.joint.fields.values())
        return Turns(self.file.mesh if self.study.material else None, max(sizes, default=0))

    def check(self) -> None:
        """Refuse now what would otherwise be refused after the solves, or when they are read."""
        if self.study.solves:
            self.criterion.check()
        if self.study.correlations:
            _ = self.inputs

    @property
    def is_prepared(self) -> bool:
        """Whether the solver has been set up."""
        return self._solver is not None

    def prepare(self) -> Self:
        """Set up now what solving needs, before threads share the model."""
        _ = self.inputs, self.solver, self._turns, self.criterion.sites
        return self

    def observing(self, steps: int, kept: Sequence[str], joint: Joint | None = None) -> "Model":
        """The same chain in double precision, up to these outputs of the first `steps`.

        With a `joint`, its normals are those of that.
        """
        solver, shorter = self.prepare().solver, Model(self.file, self.work)
        shorter.criterion, shorter._turns = self.criterion, self._turns
        shorter.inputs = Inputs(joint or self.inputs.joint, self.study.seed, np.float64)
        if isinstance(solver, BuiltIn):
            shorter._solver = BuiltIn(solver.solver.until(steps), kept, solver.values, np.float64)
        elif table := self.study.solver:
            other = external_solver(table, self.mesh, sorted({*kept, *self.study.kept}), self.work)
            shorter._solver = replace(other, precision=np.float64)
        return shorter

    def samples(
        self, numbers: Sequence[int], draw: Callable[[int], Fields] | None = None
    ) -> list[Sample]:
        """Draw and solve. `draw(number)` gives other fields than the prior's."""
        return self._chain(lambda: {str(n): (draw or self.inputs.draw)(n) for n in numbers})

    def drawn(self, numbers: Sequence[int]) -> list[Sample]:
        """The fields alone."""
        start = time.perf_counter()
        drawn = [self.inputs.draw(number) for number in numbers]
        seconds = {"sample": (time.perf_counter() - start) / len(drawn)}
        return [sample_of(fields, Result({}, None), seconds) for fields in drawn]

    def at(self, normals: Array, label: str = "row") -> list[Sample]:
        """Solve for each row of normals. `label` names another solver's folders."""
        return self._chain(lambda: {f"{label}-{i}": self.inputs(z) for i, z in enumerate(normals)})

    def solved(self, fields: Fields) -> Sample:
        """For fields that come from no normals."""
        return self._chain(lambda: {"trial": fields})[0]

    def solved_together(self, draws: Sequence[Fields]) -> list[Sample]:
        """As `solved`, for several samples' fields in one batch."""
        return self._chain(lambda: {f"trial-{i}": fields for i, fields in enumerate(draws)})

    def _chain(self, draw: Callable[[], Mapping[str, Fields]]) -> list[Sample]:
        solver = self.solver
        with self._turns:
            start = time.perf_counter()
            drawn = draw()
            middle = time.perf_counter()
            results = solver(drawn, self._turns.giving_way)
            times = {"sample": middle - start, "solve": time.perf_counter() - middle}
            seconds = {stage: total / len(drawn) for stage, total in times.items()}
            return [sample_of(*pair, seconds) for pair in zip(drawn.values(), results, strict=True)]

    def stored_as(self, measure: str) -> str:
        """The array of a batch from which a measure of stress is taken."""
        return f"outputs/{measure if measure in self.study.kept else MEASURES[measure].tensor}"

    def measure(self, batch: Batch, name: str, steps: slice = slice(None)) -> Array:
        """(samples, steps, P)."""
        stored = batch[self.stored_as(name)][:, steps]
        return stored if name in self.study.kept else MEASURES[name].of(stored)

    def field(self, batch: Batch, name: str) -> Array:
        """(samples, P): a random number is repeated at every point."""
        values = batch[f"fields/{name}"]
        return np.broadcast_to(values, (len(values), len(self.mesh.quadrature_points)))

    @property
    def judged_from(self) -> list[str]:
        """The arrays of a batch that `judge` needs."""
        strengths = (f"fields/{name}" for name in self.study.strength_fields)
        return [self.judged_output, *strengths]

    @property
    def judged_output(self) -> str:
        """The array of a batch from which the judged stress is taken."""
        name = self.study.failure.stress
        return f"outputs/{MEASURES[name].tensor}" if self._judges_tensor else self.stored_as(name)

    def stress_of(self, batch: Batch, steps: slice = slice(None)) -> Array:
        """What `Criterion.judge` takes."""
        if self._judges_tensor:
            return batch[self.judged_output][:, steps]
        return self.measure(batch, self.study.failure.stress, steps)

    @property
    def _judges_tensor(self) -> bool:
        failure = self.study.failure
        return failure.takes_tensor and MEASURES[failure.stress].tensor in self.study.kept

    def judge(self, batch: Batch, steps: slice = slice(None)) -> list[Array]:
        """See `Criterion.judge`."""
        strength = self.criterion.strength(_group(batch, "fields/"))
        return self.criterion.judge(self.stress_of(batch, steps), strength)

    def peaks(self, batch: Batch, steps: slice = slice(None)) -> Array:
        """(samples, 2): `Criterion.peaks` over these load steps."""
        return self.criterion.peaks(self.judge(batch, steps)).max(axis=1)

    def outcome(self, batch: Batch, steps: slice = slice(None)) -> dict[str, Array]:
        """`converged`, `peak`, `ratio` and `place`, as in `Evaluation`, but NaN where a solve failed."""
        found = [self.criterion.worst(values) for values in self.judge(batch, steps)]
        peak, (last, sites) = found[0][0].max(axis=1), found[-1]
        good, worst = ~np.isnan(peak), sites[np.arange(len(peak)), last.argmax(axis=1)]
        place = np.where(good[:, None], self.criterion.sites.positions[worst], np.nan)
        ratio = last.max(axis=1) if len(found) > 1 else np.full_like(peak, np.nan)
        return {"converged": good, "peak": peak, "ratio": ratio, "place": place}

    def close(self) -> None:
        """Stop another solver's processes."""
        if self.study.solver and self._solver:
            self._solver.close()
            self._solver = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def sample_of(fields: Fields, result: Result, seconds: Mapping[str, float]) -> Sample:
    arrays = {f"fields/{name}": values for name, values in fields.items()}
    arrays |= {f"outputs/{name}": values for name, values in result.outputs.items()}
    return Sample(arrays, result.failure, seconds)


def stacked(samples: Sequence[Mapping[str, Array]], prefix: str = "") -> dict[str, Array]:
    return {prefix + name: np.stack([s[name] for s in samples]) for name in samples[0]}


def _group(batch: Batch, prefix: str) -> dict[str, Array]:
    return {key.removeprefix(prefix): a for key, a in batch.items() if key.startswith(prefix)}
