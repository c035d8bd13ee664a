"""The [solver] table, which puts another program in the place of hpcuq's finite elements."""

import hashlib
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
    checksum: str | None = None  # of the files named here; hpcuq fills it in

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        return self.exactly_one("command", "function")

    def located(self, folder: Path) -> "Solver":
        """With the folder made absolute, and the checksum of the files as they are now."""
        folder = (folder / (self.folder or ".")).resolve()
        named = [*self.files, *filter(None, [(self.function or "").rpartition(":")[0]])]
        scripts = (
            Path(word.replace("{folder}", str(folder)))
            for word in self.command or ()
            if "{folder}" in word
        )
        digest = hashlib.sha256()
        for path in [*(folder / name for name in named), *filter(Path.is_file, scripts)]:
            if not path.is_file():
                raise InputError(f"solver: there is no file {path}")
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return self.model_copy(update={"folder": str(folder), "checksum": digest.hexdigest()[:16]})

    def build(self, mesh: Mesh, kept: list[str], work: Path) -> External:
        folder = Path(self.folder or ".")
        if self.located(Path()).checksum != self.checksum:
            raise InputError(f"solver: its files in {folder} have changed since this run began")
        file, _, name = (self.function or "").rpartition(":")
        command = [word.replace("{folder}", str(folder)) for word in self.command or ()]
        command = command or [sys.executable, "-P", call.__file__, str(folder / file), name]
        return External(
            command, [folder / name for name in self.files], self.timeout, mesh, kept, work
        )
