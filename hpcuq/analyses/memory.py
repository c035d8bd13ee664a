"""What each stage needs of memory, so that work which cannot fit is refused before the solves.

The bytes for each value are rounded up from measured peaks.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hpcuq.analyses.additive import FITTED, SITES
from hpcuq.analyses.variations import DONORS
from hpcuq.fem.solver import output_shapes
from hpcuq.memory import Memory
from hpcuq.mesh import Mesh
from hpcuq.model import Model
from hpcuq.model.turns import batch_size, shared_bytes, solve_bytes
from hpcuq.store.rows import most_held
from hpcuq.study import Study, StudyFile

CHUNK_BYTES = 16 << 20
SENSITIVITY_ROWS = 64  # in one chunk
_THREAD_ADDRESSES = 110e6  # reserved for its stack, its heap and its BLAS buffer
_TORCH, _TORCH_ADDRESSES = 220e6, 300e6
_FIGURES = 100e6
_INFERRING = 350  # for each point of each field that a network predicts
_SMALL_MESH = 4000  # points


@dataclass(frozen=True)
class Need:
    """Bytes in one process. `processes` of a node need them at once, by default all of them."""

    size: float
    what: str
    remedy: str
    processes: int | None = None
    reserved: float = 0.0  # addresses that are mapped but not used


def require(needs: Iterable[Need], memory: Memory) -> None:
    for need in needs:
        memory.require(need.size, need.what, need.remedy, need.processes, need.reserved)


def has_gpu() -> bool:
    """Without importing torch, which takes seconds."""
    return Path("/dev/nvidiactl").exists()


def sample_bytes(file: StudyFile, solving: bool) -> int:
    """As it is stored."""
    study, mesh = file.study, file.mesh
    values = sum(math.prod(file.field_shape(name)) for name in study.fields)
    if solving and mesh:
        shapes = output_shapes(mesh, len(study.boundary), len(study.loading.steps))
        values += sum(math.prod(shapes.get(name, shapes["energy"])) for name in study.kept)
    return 4 * values + 1


def _one_solve(study: Study, mesh: Mesh) -> float:
    if study.solver:  # the other program's own needs are unknown
        return 300.0 * len(mesh.quadrature_points)
    return solve_bytes(mesh, study.stages)


def solver(study: Study, mesh: Mesh, threads: int) -> float:
    """What the threads share, and a batch of solves in each.

    More threads factorise at once only if there is room; see `Turns`.
    """
    if study.solver:
        return threads * _one_solve(study, mesh)
    steps = study.stages
    return shared_bytes(mesh, steps) + threads * batch_size(mesh, steps) * _one_solve(study, mesh)


def sampling(file: StudyFile, solving: bool, normals: int, threads: int) -> Need:
    """Drawing fields of so many `normals`, solving, and storing the samples."""
    study, stored = file.study, sample_bytes(file, solving)
    mesh = file.mesh if solving and study.solves else None
    threads = min(threads, study.samples)
    unsaved = max(stored, min(CHUNK_BYTES, stored * study.samples / threads))
    size = threads * (16.0 * normals + 2 * unsaved) + (solver(study, mesh, threads) if mesh else 0)
    what = f"{'solving' if mesh else 'drawing the fields'} on {threads} thread{'s' * (threads > 1)}"
    remedy = "use fewer --threads" if threads > 1 else "use fewer points"
    return Need(size, what, remedy, reserved=threads * _THREAD_ADDRESSES)


def _network_points(mesh: Mesh) -> int:
    """A network gives every element as many points as the largest has."""
    return mesh.element_count * max(len(block.element.weights) for block in mesh.blocks)


def network_of(study: Study, mesh: Mesh) -> str:
    """On a large mesh, a network that mixes points would cost a good part of a solve."""
    assert study.surrogate
    if study.surrogate.network != "auto":
        return study.surrogate.network
    large = len(mesh.quadrature_points) > _SMALL_MESH
    return "pointwise" if large and not study.solver else "residual"


def training_set(study: Study, mesh: Mesh) -> float:
    """With the calibration's samples. It is read from disk if it does not fit."""
    table = study.surrogate
    assert table and table.outputs and table.train and table.calibrate is not None
    values = len(study.inputs) + len(table.outputs)
    lessons = (values + 3 * len(table.outputs)) * (network_of(study, mesh) != "pointwise")
    return 4.0 * _network_points(mesh) * table.train * lessons + (
        4.0 * _network_points(mesh) * max(table.train, table.calibrate) * values
    )


def _regressing(study: Study, points: int) -> float:
    """A ridge regression on the first samples."""
    table = study.surrogate
    assert table and table.outputs and table.train
    inputs, outputs = len(study.inputs), len(table.outputs)
    held = min(table.train, most_held(points * (inputs + outputs)))
    regressed = min(held, 2000) if points * inputs > 2000 else held
    return points * (4.0 * held * (inputs + outputs) + regressed * (28.0 * inputs + 12 * outputs))


def training(study: Study, mesh: Mesh, threads: int, ranks: int, gpu: bool) -> Need:
    """Without the `training_set`. `ranks` share the node. A GPU holds the activations itself."""
    table, network = study.surrogate, network_of(study, mesh)
    assert table and table.outputs and table.train and table.calibrate is not None
    points, cells, dense = _network_points(mesh), mesh.element_count, network == "dense-ed"
    starting = 0 if dense else _regressing(study, points)
    if not (dense or study.solver):  # the solver, 512 drawn fields, and the responses to them
        varying = len(set(study.inputs) - set(study.random_numbers))
        responses = min(200e6, 1536.0 * points * varying * (1 + len(table.outputs)))
        starting += solver(study, mesh, 1) + points * (6e3 * len(study.inputs) + 1e4) + responses
    if network == "pointwise":
        points, cells = 128, 0

    trainers = min(ranks, table.particles)
    at_once = min(threads, -(-table.particles // (trainers * (1 if network == "residual" else 4))))
    fitted = table.train - (table.validation or 0)
    batch = fitted / max(1, fitted // table.batch)
    activations = at_once * batch * (700.0 * points if dense else 1100.0 * points + 3500.0 * cells)
    statistics = _INFERRING * min(table.train * points, max(800_000, 2 * points))
    weights = 40.0 * table.particles * (60_000 + 32 * cells if network == "residual" else 4000)
    working = 0 if gpu else weights + max(activations, statistics)

    key = "particles" if 2 * weights > working else "batch"
    remedy = f"lower surrogate.{key}" + ", or use fewer --threads" * (
        key == "batch" and at_once > 1
    )
    return Need(
        _TORCH + starting + working,
        f"training a surrogate on {table.train:,} samples",
        remedy if working > starting else "use fewer cells or surrogate.outputs",
        trainers,
        _TORCH_ADDRESSES + at_once * _THREAD_ADDRESSES,
    )


def reporting(model: Model) -> list[Need]:
    """Of the solves alone, on one rank."""
    study, criterion, points = model.study, model.criterion, len(model.mesh.quadrature_points)
    per_point = 500.0 + 16 * len(study.failure.thresholds) + 100 * len(study.loading.steps)
    size = _FIGURES + per_point * points + 64.0 * study.samples
    needs = [
        Need(size, f"the report on {study.samples:,} samples", "use fewer samples or cells", 1)
    ]
    if criterion.radius:
        what = f"averaging over the radius {criterion.radius:.3g}"
        needs.append(Need(size + criterion.averaging_bytes, what, "lower failure.radius", 1))
    return needs


def estimating(model: Model, threads: int) -> list[Need]:
    """What a trained surrogate adds to the report: its scores and predictions."""
    study, mesh, table = model.study, model.mesh, model.study.surrogate
    assert table and table.outputs and table.train and table.calibrate is not None
    points, inputs, outputs = _network_points(mesh), len(study.inputs), len(table.outputs)
    shared = _TORCH + (model.criterion.averaging_bytes if model.criterion.radius else 0)
    starting = 32 * points * (40.0 * inputs + 40 * outputs)  # a block of fields
    predicting = shared + threads * (_INFERRING * max(32_000, points) + starting)
    reserved = _TORCH_ADDRESSES + threads * _THREAD_ADDRESSES

    tested = min(study.samples - table.train - table.calibrate, max(200, 4_000_000 // points))
    scoring = _regressing(study, points) + tested * points * (4.0 * inputs + 44 * outputs)
    what = f"scoring a surrogate of {table.train:,} samples"
    needs = [Need(predicting + _FIGURES + scoring, what, "lower surrogate.train", 1, reserved)]
    if table.predict and study.predicts_failure:
        needs.append(Need(predicting, "predicting", "use fewer --threads", None, reserved))
    return needs


def steering(model: Model, normals: int, budget: int, threads: int) -> Need:
    """A rare event: its chains of normals or its mixtures, and the strength's draws in each thread."""
    study, points = model.study, len(model.mesh.quadrature_points)
    shared = normals * 8.0 * (min(budget, 1000) + 2000) + 500.0 * points
    each = 8.0 * 1000 * normals + 1000.0 * points * len(study.loading.steps)
    return Need(
        solver(study, model.mesh, threads) + shared + threads * each,
        f"failure.rare with {normals:,} normals",
        "use a sampler with fewer" + ", or fewer --threads" * (threads > 1),
        reserved=threads * _THREAD_ADDRESSES,
    )


def sensitivity(model: Model, normals: int, threads: int) -> list[Need]:
    """Its solves, beside the larger of its fit and its maps."""
    study, mesh = model.study, model.mesh
    if study.sensitivity is None:
        return []
    varying, count = len(study.fields) - len(study.random_numbers), len(study.fields)
    fitting = 8.0 * min(FITTED, study.samples) * SITES * (5 + 13 * min(varying, len(study.inputs)))
    maps = 18.0 * varying * mesh.element_count * study.sensitivity_budget / 3
    # A thread holds a sample under each swap and nudge, their solutions, and many draws' terms.
    each = 16.0 * normals + 8 * count * sample_bytes(model.file, True) + 2500.0 * count * SITES
    each += 24.0 * varying * mesh.element_count * SENSITIVITY_ROWS
    donors = 2 * 4.0 * DONORS * count * SITES
    size = solver(study, mesh, threads) + threads * each + max(fitting, maps + donors)
    remedy = "lower sensitivity.budget" + ", or use fewer --threads" * (threads > 1)
    return [Need(size, "the sensitivity", remedy, reserved=threads * _THREAD_ADDRESSES)]


def after_solving(model: Model, threads: int, ranks: int) -> list[Need]:
    """Of all the stages that follow the solves, if they run on this node."""
    if not model.study.solves:
        return []
    needs = reporting(model) + sensitivity(model, model.size, threads)
    if model.study.surrogate:
        needs.append(training(model.study, model.mesh, threads, ranks, has_gpu()))
        needs += estimating(model, threads)
    if rare := model.study.failure.rare:
        needs.append(steering(model, model.size, rare.budget, threads))
    return needs
