"""Formulas, the mesh's arrays, correlated fields and springs, as a study gives them."""

import pickle
import shutil
import tomllib

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hpcuq
from hpcuq.formula import read_formula
from hpcuq.mesh import box
from hpcuq.mesh.readers import read_mesh
from tests import mesh_writers
from tests.helpers import contents, exported
from tests.helpers import hpcuq as command
from tests.test_identify import plain

ROLLERS = [{"on": {"plane": {axis: 0}}, "displacement": {axis: 0}} for axis in "xyz"]
TOP = {"plane": {"z": 2}}


def lognormal(mean, std, length=None, **more):
    covariance = length and {"model": "squared-exponential", "length": length}
    marginal = {"distribution": "lognormal", "mean": mean, "std": std}
    return {"covariance": covariance, "marginal": marginal, **more}


def bar(mu="mu", load=None, **more):
    return {
        "samples": 6,
        "mesh": {"box": {"size": [1, 1, 2], "cells": [2, 2, 4]}},
        "fields": {"mu": lognormal(60, 10, 1.5), "p": lognormal(1, 0.2)},
        "material": {"model": "neo-hookean", "mu": mu, "bulk": 1e5},
        "boundary": [*ROLLERS, {"on": TOP, **(load or {"displacement": {"z": 1}})}],
        **more,
    }


def trees(leaves):
    pairs = st.tuples(leaves, st.sampled_from("+-*/"), leaves).map("({0[0]} {0[1]} {0[2]})".format)
    return (
        pairs | leaves.map("-{}".format) | leaves.map("{}**2".format) | leaves.map("sin({})".format)
    )


@given(st.recursive(st.sampled_from(["a", "lambda_", "0.25", "3e0"]), trees, max_leaves=12))
def test_a_formula_is_ordinary_arithmetic(text):
    a, b = np.array([0.7, -1.3]), np.float64(2.9)
    numbers = text.replace("0.25", "q").replace("3e0", "t")
    with np.errstate(all="ignore"):
        values = {"a": a, "lambda_": b, "q": np.float64(0.25), "t": np.float64(3)}
        expected = eval(numbers, values | {"sin": np.sin})
    formula = read_formula(text.replace("**", "^").replace("lambda_", "lambda"))
    assert_allclose(formula({"a": a, "lambda": b}), expected)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').mkdir('ran')",
        "mu.__class__",
        "[mu for mu in mu]",
        "(lambda: 1)()",
        "open('ran', 'w')",
        "mu; 1",
        "mu # 1",
        "(" * 900 + "mu" + ")" * 900,
        "-" * 1500 + "mu",
        "9^9^9^9",
    ],
    ids=lambda text: text[:20],
)
def test_a_formula_is_data(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hpcuq.InputError, match=r"^study: material\.mu: .{5,200}$"):
        hpcuq.solve(bar(text), "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("study", "words"),
    [
        (bar("2 * muu"), r"material.mu: unknown name 'muu'; did you mean 'mu'"),
        (bar("mu - 50"), r"material.mu: must be above 0, but the formula gives -.*, for mu = "),
        (bar("30 - 20 * z"), r"material.mu: must be above 0.* at \(.*, 1\.89"),
        (bar(load={"pressure": "log(x)"}), r"boundary\[4\].pressure: must be finite"),
        (
            bar(load={"spring": {"normal": "-p"}}),
            r"boundary\[4\].spring.normal: must be at least 0",
        ),
        (bar(load={"spring": -1}), r"boundary\[4\].spring: must be at least 0"),
        (bar(load={"displacement": {"z": "mu / 60"}}), "'mu' has a covariance"),
        (bar(failure={"strength": "900 - 5 * ilt"}), "failure.strength: unknown name 'ilt'"),
    ],
)
def test_a_bad_formula_is_refused_by_its_key(study, words, tmp_path):
    with pytest.raises(hpcuq.InputError, match=words):
        hpcuq.run(study, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_layers_from_a_formula_meet_their_closed_form(tmp_path):
    """Layers along the pull all have its stretch, and so the stress μ (λ² − 1/λ)."""
    study = bar(
        "40 * p * where(x > 0.5, 3, 1 + (x > 0.25))", {"displacement": {"z": "2 * (1.5 - 1)"}}
    )
    study["mesh"]["box"]["cells"] = [8, 1, 1]
    study["material"]["bulk"] = 1e7
    data = hpcuq.solve(study, tmp_path / "run").dataset()
    expected = 40 * data["p"] * (1 + (data["x"] > 0.25) + (data["x"] > 0.5)) * (1.5**2 - 1 / 1.5)
    stress = data["stress"].sel(component="zz") - data["stress"].sel(component="xx")
    assert_allclose(stress, expected, rtol=1e-4)


@pytest.mark.parametrize("element", ["hex8", "tet10"])
def test_a_load_may_vary_over_its_surface(tmp_path, element):
    study = bar(1e4, {"traction": {"z": "p * (1 + 6 * x * y)"}})
    study["mesh"]["box"]["element"] = element
    data = hpcuq.solve(study, tmp_path / "run").dataset()
    assert_allclose(data["reaction"].sel(boundary=3, axis="z"), -2.5 * data["p"], rtol=1e-4)


def test_a_field_may_be_a_load(tmp_path):
    study = bar(1e6, {"pressure": "mu"})
    study["mesh"]["box"]["cells"] = [4, 4, 16]
    data = hpcuq.solve(study, tmp_path / "run").dataset()
    below_top = data["mu"].where(data["z"] > 1.95).mean("point")
    assert_allclose(data["reaction"].sel(boundary=3, axis="z"), below_top, rtol=5e-3)


def test_a_tube_on_springs_alone_meets_its_closed_form(tmp_path):
    """Incompressible plane strain: u = c/r, and p = c (2μ (1/a² − 1/b²) + k/b)."""
    layers = [{"name": "wall", "thickness": 2, "cells": 3}]
    study = bar(100, fields={"k": lognormal(3, 1)}, samples=3)
    study["mesh"] = {
        "tube": {"radius": 10, "length": 2, "layers": layers, "around": 96, "along": 1}
    }
    study["boundary"] = [
        {"on": "inner", "pressure": 0.01},
        {"on": "outer", "spring": "k"},
        *({"on": end, "spring": {"normal": 1e6}} for end in ("zmin", "zmax")),
    ]
    data = hpcuq.solve(study, tmp_path / "run").dataset()
    c = 0.01 / (200 * (1 / 100 - 1 / 144) + data["k"] / 12)
    radial = np.hypot(*(data["displacement"].sel(axis=axis) for axis in "xy"))
    assert_allclose(radial, c / np.hypot(data["node_x"], data["node_y"]), rtol=5e-3)


def mesh_file(path, scale=1.0):
    mesh = box([1, 1, 2], [2, 2, 4])
    ilt, stiff = 10 * mesh.points[:, 2], scale * (30.5 + np.arange(16))
    cells = [("hexahedron", mesh.cells)]
    meshio.Mesh(mesh.points, cells, {"ilt": ilt}, {"wall stiffness": [stiff]}).write(path)
    return {"file": path}


def test_a_run_keeps_the_mesh_arrays_that_it_uses(tmp_path):
    failure = {"strength": "(900 - 5 * ilt) * p"}
    study = bar("`wall stiffness`", mesh=mesh_file(tmp_path / "a.vtu"), failure=failure)
    found = hpcuq.run(study, tmp_path / "run")
    mesh_file(tmp_path / "a.vtu", scale=2)
    with pytest.raises(hpcuq.InputError, match="array 'wall stiffness' has other values"):
        hpcuq.run(study, tmp_path / "run")
    (tmp_path / "a.vtu").unlink()
    assert hpcuq.report(tmp_path / "run")["rupture"] == found["rupture"]
    data = hpcuq.open(tmp_path / "run").dataset()
    strength = data["judged_stress"] / data["judged_ratio"]
    assert_allclose(strength, data["p"] * (900 - 50 * data["z"]), rtol=1e-6)
    model = pickle.loads(pickle.dumps(hpcuq.Model(hpcuq.open(tmp_path / "run").study)))
    assert np.float32(model(model.normals(0)).ratio[0]) == data["judged_ratio"].values[0].max()
    hpcuq.solve(tmp_path / "run/record/study.toml", tmp_path / "again")
    assert_array_equal(exported(tmp_path / "again")["stress"], data["stress"])


@pytest.mark.parametrize("width", [4, 8, 10])
@pytest.mark.parametrize("suffix", [".vtu", ".msh", ".feb", ".inp"])
def test_every_format_gives_its_arrays(tmp_path, suffix, width):
    rng, path = np.random.default_rng(width), tmp_path / f"bar{suffix}"
    cubes = mesh_writers.bar(width, "both", rng)
    at_nodes, in_cells = cubes.points @ [1, 2, 3.5], cubes.centres @ [3.5, 2, 1]
    if suffix in (".vtu", ".msh"):
        cells = [({4: "tetra", 8: "hexahedron", 10: "tetra10"}[width], cubes.cells)]
        grid = meshio.Mesh(cubes.points, cells, {"n": at_nodes}, {"c": [in_cells]})
        grid.write(path, "vtu" if suffix == ".vtu" else "gmsh22", binary=True)
    elif suffix == ".feb":
        data = "".join(
            f'<{kind}Data name="{name}" {key}>'
            + "".join(f'<v lid="{i}">{x}</v>' for i, x in enumerate(values, 1))
            + f"</{kind}Data>"
            for kind, name, key, values in (
                ("Node", "n", 'node_set="all"', at_nodes),
                ("Element", "c", 'elem_set="Part1"', in_cells),
            )
        )
        path.write_text(
            mesh_writers.febio(cubes, "4.0", rng).replace("</MeshData", data + "</MeshData")
        )
    else:
        rows = "".join(f"{n}, {x}\n" for n, x in zip(cubes.elements, in_cells, strict=True))
        path.write_text(f"{mesh_writers.abaqus(cubes, rng)}*Distribution, name=c\n, 0\n{rows}")
    mesh = read_mesh(path)
    centres = mesh.element_means(mesh.quadrature_points)[mesh.element_of_point]
    assert_allclose(mesh.arrays["c"].at_points(mesh), centres @ [3.5, 2, 1])
    if suffix != ".inp":
        assert_allclose(mesh.arrays["n"].at_points(mesh), mesh.quadrature_points @ [1, 2, 3.5])


def weakened(mean=100, **more):
    study = bar(samples=200, failure={"strength": "s"}, output={"keep": ["principal"]})
    study["fields"]["s"] = lognormal(mean, 10, 0.8, **more)
    return study


def test_changing_a_strength_field_reuses_the_solves(tmp_path):
    first = hpcuq.run(weakened(), tmp_path / "run")
    stored, other = contents(tmp_path / "run/samples/prior"), weakened(120, correlated={"mu": 0.5})
    changed, fresh = (hpcuq.run(other, tmp_path / name) for name in ("run", "fresh"))
    # The finer meshes' peaks are judged against the strength, so only the prior's files stay.
    assert contents(tmp_path / "run/samples/prior") == stored
    assert changed["rupture"] == fresh["rupture"] != first["rupture"]
    assert_array_equal(*(exported(tmp_path / name)["fields/s"] for name in ("run", "fresh")))
    # Samples that were added under the other strength are read under the first one too.
    hpcuq.solve(other | {"samples": 230}, tmp_path / "run")
    runs = (hpcuq.solve(weakened() | {"samples": 230}, tmp_path / name) for name in ("run", "new"))
    assert_array_equal(*(run.table() for run in runs))

    other["fields"]["mu"]["marginal"]["mean"] = 61
    with pytest.raises(hpcuq.InputError, match=r"fields\.mu\.marginal\.mean is 61"):
        hpcuq.run(other, tmp_path / "run")


@pytest.mark.slow
def test_a_changed_strength_gets_new_predictions(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "run")
    study, found = tomllib.loads((trained / "record/study.toml").read_text()), []
    study["failure"]["strength"] = "s"
    for mean in (88, 98):
        study["fields"]["s"] = lognormal(mean, 3)
        rupture = hpcuq.run(study, tmp_path / "run")["rupture"]
        found.append({e["method"]: e["probability"] for e in (rupture, *rupture["others"])})
    for each in found:
        assert each["control-variate"] == pytest.approx(each["monte-carlo"], abs=0.06)
    assert found[0]["monte-carlo"] > found[1]["monte-carlo"] + 0.2


def test_correlated_fields_meet_their_correlation(tmp_path):
    study = weakened(correlated={"mu": -0.5}) | {"samples": 3000}
    study["fields"]["q"] = lognormal(1, 0.2, correlated={"p": 0.7})
    data = hpcuq.sample(study, tmp_path / "run").dataset()
    logs = {name: np.log(data[name].values) for name in ("mu", "s", "p", "q")}
    z = {name: (g - g.mean(axis=0)) / g.std(axis=0) for name, g in logs.items()}
    assert_allclose((z["mu"] * z["s"]).mean(axis=0), -0.5, atol=0.05)
    assert (z["p"] * z["q"]).mean() == pytest.approx(0.7, abs=0.03)
    assert_allclose(data["s"].std("sample"), 10, rtol=0.06)


def test_correlations_that_cannot_exist_together_are_refused(tmp_path):
    study = bar()
    study["fields"] |= {"a": {"correlated": {"p": 0.9}}, "b": {"correlated": {"p": 0.9, "a": -0.9}}}
    with pytest.raises(hpcuq.InputError, match="correlations of 'a', 'b' and 'p' cannot exist"):
        hpcuq.run(study, tmp_path / "run")
    study["fields"]["b"] = {"correlated": {"pp": 0.1}}
    with pytest.raises(hpcuq.InputError, match=r"fields\.b\.correlated: unknown field 'pp'"):
        hpcuq.check(study)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_measurement_informs_a_strength_that_is_correlated_with_it(tmp_path):
    """Given the modulus's Gaussian g, the strength's has the mean ρ g and the variance 1 − ρ²."""
    study = bar(load={"traction": {"z": 20}}, samples=600, measurements={"noise": 1e-3})
    study["mesh"]["box"]["cells"], study["failure"] = [1, 1, 1], {"strength": "s"}
    study["fields"] = {"mu": lognormal(60, 10), "s": lognormal(100, 10, correlated={"mu": 0.8})}
    model = hpcuq.Model(study)
    moved = model([[1.5, 0]], arrays=True).outputs["displacement"][0, 0]
    data = plain(tmp_path, model.mesh.points, moved)
    for rho in (0.8, -0.6):
        study["fields"]["s"]["correlated"]["mu"] = rho
        hpcuq.identify(study, data, tmp_path / "run")
        s = hpcuq.open(tmp_path / "run").table()["s"]
        g = np.log(s * np.sqrt(1.01) / 100) / np.sqrt(np.log(1.01))
        assert (g.mean(), g.std()) == pytest.approx((1.5 * rho, np.sqrt(1 - rho**2)), abs=0.1)


def test_check_shows_arrays_and_the_range_of_formulas(tmp_path):
    study = bar("10 + ilt", mesh=mesh_file(tmp_path / "a.vtu"), samples=1)
    hpcuq.solve(study, tmp_path / "run")
    output = command("check", tmp_path / "run/record/study.toml")
    assert "Arrays: " in output and "Formula material.mu: from 11.06 to 28.94" in output


def test_a_formula_does_not_overflow_in_single_precision(tmp_path):
    study = bar(failure={"strength": "((1e6 * p)^8 + 9e5^8)^0.125 / 1e4"})
    rows = hpcuq.solve(study, tmp_path / "run").table()
    assert_allclose(
        rows["peak"] / rows["ratio"], 100 * (rows["p"] ** 8 + 0.9**8) ** 0.125, rtol=1e-6
    )


def test_a_strength_that_strays_to_infinity_is_not_safe():
    model = hpcuq.Model(bar(failure={"strength": "1e3 * exp(p)"}))
    safe, stray = model([[0] * (model.size - 1) + [z] for z in (0, 37)]).ratio
    assert safe < 1 < stray


def test_a_stated_margin_goes_round_springs():
    study = bar(failure={"margin": 0.5})
    study["boundary"] = [{"on": "zmin", "spring": 10}, {"on": "zmax", "traction": {"z": 5}}]
    model = hpcuq.Model(study)
    assert_array_equal(model.criterion.counted, model.mesh.quadrature_points[:, 2] > 0.5)


def test_a_stiff_spring_is_judged_as_the_clamp_that_it_is():
    def held_by(**support):
        study = bar("mu * (1 + z)")
        study["boundary"] = [{"on": "zmin", **support}, {"on": "zmax", "traction": {"z": 20}}]
        return hpcuq.Model(study)

    clamp, stiff = held_by(displacement=dict.fromkeys("xyz", 0)), held_by(spring="1e6 * p")
    z = clamp.normals(0)
    assert stiff.criterion.margin == clamp.criterion.margin > 0
    assert_allclose(stiff(z).peak, clamp(z).peak, rtol=1e-3)
    assert held_by(spring=100).criterion.margin == 0
