"""The paper's own way: LibSVM, through scikit-learn's ``SVC``.

Doublets use the degree-2 polynomial kernel on their differences. Triplets are all of one class, so
each is given together with its mirror image, at half the cost, under a precomputed kernel. LibSVM's
own tolerance is tightened until the proven gap is within ``tol``.
"""

from math import ceil

import numpy as np

from kcml_framework.extend import Answer, Monitor, Problem, Solver
from kcml_framework.model.kernels import signed_kernel
from kcml_framework.support.memory import memory_shortfall
from kcml_plugins.solvers.dual_cd import DualCD

# LibSVM's time grows with the square of the constraints: this many take several minutes.
_MOST_DOUBLETS = 100_000
_TOLERANCES = (1e-3, 1e-5, 1e-8)


class LibSVM(Solver):
    """LibSVM, for doublet-SVM and, on small problems, triplet-SVM."""

    def refusal(self, problem: Problem) -> str | None:
        quadratic = problem.quadratic
        operator = problem.operator
        count = len(problem.costs)
        if quadratic is None or quadratic.curvature <= 0:
            return DualCD().refusal(problem)
        if quadratic.centre.any() or quadratic.linear.any():
            return f"it allows no prior and no linear term, and got {problem.regularizer!r}"
        if not problem.loss.offers("box") or problem.loss.box() != (1, 0):
            return f"it needs the hinge loss, and got {problem.loss!r}"
        if problem.constrained:
            return "it cannot keep M PSD, so it needs `psd='project'`"
        if problem.targets.min() <= 0 or np.ptp(problem.targets) > 0:
            return "it needs one positive margin for all constraints, not a bound for each"
        if operator.n_biases == 0:
            return memory_shortfall(48 * count**2, f"the kernel matrix of {count:,} triplets")
        if operator.n_biases > 1 or not np.array_equal(operator.coefficients.T, [operator.signs]):
            return "it needs plain doublets with one bias"
        if count > _MOST_DOUBLETS:
            return f"{count:,} doublets are too many for it (the limit is {_MOST_DOUBLETS:,})"
        return memory_shortfall(24 * count * problem.n_features, "the doublets' differences")

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        from sklearn import svm

        class SVC(svm.SVC):
            def _warn_from_fit_status(self) -> None:
                """Stay silent at ``max_iter``: the gap says whether that was too soon."""

        assert problem.quadratic is not None
        operator = problem.operator
        count = len(problem.costs)
        margin = problem.targets[0]
        # LibSVM's margin and regularizer weight are both 1, which rescales its multipliers.
        unit = problem.quadratic.curvature * margin
        differences = operator.differences()[operator.terms]
        signs = operator.coefficients
        if operator.n_biases:
            classifier = SVC(kernel="poly", degree=2, gamma=1.0)
            inputs = differences[:, 0]
            labels = operator.signs
            costs = problem.costs
        else:
            classifier = SVC(kernel="precomputed")
            inputs = np.kron(
                [[1, -1], [-1, 1]], signed_kernel(differences, signs, differences, signs)
            )
            labels = np.repeat([1.0, -1.0], count)
            costs = np.tile(problem.costs / 2, 2)
        monitor = Monitor(problem, tol, max_iter)
        for tolerance in _TOLERANCES:
            steps = min((max_iter - monitor.n_iter) * len(labels), 2**31 - 1)
            classifier.set_params(tol=tolerance, max_iter=steps)
            classifier.fit(inputs, labels, sample_weight=costs / unit)
            dual = np.bincount(classifier.support_ % count, np.abs(classifier.dual_coef_[0]), count)
            dual = np.minimum(dual * unit, problem.costs)
            M = problem.quadratic.maximiser(operator.adjoint(dual))
            monitor.n_iter += max(ceil(int(classifier.n_iter_[0]) / len(labels)), 1)
            monitor.observe(M, margin * classifier.intercept_[: operator.n_biases], dual)
            if monitor.done:
                break
        return monitor.answer()
