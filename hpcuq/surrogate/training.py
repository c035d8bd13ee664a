"""Bayesian training by SVGD, after Zhu and Zabaras (2018)."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hpcuq.arrays import Array
from hpcuq.errors import InputError, RunError
from hpcuq.store.rows import Allocate, Rows, in_memory
from hpcuq.surrogate import devices
from hpcuq.surrogate.geometry import Geometry
from hpcuq.surrogate.layers import Layers
from hpcuq.surrogate.lessons import lessons_of, scaled_to, with_start
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.response import Derivatives
from hpcuq.surrogate.svgd import stein_direction
from hpcuq.surrogate.team import Team

_NOISE_SHAPE, _NOISE_RATE = 2.0, 2e-6  # the Gamma prior on the precision of standardised outputs
_NOISE_STEP = 0.03  # its logarithm has further to go than any weight
_STATISTICS_VALUES = 800_000
_WARM_UP = 50  # steps, at most
_PATIENCE = 200  # steps without a gain, or a third of all so far if that is more
_GAIN, _LEAST_GAIN = 0.05, 2e-4  # a gain is that share of the validation error, and that much of R²


@dataclass(frozen=True)
class Settings:
    """How to train. Each field is the key of that name in a study's [surrogate] table."""

    network: str = "residual"
    particles: int = 4
    epochs: int = 40  # at most
    batch: int = 32
    learning_rate: float | None = None  # by default the network's own
    likelihood: str = "gaussian"
    validation: int = 0  # the last so many samples tell when to stop, and are not fitted
    seed: int = 0


class Training:
    """Trains a surrogate one step at a time with `advance`, or to the end with `finish`.

    `inputs` is (n, points, inputs) and `outputs` (n, points, outputs), at the points of a
    `geometry`. The start uses `derivatives` if there are any, and `allocate` gives the arrays that
    hold the training set.

    Every process of the `team` holds all particles, and scores its own. The batches follow from the
    step and the seed in `settings`, so `state` is all that a restart needs, on any number of
    processes.
    """

    def __init__(
        self,
        inputs: Rows,
        outputs: Rows,
        geometry: Geometry,
        settings: Settings,
        team: Team,
        derivatives: Derivatives | None = None,
        allocate: Allocate = in_memory,
    ) -> None:
        if (
            inputs.ndim != 3
            or outputs.ndim != 3
            or not inputs.shape[:2] == outputs.shape[:2] == (len(inputs), geometry.points)
        ):
            raise InputError(
                f"inputs {inputs.shape} and outputs {outputs.shape} "
                f"must both be (samples, {geometry.points}, any)"
            )
        self.settings, self.team, self.samples = settings, team, len(inputs)
        model, held_out = scaled_to(inputs, outputs, geometry, settings.network), np.empty(0)
        if settings.network != "dense-ed":  # which learns everything, as in the thesis
            model, held_out = with_start(model, inputs, outputs, settings.validation, derivatives)
        lessons, self.left = lessons_of(
            model, (inputs, outputs), held_out, settings.validation, team.device, allocate
        )
        self.model, self.ensemble = model, model.ensemble(team.device)
        self.x, self.y = _near(team.device, lessons.seen, lessons.wanted)
        self.fitted, self.points = len(self.x) - lessons.validation, lessons.seen.shape[1]
        self._epoch, self._batches = -1, list[Tensor]()

        self.particles = torch.cat(
            self.ensemble.initial(settings.particles, settings.seed), dim=1
        ).to(team.device)
        self.moments = self.particles.new_zeros(2, *self.particles.shape)  # Adam's
        self.rates = torch.full_like(
            self.particles[0], settings.learning_rate or self.ensemble.network.learning_rate
        )
        self.rates[-outputs.shape[-1] :].clamp_(min=_NOISE_STEP)
        self.batches = max(1, self.fitted // settings.batch)
        self.planned = settings.epochs * self.batches
        # The step, the last step, where cooling off began, the best validation error, and its step.
        self.clock = torch.tensor([0, self.planned, self.planned, math.inf, 0], dtype=torch.float64)

    @property
    def step(self) -> int:
        """How many steps have been taken."""
        return int(self.clock[0])

    @property
    def steps(self) -> int:
        """Falls below the planned number when the validation error stops improving."""
        return int(self.clock[1])

    @property
    def blocks(self) -> list[slice]:
        """Of this process's particles."""
        fields = self.ensemble.fields_in_step(-(-self.fitted // self.batches), self.points)
        return self.ensemble.blocks(self.team.own(len(self.particles)), fields * self.points)

    def advance(self) -> None:
        """Within an epoch the host never waits for the device, if that holds the training set."""
        epoch, batch = divmod(self.step, self.batches)
        if epoch != self._epoch:
            order = np.random.default_rng([self.settings.seed, epoch]).permutation(self.fitted)
            place = self.x.device if isinstance(self.x, Tensor) else "cpu"
            batches = torch.from_numpy(order).to(place).tensor_split(self.batches)
            self._epoch, self._batches = epoch, list(batches)
        x, y = self._rows(self._batches[batch])
        call = self.ensemble.graphs.call
        scores = self._of_all(lambda particles: call(self._scores, particles, x, y), len(x))
        direction = call(stein_direction, self.particles, scores)

        rates = self.rates * self._schedule()
        self.clock[0] += 1
        first = self.moments[0].lerp_(direction, 0.1) / (1 - 0.9**self.step)
        second = self.moments[1].lerp_(direction.square(), 0.001) / (1 - 0.999**self.step)
        self.particles += rates * first / (second.sqrt() + 1e-8)
        if self.fitted < len(self.x) and batch == self.batches - 1 and self.step < self.clock[2]:
            self._validate()

    def finish(self) -> Surrogate:
        """Takes the remaining steps, and gives the surrogate, which is not yet calibrated."""
        while self.step < self.steps:
            self.advance()
        return self.surrogate()

    def state(self) -> dict[str, Array]:
        """The arrays of a checkpoint."""
        return {
            name: getattr(self, name).cpu().numpy() for name in ("clock", "particles", "moments")
        }

    def resume(self, state: Mapping[str, Array]) -> bool:
        """False if the state is that of another network, as one of an earlier release may be."""
        if state["particles"].shape != self.particles.shape:
            return False
        for name, array in state.items():
            getattr(self, name).copy_(torch.from_numpy(array))
        return True

    def follow_first_process(self) -> None:
        """Every process of the team takes the first one's state."""
        clock = self.clock.to(self.team.device)
        self.team.broadcast(clock, self.particles, self.moments)
        self.clock = clock.cpu()

    @torch.no_grad()
    def surrogate(self) -> Surrogate:
        """The particles as they are now. One process may call it alone."""
        particles = self.particles.cpu().numpy().copy()
        if not np.isfinite(particles).all():
            raise RunError("the training diverged; lower the learning_rate")
        model = replace(self.model, particles=particles)
        if self.ensemble.network.mixes_fields:
            fields = min(len(self.x), max(2, _STATISTICS_VALUES // self.points))
            x = self._rows(slice(0, fields))[0]
            values = fields * self.points * len(particles)
            return replace(
                model, statistics=self.ensemble.patiently(lambda: self._statistics(x), values)
            )
        values = self.settings.batch * self.points * len(particles)
        rest = np.stack([self.left * self.ensemble.patiently(self._trust, values), self.left])
        return replace(model, statistics=np.zeros((len(particles), 2, 0), np.float32), rest=rest)

    def _statistics(self, x: Tensor) -> Array:
        """Of the batch normalisations, measured afresh."""
        found = []
        for block in self.ensemble.blocks(range(len(self.particles)), len(x) * self.points):
            self.ensemble.network(
                net := self.ensemble.layers(self.particles[block], measure=True), x
            )
            found.append(torch.cat(net.measured, dim=2))
        return torch.cat(found).cpu().numpy()

    def _trust(self) -> Array:
        """(outputs,): the share of the networks' mean, from 0 to 1, that suits the validation best.

        So on those samples the surrogate is never worse than its start.
        """
        sums = self.particles.new_full((2, len(self.left)), 1e-20)
        for x, y in self._validation():
            blocks = self.ensemble.blocks(range(len(self.particles)), len(x) * self.points)
            mean = torch.cat([self._outputs(self.particles[b], x) for b in blocks]).mean(dim=0)
            sums += torch.stack([mean * y, mean * mean]).sum(dim=(1, 2))
        return (sums[0] / sums[1]).clamp(0, 1).cpu().numpy()

    def _rows(self, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        if isinstance(self.x, Tensor) and isinstance(self.y, Tensor):
            return self.x[rows], self.y[rows]
        index = rows if isinstance(rows, slice) else rows.numpy()
        x, y = (torch.as_tensor(a[index]).to(self.team.device) for a in (self.x, self.y))
        return x, y

    def _validation(self) -> Iterator[tuple[Tensor, Tensor]]:
        count = len(self.x) - self.fitted
        if self.ensemble.network.mixes_fields:  # no part may be much smaller than a batch
            parts = max(1, count // self.settings.batch)
        else:
            parts = -(-count // self.ensemble.fields_in_step(self.settings.batch, self.points))
        for k in range(parts):
            first, last = (self.fitted + count * i // parts for i in (k, k + 1))
            yield self._rows(slice(first, last))

    def _outputs(self, particles: Tensor, x: Tensor) -> Tensor:
        return self.ensemble.network(self.ensemble.layers(particles), x)

    def _of_all(self, function: Callable[[Tensor], Tensor], fields: int, width: int = 0) -> Tensor:
        """A row for each particle, from `function` of the blocks of each process."""
        own = self.ensemble.patiently(
            lambda: self.team.map(lambda block: function(self.particles[block]), self.blocks),
            fields * self.points * len(self.particles),
        )
        empty = self.particles[:0, : width or None]
        return self.team.gather(torch.cat([empty, *own]), len(self.particles))

    def _schedule(self) -> float:
        """Cosine annealing after a warm-up; a straight line to zero once the cooling-off begins."""
        cooling = int(self.clock[2])
        warm_up = min(_WARM_UP, self.ensemble.network.warm_up * self.planned)
        rate = (1 + math.cos(math.pi * min(self.step, cooling) / self.planned)) / 2
        if self.step >= cooling:
            rate *= (self.steps - self.step) / (self.steps - cooling)
        return rate * min(1, (self.step + 1) / (warm_up + 1))

    def _validate(self) -> None:
        """The error is 1 − R² of one particle with the start, as a mean over particles and outputs."""
        shares = torch.from_numpy(self.left**2).to(self.team.device)

        @torch.no_grad()
        def errors(particles: Tensor) -> Tensor:
            total = particles.new_zeros(len(particles), len(shares))
            for x, y in self._validation():
                total += (self._outputs(particles, x) - y).square_().mean(dim=2).sum(dim=1)
            return total * shares / (len(self.x) - self.fitted)

        error = float(self._of_all(errors, self.settings.batch, len(shares)).mean())
        best, since = float(self.clock[3]), self.step - int(self.clock[4])
        if error < min((1 - _GAIN) * best, best - _LEAST_GAIN):
            self.clock[3], self.clock[4] = error, self.step
        elif since >= max(_PATIENCE, self.step // 3):
            # Stopping at a high learning rate would throw away the accuracy that annealing brings.
            self.clock[1] = min(self.planned, self.step + self.step // 3 + 1)
            self.clock[2] = self.step

    def _scores(self, particles: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The gradient of the log posterior, with the batch standing for all the data.

        A value's log-likelihood is ln β / 2 − loss(√β error), where loss is r²/2 or Huber's.
        """
        *weights, log_precision = particles.split(self.ensemble.sizes, dim=1)
        weights = [w.detach().requires_grad_() for w in weights]
        # One long row for each field: torch is slow to broadcast over short last axes.
        root = (log_precision / 2).exp().repeat(1, x.shape[1])[:, None]
        share, size = self.fitted / len(x), self.ensemble.fields_in_step(len(x), x.shape[1])
        sums: Tensor | None = None
        for seen, wanted in zip(x.split(size), y.split(size), strict=True):
            out = self.ensemble.network(Layers(len(particles), weights), seen)
            scaled = (out.detach() - wanted).flatten(2) * root
            slope = scaled.clamp(-1, 1) if self.settings.likelihood == "huber" else scaled
            by_output = (slope * (-share * root)).view(out.shape)
            with torch.autograd.set_multithreading_enabled(False):  # its thread has no CUDA context
                slopes = torch.autograd.grad(out, weights, by_output)
            misfit = (slope * scaled).sum(dim=1).view(len(particles), x.shape[1], -1).sum(dim=1)
            own = torch.cat([*slopes, misfit], dim=1)
            sums = own if sums is None else sums + own
        assert sums is not None
        by_weight, misfit = sums.tensor_split([-log_precision.shape[1]], dim=1)
        by_noise = (self.fitted * x.shape[1] - share * misfit) / 2

        w = particles[:, : -log_precision.shape[1]]
        weight_prior = -30 * w / (1 + 10 * w * w)  # Student's t, −1.5 ln(1 + 10 w²)
        noise_prior = _NOISE_SHAPE - _NOISE_RATE * log_precision.exp()
        return torch.cat([by_weight + weight_prior, by_noise + noise_prior], dim=1)


def _near(device: torch.device, x: Rows, y: Rows) -> tuple[Tensor | Rows, Tensor | Rows]:
    """On the device, unless they are on disk or would take more than a quarter of it."""
    held = isinstance(x, np.ndarray) and isinstance(y, np.ndarray)
    if held and 4 * (math.prod(x.shape) + math.prod(y.shape)) < devices.free_bytes(device) / 4:
        return torch.from_numpy(x).to(device), torch.from_numpy(y).to(device)
    return x, y
