"""Bayesian training by SVGD, after Zhu and Zabaras (2018)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from hpcuq.arrays import Array
from hpcuq.errors import RunError
from hpcuq.surrogate.calibration import error_quantiles
from hpcuq.surrogate.ensemble import blocks
from hpcuq.surrogate.layers import Layers
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.svgd import stein_direction
from hpcuq.surrogate.team import Team

_NOISE_SHAPE, _NOISE_RATE = 2.0, 2e-6  # the Gamma prior on the precision of standardised outputs
_STATISTICS_PIXELS = 400_000


@dataclass(frozen=True)
class Settings:
    network: str = "dense-ed"
    particles: int = 8
    epochs: int = 60
    batch: int = 32
    learning_rate: float = 0.03
    likelihood: str = "gaussian"
    seed: int = 0


class Training:
    """Advances one step at a time. Every process holds all particles, and scores its own.

    `inputs` is (n, points, inputs) and `outputs` (n, points, outputs). The batches follow from the
    seed and the step, so `state` is all that a restart needs, on any number of processes.
    """

    def __init__(
        self, inputs: Array, outputs: Array, sites: Array, settings: Settings, team: Team
    ) -> None:
        self.settings, self.team = settings, team
        self.model = _scaled_model(settings.network, inputs, outputs, sites)
        self.ensemble = self.model.ensemble
        self.x = self.model.images(inputs, team.device)
        targets = torch.from_numpy((outputs - self.model.output_mean) / self.model.output_std)
        self.y = self.ensemble.images(targets.float().to(team.device)).unflatten(
            3, (1, len(sites), -1)
        )

        initial = self.ensemble.initial(settings.particles, settings.seed)
        self.particles = torch.cat(initial, dim=1).to(team.device)
        self.moments = self.particles.new_zeros(2, *self.particles.shape)  # Adam's
        self.batches = max(1, len(inputs) // settings.batch)
        self.step, self.steps = 0, settings.epochs * self.batches
        own = team.own(settings.particles)
        self.blocks = blocks(own, team.device)

    def advance(self) -> None:
        epoch, batch = divmod(self.step, self.batches)
        order = _shuffled(self.settings.seed, epoch, len(self.x))
        rows = order.tensor_split(self.batches)[batch].to(self.team.device)
        x, y = self.x[rows], self.y[rows]
        own = self.team.map(lambda block: self._scores(self.particles[block], x, y), self.blocks)
        scores = self.team.gather(torch.cat([self.particles[:0], *own]), len(self.particles))
        direction = stein_direction(self.particles, scores)

        rate = self.settings.learning_rate * (1 + math.cos(math.pi * self.step / self.steps)) / 2
        self.step += 1
        first = self.moments[0].lerp_(direction, 0.1) / (1 - 0.9**self.step)
        second = self.moments[1].lerp_(direction.square(), 0.001) / (1 - 0.999**self.step)
        self.particles += rate * first / (second.sqrt() + 1e-8)

    def state(self) -> dict[str, Array]:
        tensors = {"particles": self.particles, "moments": self.moments}
        return {"step": np.array(self.step), **{k: t.cpu().numpy() for k, t in tensors.items()}}

    def resume(self, state: Mapping[str, Array]) -> None:
        self.step = int(state["step"])
        self.particles.copy_(torch.from_numpy(state["particles"]))
        self.moments.copy_(torch.from_numpy(state["moments"]))

    def follow_first_process(self) -> None:
        step = torch.tensor(self.step, device=self.team.device)
        self.team.broadcast(step, self.particles, self.moments)
        self.step = int(step)

    @torch.no_grad()
    def surrogate(self) -> Surrogate:
        """The particles as they are now, with normalisation statistics measured afresh."""
        if not self.particles.isfinite().all():
            raise RunError("the training diverged; lower the learning_rate")
        x = self.x[: max(2, _STATISTICS_PIXELS // self.model.sites[0].size)]
        statistics = []
        for block in blocks(range(len(self.particles)), self.team.device):
            weights = self.particles[block].split(self.model.sizes, dim=1)
            net = Layers(len(weights[0]), weights, measure=True)
            self.ensemble.run(net, x)
            statistics.append(torch.cat(net.measured, dim=2))
        return replace(
            self.model,
            particles=self.particles.cpu().numpy().copy(),
            statistics=torch.cat(statistics).cpu().numpy(),
        )

    def _scores(self, particles: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The gradient of the log posterior, with the batch standing for all the data.

        A value's log-likelihood is ln β / 2 − loss(√β error), where loss is r²/2 or Huber's.
        """
        *weights, log_precision = particles.split(self.model.sizes, dim=1)
        weights = [w.detach().requires_grad_() for w in weights]
        out = self.ensemble.run(Layers(len(particles), weights), x)
        # One long row for each field: torch is slow to broadcast over short last axes.
        root = (log_precision / 2).exp()[:, None].expand(out.shape[1:]).flatten()
        scaled = (
            out.detach().flatten(1) - torch.cat([y] * len(particles), dim=3).flatten(1)
        ) * root
        slope = scaled.clamp(-1, 1) if self.settings.likelihood == "huber" else scaled
        share = len(self.x) / len(x)
        by_weight = torch.autograd.grad(out, weights, (slope * (-share * root)).view(out.shape))
        misfit = (slope * scaled).sum(dim=0).view(out.shape[1:]).sum(dim=(0, 1, 3))
        by_noise = (len(self.x) * self.model.sites.size - share * misfit) / 2

        w = particles[:, : -log_precision.shape[1]]
        weight_prior = -30 * w / (1 + 10 * w * w)  # Student's t, −1.5 ln(1 + 10 w²)
        noise_prior = _NOISE_SHAPE - _NOISE_RATE * log_precision.exp()
        return torch.cat([*by_weight, by_noise], dim=1) + torch.cat([weight_prior, noise_prior], 1)


@lru_cache(maxsize=1)
def _shuffled(seed: int, epoch: int, count: int) -> Tensor:
    return torch.from_numpy(np.random.default_rng([seed, epoch]).permutation(count))


def _scaled_model(network: str, inputs: Array, outputs: Array, sites: Array) -> Surrogate:
    """A surrogate with the data's scales and no particles yet."""

    def spread(values: Array) -> Array:
        std = values.std(axis=(0, 1), dtype=float)
        return np.where(std > 0, std, 1).astype(np.float32)

    centre = outputs.mean(axis=0, dtype=float).astype(np.float32)
    scales = inputs.mean(axis=(0, 1), dtype=float), spread(inputs), centre, spread(outputs - centre)
    empty = np.empty((0, outputs.shape[-1]), dtype=np.float32)
    return Surrogate(network, sites, *scales, particles=empty, statistics=empty, quantiles=empty)


def calibrate(model: Surrogate, inputs: Array, outputs: Array, team: Team) -> Surrogate:
    """Set the bands from fields that the training never saw."""
    if not len(inputs):
        return model
    prediction = model.predict(inputs, team)
    quantiles = error_quantiles(outputs, prediction.mean, prediction.std)
    return replace(model, quantiles=quantiles, calibrated_on=len(inputs))
