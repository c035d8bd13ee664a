"""Jobs across two hosts, under MPICH, Open MPI and SLURM."""

import ctypes.util
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

from tests.cluster import running, shared_folder, slurm_on, wait_until
from tests.helpers import (
    BIN,
    HPCUQ,
    STUDY,
    assert_same_bits,
    chunks,
    exported,
    hpcuq,
    launch,
    read_h5,
    summary,
    write,
)
from tests.hosts import ADDRESSES, processes_on, two_hosts
from tests.test_parallel import OPEN_MPI, particles

pytestmark = pytest.mark.slow

WHOLE = """refinement = 0
rare = { error = 0.3, budget = 400 }
[surrogate]
train = 24
calibrate = 8
particles = 2
epochs = 3
predict = 200
"""
# Batches of a few samples, so that a small run has many. Each rank says where it is and what it read.
SCRIPT = """
import os, socket, sys
from hpcuq import cli
from hpcuq.store import samples
from hpcuq.runs import samples as sets

def _read_part(*arguments, real=sets._read_part):
    os.write(1, f"<{socket.gethostname()} reads>".encode())
    return real(*arguments)

samples._BATCH_BYTES, sets._read_part = 50_000, _read_part
for command in sys.argv[1:]:
    if code := cli.app(command.split(), standalone_mode=False):
        sys.exit(code)
"""
# Solves that go on until the job is ended.
STALLING = """
import time
from hpcuq import Model, cli

def samples(self, numbers, *more, real=Model.samples):
    time.sleep(600 * (numbers[0] >= 150))
    return real(self, numbers, *more)

Model.samples = samples
cli.main()
"""


@pytest.fixture(scope="module")
def hosts():
    with shared_folder() as folder, two_hosts(folder) as both:
        yield both


@pytest.fixture(scope="module", params=["mpich", "open-mpi", "slurm"])
def launcher(request, hosts):
    """The words that start one rank on each host."""
    left, names = [*hosts.inside["left"], "CUDA_VISIBLE_DEVICES="], ",".join(ADDRESSES)
    with ExitStack() as stack:
        if request.param == "mpich":
            shell = "-launcher", "rsh", "-launcher-exec", hosts.shell
            yield [*left, BIN / "mpirun", *shell, "-hosts", names, "-n", 2]
        elif request.param == "open-mpi":
            library = f"MPI4PY_LIBMPI={ctypes.util.find_library('mpi')}"
            shell = "--mca", "plm_rsh_agent", hosts.shell, "--bind-to", "none"
            yield [*left, *OPEN_MPI, *shell, "-x", library, "--host", names, "-n", 2]
        else:
            inside = stack.enter_context(slurm_on(hosts.shell.parent, ADDRESSES, hosts.inside))
            short = "MPIR_CVAR_CH4_NETMOD=ofi"  # SLURM 22.05 garbles UCX's longer addresses
            yield [*inside, "CUDA_VISIBLE_DEVICES=", short, "srun", "--mpi=pmi2", "--nodes=2"]


def commands(study, run):
    exports = (f"export {run} {run}.{kind} --threads 1" for kind in ("h5", "csv", "vtu"))
    return [sys.executable, "-c", SCRIPT, f"run {study} --out {run} --threads 1", *exports]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    study = write(folder, STUDY + WHOLE, ("samples = 40", "samples = 80"), ("[95]", "[112]"))
    launch(*commands(study, folder / "run"), env={"CUDA_VISIBLE_DEVICES": ""})
    return study, folder / "run"


def test_solves_rare_events_training_and_exports(launcher, alone, tmp_path):
    (study, expected), run = alone, tmp_path / "run"
    output = launch(*launcher, *commands(study, run))
    reads = [output.count(f"<{name} reads>") for name in ADDRESSES]
    assert min(reads) > max(reads) / 2 > 5 and output.count("Trained") == 1
    found, single = summary(run), summary(expected)
    assert found["rare_solves"] == single["rare_solves"] > 0
    assert found["stress"] == single["stress"]
    assert found["failure"][0]["probability"] == single["failure"][0]["probability"]
    assert_same_bits(*(read_h5(each.with_suffix(".h5")) for each in (run, expected)))
    for kind in (".csv", ".vtu"):
        assert run.with_suffix(kind).read_bytes() == expected.with_suffix(kind).read_bytes()
    np.testing.assert_allclose(particles(run), particles(expected), atol=1e-4)


def test_a_host_is_cut_off(launcher, hosts, undisturbed, tmp_path):
    (study, expected), run, log = undisturbed, tmp_path / "run", tmp_path / "log"
    command, daemons = ("solve", study, "--out", run, "--threads", 1), processes_on(hosts)
    stalling = "env", "HPCUQ_NODE_TIMEOUT=2", sys.executable, "-c", STALLING

    def ranks():
        return [pid for pid in processes_on(hosts) if _is_rank(pid)]

    with (
        log.open("w") as out,
        running(*launcher, *stalling, *command, stdout=out, stderr=subprocess.STDOUT) as job,
    ):
        wait_until(lambda: len(chunks(run)) >= 2 or job.poll() is not None)
        assert len(ranks()) == 2, log.read_text()
        hosts.plug(False)
        try:
            assert job.wait(60) != 0
            wait_until(lambda: not ranks(), 30)
        finally:
            hosts.plug(True)
            for pid in set(processes_on(hosts)) - set(daemons) if "srun" not in launcher else ():
                with suppress(ProcessLookupError):  # the launcher's own, which wait for the network
                    os.kill(pid, signal.SIGKILL)
    assert "the node right has not answered for 2 s" in log.read_text()
    assert "Missing" in hpcuq("status", run, code=1)
    launch(*launcher, HPCUQ, *command)
    assert_same_bits(exported(run), expected)


def _is_rank(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().startswith(f"{sys.executable}\0-c\0")
    return False
