"""The interface of a solver."""

from abc import ABC, abstractmethod
from typing import ClassVar

from kcml_framework.model.part import Part
from kcml_framework.model.problem import Problem
from kcml_framework.model.solution import Answer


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
