"""The particles' networks as one function from point values to point values."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpcuq.arrays import Array
from hpcuq.surrogate.dense_ed import dense_ed
from hpcuq.surrogate.layers import Layers, Network

NETWORKS: dict[str, Network] = {"dense-ed": dense_ed}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A particle is a network's weights, followed by the log of each output's noise precision."""

    network: Network
    sites: Array  # (layers, height, width): the point at each pixel; layers become channels
    inputs: int
    outputs: int

    def initial(self, particles: int, seed: int) -> list[Tensor]:
        """Each layer's weights, (particles, size), and then the log-precisions, which are 0."""
        net = Layers(particles, generator=torch.Generator().manual_seed(seed))
        self.run(net, self.images(torch.zeros(2, self.sites.size, self.inputs)))
        return [*net.drawn, torch.zeros(particles, self.outputs)]

    def images(self, values: Tensor) -> Tensor:
        """(n, points, quantities) -> (n, height, width, layers · quantities)."""
        return values[:, torch.as_tensor(self.sites.transpose(1, 2, 0).copy())].flatten(3)

    def points(self, images: Tensor) -> Tensor:
        """(n, height, width, layers, outputs) -> (n, points, outputs)."""
        order = np.argsort(self.sites.transpose(1, 2, 0).ravel())
        return images.flatten(1, 3)[:, torch.as_tensor(order)]

    def run(self, net: Layers, images: Tensor) -> Tensor:
        """-> (n, height, width, particles, layers, outputs)."""
        out = self.network(net, images.permute(0, 3, 1, 2), len(self.sites) * self.outputs)
        return out.permute(0, 2, 3, 1).unflatten(3, (net.particles, len(self.sites), self.outputs))


def blocks(particles: range, device: torch.device) -> list[slice]:
    """Particles that run as one grouped convolution: all on a GPU, and what fits a CPU's cache."""
    size = max(len(particles), 1) if device.type == "cuda" else 4
    return [slice(i, min(i + size, particles.stop)) for i in particles[::size]]
