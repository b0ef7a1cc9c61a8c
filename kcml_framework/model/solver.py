"""What a solver builds on: its interface, and the bookkeeping of its iterations."""

import time
from abc import ABC, abstractmethod
from bisect import bisect
from functools import cached_property
from typing import ClassVar

import numpy as np

from kcml_framework.model.certificate import Bound, gap_divisor, lower_bound, relative_gap
from kcml_framework.model.part import Part, optional
from kcml_framework.model.problem import Problem
from kcml_framework.model.reducer import Tangent
from kcml_framework.model.solution import Answer, Stage, Step
from kcml_framework.support.progress import advance, log, out_of_time, warn_if_long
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


class Solver(Part, ABC):
    """Minimises a problem. It asks what the problem's parts can do, never which they are."""

    #: True only on a solver that ``solver="auto"`` chose. One that was named must work alone.
    may_hand_over = False
    #: The structures of M that it can work in. It is never shown a problem in another.
    structures: ClassVar[tuple[str, ...]] = ("full",)
    #: Whether it asks a space only for what every :class:`Space` gives, and so takes any.
    takes_any_space: ClassVar[bool] = False
    #: Whether it can work with a loss over lists, and with a part that is not convex.
    takes_lists: ClassVar[bool] = False
    takes_non_convex: ClassVar[bool] = False
    #: Whether it can work with a ``problem.reducer``. A sum or a mean is never given as one.
    takes_reducers: ClassVar[bool] = False
    #: Whether it goes downhill from its start, so that a few iterations are of use without a proof.
    descends: ClassVar[bool] = False

    @abstractmethod
    def refusal(self, problem: Problem) -> str | None:
        """Say why this solver cannot take the problem ("it needs ..."), or return None."""

    @abstractmethod
    def solve(self, problem: Problem, start: Answer | None, tol: float, max_iter: int) -> Answer:
        """Minimise to a relative gap of ``tol``. ``start``, if given, solved a similar problem."""

    def objection(self, problem: Problem) -> str | None:
        """Say why the class attributes above, or else :meth:`refusal`, rule a problem out."""
        if not (self.takes_any_space or problem.space.structure in self.structures):
            known = " or ".join(map(repr, self.structures))
            return f"it needs `structure={known}`, and got {problem.space.structure!r}"
        if problem.over_lists and not self.takes_lists:
            return f"it needs a loss on single scores, and {problem.loss!r} sees whole lists"
        if problem.nonconvex_parts and not self.takes_non_convex:
            kind = "regularizer" if problem.loss.convex else "loss"
            return f"it needs a convex {kind}, and got {problem.nonconvex_parts[0]!r}"
        if problem.reducer and not self.takes_reducers:
            return f"it needs the sum or the mean of the losses, and got {problem.reducer!r}"
        return self.refusal(problem)

    @optional
    def priority(self, problem: Problem) -> float | None:
        """Rate this solver for the problem; ``solver="auto"`` takes the highest.

        The built-in solvers rate themselves from 10 to 50. None means only when asked for by name.
        """
        return None

    def remedy(self, exhausted: bool) -> str:
        """Say what to change after a fit that fell short, having used up ``max_iter`` or not."""
        other = "" if self.may_hand_over else ' Or use `solver="auto"`.'
        return f"Raise {limits_to_raise(exhausted)}, or lower `C`.{other}"


def limits_to_raise(exhausted: bool) -> str:
    """Name the parameters that stopped a solver, which has used up ``max_iter`` or not."""
    return "`max_iter` or `tol`" if exhausted else "`tol`"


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
