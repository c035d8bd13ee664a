"""A trained surrogate, and its stored form: arrays and JSON, never a pickle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from hpcuq.arrays import Array
from hpcuq.errors import InputError
from hpcuq.store.rows import Rows, parts
from hpcuq.surrogate.calibration import Calibration, Prediction, traits
from hpcuq.surrogate.ensemble import Ensemble
from hpcuq.surrogate.geometry import Geometry
from hpcuq.surrogate.response import ROWS
from hpcuq.surrogate.start import Start, restore_start
from hpcuq.surrogate.team import Team

FORMAT = 2  # 1 has no start
_CPU = Team(torch.device("cpu"))
_CALIBRATING_VALUES = 8_000_000  # that are kept for the quantiles
_ARRAYS = (
    "input_mean",
    "input_std",
    "output_mean",
    "output_std",
    "usual",
    "particles",
    "statistics",
)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """From inputs (n, points, inputs) to outputs (n, points, outputs), as

    output_mean + output_std · (start + rest · the particles' mean).
    """

    network: str
    geometry: Geometry
    input_mean: Array  # (inputs,)
    input_std: Array
    output_mean: Array  # (points, outputs)
    output_std: Array  # (outputs,)
    usual: Array  # see calibration.usual_range
    particles: Array  # (particles, size)
    statistics: Array  # (particles, 2, channels), of any batch normalisations
    calibration: Calibration
    start: Start | None = None
    rest: Array | None = (
        None  # (2, outputs): the scales of the networks' outputs, and of their noise
    )
    _ensembles: dict[torch.device, Ensemble] = field(default_factory=dict, repr=False)

    def ensemble(self, device: torch.device) -> Ensemble:
        """Its networks on this device, which are built once."""
        if device not in self._ensembles:
            inputs = len(self.input_mean) + (self.start.features if self.start else 0)
            self._ensembles[device] = Ensemble(
                self.network, self.geometry, inputs, len(self.output_std), device
            )
        return self._ensembles[device]

    def standardised(self, inputs: Array) -> Array:
        """(n, points, inputs) to (n, inputs, points), in which each field's values are contiguous."""
        x = np.subtract(inputs.mT, self.input_mean[:, None], dtype=np.float32, order="C")
        x /= self.input_std[:, None]
        return x

    def begin(self, inputs: Array) -> tuple[Array, Array]:
        """What the networks see, and the start's estimate of the standardised outputs.

        Both are (n, points, any).
        """
        x = self.standardised(inputs)
        if self.start is None:
            return x.mT, np.zeros((len(x), *self.output_mean.shape), np.float32)
        seen = np.empty((len(x), x.shape[1] + self.start.features, x.shape[2]), np.float32)
        seen[:, : x.shape[1]] = x
        return seen.mT, self.start(x, seen[:, x.shape[1] :]).mT

    def predict(self, inputs: Array, team: Team = _CPU) -> Prediction:
        """For inputs (n, points, inputs). The variance is mean(1/β) + that over the particles."""
        ensemble, outputs = self.ensemble(team.device), len(self.output_std)
        particles, statistics = (
            torch.from_numpy(a).to(team.device) for a in (self.particles, self.statistics)
        )
        scale, noise = np.ones((2, outputs), np.float32) if self.rest is None else self.rest
        noise = noise**2 * np.exp(-self.particles[:, -outputs:]).mean(axis=0)
        mean, std = np.empty((2, len(inputs), *self.output_mean.shape), np.float32)
        size = ROWS * max(1, ensemble.fields_to_predict() // ROWS)

        @torch.no_grad()
        def moments(seen: Array) -> Array:
            found = []
            for x in ensemble.tensor(seen).split(ensemble.fields_to_predict()):
                blocks = ensemble.blocks(range(len(particles)), len(x) * x.shape[1])
                nets = (ensemble.layers(particles[b], statistics[b]) for b in blocks)
                each = torch.cat([ensemble.network(net, x) for net in nets])
                centre = each.mean(dim=0)
                found.append(torch.stack([centre, (each - centre).square_().mean(dim=0)]))
            return ensemble.array(torch.cat(found, dim=1))

        def batch(first: int) -> None:
            rows = slice(first, first + size)
            seen, estimate = self.begin(inputs[rows])
            values = len(seen) * seen.shape[1] * len(particles)
            centre, variance = ensemble.patiently(lambda: moments(seen), values)
            mean[rows] = self.output_mean + self.output_std * (estimate + scale * centre)
            std[rows] = self.output_std * np.sqrt(scale**2 * variance + noise)

        team.map(batch, range(0, len(inputs), size))
        return Prediction(mean, std)

    def calibrated(self, inputs: Rows, outputs: Rows, team: Team = _CPU) -> "Surrogate":
        """With bands set from fields that the training never saw."""
        if not len(inputs):
            return self
        batches = ((outputs[rows], self.predict(inputs[rows], team)) for rows in parts(outputs))
        share = _CALIBRATING_VALUES / (len(outputs) * self.output_mean.size)
        return replace(self, calibration=Calibration.of_batches(batches, share))

    def is_unusual(self, inputs: Array) -> Array:
        """(n,): whether a sample's level, range or roughness is unlike all of the training set."""
        seen = traits(inputs)
        return ((seen < self.usual[0]) | (seen > self.usual[1])).any(axis=(1, 2))

    def stored(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """The arrays and the notes from which `restore` makes it again."""
        arrays = {name: getattr(self, name) for name in _ARRAYS} | self.geometry.stored()
        arrays |= {"pointwise": self.calibration.pointwise, "of_peaks": self.calibration.of_peaks}
        if self.start and self.rest is not None:
            arrays |= {f"start/{name}": array for name, array in self.start.stored().items()}
            arrays["rest"] = self.rest
        return arrays, {"format": FORMAT if self.start else 1, "network": self.network}

    @classmethod
    def restore(cls, arrays: Mapping[str, Array], notes: Mapping[str, Any]) -> "Surrogate":
        """From what `stored` gave. Raises InputError if a later release wrote that."""
        if notes["format"] > FORMAT:
            raise InputError(
                f"the surrogate has format {notes['format']}; upgrade hpcuq to read it"
            )
        calibration = Calibration(arrays["pointwise"], arrays["of_peaks"])
        given: dict[str, Any] = {name: arrays[name] for name in _ARRAYS}
        if start := {k.removeprefix("start/"): a for k, a in arrays.items() if "start/" in k}:
            given |= {"start": restore_start(start), "rest": arrays["rest"]}
        return cls(notes["network"], Geometry.restore(arrays), calibration=calibration, **given)
