"""The bookkeeping that every iterative solver needs."""

import time
from bisect import bisect
from functools import cached_property

import numpy as np

from kcml_framework.model.certificate import Bound, gap_divisor, lower_bound, relative_gap
from kcml_framework.model.problem import Problem
from kcml_framework.model.reducer import Tangent
from kcml_framework.model.solution import Answer, Stage, Step
from kcml_framework.support.clock import out_of_time, warn_if_long
from kcml_framework.support.progress import advance, log
from kcml_framework.support.types import Matrix, Vector

QUICKER = (
    "`time_limit` stops it with the best metric so far, and a larger `tol` stops it sooner. Fewer "
    "rows or columns are quicker, and so are the logarithms or ranks of heavy-tailed columns."
)

# An objective below minus this many times its starting size is taken to be unbounded.
_UNBOUNDED = 1e7
# Stop a little inside tol, so that the core's own sums agree in spite of rounding.
_INSIDE_TOL = 0.99
# After this many iterations, a solver has stalled unless its second half closed this share of the
# gap.
_PATIENCE = 2000
_PROGRESS = 0.01


class UnboundedError(ValueError):
    """The objective falls without limit, so the problem has no minimum."""

    @classmethod
    def of(cls, problem: Problem) -> "UnboundedError":
        """Return the error for this problem, with the remedy."""
        mode = "" if problem.constrained else 'Use `psd="constrain"`, or raise `C`. '
        return cls(
            f"The problem has no minimum: with {problem.regularizer!r}, {problem.loss!r} and "
            f"`psd={problem.psd!r}`, the objective is unbounded below on this data. "
            f"{mode}{problem.regularizer.remedy}"
        )


class Monitor:
    """Keeps a solver's best point and best bound, records its history and says when to stop.

    The solver adds to ``n_iter`` as it works, and calls :meth:`observe` now and then.
    """

    def __init__(self, problem: Problem, tol: float, max_iter: int) -> None:
        self.problem = problem
        self.tol = tol
        self._max_iter = max_iter
        self.n_iter = 0
        self.objective = np.inf
        self.bound: Bound | None = None
        #: Set by the solver when its own test passes. It counts only where there is no gap.
        self.stationary = False
        #: The solvers that were handed over to. :meth:`hand_over` adds to it.
        self.tried: set[str] = set()
        self._handovers: list[tuple[str, int]] = []
        self._best = Answer(problem.space.identity(), np.zeros(problem.operator.n_biases))
        self._history: list[Step] = []
        self._started = time.perf_counter()
        problem.monitor = self

    @property
    def max_iter(self) -> int:
        """The iterations allowed. Once the fit's time is up, no more than are done, or one."""
        return min(self._max_iter, max(self.n_iter, 1)) if out_of_time() else self._max_iter

    @cached_property
    def floor(self) -> float:
        """An objective below this is taken as proof that the problem is unbounded."""
        problem = self.problem
        identity = problem.space.identity()
        # A pull towards the identity is zero there, so its size shows only at another multiple.
        penalties = (problem.penalty(problem.space.scaled(identity, k)) for k in (1, 2))
        return -_UNBOUNDED * (
            problem.reference + max([0.0, *filter(np.isfinite, map(abs, penalties))])
        )

    @property
    def gap(self) -> float | None:
        """The proven relative gap of the best point so far."""
        if self.bound is None:
            return None
        return relative_gap(self.problem, self.objective, self.bound.value)

    @property
    def converged(self) -> bool:
        """Whether the gap is within ``tol`` or, with no gap, the solver is stationary."""
        return self.stationary if self.gap is None else self.gap <= _INSIDE_TOL * self.tol

    @property
    def done(self) -> bool:
        """Whether the solver has converged or used up ``max_iter`` or the time limit."""
        return self.converged or self.n_iter >= self.max_iter

    @property
    def stalled(self) -> bool:
        """Whether the solver has run for long, and made no progress in its second half."""
        since = self._handovers[-1][1] if self._handovers else 0
        if self.n_iter - since < _PATIENCE:
            return False
        middle = bisect(self._history, (since + self.n_iter) / 2, key=lambda step: step.n_iter)
        then = self._history[max(middle - 1, 0)]
        now = self._history[-1]
        gain = (then.objective - now.objective) / gap_divisor(self.problem, now.objective)
        narrowed = then.gap is not None and (now.gap or 0.0) < (1 - _PROGRESS) * then.gap
        return not narrowed and gain < _PROGRESS * (now.gap or self.tol)

    def observe(
        self,
        M: Matrix,
        bias: Vector,
        dual: Vector,
        scores: Vector | None = None,
        *,
        H: Matrix | None = None,
        subgradient: Matrix | None = None,
        tangent: Tangent | None = None,
    ) -> tuple[float, float | None]:
        """Score a point and its multipliers; return its objective and the bound that they prove.

        Pass the ``scores`` at M, and ``H = Σ α A``, if they are known already.
        """
        objective = self.offer(M, bias, dual, scores, tangent)
        bound = lower_bound(self.problem, dual, subgradient, H, M=M, tangent=tangent)
        if bound is not None and (self.bound is None or bound.value > self.bound.value):
            self.bound = bound
        gap = self.gap
        seconds = time.perf_counter() - self._started
        self._history.append(Step(self.n_iter, seconds, self.objective, gap))
        if gap is not None and self.tol < gap < 1:
            advance(np.log(gap) / np.log(self.tol))
        warn_if_long(QUICKER)
        proof = "" if gap is None else f", gap {gap:.2g}"
        log(f"iteration {self.n_iter}: objective {self.objective:.8g}{proof}", detail=2)
        return objective, None if bound is None else bound.value

    def offer(
        self,
        M: Matrix,
        bias: Vector,
        dual: Vector,
        scores: Vector | None = None,
        tangent: Tangent | None = None,
    ) -> float:
        """Keep the point if it is the best so far, and return its objective.

        A point outside a set that M must lie in is first moved inside.
        """
        objective = self.problem.objective(M, bias, scores)
        if objective == np.inf and (inside := self.problem.feasible(M)) is not M:
            M = inside
            objective = self.problem.objective(inside, bias)
        if objective < 0 and objective < self.floor:
            raise UnboundedError.of(self.problem)
        if objective <= self.objective:
            self.objective = objective
            self._best = Answer(M.copy(), bias.copy(), dual.copy(), tangent=tangent)
        return objective

    def hand_over(self, solver: str) -> None:
        """Record that the iterations from here on are this solver's."""
        log(f"Handing over to {solver!r} after {self.n_iter} iterations", detail=2)
        self.tried.add(solver)
        self._handovers.append((solver, self.n_iter))

    def answer(self) -> Answer:
        """Return the best point, with the multipliers that proved the best bound."""
        best = self._best
        proof = self.bound or best
        counts = np.diff([*(start for _, start in self._handovers), self.n_iter]).tolist()
        handovers = tuple(map(Stage, (name for name, _ in self._handovers), counts))
        progress = self.stationary, self.n_iter, tuple(self._history), handovers
        return Answer(best.M, best.bias, proof.dual, proof.subgradient, *progress, proof.tangent)
