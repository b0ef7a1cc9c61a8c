"""The reference solver: the problem written out for cvxpy, and solved by Clarabel or else SCS.

It always solves as accurately as the backend can, under the backend's own iteration limit. The core
then proves the gap from the backend's multipliers, as for any other solver.
"""

from typing import Any

import numpy as np
from scipy import sparse

from kcml_framework.extend import Answer, Monitor, Problem, Solver
from kcml_framework.model.part import with_constraints
from kcml_framework.model.reducer import ReducedLoss, Tangent
from kcml_framework.model.solver import UnboundedError
from kcml_framework.support.memory import memory_shortfall

# With room to spare, what cvxpy and Clarabel hold for each entry of the dense score matrix.
_BYTES_PER_ENTRY = 250
_BACKENDS: tuple[tuple[str, dict[str, float]], ...] = (
    ("CLARABEL", {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}),
    ("CLARABEL", {"max_step_fraction": 0.8}),
    ("SCS", {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 20_000}),
)


class Cvxpy(Solver):
    """Any convex composition whose parts give an ``expression``; for small problems."""

    structures = ("full", "diagonal", "basis")
    takes_lists = takes_reducers = True

    def refusal(self, problem: Problem) -> str | None:
        for part in filter(None, (problem.loss, problem.reducer, *problem.regularizer.terms())):
            if not part.offers("expression"):
                return f"it needs a cvxpy expression of each part, and {part!r} gives none"
        unknowns = problem.space.n_unknowns
        count = problem.operator.n_scores
        return memory_shortfall(
            _BYTES_PER_ENTRY * unknowns * (count + unknowns / 4),
            f"writing out {count:,} scores in {problem.n_features} dimensions",
        )

    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        import cvxpy as cp

        program = _Program(problem)
        monitor = Monitor(problem, tol, max_iter)
        statuses = []
        for backend, settings in _BACKENDS:
            try:
                with np.errstate(all="ignore"):
                    status, n_iter = program.run(backend, settings)
            except cp.SolverError:
                statuses.append(f"{backend} failed")
                continue
            statuses.append(f"{backend}: {status}")
            if status == cp.UNBOUNDED:
                raise UnboundedError.of(problem)
            if program.M.value is not None:
                monitor.n_iter += n_iter
                monitor.stationary = status == cp.OPTIMAL
                program.report(monitor)
                if monitor.converged:
                    break
        if not monitor.n_iter:
            raise ValueError(
                f'cvxpy found no solution ({"; ".join(statuses)}). Use `scale="standard"`, a '
                'smaller `C`, or `solver="auto"`.'
            )
        return monitor.answer()

    def remedy(self, exhausted: bool) -> str:
        return (
            "It ignores `max_iter` and is as accurate as it can be: raise `tol`, or use "
            '`solver="auto"`.'
        )


class _Program:
    def __init__(self, problem: Problem) -> None:
        import cvxpy as cp

        operator = problem.operator
        size = problem.n_features
        regularizer = problem.regularizer
        self._source = problem
        diagonal = len(problem.space.shape) == 1
        self.M = cp.Variable(problem.space.shape, symmetric=not diagonal)
        unknowns = self.M if diagonal else self.M[np.triu_indices(size)]
        self._bias = cp.Variable(max(operator.n_biases, 1))
        rows = np.arange(operator.n_scores)
        biases = sparse.csr_array((operator.signs, (rows, operator.groups)))
        scores = cp.Variable(len(rows))
        # The scores and a kinked term's M are variables of their own, to have multipliers.
        self._scoring = scores == operator.features() @ unknowns + biases @ self._bias
        conditions = [self._scoring]
        self._copying = []
        # cvxpy 1.9.0 and earlier minimise sum_squares of a bare symmetric variable wrongly.
        penalised = self.M if diagonal else cp.symmetric_wrap(self.M)
        if problem.constrained:
            conditions.append(self.M >= 0 if diagonal else self.M >> 0)
        seen = cp.reshape(scores, problem.targets.shape, order="C")
        seen = seen if problem.shifts is None else seen + problem.shifts

        def gathered(given: Any) -> Any:
            expression, extra = with_constraints(given)
            conditions.extend(extra)
            return expression

        losses = gathered(problem.loss.expression(seen, problem.targets))
        summed = problem.summed
        if isinstance(summed, ReducedLoss):
            self._losses = cp.Variable(len(summed.weights))
            padded = cp.hstack([losses, np.zeros(1)])[: len(summed.weights)]
            self._bounding = self._losses >= padded
            conditions.append(self._bounding)
            objective = summed.C * gathered(summed.reducer.expression(self._losses, summed.weights))
        else:
            objective = problem.costs @ losses
        kinked = [term for term in regularizer.terms() if not term.offers("gradient")]
        for term in regularizer.terms():
            own = penalised
            if term in kinked and all(each.offers("dual_bound") for each in kinked):
                own = cp.Variable(problem.space.shape)
                self._copying.append(own == self.M)
            objective += gathered(term.expression(own))
        conditions += self._copying
        self.problem: Any = cp.Problem(cp.Minimize(objective), conditions)
        if not self.problem.is_dcp():
            raise ValueError(
                f"cvxpy cannot see that the expressions of {regularizer!r} and {problem.loss!r} "
                'are convex. Rewrite them by its rules, or use `solver="auto"`.'
            )

    def run(self, backend: str, settings: dict[str, float]) -> tuple[str, int]:
        """Solve, and return the status and the iterations used.

        ``Problem.solve`` would also warn of an inaccurate solution, which is for the gap to judge.
        """
        import cvxpy as cp

        options = dict(settings)
        data, chain, inverse = self.problem.get_problem_data(backend, solver_opts=options)
        result = chain.invert(
            chain.solve_via_data(self.problem, data, False, False, options), inverse
        )
        if result.status in cp.settings.ERROR:
            raise cp.SolverError(result.status)
        self.problem.unpack(result)
        return result.status, result.attr.get(cp.settings.NUM_ITERS) or 1

    def report(self, monitor: Monitor) -> None:
        """Show the monitor the backend's point, with each set of multipliers that may prove it."""
        problem = self._source
        M = self.M.value
        if problem.constrained:
            M = problem.space.projected(M)
        bias = np.array(self._bias.value[: problem.operator.n_biases])
        subgradient = (
            -np.array([each.dual_value for each in self._copying]) if self._copying else None
        )
        dual = np.asarray(self._scoring.dual_value).reshape(-1)
        summed = problem.summed
        scores = problem.operator.scores(M, bias)
        costs = problem.costs
        tangent = None
        if isinstance(summed, ReducedLoss):
            slopes = np.maximum(self._bounding.dual_value, 0.0) / summed.C / summed.weights
            tangent = Tangent(self._losses.value, slopes)
            costs = summed.costs_at(tangent)
        at_point = (
            costs * summed.minus_derivatives(scores) if tangent else problem.multipliers(scores)
        )
        candidates = [at_point, dual]
        if not problem.over_lists:
            upper = problem.loss.box().upper if problem.loss.offers("box") else np.inf
            candidates.append(np.clip(dual, 0.0, upper * costs if np.isfinite(upper) else None))
        for candidate in candidates:
            if np.isfinite(candidate).all():
                monitor.observe(M, bias, candidate, subgradient=subgradient, tangent=tangent)
