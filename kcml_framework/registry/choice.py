"""Choosing a solver."""

from typing import cast

from kcml_framework.model.problem import Problem
from kcml_framework.model.solver import Solver
from kcml_framework.registry.discovery import name_of, registered, resolve


def choose_solver(problem: Problem, wanted: str | Solver = "auto") -> Solver:
    """Return the solver asked for or, for ``"auto"``, the willing one of the highest priority."""
    if wanted != "auto":
        solver: Solver = resolve("solver", wanted)
        if reason := solver.refusal(problem):
            raise ValueError(
                f"Solver {name_of('solver', solver)!r} cannot solve this problem: {reason}. "
                f"Solvers that can: {_listed(_willing(problem))}."
            )
        return solver
    solvers = [entry.part() for entry in registered("solver").values()]
    rated = [(solver.priority(problem), solver) for solver in solvers]
    ranked = sorted((pair for pair in rated if pair[0] is not None), key=lambda pair: -pair[0])
    reasons = []
    for _, solver in ranked:
        reason = solver.refusal(problem)
        if reason is None:
            solver.may_hand_over = True
            return cast(Solver, solver)
        reasons.append(f"{name_of('solver', solver)!r}: {reason}")
    raise ValueError(
        f"solver='auto' found no solver for this problem ({'; '.join(reasons)}). "
        f"Solvers that can, when named: {_listed(_willing(problem))}."
    )


def _willing(problem: Problem) -> list[str]:
    solvers = registered("solver")
    return [name for name, entry in solvers.items() if entry.part().refusal(problem) is None]


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
