"""Sets of sample numbers, as sorted lists of ranges."""

from collections.abc import Iterable, Sequence


def merge(ranges: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for r in sorted(filter(None, ranges), key=lambda r: r.start):
        if merged and r.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, r.stop))
        else:
            merged.append(r)
    return merged


def overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def subtract(wanted: Iterable[range], present: Iterable[range]) -> list[range]:
    have, left = merge(present)[::-1], []
    for r in merge(wanted):
        start = r.start
        while have and have[-1].start < r.stop:
            left.append(range(start, have[-1].start))
            start = max(start, have[-1].stop)
            if have[-1].stop > r.stop:
                break
            have.pop()
        left.append(range(start, r.stop))
    return merge(left)


def count(ranges: Iterable[range]) -> int:
    return sum(map(len, ranges))


def spell(ranges: Sequence[range], most: int = 6) -> str:
    """Such as "3, 10-19 and 4 more ranges"."""
    words = [f"{r.start}-{r.stop - 1}" if len(r) > 1 else str(r.start) for r in ranges[:most]]
    return ", ".join(words) + (f" and {len(ranges) - most} more ranges" if ranges[most:] else "")
