"""A sweep's folder with its runs."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcuq.errors import RunError
from hpcuq.runs.run import Run, open_run
from hpcuq.runs.start import difference_from, record
from hpcuq.runs.summary import Summary, shown
from hpcuq.store import RunFolder
from hpcuq.store.folder import is_run
from hpcuq.store.sweep import SweepFolder
from hpcuq.study import StudyFile

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Sweep:
    """What `hpcuq.open` gives for the folder of a sweep."""

    folder: SweepFolder

    @property
    def runs(self) -> list[Run]:
        """One for each value."""
        return list(self.each_run())

    def each_run(self) -> Iterator[Run]:
        """One at a time, so that their solvers are not all in memory."""
        return map(open_run, self.folder.runs)

    @property
    def summary(self) -> Summary:
        """That of the latest report. Raises RunError if a study has changed since, or there is none."""
        if not self._is_current(stored := self.folder.results.summary()):
            raise RunError(f"there is no summary of this sweep yet. Next: {self.command('report')}")
        return Summary(stored)

    @property
    def is_reported(self) -> bool:
        """Whether its summary is complete, and of the present study and values."""
        stored = self.folder.results.summary()
        return self._is_current(stored) and not stored["partial"]

    def _is_current(self, summary: Mapping[str, Any]) -> bool:
        stored = [run and run["study"] for run in summary.get("runs", ())]
        return stored == [run.fingerprint for run in self.each_run()]

    def table(self, step: int | None = None) -> "pd.DataFrame":
        """The runs' tables below each other, with a first column for each key that varies."""
        import pandas as pd

        tables = [run.table(step) for run in self.each_run()]
        for table, case in zip(tables, self.folder.cases, strict=True):
            for column, (key, value) in enumerate(case.items()):
                table.insert(column, key, [value] * len(table), allow_duplicates=True)
        return pd.concat(tables, ignore_index=True)

    def command(self, verb: str) -> str:
        """The command line that carries on with this sweep."""
        path = str(self.folder.path)
        return shlex.join(["hpcuq", verb, path, *(["--out", path] if verb == "solve" else [])])

    def __repr__(self) -> str:
        return f"<hpcuq.Sweep of {', '.join(self.folder.settings)} in {self.folder.path}>"

    def _repr_html_(self) -> str:
        return shown(f"Sweep in {self.folder.path}", lambda: self.summary)


class Faults(list[str]):
    """A value at which the body cannot be solved must not keep the others from their results."""

    @contextmanager
    def kept(self, words: str) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.append(f"with {words}: {error}")

    @contextmanager
    def raised(self) -> Iterator[None]:
        """At the end, in place of an error that only follows from them."""
        with suppress(RunError) if self else nullcontext():
            yield
        if self:
            raise RunError("\n".join(self))


def start_case(folder: SweepFolder, file: StudyFile, out: Path) -> None:
    """Make the run of one value. If another run has the same solves, it will share them."""
    if not is_run(out):
        others = (RunFolder.open(path) for path in folder.runs if is_run(path))
        if same := next((o for o in others if o.is_current and not difference_from(o, file)), None):
            same.fork(out)
    record(file, out)


def adopt_solves(folder: SweepFolder, run: RunFolder) -> None:
    for path in folder.runs:
        if path != run.path and is_run(path):
            run.adopt(RunFolder.open(path))
