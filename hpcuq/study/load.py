"""Reads a study from a file, a dict or a `Study`, and builds the objects that it describes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.arrays import Array
from hpcuq.errors import InputError, at
from hpcuq.fem import Assembly, Boundary, Solver
from hpcuq.fem.boundary import nodes_at
from hpcuq.fem.parameters import Values
from hpcuq.fields import Joint, RandomField
from hpcuq.measurements import read_column
from hpcuq.mesh import Mesh
from hpcuq.parallel import World
from hpcuq.risk import MEASURES
from hpcuq.store.files import digest_of
from hpcuq.store.folder import RunFolder, checksum, is_run
from hpcuq.study.boundary import at_nodes
from hpcuq.study.checks import read_study
from hpcuq.study.copy import Copy, copy_in, stored_mesh
from hpcuq.study.document import as_text, parse, read_text
from hpcuq.study.marginals import Measured
from hpcuq.study.material import place_of
from hpcuq.study.quantities import Quantity, Use, quantity_of, require_range, require_sound
from hpcuq.study.study import Study

STRESS_ACCURACY = 1e-4  # of the peak: far below any mesh's error
_CHECKSUMS = {"solver": {"checksum"}, "mesh": {"checksums"}}
_LOCATION = {"solver": {"folder", "checksum"}, "mesh": {"checksums"}}


@dataclass(frozen=True, eq=False)
class StudyFile:
    """A study with its mesh, from which its fields and its solver are built.

    The files that it names are relative to the folder of `path`, which for a dict is the current one.
    """

    path: Path
    source: str
    study: Study
    mesh: Mesh | None
    placed: Sequence[Boundary] | None = None  # the boundaries, on another mesh than the study's
    _samplers: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def digests(self) -> list[str]:
        """Of the mesh's file. An export can serve as one, and must then not be replaced."""
        return _digests(self.study, self.path.parent)

    def fields(self) -> dict[str, RandomField]:
        """Each by itself; `joint` has their correlations."""
        return {name: field for name, (field, _) in self._fields.items()}

    def field_shape(self, name: str) -> tuple[int, ...]:
        """Of one sample, known without setting up a sampler."""
        table = self.study.fields[name]
        if table.covariance and self.mesh:
            return (len(self.mesh.quadrature_points),)
        return tuple(table.grid.shape) if table.grid else (1,)

    def joint(self) -> Joint:
        """The fields that the solver feels come first, so that they depend on no other."""
        fields, first = self.fields(), self.study.inputs
        ordered = {name: fields[name] for name in (*first, *sorted(fields.keys() - first))}
        with at(f"{self.path}: fields"):
            return Joint(ordered, self.study.correlations)

    def field_notes(self) -> dict[str, str]:
        """How each field is drawn, and how exactly."""
        warning, unused = (
            ". Warning: no parameter, load or strength names it",
            self.study.unused_fields,
        )
        return {name: note + warning * (name in unused) for name, (_, note) in self._fields.items()}

    @cached_property
    def _fields(self) -> dict[str, tuple[RandomField, str]]:
        built = {}
        for name, table in sorted(self.study.fields.items()):
            with at(f"{self.path}: fields.{name}"):
                built[name] = table.build(self.mesh, self._samplers)
        return built

    @property
    def medians(self) -> dict[str, float]:
        """Each field's value in the nominal body."""
        return self.study.medians

    def values(self, fields: Values) -> Values:
        """What `solver` takes: the fields, and the values of the formulas."""
        return {**fields, **{key: q.everywhere(fields) for key, q in self.formulas.items()}}

    def quantity(self, *uses: Use) -> Quantity:
        """For keys that hold the same text, wherever one of them applies."""
        assert self.mesh is not None
        places = np.unique(np.concatenate([self._places(self.mesh, use) for use in uses]))
        with at(uses[0].key):
            return quantity_of(self.study, self.mesh, uses[0].text, places, uses[0].is_nodal)

    def _places(self, mesh: Mesh, use: Use) -> Any:
        if isinstance(use.owner, int):
            return nodes_at(mesh, self.boundaries[use.owner].on)
        if use.role == "thickness" and mesh.layering:
            return mesh.layering.foot_nodes()
        if use.role == "strength":
            owners, names = self.study.failure.owners(mesh), list(self.study.failure.strengths())
        else:
            owners, names = self.study.materials.owners(mesh), list(self.study.materials.laws)
        return np.flatnonzero((owners == names.index(use.owner))[mesh.element_of_point])

    @cached_property
    def formulas(self) -> dict[str, Quantity]:
        """By the names under which the solver takes their values."""
        by_key: dict[str, list[Use]] = {}
        for use in self.study.uses():
            if use.is_nodal and use.text not in self.study.random_numbers:
                by_key.setdefault(at_nodes(use.text), []).append(use)
            elif use.role == "parameter" and use.text not in self.study.fields:
                by_key.setdefault(use.text, []).append(use)
        found = {key: self.quantity(*uses) for key, uses in by_key.items()}
        return {key: quantity for key, quantity in found.items() if len(quantity.places)}

    @cached_property
    def boundaries(self) -> Sequence[Boundary]:
        """The supports and loads, placed on its mesh."""
        assert self.mesh is not None
        return self.study.boundaries(self.mesh) if self.placed is None else self.placed

    def assembly(self) -> Assembly:
        """The finite-element equations. Raises InputError if the study has nothing to solve."""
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
            return Assembly(self.mesh, study.materials.laws, self.boundaries, axes, self.thickness)

    @property
    def thickness(self) -> str | None:
        """The name of a random thickness among the `values`."""
        text = self.study.random_thickness
        return text and (text if text in self.study.random_numbers else at_nodes(text))

    def solver(self, guess: Sequence[Array] | Array | None = None) -> Solver:
        """The nominal body has every field at its median."""
        nominal, steps = self.values(self.medians), self.study.loading.steps
        return Solver(self.assembly(), nominal, steps=steps, accuracy=STRESS_ACCURACY, guess=guess)


StudyLike = Path | str | Mapping[str, Any] | Study | StudyFile


def load(path: StudyLike, out: Path | str | None = None, world: World | None = None) -> StudyFile:
    """Reads and checks the study at `path`, which may also be a dict or a `Study`, and its mesh.

    `out` is the run folder that it is meant for. If all ranks of a `world` call this, one of them
    builds a wall for all.
    """
    if isinstance(path, StudyFile):
        return path
    where, source = text_of(path)
    return load_text(where, source, out, world=world)


def text_of(study: StudyLike) -> tuple[Path, str]:
    """Its path and its text. A dict or a `Study` is written out, so that all forms read alike."""
    if isinstance(study, StudyFile):
        return study.path, study.source
    if isinstance(study, Study):
        return study.folder / "study", as_text(study.model_dump(mode="json", exclude=_CHECKSUMS))
    if isinstance(study, Mapping):
        with at("study"):
            return Path("study"), as_text(study)
    if not isinstance(study, str | os.PathLike):
        raise InputError(f"a study is a path, a dict or a Study, and not {study!r:.100}")
    with at(study):
        return Path(study), read_text(Path(study))


def load_text(
    path: Path,
    source: str,
    out: Path | str | None = None,
    like: StudyFile | None = None,
    world: World | None = None,
) -> StudyFile:
    """`like` is another version of the same file, whose mesh and samplers serve where they can."""
    with at(path):
        tables, folder = parse(source), path.parent
        copy = copy_in(folder, tables, None if out is None else Path(out))
        study = _study(tables, folder, copy)
        with at("mesh.wall" if study.mesh and study.mesh.wall else "mesh"):
            mesh = (
                like.mesh
                if like and _same_mesh(study, like)
                else _mesh(study, folder, copy, out, world)
            )
        study._folder = folder.absolute()
        file = StudyFile(path, source, _with_checksums(study, mesh), mesh)
        if like and like.mesh is mesh:
            keys = like._samplers.keys() & {table.sampler_key for table in study.fields.values()}
            file._samplers.update({key: like._samplers[key] for key in keys})
        if mesh and study.solves:
            _ = file.boundaries
            for use in study.uses():
                if use.text not in study.fields and len((quantity := file.quantity(use)).places):
                    with at(use.key):
                        require_range(study, quantity, use.allowed)
            _require_sound_laws(file)
    return file


def _require_sound_laws(file: StudyFile) -> None:
    study = file.study
    for name, law in study.materials.laws.items() if study.material else ():
        uses = [use for use in study.uses() if use.role == "parameter" and use.owner == name]
        if uses and law.at_rest(dict.fromkeys((use.text for use in uses), 1.0)):
            quantities = {use.text: file.quantity(use) for use in uses}
            if len(quantities[uses[0].text].places):
                require_sound(study, law, place_of(name), quantities)


def _with_checksums(study: Study, mesh: Mesh | None) -> Study:
    """Of the mesh's arrays that formulas use, so that results tell which values they came from."""
    if not (study.mesh and mesh):
        return study
    used = study.arrays_in(study.uses())
    sums = {name: checksum(mesh.arrays[name].to_arrays()) for name in used if name in mesh.arrays}
    return study.model_copy(update={"mesh": study.mesh.model_copy(update={"checksums": sums})})


def source_of(run: RunFolder) -> str | None:
    """The text of the run's latest study. None if its only copy has been edited or lost."""
    if (source := run.source()) is not None:
        return source
    with suppress(InputError):
        source = read_text(run.copy_path)
        tables, folder = parse(source), run.copy_path.parent
        study = _study(tables, folder, copy_in(folder, tables, None), locate=False)
        stored = read_study(run.study())
        study = _judged_by(
            study, study.failure.judge or (stored.failure.judge and _default_judge(study))
        )
        if study.model_dump(exclude=_LOCATION) == stored.model_dump(exclude=_LOCATION):
            return source
    return None


def _study(tables: dict[str, Any], folder: Path, copy: Copy | None, locate: bool = True) -> Study:
    study = read_study(tables, partial(_measured, folder, copy))
    if locate and study.solves and not study.failure.judge:
        study = _judged_by(study, _default_judge(study))
    if not (locate and (solver := study.solver)):
        return study
    if copy and copy.keeps_solver_folder():
        solver = solver.model_copy(update={"folder": copy.stored["solver"]["folder"]})
    return study.model_copy(update={"solver": solver.located(folder)})


def _default_judge(study: Study) -> str:
    by_mean = _judged_by(study, "wall-mean").failure
    has_tensor = not by_mean.takes_tensor or MEASURES[by_mean.stress].tensor in study.kept
    if study.mesh and study.mesh.wall and not has_tensor:
        raise InputError(
            f"output.keep: a wall is judged by the mean of its stress tensor; add "
            f"'{MEASURES[by_mean.stress].tensor}', or set failure.judge = \"peak\""
        )
    return "wall-mean" if study.mesh and study.mesh.wall else "peak"


def _judged_by(study: Study, judge: str | None) -> Study:
    return study.model_copy(update={"failure": study.failure.model_copy(update={"judge": judge})})


def _same_mesh(study: Study, file: StudyFile) -> bool:
    return _mesh_recipe(study) == _mesh_recipe(file.study)


def _mesh_recipe(study: Study) -> tuple[Any, ...]:
    """All that decides the mesh, besides the contents of files."""
    text = study.mesh and study.mesh.wall and study.mesh.wall.thickness
    medians = (
        [study.medians[name] for name in study.fields_in(text)] if isinstance(text, str) else []
    )
    return (
        study.material is None,
        study.mesh and study.mesh.model_dump(exclude={"checksums"}),
        medians,
    )


def _mesh(
    study: Study, folder: Path, copy: Copy | None, out: Path | str | None, world: World | None
) -> Mesh | None:
    solving = study.material is not None
    if study.mesh and study.mesh.file and copy and copy.keeps_mesh(solving):
        return stored_mesh(copy.run)
    if study.mesh and study.mesh.wall:
        if world and world.size > 1:
            return Mesh.from_arrays(
                world.on_root(lambda: _wall(study, folder, copy, out).to_arrays())
            )
        return _wall(study, folder, copy, out)
    return study.mesh.build(folder, solving) if study.mesh else None


def _wall(study: Study, folder: Path, copy: Copy | None, out: Path | str | None) -> Mesh:
    """A run keeps its wall, which another processor might not build to the last bit."""
    assert study.mesh and study.mesh.wall
    run = copy.run if copy else RunFolder.open(Path(out)) if out and is_run(Path(out)) else None
    if run and _mesh_recipe(read_study(run.study()))[1:] == _mesh_recipe(study)[1:]:
        found = _digests(study, folder)
        if all(map(run.has_read, found)) and (
            copy or len(found) == len(study.mesh.wall.paths(folder))
        ):
            return stored_mesh(run)
    return study.mesh.build(folder, study.material is not None, study.medians)


def _digests(study: Study, folder: Path) -> list[str]:
    table = study.mesh
    paths = [folder / Path(table.file).expanduser()] if table and table.file else []
    paths += table.wall.paths(folder) if table and table.wall else []
    return [digest_of(path) for path in paths if path.is_file()]


def _measured(folder: Path, copy: Copy | None, name: str, table: Measured) -> list[float]:
    if copy and copy.keeps_marginal(name, str(table.file)):
        return copy.stored["fields"][name]["marginal"]["values"]
    return read_column(folder / Path(str(table.file)).expanduser(), table.column).tolist()
