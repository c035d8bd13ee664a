"""What the parts of a report add up, and how they see the body."""

from dataclasses import dataclass, field
from typing import Any

from hpcuq.report import Section
from hpcuq.report.views import View, unrolled, view_of
from hpcuq.stages.runs import Run


@dataclass
class Findings:
    summary: dict[str, Any]
    lead: str
    alerts: list[str] = field(default_factory=list)
    headlines: list[str] = field(default_factory=list)  # for the terminal
    sections: list[Section] = field(default_factory=list)


def run_view(run: Run) -> View:
    tube = run.study.mesh.tube if run.study.mesh else None
    return unrolled(run.mesh, tube.angle, tube.around, tube.along) if tube else view_of(run.mesh)
