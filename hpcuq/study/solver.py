"""The [solver] table, which puts another program in the place of hpcuq's finite elements."""

import sys
from pathlib import Path
from typing import Self

from pydantic import Field, PositiveFloat, model_validator

from hpcuq.errors import InputError
from hpcuq.mesh import Mesh
from hpcuq.solvers import call
from hpcuq.solvers.external import External
from hpcuq.tables import Table


class Solver(Table):
    command: list[str] | None = Field(None, min_length=1)
    function: str | None = Field(None, pattern=r".+\.py:\w+$")
    files: list[str] = []
    timeout: PositiveFloat = 3600.0
    folder: str | None = None  # by default that of the study file

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        return self.exactly_one("command", "function")

    def build(self, mesh: Mesh, kept: list[str], work: Path) -> External:
        folder = Path(self.folder or ".")
        files = [folder / name for name in self.files]
        file, _, name = (self.function or "").rpartition(":")
        for needed in [*files, *([folder / file] if file else [])]:
            if not needed.is_file():
                raise InputError(f"solver: there is no file {needed}")
        command = [word.replace("{folder}", str(folder)) for word in self.command or ()]
        command = command or [sys.executable, "-P", call.__file__, str(folder / file), name]
        return External(command, files, self.timeout, mesh, kept, work)
