"""`hpcuq submit`: the SLURM chain solve → train → report, or with data identify → report."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hpcuq.errors import InputError
from hpcuq.parallel import slurm
from hpcuq.parallel.mpi import srun_plugin
from hpcuq.stages import specimen
from hpcuq.stages.context import Context
from hpcuq.stages.identify import prepare, read_specimen, start_run
from hpcuq.stages.run import check_stages
from hpcuq.stages.runs import existing_folder, start_folder
from hpcuq.stages.simulation import Simulation
from hpcuq.store import files
from hpcuq.study import load

_ONE_PROCESS = ("--nodes=1", "--ntasks=1", "--ntasks-per-node=1")


def submit(
    study: Path | str,
    out: Path | str,
    context: Context,
    *,
    data: Sequence[Path] = (),
    array: str | None = None,
    options: Sequence[str] = (),
    stage_options: Mapping[str, Sequence[str]],
    mpi: str | None = None,
    threads: int | None = None,
    dry_run: bool = False,
) -> None:
    """`options` go to sbatch for every job, and `stage_options` after them for one job each."""
    file, out, say = load(study), Path(out).resolve(), context.console.say
    if array:
        slurm.require_even_array(array)
    everything = [*options, *(o for own in stage_options.values() for o in own)]
    if any(option.startswith(("--array", "-a", "--wrap")) for option in everything):
        raise InputError("give the array as hpcuq submit's own --array, and leave --wrap out")
    check_stages(file)
    file.fields()
    if file.study.material:
        file.assembly()
    folder = existing_folder(file, out)
    identifies = data or (folder and specimen.data_path(folder).exists())
    if measured := read_specimen(file, data, out) if identifies else []:
        prepare(file, measured, Simulation(file, True, out), context)

    # The jobs read the folder's copy of the study, so the original may be edited while they wait.
    first = "identify" if measured else "solve" if file.study.solves else "sample"
    stages = {
        "solve": (
            [first, out / "record/study.toml", "--out", out],
            [f"--array={array}"] if array else [],
        )
    }
    if trains := file.study.surrogate and not measured:
        stages["train"] = ["train", out], []
    # With a surrogate, the report first shares out predictions.
    stages["report"] = ["report", out], [] if trains else list(_ONE_PROCESS)
    mpi = mpi or os.environ.get("SLURM_MPI_TYPE") or srun_plugin()
    tail = [f"--threads={threads}"] if threads else []
    jobs = [
        slurm.Job(
            name,
            [sys.executable, "-P", "-m", "hpcuq", *map(str, arguments), *tail],
            [*options, *own, *stage_options.get(name, ())],
            out / "slurm",
            mpi,
        )
        for name, (arguments, own) in stages.items()
    ]

    previous = None
    if dry_run:
        for job in jobs:
            say(f"$ {shlex.join([*job.arguments(previous), str(job.path)])}\n{job.script}")
            previous = f"{job.name.upper()}_JOB"
        return
    slurm.require_accepted(jobs)
    if measured:
        start_run(file, measured, out)
    else:
        start_folder(file, out)
    (out / "slurm").mkdir(exist_ok=True)
    for job in jobs:
        files.write_text(job.path, job.script)
        previous = slurm.submit_job(job, previous)
        say(f"Submitted {job.name} as job {previous}.")
    say(f"Logs go to {out / 'slurm'}. Follow it with: hpcuq status {shlex.quote(str(out))}")
