import shutil
import sys
from dataclasses import replace

import h5py
import numpy as np
import psutil
import pytest
from scipy import stats

from hpcuq.surrogate import Training
from tests.cluster import running, wait_until
from tests.helpers import (
    BIN,
    HPCUQ,
    chunks,
    contents,
    exported,
    hpcuq,
    launch,
    read_h5,
    summary,
    write,
)

pytestmark = pytest.mark.slow

STUDY = """samples = 8
mesh.box = { size = [1, 1, 1], cells = [1, 2, 1] }
fields.load.marginal = { distribution = "normal", mean = 10, std = 1 }
fields.e.covariance = { model = "exponential", length = 1 }
failure = { stress = "zz", thresholds = [100] }
[solver]
function = "model.py:solve"
timeout = 2
"""
MODEL = """import os, subprocess, numpy as np
def solve(fields):
    stress = np.outer(fields["load"] + fields["e"], [0, 0, 1, 0, 0, 0])
    if fields["load"] > LIMIT:
        TROUBLE
    return stress
"""


def model(folder, trouble="pass", limit=10.0):
    (folder / "model.py").write_text(MODEL.replace("TROUBLE", trouble).replace("LIMIT", str(limit)))


def test_a_command_gets_its_arguments_as_text(tmp_path):
    (tmp_path / "deck.txt").write_text("2")
    (tmp_path / "it's.py").write_text(
        "import csv, sys\nassert sys.argv[1] == '$(touch x); *'\n"
        "rows = list(csv.DictReader(open('fields.csv')))\nfactor = float(open('deck.txt').read())\n"
        "values = [factor * float(r['load']) + float(r['y']) for r in rows]\n"
        "lines = [f'{v:.8E}'.replace('E', 'D') for v in values]\n"
        "open('stress.csv', 'w').write('szz\\n' + '\\n'.join(lines))"
    )
    command = f'command = ["{sys.executable}", "{{folder}}/it\'s.py", "$(touch x); *"]'
    command += '\nfiles = ["deck.txt"]'
    study = write(
        tmp_path, STUDY + '[output]\nkeep = ["zz"]', ('function = "model.py:solve"', command)
    )
    hpcuq("run", study, "--out", tmp_path / "run")
    data = exported(tmp_path / "run")
    np.testing.assert_allclose(
        data["zz"], 2 * data["fields/load"] + data["quadrature/points"][:, 1], 1e-6
    )
    assert not list((tmp_path / "run/work").iterdir())
    shutil.rmtree(tmp_path / "run/samples")
    hpcuq("solve", tmp_path / "run/record/study.toml", "--out", tmp_path / "run")
    assert np.array_equal(exported(tmp_path / "run")["zz"], data["zz"])


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise ValueError('no licence')", "exited with code 1 (ValueError: no licence)"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("subprocess.run(['sleep', '987'])", "within the timeout of 2 s"),
        ("return None", "wrote neither"),
        ("return stress[:5]", "shape (5, 6)"),
        ("return stress * np.nan", "not finite"),
    ],
)
def test_a_failure_is_recorded_with_its_log(tmp_path, trouble, message):
    model(tmp_path, trouble)
    hpcuq("solve", write(tmp_path, STUDY), "--out", tmp_path / "run", "--threads=4")
    data = exported(tmp_path / "run")
    good = data["fields/load"][:, 0] <= 10
    assert np.array_equal(data["converged"], good) and 0 < good.sum() < 8
    np.testing.assert_allclose(
        data["stress"][good, :, 2], (data["fields/load"] + data["fields/e"])[good], 1e-6
    )
    assert message in hpcuq("status", tmp_path / "run")
    assert len(list(tmp_path.glob("run/work/*/log.txt"))) == (~good).sum()
    assert not sleepers()


def sleepers():
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "987"]]


def test_a_broken_solver_stores_nothing(tmp_path):
    model(tmp_path, "raise KeyError('oops')", limit=0)
    assert "KeyError" in hpcuq("run", write(tmp_path, STUDY), "--out", tmp_path / "run", code=1)
    absent = write(
        tmp_path, STUDY, ('function = "model.py:solve"', 'command = ["no-such-program"]')
    )
    assert "cannot start 'no-such-program'" in hpcuq(
        "run", absent, "--out", tmp_path / "run", code=2
    )
    assert not (tmp_path / "run").exists()
    hpcuq("sample", write(tmp_path, STUDY), "--out", tmp_path / "run")
    assert "KeyError" in hpcuq("solve", tmp_path / "study.toml", "--out", tmp_path / "run", code=1)
    assert not chunks(tmp_path / "run")


def test_an_edited_solver_cannot_add_to_a_run(tmp_path):
    model(tmp_path)
    hpcuq("solve", write(tmp_path, STUDY), "--out", tmp_path / "run")
    model(tmp_path, "stress *= 2")
    more = write(tmp_path, STUDY, ("samples = 8", "samples = 9"))
    assert "the solver's files have changed" in hpcuq(
        "solve", more, "--out", tmp_path / "run", code=2
    )
    clamped = write(tmp_path, STUDY, ("[100]", "[100], margin = 0.1"))
    assert "failure.margin" in hpcuq("check", clamped, code=2)


def test_stopping_ends_the_solver_and_blames_no_sample(tmp_path):
    model(tmp_path, "subprocess.run(['sleep', '987'])")
    study = write(tmp_path, STUDY, ("timeout = 2", ""))
    with running(HPCUQ, "solve", study, "--out", tmp_path / "run", "--threads=2") as job:
        wait_until(lambda: len(sleepers()) == 2)
    assert job.returncode == 1
    wait_until(lambda: not sleepers(), 5)
    assert all(read_h5(path)["converged"].all() for path in chunks(tmp_path / "run"))


def test_a_rare_event_from_a_study_file(tmp_path):
    """Under a follower pressure, the stress in a bar is that pressure, whatever the material."""
    rollers = "".join(f'[[boundary]]\non = "{a}min"\ndisplacement.{a} = 0\n' for a in "xyz")
    text = f"""samples = 700
mesh.box = {{ size = [1, 1, 1], cells = [1, 1, 1] }}
fields.p.marginal = {{ distribution = "normal", mean = -10, std = 1 }}
fields.s.marginal = {{ distribution = "normal", mean = 16, std = 1 }}
material = {{ model = "neo-hookean", mu = 100, bulk = 1e5 }}
surrogate = {{ train = 200, calibrate = 100, particles = 1, epochs = 30, predict = 20000 }}
failure = {{ stress = "zz", thresholds = [11], strength = "s", rare = {{ error = 0.15 }} }}
[[boundary]]
on = "zmax"
pressure = "p"
{rollers}"""
    study, run = write(tmp_path, text), tmp_path / "run"
    launch(BIN / "mpirun", "-n", 2, HPCUQ, "run", study, "--out", run)
    found = summary(run)
    for entry, method, exact in (
        (found["failure"][0], "control-variate", stats.norm.sf(1)),
        (found["rupture"], "importance-sampling", stats.norm.sf(6 / np.sqrt(2))),
    ):
        assert entry["method"] == method and entry["interval"][0] < exact < entry["interval"][1]
    assert found["rupture"]["relative_error"] <= 0.15 and found["rare_solves"] < 5000
    # The rare event needs no surrogate, so whether that paid depends on the machine's speed.
    assert found["surrogate"]["paid"] == ("paid for its" in (run / "report.html").read_text())
    before = contents(run / "samples")
    hpcuq("report", run)
    assert contents(run / "samples") == before and summary(run)["rupture"] == found["rupture"]


@pytest.mark.parametrize("images", [True, False])
def test_fitting_ones_own_arrays(tmp_path, images):
    x = np.random.default_rng(0).uniform(-1, 1, (400, 6, 4) if images else (400, 3))
    y = (
        x**2 + x.mean(axis=1, keepdims=True)
        if images
        else np.column_stack([x[:, 0] * x[:, 1], x[:, 2]])
    )
    if images:
        with h5py.File(tmp_path / "data.h5", "w") as file:
            file.update({"inputs": x, "outputs": y})
        data = [tmp_path / "data.h5"]
    else:
        data = [tmp_path / "x.npy", tmp_path / "y.npy"]
        list(map(np.save, data, (x, y)))
    output = hpcuq("fit", *data, "--out", tmp_path / "fit", "--epochs=40", "--particles=2")
    scores = summary(tmp_path / "fit")["surrogate"]
    assert scores["r2"]["0"] > 0.95 > scores["r2_baseline"]["0"]
    # The network starts from the regression, so it loses on neither kind of input.
    assert "loses to a linear fit" not in output

    np.savez(tmp_path / "new.npz", inputs=np.concatenate([x[:5], 3 * x[:1] + 2]))
    assert "1 inputs are unlike" in hpcuq(
        "predict", tmp_path / "fit", tmp_path / "new.npz", tmp_path / "out.h5"
    )
    out = read_h5(tmp_path / "out.h5")
    np.testing.assert_allclose(out["mean"][:5], y[:5], atol=0.2)
    assert out["unusual"].tolist() == [False] * 5 + [True]
    assert "already holds" in hpcuq("fit", *data, "--out", tmp_path / "fit", "--epochs=3", code=2)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"inputs": np.ones((30, 2)), "outputs": np.ones(29)},
            "(30, 2) and outputs (29,) need the same number",
        ),
        (
            {"inputs": np.ones((30, 2)), "outputs": np.r_[np.ones(29), np.nan]},
            "NaN or infinite, the first at [29]",
        ),
        ({"Inputs": np.ones((30, 2))}, "did you mean 'Inputs'"),
        ({"inputs": np.array(["a"] * 30)}, "real numbers"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    assert message in hpcuq("fit", tmp_path / "data.npz", "--out", tmp_path / "fit", code=2)
    assert not (tmp_path / "fit").exists()


def test_a_network_that_loses_to_a_linear_fit_is_named(tmp_path, monkeypatch):
    x = np.random.default_rng(0).normal(size=(300, 3))
    np.savez(tmp_path / "data.npz", inputs=x, outputs=x[:, :1] + 0.1 * x[:, 1:2] ** 2)
    finish = Training.surrogate

    def spoilt(self):
        found = finish(self)
        return replace(found, output_mean=found.output_mean + 1)

    monkeypatch.setattr(Training, "surrogate", spoilt)
    output = hpcuq("fit", tmp_path / "data.npz", "--out", tmp_path / "fit", "--epochs=2")
    assert "loses to a linear fit for output 0" in output
