"""What a solver hands back, and what the core makes of it."""

from dataclasses import dataclass, field, is_dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kcml_framework.migrations import upgraded
from kcml_framework.model.reducer import Tangent
from kcml_framework.model.space import Point, point_of
from kcml_framework.support.types import Matrix, Vector


class Step(NamedTuple):
    """One check of a solver's progress."""

    n_iter: int
    seconds: float
    objective: float
    gap: float | None


class Stage(NamedTuple):
    """One solver's part in a solution."""

    solver: str
    n_iter: int


@dataclass(frozen=True)
class Answer:
    """A solver's claim. The core scores it and checks its dual point; only ``M`` is required."""

    #: The parameters of the problem's space: for the full one, M itself.
    M: Matrix
    #: One entry for each bias: none for triplets and bounded doublets.
    bias: Vector = field(default_factory=lambda: np.zeros(0))
    #: A multiplier α for each constraint. Without them the loss's derivative at M is used.
    dual: Vector | None = None
    #: A subgradient of a regularizer that has only a prox, or a stack of one for each such term. It
    #: tightens the gap.
    subgradient: Matrix | None = None
    #: Whether the solver's own stopping test passed. It counts only where there is no gap.
    stationary: bool = False
    n_iter: int = 1
    history: tuple[Step, ...] = ()
    #: The solvers that this one handed over to, in order. ``n_iter`` includes their iterations.
    handovers: tuple[Stage, ...] = ()
    #: Under a reducer, the tangent that ``dual`` goes with. Without it, that at M is used.
    tangent: Tangent | None = None


class _LazyMatrix:
    """A field that is given a matrix or a point, and gives back the dense matrix."""

    def __get__(self, solution: "Solution | None", owner: type) -> Matrix:
        if solution is None:
            if not is_dataclass(owner):
                raise AttributeError("M")  # While the class is made, this means "no default".
            return self  # type: ignore[return-value]
        return solution.point.matrix()

    def __set__(self, solution: "Solution", M: Matrix | Point) -> None:
        vars(solution)["_point"] = point_of(M)


@dataclass(frozen=True, repr=False)
class Solution:
    """A solver's answer as the core scored it: scaled, and before projection or truncation."""

    #: The dense matrix, formed when it is asked for. :attr:`point` holds it in its own space.
    M: Matrix
    if not TYPE_CHECKING:  # To a type checker, this would look like a default.
        M = _LazyMatrix()
    #: The b of the doublets' scores; 0 where there is none, an array where there are several.
    bias: float | Vector
    #: The multipliers α: a feasible dual point, if there is a gap.
    dual: Vector | None
    objective: float
    #: The optimum is proven to be at least ``objective - gap * abs(objective)``; None for no proof.
    gap: float | None
    #: ``gap <= tol`` or, where there is no gap, the solver's stationarity test.
    converged: bool
    #: The solver that was named, or that ``"auto"`` chose.
    solver: str
    n_iter: int
    history: tuple[Step, ...] = ()
    #: How many constraints no M can affect, such as a triplet whose near and far rows are equal.
    n_inert: int = 0
    #: False if the problem may have other local minima, so that nothing is proven.
    convex: bool = True
    #: Each solver that ran, in order, with its iterations. Only ``"auto"`` ever runs several.
    stages: tuple[Stage, ...] = ()
    #: True if only some candidates were listed, so that the objective is an estimate.
    sampled: bool = False
    #: True if M is not zero, but is no better than zero, so that its shape means nothing.
    collapsed: bool = False

    @property
    def point(self) -> Point:
        """M as its space holds it."""
        return vars(self)["_point"]

    def but(self, **changes: Any) -> "Solution":
        """Return a copy with these fields changed. Unlike ``replace``, it forms no dense M."""
        return replace(self, **{"M": self.point, **changes})

    @property
    def solvers(self) -> tuple[str, ...]:
        """The names of the solvers that ran."""
        return tuple(dict.fromkeys(stage.solver for stage in self.stages)) or (self.solver,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(upgraded(self, state))

    def __repr__(self) -> str:
        gap = "None" if self.gap is None else f"{self.gap:.2g}"
        caveat = "" if self.convex else ", convex=False"
        caveat += ", sampled=True" if self.sampled else ""
        who = f"solvers={self.solvers}" if len(self.solvers) > 1 else f"solver={self.solver!r}"
        return (
            f"Solution(objective={self.objective:.6g}, gap={gap}, converged={self.converged}, "
            f"{who}, n_iter={self.n_iter}{caveat})"
        )
