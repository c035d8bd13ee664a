"""The processes and threads that share the particles."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from threadpoolctl import threadpool_limits
from torch import Tensor

from hpcuq.parallel import World
from hpcuq.surrogate.devices import device_of, exact_arithmetic
from hpcuq.surrogate.meeting import process_group

S = TypeVar("S")
T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """The processes and threads that share out the particles."""

    device: torch.device
    pool: ThreadPoolExecutor | None = None
    rank: int = 0
    size: int = 1

    def own(self, count: int) -> range:
        """This process's part of `count` rows. It may be empty."""
        return _part(count, self.rank, self.size)

    def map(self, function: Callable[[S], T], items: Sequence[S]) -> list[T]:
        """In order, on the team's threads."""
        return list((self.pool.map if self.pool else map)(function, items))

    def gather(self, rows: Tensor, count: int) -> Tensor:
        """All `count` rows, from each process's own."""
        if self.size == 1:
            return rows
        padded = rows.new_zeros(-(-count // self.size), *rows.shape[1:])
        padded[: len(rows)] = rows
        parts = [torch.empty_like(padded) for _ in range(self.size)]
        dist.all_gather(parts, padded)
        return torch.cat([p[: len(_part(count, r, self.size))] for r, p in enumerate(parts)])

    def broadcast(self, *tensors: Tensor) -> None:
        """Overwrite the tensors with those of the first process."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)

    def anyone(self, flag: bool) -> bool:
        """Whether any process has set the flag."""
        if self.size == 1:
            return flag
        votes = torch.tensor(int(flag), device=self.device)
        dist.all_reduce(votes)
        return bool(votes)


def _part(count: int, rank: int, size: int) -> range:
    return range(count * rank // size, count * (rank + 1) // size)


@contextmanager
def team_of(world: World, together: bool = True) -> Iterator[Team]:
    """The `Team` of a `world`: a GPU for each process if there are any, else its threads.

    Libraries get one thread, so that results do not depend on how many there are. With `together`,
    all processes must call.
    """
    device = device_of(world)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    joined = together and world.size > 1
    try:
        with (
            exact_arithmetic(),
            threadpool_limits(1),
            process_group(world, device) if joined else nullcontext(),
            ThreadPoolExecutor(world.threads, "hpcuq", torch.set_num_threads, (1,)) as pool,
        ):
            threaded = pool if device.type == "cpu" and world.threads > 1 else None
            yield Team(device, threaded, *((world.rank, world.size) if joined else (0, 1)))
    finally:
        torch.set_num_threads(threads)


def trainers(world: World, particles: int) -> World | None:
    """The MPI ranks that train: one for each GPU, as NCCL demands, and no more than the particles."""
    devices = world.gather(_identity(world))
    firsts = sorted({device: rank for rank, device in reversed(list(enumerate(devices)))}.values())
    return world.subset(world.rank in firsts[:particles])


def _identity(world: World) -> str:
    if (device := device_of(world)).type == "cpu":
        return f"cpu of rank {world.rank}"
    return str(torch.cuda.get_device_properties(device).uuid)
