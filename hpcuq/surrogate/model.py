"""A trained surrogate, and its stored form: arrays and JSON, never a pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.surrogate.calibration import band_factor
from hpcuq.surrogate.ensemble import NETWORKS, Ensemble, blocks
from hpcuq.surrogate.layers import Layers
from hpcuq.surrogate.team import Team

FORMAT = 1
_CPU = Team(torch.device("cpu"))
_PIXELS = 40_000  # in one forward pass on a CPU


@dataclass(frozen=True, eq=False)
class Prediction:
    """Each array is (n, points, outputs)."""

    mean: Array
    std: Array


@dataclass(frozen=True, eq=False)
class Surrogate:
    network: str
    sites: Array
    input_mean: Array  # (inputs,)
    input_std: Array
    output_mean: Array  # (points, outputs)
    output_std: Array  # (outputs,)
    particles: Array  # (particles, size)
    statistics: Array  # (particles, 2, channels), of the batch normalisations
    quantiles: Array  # (levels, outputs), of |error| / std on calibration fields
    calibrated_on: int = 0

    @cached_property
    def ensemble(self) -> Ensemble:
        inputs, outputs = len(self.input_mean), len(self.output_std)
        return Ensemble(NETWORKS[self.network], self.sites, inputs, outputs)

    @cached_property
    def sizes(self) -> list[int]:
        return [part.shape[1] for part in self.ensemble.initial(1, 0)]

    def images(self, inputs: Array, device: torch.device) -> Tensor:
        scaled = ((inputs - self.input_mean) / self.input_std).astype(np.float32)
        return self.ensemble.images(torch.from_numpy(scaled).to(device))

    def predict(self, inputs: Array, team: Team = _CPU) -> Prediction:
        """For inputs (n, points, inputs). The variance is mean(1/β) + that over the particles."""
        particles = torch.from_numpy(self.particles).to(team.device)
        statistics = torch.from_numpy(self.statistics).to(team.device)
        noise = torch.exp(-particles[:, -len(self.output_std) :]).mean(dim=0)
        groups = blocks(range(len(particles)), team.device)

        @torch.inference_mode()
        def batch(rows: slice) -> Tensor:
            images = self.images(inputs[rows], team.device)
            nets = (
                Layers(g.stop - g.start, particles[g].split(self.sizes, dim=1), statistics[g])
                for g in groups
            )
            each = torch.cat([self.ensemble.run(net, images).movedim(3, 0) for net in nets])
            mean = each.mean(dim=0)
            std = ((each - mean).square().mean(dim=0) + noise).sqrt()
            return torch.stack([self.ensemble.points(mean), self.ensemble.points(std)]).cpu()

        pixels = _PIXELS * (20 if team.device.type == "cuda" else 1)
        step = max(1, pixels // self.sites[0].size)
        parts = team.map(batch, [slice(i, i + step) for i in range(0, len(inputs), step)])
        mean, std = torch.cat(parts, dim=1).numpy() * self.output_std
        return Prediction(mean + self.output_mean, std)

    def band(self, prediction: Prediction, level: float) -> tuple[Array, Array]:
        """The pointwise band that holds the share `level` of true values, on average over fields."""
        half = band_factor(self.quantiles, self.calibrated_on, level) * prediction.std
        return prediction.mean - half, prediction.mean + half

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
        return arrays, {"format": FORMAT, **{n: v for n, v in values.items() if n not in arrays}}

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], notes: Mapping[str, Any]) -> "Surrogate":
        if notes["format"] > FORMAT:
            raise InputError(
                f"the surrogate has format {notes['format']}; upgrade hpcuq to read it"
            )
        values = {**notes, **arrays}
        return cls(**{f.name: values[f.name] for f in fields(cls)})
