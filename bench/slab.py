"""One sample of the aortic-wall study, on one core: hpcuq against FElupe."""

from functools import partial

import numpy as np

from bench.common import EXAMPLES, median_seconds, table
from bench.felupe_peer import Peer, aortic_wall, linear_solvers
from hpcuq.fields import generator
from hpcuq.study import load

ACCURACY = 1e-4  # of the peak stress, against a tightly converged solution


def main() -> None:
    file = load(EXAMPLES / "aortic-wall.toml")
    solver, field, law = file.solver(), file.fields()["xi"], file.study.materials.laws[None]
    samples = [{"xi": field.draw(generator(1, "xi", n))} for n in range(40)]
    peer = Peer(solver, partial(aortic_wall, law), law.bulk)
    backends = linear_solvers()
    peer.solve(solver.nominal, peer.rest, backends["SuperLU"], 1e-10)
    nominal = peer.solid.checkpoint()
    exact = [peer.solve(sample, nominal, backends["SuperLU"], 1e-10) for sample in samples]

    def error(solve: partial) -> float:
        return max(
            np.abs(solve(s) - e).max() / e.max() for s, e in zip(samples, exact, strict=True)
        )

    contenders = {"hpcuq": partial(lambda sample: solver.solve(sample).stress[-1])}
    for origin, start in (("rest", peer.rest), ("the nominal solution", nominal)):
        for name, backend in backends.items():
            # The loosest tolerance that is accurate enough.
            options = (
                partial(peer.solve, start=start, solver=backend, tolerance=10.0**-digits)
                for digits in range(3, 10)
            )
            contenders[f"FElupe from {origin}, {name}"] = next(
                o for o in options if error(o) < ACCURACY
            )

    # In turns, so that a busy moment of the machine hits all alike.
    seconds = np.median(
        [[median_seconds(s, samples) for s in contenders.values()] for _ in range(3)], 0
    )
    rows = [
        (name, f"{1e3 * s:.2f}", f"{error(solve):.0e}", f"{s / seconds[0]:.0f}×")
        for (name, solve), s in zip(contenders.items(), seconds, strict=True)
    ]
    table(("Solver", "ms a sample", "Stress error", "Ratio"), rows)


if __name__ == "__main__":
    main()
