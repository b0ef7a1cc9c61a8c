"""What a solver hands back, and what the core makes of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kcml_framework.support.arrays import Matrix, Vector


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

    M: Matrix
    #: One entry for each bias: none for triplets and bounded doublets.
    bias: Vector = field(default_factory=lambda: np.zeros(0))
    #: A multiplier α for each constraint. Without them the loss's derivative at M is used.
    dual: Vector | None = None
    #: A subgradient of a regularizer that has only a prox. It tightens the gap.
    subgradient: Matrix | None = None
    #: Whether the solver's own stopping test passed. It counts only where there is no gap.
    stationary: bool = False
    n_iter: int = 1
    history: tuple[Step, ...] = ()
    #: The solvers that this one handed over to, in order. ``n_iter`` includes their iterations.
    relief: tuple[Stage, ...] = ()


@dataclass(frozen=True, repr=False)
class Solution:
    """A solver's answer as the core scored it: scaled, and before projection or truncation."""

    M: Matrix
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

    @property
    def solvers(self) -> tuple[str, ...]:
        """The names of the solvers that ran."""
        return tuple(dict.fromkeys(stage.solver for stage in self.stages)) or (self.solver,)

    def __repr__(self) -> str:
        gap = "None" if self.gap is None else f"{self.gap:.2g}"
        caveat = "" if self.convex else ", convex=False"
        who = f"solvers={self.solvers}" if len(self.solvers) > 1 else f"solver={self.solver!r}"
        return (
            f"Solution(objective={self.objective:.6g}, gap={gap}, converged={self.converged}, "
            f"{who}, n_iter={self.n_iter}{caveat})"
        )
