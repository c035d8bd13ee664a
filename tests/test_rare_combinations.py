"""Rare events where they meet failed solves, the mesh's error, many events, and a run that changes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

import hpcuq
from hpcuq.analyses.refinement import Refiner
from hpcuq.parallel import Workers
from tests.helpers import chunks
from tests.test_rare_events import SOLVER, assert_holds, bar, normal


def crushed(where, seed=0, names="qr", **rare):
    """Its solve fails where that formula is positive, which no slope points to."""
    study = bar(rare=rare or None, s=normal(17, 1), **dict.fromkeys(names, normal(0, 1)))
    study["boundary"].append({"on": "xmax", "pressure": f"1e9 * max({where}, 0)"})
    return study | {"seed": seed}


def assert_near(found, exact):
    assert found["method"] == "importance-sampling"
    assert found["interval"][0] < exact < found["interval"][1]
    assert 0.5 * exact < found["probability"] < 2 * exact


@pytest.mark.parametrize(
    ("study", "exact"),
    [
        (crushed("q * r - 3", 1, budget=200), integrate.quad(special.k0, 3, 60)[0] / np.pi),
        (crushed("q * r - 9"), integrate.quad(special.k0, 9, 60)[0] / np.pi),
        (crushed("min(q, -r, u) - 1.8", names="qru"), stats.norm.sf(1.8) ** 3),
    ],
    ids=["common", "rare", "three"],
)
def test_solves_that_fail_where_several_numbers_meet(tmp_path, study, exact):
    assert_near(hpcuq.run(study, tmp_path)["rupture"], exact + stats.norm.sf(7 / np.sqrt(2)))


def test_a_load_that_appears_only_where_two_numbers_meet(tmp_path):
    study = bar(s=normal(17, 1), q=normal(0, 1), r=normal(0, 1), rare={"budget": 1000})
    study["boundary"][-1]["pressure"] = "-p - 20 * max(min(q, r) - 2.5, 0)"

    def density(least):
        fails = stats.norm.sf((7 - 20 * max(least - 2.5, 0)) / np.sqrt(2))
        return 2 * stats.norm.pdf(least) * stats.norm.sf(least) * fails

    found = hpcuq.run(study, tmp_path)
    assert_near(found["rupture"], integrate.quad(density, -6, 8, points=[2.5, 3], epsabs=0)[0])
    assert found["rare_solves"] <= 1000


def test_a_small_budget_and_many_strengths_need_no_linear_model(tmp_path):
    study = bar(s=normal(17, 1), q=normal(0, 1))
    study["boundary"][-1]["pressure"] = "-10 - 0.5 * q^2"
    del study["fields"]["p"]
    exact = integrate.quad(lambda q: stats.norm.pdf(q) * stats.norm.sf(7 - q * q / 2), -8, 8)[0]
    assert_near(hpcuq.run(study, tmp_path)["rupture"], exact)


def test_plain_samples_that_do_not_converge_are_not_lost_in_the_tail(tmp_path, monkeypatch):
    """The search is kept from that region, whose probability is 0.0098."""
    monkeypatch.setattr("hpcuq.analyses.importance._MOST_SEARCHED", 0)
    study = crushed("q * r - 3", 6, budget=200)
    found = hpcuq.run(study, tmp_path / "run")
    assert 0 < found["failed"] < 10
    assert found["rupture"]["probability"] == found["failed"] / 200
    assert found["rupture"]["interval"][1] > 0.0098
    (weighted,) = found["rupture"]["others"]
    assert weighted["method"] == "importance-sampling" and weighted["probability"] < 1e-5
    assert "only for comparison" in (tmp_path / "run/report.html").read_text()


def test_a_sweep_compares_rare_events_by_their_own_samples(tmp_path):
    study = bar(s=normal(17, 1), samples=100)
    found = hpcuq.sweep(study, {"fields.s.marginal.mean": [17, 15]}, tmp_path)
    change, (old, new) = found["differences"][1]["rupture"], found["runs"]
    assert change["difference"] == new["rupture"]["probability"] - old["rupture"]["probability"]
    exact, (low, high) = np.diff(stats.norm.sf(np.array([7, 5]) / np.sqrt(2))), change["interval"]
    assert 0.5 * exact < low < exact < high < 1.5 * exact


def test_a_lesser_load_is_bounded_by_a_greater(tmp_path):
    study = bar(s=normal(17, 1), samples=100) | {"loading": {"steps": [0.3, 1]}}
    found = hpcuq.run(study, tmp_path)
    assert found["loads"][0]["rupture"]["probability"] == found["rupture"]["interval"][1] < 1e-6
    assert found["load_curves"]["p"][0]["interval"][1] < 1e-4


def test_thresholds_beyond_reach_cost_one_look_and_each_keeps_its_entry(tmp_path):
    study = bar(strength=16)
    study["failure"]["thresholds"] = [50, 50, *range(60, 90)]
    found = hpcuq.run(study, tmp_path)
    assert_holds(found["rupture"], stats.norm.sf(6), error=0.15)
    assert len(list(tmp_path.glob("samples/rare-*-fit"))) == 2
    for entries in (found["failure"], found["loads"][0]["failure"]):
        assert [each["threshold"] for each in entries] == study["failure"]["thresholds"]


def test_a_stress_that_is_not_random_is_no_rare_event(tmp_path):
    study = bar(s=normal(10, 1), rare={}, samples=300)
    study["boundary"][-1]["pressure"], study["failure"]["thresholds"] = -10, [11]
    found = hpcuq.run(study, tmp_path)
    assert found["solves"] == 300 and "ran out" not in (tmp_path / "report.html").read_text()


def test_a_report_needs_no_other_solver_unless_a_rare_event_is_asked_for(tmp_path):
    (solver := tmp_path / "solver").write_text(f"#!/bin/sh\n{SOLVER}")
    solver.chmod(0o755)
    study = {
        "samples": 100,
        "mesh": bar(cells=2)["mesh"],
        "fields": {"a": normal(10, 1), "b": normal(1, 3)},
        "solver": {"command": [str(solver)]},
        "failure": {"stress": "zz", "thresholds": [14.5]},
    }
    hpcuq.solve(study, tmp_path / "run")
    solver.unlink()
    assert hpcuq.report(tmp_path / "run")["failure"][0]["method"] == "upper-bound"
    study["failure"]["rare"] = {}
    with pytest.raises(hpcuq.InputError, match="cannot start"):
        hpcuq.run(study, tmp_path / "run")


def test_a_rare_event_carries_on_after_an_unused_field_has_changed(tmp_path):
    study = bar(s=normal(17, 1), u=normal(0, 1), samples=100)
    hpcuq.run(study, tmp_path)
    study["fields"]["u"], study["failure"]["rare"] = normal(0, 1, 1.0), {"error": 0.04}
    assert_holds(hpcuq.run(study, tmp_path)["rupture"], stats.norm.sf(7 / np.sqrt(2)))


def test_failures_are_not_weighted_by_the_report_of_a_partial_run(tmp_path):
    study, run = bar(s=normal(10, 1), samples=60), tmp_path / "run"
    hpcuq.solve(study, run)
    chunks(run, "prior")[-1].unlink()
    with pytest.raises(hpcuq.RunError, match="partial"):
        hpcuq.report(run)
    hpcuq.solve(study, run)
    with pytest.raises(hpcuq.RunError, match="Next: hpcuq report"):
        hpcuq.export(run, tmp_path / "a.csv", failures=True)


def thick_ring(**failure):
    tube = {"radius": 10, "length": 3, "angle": 90, "around": 3, "along": 1, "element": "hex8"}
    held = [("start", "y"), ("end", "x"), ("zmin", "z")]
    return {
        "samples": 100,
        "mesh": {"tube": tube | {"layers": [{"name": "wall", "thickness": 6, "cells": 1}]}},
        "fields": {"p": normal(1, 0.1)},
        "material": {"model": "neo-hookean", "mu": 1e4, "bulk": 1e6},
        "boundary": [
            *({"on": on, "displacement": {axis: 0}} for on, axis in held),
            {"on": "inner", "pressure": "p"},
        ],
        "failure": failure,
    }


def test_a_rare_event_gets_the_same_finer_meshes_unasked(tmp_path):
    """Lamé's hoop stress at the inner face is (16² + 10²)/(16² − 10²) p."""
    study, workers = thick_ring(strength=1.45 * 356 / 156), Workers()
    found = hpcuq.run(study, tmp_path)
    assert found["rupture"]["interval"][0] < stats.norm.sf(4.5) < found["rupture"]["interval"][1]
    assert len(found["mesh_error"]["meshes"]) > 1
    study["failure"]["rare"] = False
    run = hpcuq.solve(study, tmp_path)
    assert len(Refiner(run, run.samples("prior", workers), workers).corrected().error.meshes) == 1


def test_it_goes_on_if_the_finer_mesh_leaves_it_less_sure(tmp_path, monkeypatch):
    """Failure now lies further out than the samples so far were aimed."""

    def beyond(self, error, *_):
        moved = [[replace(each, shift=-0.08) for each in pair] for pair in error.corrections]
        return replace(error, corrections=moved, meshes=())

    monkeypatch.setattr(Refiner, "beyond", beyond)
    study = bar(s=normal(17, 1), rare={})
    del study["failure"]["judge"]
    found = hpcuq.run(study, tmp_path)
    assert found["rare_solves"] > 144 and found["rupture"]["relative_error"] <= 0.1
