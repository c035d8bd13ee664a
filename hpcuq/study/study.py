"""A whole study, and what follows from its tables."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, PrivateAttr, ValidationError

from hpcuq import fem
from hpcuq import mesh as meshes
from hpcuq.arrays import AXES, COMPONENTS
from hpcuq.errors import InputError, at
from hpcuq.fem.parameters import Range
from hpcuq.formula import Formula, named, read_formula
from hpcuq.risk import MEASURES
from hpcuq.study.boundary import Boundary, Loading
from hpcuq.study.document import plain
from hpcuq.study.fields import RandomField
from hpcuq.study.material import Materials, place_of, read_materials
from hpcuq.study.measurements import Inference, Measurements
from hpcuq.study.mesh import Mesh
from hpcuq.study.quantities import Use
from hpcuq.study.results import Failure, Output, Sensitivity, StrengthLine, Surrogate
from hpcuq.study.solver import OtherSolver
from hpcuq.study.units import Units
from hpcuq.tables import Table, first_fault, recent

MAX_SAMPLES = 100_000_000


class Study(Table):
    """The tables of a study file, as keywords: `Study(samples=100, mesh={...}, ...)`.

    Its keys are checked at once. The material, and all against the mesh, are when it is used.
    """

    seed: int = Field(0, ge=0, lt=2**63)
    samples: int = Field(ge=1, le=MAX_SAMPLES)
    units: Units = recent(Units())
    mesh: Mesh | None = None
    fields: dict[str, RandomField] = {}
    material: dict[str, Any] | None = None
    boundary: list[Boundary] = []
    solver: OtherSolver | None = None
    loading: Loading = Loading()
    output: Output = Output()
    failure: Failure = Failure()
    sensitivity: Sensitivity | None = recent()
    surrogate: Surrogate | None = None
    measurements: Measurements | None = None
    inference: Inference | None = None
    _folder: Path = PrivateAttr(Path())

    def __init__(self, /, **tables: Any) -> None:
        tables = plain(tables)
        try:
            super().__init__(**tables)
        except ValidationError as error:
            raise first_fault(error, tables) from None

    @cached_property
    def materials(self) -> Materials:
        """The `[material]` table, read into laws and frames."""
        return read_materials(self.material or {})

    @property
    def solves(self) -> bool:
        """Whether it has a material or another solver, and so more than fields."""
        return self.material is not None or self.solver is not None

    @property
    def random_thickness(self) -> str | None:
        """A wall's thickness, if it names a field and the built-in solver is there to move it."""
        text = self.mesh and self.mesh.wall and self.material and self.mesh.wall.thickness
        with at("mesh.wall.thickness"):
            return text if isinstance(text, str) and self.fields_in(text) else None

    @property
    def is_prestressed(self) -> bool:
        """Whether a boundary has an `imaged` pressure."""
        return any(boundary.imaged is not None for boundary in self.boundary)

    @property
    def stages(self) -> int:
        """The load steps, and one more for the memory that a prestrain or moved nodes take."""
        return len(self.loading.steps) + bool(self.is_prestressed or self.random_thickness)

    @property
    def solves_again(self) -> bool:
        """Whether the report may solve: on a finer mesh, for a rare event, or for sensitivity."""
        failure = self.failure
        refines = failure.refinement and self.material and failure.judge != "quadrature"
        has_events = failure.thresholds or failure.strengths()
        return bool(self.sensitivity or (has_events and (refines or failure.rare is not False)))

    @property
    def survives(self) -> bool:
        """Whether a measured specimen is known not to have torn."""
        return bool(self.measurements and self.measurements.survived and self.failure.strengths())

    @property
    def kept(self) -> list[str]:
        """The names of the outputs that are stored for each sample."""
        return self.output.keep or []

    @property
    def folder(self) -> Path:
        """To which the names of files are relative."""
        return self._folder

    def uses(self) -> Iterator[Use]:
        """Each key that holds a field's name or a formula."""
        for name, law in self.materials.laws.items() if self.material is not None else ():
            for key, text, allowed in law.random_parameters():
                yield Use(f"{place_of(name)}.{key}", text, allowed, "parameter", name)
        for number, boundary in enumerate(self.boundary):
            for key, text, allowed in boundary.random_parameters():
                yield Use(f"boundary[{number + 1}].{key}", text, allowed, "load", number)
        if thickness := self.random_thickness:
            yield Use("mesh.wall.thickness", thickness, Range(0, open=True), "thickness", None)
        for name, (key, rule) in zip(
            self.failure.strengths(), self.failure.by_key().items(), strict=True
        ):
            if not isinstance(rule, float):
                text = rule.formula if isinstance(rule, StrengthLine) else rule
                yield Use(key, text, Range(0, open=True), "strength", name)

    def formula(self, text: str) -> Formula:
        """A field's name need not be a word that a formula can hold."""
        if text in self.fields:
            return named(text)
        if "pi" in self.fields and re.search(r"(?<![\w`])pi(?![\w`])", text):
            raise InputError("pi is the number and a field; write 3.14159, or `pi` in backquotes")
        return read_formula(text)

    def fields_in(self, text: str) -> list[str]:
        """The fields that this formula names."""
        return [name for name in self.formula(text).names if name in self.fields]

    def arrays_in(self, uses: Iterable[Use]) -> list[str]:
        """The names that are neither fields nor coordinates."""
        names = {name for use in uses for name in self.formula(use.text).names}
        return sorted(names - {*self.fields, *AXES})

    def _fields_of(self, *roles: str) -> list[str]:
        return sorted(
            {n for use in self.uses() if use.role in roles for n in self.fields_in(use.text)}
        )

    @property
    def inputs(self) -> list[str]:
        """The fields on which the stresses depend; all, if the built-in solver is not used."""
        return (
            sorted(self.fields)
            if self.material is None
            else self._fields_of("parameter", "load", "thickness")
        )

    @property
    def strength_fields(self) -> list[str]:
        """Those that a strength names."""
        return self._fields_of("strength")

    @property
    def used_fields(self) -> list[str]:
        """Those that the solve or a strength takes."""
        return sorted({*self.inputs, *self.strength_fields})

    @property
    def unused_fields(self) -> list[str]:
        """Those that are only drawn and stored."""
        used = self.used_fields
        return [name for name in self.fields if name not in used]

    @property
    def medians(self) -> dict[str, float]:
        """Each field's value in the nominal body."""
        return {name: table.distribution.median for name, table in self.fields.items()}

    @property
    def random_numbers(self) -> list[str]:
        """The fields that do not vary in space."""
        return [name for name, table in self.fields.items() if table.covariance is None]

    @property
    def correlations(self) -> dict[tuple[str, str], float]:
        """By pairs in alphabetical order."""
        return {
            (min(name, other), max(name, other)): value
            for name, table in self.fields.items()
            for other, value in table.correlated.items()
            if value
        }

    def linked_to(self, names: Iterable[str]) -> list[str]:
        """These fields, and all that a chain of correlations joins to them."""
        found = set(names)
        while more := {n for pair in self.correlations if found & set(pair) for n in pair} - found:
            found |= more
        return sorted(found)

    @property
    def informed(self) -> list[str]:
        """The fields about which a solution says something."""
        return self.linked_to(self.inputs)

    @property
    def groups(self) -> list[tuple[str, ...]]:
        """The fields that are used, each with those that are linked to it. Groups are independent."""
        return sorted({tuple(self.linked_to([n])) for n in (*self.inputs, *self.strength_fields)})

    @property
    def sensitivity_budget(self) -> int:
        """In solves: the stated one, or else 200 for each input and at least 1,000."""
        stated = self.sensitivity and self.sensitivity.budget
        return stated or max(1000, 200 * len(self.inputs))

    def recipe(self, names: Iterable[str]) -> dict[str, Any]:
        """The tables of these fields, with the correlations among them wherever those were written."""
        tables: dict[str, Any] = {
            n: self.fields[n].model_dump(mode="json") | {"correlated": {}} for n in names
        }
        for (first, second), value in self.correlations.items():
            if first in tables and second in tables:
                tables[first]["correlated"][second] = value
        return tables

    @property
    def predicts_failure(self) -> bool:
        """Whether the failure measure follows from the surrogate's outputs."""
        outputs, measure = (
            set((self.surrogate and self.surrogate.outputs) or ()),
            self.failure.stress,
        )
        return measure in outputs or (
            MEASURES[measure].tensor == "stress" and outputs >= set(COMPONENTS)
        )

    def boundaries(self, mesh: meshes.Mesh) -> list[fem.Boundary]:
        """Its supports and loads, placed on this mesh."""
        built = []
        for number, boundary in enumerate(self.boundary, 1):
            with at(f"boundary[{number}].on"):
                built.append(boundary.build(mesh, self.random_numbers))
        return built

    def resolved(self) -> dict[str, Any]:
        """Without the absent tables of `identify`, so that other runs' fingerprints do not see them."""
        absent = {key for key in ("measurements", "inference") if getattr(self, key) is None}
        return self.model_dump(mode="json", exclude=absent)
