"""`hpcuq run`: every stage that the study describes."""

from pathlib import Path
from typing import Any

from hpcuq.errors import InputError
from hpcuq.mesh import lattice_of
from hpcuq.stages.context import Context
from hpcuq.stages.report import report
from hpcuq.stages.solve import fill
from hpcuq.stages.train import train
from hpcuq.study import StudyFile, load


def check_stages(file: StudyFile) -> None:
    """Refuse before the solves what a later stage would refuse after them."""
    dense = file.study.surrogate and file.study.surrogate.network == "dense-ed"
    if dense and file.mesh and lattice_of(file.mesh.quadrature_points) is None:
        raise InputError(
            f"{file.path}: surrogate.network: 'dense-ed' needs a mesh whose cells form a grid"
        )


def run(
    study: Path | str, out: Path | str, context: Context | None = None
) -> dict[str, Any] | None:
    """Returns the summary. A task of an array stops after its share of the samples, with None."""
    file, context = load(study), context or Context()
    check_stages(file)
    started = fill(file, Path(out), context, file.study.solves)
    if context.world.task and context.world.task.count > 1:
        verb = "train" if file.study.surrogate else "report"
        context.console.say(
            f"This task's share is stored. After the array: {started.command(verb)}"
        )
        return None
    if file.study.surrogate:
        train(started, context)
    return report(started, context)
