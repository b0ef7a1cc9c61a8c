"""Running a solver, once or round after round, and keeping the account."""

import time
from dataclasses import replace
from typing import Any

from kcml_framework.model.certificate import certify
from kcml_framework.model.part import PartError
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer, Solution, Stage, Step
from kcml_framework.model.solver import Solver
from kcml_framework.registry import choose_solver, name_of
from kcml_framework.support.progress import log


class Stepper:
    """Chooses a solver for each problem, scores the answer, and adds up the work."""

    solver: Solver

    def __init__(self, wanted: str | Solver) -> None:
        self._wanted, self._started = wanted, time.perf_counter()
        self.name, self.n_iter = "", 0
        self._stages: tuple[Stage, ...] = ()
        self._history: list[Step] = []

    def solve(
        self, problem: Problem, start: Answer | None, tol: float, max_iter: int
    ) -> tuple[Answer, Solution]:
        """Return the solver's answer as a start for the next round, and as a solution."""
        self.solver = choose_solver(problem, self._wanted)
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
        return replace(answer, M=solution.point.values, dual=solution.dual), solution

    def note(self, objective: float, gap: float | None) -> None:
        """Add a check of the whole problem to the history."""
        self._history.append(Step(self.n_iter, time.perf_counter() - self._started, objective, gap))

    def whole(self, solution: Solution, **changes: Any) -> Solution:
        """Return the last round's solution with the account of all rounds."""
        account = {"n_iter": self.n_iter, "history": tuple(self._history), "stages": self._stages}
        return solution.but(**account, **changes)
