"""Reads a study file, and builds the objects that it describes."""

import tomllib
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from hpcuq.errors import InputError, at
from hpcuq.fem import Assembly, Solver
from hpcuq.fields import RandomField
from hpcuq.measurements import read_column
from hpcuq.mesh import Mesh
from hpcuq.risk import MEASURES
from hpcuq.store.folder import RunFolder, is_run
from hpcuq.study.criterion import criterion_of
from hpcuq.study.marginals import Measured
from hpcuq.study.solver import Solver as SolverTable
from hpcuq.study.study import Study, read_study


@dataclass(frozen=True, eq=False)
class StudyFile:
    """A study with its mesh, from which its fields and its solver are built."""

    path: Path
    source: str
    study: Study
    mesh: Mesh | None

    def fields(self) -> dict[str, RandomField]:
        return {name: field for name, (field, _) in self._fields.items()}

    def field_notes(self) -> dict[str, str]:
        """How each field is drawn, and how exactly."""
        return {
            name: note
            + (
                ". Warning: no parameter, load or strength names it"
                if name in self.study.unused_fields
                else ""
            )
            for name, (_, note) in self._fields.items()
        }

    @cached_property
    def _fields(self) -> dict[str, tuple[RandomField, str]]:
        shared: dict[str, Any] = {}
        built = {}
        for name, table in sorted(self.study.fields.items()):
            with at(f"{self.path}: fields.{name}"):
                built[name] = table.build(self.mesh, shared)
        return built

    def assembly(self) -> Assembly:
        study = self.study
        if self.mesh is None or not study.solves:
            raise InputError(
                f"{self.path}: there is no [material], so nothing to solve; "
                "`hpcuq sample` draws the fields alone"
            )
        assert study.mesh is not None
        tensors = {MEASURES[name].tensor if name in MEASURES else name for name in study.kept}
        with at(self.path):
            axes = study.materials.axes(
                self.mesh, study.mesh.natural_axes, "material_stress" in tensors
            )
            return Assembly(self.mesh, study.materials.laws, study.boundaries(self.mesh), axes)

    def solver(self) -> Solver:
        """The nominal body has every field at its median."""
        nominal = {name: table.distribution.median for name, table in self.study.fields.items()}
        return Solver(self.assembly(), nominal, steps=self.study.loading.steps)


def load(path: Path | str) -> StudyFile:
    """Reads and checks a study file, and its mesh."""
    path = Path(path)
    with at(path):
        try:
            source = path.read_text(encoding="utf-8-sig")
            study = read_study(tomllib.loads(source), partial(_measured, path.parent))
        except OSError as error:
            raise InputError(f"cannot read the study file: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise InputError(f"line {line} is not UTF-8; save the file as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            last = f"at the end of line {len(source.splitlines())}"
            cause = str(error).replace("at end of document", last)
            raise InputError(f"not valid TOML: {cause}") from None
        if study.solver:
            study = study.model_copy(update={"solver": _located(study.solver, path.parent)})
        with at("mesh"):
            mesh = _mesh(study, path.parent)
        if mesh and study.solves:
            criterion_of(study, mesh)  # refuses now what the report would refuse after the solves
    return StudyFile(path, source, study, mesh)


def _own_run(folder: Path) -> RunFolder | None:
    """A run's copy of its study uses the run's copies of other files, wherever the run has moved."""
    place = folder.absolute()
    return RunFolder.open(place.parent) if place.name == "record" and is_run(place.parent) else None


def _mesh(study: Study, folder: Path) -> Mesh | None:
    if study.mesh and study.mesh.file and (run := _own_run(folder)):
        return Mesh.from_arrays(run.mesh())
    return study.mesh.build(folder) if study.mesh else None


def _located(solver: SolverTable, folder: Path) -> SolverTable:
    if (run := _own_run(folder)) and run.study()["solver"]:
        solver = solver.model_copy(update={"folder": run.study()["solver"]["folder"]})
    return solver.located(folder)


def _measured(folder: Path, name: str, table: Measured) -> list[float]:
    if (run := _own_run(folder)) and name in (stored := run.manifest["study"]["fields"]):
        return stored[name]["marginal"].get("values")
    return read_column(folder / Path(str(table.file)).expanduser(), table.column).tolist()
