"""Published benchmarks, with both kinds of element."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

from hpcuq.fem import HGO, Displacement, NeoHookean, Pressure, Traction
from hpcuq.mesh import Layer, Line, box, tube
from hpcuq.mesh.geometry import at_point
from tests.helpers import solver_for

LAYERS = {"media": (0.26, 3, 2.3632, 0.8393, 29), "adventitia": (0.13, 0.3, 0.562, 0.7112, 62)}


@pytest.mark.parametrize(("element", "cells"), [("hex8", 48), ("tet10", 24)])
def test_cooks_membrane(element, cells):
    square = box([1, 1, 1], [cells, cells, 1], element)
    s, t, z = square.points.T
    mesh = replace(square, points=np.column_stack([48 * s, 44 * s + t * (44 - 28 * s), z]))
    loads = [
        Displacement("xmin", 0, 0, 0),
        Displacement(np.arange(len(z)), z=0),
        Traction("xmax", y=100 / 16),
    ]
    solution = solver_for(mesh, NeoHookean(mu=80.1938, bulk=400942), loads).solve()
    assert solution.displacement[-1, at_point(mesh, [48, 60, 0]), 1] == pytest.approx(
        6.93, rel=0.01
    )
    assert solution.reaction[-1, 0, 1] == pytest.approx(-100, rel=1e-5)


def exact_tube():
    """The inner radius, and hoop minus radial stress at a reference radius, when incompressible."""

    def difference(R, inner):
        _, mu, k1, k2, angle = LAYERS["media" if R < 0.97 else "adventitia"]
        hoop = ((R * R - 0.71**2) / 1.7 + inner**2) / R**2  # the squared stretch
        cos2 = np.cos(np.radians(angle)) ** 2
        e = hoop * cos2 + 1.7**2 * (1 - cos2) - 1
        return mu * (hoop - 1 / (hoop * 1.7**2)) + 4 * k1 * e * np.exp(k2 * e * e) * hoop * cos2

    def pressure(inner):
        def integrand(R):
            return difference(R, inner) * R / (R * R - 0.71**2 + 1.7 * inner**2)

        return quad(integrand, 0.71, 1.1, points=[0.97])[0]

    inner = brentq(lambda r: pressure(r) - 13.33, 0.9, 1.3)
    return inner, np.vectorize(lambda R: difference(R, inner))


@pytest.mark.parametrize(("element", "stress_error"), [("hex8", 0.03), ("tet10", 0.1)])
def test_two_layer_hgo_tube(element, stress_error):
    layers = [Layer("media", 0.26, 12), Layer("adventitia", 0.13, 4)]
    mesh = tube(0.71, 0.03, layers, around=48, along=1, angle=90, element=element)
    laws = {
        n: HGO(mu=mu, bulk=1e6, k1=k1, k2=k2, angle=a) for n, (_, mu, k1, k2, a) in LAYERS.items()
    }
    loads = [
        Displacement("start", y=0),
        Displacement("end", x=0),
        Displacement("zmin", z=0),
        Displacement("zmax", z=0.7 * 0.03),
        Pressure("inner", 13.33),
    ]
    solution = solver_for(mesh, laws, loads, axes=Line().axes(mesh.quadrature_points)).solve()
    inner, difference = exact_tube()
    assert inner == pytest.approx(1.1893, abs=1e-4)
    moved = (mesh.points + solution.displacement[-1])[mesh.node_sets["inner"]]
    np.testing.assert_allclose(np.hypot(*moved[:, :2].T), inner, rtol=0.001)

    def by_element(values):
        return values.reshape(len(mesh.cells), -1).mean(axis=1)

    hoop, _, radial = solution.material_stress[-1, :, :3].T
    exact = by_element(difference(np.hypot(*mesh.quadrature_points[:, :2].T)))
    assert abs(by_element(hoop - radial) - exact).max() < stress_error * exact.max()
    assert solution.reaction[-1, 0, 1] == pytest.approx(-13.33 * inner * 0.051, rel=0.001)


@pytest.mark.parametrize("element", ["hex8", "tet10"])
def test_lames_tube_converges_at_second_order(element):
    """Plane strain, nearly incompressible: u = p a² b² / (2 mu (b² − a²) r)."""
    errors = []
    for n in (4, 8):
        mesh = tube(1, 1 / n, [Layer("wall", 1, n)], 2 * n, 1, angle=90, element=element)
        held = Displacement("start", y=0), Displacement("end", x=0)
        loads = [
            *held,
            Displacement("zmin", z=0),
            Displacement("zmax", z=0),
            Pressure("inner", 1e-5),
        ]
        u = solver_for(mesh, NeoHookean(mu=1, bulk=1e6), loads).solve().displacement[-1]
        exact = 2e-5 / 3 * mesh.points[:, :2] / (mesh.points[:, :2] ** 2).sum(1, keepdims=True)
        errors.append(np.linalg.norm(u[:, :2] - exact) / np.linalg.norm(exact))
    assert errors[1] < min(errors[0] / 3.5, 0.005)
