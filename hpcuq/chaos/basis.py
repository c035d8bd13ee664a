"""Sets of multivariate orthonormal polynomials, Ψα(θ) = Π ψ_αᵢ(θᵢ)."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hpcuq.arrays import Array, finite, whole
from hpcuq.chaos.families import FAMILIES, triple_products
from hpcuq.errors import InputError, unknown
from hpcuq.memory import require_memory

Germs = int | Sequence[str]  # so many normal ones, or the family of each

MAX_TERMS, MAX_DEGREE = 5_000_000, 150
_FEWER = "lower the degree or the number of germs, or thin the basis with `norm` or `interactions`"


def families_of(germs: Germs) -> tuple[str, ...]:
    if isinstance(germs, int | np.integer):
        germs = ["hermite"] * germs
    families = (germs,) if isinstance(germs, str) else tuple(germs)
    if not families:
        raise InputError("there must be at least one germ")
    for name in set(families) - set(FAMILIES):
        raise InputError(unknown("family", str(name), FAMILIES))
    return families


class Basis:
    """A set of orthonormal polynomials Ψα of independent germs.

    `indices`, (terms, germs), holds each term's degree in each germ. Its first row is zero: the
    constant comes first. `families` is "hermite" or "legendre" for each germ, by default all
    "hermite".
    """

    def __init__(self, indices: ArrayLike, families: Germs | None = None) -> None:
        indices = np.asarray(indices)
        if indices.ndim != 2 or not indices.size or indices.dtype.kind not in "iu":
            raise InputError("indices must be whole numbers, of shape (terms, germs)")
        if indices.min() < 0 or indices.max() > MAX_DEGREE or indices[0].any():
            raise InputError(f"indices must be from 0 to {MAX_DEGREE}, and start with a zero row")
        self.indices = np.ascontiguousarray(indices, np.int16)
        self.families = families_of(indices.shape[1] if families is None else families)
        if self.germs != indices.shape[1]:
            raise InputError(f"indices have {indices.shape[1]} columns, for {self.germs} germs")
        if len(np.unique(_keys(self.indices))) < len(indices):
            raise InputError("indices hold a row twice")

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"Basis({len(self)} terms, {self.germs} germs, degree {self.degree})"

    @property
    def germs(self) -> int:
        """How many independent random variables it has."""
        return len(self.families)

    @cached_property
    def degrees(self) -> Array:
        """(terms,): the total degree of each."""
        return self.indices.sum(axis=1)

    @property
    def degree(self) -> int:
        """The highest total degree."""
        return int(self.degrees.max())

    def __call__(self, points: ArrayLike) -> Array:
        """(n, germs) -> (n, terms)."""
        points, highest = self.checked(points), self._highest
        table = FAMILIES[self.families[0]].values(np.ascontiguousarray(points.T), highest)
        for name, columns in self._columns.items():
            if name != self.families[0]:
                table[:, columns] = FAMILIES[name].values(points.T[columns], highest)
        table = table.reshape((highest + 1) * self.germs, len(points))
        values = table[self._factors[0]]
        for rows in self._factors[1:]:
            values[len(self) - len(rows) :] *= table[rows]
        return values.T

    def checked(self, points: ArrayLike) -> Array:
        """The points as an array (n, germs). Raises InputError if they are not such, or not finite."""
        points = finite("points", points)
        points = points[:, None] if points.ndim == self.germs == 1 else points
        if points.ndim != 2 or points.shape[1] != self.germs:
            raise InputError(f"points must be of shape (n, {self.germs}), not {points.shape}")
        return points

    def from_normals(self, normals: Array) -> Array:
        """The germs (n, germs) that have the same quantiles as these standard normals."""
        points = np.empty_like(normals)
        for name, columns in self._columns.items():
            points[:, columns] = FAMILIES[name].from_normal(normals[:, columns])
        return points

    def draw(self, count: int, seed: int | np.random.Generator = 0) -> Array:
        """(count, germs), independent."""
        shape = whole("the count", count, 0), self.germs
        return self.from_normals(np.random.default_rng(seed).standard_normal(shape))

    def design(self, count: int, seed: int | np.random.Generator = 0) -> Array:
        """(count, germs), from a scrambled Sobol sequence, which is more even than chance."""
        from scipy.stats import qmc  # loads slowly

        count = whole("the count", count, 1)
        sequence = qmc.Sobol(self.germs, seed=seed).random_base2(math.ceil(math.log2(count)))
        return self.from_normals(special.ndtri(sequence[:count] + 2.0**-31))

    def padded(self, germs: int) -> Array:
        """The indices, with zeros for further germs."""
        return np.pad(self.indices, ((0, 0), (0, germs - self.germs)))

    def find(self, indices: Array) -> Array:
        """The place of each row among the terms, or −1."""
        width = max(self.germs, indices.shape[1])
        own = _keys(self.padded(width))
        wanted = _keys(np.pad(indices, ((0, 0), (0, width - indices.shape[1]))))
        order = np.argsort(own)
        places = order[np.searchsorted(own, wanted, sorter=order) % len(own)]
        return np.where(own[places] == wanted, places, -1)

    @cached_property
    def halves(self) -> list[tuple["Basis", Array]]:
        """For each half of the germs, the basis in those, and the place of each term's factor."""
        parts = slice(self.germs // 2), slice(self.germs // 2, None)
        return [spanning(self.indices[:, part], self.families[part]) for part in parts]

    @cached_property
    def _highest(self) -> int:
        return int(self.indices.max())

    @cached_property
    def _columns(self) -> dict[str, Array]:
        return {name: np.flatnonzero(np.equal(self.families, name)) for name in set(self.families)}

    @cached_property
    def _factors(self) -> list[Array]:
        """The rows of the one-germ table that give the last terms their first, second, ... factor."""
        term, germ = np.nonzero(self.indices)
        place = np.arange(len(term)) - np.searchsorted(term, term)
        rows = np.zeros((place.max(initial=0) + 1, len(self)), int)
        rows[place, term] = self.indices[term, germ].astype(int) * self.germs + germ
        return [rows[0], *(np.trim_zeros(row, "f") for row in rows[1:])]


def _keys(indices: Array) -> Array:
    rows = np.ascontiguousarray(indices, np.int16)
    return rows.view(np.dtype((np.void, 2 * rows.shape[1]))).ravel()


def total_degree(
    germs: Germs, degree: int, *, norm: float = 1.0, interactions: int | None = None
) -> Basis:
    """The terms with (Σ αᵢ^norm)^(1/norm) ≤ degree that involve at most `interactions` germs.

    A norm below 1 gives a hyperbolic set, which drops mixed terms first.
    """
    families = families_of(germs)
    d, degree = len(families), whole("the degree", degree, 0)
    most = d if interactions is None else whole("interactions", interactions, 1)
    if not (degree <= MAX_DEGREE and 0 < norm <= 1):
        raise InputError(f"the degree must be from 0 to {MAX_DEGREE}, and the norm in (0, 1]")
    if norm == 1:
        counts = (math.comb(d, k) * math.comb(degree, k) for k in range(min(most, degree) + 1))
        _require_room(sum(counts), d)
    levels, last = [np.zeros((1, d), np.int16)], np.zeros(1, int)
    for _ in range(degree):  # raising only the last germ used, or a later one, gives each term once
        level = levels[-1]
        grown = (level**norm).sum(axis=1, keepdims=True) - level**norm + (level + 1) ** norm
        allowed = (grown <= degree**norm + 1e-5) & (np.arange(d) >= last[:, None])
        allowed &= (level > 0) | ((level > 0).sum(axis=1, keepdims=True) < most)
        _require_room(sum(map(len, levels)) + int(allowed.sum()), d)
        parent, last = np.nonzero(allowed)
        levels.append(level[parent])
        levels[-1][np.arange(len(last)), last] += 1
    return Basis(np.concatenate(levels), families)


def basis_for(variable: Basis, wanted: Basis | int) -> Basis:
    """A basis in at least the germs of `variable`: the given one, or that of this total degree."""
    basis = wanted if isinstance(wanted, Basis) else total_degree(variable.families, wanted)
    if len(shared_families(basis, variable)) > basis.germs:
        raise InputError(f"the basis has {basis.germs} germs, and needs {variable.germs}")
    return basis


def _require_room(terms: int, germs: int) -> None:
    what = f"a basis of {terms:,} terms in {germs:,} germs"
    if terms > MAX_TERMS:
        raise InputError(f"{what} is too large for memory (at most {MAX_TERMS:,}); {_FEWER}")
    require_memory(32.0 * terms * germs, what, _FEWER)


def shared_families(*bases: Basis) -> tuple[str, ...]:
    """Germs with the same number are the same random variable."""
    longest = max((basis.families for basis in bases), key=len)
    if any(basis.families != longest[: basis.germs] for basis in bases):
        raise InputError("the expansions disagree on which germs are normal and which uniform")
    return longest


def spanning(indices: Array, families: Sequence[str]) -> tuple[Basis, Array]:
    """The basis of these rows, which may repeat, and the place of each row in it."""
    _, first, place = np.unique(_keys(indices), return_index=True, return_inverse=True)
    order = np.lexsort((first, indices[first].sum(axis=1)))
    return Basis(indices[first[order]], families), np.argsort(order)[place]


def union(*bases: Basis) -> Basis:
    if all(basis is bases[0] for basis in bases):
        return bases[0]
    families = shared_families(*bases)
    return spanning(np.concatenate([b.padded(len(families)) for b in bases]), families)[0]


def products(first: Basis, second: Basis) -> tuple[Array, Array, Array, Array]:
    """Every i, j, γ and c with Ψᵢ Ψⱼ = Σ c Ψγ. γ is (entries, germs)."""
    families = shared_families(first, second)
    a, b = first.padded(len(families)), second.padded(len(families))

    def require_room(entries: int) -> None:
        what = f"the product of {len(a):,} and {len(b):,} terms"
        require_memory(entries * (100.0 + 10 * len(families)), what, _FEWER)

    require_room(len(a) * len(b))
    i, j = (grid.ravel() for grid in np.indices((len(a), len(b))))
    gamma, weight = a[i] + b[j], np.ones(len(i))
    for germ in np.flatnonzero(a.any(axis=0) & b.any(axis=0)):
        # ψₘ ψₙ holds the degrees m + n, m + n − 2, ..., |m − n|.
        count = np.minimum(a[i, germ], b[j, germ]).astype(int) + 1
        require_room(int(count.sum()))
        lowered = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
        i, j, gamma, weight = (np.repeat(each, count, axis=0) for each in (i, j, gamma, weight))
        gamma[:, germ] -= 2 * lowered
        table = triple_products(families[germ], int(a[:, germ].max()), int(b[:, germ].max()))
        weight *= table[a[i, germ], b[j, germ], gamma[:, germ]]
    return i, j, gamma, weight
