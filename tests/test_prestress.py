"""Bodies that were imaged under pressure."""

from dataclasses import replace

import numpy as np
import pytest

from hpcuq.errors import InputError
from hpcuq.fem import HGO, Displacement, NeoHookean, Pressure, Spring, Traction
from hpcuq.fem.newton import Method, Newton
from hpcuq.fem.stability import stable_path
from hpcuq.fem.tangent import is_positive
from hpcuq.mesh import Layer, box, tube
from hpcuq.mesh.elements import ELEMENTS
from hpcuq.mesh.geometry import unit
from hpcuq.model import Model
from tests.helpers import ROLLERS, distorted_box, stepped
from tests.test_derivatives import TIGHT, check, turned_axes
from tests.test_materials import LAWS
from tests.vessels import CLAMPS, FIBRES, ISOTROPIC, axes_of, solver_of, vessel, wall_means


def convected(mesh, axes, displacement):
    """The axes, turned with the body."""
    moved = displacement[mesh.cells].mT[:, None] @ mesh.shape_gradients()
    left, _, right = np.linalg.svd(np.eye(3) + moved.reshape(-1, 3, 3))
    return left @ right @ axes


@pytest.mark.slow
@pytest.mark.parametrize("law", [ISOTROPIC, FIBRES], ids=["isotropic", "fibres"])
def test_round_trip(law):
    """An inflated vessel is taken as the image, and loaded further."""
    unloaded = vessel(cells=(1, 10, 12))
    axes = axes_of(unloaded)
    truth = solver_of(unloaded, law, [*CLAMPS, Pressure("inner", 1)], axes=axes, steps=(10.7, 16))
    truth = truth.solve()
    image = replace(unloaded, points=unloaded.points + truth.displacement[0])
    axes = convected(unloaded, axes, truth.displacement[0])
    found = solver_of(image, law, [*CLAMPS, Pressure("inner", 16, 10.7)], axes=axes).solve()

    expected, own = (np.percentile(wall_means(image, s.stress[-1]), 99) for s in (truth, found))
    pulse = truth.displacement[1] - truth.displacement[0]
    error = np.linalg.norm(found.displacement[0] - pulse, axis=1).max()
    assert own == pytest.approx(expected, rel=0.015)
    assert error < 0.05 * np.linalg.norm(pulse, axis=1).max()


@pytest.mark.parametrize("bulk", [60, 1e6])
@pytest.mark.parametrize("element", list(ELEMENTS))
def test_a_uniform_prestrain_is_the_true_one(element, bulk):
    """With fibres and with a change of volume. Taking the pressure off gives the unloaded cube."""
    law, cube = (
        HGO(mu=20, k1=30, k2=2, angle=60, kappa=0.1, bulk=bulk),
        box([1] * 3, [1] * 3, element),
    )
    truth = solver_of(cube, law, [*ROLLERS, Pressure("ymax", -1)], steps=(8, 15)).solve()
    image = replace(cube, points=cube.points + truth.displacement[0])
    found = solver_of(image, law, [*ROLLERS, Pressure("ymax", -1, -8)], steps=(0, 8, 15)).solve()
    expected = np.array([0 * cube.points, *truth.displacement]) - truth.displacement[0]
    assert found.displacement == pytest.approx(expected, abs=2e-6)
    assert found.strain[1:] == pytest.approx(truth.strain, abs=2e-6)
    assert found.stress[1:] == pytest.approx(truth.stress, abs=5e-4)
    assert found.energy[1:] == pytest.approx(truth.energy, rel=1e-4)
    stretch = (1 + truth.displacement[1].max(0, initial=0)) / (1 + truth.displacement[0].max(0))
    assert found.pulse_strain[2, :, 1] == pytest.approx((stretch[1] ** 2 - 1) / 2, abs=2e-6)


@pytest.mark.parametrize("number", range(len(LAWS)))
def test_each_law_rests_in_the_image(number):
    mesh, rng = distorted_box("hex8", number), np.random.default_rng(number)
    loads = [Displacement("zmin", x=0, y=0, z=0), Pressure("zmax", -1, -1)]
    found = solver_of(mesh, LAWS[number], loads, {"xi": 0.4}, turned_axes(mesh, rng)).solve()
    assert abs(found.displacement).max() < 1e-6
    assert found.reaction[0, 0] == pytest.approx([0, 0, -1], abs=1e-4)


@pytest.mark.parametrize("element", list(ELEMENTS))
def test_each_sample_rests_in_the_image(element):
    """Whatever its stiffness and its imaged pressure, and with the same bits in any batch."""
    mesh, rng = vessel(element=element, cells=(1, 8, 5)), np.random.default_rng(0)
    loads = [*CLAMPS, Pressure("inner", "p", "p"), Spring("outer", 0.3)]
    law, count = NeoHookean(mu="mu", bulk=1e5), len(mesh.quadrature_points)
    solver = solver_of(mesh, law, loads, {"mu": 1500.0, "p": 10.0}, accuracy=1e-4)
    samples = [{"mu": 1500 * rng.lognormal(0, 0.3, count), "p": p} for p in (7.0, 10.0, 13.0)]
    found = solver.solve_many(samples)
    for each in found:
        assert abs(each.displacement).max() < 1e-4
        assert not each.factorisations
    assert np.array_equal(solver.solve(samples[1]).stress, found[1].stress)


@pytest.mark.parametrize("held", ["rollers", "springs"])
def test_laplace_holds_in_the_image_whatever_the_springs(held):
    mesh = tube(10, 4, [Layer("wall", 1, 1)], 16, 1, element="hex27")
    ends = [Displacement(side, z=0) for side in ("zmin", "zmax")] * (held == "rollers")
    loads = [*ends, Spring("outer", 5), Pressure("inner", 1, 10)]
    found = solver_of(mesh, ISOTROPIC, loads, steps=(10, 12)).solve()
    hoop = unit(np.cross([0, 0, 1], mesh.quadrature_points))
    xx, yy, _, xy = found.stress[0].T[:4]
    stress = xx * hoop[:, 0] ** 2 + yy * hoop[:, 1] ** 2 + 2 * xy * hoop[:, 0] * hoop[:, 1]
    assert stress.mean() == pytest.approx(10 * 10 / 1, rel=3e-3)
    assert abs(found.displacement[0]).max() < 1e-6 < abs(found.displacement[1]).max()


def test_springs_alone_take_the_resultant():
    loads = [Spring("zmin", 50), Pressure("zmax", -3, -3)]
    found = solver_of(box([1, 1, 1], [2, 2, 2]), NeoHookean(mu=30, bulk=1e4), loads).solve()
    assert found.reaction[0, 0] == pytest.approx([0, 0, -3], abs=1e-4)
    assert found.stress[0, :, 2] == pytest.approx(3, rel=0.01)
    assert abs(found.displacement).max() < 1e-6


def test_small_increments_lead_from_the_image():
    mesh = vessel(element="hex8")
    solver = solver_of(mesh, ISOTROPIC, [*CLAMPS, Pressure("inner", 16, 10)])
    values = solver.prestress.strained({}, solver.prestress.state, 1.0)
    newton = Newton(solver.assembly.equations, values, Method(1e-6))
    rest = newton.rest()
    assert rest.factor == 10 / 16
    assert (
        abs(np.delete(rest.problem.kernel.residual(rest.state), solver.assembly.loads.fixed)).max()
        < 1e-2
    )
    assert stable_path(newton, rest, 1.0, mesh).here.state == pytest.approx(
        solver.path[0][0], abs=0.02
    )


def test_an_image_that_is_unstable_is_left_for_a_stable_state():
    """A column, clamped and pinned, that was imaged beyond Euler's load."""
    mesh, euler = box([1, 2, 30], [1, 1, 12], "hex27"), 20.19 * 3000 / 12 / 30**2
    ends = [Displacement("zmin", x=0, y=0, z=0), Displacement("zmax", x=0, y=0)]
    loads = [*ends, Pressure("zmax", 1.15 * euler, 1.1 * euler)]
    solver = solver_of(mesh, NeoHookean(mu=1000, bulk=1e5), loads)
    values = solver.prestress.strained({}, solver.prestress.state, 1.0)
    newton = Newton(solver.assembly.equations, values, Method(1e-6))
    rest = newton.rest()
    assert not is_positive(newton.equations, rest.problem, rest.state)
    found = stable_path(newton, rest, 1.0, mesh).here
    assert is_positive(newton.equations, found.problem, found.state)
    assert abs(found.state[: mesh.points.size : 3]).max() > 1
    assert newton.factorisations < 100


def test_a_dent_snaps_out_to_the_same_shape_with_fewer_tangents(monkeypatch):
    mesh = vessel(0.4, cells=(1, 16, 14))
    x, y, z = mesh.points.T
    dent = 13 * np.exp(-(y**2 + (z - 40) ** 2) / 81) * (x > 0)
    mesh = replace(mesh, points=mesh.points - dent[:, None] * [1, 0, 0])
    arguments = mesh, ISOTROPIC, [*CLAMPS, Pressure("inner", 30, 4)]
    found = solver_of(*arguments)
    monkeypatch.setattr("hpcuq.fem.descent._DEAR", np.inf)
    by_newton = solver_of(*arguments)
    moved = found.solve().displacement
    assert moved == pytest.approx(by_newton.solve().displacement, abs=1e-3) and moved.max() > 13
    assert found.factorisations < by_newton.factorisations


def test_kept_states_come_back_for_a_factorisation_each():
    arguments = vessel(element="hex8"), ISOTROPIC, [*CLAMPS, Pressure("inner", 16, 10)]
    first = solver_of(*arguments, steps=(0.8, 1))
    again = solver_of(*arguments, steps=(0.8, 1), guess=first.states)
    assert np.array_equal(again.states, first.states)
    assert again.factorisations == 3 < first.factorisations


@pytest.mark.parametrize("element", [*ELEMENTS, "mixed"])
def test_derivatives_pass_through_the_prestrain(element):
    rng = np.random.default_rng(1)
    mesh = stepped(2, 1, 2) if element == "mixed" else box([1, 1, 1], [1, 1, 2], element)
    on = [np.flatnonzero(mesh.points[:, axis] > 1 - 1e-9) for axis in range(3)]
    floor = np.flatnonzero(mesh.points[:, 2] < 1e-9)
    loads = [
        Displacement(floor, z="lift") if element == "hex27" else Displacement(floor, 0, 0, "lift"),
        Pressure(on[2], "pressure", "imaged"),
        Traction(on[0], x="pull"),
        Spring(on[1], "spring"),
    ]
    law = HGO(mu="mu", bulk="bulk", k1="k1", k2=2, angle="angle", kappa=0.1)
    inside = {"mu": 30.0, "bulk": 500.0, "k1": 20.0, "angle": 35.0}
    nominal = inside | {"lift": 0.02, "pressure": -9.0, "imaged": -6.0, "pull": 1.0, "spring": 9.0}
    axes = turned_axes(mesh, rng)
    solver = solver_of(mesh, law, loads, nominal, axes, steps=(0.4, 1), tolerance=TIGHT)
    values = {
        name: value * rng.uniform(0.9, 1.1, len(axes) if name in inside else None)
        for name, value in nominal.items()
    }
    check(solver, values, values, rng, step=4e-4)


def study(**load):
    return {
        "samples": 4,
        "mesh": {
            "tube": {
                "radius": 10,
                "length": 40,
                "layers": [{"name": "wall", "thickness": 1.5}],
                "around": 12,
                "along": 6,
            }
        },
        "fields": {
            "c1": {
                "covariance": {"model": "squared-exponential", "length": 15},
                "marginal": {"distribution": "lognormal", "mean": 174, "std": 40},
            },
            "low": {"marginal": {"distribution": "normal", "mean": 10, "std": 1}},
        },
        "material": {"model": "yeoh", "c1": "c1", "c2": 1881, "bulk": 1e6},
        "boundary": [
            *({"on": side, "displacement": dict.fromkeys("xyz", 0)} for side in ("zmin", "zmax")),
            {"on": "inner"} | load,
        ],
        "failure": {"strength": 600},
    }


def test_a_study_has_a_random_imaged_pressure_and_a_gradient():
    model = Model(study(pressure="low + 5", imaged="low"))
    normals, direction = np.random.default_rng(0).normal(size=(2, model.size))
    assert model(normals, arrays=True).outputs["pulse_strain"].max() > 0.01
    ahead, behind = (
        model.slopes(normals + h * direction, 1e-11).worst(1)[0] for h in (1e-4, -1e-4)
    )
    gradient = model.gradient(normals, tolerance=1e-9)[1]
    assert gradient @ direction == pytest.approx((ahead - behind) / 2e-4, rel=1e-5)


def test_imaged_needs_a_pressure():
    with pytest.raises(InputError, match=r"boundary\[3\].*give pressure too"):
        Model(study(spring=1, imaged=10))
