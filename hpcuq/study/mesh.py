"""The [mesh] table."""

import math

from pydantic import PositiveFloat, PositiveInt

from hpcuq import mesh
from hpcuq.fem.tangent import require_room
from hpcuq.tables import Table


class Box(Table):
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    cells: tuple[PositiveInt, PositiveInt, PositiveInt]

    def build(self) -> mesh.Mesh:
        require_room(math.prod(n + 1.0 for n in self.cells), min(self.cells) + 1)
        return mesh.box(self.size, self.cells)


class Mesh(Table):
    box: Box

    def build(self) -> mesh.Mesh:
        return self.box.build()
