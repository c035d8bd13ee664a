"""Walls whose thickness differs between samples."""

from dataclasses import replace

import numpy as np
import pytest

from hpcuq.fem import Displacement, NeoHookean, Pressure, Spring, Traction
from hpcuq.fem.tangent import is_positive
from hpcuq.mesh.elements import ELEMENTS
from tests.test_derivatives import TIGHT, check
from tests.vessels import CLAMPS, FIBRES, ISOTROPIC, at_feet, axes_of, solver_of, vessel, wavy


def loads(imaged):
    """With a pressure, a traction and springs on faces that the thickness moves."""
    return [
        Displacement("zmin", x=0, y=0, z=0),
        Traction("zmax", z=20),
        Spring("zmax", 30),
        Pressure("inner", 16, imaged),
        Pressure("outer", 2, imaged and 1),
        Spring("outer", 0.5, normal=True),
    ]


@pytest.mark.parametrize("imaged", [None, 10.7])
@pytest.mark.parametrize("element", ["hex8", "wedge18", "hex27"])
def test_a_sample_is_the_mesh_built_at_its_thickness(element, imaged):
    usual, built = (vessel(t, element, (1, 8, 6)) for t in (1.5, wavy(1)))
    axes = axes_of(usual)
    solver = solver_of(usual, FIBRES, loads(imaged), {"t": 1.5}, axes, "t")
    found = solver.solve({"t": at_feet(usual, wavy(1))})
    expected = solver_of(built, FIBRES, loads(imaged), axes=axes).solve()
    for name in ("displacement", "stress", "material_stress", "strain", "pulse_strain", "reaction"):
        own, other = getattr(found, name), getattr(expected, name)
        assert abs(own - other).max() < 1e-3 * abs(other).max(), name


@pytest.mark.parametrize("imaged", [None, 10.7])
@pytest.mark.parametrize("element", list(ELEMENTS))
def test_derivatives_pass_through_the_thickness(element, imaged):
    mesh, rng = vessel(element=element, cells=(1, 8, 2), bulge=0.3), np.random.default_rng(0)
    solver = solver_of(mesh, FIBRES, loads(imaged), {"t": 1.5}, axes_of(mesh), "t", tolerance=TIGHT)
    check(solver, {"t": at_feet(mesh, wavy(2, 0.2))}, ["t"], rng)
    check(solver, {"t": 1.7}, ["t"], rng)


def test_a_wall_gets_no_thicker_than_fits():
    mesh, arguments = vessel(element="hex8", largest=2.0), (ISOTROPIC, loads(10.7), {"t": 1.5})
    solver = solver_of(mesh, *arguments, thickness="t")
    assert np.array_equal(solver.solve({"t": 3.0}).stress, solver.solve({"t": 2.0}).stress)
    assert not solver.linearise({"t": 3.0}).forward({"t": [[1]]})["stress"].any()


@pytest.mark.parametrize("imaged", [None, 10.7])
def test_layers_that_cross_are_a_failure_with_its_place(imaged):
    mesh = vessel(element="hex8", cells=(1, 8, 16))
    solver = solver_of(mesh, ISOTROPIC, loads(imaged), {"t": 1.5}, thickness="t")
    crossed, none, fine = solver.solve_many([{"t": 40.0}, {"t": 0.0}, {"t": 1.6}])
    assert crossed.failure.startswith("the wall's layers cross at (")
    assert crossed.failure.endswith("where it is 40 thick")
    assert np.isnan(crossed.stress).all()
    assert "the thickness must be above 0" in none.failure
    assert fine.converged


@pytest.mark.slow
def test_samples_converge_on_the_nominal_factors_in_any_batch():
    mesh, boundaries = vessel(cells=(1, 12, 14)), [*CLAMPS, Pressure("inner", 16, 10.7)]
    solver = solver_of(mesh, ISOTROPIC, boundaries, {"t": 1.5}, thickness="t", accuracy=1e-4)
    samples = [{"t": at_feet(mesh, wavy(seed))} for seed in range(8)]
    found = solver.solve_many(samples)
    assert not any(each.factorisations + each.checks for each in found)
    assert np.array_equal(solver.solve(samples[3]).stress, found[3].stress)
    exact = solver.until(1).solve(samples[3])
    assert abs(found[3].stress - exact.stress).max() < 2e-4 * abs(exact.stress).max()


@pytest.mark.parametrize(("length", "cells", "most"), [(4, 40, 40), (8, 100, 150)])
def test_a_slender_branch_needs_no_factor_of_its_own(length, cells, most):
    """It bends so easily that scaling the nominal factor from place to place would strain it."""
    mesh = vessel(cells=(1, 6, cells), bulge=0)
    mesh = replace(mesh, points=mesh.points * [1, 1, length])
    boundaries = [*CLAMPS, Pressure("inner", 3, 2)]
    solver = solver_of(mesh, ISOTROPIC, boundaries, {"t": 1.5}, thickness="t", accuracy=1e-4)
    found = solver.solve_many([{"t": at_feet(mesh, wavy(seed))} for seed in range(4)])
    assert all(each.converged and not each.factorisations for each in found)
    assert np.median([each.evaluations for each in found]) < most


@pytest.mark.slow
def test_no_sample_is_left_unstable():
    """A vessel under suction, whose thin samples buckle."""
    mesh, boundaries = (
        vessel(element="hex27", cells=(1, 8, 4)),
        [*CLAMPS, Pressure("inner", "p", -0.3)],
    )
    law, rng = NeoHookean(mu=300, bulk=1e5), np.random.default_rng(0)
    solver = solver_of(mesh, law, boundaries, {"t": 1.5, "p": -0.5}, thickness="t", accuracy=1e-4)
    samples = [
        {"t": rng.uniform(0.4, 1.2) * at_feet(mesh, wavy(seed, 0.2)), "p": -rng.uniform(0.4, 1.5)}
        for seed in range(30)
    ]
    found = [each for each in solver.solve_many(samples) if each.converged]
    for each in found:
        problem = solver.assembly.problem(each.values, 1.0)
        assert is_positive(solver.assembly.equations, problem, each.states[0])
    cleared = sum(not (each.factorisations or each.checks) for each in found)
    assert 5 < cleared < len(found)
