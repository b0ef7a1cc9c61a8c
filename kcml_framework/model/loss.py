"""The interface of a loss."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from kcml_framework.model.constraints import Constraints, Triplets, Unlisted
from kcml_framework.model.lists import BYTES_PER_CANDIDATE, LazyLists, Lists
from kcml_framework.model.part import Part, UnsupportedError, checked, optional
from kcml_framework.model.scalar import Elementwise, has_jump, probes
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Matrix, Vector

_SAMPLING = (
    "If adding log(count) to a score is the same to the loss as repeating its candidate, set "
    "can_be_sampled = True, and try that with check_loss"
)


class Box(NamedTuple):
    """A loss written as the maximum over ``0 <= a <= upper`` of ``a u - curvature a² / 2``.

    Here u is the shortfall, ``target - score``.
    """

    upper: float
    curvature: float


class Loss(Part, ABC):
    """A penalty on a score that falls short of its target.

    Every method works elementwise on arrays of shape (N,). :meth:`value` and :meth:`derivative` are
    enough for a proven gap. Each further method makes a fit faster, or allows more solvers.
    """

    #: If False, a fit finds a local minimum, proves nothing, and says so.
    convex: ClassVar[bool] = True
    #: If True, it is not defined for a negative squared distance, so M is always kept PSD.
    takes_roots: ClassVar[bool] = False
    #: If True, it is a list loss whose scores are the cosines themselves, at no temperature. Its
    #: targets then say how many rows each candidate stands for: above zero if they are relevant,
    #: and below zero if not. So its lists can always be sampled.
    takes_cosines: ClassVar[bool] = False

    @abstractmethod
    def value(self, scores: Vector, targets: Vector) -> Vector:
        """Return each constraint's loss; infinity outside the domain."""

    @abstractmethod
    def derivative(self, scores: Vector, targets: Vector) -> Vector:
        """Return the derivative in the score; at a kink, any subgradient."""

    @optional
    def prox(self, scores: Vector, targets: Vector, steps: Vector) -> Vector:
        """Return the s that minimises ``value(s) + (s - score)² / (2 step)``.

        A loss with a kink is solved much faster if it gives this.
        """
        raise NotImplementedError

    @optional
    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        """Return the maximum over s of ``slope * s - value(s)``.

        Without it the core finds that by bisection, which is slower. A list loss then has no gap.
        """
        raise NotImplementedError

    @optional
    def box(self) -> Box:
        """Return the box-and-quadratic dual, which opens coordinate descent."""
        raise NotImplementedError

    @optional
    def expression(self, scores: Any, targets: Vector) -> Any:
        """Return :meth:`value` as a cvxpy expression of the scores.

        If it has variables of its own, return a pair: the expression and a list of constraints.
        """
        raise NotImplementedError

    @optional
    def convex_relative(self) -> "Loss":
        """If this loss is not convex, return a convex one whose solution is a good start."""
        raise NotImplementedError

    def refusal(self, constraints: Constraints | Unlisted) -> str | None:
        """Say why this loss makes no sense on these constraints, or return None."""
        return None

    def arranged(self, constraints: Constraints | Unlisted) -> Constraints | Unlisted:
        """Return the constraints in the form that this loss takes, or say why it cannot."""
        if isinstance(constraints, Lists | LazyLists):
            raise self._mismatch("it sees one score at a time, and lists need a list loss")
        if reason := self.refusal(constraints):
            raise self._mismatch(reason)
        return constraints

    def constant(self, constraints: Constraints) -> float:
        """Return a constant to add to ``Σ w value`` in the objective."""
        return 0.0

    def _mismatch(self, reason: str) -> UnsupportedError:
        return UnsupportedError(f"{self!r} does not go with these constraints: {reason}.")

    def vanishes(self) -> bool:
        """Say whether a constraint that reaches its target costs nothing."""
        return not np.any(self.value(1 + np.array([0.0, 1e-3, 1.0, 10.0]), np.ones(4)))


class BoxLoss(Loss):
    """A hinge-like loss. Its :meth:`box` gives it a prox and a conjugate."""

    @abstractmethod
    def box(self) -> Box:
        """Return the box-and-quadratic dual."""

    def prox(self, scores: Vector, targets: Vector, steps: Vector) -> Vector:
        upper, curvature = self.box()
        forces = np.clip((targets - scores) / (steps + curvature), 0.0, upper)
        return scores + steps * forces

    def conjugate(self, slopes: Vector, targets: Vector) -> Vector:
        upper, curvature = self.box()
        inside = (slopes <= 0) & (slopes >= -upper)
        return np.where(inside, slopes * (targets + curvature / 2 * slopes), np.inf)


class ListLoss(Loss):
    """A smooth penalty on all the scores of one list together.

    ``scores``, ``targets`` and ``slopes`` have shape (N, K): a row for each list, and a column for
    each candidate. ``value``, ``conjugate`` and ``expression`` give one entry for each list, and
    ``derivative`` one for each score. A call may be given any subset of the lists.
    """

    #: The kind of list whose targets this loss understands.
    lists: ClassVar[type[Lists]] = Lists
    #: Whether a candidate with ``log(count)`` added to its score is as good as ``count`` copies of
    #: it. Long lists are then sampled. Otherwise they are listed whole, and counts are refused.
    can_be_sampled: ClassVar[bool] = False

    def evaluate(self, scores: Matrix, targets: Matrix) -> tuple[Vector, Matrix]:
        """Return the value and the derivative. Override it if they share most of their work."""
        return self.value(scores, targets), self.derivative(scores, targets)

    def arranged(self, constraints: Constraints | Unlisted) -> Constraints | Unlisted:
        if isinstance(constraints, Triplets) and self.lists is Lists:
            constraints = Lists.of_triplets(constraints[constraints.weights > 0])
        kind = constraints.kind if isinstance(constraints, LazyLists) else type(constraints)
        if getattr(kind, "holds", None) != self.lists.holds:
            also = " or listed Triplets" if self.lists is Lists else ""
            raise self._mismatch(
                f"it compares the candidates of one anchor, so it needs {self.lists.__name__}"
                f"{also}, and got {kind.__name__}. Give those, or a miner that makes them"
            )
        if reason := self.refusal(constraints):
            raise self._mismatch(reason)
        if self.can_be_sampled or self.takes_cosines:
            return constraints
        if isinstance(constraints, LazyLists):
            return self._whole(constraints)
        shifts = constraints.fixed.shifts()
        if shifts is not None and shifts.any():
            raise self._mismatch(
                "some candidates have a count other than 1, as weighted triplets, lists of unequal "
                f"length and judged negatives give them. {_SAMPLING}"
            )
        return constraints

    def _whole(self, lists: LazyLists) -> Lists:
        count = lists.n_candidates
        require_memory(
            BYTES_PER_CANDIDATE * count,
            f"Listing all {count:,} candidates for {self!r}, which cannot be sampled,",
            f"Use fewer rows, or a miner of triplets. {_SAMPLING}.",
        )
        return lists.whole()

    def vanishes(self) -> bool:
        return False


def derivative_probe(loss: Loss, targets: Vector) -> tuple[Elementwise, Vector]:
    """Return the derivative at one typical target, and scores in the domain to probe it at."""
    target = float(targets[np.argmax(np.abs(targets))])

    def call(scores: Vector, method: str = "derivative") -> Vector:
        with np.errstate(all="ignore"):
            result = getattr(loss, method)(scores, np.full(len(scores), target))
        return checked(loss, method, result, scores.shape)

    scores = probes(target)
    return call, scores[np.isfinite(call(scores, "value"))]


def has_kink(loss: Loss, targets: Vector) -> bool:
    """Say whether the loss's derivative jumps up anywhere."""
    derivative, scores = derivative_probe(loss, targets)
    with np.errstate(all="ignore"):
        return has_jump(derivative, scores[:-1], scores[1:])
