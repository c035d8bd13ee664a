"""The neo-Hookean law."""

from typing import Literal

from hpcuq.fem.materials.law import Kernel, Law
from hpcuq.fem.parameters import Positive, Values, resolve


class NeoHookean(Law):
    """Ψ = mu/2 (Ī1 − 3). Both moduli are stresses."""

    model: Literal["neo-hookean"] = "neo-hookean"
    mu: Positive
    bulk: Positive

    def kernel(self, values: Values) -> Kernel:
        return Kernel(self.model, [resolve(self.bulk, values), resolve(self.mu, values)])
