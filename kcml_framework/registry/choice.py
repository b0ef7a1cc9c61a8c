"""Choosing a solver."""

from kcml_framework.model.part import UnsupportedError
from kcml_framework.model.problem import Problem
from kcml_framework.model.solver import Solver
from kcml_framework.registry.discovery import name_of, registered, resolve


def choose_solver(problem: Problem, wanted: str | Solver = "auto") -> Solver:
    """Return the solver asked for or, for ``"auto"``, the willing one of the highest priority.

    If the constraints are too many to list, the choice is made on a sample of them.
    """
    problem = problem.sample()
    if wanted != "auto":
        solver: Solver = resolve("solver", wanted)
        if reason := solver.objection(problem):
            raise UnsupportedError(
                f"Solver {name_of('solver', solver)!r} cannot solve this problem: {reason}. "
                f"Solvers that can: {_listed(_verdicts(problem))}."
            )
        return solver
    verdicts = _verdicts(problem)
    rated = {
        solver: priority
        for solver, reason in verdicts.items()
        if reason is None and (priority := solver.priority(problem)) is not None
    }
    if not rated:
        reasons = (f"{name_of('solver', s)!r}: {why}" for s, why in verdicts.items() if why)
        raise UnsupportedError(
            f"solver='auto' found no solver for this problem ({'; '.join(reasons)}). "
            f"Solvers that can, when named: {_listed(verdicts)}."
        )
    solver = max(rated, key=rated.__getitem__)
    solver.may_hand_over = True
    return solver


def _verdicts(problem: Problem) -> dict[Solver, str | None]:
    solvers = (entry.part() for entry in registered("solver").values())
    return {solver: solver.objection(problem) for solver in solvers}


def _listed(verdicts: dict[Solver, str | None]) -> str:
    willing = (solver for solver, reason in verdicts.items() if reason is None)
    return ", ".join(repr(name_of("solver", solver)) for solver in willing) or "none"
