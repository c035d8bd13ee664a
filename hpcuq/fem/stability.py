"""Makes sure that an equilibrium is stable, and follows the stable branch where it is not."""

from collections.abc import Sequence

from hpcuq.fem.assembly import Assembly
from hpcuq.fem.descent import Stable, descend
from hpcuq.fem.diagnosis import crushed, diagnose
from hpcuq.fem.marks import PRESTRAIN
from hpcuq.fem.newton import Attempt, Equilibrium, Newton, Start
from hpcuq.fem.screen import Screen
from hpcuq.fem.tangent import is_positive
from hpcuq.mesh import Mesh

_MOST_RETREATS = 2  # to half of an increment that has led to no stable state
_MOST_STOPS = 30  # on the way through one load step


def stable_path(newton: Newton, here: Equilibrium, target: float, mesh: Mesh) -> Stable | str:
    """The state at the load factor `target`, on the stable path from `here`, or why there is none."""
    is_image = here.reactions is None and PRESTRAIN in newton.values
    if is_image and not is_positive(newton.equations, here.problem, here.state):
        return (
            _snap(newton, here, target)
            or "the imaged shape is unstable, and no stable one was found"
        )
    aim, retreats = target, 0
    for _ in range(_MOST_STOPS):
        last, here = here, newton.follow(here, aim)
        if here is last or (here.factor != aim and not newton.tension):
            break
        if found := descend(newton, here.problem, here.state, here.reactions):
            if here.factor == target:
                return found
            here, aim = found.here, target
            del found
        elif (cause := crushed(here, mesh)) or (retreats := retreats + 1) > _MOST_RETREATS:
            cause = cause or f"at {here.factor:.3g} the body is unstable, and comes to rest nowhere"
            return f"no stable equilibrium found beyond load factor {last.factor:.3g}: {cause}"
        else:
            here, aim = last, (last.factor + here.factor) / 2
    cause = diagnose(newton, here, target, mesh)
    return (here.reactions is not None and _snap(newton, here, target)) or (
        f"no equilibrium found beyond load factor {here.factor:.3g}: {cause}"
    )


def _snap(newton: Newton, here: Equilibrium, target: float) -> Stable | None:
    """Beyond a limit point, a body may jump to a distant state that carries the load."""
    if not (tangent := newton.linearise(here.problem, here.state)):
        return None
    problem, state, *_ = newton.start(target, here.state, tangent)
    del tangent
    return descend(newton, problem, state, escaping=True)


def conclude(
    tries: Sequence[tuple[Newton, Start, Attempt, Equilibrium | None]],
    screen: Screen,
    assembly: Assembly,
) -> list[Equilibrium | str]:
    """Each sample's stable state, or why it has none.

    A try is its first attempt on the nominal tangent, and its equilibrium at the load step before.
    """
    found: list[Equilibrium | str] = []
    solved = [(n.values, s.problem.outputs, a) for n, s, a, _ in tries if a.reactions is not None]
    doubts = iter(screen.doubts([each[:2] for each in solved], [a.firmness for *_, a in solved]))
    for newton, (problem, *_), (state, reactions, evaluations, *_), last in tries:
        newton.evaluations += evaluations
        if reactions is not None:
            doubtful = bool(next(doubts)) and not assembly.is_imaged(newton.values, problem.factor)
            newton.checks += doubtful
            if not doubtful or is_positive(newton.equations, problem, state):
                found.append(Equilibrium(problem, state, reactions))
                continue
        elif cause := assembly.thickness and assembly.thickness.crossing(newton.values):
            found.append(cause)
            continue
        end = descend(newton, problem, state, reactions) or stable_path(
            newton, last or newton.rest(), problem.factor, assembly.mesh
        )
        found.append(end if isinstance(end, str) else end.here)
        del end
    return found
