"""L-BFGS on the factor L of ``M = L.T @ L``, which keeps M PSD for free. The algorithm and its
stopping rule are in ``_quasi_newton``."""

from kcml_framework.extend import Problem
from kcml_plugins.solvers import _needs
from kcml_plugins.solvers.lbfgs import QuasiNewton


class Factored(QuasiNewton):
    """L-BFGS over PSD matrices: any regularizer with any loss."""

    def refusal(self, problem: Problem) -> str | None:
        if not problem.constrained:
            return "it searches PSD matrices only, and `psd='project'` asks for all symmetric ones"
        return _needs.gradient_or_prox(problem)
