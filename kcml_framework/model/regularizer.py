"""The interface of a regularizer, and sums and multiples of regularizers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Literal, TypeAlias

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.geometry import Geometry
from kcml_framework.model.constraints import Constraints, Unlisted
from kcml_framework.model.part import Part, checked, optional, with_constraints
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.space import Space
from kcml_framework.support.array_api import portable
from kcml_framework.support.checks import check_number
from kcml_framework.support.types import Indices, Matrix

PSDMode: TypeAlias = Literal["constrain", "project"]


@dataclass(frozen=True)
class Binding:
    """The data that a part may depend on, in the solver's coordinates."""

    X: Matrix
    constraints: Constraints | Unlisted
    #: Brings a Mahalanobis matrix from the user's units into the solver's coordinates.
    convert: Callable[[Matrix], Matrix] = lambda M: M
    backend: Backend = field(default_factory=backend_for)

    def geometry(self, pairs: Indices) -> Geometry:
        """Return what computes the distances and the scatter of these pairs of rows."""
        return self.backend.pair_geometry(self.X, pairs)


class Regularizer(Part, ABC):
    """A penalty on the symmetric d × d matrix M. They add with ``+``, and scale as ``0.5 * r``.

    It needs :meth:`value`, and :meth:`gradient` or :meth:`prox`; each further method allows more
    solvers.
    """

    #: If False, a fit finds a local minimum, proves nothing, and says so.
    convex: ClassVar[bool] = True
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
        """Return :meth:`value` as a cvxpy expression of M.

        If it needs constraints, return a pair: the expression and a list of them.
        """
        raise NotImplementedError

    @optional
    def convex_relative(self) -> "Regularizer":
        """If this penalty is not convex, return a convex one whose solution is a good start."""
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

    def is_set(self) -> bool:
        """Say whether the penalty is zero wherever it is finite, as in a :class:`FeasibleSet`."""
        return False

    def terms(self) -> list["Regularizer"]:
        """Return the terms of a sum, or just this regularizer."""
        return [self]

    def __add__(self, other: "Regularizer") -> "Sum":
        return Sum(self, other) if isinstance(other, Regularizer) else NotImplemented

    def __mul__(self, factor: float) -> "Regularizer":
        if not isinstance(factor, Real):
            return NotImplemented
        return Scaled(factor, self)

    def __rmul__(self, factor: float) -> "Regularizer":
        return self.__mul__(factor)


class QuadraticRegularizer(Regularizer):
    """A penalty made of Frobenius and linear terms. Everything follows from :meth:`quadratic`."""

    @abstractmethod
    def quadratic(self, n_features: int) -> Quadratic:
        """Return the penalty as Frobenius and linear terms."""

    @portable
    def value(self, M: Matrix) -> float:
        return self.quadratic(len(M)).value(M)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return self.quadratic(len(M)).gradient(M)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        return self.quadratic(len(H)).dual_bound(H, psd == "constrain")

    def expression(self, M: Any) -> Any:
        return self.quadratic(M.shape[0]).expression(M)


@dataclass(eq=False, repr=False)
class Sum(Regularizer):
    """``left + right``. Frobenius and linear terms merge into one."""

    left: Regularizer
    right: Regularizer

    @property
    def remedy(self) -> str:  # type: ignore[override]
        return self.left.remedy

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.left.convex and self.right.convex

    def offers(self, capability: str) -> bool:
        asked = "quadratic" if capability == "dual_bound" else capability
        terms = [term for term in self.terms() if asked != "convex_relative" or not term.convex]
        return super().offers(capability) and all(term.offers(asked) for term in terms)

    def validate(self) -> None:
        self.left.validate()
        self.right.validate()

    @portable
    def value(self, M: Matrix) -> float:
        return self.left.value(M) + self.right.value(M)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return self.left.gradient(M) + self.right.gradient(M)

    def quadratic(self, n_features: int) -> Quadratic:
        return self.left.quadratic(n_features) + self.right.quadratic(n_features)

    dual_bound = QuadraticRegularizer.dual_bound

    def expression(self, M: Any) -> Any:
        left, right = (with_constraints(side.expression(M)) for side in (self.left, self.right))
        total = left[0] + right[0]
        constraints = left[1] + right[1]
        return (total, constraints) if constraints else total

    def convex_relative(self) -> "Sum":
        sides = self.left, self.right
        return Sum(*(side if side.convex else side.convex_relative() for side in sides))

    def __mul__(self, factor: float) -> Regularizer:
        return self.left * factor + self.right * factor

    def bind(self, data: Binding) -> "Sum":
        return Sum(self.left.bind(data), self.right.bind(data))

    def outside_span(self, multiple: float) -> float | None:
        left = self.left.outside_span(multiple)
        right = self.right.outside_span(multiple)
        return None if left is None or right is None else left + right

    def needs_positive_definite(self) -> bool:
        return any(term.needs_positive_definite() for term in self.terms())

    def terms(self) -> list[Regularizer]:
        return self.left.terms() + self.right.terms()

    def __repr__(self, **limits: object) -> str:
        return f"{self.left!r} + {self.right!r}"


class Derived(Regularizer):
    """A penalty that has the shape and the domain of its ``source``."""

    source: Regularizer

    @property
    def remedy(self) -> str:  # type: ignore[override]
        return self.source.remedy

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.source.convex

    def is_set(self) -> bool:
        return self.source.is_set()

    def needs_positive_definite(self) -> bool:
        return self.source.needs_positive_definite()

    def ignores_diagonal(self) -> bool:
        return self.source.ignores_diagonal()


@dataclass(eq=False, repr=False)
class Scaled(Derived):
    """``factor * regularizer``, for a factor above zero."""

    factor: float
    regularizer: Regularizer

    @property
    def source(self) -> Regularizer:  # type: ignore[override]
        return self.regularizer

    def offers(self, capability: str) -> bool:
        return super().offers(capability) and self.regularizer.offers(capability)

    def validate(self) -> None:
        check_number("The factor of a regularizer", self.factor)
        self.regularizer.validate()

    @portable
    def value(self, M: Matrix) -> float:
        return self.factor * self.regularizer.value(M)

    @portable
    def gradient(self, M: Matrix) -> Matrix:
        return self.factor * self.regularizer.gradient(M)

    @portable
    def prox(self, M: Matrix, step: float) -> Matrix:
        return self.regularizer.prox(M, self.factor * step)

    def quadratic(self, n_features: int) -> Quadratic:
        form = self.regularizer.quadratic(n_features)
        k = self.factor
        return Quadratic(k * form.curvature, form.centre, k * form.linear, k * form.constant)

    def dual_bound(self, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
        bound = self.regularizer.dual_bound(H / self.factor, psd)
        return None if bound is None else (bound[0], self.factor * bound[1])

    def expression(self, M: Any) -> Any:
        inner, constraints = with_constraints(self.regularizer.expression(M))
        return (self.factor * inner, constraints) if constraints else self.factor * inner

    def convex_relative(self) -> Regularizer:
        return self.regularizer.convex_relative() * self.factor

    def bind(self, data: Binding) -> Regularizer:
        return self.regularizer.bind(data) * self.factor

    def outside_span(self, multiple: float) -> float | None:
        inner = self.regularizer.outside_span(multiple)
        return None if inner is None else self.factor * inner

    def __repr__(self, **limits: object) -> str:
        return f"{self.factor:g} * {self.regularizer!r}"


def value_of(part: Regularizer, M: Matrix) -> float:
    """Return a regularizer's value, once it is known to be a number."""
    return float(checked(part, "value", part.value(M), ()))


def dual_bound(part: Regularizer, H: Matrix, psd: PSDMode) -> tuple[float, float] | None:
    """Return the part's ``dual_bound``, checked."""
    bound = part.dual_bound(H, psd)
    if bound is None:
        return None
    factor, conjugate = checked(part, "dual_bound", bound, (2,))
    return float(factor), float(conjugate)
