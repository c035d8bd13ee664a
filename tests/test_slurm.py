import ctypes.util
import json
import sys

import numpy as np
import pytest

from hpcuq.parallel.slurm import Job
from hpcuq.study import load
from tests.cluster import WATCHED_TRAINING, cluster, listening, shared_folder, wait_until
from tests.helpers import (
    BIN,
    HPCUQ,
    ROOT,
    STUDY,
    SURROGATE,
    assert_same_bits,
    chunks,
    exported,
    hpcuq,
    launch,
    stored_numbers,
    summary,
    write,
)
from tests.scans import saved, tube
from tests.test_identify import POINTS, SMALL, plain, truth
from tests.test_parallel import OPEN_MPI, needs_open_mpi
from tests.test_sweep import numbers

pytestmark = pytest.mark.slow

AWKWARD = 'it\'s a "run" $(touch x) 100%j; `y`'


@pytest.fixture(scope="module")
def slurm():
    with shared_folder() as folder, cluster(folder) as inside:

        def command(*words, **options):
            path = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', BIN]
            return launch(*inside, *path, *words, **{"cwd": folder} | options)

        yield command


def drain(slurm):
    wait_until(lambda: not slurm("squeue", "--noheader"), 200)


@pytest.mark.parametrize("array", ["1-7:2", "3,5", "0-2%2"])
def test_an_array_stores_each_sample_once(slurm, undisturbed, tmp_path, array):
    study, expected = undisturbed
    slurm("sbatch", f"--array={array}", ROOT / "slurm/array.sbatch", study, tmp_path / "run")
    drain(slurm)
    assert stored_numbers(tmp_path / "run") == list(range(203))
    assert_same_bits(exported(tmp_path / "run"), expected)


@pytest.mark.parametrize(("array", "refused", "stored"), [("0,1,5", 3, 0), ("0,1,4", 1, 135)])
def test_an_uneven_array_is_refused(slurm, undisturbed, tmp_path, array, refused, stored):
    """To its tasks 0 and 4, the array 0,1,4 looks like 0,2,4. They do their shares, and no more."""
    script = ROOT / "slurm/array.sbatch"
    slurm("sbatch", f"--array={array}", script, undisturbed[0], tmp_path / "run", cwd=tmp_path)
    drain(slurm)
    logs = [log.read_text() for log in tmp_path.glob("slurm-*.out")]
    assert len(logs) == 3 and sum("not evenly spaced" in log for log in logs) == refused
    numbers = stored_numbers(tmp_path / "run")
    assert len(numbers) == len(set(numbers)) == stored


def test_the_chain_that_identifies(slurm, tmp_path):
    study = write(tmp_path, SMALL)
    data = plain(tmp_path, POINTS, truth(load(study))[2][0])
    slurm(
        HPCUQ,
        "submit",
        study,
        "--data",
        data,
        "--out",
        tmp_path / "run",
        "--array",
        "0-1",
        "-n",
        "2",
    )
    data.unlink()
    drain(slurm)
    assert summary(tmp_path / "run")["identification"]["points"] == len(POINTS)
    assert "Complete:" in hpcuq("status", tmp_path / "run")


def test_the_whole_chain_with_several_ranks(slurm, undisturbed, tmp_path):
    small = ("256", "64"), ("120", "20"), ("epochs = 25", "epochs = 3")
    study = write(tmp_path, undisturbed[0].read_text() + SURROGATE, *small)
    run = tmp_path / AWKWARD
    options = "--array", "0-1", "-n", "2", "--time=5", "--train-option=--ntasks=3"
    assert (
        slurm(HPCUQ, "submit", study, "--out", run, *options, cwd=tmp_path).count("Submitted") == 3
    )
    study.unlink()
    drain(slurm)
    logs = [log.read_text() for log in (run / "slurm").glob("*.log")]
    assert len(logs) == 4 and "Complete" in hpcuq("status", run), logs
    assert summary(run)["surrogate"]["test"] == 119 and not (tmp_path / "x").exists()
    assert stored_numbers(run) == list(range(203))
    assert_same_bits(exported(run), undisturbed[1])


def test_the_whole_chain_on_a_scanned_wall(slurm, tmp_path):
    """With prestress, a random thickness, a surrogate, a finer mesh, a rare event and sensitivity."""
    surface = saved(tube(lambda z: 12 + 10 * np.sin(np.pi * z / 40) ** 2, 40), tmp_path / "a.stl")
    hpcuq("new", "aneurysm", surface, "--out", study := tmp_path / "a.toml")
    text = study.read_text().replace("samples = 200", "samples = 100")
    text = text.replace('thickness = "thickness"', 'thickness = "thickness"\nsize = 12')
    study.write_text(text + "[sensitivity]\nbudget = 150\n[surrogate]\nepochs = 2\npredict = 0\n")
    options = "--array", "0-1", "-n", "2", "--time=15"
    slurm(HPCUQ, "submit", study, "--out", tmp_path / "run", *options, cwd=tmp_path)
    drain(slurm)
    hpcuq("run", study, "--out", tmp_path / "alone")
    found, alone = summary(tmp_path / "run"), summary(tmp_path / "alone")
    assert found["rupture"]["method"] == "importance-sampling" and found["mesh_error"]["meshes"]
    assert found["rupture"] == alone["rupture"] and found["sensitivity"] == alone["sensitivity"]
    assert found["surrogate"]["r2"]["principal"] > found["surrogate"]["r2_baseline"]["principal"]


def test_a_cancelled_array_ends_in_a_partial_report(slurm, tmp_path):
    study, run = write(tmp_path, STUDY, ("samples = 40", "samples = 1000000")), tmp_path / "run"
    output = slurm(HPCUQ, "submit", study, "--out", run, "--array=0-1")
    wait_until(lambda: chunks(run))
    slurm("scancel", output.split("job ")[1].partition(".")[0])
    drain(slurm)
    assert summary(run)["partial"] and 0 < summary(run)["samples"] < 1_000_000
    assert any(
        "What was finished is saved" in log.read_text() for log in run.glob("slurm/solve*.log")
    )


def test_a_refused_option_submits_nothing(slurm, undisturbed, tmp_path):
    wrong = "--report-option=--partition=nowhere"
    output = slurm(HPCUQ, "submit", undisturbed[0], "--out", tmp_path / "run", wrong, code=2)
    assert "refuses the report job" in output
    assert not slurm("squeue", "--noheader") and not (tmp_path / "run").exists()


def test_srun_without_pmi_is_refused(slurm, undisturbed, tmp_path):
    command = HPCUQ, "solve", undisturbed[0], "--out", tmp_path / "run"
    assert "--mpi=pmi2" in slurm("srun", "-n", 2, *command, code=2)
    assert not (tmp_path / "run").exists()


def test_the_mpi_and_scaling_scripts(slurm, undisturbed, tmp_path):
    one_node = "--nodes=1", "--ntasks-per-node=2", "--cpus-per-task=2"
    slurm("sbatch", *one_node, ROOT / "slurm/mpi.sbatch", undisturbed[0], tmp_path / "run")
    log = tmp_path / "scaling.log"
    slurm("sbatch", "-n", 2, "-o", log, "slurm/scaling.sbatch", tmp_path, 20, cwd=ROOT)
    drain(slurm)
    assert_same_bits(exported(tmp_path / "run"), undisturbed[1])
    assert "\n| 2 | " in log.read_text()


@pytest.mark.parametrize(("options", "each"), [("--exclusive", 2), ("-c2", 2), ("--time=5", 1)])
def test_tasks_get_the_cores_of_their_job(slurm, tmp_path, options, each):
    """The node has four, whatever this machine has."""
    script = (
        "import os; from hpcuq.parallel import world\n"
        "world.allowed_cores, world.quota = lambda: {0, 1, 2, 3}, lambda: 4\n"
        "os.write(1, f'<{world.find_world().threads}>'.encode())"
    )
    job = Job("cores", [sys.executable, "-c", script], ["-n2", options], tmp_path, "pmi2")
    job.path.write_text(job.script)
    slurm(*job.arguments(None), job.path)
    drain(slurm)
    assert next(tmp_path.glob("*.log")).read_text().count(f"<{each}>") == 2


def test_training_under_srun_listens_on_loopback_alone(slurm, tmp_path):
    small = ("256", "24"), ("120", "8"), ("epochs = 25", "epochs = 1")
    hpcuq("solve", write(tmp_path, STUDY + SURROGATE, *small), "--out", tmp_path / "run")
    command = "srun", "--mpi=pmi2", "-n", 2, *WATCHED_TRAINING, tmp_path / "run"
    addresses = listening(slurm(*command, env={"CUDA_VISIBLE_DEVICES": ""}))
    assert len(addresses) >= 3 and set(addresses) == {"127.0.0.1"}


OPEN_MPI_SOLVER = """
import os
from mpi4py import MPI
assert MPI.get_vendor()[0] == "Open MPI" and "SLURM_GTIDS" not in os.environ
if MPI.COMM_WORLD.rank == 0:
    open("stress.csv", "w").write(f"0,0,{MPI.COMM_WORLD.size},0,0,0")
"""


@needs_open_mpi
@pytest.mark.parametrize(("tasks", "own_ranks"), [(1, 1), (2, 1), (2, 2)])
def test_a_solver_that_links_open_mpi_runs_under_srun(slurm, tmp_path, tasks, own_ranks):
    (tmp_path / "solver.py").write_text(OPEN_MPI_SOLVER)
    own = [*OPEN_MPI, "-n", str(own_ranks)] if own_ranks > 1 else []
    library = f"MPI4PY_LIBMPI={ctypes.util.find_library('mpi')}"
    command = ["env", library, *own, sys.executable, str(tmp_path / "solver.py")]
    text = STUDY.partition("[material]")[0] + f"[solver]\ncommand = {json.dumps(command)}\n"
    study = write(tmp_path, text + '[failure]\nstress = "zz"', ("samples = 40", "samples = 2"))
    loopback = {
        "OMPI_MCA_oob_tcp_if_include": "lo"
    }  # the user's own setting, which must get through
    job = "srun", "--mpi=pmi2", "-n", tasks
    slurm(*job, HPCUQ, "run", study, "--out", tmp_path / "run", env=loopback)
    found = summary(tmp_path / "run")
    assert found["failed"] == 0 and found["stress"]["mean"] == own_ranks


def test_a_jobs_memory_is_checked(slurm, tmp_path):
    """The node has 4,000 MiB, and the mesh needs about 5 GB."""
    study = write(tmp_path, STUDY, ("[1, 4, 4]", "[1, 200, 200]"))
    assert "--mem allows 1.07 GB" in slurm("srun", "--mem=1G", HPCUQ, "check", study, code=2)
    options = "--mem-per-cpu=256M", "-c2"
    assert "-cpu allows 0.537 GB" in slurm("srun", *options, HPCUQ, "check", study, code=2)
    output = slurm(HPCUQ, "submit", study, "--out", tmp_path / "run", code=2)
    assert "the largest node has 4.19 GB" in output


def test_a_dry_run_shows_the_chain_and_writes_nothing(tmp_path):
    study = write(tmp_path, STUDY + "[surrogate]")
    options = "--array=0-99%4", "-p", "long", "--train-option=--gpus=2", "--mpi=pmix", "--dry-run"
    output = hpcuq("submit", study, "--out", tmp_path / "run", *options)
    solve, train, report = (line for line in output.splitlines() if line.startswith("$ sbatch"))
    assert all("-p long" in line for line in (solve, train, report))
    assert "--array=0-99%4" in solve and "--array" not in train + report
    assert "--gpus=2 --dependency=afterany:SOLVE_JOB" in train and "--gpus" not in solve + report
    assert "afterany:TRAIN_JOB" in report and not (tmp_path / "run").exists()
    assert "not evenly spaced" in hpcuq("submit", study, "--out", "run", "--array=0,1,4", code=2)


def test_submit_replaces_its_own_scripts_and_no_others(slurm, tmp_path):
    command = HPCUQ, "submit", write(tmp_path), "--out", tmp_path / "run"
    for _ in range(2):
        slurm(*command)
        drain(slurm)
    (mine := tmp_path / "run/slurm/report.sbatch").write_text("#!/bin/bash\necho mine\n")
    output = slurm(*command, code=2)
    assert str(mine) in output and "Submitted" not in output and "mine" in mine.read_text()


def test_a_submitted_sweep_gives_the_numbers_of_a_plain_one(slurm, tmp_path):
    study, values = write(tmp_path, STUDY + "strength = 90"), "--set=failure.strength=90,95"
    slurm(HPCUQ, "submit", study, values, "--out", tmp_path / "jobs", "--array=0-1")
    hpcuq("sweep", study, values, "--out", tmp_path / "plain")
    drain(slurm)
    assert numbers(tmp_path / "jobs") == numbers(tmp_path / "plain")
