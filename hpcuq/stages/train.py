"""`hpcuq train`: fit the surrogate to the first samples of a run, and calibrate it on the next."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, RunError, require_memory
from hpcuq.mesh import Mesh, lattice_of
from hpcuq.parallel import Interrupted
from hpcuq.parallel.signals import stop_when_safe
from hpcuq.stages.context import Context, duration
from hpcuq.stages.runs import PRIOR, Run, field_names, open_run
from hpcuq.store import Survey, files
from hpcuq.study.results import Surrogate as SurrogateTable

if TYPE_CHECKING:  # torch takes seconds to import, and most commands do without it
    from hpcuq.surrogate import Surrogate, Training

_CHECKPOINT_SECONDS = 30.0


def settings_of(run: Run) -> SurrogateTable:
    if run.study.surrogate is None:
        raise InputError(
            f"the study in {run.folder.path} has no [surrogate]. Add that table, which may be "
            "empty, and repeat `hpcuq run`; the solves are reused"
        )
    return run.study.surrogate


def split(run: Run) -> tuple[range, range, range]:
    """The numbers of the training, calibration and test samples."""
    table = settings_of(run)
    assert table.train is not None and table.calibrate is not None
    end = table.train + table.calibrate
    return range(table.train), range(table.train, end), range(end, run.study.samples)


def sites_of(mesh: Mesh) -> Array:
    """The quadrature points as an image whose channels run through the thinnest direction."""
    if (lattice := lattice_of(mesh.quadrature_points)) is None:
        raise InputError("surrogate.network: 'dense-ed' needs a mesh whose cells form a grid")
    return np.moveaxis(lattice.index, int(np.argmin(lattice.index.shape)), 0)


def examples(run: Run, survey: Survey) -> tuple[Array, Array]:
    """Inputs (n, P, fields) and outputs (n, P, measures) of the converged samples, at full load."""
    inputs, outputs = run.study.inputs, settings_of(run).outputs or []
    points = len(run.mesh.quadrature_points)
    size = 16.0 * survey.count * points * (len(inputs) + len(outputs))
    require_memory(size, f"a surrogate on {survey.count:,} samples", "lower surrogate.train")
    x, y = (np.empty((survey.count, points, len(names)), np.float32) for names in (inputs, outputs))
    done = 0
    for batch in survey.batches([*field_names(inputs), *map(run.stored_name, outputs)]):
        good = batch["converged"]
        rows = slice(done, done := done + int(good.sum()))
        for i, name in enumerate(inputs):
            x[rows, :, i] = run.field(batch, name)[good]
        for i, name in enumerate(outputs):
            y[rows, :, i] = run.measure(batch, name, slice(-1, None))[good, 0]
    return x[:done], y[:done]


def is_trained(run: Run) -> bool:
    return run.study.surrogate is not None and files.is_intact(run.surrogate_path, run.folder.key)


def load_surrogate(run: Run) -> tuple["Surrogate", dict[str, Any]]:
    """The surrogate of the run's latest settings, and the notes stored with it."""
    settings_of(run)
    if not is_trained(run):
        state = "is damaged" if run.surrogate_path.exists() else "is not trained yet"
        raise RunError(f"the surrogate {state}. Next: {run.command('train')}")
    from hpcuq.surrogate import Surrogate

    arrays, notes = files.read_all(run.surrogate_path)
    return Surrogate.restore(arrays, notes), notes


def train(folder: Path | str | Run, context: Context | None = None) -> Run:
    run, context = folder if isinstance(folder, Run) else open_run(folder), context or Context()
    table, world, say = settings_of(run), context.world, context.console.say
    if world.task and world.task.index:
        say("The array's first task trains the surrogate.")
        return run
    if world.on_root(lambda: is_trained(run)):
        say("The surrogate is already trained.")
        return run
    training_numbers, calibration_numbers, _ = split(run)
    needed = [range(calibration_numbers.stop)]
    survey = world.on_root(lambda: run.survey(context, PRIOR, needed))
    if survey.missing:
        raise run.incomplete(survey, PRIOR)
    x, y = examples(run, survey.within(training_numbers))
    if len(x) < 4:
        raise RunError(f"only {len(x)} of the {len(training_numbers)} training samples converged")

    from hpcuq.surrogate import Settings, Training, calibrate, team_of

    options = table.model_dump(exclude={"outputs", "train", "calibrate"})
    with team_of(world) as team:
        training = Training(
            x, y, sites_of(run.mesh), Settings(**options, seed=run.study.seed), team
        )
        seconds = _fit(run, training, context)
        if world.is_root:
            held_out = examples(run, survey.within(calibration_numbers))
            arrays, notes = calibrate(training.surrogate(), *held_out, team).stored()
            notes |= {"settings": table.model_dump(), "inputs": run.study.inputs}
            notes |= {"trained_on": len(x), "seconds": seconds, "device": team.device.type}
            files.write_sealed(run.surrogate_path, arrays, notes, run.folder.key)
            checkpoint_path(run).unlink(missing_ok=True)
        team.anyone(False)  # the others wait for the file
    say(f"Trained the surrogate on {len(x):,} samples in {duration(seconds)} ({team.device.type}).")
    return run


def checkpoint_path(run: Run) -> Path:
    return run.surrogate_path.with_suffix(".checkpoint.h5")


def _fit(run: Run, training: "Training", context: Context) -> float:
    """Train to the end from the checkpoint, if there is one. Returns the seconds of all attempts."""
    path, team, earlier = checkpoint_path(run), training.team, 0.0
    path.parent.mkdir(exist_ok=True)
    # One process reads for all: on a network file system they might see different files.
    found = (
        files.read_all(path) if not team.rank and files.is_intact(path, run.folder.key) else None
    )
    if found:
        training.resume(found[0])
        earlier = found[1]["seconds"]
        context.console.say(f"Resuming the training at step {training.step:,}.")
    elif not team.rank and path.exists():
        context.console.say(f"Damaged, so the training starts again: {path}")
    training.follow_first_process()

    start = saved = time.monotonic()
    progress = context.console.progress("Training", training.steps, training.step)
    with stop_when_safe() as stop, progress as show:
        while training.step < training.steps:
            training.advance()
            show(training.step)
            stopping = team.anyone(stop.requested)
            now = time.monotonic()
            if not team.rank and (stopping or now - saved > _CHECKPOINT_SECONDS):
                notes = {"format": 1, "seconds": earlier + now - start}
                files.write_sealed(path, training.state(), notes, run.folder.key)
                saved = now
            if stopping:
                raise Interrupted
    return earlier + time.monotonic() - start
