"""Who this process is: alone, an MPI rank, a torchrun worker, or part of an array task."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from hpcuq.errors import InputError, RunError
from hpcuq.parallel.array import Task, array_task
from hpcuq.parallel.cores import allowed_cores, granted, idle_cores, quota
from hpcuq.parallel.mpi import start_mpi
from hpcuq.parallel.watch import watch_nodes

S = TypeVar("S")
T = TypeVar("T")

_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("PMIX_RANK", "PMI_RANK", "PALS_RANKID")


@dataclass(frozen=True)
class World:
    """The threads and ranks that share the work. By default this thread alone."""

    threads: int = 1
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the processes on this node
    task: Task | None = None
    comm: Any = None  # set under MPI. Several processes without it were started by torchrun
    error_comm: Any = None
    idle_cores: int = 0  # of this node, because of Open MPI's binding
    device: str = "auto"  # for the surrogate: or "cpu", "cuda" or "cuda:N"

    @property
    def is_root(self) -> bool:
        """Whether this is rank 0, which writes the results."""
        return self.rank == 0

    def require_mpi(self) -> None:
        """Raises InputError if several processes were started without MPI."""
        if self.size > 1 and self.comm is None:
            raise InputError(
                "torchrun serves `hpcuq train` and `fit` only; use mpirun or srun for this"
            )

    def barrier(self) -> None:
        """Sleeps while it waits, where MPI's own would keep a core busy."""
        if self.comm is not None:
            _completes(self.comm.Ibarrier(), math.inf)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        self.barrier()
        return [value] if self.comm is None else self.comm.allgather(value)

    def on_root(self, action: Callable[[], T]) -> T:
        """Run `action` on rank 0 alone. Every rank gets its result, or the error meant for users."""
        if self.comm is None:
            return action()
        outcome: Any = None
        try:
            outcome = action() if self.is_root else None
        except (InputError, RunError, OSError) as error:
            outcome = error
        self.barrier()
        outcome = self.comm.bcast(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def subset(self, member: bool) -> "World | None":
        """The ranks that say so, or None on the others. Rank 0 must be one."""
        if self.comm is None:
            return self
        comm = self.comm.Split(int(member), self.rank)
        return replace(self, comm=comm, rank=comm.rank, size=comm.size) if member else None

    def map_threads(self, function: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """In order, on this rank's threads."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """Over all ranks and threads. Every rank must give the same items."""
        if self.comm is None:
            return self.map_threads(function, items)
        parts = self.gather(self.map_threads(function, items[self.rank :: self.size]))
        return [parts[i % self.size][i // self.size] for i in range(len(items))]

    def all_failed(self) -> bool:
        """Call after an error: whether every rank had one, so that the job can end in good order."""
        return self.comm is None or _completes(self.error_comm.Ibarrier(), 3.0)

    def gather_errors(self, message: str) -> list[str]:
        """All ranks call this, and get every rank's message."""
        return [message] if self.comm is None else self.error_comm.allgather(message)

    def abort(self, code: int) -> None:
        """End every rank. They would otherwise wait for this one until the time limit."""
        # MPICH's mpirun leaves at once, and drops the output that it has not yet passed on.
        time.sleep(1.0)
        self.comm.Abort(code)

    def finalise(self) -> None:
        """Ends MPI, if it was started."""
        if self.comm is not None:
            from mpi4py import MPI

            MPI.Finalize()


def _completes(request: Any, seconds: float) -> bool:
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) > seconds:
            return False
        time.sleep(min(waited / 10, 0.02))
    return True


def own_threads() -> int:
    """The cores that this process may use, if it shares them with no other."""
    return min(len(allowed_cores()), granted(os.environ, 1), quota())


def find_world(threads: int | None = None) -> World:
    """The ranks of the launcher that started this process, each with so many `threads`.

    By default they are all that it is allowed. MPI is loaded only if there are several processes.
    """
    env = os.environ
    task = array_task(env)
    cores = allowed_cores()
    if "TORCHELASTIC_RUN_ID" in env:
        local = int(env["LOCAL_WORLD_SIZE"])
        threads = threads or max(1, min(len(cores), granted(env, 1), quota()) // local)
        return World(threads, int(env["RANK"]), int(env["WORLD_SIZE"]), int(env["LOCAL_RANK"]))

    announced = [name for name in _SIZE_VARIABLES if name in env]
    several = [name for name in announced if int(env[name]) > 1]
    if not several and (announced or not any(name in env for name in _RANK_VARIABLES)):
        threads = threads or own_threads()
        return World(threads, task=task, idle_cores=idle_cores(cores))

    mpi = start_mpi(several[0] if several else None)
    comm = mpi.COMM_WORLD
    node = comm.Split_type(mpi.COMM_TYPE_SHARED)
    watch_nodes(comm, node)
    users = Counter(core for theirs in node.allgather(cores) for core in theirs)
    share = int(sum(1 / users[core] for core in cores) + 1e-9)
    threads = threads or max(1, min(share, granted(env, node.size), quota() // node.size))
    idle = idle_cores(set(users))
    return World(threads, comm.rank, comm.size, node.rank, task, comm, comm.Dup(), idle)
