"""A field's `marginal` table."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from hpcuq import fields
from hpcuq.errors import InputError, unknown
from hpcuq.tables import Table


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


class Beta(Table):
    distribution: Literal["beta"]
    a: PositiveFloat
    b: PositiveFloat
    low: float = 0.0
    high: float = 1.0
    construction: Literal["translation", "gamma-ratio"] = "translation"

    def build(self) -> fields.Marginal:
        return fields.Beta(self.a, self.b, self.low, self.high, self.construction)


class Gamma(Table):
    distribution: Literal["gamma"]
    shape: PositiveFloat
    scale: PositiveFloat = 1.0
    construction: Literal["translation", "sum-of-squares"] = "translation"

    def build(self) -> fields.Marginal:
        return fields.Gamma(self.shape, self.scale, self.construction)


class Scipy(Table):
    distribution: Literal["scipy"]
    name: str
    parameters: dict[str, float] = {}

    def build(self) -> fields.Marginal:
        from scipy import stats  # slow to import

        known = {name: d for name, d in vars(stats).items() if isinstance(d, stats.rv_continuous)}
        if self.name not in known:
            raise InputError(unknown("continuous SciPy distribution", self.name, known))
        family = known[self.name]
        try:
            return fields.Translation(family(**self.parameters))
        except TypeError:
            takes = f"{family.shapes}, loc and scale" if family.shapes else "loc and scale"
            raise InputError(f"the parameters of '{self.name}' are {takes}") from None


class Measured(Table):
    """Once the study is read, `values` holds the content of `file`."""

    distribution: Literal["measured"]
    values: list[float] | None = None
    file: str | None = None
    column: str | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        return self.exactly_one("values", "file")

    def build(self) -> fields.Marginal:
        return fields.Empirical(self.values or [])


Marginal = Annotated[
    Normal | Lognormal | Uniform | Beta | Gamma | Scipy | Measured,
    Field(discriminator="distribution"),
]
