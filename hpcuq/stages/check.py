"""`hpcuq check`: read a study, solve one sample, and say what the whole run will cost."""

import time
from pathlib import Path

from threadpoolctl import threadpool_limits

from hpcuq.errors import RunError
from hpcuq.stages.context import Context, duration
from hpcuq.stages.solve import Simulation, sample_bytes
from hpcuq.study import StudyFile, load


def check(study: Path | str, context: Context | None = None) -> None:
    context = context or Context()
    workers = sum(context.world.gather(context.world.threads))
    context.world.on_root(lambda: _check(load(study), context, workers))


@threadpool_limits.wrap(limits=1)
def _check(file: StudyFile, context: Context, workers: int) -> None:
    say, study, start = context.console.say, file.study, time.perf_counter()
    simulation = Simulation.of(file, study.solves)
    setup = time.perf_counter() - start
    if mesh := file.mesh:
        say(f"Mesh: {len(mesh.cells):,} elements, {mesh.points.size:,} unknowns")
    for name, field in simulation.fields.items():
        say(f"Field {name}: {field.sampler.method}, covariance error {field.sampler.error:.1g}")

    samples: list[tuple[float, str | None]] = []
    start = time.perf_counter()
    while len(samples) < 20 and time.perf_counter() - start < 1:
        sample = simulation(len(samples))
        samples.append((sum(sample.seconds.values()), sample.failure))
    each = sorted(seconds for seconds, _ in samples)[(len(samples) - 1) // 2]
    failures = [why for _, why in samples if why]
    say(f"One sample: {duration(each)}, after {duration(setup)} of set-up")
    size = study.samples * sample_bytes(file, study.solves)
    say(
        f"All {study.samples:,} samples: about {duration(setup + study.samples * each / workers)} "
        f"on {workers} cores, and {size / 1e9:.2g} GB of disk"
    )
    if failures:
        raise RunError(f"{len(failures)} of {len(samples)} trial samples failed: {failures[0]}")
