"""L-BFGS on M itself, for ``psd="project"``. The algorithm and its stopping rule are in
``_quasi_newton``."""

from kcml_framework.extend import Answer, Monitor, Problem, Solver
from kcml_plugins.solvers import _needs, _quasi_newton


class QuasiNewton(Solver):
    """What the two L-BFGS solvers share. They touch the data only through scores and adjoints."""

    structures = ("full", "diagonal", "basis", "low_rank")
    takes_any_space = takes_lists = takes_non_convex = takes_reducers = descends = True

    def priority(self, problem: Problem) -> float:
        return 30.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        monitor = Monitor(problem, tol, max_iter)
        _quasi_newton.minimise(monitor, start, self.may_hand_over)
        return monitor.answer()


class LBFGS(QuasiNewton):
    """L-BFGS over all symmetric matrices: any regularizer with any loss."""

    def refusal(self, problem: Problem) -> str | None:
        if problem.constrained:
            return "it searches all symmetric matrices, and here M must be PSD"
        return _needs.gradient_or_prox(problem)
