"""A throwaway SLURM, in network namespaces that reach nothing else, and launchers."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.helpers import BIN

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "ip", "unshare", "nsenter")
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"

# As the manual gives it.
TORCHRUN = [
    "env",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1",
    BIN / "torchrun",
    "--rdzv-backend=c10d",
    "--rdzv-conf=store_type=file",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]
_WATCH = """
import os, psutil
from hpcuq import cli, parallel
from hpcuq.analyses import fitting

def ports():
    own = psutil.Process()
    watched = [own, own.parent()] if "TORCHELASTIC_RUN_ID" in os.environ else [own]
    return {c.laddr for p in watched for c in p.net_connections() if c.status == "LISTEN"}

def trainers(*arguments, real=fitting.trainers):
    world = real(*arguments)
    of_mpi.update(ports() if world.comm else ())
    return world

def fit(*arguments, real=fitting._fit):
    seconds = real(*arguments)
    os.write(1, "".join(f"<listens on {ip}>" for ip, _ in ports() - of_mpi).encode())
    return seconds

of_mpi, fitting.trainers, fitting._fit = set(), trainers, fit
cli.main()
"""
# `hpcuq train`, whose processes list their listening sockets and torchrun's, but not MPI's own.
WATCHED_TRAINING = [sys.executable, "-c", _WATCH, "train"]


def listening(output):
    return re.findall("<listens on (.*?)>", output)


def why_not():
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=PATH)]:
        return f"needs {', '.join(missing)} (Debian: slurm-wlm, munge, iproute2)"
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"], check=False).returncode:
        return "starting a private SLURM needs root and network namespaces"
    return None


@contextmanager
def shared_folder():
    """For a cluster's files. A machine that cannot host one skips the test, unless it must."""
    if reason := why_not():
        (pytest.fail if os.environ.get("HPCUQ_REQUIRE_SLURM") else pytest.skip)(reason)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


def _configuration(folder, own, addresses):
    (host, address), names = next(iter(addresses.items())), ",".join(addresses)
    settings = {
        "ClusterName": "hpcuq",
        "SlurmUser": "root",
        "SlurmctldHost": f"{host}({address})",
        "AuthInfo": f"socket={own}/munge.socket",
        "DebugFlags": "NO_CONF_HASH",
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder / "%n",  # one text for all, since srun tells it to each node
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": own / "node.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"{names} NodeAddr={','.join(addresses.values())} CPUs=4 RealMemory=4000",
        "PartitionName": "all Nodes=ALL Default=YES",
    }
    return "".join(f"{key}={value}\n" for key, value in settings.items())


@contextmanager
def cluster(folder):
    """Yields the words to put in front of a command that should see the cluster."""
    with ExitStack() as stack:
        holder = stack.enter_context(running("unshare", "--net", "sleep", "infinity"))
        space = f"/proc/{holder.pid}/ns/net"
        wait_until(lambda: os.stat(space).st_ino != os.stat("/proc/self/ns/net").st_ino)  # noqa: PTH116
        inside = ["nsenter", f"--net={space}", "env", f"PATH={PATH}"]
        # Name look-ups fail unless the host has an address besides 127.0.0.1.
        for step in ("link set lo up", "address add 127.0.0.2/8 dev lo"):
            subprocess.run([*inside, "ip", *step.split()], check=True)
        host = socket.gethostname().partition(".")[0]
        yield stack.enter_context(slurm_on(folder, {host: "127.0.0.1"}, {host: inside}))


@contextmanager
def slurm_on(folder, addresses, entries):
    """By node: its address, and the words that lead there. The first has the controller."""
    subprocess.run(["env", f"PATH={PATH}", "mungekey", f"--keyfile={folder}/key"], check=True)
    with ExitStack() as stack:
        log, inside = stack.enter_context((folder / "daemons.log").open("w")), None
        for name, entry in entries.items():
            # Each node has its own munged, since one would refuse a broadcast's second copy.
            own = folder / name
            own.mkdir()
            (own / "slurm.conf").write_text(_configuration(folder, own, addresses))
            node = [*entry, f"SLURM_CONF={own}/slurm.conf"]
            paths = [f"--{key}={own}/munge.{key}" for key in ("socket", "pid-file", "seed-file")]
            munged = ["munged", "--foreground", f"--key-file={folder}/key", *paths]
            for daemon in (munged, *[["slurmctld", "-D"]] * (not inside), ["slurmd", "-D"]):
                stack.enter_context(running(*node, *daemon, stdout=log, stderr=log))
                wait_until((own / "munge.socket").exists)
            inside = inside or node
        state = [*inside, "sinfo", "--noheader", "--format=%T"]
        wait_until(
            lambda: subprocess.run(state, capture_output=True, check=False).stdout == b"idle\n", 60
        )
        stack.callback(subprocess.run, [*inside, "scancel", "--partition=all"], check=False)
        yield inside
