"""A random array as a polynomial chaos, and its algebra."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse, special

from hpcuq.arrays import Array, finite
from hpcuq.chaos.basis import (
    Basis,
    Germs,
    products,
    shared_families,
    spanning,
    total_degree,
    union,
)
from hpcuq.chaos.evaluation import evaluate
from hpcuq.errors import InputError
from hpcuq.lowrank import truncate
from hpcuq.memory import require_memory


@dataclass(frozen=True, eq=False)
class Chaos:
    """A random array Σ coefficients[α] Ψα(θ) on a `basis`, with `coefficients` of shape (terms,
    *shape).

    In low-rank form they are (terms, rank), and multiply `modes`, (rank, *shape). Expansions add
    and multiply exactly, with each other and with arrays. Indexing and `@` act on the values.
    `mean`, `variance` and `std` are exact, and have the values' shape.
    """

    basis: Basis
    coefficients: Array
    modes: Array | None = None

    __array_ufunc__ = None  # so that `array + chaos` comes here

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", finite("coefficients", self.coefficients))
        shape = self.coefficients.shape
        wanted = (len(self.basis), *(shape[1:] if self.modes is None else [len(self.modes)]))
        if shape != wanted:
            raise InputError(f"coefficients must be of shape {wanted}, not {shape}")

    def __repr__(self) -> str:
        rank = "" if self.modes is None else f", rank {len(self.modes)}"
        return f"Chaos(shape {self.shape}{rank}, {self.basis})"

    @property
    def shape(self) -> tuple[int, ...]:
        """That of one value."""
        return (self.coefficients if self.modes is None else self.modes).shape[1:]

    @property
    def germs(self) -> int:
        """How many independent random variables it depends on."""
        return self.basis.germs

    @property
    def nbytes(self) -> int:
        """The memory of its arrays."""
        return self.coefficients.nbytes + (0 if self.modes is None else self.modes.nbytes)

    @property
    def mean(self) -> Array:
        """The expected value, which is the first coefficient; of the shape `shape`."""
        return self._spread_out(self.coefficients[0])

    @property
    def variance(self) -> Array:
        """Of each entry: the sum of its other coefficients' squares."""
        return np.square(self._covariance_factor()).sum(axis=0)

    @property
    def std(self) -> Array:
        """Each entry's standard deviation."""
        return np.sqrt(self.variance)

    @property
    def covariance(self) -> Array:
        """(*shape, *shape)."""
        return np.tensordot(factor := self._covariance_factor(), factor, (0, 0))

    def __call__(self, points: ArrayLike) -> Array:
        """Germs (n, germs) -> (n, *shape)."""
        values = evaluate(self.basis, self.matrix, self.basis.checked(points))
        return self._spread_out(values.reshape(len(values), *self.coefficients.shape[1:]))

    def from_normals(self, normals: Array) -> Array:
        """(n, germs) standard normals -> (n, *shape). Each is first turned into its own germ."""
        return self(self.basis.from_normals(normals))

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> Array:
        """(count, *shape): independent draws, which `seed` fixes."""
        return self(self.basis.draw(count, seed))

    @property
    def matrix(self) -> Array:
        """The coefficients with one row for each term."""
        return self.coefficients.reshape(len(self.basis), -1)

    def with_matrix(self, matrix: Array, basis: Basis | None = None) -> "Chaos":
        """Other coefficients for values of the same shape, or for the same modes."""
        coefficients = matrix.reshape(len(matrix), *self.coefficients.shape[1:])
        return Chaos(basis or self.basis, coefficients, self.modes)

    def full(self) -> "Chaos":
        """Not in low-rank form."""
        size = 8.0 * len(self.basis) * math.prod(self.shape)
        require_memory(size, f"the full form of {self}", "index it, or apply a matrix to it, first")
        return Chaos(self.basis, self._spread_out(self.coefficients))

    def low_rank(self, tolerance: float) -> "Chaos":
        """The same mean, and the deviation from it to a relative L² error of `tolerance`."""
        size = math.prod(self.shape)
        right = None if self.modes is None else self.modes.reshape(len(self.modes), size)
        left, right = truncate(self.matrix[1:], right, tolerance)
        modes = np.vstack([self.mean.ravel(), right]).reshape(len(right) + 1, *self.shape)
        return Chaos(self.basis, linalg.block_diag(1, left), modes)

    def on(self, basis: Basis) -> "Chaos":
        """The orthogonal projection, which drops the terms that `basis` lacks."""
        if basis is self.basis:
            return self
        shared_families(basis, self.basis)
        places, matrix = (
            basis.find(self.basis.indices),
            np.zeros((len(basis), self.matrix.shape[1])),
        )
        matrix[places[places >= 0]] = self.matrix[places >= 0]
        return self.with_matrix(matrix, basis)

    def compressed(self, basis: Basis) -> "Chaos":
        """On `basis`, with the same mean and covariance, but not the same function of the germs.

        The linear terms take up the dropped ones' covariance, and change as little as they can.
        """
        kept, dropped = self.on(basis).matrix.copy(), basis.find(self.basis.indices) < 0
        for rows in (basis.degrees == 1, basis.degrees > 0):
            pooled = np.vstack([kept[rows], self.matrix[dropped]])
            scale = np.maximum(np.linalg.norm(pooled, axis=0), 1e-300)
            left, right = truncate(pooled / scale, None, 1e-12)
            if len(right) <= rows.sum():
                factor = np.linalg.norm(left, axis=0)[:, None] * right
                u, _, vt = np.linalg.svd(kept[rows] / scale @ factor.T, full_matrices=False)
                kept[rows] = u @ vt @ factor * scale
                return self.with_matrix(kept, basis)
        raise InputError(f"{len(basis)} terms cannot hold a covariance of rank {len(right)}")

    def __getitem__(self, index: Any) -> "Chaos":
        index = (slice(None), *(index if isinstance(index, tuple) else [index]))
        return self._each(lambda rows: rows[index])

    def _times_matrix(self, product: Callable[[Array], Array]) -> "Chaos":
        with suppress(ValueError):
            if self.shape:
                return self._each(product)
        raise InputError(f"the matrix does not suit values of shape {self.shape}")

    def __matmul__(self, matrix: Any) -> "Chaos":
        return self._times_matrix(lambda rows: rows @ matrix)

    def __rmatmul__(self, matrix: Any) -> "Chaos":
        return self._times_matrix(
            lambda rows: (matrix @ rows.T).T if rows.ndim == 2 else matrix @ rows
        )

    def __add__(self, other: "Chaos | ArrayLike") -> "Chaos":
        if not isinstance(other, Chaos):
            other = self._constant(other)
        basis = union(self.basis, other.basis)
        first, second = _aligned(self.on(basis), other.on(basis))
        return Chaos(basis, first + second)

    def __mul__(self, other: "Chaos | ArrayLike") -> "Chaos":
        if not isinstance(other, Chaos):
            if np.ndim(other) == 0:
                return replace(self, coefficients=self.coefficients * other)
            other = self._constant(other)
        i, j, gamma, weight = products(self.basis, other.basis)
        basis, k = spanning(gamma, shared_families(self.basis, other.basis))
        first, second = _aligned(self, other)
        shape = np.broadcast_shapes(first.shape[1:], second.shape[1:])
        total, step = np.zeros((len(basis), math.prod(shape))), 1 + 10**7 // math.prod(shape)
        for start in range(0, len(k), step):
            part = slice(start, start + step)
            count = len(k[part])
            summing = sparse.csc_array(
                (weight[part], k[part], range(count + 1)), (len(basis), count)
            )
            total += summing @ (first[i[part]] * second[j[part]]).reshape(count, -1)
        return Chaos(basis, total.reshape(len(basis), *shape))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Chaos":
        return self * -1

    def __sub__(self, other: "Chaos | ArrayLike") -> "Chaos":
        return self + (-other if isinstance(other, Chaos) else np.negative(other))

    def __rsub__(self, other: ArrayLike) -> "Chaos":
        return -self + other

    def __truediv__(self, other: ArrayLike) -> "Chaos":
        if isinstance(other, Chaos):
            raise InputError("a quotient of expansions is no polynomial; fit it instead")
        return self * (1 / finite("the divisor", other))

    def __pow__(self, power: int) -> "Chaos":
        if not (isinstance(power, int | np.integer) and power >= 1):
            raise InputError("a chaos has only positive whole powers; fit any other function of it")
        return self if power == 1 else self * self ** (power - 1)

    def _constant(self, values: ArrayLike) -> "Chaos":
        return Chaos(Basis([[0]], self.basis.families[:1]), finite("values", values)[None])

    def _spread_out(self, amplitudes: Array) -> Array:
        return amplitudes if self.modes is None else np.tensordot(amplitudes, self.modes, 1)

    def _covariance_factor(self) -> Array:
        rows = self.coefficients[1:]
        if self.modes is None:
            return rows
        return self._spread_out(np.asarray(np.linalg.qr(rows, mode="r")))

    def _each(self, linear: Callable[[Array], Array]) -> "Chaos":
        if self.modes is None:
            return replace(self, coefficients=linear(self.coefficients))
        return replace(self, modes=linear(self.modes))


def _aligned(*expansions: Chaos) -> list[Array]:
    """Their coefficients, with the values' axes lined up for broadcasting."""
    shapes = [each.shape for each in expansions]
    try:
        axes = len(np.broadcast_shapes(*shapes))
    except ValueError:
        raise InputError(f"values of shapes {shapes[0]} and {shapes[1]} do not match") from None
    return [
        np.expand_dims(each.full().coefficients, tuple(range(1, 1 + axes - len(each.shape))))
        for each in expansions
    ]


def germs(families: Germs) -> Chaos:
    """The vector θ itself: standard normal for 'hermite', and uniform on [−1, 1] for 'legendre'.

    `families` lists one of these names for each germ, or is a number of normal germs.
    """
    basis = total_degree(families, 1)
    stds = np.where(np.equal(basis.families, "legendre"), 3**-0.5, 1)
    return Chaos(basis, basis.indices * stds)


def gaussian(mean: ArrayLike, factor: ArrayLike) -> Chaos:
    """mean + θ @ factor, for a factor (germs, *shape) such as `lowrank.factorise` gives."""
    mean, factor = finite("mean", mean), np.atleast_1d(finite("factor", factor))
    if mean.ndim and mean.shape != factor.shape[1:]:
        raise InputError(f"a mean of shape {mean.shape} does not suit a factor of {factor.shape}")
    rows = np.concatenate([np.broadcast_to(mean, (1, *factor.shape[1:])), factor])
    return Chaos(total_degree(len(factor), 1), rows)


def lognormal(mean: ArrayLike, factor: ArrayLike, degree: int) -> Chaos:
    """exp(mean + θ @ factor) for standard normals θ, up to this total `degree`.

    `factor` is (germs, *shape). The coefficients are the variable's mean times Π factorᵢ^αᵢ /
    √(αᵢ!).
    """
    exponent = gaussian(mean, factor)
    basis, rows = total_degree(exponent.germs, degree), exponent.matrix[1:]
    require_memory(16.0 * len(basis) * rows.shape[1], f"a lognormal on {basis}", "lower the degree")
    matrix = np.tile(np.exp(exponent.mean + exponent.variance / 2).ravel(), (len(basis), 1))
    orders = np.arange(degree + 1)[:, None]
    for row, alpha in zip(rows, basis.indices.T, strict=True):
        matrix[alpha > 0] *= (row**orders / np.sqrt(special.factorial(orders)))[alpha[alpha > 0]]
    return exponent.with_matrix(matrix, basis)
