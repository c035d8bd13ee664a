"""The run folder. docs/run-folder.md describes its format."""

import hashlib
import json
import platform
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.store import files
from hpcuq.store.samples import SampleSet

FORMAT = 1
# Raise this when a seed gives other fields, or the fields give other stresses beyond tolerance.
NUMERICS = 1

_OWN_NAMES = ("record", "samples", "surrogates", "summary.json", "report.html")
_PACKAGES = ("hpcuq", "numpy", "scipy", "numba", "pyfftw", "h5py", "torch")


def software() -> dict[str, str]:
    found = {name: version(name) for name in _PACKAGES}
    return found | {"python": platform.python_version(), "machine": platform.machine()}


def fingerprint(data: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def checksum(arrays: Mapping[str, Array]) -> str:
    return fingerprint({k: hashlib.sha256(a.tobytes()).hexdigest() for k, a in arrays.items()})


@dataclass(frozen=True)
class RunFolder:
    path: Path
    manifest: Mapping[str, Any]

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        if not is_run(path):
            raise InputError(f"{path} is not a run folder; `hpcuq run STUDY --out DIR` makes one")
        manifest = _read_json(path / "record" / "manifest.json")
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{path} has format {manifest['format']}, and this hpcuq reads up to {FORMAT}; "
                "upgrade hpcuq"
            )
        return cls(path, manifest)

    @classmethod
    def create(
        cls, path: Path, study: Mapping[str, Any], source: str, mesh: Mapping[str, Array]
    ) -> "RunFolder":
        """Make a run, or open the one that is there, which another job may have just made."""
        foreign = [name for name in _OWN_NAMES if (path / name).exists()]
        if is_run(path):
            return cls.open(path)
        if foreign:
            raise InputError(
                f"{path} is not a run folder, and its '{foreign[0]}' would be overwritten; "
                "choose another --out"
            )
        manifest = {"format": FORMAT, "numerics": NUMERICS, "software": software(), "study": study}
        manifest["mesh"] = checksum(mesh)
        manifest["id"] = fingerprint(manifest)
        draft = files.aside(path / "record")
        draft.mkdir(parents=True)
        try:
            files.write_json(draft / "manifest.json", manifest)
            files.write_sealed(draft / "mesh.h5", mesh, {}, str(manifest["id"]))
            _write_study(draft, study, source)
            draft.rename(path / "record")  # fails if the name is taken, so one job wins
        except OSError:
            shutil.rmtree(draft)
            if not is_run(path):
                raise
        return cls.open(path)

    @property
    def key(self) -> str:
        return self.manifest["id"]

    def require_same_numerics(self) -> None:
        if self.manifest["numerics"] != NUMERICS:
            raise InputError(
                f"{self.path} was computed by hpcuq {self.manifest['software']['hpcuq']}, whose "
                "numerics differ. It can be read, but more samples need that release or a new folder"
            )

    def study(self) -> dict[str, Any]:
        """The latest study, with every default resolved."""
        return _read_json(self.path / "record" / "study.json")

    def update_study(self, study: Mapping[str, Any], source: str) -> None:
        if study != self.study():
            _write_study(self.path / "record", study, source)

    def mesh(self) -> dict[str, Array]:
        path = self.path / "record" / "mesh.h5"
        if not files.is_intact(path, self.key):
            raise InputError(f"{path} is missing or damaged; restore it from a copy")
        return files.read_all(path)[0]

    def samples(self, name: str) -> SampleSet:
        return SampleSet(self.path / "samples" / name, f"{self.key}/{name}")


def checkpoint_of(surrogate: Path) -> Path:
    return surrogate.with_suffix(".checkpoint.h5")


def is_run(path: Path) -> bool:
    return (path / "record" / "manifest.json").is_file()


def _write_study(record: Path, study: Mapping[str, Any], source: str) -> None:
    files.write_text(record / "study.toml", source)
    files.write_json(record / "study.json", study)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); restore it from a copy") from None
