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
        each, extra = divmod(samples, self.count)
        rounds = max(min(4, each), -(-each // largest), 1)
        blocks = []
        for i in range(rounds):
            before, after = each * i // rounds, each * (i + 1) // rounds
            spare = extra if i == rounds - 1 else 0  # one more for each of the first tasks
            start = before * self.count + (after - before) * self.index + min(self.index, spare)
            blocks.append(range(start, start + after - before + (self.index < spare)))
        return [block for block in blocks if block]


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
    # SLURM_ARRAY_TASK_STEP is no help: it is 1 for any list, such as 3,5.
    step, uneven = divmod(last - first, count - 1)
    if uneven or not step or (own - first) % step:
        raise InputError(
            f"task {own} cannot tell its share: the array's {count} tasks from {first} to {last} "
            f"are not evenly spaced. {remedy}"
        )
    return Task((own - first) // step, count)
