"""A run folder with its latest study."""

import os
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hpcuq import ranges
from hpcuq.arrays import Array
from hpcuq.errors import InputError, RunError, at
from hpcuq.fem import instruction_set
from hpcuq.measurements import Displacements, Observation
from hpcuq.mesh import Mesh
from hpcuq.model import Model
from hpcuq.model.observation import observation_of
from hpcuq.model.probe import Probe
from hpcuq.parallel import Workers, World
from hpcuq.parallel.crew import lead, spread_threads
from hpcuq.parallel.world import own_threads
from hpcuq.runs import specimen
from hpcuq.runs.samples import Samples
from hpcuq.runs.summary import Summary, shown
from hpcuq.runs.verdict import rejection
from hpcuq.store import RunFolder, Survey, files
from hpcuq.store.folder import fingerprint, is_sweep, work_of
from hpcuq.study import Study, StudyFile, read_study
from hpcuq.study.copy import stored_mesh

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

PRIOR, FIELDS_ONLY = "prior", "fields"  # names of sample sets
View = TypeVar("View", "pd.DataFrame", "xr.Dataset")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A run folder, as `hpcuq.open` gives it, with its latest `study`, `mesh` and `model`.

    After `identify`, its samples are the posterior's.
    """

    folder: RunFolder
    model: Model

    def __post_init__(self) -> None:
        self.model.recall = partial(self.folder.nominal_states, instruction_set)

    @property
    def study(self) -> Study:
        """The study as it was last run."""
        return self.model.study

    @property
    def mesh(self) -> Mesh:
        """The mesh on which the samples were solved."""
        return self.model.mesh

    @property
    def summary(self) -> Summary:
        """That of the latest report. Raises RunError if there is none for the present study."""
        if (stored := self.folder.results.summary()).get("study") != self.fingerprint:
            raise RunError(f"there is no summary of this study yet. Next: {self.command('report')}")
        if "criterion" in stored:
            stored["criterion"].setdefault("judge", "quadrature")  # the only one of release 0.2
        return Summary(stored)

    def table(self, step: int | None = None) -> "pd.DataFrame":
        """As an exported CSV file: a row for each sample, over all load steps or at `step`, from 1."""
        from hpcuq.runs.table import table_of  # pandas is slow to import

        self._require_accepted()
        samples = self.samples(self.main_set, Workers(World(own_threads())))
        if not samples.survey.count or (samples.survey.damaged and samples.survey.missing):
            raise self.incomplete(samples)
        return self._marked(table_of(samples, step), samples)

    def dataset(self) -> "xr.Dataset":
        """The fields, the kept outputs and the judged stress, which are read when they are used."""
        from hpcuq.runs.dataset import dataset_of  # and so is xarray

        self._require_accepted()
        stored, wanted = self.folder.samples(self.main_set), [range(self.study.samples)]
        unchecked = Survey(wanted, stored.chunks(wanted), [])
        samples = Samples(self.model, self.main_set, unchecked, self.stored_fields(self.main_set))
        if not unchecked.count:
            raise self.incomplete(samples)
        return self._marked(dataset_of(samples, stored), samples)

    def _marked(self, view: View, samples: Samples) -> View:
        """A run can be looked at while it is being filled."""
        view.attrs["partial"] = int(bool(samples.survey.missing))
        if samples.survey.missing:
            warnings.warn(str(self.incomplete(samples)), stacklevel=3)
        return view

    def prior(self) -> "Run":
        """The same run without its measurements."""
        study = self.study.model_copy(update={"measurements": None})
        return _opened(self.folder, replace(self.model.file, study=study))

    def __repr__(self) -> str:
        return f"<hpcuq.Run in {self.folder.path}>"

    def _repr_html_(self) -> str:
        return shown(f"Run in {self.folder.path}", lambda: self.summary)

    @cached_property
    def data(self) -> list[Displacements]:
        """The measured displacements that `identify` stored."""
        return specimen.read_data(self.folder)

    @cached_property
    def observation(self) -> Observation:
        """Those data, placed on the mesh."""
        return observation_of(self.study, self.mesh, self.data)

    @cached_property
    def posterior(self) -> str | None:
        """The set's name, if there are data. Other settings have a set of their own."""
        if not (self.study.measurements and self.folder.measurements_path.exists()):
            return None
        if self.has_earlier_posterior:
            return self._earlier_posterior
        study = self.study
        key = {"fields": study.recipe(self._inferred), "refinement": study.failure.refinement}
        if study.survives:
            key |= {name: own for name, own in self.judged_by.items() if name != "fields"}
        return f"posterior-{fingerprint(self._identified_by | key)}"

    @cached_property
    def has_earlier_posterior(self) -> bool:
        """One that neither doubted the prior nor knew of survival. It stays this study's."""
        return self.folder.samples(self._earlier_posterior).folder.exists()

    @property
    def _earlier_posterior(self) -> str:
        settings = self._identified_by
        if settings.get("inference", {}).get("method") == "ensemble":  # it was the default
            del settings["inference"]["method"]
        return f"posterior-{fingerprint(settings)}"

    @property
    def _identified_by(self) -> dict[str, Any]:
        # Without the defaults, so that a later release's new keys do not rename the set.
        settings = self.study.model_dump(
            mode="json", include={"measurements", "inference"}, exclude_defaults=True
        )
        return settings | {"data": specimen.data_checksum(self.data)}

    @property
    def _inferred(self) -> list[str]:
        study = self.study
        return study.linked_to([*study.inputs, *study.strength_fields * study.survives])

    def stored_fields(self, name: str) -> list[str]:
        """Those that a set's chunks hold for this study. The others are drawn as they are read."""
        if name == self.posterior and not self.has_earlier_posterior:
            return self._inferred
        return self.unchanged_fields

    @property
    def main_set(self) -> str:
        """The posterior, else the solves, unless only fields have been asked for."""
        if self.posterior:
            return self.posterior
        sampled, solved = (self.folder.samples(n).folder.exists() for n in (FIELDS_ONLY, PRIOR))
        return PRIOR if self.study.solves and (solved or not sampled) else FIELDS_ONLY

    @property
    def fingerprint(self) -> str:
        """Tells whether a summary was made under the present settings. Units are no setting."""
        tables = {key: value for key, value in self.study.resolved().items() if key != "units"}
        return fingerprint({"set": self.main_set, **tables})

    @cached_property
    def unchanged_fields(self) -> list[str]:
        """Those that are as in the run's first study, and are stored with the samples."""
        return unchanged_fields(self.study, self.folder)

    @property
    def judged_by(self) -> dict[str, Any]:
        """All that may change in this folder, and would change a sample's judged peaks."""
        study, unfelt = self.study, {"thresholds", "rare", "refinement"}
        key: dict[str, Any] = {"failure": study.failure.model_dump(mode="json", exclude=unfelt)}
        if set(study.strength_fields) - set(self.unchanged_fields):
            key["fields"] = study.recipe(study.linked_to(study.strength_fields))
        if study.mesh and study.mesh.checksums:
            key["arrays"] = study.mesh.checksums
        return key

    @property
    def surrogate_path(self) -> Path:
        """Named after its settings, so that changing them never overwrites a trained one."""
        settings = self.study.resolved()["surrogate"] | {"predict": None}
        return self.folder.surrogate_path(fingerprint(settings))

    @property
    def is_reported(self) -> bool:
        """Whether the report is final, and was made under the present settings."""
        results = self.folder.results
        summary = results.summary()
        current = summary.get("study") == self.fingerprint and not summary["partial"]
        labelled = summary.get("units") == self.study.resolved().get("units")
        return current and labelled and results.report_path.exists()

    @property
    def is_trained(self) -> bool:
        """Whether the study's surrogate is stored whole."""
        trains = self.study.surrogate is not None
        return trains and files.is_intact(self.surrogate_path, self.folder.key)

    def samples(self, name: str, workers: Workers, wanted: Sequence[range] = ()) -> Samples:
        """The intact ones, checked by this process, or within `lead` by all."""
        wanted = wanted or [range(self.study.samples)]
        survey = self.folder.samples(name).survey(wanted, partial(spread_threads, workers.world))
        for chunk in survey.damaged:
            workers.console.say(f"Damaged, and left out: {chunk.path}")
        return Samples(self.model, name, survey, self.stored_fields(name))

    def shared_samples(self, name: str, workers: Workers, wanted: Sequence[range] = ()) -> Samples:
        """All ranks call this, and get the samples that rank 0 finds."""
        survey = lead(workers.world, lambda: self.samples(name, workers, wanted).survey)
        return Samples(self.model, name, survey, self.stored_fields(name))

    def ensemble(self, number: int, finished: bool) -> tuple[dict[str, Array], dict[str, Any]]:
        """The arrays and notes of one of `identify`'s ensembles. Raises RunError if it is damaged."""
        file = specimen.EnsembleFile(self.folder.samples(self.main_set), number)
        arrays, notes = file.read()
        if not notes or (finished and "residuals" not in arrays):
            raise RunError(f"{file.path} is missing or damaged. Next: {self.command('identify')}")
        return arrays, notes

    def rejection(self) -> str | None:
        """Why the posterior must not be used."""
        stored = self.folder.samples(self.main_set)
        for number in specimen.ensemble_numbers(stored) if self.posterior else ():
            arrays, notes = self.ensemble(number, finished=False)
            if "residuals" in arrays and "rejected" not in notes:  # release 0.2.0 stored no verdict
                notes["rejected"] = rejection(self.observation, arrays["residuals"], notes)
            if notes.get("rejected"):
                return notes["rejected"]
        return None

    @property
    def survived_steps(self) -> int:
        """The load steps in which no sample of the posterior tears."""
        numbers = specimen.ensemble_numbers(self.folder.samples(self.main_set))
        notes = (self.ensemble(number, finished=False)[1] for number in numbers)
        used = [each.get("survival", {}).get("used") for each in notes if "misfit" in each]
        return self.observation.steps if used and all(used) else 0

    def _require_accepted(self) -> None:
        if reason := self.rejection():
            raise RunError(reason)

    def command(self, verb: str) -> str:
        """The command line that carries on with this run."""
        path = self.folder.path
        if verb in ("train", "report"):
            return f"hpcuq {verb} {shlex.quote(str(path))}"
        return shlex.join(["hpcuq", verb, str(self.folder.copy_path), "--out", str(path)])

    def verb_for(self, name: str) -> str:
        """The command that fills a set."""
        return "identify" if self.posterior else "solve" if name == PRIOR else "sample"

    def incomplete(self, samples: Samples) -> RunError:
        """The error that says which samples are missing, and which command adds them."""
        command, survey = self.command(self.verb_for(samples.name)), samples.survey
        return RunError(
            f"the run is partial: {ranges.count(survey.missing):,} of {ranges.count(survey.wanted):,} "
            f"samples are missing ({ranges.spell(survey.missing)}). Next: {command}"
        )


def unchanged_fields(study: Study, folder: RunFolder) -> list[str]:
    first = read_study(folder.manifest["study"])

    def recipe(of: Study, name: str) -> dict[str, Any]:
        return of.recipe(of.linked_to([name]))

    return [
        name
        for name in study.fields
        if name in study.inputs
        or (name in first.fields and recipe(study, name) == recipe(first, name))
    ]


def open_run(path: Path | str | Run) -> Run:
    if isinstance(path, Run):
        return path
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"this needs one run, and not {path!r:.100}")
    if is_sweep(Path(path)):
        raise InputError(f"{path} holds a sweep; name one of the folders in {Path(path, 'runs')}")
    folder = RunFolder.open(Path(path))
    with at(folder.copy_path.with_suffix(".json")):
        study = read_study(folder.study())
    if folder.manifest["numerics"] < 2:  # these took every shape of a boundary as a band
        study = study.model_copy(update={"boundary": [each.as_band() for each in study.boundary]})
    study._folder = folder.copy_path.parent.absolute()
    file = StudyFile(folder.copy_path, "", study, stored_mesh(folder) if study.mesh else None)
    return _opened(folder, file)


def _opened(folder: RunFolder, file: StudyFile) -> Run:
    model = Model(file, work_of(folder.path))
    recall_probe(folder, model)
    return Run(folder, model)


def recall_probe(folder: RunFolder, model: Model) -> None:
    if arrays := folder.probe():
        model.probe = Probe(**arrays)
