"""`hpcuq new aneurysm`, and the demo that runs its study."""

import tomllib

import numpy as np
import pytest

from hpcuq import Model, run
from hpcuq import open as open_run
from hpcuq.demos.aneurysm import study_in
from hpcuq.model.ladder import Ladder, Level
from hpcuq.model.model import stacked
from tests.helpers import hpcuq
from tests.scans import CLAMP, saved, study, tube


def test_the_study_has_the_published_values(tmp_path):
    surface = tube(20, 40, step=2)
    path = saved(surface.moved(surface.points / 1000), tmp_path / 'a "b".stl')
    hpcuq("new", "aneurysm", path, "--out", study := tmp_path / "studies/a.toml")
    model = Model(study)
    assert model.mesh.arrays["diameter"].values == pytest.approx(40, abs=0.2)
    log = np.log(model.study.fields["thickness"].distribution.translate(np.array([0.0, 1.0])))
    assert log == pytest.approx([0.85, 0.85 + 0.32], abs=0.005)
    (use,) = (use for use in model.study.uses() if use.role == "strength")
    strength = 719 + 379 * 0.81 - 156 * (2 - 2.46) + 213 / 2 + 193 / 2
    assert model.file.quantity(use)({"scatter": 1.0}) == pytest.approx(strength, rel=0.002)
    assert "exists already" in hpcuq("new", "aneurysm", path, "--out", study, code=2)


def test_a_small_vessel_gets_a_thin_wall_and_an_absurd_one_is_refused(tmp_path):
    path, study = saved(tube(1.5, 6, step=0.3), tmp_path / "a.stl"), tmp_path / "a.toml"
    assert "--scale 10" in hpcuq("new", "aneurysm", path, "--out", study, "--scale", 1000, code=2)
    assert "kind of study" in hpcuq("new", "heart", path, "--out", study, code=2)
    hpcuq("new", "aneurysm", path, "--out", study)
    assert tomllib.loads(study.read_text())["fields"]["thickness"]["marginal"]["mean"] == 0.246


@pytest.mark.slow
def test_the_demo_goes_to_a_report(tmp_path):
    text = (
        study_in(tmp_path).replace("samples = 200", "samples = 4").replace("size = 7", "size = 12")
    )
    text = text.replace("refinement = 1", "refinement = 0")
    (tmp_path / "a.toml").write_text(text + "rare = false\n")
    run(tmp_path / "a.toml", tmp_path / "run")
    table = open_run(tmp_path / "run").table()
    # Laplace's law gives 220 kPa for the bare sac, at the median thickness and pressure.
    assert table.converged.all() and table.peak.between(120, 600).all()
    assert "<img" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_the_meshs_error_of_a_wall_with_thrombus_and_random_thickness(tmp_path):
    wall = saved(tube(lambda z: 10 + 5 * np.sin(np.pi * z / 30) ** 2, 30), tmp_path / "a.stl")
    lumen, study = saved(tube(10, 30), tmp_path / "b.stl"), tmp_path / "a.toml"
    hpcuq("new", "aneurysm", wall, "--lumen", lumen, "--out", study)
    tables = tomllib.loads(study.read_text())
    tables["mesh"]["wall"] |= {"surface": wall, "lumen": lumen, "size": 8}
    tables["failure"]["percentile"] = 80  # on so small a mesh, 1 % of the area is one element
    model = Model(tables)
    ladder = Ladder(model, [Level(model.criterion).finer], 1)
    batch = stacked([sample.arrays for sample in model.samples([0, 1])]) | {"number": np.arange(2)}
    (rung,), failures = ladder(batch)
    assert failures == [None, None]
    assert rung.peaks[:, 0] == pytest.approx(model.peaks(batch), rel=0.05)


@pytest.mark.parametrize(("weakest", "warned"), [(0, True), (20, False)])
def test_the_report_warns_if_failure_begins_at_an_end(tmp_path, weakest, warned):
    wall = {"surface": saved(tube(10, 40), tmp_path / "a.stl"), "thickness": 2, "size": 8}
    fields = {"p": {"marginal": {"distribution": "normal", "mean": 16, "std": 1}}}
    failure = {"strength": f"40 + 30 * abs(z - {weakest})", "refinement": 0}
    boundary = [CLAMP, {"on": "inner", "pressure": "p"}]
    run(
        study(wall, fields=fields, boundary=boundary, failure=failure, samples=12), tmp_path / "run"
    )
    assert ("at an end of the wall" in (tmp_path / "run/report.html").read_text()) == warned
