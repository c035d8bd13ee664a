"""A SLURM array task's share of the samples, which it knows without asking anyone."""

from collections.abc import Mapping
from dataclasses import dataclass

from hpcuq.errors import InputError


@dataclass(frozen=True)
class Task:
    index: int
    count: int

    def share(self, samples: int, largest: int) -> list[range]:
        """Blocks dealt out in turn, so that all tasks also have work when a study has grown."""
        rounds = max(min(4, samples // self.count), -(-samples // (largest * self.count)))
        blocks = rounds * self.count
        cuts = (
            (b * samples // blocks, (b + 1) * samples // blocks)
            for b in range(self.index, blocks, self.count)
        )
        return [range(*cut) for cut in cuts if cut[0] < cut[1]]


def array_task(environment: Mapping[str, str]) -> Task | None:
    if "SLURM_ARRAY_TASK_ID" not in environment:
        return None
    remedy = "Submit an evenly spaced array such as --array=0-9; any size does only what is missing"
    try:
        own, first, last, count = (
            int(environment[f"SLURM_ARRAY_TASK_{key}"]) for key in ("ID", "MIN", "MAX", "COUNT")
        )
    except KeyError as error:
        raise InputError(
            f"this array task cannot tell its share without {error}. {remedy}"
        ) from None
    if count == 1:
        return Task(0, 1)
    step, uneven = divmod(last - first, count - 1)
    if uneven or not step or (own - first) % step:
        raise InputError(
            f"task {own} cannot tell its share: the array's {count} tasks from {first} to {last} "
            f"are not evenly spaced. {remedy}"
        )
    return Task((own - first) // step, count)
