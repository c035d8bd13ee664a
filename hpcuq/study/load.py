"""Reads a study file, and builds the objects that it describes."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from hpcuq.errors import InputError, at
from hpcuq.fem import Assembly, Solver
from hpcuq.fields import RandomField
from hpcuq.mesh import Mesh
from hpcuq.risk import MEASURES
from hpcuq.store.folder import RunFolder, is_run
from hpcuq.study.criterion import criterion_of
from hpcuq.study.study import Study, read_study


@dataclass(frozen=True, eq=False)
class StudyFile:
    path: Path
    source: str
    study: Study
    mesh: Mesh | None

    def fields(self) -> dict[str, RandomField]:
        """Fields that differ only in their marginal share one sampler."""
        samplers, built = {}, {}
        for name, table in sorted(self.study.fields.items()):
            if (key := table.model_dump_json(exclude={"marginal"})) not in samplers:
                with at(f"{self.path}: fields.{name}"):
                    samplers[key] = table.sampler(self.mesh)
            built[name] = RandomField(samplers[key], table.marginal.build())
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
            mesh = _mesh(study, path.parent)
        if mesh and study.solves:
            criterion_of(study, mesh)  # refuses now what the report would refuse after the solves
    return StudyFile(path, source, study, mesh)


def _mesh(study: Study, folder: Path) -> Mesh | None:
    """A run's copy of its study uses the run's copy of the mesh, wherever the run has moved."""
    if study.mesh is None:
        return None
    place = folder.absolute()
    if study.mesh.file and place.name == "record" and is_run(place.parent):
        return Mesh.from_arrays(RunFolder.open(place.parent).mesh())
    return study.mesh.build(folder)
