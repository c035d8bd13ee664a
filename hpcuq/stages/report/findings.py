"""What the parts of a report add up."""

from dataclasses import dataclass, field
from typing import Any

from hpcuq.report import Section


@dataclass
class Findings:
    summary: dict[str, Any]
    alerts: list[str] = field(default_factory=list)
    headlines: list[str] = field(default_factory=list)  # for the terminal
    sections: list[Section] = field(default_factory=list)
