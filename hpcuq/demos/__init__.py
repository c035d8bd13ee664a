"""Shipped examples. A study's demo leaves its file in the run folder, to be edited and run again."""

from importlib import resources
from pathlib import Path

from hpcuq.errors import InputError, unknown
from hpcuq.stages.context import Context
from hpcuq.store import files

DEMOS = {
    "aortic-wall": "A degraded aortic wall under stretch: stresses, rupture and a surrogate",
}


def run_demo(name: str, out: Path, context: Context) -> None:
    if name not in DEMOS:
        raise InputError(unknown("demo", name, DEMOS))
    from hpcuq.stages.run import run

    study = context.world.on_root(lambda: _place_study(name, out))
    context.console.say(f"Study: {study}")
    run(study, out, context)


def _place_study(name: str, out: Path) -> Path:
    """A file that is already there may hold the user's edits, so it stays."""
    path = out / f"{name}.toml"
    if not path.exists():
        out.mkdir(parents=True, exist_ok=True)
        files.write_text(path, (resources.files(__package__) / path.name).read_text("utf-8"))
    return path
