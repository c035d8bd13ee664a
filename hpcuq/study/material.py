"""The [material] table, and [material.sets.NAME], which overrides it for one element set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hpcuq.errors import InputError, unknown
from hpcuq.fem.materials import LAWS, Law
from hpcuq.tables import validate


@dataclass(frozen=True)
class Materials:
    laws: Mapping[str | None, Law]  # by element set; None covers the rest

    def resolved(self) -> dict[str, Any]:
        """A table that reads back as the same materials, with every default written out."""
        tables = {name: law.model_dump(mode="json") for name, law in self.laws.items()}
        return {**tables.pop(None, {}), "sets": tables}


def place_of(name: str | None) -> str:
    return "material" if name is None else f"material.sets.{name}"


def read_materials(table: Mapping[str, Any]) -> Materials:
    base = dict(table)
    sets = base.pop("sets", {})
    if not (isinstance(sets, dict) and all(isinstance(s, dict) for s in sets.values())):
        raise InputError("material.sets: write one table [material.sets.NAME] for each set")
    laws: dict[str | None, Law] = {}
    try:
        laws[None] = _law(base, place_of(None))
    except InputError as error:
        # The sets may complete what they have in common.
        if not (sets and str(error).endswith("is missing")):
            raise
    for name, own in sets.items():
        laws[name] = _law(_override(_inherited(base, own), own), place_of(name))
    return Materials(laws)


def _law(table: Mapping[str, Any], place: str) -> Law:
    if "model" not in table:
        misspelt = [key for key in table if not any(key in w.model_fields for w in LAWS.values())]
        cause = unknown("key", misspelt[0], ["model"]) if misspelt else "the key 'model' is missing"
        raise InputError(f"{place}: {cause}")
    if (model := str(table["model"])) not in LAWS:
        raise InputError(f"{place}.model: {unknown('model', model, LAWS)}")
    return validate(LAWS[model], table, place)


def _inherited(base: Mapping[str, Any], own: Mapping[str, Any]) -> Mapping[str, Any]:
    """A set with a model of its own takes over only the keys that this model has."""
    law = LAWS.get(str(own.get("model")))
    return {k: v for k, v in base.items() if k in law.model_fields} if law else base


def _override(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    nested = {
        key: _override(base[key], value)
        for key, value in own.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **own, **nested}
