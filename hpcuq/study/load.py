"""Reads a study file, and builds the objects that it describes."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from hpcuq.errors import InputError, at
from hpcuq.fem import Assembly, Solver
from hpcuq.fields import RandomField
from hpcuq.mesh import Mesh
from hpcuq.study.study import Study, read_study


@dataclass(frozen=True, eq=False)
class StudyFile:
    path: Path
    source: str
    study: Study
    mesh: Mesh | None

    def fields(self) -> dict[str, RandomField]:
        built = {}
        for name, table in sorted(self.study.fields.items()):
            with at(f"{self.path}: fields.{name}"):
                built[name] = table.build(self.mesh)
        return built

    def assembly(self) -> Assembly:
        study = self.study
        if self.mesh is None or not study.solves:
            raise InputError(
                f"{self.path}: there is no [material], so nothing to solve; "
                "`hpcuq sample` draws the fields alone"
            )
        with at(self.path):
            boundaries = [boundary.build(self.mesh) for boundary in study.boundary]
            return Assembly(self.mesh, study.materials.laws, boundaries)

    def solver(self) -> Solver:
        """The nominal body has every field at its median."""
        nominal = {name: table.marginal.build().median for name, table in self.study.fields.items()}
        return Solver(self.assembly(), nominal, steps=self.study.loading.steps)


def load(path: Path | str) -> StudyFile:
    path = Path(path)
    with at(path):
        try:
            source = path.read_text(encoding="utf-8-sig")
            study = read_study(tomllib.loads(source))
        except OSError as error:
            raise InputError(f"cannot read the study file: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object[: error.start].count(b"\n") + 1
            raise InputError(f"line {line} is not UTF-8; save the file as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            last = f"at the end of line {len(source.splitlines())}"
            cause = str(error).replace("at end of document", last)
            raise InputError(f"not valid TOML: {cause}") from None
        with at("mesh"):
            mesh = study.mesh.build() if study.mesh else None
    return StudyFile(path, source, study, mesh)
