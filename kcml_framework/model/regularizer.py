"""The interface of a regularizer, and sums of regularizers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from kcml_framework.model.backends import Backend, backend_for
from kcml_framework.model.constraints import Constraints, Unlisted
from kcml_framework.model.part import Part, optional
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.space import Space
from kcml_framework.support.types import Matrix

PSDMode: TypeAlias = Literal["constrain", "project"]


@dataclass(frozen=True)
class Binding:
    """The data that a part may depend on, in the solver's coordinates."""

    X: Matrix
    constraints: Constraints | Unlisted
    #: Brings a Mahalanobis matrix from the user's units into the solver's coordinates.
    convert: Callable[[Matrix], Matrix] = lambda M: M
    backend: Backend = field(default_factory=backend_for)


class Regularizer(Part, ABC):
    """A convex penalty on the symmetric d × d matrix M. Regularizers add with ``+``.

    It needs :meth:`value`, and :meth:`gradient` or :meth:`prox`; each further method allows more
    solvers.
    """

    #: What to tell a user whose problem, with this regularizer, turns out to have no minimum.
    remedy: ClassVar[str] = "Add a term that grows with the square of M to the regularizer."

    @abstractmethod
    def value(self, M: Matrix) -> float:
        """Return the penalty; infinity outside the domain."""

    @optional
    def gradient(self, M: Matrix) -> Matrix:
        """Return the gradient. Give it only if the penalty is smooth."""
        raise NotImplementedError

    @optional
    def prox(self, M: Matrix, step: float) -> Matrix:
        """Return the square matrix Z that minimises ``value(Z) + ‖Z - M‖² / (2 step)``.

        Z need be neither symmetric nor PSD; the solver sees to both.
        """
        raise NotImplementedError

    @optional
    def quadratic(self, n_features: int) -> Quadratic:
        """Return the penalty as Frobenius and linear terms, which opens the fastest solvers."""
        raise NotImplementedError

    @optional
    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        """Return a factor in [0, 1] that makes H dual feasible, and the conjugate there.

        The conjugate is the maximum of ``<factor * H, M> - value(M)`` over the M that ``psd``
        allows; a larger number is safe. Return None where no bound exists. If the regularizer has
        a prox and no gradient, H may be unsymmetric: only its symmetric part meets M.
        """
        raise NotImplementedError

    @optional
    def expression(self, M: Any) -> Any:
        """Return :meth:`value` as a cvxpy expression of M."""
        raise NotImplementedError

    def bind(self, data: Binding) -> "Regularizer":
        """Return the regularizer to use on this data. One that depends on data returns a copy."""
        return self

    def restricted(self, space: Space, data: Binding) -> "Regularizer | None":
        """Return the same penalty as a function of a diagonal, or of a low-rank factor.

        What is returned takes the space's parameters wherever this class takes M. Return None for a
        space that you do not know: the core then forms M and uses :meth:`bind`. It does so too for
        a subclass that only inherits this method, since it may have changed the penalty.
        """
        return None

    def outside_span(self, multiple: float) -> float | None:
        """Return the penalty for each dimension in which M is ``multiple`` times the identity.

        Only a penalty that favours no direction outside the span of the rows can answer, and wide
        data is then solved exactly in that span. Others return None.
        """
        return None

    def needs_positive_definite(self) -> bool:
        """Say whether the penalty is infinite unless M is positive definite."""
        return False

    def ignores_diagonal(self) -> bool:
        """Say whether M's diagonal is free of cost. ``dual_bound`` is then given an H with none."""
        return False

    def terms(self) -> list["Regularizer"]:
        """Return the terms of a sum, or just this regularizer."""
        return [self]

    def __add__(self, other: "Regularizer") -> "Sum":
        return Sum(self, other) if isinstance(other, Regularizer) else NotImplemented


class QuadraticRegularizer(Regularizer):
    """A penalty made of Frobenius and linear terms. Everything follows from :meth:`quadratic`."""

    @abstractmethod
    def quadratic(self, n_features: int) -> Quadratic:
        """Return the penalty as Frobenius and linear terms."""

    def value(self, M: Matrix) -> float:
        return self.quadratic(len(M)).value(M)

    def gradient(self, M: Matrix) -> Matrix:
        return self.quadratic(len(M)).gradient(M)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        return self.quadratic(len(H)).dual_bound(H, psd == "constrain")

    def expression(self, M: Any) -> Any:
        return self.quadratic(M.shape[0]).expression(M)


class Sum(Regularizer):
    """``left + right``. Frobenius and linear terms merge into one."""

    def __init__(self, left: Regularizer, right: Regularizer) -> None:
        self.left = left
        self.right = right

    @property
    def remedy(self) -> str:  # type: ignore[override]
        return self.left.remedy

    def offers(self, capability: str) -> bool:
        asked = "quadratic" if capability == "dual_bound" else capability
        return super().offers(capability) and all(term.offers(asked) for term in self.terms())

    def validate(self) -> None:
        self.left.validate()
        self.right.validate()

    def value(self, M: Matrix) -> float:
        return self.left.value(M) + self.right.value(M)

    def gradient(self, M: Matrix) -> Matrix:
        return self.left.gradient(M) + self.right.gradient(M)

    def quadratic(self, n_features: int) -> Quadratic:
        return self.left.quadratic(n_features) + self.right.quadratic(n_features)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        return self.quadratic(len(H)).dual_bound(H, psd == "constrain")

    def expression(self, M: Any) -> Any:
        return self.left.expression(M) + self.right.expression(M)

    def bind(self, data: Binding) -> "Sum":
        return Sum(self.left.bind(data), self.right.bind(data))

    def outside_span(self, multiple: float) -> float | None:
        left, right = self.left.outside_span(multiple), self.right.outside_span(multiple)
        return None if left is None or right is None else left + right

    def needs_positive_definite(self) -> bool:
        return any(term.needs_positive_definite() for term in self.terms())

    def terms(self) -> list[Regularizer]:
        return self.left.terms() + self.right.terms()

    def __repr__(self, *limits: object, **named_limits: object) -> str:
        return f"{self.left!r} + {self.right!r}"
