"""Finer meshes, and the fields on them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.bodies import ELEMENTS, mapped
from bench.vessel import unstructured
from hpcuq.fields import Matern, SquaredExponential
from hpcuq.fields.carrying import carrier, order_of
from hpcuq.mesh import Layer, Mesh, box, raised, tube
from hpcuq.mesh.arrays import MeshArray
from hpcuq.mesh.curving import curved
from hpcuq.mesh.recovery import Recovery
from hpcuq.mesh.refinement import refine, round_z
from tests.helpers import distorted_box, stepped


def area(mesh, faces):
    return mesh.nodal_areas(faces).sum()


def whole(mesh):
    return np.zeros(mesh.element_count, int)


@settings(max_examples=10)
@given(st.sampled_from([*ELEMENTS, "mixed"]), st.integers(0, 1000))
def test_a_finer_mesh_is_the_same_body_with_no_gaps(element, seed):
    mesh = stepped(2, 1, 2, seed) if element == "mixed" else distorted_box(element, seed)
    sides = mesh.faces_among(np.flatnonzero(mesh.points[:, 1] == 0))
    linear = mesh.points @ [1, 2, 3]
    mesh = replace(
        mesh,
        face_sets={"side": sides},
        node_sets={"floor": np.flatnonzero(mesh.points[:, 2] == 0), "pin": np.array([0])},
        element_sets={"first": np.array([0])},
        arrays={"a": MeshArray("nodes", lambda: linear)},
    )
    step = refine(mesh)
    fine = step.mesh
    assert fine.element_count == mesh.element_count * (1 if element == "hex8" else 8)
    assert fine.quadrature_weights.min() > 0
    np.testing.assert_allclose(
        np.bincount(step.parents, fine.element_volumes), mesh.element_volumes
    )
    assert area(fine, fine.outer_faces) == pytest.approx(area(mesh, mesh.outer_faces))
    assert area(fine, fine.face_sets["side"]) == pytest.approx(area(mesh, sides))
    assert np.array_equal(fine.node_sets["floor"], np.flatnonzero(fine.points[:, 2] == 0))
    assert np.array_equal(fine.points[fine.node_sets["pin"]], mesh.points[:1])
    assert (step.parents[fine.element_sets["first"]] == 0).all()
    np.testing.assert_allclose(fine.arrays["a"].values, fine.points @ [1, 2, 3], atol=1e-12)
    recovery = Recovery(mesh, whole(mesh))
    carried = step.at_points(recovery(mesh.quadrature_points.T), recovery.cells)
    np.testing.assert_allclose(
        carried.T, fine.quadrature_points, atol=0.01 * (element == "wedge18") + 1e-9
    )


@pytest.mark.parametrize("element", ELEMENTS)
def test_a_tube_stays_round(element):
    mesh = tube(10, 5, [Layer("wall", 1, 1)], 8, 1, element=element)
    fine = refine(refine(mesh, round_z).mesh, round_z).mesh
    np.testing.assert_allclose(np.hypot(*fine.points[fine.nodes_of("inner"), :2].T), 10)
    assert fine.quadrature_weights.sum() == pytest.approx(np.pi * 21 * 5, rel=1e-3)


def faceted(mesh):
    used, cells = np.unique(mesh.blocks[0].corners, return_inverse=True)
    return raised(Mesh(mesh.points[used], cells))


@pytest.mark.parametrize("element", ELEMENTS[1:])
def test_facets_are_bent_onto_the_surface_that_they_sample(element):
    """The layers are thinner than a facet's sag, so the edges inside have to bend too."""

    def shape(x, y, z):
        r, turn = 10 + 0.6 * x, np.pi / 2 * y
        return [r * np.cos(turn), r * np.sin(turn), 6 * z]

    flat = faceted(mapped([4, 4, 2], element, shape))
    bent = curved(flat, whole(flat))
    radii = [np.hypot(*mesh.points[:, :2].T) for mesh in (flat, bent)]
    assert radii[0].min() < 9.81
    assert (radii[1].min(), radii[1].max()) == pytest.approx((10, 10.6), abs=0.005)
    assert bent.quadrature_weights.sum() == pytest.approx(np.pi / 4 * 12.36 * 6, rel=2e-3)
    for axis in range(3):  # the planes of symmetry
        assert np.abs(bent.points[np.abs(flat.points[:, axis]) < 1e-9, axis]).max() < 1e-9
    assert curved(bent, whole(bent)) is bent


def test_flat_sides_stay_flat_beside_a_shallow_kink():
    mesh = mapped([2, 1, 6], "hex27", lambda x, y, z: [x * (1 + 0.6 * abs(z - 0.5)), y, 2 * z])
    np.testing.assert_allclose(curved(mesh, whole(mesh)).points, mesh.points, atol=2e-4)


@pytest.mark.parametrize("element", ELEMENTS)
def test_recovery_keeps_the_jump_between_two_parts(element):
    mesh = box([2, 1, 1], [2, 2, 1], element)
    parts = (mesh.element_means(mesh.quadrature_points)[:, 0] > 1).astype(int)
    recovery, field = Recovery(mesh, parts), mesh.quadrature_points[:, 1]
    found = recovery((field + 5 * parts[mesh.element_of_point])[None])[0, recovery.cells]
    np.testing.assert_allclose(found, mesh.points[mesh.cells, 1] + 5 * parts[:, None], atol=1e-9)


@pytest.mark.parametrize("covariance", [Matern(3, 0.5), Matern(2, 1.5), SquaredExponential(4)])
def test_a_carried_field_has_its_covariance_on_old_and_new_points(covariance):
    rng = np.random.default_rng(0)
    old, new = rng.uniform(0, 6, (60, 2)), rng.uniform(0, 6, (150, 2))
    new[:20] = new[20:40] + 0.01  # as in the tight columns of a thin wall
    both = np.vstack([old, new])
    exact = covariance(both[:, None] - both)
    variances, axes = np.linalg.eigh(exact[:60, :60])
    values = rng.standard_normal((20_000, 60)) @ (axes * np.sqrt(variances.clip(min=0))).T
    found = np.hstack([values, carrier(covariance, old, new, 1e-6)(values, rng)])
    assert np.abs(found.T @ found / len(found) - exact).max() < 0.06  # of which 0.04 is sampling
    steps = np.square(found[:, 60:80] - found[:, 80:100]).mean()
    assert steps == pytest.approx(2 - 2 * exact[60, 80], rel=0.1, abs=1e-4)


def test_the_order_of_a_field_is_its_smoothness():
    orders = [order_of(c, 0.02) for c in (Matern(1, 0.5), Matern(1, 1.5), SquaredExponential(1))]
    assert orders == pytest.approx([0.5, 1.5, 2], abs=0.03)


@pytest.mark.parametrize("cells", [(5, 3), (6, 3), (7, 2), (8, 4)])
def test_a_coarse_wall_whose_creases_end_is_bent_a_little(cells):
    points, wedges, _ = unstructured(*cells)
    flat = raised(Mesh(points, wedges))
    moves = np.linalg.norm(curved(flat, whole(flat)).points - flat.points, axis=1)
    assert not moves[: len(points)].any() and 0 < moves.max() < 8
