import shutil

import numpy as np
import pytest
from scipy import stats

from hpcuq import inference
from hpcuq.analyses import explaining
from hpcuq.analyses.specimen_model import SpecimenModel
from hpcuq.inference import checkpoint
from hpcuq.inference.tempering import KEPT
from hpcuq.measurements import read_displacements
from hpcuq.mesh import locate
from hpcuq.model.observation import observation_of
from hpcuq.study import load
from tests.helpers import (
    BIN,
    HPCUQ,
    ROOT,
    STUDY,
    assert_same_bits,
    contents,
    exported,
    hpcuq,
    launch,
    summary,
    write,
)

pytestmark = pytest.mark.slow

# Four cells, and a field so smooth that a few modes hold it.
SMALL = (
    STUDY.replace("[1, 4, 4]", "[1, 2, 2]")
    .replace('"uniform" }', '"uniform" }\nsampler = "karhunen-loeve"\nenergy = 0.95')
    .replace("samples = 40", "samples = 200")
    + 'strength = { field = "xi", at_0 = 150, at_1 = 60 }\nrefinement = 0\n'
    + '[inference]\nprior = "stated"\nmembers = 128\n'
    + "[measurements]\nsurvived = false\nnoise = 0.005\n"
)
POINTS = np.array([(2.5, y, z) for y in (1, 4, 7, 10) for z in (1, 4, 6, 9)], dtype=float)


def truth(file, points=POINTS, noise=0.005, **more):
    """The field, the solution, and what is seen of it at each step."""
    field = file.fields()["xi"]
    xi = field(np.resize([-0.6, -0.2, 1.6, 0.7], field.size))
    solution = file.solver().solve({"xi": xi, **more})
    seen = np.array([locate(file.mesh, points).interpolation @ u for u in solution.displacement])
    return xi, solution, seen + np.random.default_rng(1).normal(0, noise, seen.shape)


def save(path, header, *columns, separator=","):
    np.savetxt(path, np.column_stack(columns), "%.10g", separator, header=header, comments="")
    return path


def plain(folder, points, seen, name="data.csv"):
    return save(folder / name, "x,y,z,ux,uy,uz", points, seen)


def identify(study, data, out, *options, **keywords):
    return hpcuq("identify", study, "--data", data, "--out", out, *options, **keywords)


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identified")
    study = write(folder, SMALL)
    xi, _, (seen,) = truth(load(study))
    data = plain(folder, POINTS, seen)
    identify(study, data, folder / "run", "--threads", 1)
    return study, data, folder / "run", xi, seen


def test_the_result_is_an_ordinary_run(done, tmp_path):
    *_, run, xi, _ = done
    posterior, prior, found = exported(run), exported(run, "--prior"), summary(run)
    assert posterior["fields/xi"].shape == prior["fields/xi"].shape == (200, 32)
    assert np.std(posterior["fields/xi"] - xi) < 0.3 * np.std(prior["fields/xi"] - xi)
    (loads,) = found["identification"]["loads"]
    for name, samples in (("prior", prior), ("posterior", posterior)):
        ruptured = (samples["stress"][..., 2] > 150 - 90 * samples["fields/xi"]).any(axis=1)
        assert loads["rupture"][name]["probability"] == pytest.approx(ruptured.mean(), abs=0.02)
    assert found["rupture"] == loads["rupture"]["posterior"]
    assert found["identification"]["rejected"] is None and found["samples"] == 200
    assert "Complete" in hpcuq("status", run) and "fits" in hpcuq("report", run)
    hpcuq("export", run, tmp_path / "run.vtu")
    assert "not its scale" in (run / "report.html").read_text()


@pytest.mark.parametrize("method", ["gauss-newton", "ensemble", "chaos", "mcmc"])
def test_each_method_agrees_with_a_long_chain(done, tmp_path, method, reference):
    settings = f'members = 1000\nmethod = "{method}"\nthin = 6\ndegree = 2'
    study = write(tmp_path, SMALL, ("members = 128", settings), ("samples = 200", "samples = 1000"))
    identify(study, done[1], tmp_path / "run")
    xi = exported(tmp_path / "run")["fields/xi"]
    assert np.abs((xi.mean(axis=0) - reference.mean(axis=0)) / reference.std(axis=0)).max() < 0.25
    spread = xi.std(axis=0) / reference.std(axis=0)
    # A chaos update's last step keeps the share KEPT of the likelihood, and takes in the rest with
    # the error of its fit as more noise. If that drowns it, the variance is 1 / KEPT times too large.
    assert spread.min() > 0.85 and spread.max() < (KEPT**-0.5 if method == "chaos" else 1.15)


@pytest.fixture(scope="module")
def reference(done):
    """A random walk from the prior, on the raw values: it shares only the solver with `identify`."""
    file = load(done[0])
    field, solver, seeing = (
        file.fields()["xi"],
        file.solver(),
        locate(file.mesh, POINTS).interpolation,
    )

    def forward(rows):
        solved = solver.solve_many([{"xi": field(z)} for z in rows])
        return [(seeing @ each.displacement[0]).ravel() for each in solved]

    prior = inference.Gaussian(np.zeros(field.size), 1)
    chains = inference.mcmc(inference.Problem(prior, forward, done[4].ravel(), 0.005, 8), 40_000)
    assert chains.effective_size > 1000
    return np.array([field(z) for z in chains.updated.members[::4]])


def test_ranks_arrays_growth_and_interruption_give_the_same_bits(done, tmp_path, monkeypatch):
    study, data, run, *_ = done
    launch(
        BIN / "mpiexec", "-n", 2, HPCUQ, "identify", study, "--data", data, "--out", tmp_path / "a"
    )

    array = {
        "SLURM_ARRAY_TASK_MIN": "0",
        "SLURM_ARRAY_TASK_MAX": "2",
        "SLURM_ARRAY_TASK_COUNT": "3",
    }
    for task in "102":
        assert task == "1" or "hpcuq identify" in hpcuq("status", tmp_path / "b", code=1)
        identify(study, data, tmp_path / "b", env=array | {"SLURM_ARRAY_TASK_ID": task})

    calls, forward = [], SpecimenModel.forward
    whole = summary(run)["identification"]["solves"]

    def interrupted(self, rows):
        calls.append(len(rows))
        if sum(calls[:-1]) < 0.4 * whole <= sum(calls):  # in the first ensemble's chains
            raise KeyboardInterrupt
        return forward(self, rows)

    monkeypatch.setattr(SpecimenModel, "forward", interrupted)
    monkeypatch.setattr(checkpoint, "SECONDS", 0)
    few = write(tmp_path, SMALL, ("samples = 200", "samples = 50"))
    identify(few, data, tmp_path / "c", "--threads", 1, code=1)
    hpcuq("identify", tmp_path / "c/record/study.toml", "--out", tmp_path / "c")
    # Not a share of `whole`: the solves that explain the data count once, however many ensembles follow.
    first = summary(tmp_path / "c")["identification"]["solves"]
    assert sum(calls) < first + 50 < 0.8 * whole
    identify(study, data, tmp_path / "c")
    assert sum(calls) < 2 * first + 128  # a later job explains the data again
    for name in "abc":
        assert_same_bits(exported(tmp_path / name), exported(run))


def test_damage_is_mended_and_other_data_are_refused(done, tmp_path):
    study, data, original, _, seen = done
    run = shutil.copytree(original, tmp_path / "run")
    before = contents(run)
    assert "other measurements" in identify(
        study, plain(tmp_path, POINTS, seen + 0.01), run, code=2
    )
    assert "hpcuq identify" in hpcuq("run", study, "--out", run, code=2)
    assert before.keys() == contents(run).keys()
    for path in (run / "record/measurements.h5", *run.glob("samples/posterior-*/ensemble-1.h5")):
        path.write_bytes(path.read_bytes()[:-9])
        assert "damaged" in hpcuq("report", run, code=1 if "ensemble" in path.name else 2)
        identify(study, data, run)
    identify(write(tmp_path, SMALL, ("noise = 0.005", "noise = 0.01")), data, run)
    assert exported(run)["fields/xi"].std(0).mean() > exported(original)["fields/xi"].std(0).mean()
    assert "Updating ensemble 1 of 2: 0" not in identify(study, data, run)
    assert_same_bits(exported(run), exported(original))


@pytest.mark.parametrize("kind", ["DICe", "VIC", "GOM"])
def test_a_camera_export_gives_the_plain_files_result(done, tmp_path, kind):
    study, data, _, _, seen = done
    turn = np.array([[0, 0.6, 0.8], [0, -0.8, 0.6], [1, 0, 0]])
    p, u, settings = (POINTS - [2.5, 3, 4]) @ turn.T / 0.05, seen @ turn.T / 0.05, ""
    if kind == "DICe":
        turn, header = turn[:2], "COORDINATE_X,COORDINATE_Y,DISPLACEMENT_X,DISPLACEMENT_Y"
        export = save(tmp_path / "export.txt", header, p[:, :2], u[:, :2])
        data = save(tmp_path / "data.csv", "x,y,z,uy,uz", POINTS, seen[:, 1:])
    elif kind == "VIC":
        export = save(tmp_path / "export.csv", "X,Y,Z,U,V,W,x,y", p, u, 7 * p[:, :2])
    else:
        export = save(tmp_path / "export.csv", "x;y;z;dx;dy;dz", p + u, u, separator=";")
        settings = 'positions = "deformed"\n'
    assert "needs measurements.camera" in identify(study, export, tmp_path / "a", code=2)
    settings += f"camera = {{ scale = 0.05, axes = {turn.tolist()}, offset = [2.5, 3, 4] }}"
    with_camera = write(tmp_path, SMALL + settings)
    identify(with_camera, export, tmp_path / "a")

    def likelihood(path, measured, displacement):
        file = load(path)
        seeing = observation_of(file.study, file.mesh, [read_displacements(measured)])
        return np.sum(seeing.residuals(displacement, None) ** 2)

    for u in exported(tmp_path / "a")["displacement"][:3, None]:
        assert likelihood(with_camera, export, u) == pytest.approx(likelihood(study, data, u), 1e-5)


def test_forces_fix_the_stiffness_and_a_higher_load_is_judged(tmp_path):
    text = SMALL.partition("[material]")[0] + """
[fields.E]
marginal = { distribution = "lognormal", mean = 60, std = 15 }
[fields.s]
marginal = { distribution = "lognormal", mean = 120, std = 10 }
[material]
model = "neo-hookean"
mu = "E"
bulk = 1e5
[loading]
steps = [0.5, 1, 1.5]
[[boundary]]""" + SMALL.partition("[[boundary]]")[2]  # fmt: skip
    text = text.replace('{ field = "xi", at_0 = 150, at_1 = 60 }', '"s"')
    _, solution, seen = truth(load(write(tmp_path, text)), E=75.0)
    both = save(
        tmp_path / "both.csv",
        "step,x,y,z,ux,uy,uz",
        np.repeat([1, 2], 16),
        [*POINTS] * 2,
        np.vstack(seen[:2]),
    )
    identify(write(tmp_path, text), both, tmp_path / "run")
    fields = summary(tmp_path / "run")["identification"]["fields"]
    assert fields["E"]["std"] > 12 and fields["E"]["uninformed_volume"] == 1

    force = 75 * (1.4 - 1 / 1.4**2) * 25
    assert solution.reaction[1, 3, 2] == pytest.approx(force, rel=1e-3)
    text += "loads = [0.5, 1]\n"
    text += f'forces = [{{ on = "zmax", z = {force}, noise = {force / 75}, load = 1 }}]'
    first, second = (plain(tmp_path, POINTS, seen[k], f"{k}.csv") for k in range(2))
    identify(write(tmp_path, text), first, tmp_path / "forces", "--data", second)
    found = summary(tmp_path / "forces")["identification"]
    assert found["fields"]["E"]["mean"] == pytest.approx(75, abs=0.4)
    assert found["fields"]["E"]["std"] == pytest.approx(1, rel=0.2)
    assert found["fields"]["s"]["std"] == pytest.approx(found["fields"]["s"]["prior_std"])
    tested, higher = (entry["rupture"]["posterior"]["probability"] for entry in found["loads"])
    assert tested < 0.05 and higher > 0.95  # the stress is 93, and then 145

    study = write(tmp_path, text, (f"z = {force}", f"z = {-force}"))
    assert "check its sign" in identify(study, first, tmp_path / "sign", "--data", second, code=1)


def test_many_values_do_not_collapse_the_ensemble(tmp_path):
    study = write(tmp_path, SMALL)
    points = np.random.default_rng(0).random((34_000, 3)) * [2.5, 10, 10]
    xi, _, (seen,) = truth(load(study), points)
    identify(study, plain(tmp_path, points, seen), tmp_path / "run")
    drawn, found = (
        exported(tmp_path / "run")["fields/xi"],
        summary(tmp_path / "run")["identification"],
    )
    assert found["values"] == 102_000 and found["misfit"] == pytest.approx(1, abs=0.01)
    assert 0.1 < np.sqrt(np.mean(((drawn.mean(axis=0) - xi) / drawn.std(axis=0)) ** 2)) < 2.5


def test_a_sampler_with_many_normals_gives_the_same_posterior(tmp_path, monkeypatch):
    monkeypatch.setattr("hpcuq.model.unknowns.MOST_NORMALS", 160)
    text, found = SMALL.replace("= 128", "= 800").replace("= 200", "= 800"), []
    data = plain(tmp_path, POINTS, truth(load(write(tmp_path, text)))[2][0])
    for sampler, normals in (("dense", 16), ("convolution", 169)):  # before the cut to their modes
        study = write(tmp_path, text, ('"karhunen-loeve"\nenergy = 0.95', f'"{sampler}"'))
        assert f"Unknowns: {normals} normals" in identify(study, data, tmp_path / sampler)
        assert summary(tmp_path / sampler)["identification"]["widening"] == 1
        found.append(exported(tmp_path / sampler)["fields/xi"])
    assert load(study).fields()["xi"].size > 800 / 5
    a, b = found
    assert np.abs((a.mean(axis=0) - b.mean(axis=0)) / a.std(axis=0)).max() < 0.5
    # One chain under a prior with a lesion can raise the standard deviation at a point by half.
    assert stats.iqr(b, axis=0) == pytest.approx(stats.iqr(a, axis=0), rel=0.3)


def test_errors_that_are_alike_do_not_average_out(tmp_path):
    study, rng = write(tmp_path, SMALL), np.random.default_rng(0)
    spots = rng.random((200, 3)) * [2.4, 9.9, 9.9]
    points = np.repeat(spots, 25, axis=0) + 0.05 * rng.random((5000, 3))
    *_, (exact,) = truth(load(study), points, noise=0)
    seen = exact + np.repeat(rng.normal(0, 0.005, spots.shape), 25, axis=0)
    assert "independent noise" in identify(study, plain(tmp_path, points, seen), tmp_path / "run")
    assert summary(tmp_path / "run")["identification"]["widening"] == pytest.approx(5, rel=0.25)


def test_data_that_the_model_cannot_explain(done, tmp_path):
    study, *_, seen = done
    wrong = seen + np.outer(0.3 * np.sin(POINTS[:, 2]), [0, 1, 0])
    assert "cannot explain" in identify(
        study, plain(tmp_path, POINTS, wrong), tmp_path / "run", code=1
    )
    page = (tmp_path / "run/report.html").read_text()
    assert page.index("cannot explain") < page.index("<h2>")
    assert summary(tmp_path / "run")["identification"]["widening"] > 3
    assert "not to be used" in hpcuq("status", tmp_path / "run", code=1)
    assert "cannot explain" in hpcuq("export", tmp_path / "run", tmp_path / "all.h5", code=1)
    hpcuq("export", tmp_path / "run", tmp_path / "all.h5", "--prior")

    seen = seen.copy()
    seen[5, 2] += 0.2
    message = identify(study, plain(tmp_path, POINTS, seen), tmp_path / "outlier", code=1)
    assert "worst value is uz on line 7 of data.csv" in message


def test_members_that_fail_are_counted(done, tmp_path, monkeypatch):
    forward, limit = SpecimenModel.forward, np.median(exported(done[2])["fields/xi"].max(axis=1))
    curves, failed = explaining._curves, []

    def fragile(self, rows):
        worst = self.unknowns.fields["xi"].marginal(rows.max(axis=1, keepdims=True))
        found = np.where(worst > limit + 0.002, np.nan, forward(self, rows))
        failed.append(np.isnan(found).any(axis=1).sum())
        return found

    def uncounted(*arguments):
        """The proxy's trial bodies reach beyond the prior, and are no members."""
        before, found = len(failed), curves(*arguments)
        del failed[before:]
        return found

    monkeypatch.setattr(SpecimenModel, "forward", fragile)
    monkeypatch.setattr(explaining, "_curves", uncounted)
    assert "did not converge" in identify(*done[:2], tmp_path / "run")
    assert summary(tmp_path / "run")["identification"]["failed_solves"] == sum(failed) > 20
    assert exported(tmp_path / "run")["fields/xi"].max() < limit + 0.0021


@pytest.mark.parametrize(
    ("position", "displacement", "message"),
    [
        (1000, 1000, "same units"),
        (0.001, 0.001, "same units"),
        (0.1, 0.1, "only a corner of the mesh"),
        (1, 1000, "measured displacement is about 1.4"),
        (1, 0.001, "measured displacement is about 0.0014"),
        (1.05, 1, "16 of the 16 points lie off the mesh"),
    ],
)
def test_wrong_places_and_units(done, tmp_path, position, displacement, message):
    data = plain(tmp_path, POINTS * position, done[4] * displacement)
    assert message in identify(done[0], data, tmp_path / "run", code=2)
    assert not (tmp_path / "run").exists()


NOISE = "noise = 0.005"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"uniform" }',
            '"uniform", construction = "gamma-ratio" }',
            'construction = "translation"',
        ),
        (f"[measurements]\nsurvived = false\n{NOISE}", "", "needs a table [measurements]"),
        (NOISE, "noise = 0", "measurements.noise: must be greater than 0"),
        (NOISE, "noise = [1, 1]", "3 coordinates, and measurements.noise has 2"),
        (NOISE, f"{NOISE}\n[loading]\nsteps = [1, 1.2]", "at which of the 2 load steps"),
        (NOISE, f"{NOISE}\nloads = [0.5]", "0.5 is not in loading.steps"),
        (NOISE, f"{NOISE}\nloads = [1, 1]", "one for each of the 1 files"),
        (NOISE, f'{NOISE}\ncamera = {{ scale = 1, axes = ["y", "z"] }}', "'offset' is missing"),
        (
            NOISE,
            f'{NOISE}\ncamera = {{ scale = 1, axes = ["y", "y"], offset = [0, 0, 0] }}',
            "right angles",
        ),
        (
            NOISE,
            f'{NOISE}\ncamera = {{ scale = 1, axes = ["y", "x", "z"], offset = [0, 0, 0] }}',
            "mirror",
        ),
        (NOISE, f'{NOISE}\nforces = [{{ on = "zmax", y = 1, noise = 1 }}]', "along y"),
        (NOISE, f"{NOISE}\nforces = [{{ on = 4, z = 1.5, noise = 0.01 }}]", "stress times area"),
        ("members = 128", "members = 20", "inference.members"),
        ('degradation = "xi"', "degradation = 0.2", "nothing to identify"),
    ],
)
def test_a_wrong_study_names_the_cause(done, tmp_path, old, new, message):
    assert message in identify(
        write(tmp_path, SMALL, (old, new)), done[1], tmp_path / "run", code=2
    )
    assert not (tmp_path / "run").exists()


def test_check_and_submit_take_data(done, tmp_path):
    study, data, *_ = done
    assert "48 measured values" in hpcuq("check", study, "--data", data)
    jobs = hpcuq("submit", study, "--data", data, "--out", tmp_path / "run", "--dry-run")
    assert "-m hpcuq identify" in jobs and "-m hpcuq report" in jobs
    assert "--data FILE" in hpcuq("identify", study, "--out", tmp_path / "run", code=2)


def test_the_demo_finds_the_lesion(tmp_path):
    text = (ROOT / "hpcuq/demos/identify-wall.toml").read_text() + "[inference]\nmembers = 400\n"
    write(tmp_path, text, ("samples = 2000", "samples = 400"), name="identify-wall.toml")
    hpcuq("demo", "identify-wall", "--out", tmp_path)
    higher = summary(tmp_path)["identification"]["loads"][-1]["rupture"]
    assert higher["posterior"]["interval"][0] > 3 * higher["prior"]["interval"][1]
    found = exported(tmp_path)
    worst = found["quadrature/points"][found["fields/xi"].mean(axis=0).argmax()]
    assert worst[1:] == pytest.approx([15, 10], abs=1.5)
