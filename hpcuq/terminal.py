"""Messages and progress: a live bar on a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hpcuq.stages.context import Console, duration

_FIRST_LINE_SECONDS, _LONGEST_GAP_SECONDS = 2.0, 60.0


class Terminal(Console):
    def __init__(self, live: bool) -> None:
        self.live = live

    def say(self, text: str) -> None:
        print(text, flush=True)

    @contextmanager
    def progress(self, label: str, total: int, start: int = 0) -> Iterator[Callable[[int], None]]:
        began = time.monotonic()

        def describe(done: int) -> str:
            text = f"{label}: {done:,} of {total:,}"
            if not start < done < total:
                return text
            left = (time.monotonic() - began) * (total - done) / (done - start)
            return f"{text}, about {duration(max(left, 1))} left"

        with (_bar if self.live else _lines)(describe, total, start) as show:
            yield show


@contextmanager
def _bar(describe: Callable[[int], str], total: int, start: int) -> Iterator[Callable[[int], None]]:
    from rich.progress import BarColumn, Progress

    with Progress(BarColumn(), "{task.description}", refresh_per_second=4, transient=True) as bar:
        task = bar.add_task(describe(start), total=total, completed=start)
        yield lambda done: bar.update(task, completed=done, description=describe(done))


@contextmanager
def _lines(
    describe: Callable[[int], str], total: int, start: int
) -> Iterator[Callable[[int], None]]:
    gap = _FIRST_LINE_SECONDS
    due = time.monotonic() + gap

    def show(done: int) -> None:
        nonlocal due, gap
        if time.monotonic() >= due:
            print(describe(done), file=sys.stderr, flush=True)
            gap = min(2 * gap, _LONGEST_GAP_SECONDS)
            due = time.monotonic() + gap

    print(describe(start), file=sys.stderr, flush=True)
    yield show
