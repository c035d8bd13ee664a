"""What every material law's description provides."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from hpcuq.arrays import Array
from hpcuq.fem import _core
from hpcuq.fem.parameters import Parameters, Value, Values

NO_TABLE = np.empty(0)


class Kernel(NamedTuple):
    """A C++ law's name, its parameters in the order of its header, and its table."""

    name: str
    parameters: list[Value]
    table: Array = NO_TABLE


class Response(NamedTuple):
    energy: Array  # (n,)
    stress: Array  # (n, 3, 3), Cauchy
    piola: Array  # (n, 3, 3): d(energy)/dF
    tangent: Array  # (n, 3, 3, 3, 3): d(piola)/dF


class Law(Parameters):
    """An isochoric energy. The element adds bulk/4 (J² − 1 − 2 ln J) to it."""

    anisotropic: ClassVar[bool] = False

    @abstractmethod
    def kernel(self, values: Values) -> Kernel:
        """The kernel's arguments, given the values of the fields that the parameters name."""

    def response(self, deformation: Array, values: Values | None = None) -> Response:
        """The isochoric response to deformation gradients (n, 3, 3), given in material axes."""
        F = np.asarray(deformation, dtype=float).reshape(-1, 3, 3)
        J = np.linalg.det(F)
        if not (J > 0).all():
            raise ValueError("a deformation gradient needs a positive determinant")
        energy, piola, tangent = _core.evaluate_law(self.kernel(values or {}), F)
        return Response(energy, piola @ F.transpose(0, 2, 1) / J[:, None, None], piola, tangent)
