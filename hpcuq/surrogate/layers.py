"""Layers that run several particles' networks at once, as grouped convolutions.

A network is a plain function of a `Layers` and an image. Its weights are rows of one matrix,
taken in the order in which it asks for them, which is all that SVGD needs to know.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


class Layers:
    """Images are (batch, particles · channels, height, width), with channels last in memory.

    `weights` is (particles, size). Without it, each weight that is asked for is drawn afresh and
    kept in `drawn`. `statistics`, (particles, 2, channels), fixes the batch normalisations; without
    it they use the batch, and `measure` keeps what they saw in `measured`.
    """

    def __init__(
        self,
        particles: int,
        weights: Sequence[Tensor] | None = None,
        statistics: Tensor | None = None,
        measure: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        self.particles, self.statistics, self.measure = particles, statistics, measure
        self.weights = None if weights is None else iter(weights)
        self.generator = generator
        self.drawn: list[Tensor] = []
        self.measured: list[Tensor] = []
        self._normalised = 0

    def take(self, *shape: int, spread: float = 0.0, centre: float = 0.0) -> Tensor:
        """The next weights, (particles · shape[0], *shape[1:]); they start within centre ± spread."""
        if self.weights is None:
            uniform = torch.rand(self.particles, math.prod(shape), generator=self.generator)
            self.drawn.append(centre + spread * (2 * uniform - 1))
        flat = self.drawn[-1] if self.weights is None else next(self.weights)
        return flat.reshape(-1, *shape[1:])

    def channels(self, x: Tensor) -> int:
        return x.shape[1] // self.particles

    def stem(self, x: Tensor, out: int, kernel: int, stride: int) -> Tensor:
        """A convolution of the input, which all particles share."""
        weight = self.take(out, x.shape[1], kernel, kernel, spread=_spread(x.shape[1], kernel))
        return F.conv2d(x, weight, None, stride, kernel // 2)

    def conv(self, x: Tensor, out: int, kernel: int, stride: int = 1) -> Tensor:
        inputs = self.channels(x)
        weight = self.take(out, inputs, kernel, kernel, spread=_spread(inputs, kernel))
        return F.conv2d(x, weight, None, stride, kernel // 2, groups=self.particles)

    def up(self, x: Tensor, out: int, kernel: int, size: torch.Size) -> Tensor:
        """A transposed convolution of stride 2, padded or cut to `size`."""
        inputs = self.channels(x)
        weight = self.take(inputs, out, kernel, kernel, spread=_spread(inputs, kernel))
        short = [max(0, n - (2 * m + kernel - 4)) for n, m in zip(size, x.shape[2:], strict=True)]
        x = F.conv_transpose2d(x, weight, None, 2, 1, short, self.particles)
        return x[:, :, : size[0], : size[1]]

    def norm_relu(self, x: Tensor) -> Tensor:
        count = self.channels(x)
        scale, shift = self.take(count, centre=1.0), self.take(count)
        if self.statistics is not None:
            own = self.statistics[:, :, self._normalised : self._normalised + count]
            self._normalised += count
            return F.batch_norm(x, own[:, 0].flatten(), own[:, 1].flatten(), scale, shift).relu_()
        if self.measure:
            variance, mean = torch.var_mean(x, dim=(0, 2, 3))
            self.measured.append(torch.stack([mean.view(-1, count), variance.view(-1, count)], 1))
        return F.batch_norm(x, None, None, scale, shift, training=True).relu_()

    def join(self, *parts: Tensor) -> Tensor:
        """Concatenate each particle's channels."""
        apart = [p.permute(0, 2, 3, 1).unflatten(3, (self.particles, -1)) for p in parts]
        return torch.cat(apart, dim=4).flatten(3).permute(0, 3, 1, 2)


def _spread(inputs: int, kernel: int) -> float:
    return 1 / math.sqrt(inputs * kernel * kernel)
