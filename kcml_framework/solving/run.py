"""Choosing a solver, running it once or round after round, and adding up its work."""

import time
from dataclasses import replace
from typing import Any

from kcml_framework.model.certificate import certify
from kcml_framework.model.part import PartError, UnsupportedError
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution, Stage, Step
from kcml_framework.model.solver import Solver
from kcml_framework.registry import name_of, registered, resolve
from kcml_framework.support.progress import log, out_of_time


class SolverRun:
    """Chooses a solver for each problem, scores the answer, and adds up the work."""

    solver: Solver

    def __init__(self, wanted: str | Solver) -> None:
        self._wanted = wanted
        self._started = time.perf_counter()
        self.name = ""
        self.n_iter = 0
        self._stages: tuple[Stage, ...] = ()
        self._history: list[Step] = []

    def solve(
        self,
        problem: Problem,
        start: Answer | None,
        tol: float,
        max_iter: int,
        *,
        proving: bool = True,
    ) -> tuple[Answer, Solution]:
        """Return the solver's answer as a start for the next round, and as a solution.

        A round that is not ``proving`` has no use for a slower solver that would close its gap.
        """
        self.solver = choose_solver(problem, self._wanted)
        if self.solver.descends and not proving:
            self.solver.may_hand_over = False
        self.name = name_of("solver", self.solver)
        log(f"Solving over {problem.constraints!r} with {self.name!r}")
        try:
            answer = self.solver.solve(problem, start, tol, max_iter)
        except PartError as error:
            done = self.n_iter + (problem.monitor.n_iter if problem.monitor else 0)
            raise PartError(f"{error} This was after iteration {done} of {self.name!r}.") from None
        finally:
            problem.monitor = None
        solution = certify(problem, answer, self.name, tol)
        self.n_iter += solution.n_iter
        self._stages += solution.stages
        # A tangent goes only with the solver's own multipliers.
        dual = answer.dual if answer.tangent else solution.dual
        return replace(answer, M=solution.point.values, dual=dual), solution

    def exhausted(self, max_iter: int) -> bool:
        """Say whether the iterations, or after a first round the fit's time, are used up."""
        return self.n_iter >= max_iter or (bool(self.name) and out_of_time())

    def note(self, objective: float, gap: float | None) -> None:
        """Add a check of the whole problem to the history."""
        self._history.append(Step(self.n_iter, time.perf_counter() - self._started, objective, gap))

    def whole(self, solution: Solution, **changes: Any) -> Solution:
        """Return the last round's solution, with the iterations and history of all rounds."""
        account = {"n_iter": self.n_iter, "history": tuple(self._history), "stages": self._stages}
        return solution.but(**account | changes)


def choose_solver(problem: Problem, wanted: str | Solver = "auto") -> Solver:
    """Return the solver asked for or, for ``"auto"``, the one of highest priority that accepts it.

    If the constraints are too many to list, the choice is made on a sample of them.
    """
    problem = problem.sample()
    if wanted != "auto":
        solver = resolve("solver", wanted)
        if reason := solver.objection(problem):
            raise UnsupportedError(
                f"Solver {name_of('solver', solver)!r} cannot solve this problem: {reason}. "
                f"Solvers that can: {_listed(_verdicts(problem))}."
            )
        return solver
    # One that has no priority must be named, and need not be asked.
    solvers = (each for each in _solvers() if each.offers("priority"))
    willing = {each: each.priority(problem) for each in solvers if each.objection(problem) is None}
    rated = {each: priority for each, priority in willing.items() if priority is not None}
    if not rated:
        verdicts = _verdicts(problem)
        reasons = (f"{name_of('solver', s)!r}: {why}" for s, why in verdicts.items() if why)
        raise UnsupportedError(
            f"solver='auto' found no solver for this problem ({'; '.join(reasons)}). "
            f"Solvers that can, when named: {_listed(verdicts)}."
        )
    solver = max(rated, key=rated.__getitem__)
    solver.may_hand_over = True
    return solver


def _solvers() -> list[Solver]:
    return [entry.part() for entry in registered("solver").values()]


def _verdicts(problem: Problem) -> dict[Solver, str | None]:
    return {solver: solver.objection(problem) for solver in _solvers()}


def _listed(verdicts: dict[Solver, str | None]) -> str:
    willing = (solver for solver, reason in verdicts.items() if reason is None)
    return ", ".join(repr(name_of("solver", solver)) for solver in willing) or "none"
