"""The one model: minimise ``r(M) + C R(losses)`` for M in a space. R is usually ``Σ w loss``."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.native_geometry import squared_distances
from kcml_framework.model.constraints import BYTES_PER_CONSTRAINT, Constraints, Unlisted
from kcml_framework.model.feasible import feasible_point
from kcml_framework.model.lists import BYTES_PER_CANDIDATE, LazyLists, Lists
from kcml_framework.model.loss import ListLoss, Loss
from kcml_framework.model.operator import ConstraintOperator, ListOperator
from kcml_framework.model.part import Part, UnsupportedError, checked
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.reducer import ReducedLoss, Reducer
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer, value_of
from kcml_framework.model.restriction import bound_in
from kcml_framework.model.space import FullSpace, Point, Space
from kcml_framework.model.splitting import Splitting
from kcml_framework.model.summed import SummedLoss
from kcml_framework.support.arrays import evenly_spaced, typical_size
from kcml_framework.support.checks import check_choice, check_number
from kcml_framework.support.memory import require_memory
from kcml_framework.support.objects import copied
from kcml_framework.support.types import Matrix, Vector

# The size of a typical distance is needed only roughly.
_SAMPLE_ROWS = 512


class Problem:
    """Data, constraints and parts: everything that a solver needs.

    Scores and multipliers are vectors, list after list if the constraints are lists. Each ``M``
    is given as parameters of ``space``.

    Parameters
    ----------
    X : array of shape (n, d)
        The rows, in the coordinates to solve in.
    constraints : Constraints or Unlisted
        Those of weight zero are dropped.
    regularizer, loss : Regularizer, Loss
    C : float
        The weight of the summed loss.
    margin : float
        The target of every score that has no bound of its own.
    psd : {"constrain", "project"}
        Optimise over PSD matrices, or over all symmetric ones.
    convert : callable
        Brings a prior from the user's units into the coordinates of X.
    offset : float
        A constant in the objective.
    space : Space, optional
        Where M lives; by default, among all symmetric matrices.
    backend : Backend, optional
        Where the products run.
    reducer : Reducer, optional
        What makes one number of the losses; by default, their weighted sum.
    """

    #: The latest :class:`Monitor` of this problem, through which an error names its iteration.
    monitor: Any = None

    def __init__(
        self,
        X: Matrix,
        constraints: Constraints | Unlisted,
        regularizer: Regularizer,
        loss: Loss,
        C: float = 1.0,
        margin: float = 1.0,
        psd: PSDMode = "constrain",
        *,
        convert: Callable[[Matrix], Matrix] = lambda M: M,
        offset: float = 0.0,
        space: Space | None = None,
        backend: Backend | None = None,
        reducer: Reducer | None = None,
    ) -> None:
        check_settings(regularizer, loss, C, margin, psd, reducer)
        self.n_features: int = np.shape(X)[1]
        self.space = space or FullSpace(self.n_features)
        self.backend = backend_for(backend)
        self.X = self.space.rows(X)
        self.space.require_memory(repr(regularizer))
        self.loss = loss
        self.C = C
        self.margin = margin
        self.psd = psd
        self.offset = self._given_offset = offset
        as_given = constraints
        constraints = loss.arranged(constraints)
        short = isinstance(constraints, LazyLists) and not constraints.too_long
        listed = cast(LazyLists, constraints).whole() if short else constraints
        self.lazy = constraints if isinstance(constraints, Unlisted) else None
        if reducer and reducer.offers("factor"):
            self.C = C * reducer.factor(constraints, self.X)
            reducer = None
        #: The reducer, unless it is a multiple of the sum. That multiple is then part of ``C``.
        self.reducer = reducer
        # Constraints that are not listed count in a reducer too, with a loss of zero.
        counted = reducer and self.lazy and loss.vanishes()
        self._total_weight = constraints.total_weight(self.X) if counted else 0.0
        if isinstance(listed, Constraints):
            self.lazy = None
            self._list(listed)
        if isinstance(as_given, Constraints):
            same = as_given is constraints
            as_given = self.constraints if same else as_given[as_given.weights > 0]
        self._data = Binding(self.X, as_given, convert, self.backend)
        self._bind(regularizer)
        start = None if self.space.quadratic else self.space.start()
        if start is not None and self.penalty(0 * start) == 0 < self.penalty(start + 1):
            raise UnsupportedError(
                f"{regularizer!r} only shrinks the map, which changes no cosine, so there is no "
                "minimum. Add Frobenius(), which holds the map near its start."
            )

    def restricted(self, constraints: Constraints) -> "Problem":
        """Return the same problem over other constraints, with the regularizer as it is."""
        problem = self._copy()
        problem.lazy = None
        problem._list(constraints)
        return problem

    def with_regularizer(self, regularizer: Regularizer) -> "Problem":
        """Return the same problem with another regularizer, which is bound to its data already."""
        problem = self._copy("quadratic", "splitting")
        problem.regularizer = regularizer
        return problem

    def _copy(self, *stale: str) -> "Problem":
        """Return a copy without the cached sizes, and without these other cached values."""
        problem = copy.copy(self)
        for name in ("reference", "least_size", *stale):
            vars(problem).pop(name, None)
        return problem

    def with_offset(self, constant: float) -> "Problem":
        """Return the same problem with a constant added to its objective."""
        return copied(
            self, offset=self.offset + constant, _given_offset=self._given_offset + constant
        )

    def convex_relative(self) -> "Problem":
        """Return the problem with each part that is not convex replaced by its convex relative."""
        problem = self._copy("quadratic", "splitting")
        if not self.regularizer.convex:
            problem._bind(self._unbound.convex_relative())
        if not self.loss.convex:
            problem.loss = self.loss.convex_relative()
            if self.lazy is None:
                problem._list(self.constraints)
        return problem

    def sample(self) -> "Problem":
        """Return the problem itself if its constraints are listed, and otherwise some of them."""
        if self.lazy is None:
            return self
        point = self.sized(self.space.identity(), self.margin or 1.0)
        return self.restricted(self.lazy.find_at(self.X, point, np.inf, len(self.X), 0))

    def sized(self, M: Matrix, distance: float) -> Point:
        """Return the multiple of M that gives the typical fixed pair this squared distance."""
        pairs = (self.lazy.fixed if self.lazy else self.constraints).terms()[0].reshape(-1, 2)
        distances = squared_distances(Point(self.space, M).map(self.X), pairs)
        typical = typical_size(distances)
        return Point(self.space, self.space.scaled(M, distance / typical))

    @property
    def constrained(self) -> bool:
        """Whether M must be PSD: by request, for one of the parts, or as a factor's square."""
        forced = self.regularizer.needs_positive_definite() or self.loss.takes_roots
        return self.psd == "constrain" or forced or not self.space.linear

    @property
    def convex(self) -> bool:
        """Whether every local minimum is the optimum."""
        return self.space.linear and not self.nonconvex_parts

    @property
    def nonconvex_parts(self) -> list[Part]:
        """The loss and the regularizer, or those of the two that are not convex."""
        return [part for part in (self.loss, self._unbound) if not part.convex]

    @property
    def has_convex_relative(self) -> bool:
        """Whether some part is not convex, and each such part names a convex one to start from."""
        parts = self.nonconvex_parts
        return bool(parts) and all(part.offers("convex_relative") for part in parts)

    @property
    def nonconvex(self) -> bool:
        """Whether the losses are not convex in M, with no convex start. Long steps then overfit."""
        return not (self.space.quadratic and (self.loss.convex or self.has_convex_relative))

    @property
    def over_lists(self) -> bool:
        """Whether the loss sees a whole list of scores at a time."""
        return isinstance(self.loss, ListLoss)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The regularizer as Frobenius and linear terms, if it is made of them."""
        offered = self.regularizer.offers("quadratic")
        return self.regularizer.quadratic(self.n_features) if offered else None

    @cached_property
    def splitting(self) -> Splitting | None:
        """The regularizer's terms, if its dual bound must be put together from theirs."""
        regularizer = self.regularizer
        if regularizer.offers("dual_bound") and not regularizer.is_set():
            return None
        return Splitting(
            regularizer, self.n_features, "constrain" if self.constrained else "project"
        )

    def feasible(self, M: Matrix) -> Matrix:
        """Return M or, if it lies outside a set of the regularizer's, a point near it inside."""
        terms = [term for term in self.regularizer.terms() if not term.offers("gradient")]
        terms = [term for term in terms if term.offers("prox")]
        return feasible_point(terms, self.space, M, self.constrained)

    @cached_property
    def reference(self) -> float:
        """The size of the starting objective: at M = 0, or the total cost if that is unusable."""
        size = self.total_loss(np.zeros(self.targets.size)) + self.offset - self._given_offset
        return size if 0 < size < np.inf else float(self.costs.sum()) or self.C

    @cached_property
    def least_size(self) -> float:
        """The least of the sizes that the loss and the regularizer have at an ordinary M.

        Either can dwarf the optimum, through a steep loss, a large C or the units of X.
        """
        spread = 2 * float(evenly_spaced(self.X, _SAMPLE_ROWS).var(0, np.float64).sum())
        size = (self.margin or 1.0) / (spread or 1.0)
        identity = self.space.identity()
        penalty = max(abs(self.penalty(self.space.scaled(identity, k * size))) for k in (1, 2))
        return min(self.reference, float(self.costs.sum()) or self.C, penalty or np.inf)

    def objective(
        self, M: Matrix, bias: Vector | None = None, scores: Vector | None = None
    ) -> float:
        """Return the objective at M. Pass ``scores`` if they are known already."""
        scores = self.operator.scores(M, bias) if scores is None else scores
        return self.penalty(M) + self.total_loss(scores) + self.offset

    def all_violated(self) -> float:
        """Return the summed objective at M = 0, where every unlisted triplet is violated."""
        assert self.lazy is not None
        each = float(self.loss.value(np.zeros(1), np.full(1, float(self.margin)))[0])
        total = self.C * each * self.lazy.total_weight(self.X)
        return self.penalty(0 * self.space.identity()) + self.offset + total

    def penalty(self, M: Matrix) -> float:
        """Return ``r(M)``."""
        return value_of(self.regularizer, M)

    def total_loss(self, scores: Vector) -> float:
        """Return ``C R(losses)``."""
        return self.summed.value(scores)

    def multipliers(self, scores: Vector) -> Vector:
        """Return α, minus the derivative of the total loss in each score."""
        return self.summed.multipliers(scores)

    def _bind(self, regularizer: Regularizer) -> None:
        self._unbound = regularizer
        if isinstance(self.space, FullSpace):
            self.regularizer = regularizer.bind(self._data)
        else:
            self.regularizer = bound_in(self.space, regularizer, self._data)

    def _list(self, constraints: Constraints) -> None:
        constraints.check_rows(len(self.X))
        width = constraints.indices.shape[1] - 1
        each = BYTES_PER_CANDIDATE * width if self.over_lists else BYTES_PER_CONSTRAINT
        work = f"Solving over {len(constraints):,} constraints"
        require_memory(len(constraints) * each, work, "Mine fewer neighbours, or use fewer rows.")
        if not constraints.weights.all():
            constraints = constraints[constraints.weights > 0]
        self.constraints = constraints
        kind = ListOperator if isinstance(constraints, Lists) else ConstraintOperator
        self.operator = kind(self.X, constraints, self.space, self.backend)
        self.targets, self.shifts = constraints.targets(self.margin), constraints.shifts()
        if self.loss.takes_cosines:
            # At a temperature of 1, a candidate's score is its cosine less 1.
            self.targets = cast(Lists, constraints).signed_counts()
            self.shifts = np.ones(self.targets.shape)
        self.costs = self.C * constraints.weights
        self.offset = self._given_offset + self.C * self.loss.constant(constraints)
        self.summed = SummedLoss(self.loss, self.targets, self.costs, self.shifts)
        if self.reducer:
            unlisted = self._total_weight - constraints.weights.sum()
            weights = np.append(constraints.weights, [unlisted] if unlisted > 0 else [])
            self.summed = ReducedLoss.of(self.summed, self.reducer, self.C, weights)
            self.costs = self.summed.costs
        self._drop_infinite()

    @property
    def n_inert(self) -> int:
        """How many constraints no M can affect."""
        counted = self.operator.n_biases == 0 and not self.over_lists
        return self._n_dropped + int(np.sum(self.operator.squared_norms == 0)) if counted else 0

    def _drop_infinite(self) -> None:
        """Drop the constraints that no M can affect and whose loss is infinite."""
        self._n_dropped = 0
        if self.operator.n_biases or self.over_lists:
            return
        with np.errstate(all="ignore"):
            losses = self.loss.value(np.zeros(len(self.costs)), self.targets)
        infinite = np.isinf(checked(self.loss, "value", losses, self.costs.shape))
        if infinite.any() and (infinite := infinite & (self.operator.squared_norms == 0)).any():
            self._list(self.constraints[~infinite])
            self._n_dropped = int(infinite.sum())


def check_settings(
    regularizer: Regularizer,
    loss: Loss,
    C: float,
    margin: float,
    psd: str,
    reducer: Reducer | None = None,
) -> None:
    """Refuse a bad value, parts that do not go together, or a regularizer that nothing solves."""
    check_number("C", C)
    check_number("margin", margin, zero=True)
    check_choice("psd", psd, ("constrain", "project"))
    for part in filter(None, (loss, regularizer, reducer)):
        part.validate()
    if reducer and isinstance(loss, ListLoss) and not reducer.offers("factor"):
        raise UnsupportedError(
            f"{reducer!r} needs a loss on single scores, and {loss!r} sees whole lists. "
            "Reduce those by their sum or their mean."
        )
    for term in regularizer.terms():
        if not any(map(term.offers, ("gradient", "prox", "expression"))):
            raise ValueError(f"{term!r} cannot be optimised: give it a gradient or a prox method.")
        if term.is_set() and psd != "constrain":
            raise UnsupportedError(
                f'Projecting M after the fit could move it out of {term!r}. Use `psd="constrain"`.'
            )
