"""Recognises points that form a rectilinear lattice, so that values on them are an image."""

from dataclasses import dataclass

import numpy as np

from hpcuq.arrays import Array


@dataclass(frozen=True, eq=False)
class Lattice:
    """Points that form a rectangular grid."""

    ticks: tuple[Array, ...]  # the coordinates along each axis
    index: Array  # the number of the point at each site


def distinct(values: Array, tolerance: float) -> tuple[Array, Array]:
    """Sorted values that differ by more than `tolerance`, and each value's place among them."""
    order = np.argsort(values, kind="stable")
    is_new = np.concatenate([[True], np.diff(values[order]) > tolerance])
    place = np.empty(len(values), dtype=np.intp)
    place[order] = np.cumsum(is_new) - 1
    return values[order][is_new], place


def lattice_of(points: Array) -> Lattice | None:
    """The lattice that the points (n, d) fill, if they fill one."""
    tolerance = 1e-9 * np.ptp(points, axis=0).max()
    ticks, places = zip(*(distinct(column, tolerance) for column in points.T), strict=True)
    shape = [len(tick) for tick in ticks]
    if np.prod(shape, dtype=float) != len(points):
        return None
    index = np.full(shape, -1)
    index[places] = np.arange(len(points))
    return Lattice(ticks, index) if index.min() == 0 else None
