"""The [fields.NAME] tables, and the random fields that they describe."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from hpcuq import fields
from hpcuq.arrays import AXES, Array
from hpcuq.errors import InputError, at
from hpcuq.fields.choose import TOLERANCE
from hpcuq.fields.sampler import Constant, ReadOff
from hpcuq.mesh import Mesh
from hpcuq.tables import Table

_MODELS = {"squared-exponential": fields.SquaredExponential, "exponential": fields.Exponential}


class Covariance(Table):
    model: Literal["squared-exponential", "exponential"]
    length: PositiveFloat | list[PositiveFloat]
    axes: list[Literal["x", "y", "z"]] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _distinct_axes(self) -> Self:
        if self.axes and len(set(self.axes)) < len(self.axes):
            raise ValueError("axes names an axis twice")
        return self

    def build(self) -> fields.Covariance:
        return _MODELS[self.model](self.length)


class Normal(Table):
    distribution: Literal["normal"] = "normal"
    mean: float = 0.0
    std: PositiveFloat = 1.0

    def build(self) -> fields.Marginal:
        return fields.Normal(self.mean, self.std)


class Lognormal(Table):
    distribution: Literal["lognormal"]
    mean: PositiveFloat
    std: PositiveFloat

    def build(self) -> fields.Marginal:
        return fields.Lognormal(self.mean, self.std)


class Uniform(Table):
    distribution: Literal["uniform"]
    low: float = 0.0
    high: float = 1.0
    construction: Literal["translation", "gamma-ratio"] = "translation"

    def build(self) -> fields.Marginal:
        return fields.Uniform(self.low, self.high, self.construction)


class Grid(Table):
    shape: list[Annotated[int, Field(ge=2)]] = Field(min_length=1, max_length=3)
    size: list[PositiveFloat]

    def build(self) -> fields.Grid:
        return fields.Grid(self.shape, self.size)


class RandomField(Table):
    covariance: Covariance | None = None
    marginal: Normal | Lognormal | Uniform = Field(Normal(), discriminator="distribution")
    grid: Grid | None = None
    tolerance: float = Field(TOLERANCE, ge=1e-8, le=0.1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        with at("marginal"):
            self.marginal.build()
        if self.grid:
            if not self.covariance:
                raise ValueError("a grid needs a covariance; without one a field is one number")
            with at("grid"):
                self.grid.build()
        return self

    def coordinates(self, points: Array) -> Array:
        """The columns of `points` along which the field varies."""
        axes = self.covariance.axes if self.covariance else None
        return points[:, [AXES.index(axis) for axis in axes or AXES]]

    def sampler(self, mesh: Mesh | None) -> fields.Sampler:
        """Values are (P,) on a mesh, the grid's shape without one, or (1,) for one number."""
        if self.covariance is None:
            return Constant()
        covariance = self.covariance.build()
        if mesh is None:
            if self.grid is None:
                raise InputError("a field in a study with no [mesh] needs a grid")
            return fields.gaussian(covariance, self.grid.build(), self.tolerance)
        points = self.coordinates(mesh.quadrature_points)
        if self.grid is None:
            return fields.gaussian(covariance, points, self.tolerance)

        grid = self.grid.build()
        if len(grid.shape) != points.shape[1]:
            raise InputError(
                f"the grid has {len(grid.shape)} axes and the field varies along "
                f"{points.shape[1]}; name the grid's axes in covariance.axes"
            )
        index = grid.nearest(points - self.coordinates(mesh.points).min(axis=0))
        # Moving each of two points by up to half a cell changes their lag by up to one cell.
        shift = np.linalg.norm(grid.spacing @ covariance.scaling(len(grid.shape)))
        r = np.linspace(0, covariance.reach(1e-3), 1000)
        moved = float(np.abs(covariance.profile(r + shift) - covariance.profile(r)).max())
        return ReadOff(fields.gaussian(covariance, grid, self.tolerance), index, moved)
