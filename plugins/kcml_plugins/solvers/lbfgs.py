"""L-BFGS on M itself, or on the factor L of ``M = L.T @ L``, which keeps M PSD for free.

The algorithm and its stopping rule are in ``_quasi_newton``.
"""

from dataclasses import replace

import numpy as np

from kcml_framework.extend import Answer, Doublets, Monitor, Problem, Solver
from kcml_framework.support.linalg import psd_factor
from kcml_framework.support.objects import copied
from kcml_plugins.losses import Linear
from kcml_plugins.solvers import _quasi_newton


class QuasiNewton(Solver):
    """What the two L-BFGS solvers share. They touch the data only through scores and adjoints."""

    structures = ("full", "diagonal", "basis", "low_rank")
    takes_any_space = takes_lists = takes_non_convex = takes_reducers = descends = True

    def refusal(self, problem: Problem) -> str | None:
        for term in problem.regularizer.terms():
            if not (term.offers("gradient") or term.offers("prox")):
                return f"it needs a regularizer with a gradient or a prox, and got {term!r}"
        return None

    def priority(self, problem: Problem) -> float:
        return 30.0

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        if shorter := _condensed(problem):
            answer = self.solve(shorter, start and replace(start, dual=None), tol, max_iter)
            return replace(answer, dual=None)
        monitor = Monitor(problem, tol, max_iter)
        _quasi_newton.minimise(monitor, start, self.may_hand_over)
        return monitor.answer()


class LBFGS(QuasiNewton):
    """L-BFGS over all symmetric matrices: any regularizer with any loss."""

    def refusal(self, problem: Problem) -> str | None:
        if problem.constrained:
            return "it searches all symmetric matrices, and here M must be PSD"
        return super().refusal(problem)


class Factored(QuasiNewton):
    """L-BFGS over PSD matrices: any regularizer with any loss."""

    def refusal(self, problem: Problem) -> str | None:
        if not problem.constrained:
            return "it searches PSD matrices only, and `psd='project'` asks for all symmetric ones"
        return super().refusal(problem)


def _condensed(problem: Problem) -> Problem | None:
    """Return the same objective on two pairs for each feature, if that is possible and shorter.

    A linear loss sees only two scatters: that of the pairs which it pulls, and that of those which
    it pushes. The rows of their factors, each paired with the origin, have the same scatters.
    """
    operator = problem.operator
    count = 2 * problem.n_features
    linear = type(problem.loss) is Linear and problem.space.quadratic and not problem.reducer
    if not linear or operator.n_pairs <= count:
        return None
    weight = problem.constraints.weights.sum() / count
    pushes = operator.G.T @ problem.constraints.weights / weight
    factors = [psd_factor(operator.geometry.scatter(each.clip(0))) for each in (-pushes, pushes)]
    places = np.arange(count)
    pairs = np.column_stack([places, np.full(count, count)])
    constraints = Doublets(pairs, places < count / 2, 0 * places, np.full(count, weight))
    shorter = copied(problem, X=np.vstack([*factors, 0 * factors[0][0]])).restricted(constraints)
    return shorter.with_offset(problem.total_loss(np.zeros(operator.n_scores)))
