"""The one model: minimise ``r(M) + C Σ w_k loss(s_k, t_k)``."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from kcml_framework.model.constraints import Constraints, LazyConstraints
from kcml_framework.model.loss import Loss
from kcml_framework.model.operator import ConstraintOperator
from kcml_framework.model.part import checked
from kcml_framework.model.quadratic import Quadratic
from kcml_framework.model.regularizer import Binding, PSDMode, Regularizer
from kcml_framework.support.arrays import Matrix, Vector
from kcml_framework.support.checks import check_choice, check_number
from kcml_framework.support.memory import require_memory

# A little above the native solvers' measured peaks: vectors over constraints, and d × d matrices.
BYTES_PER_CONSTRAINT = 240
_MATRICES_HELD = 64
# The size of a typical distance is needed only roughly.
_SAMPLE_ROWS = 512


class Problem:
    """Data, constraints and parts: everything that a solver needs.

    Parameters
    ----------
    X : array of shape (n, d)
        The rows, in the coordinates to solve in.
    constraints : Doublets, Triplets or LazyConstraints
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
    """

    #: The latest :class:`Monitor` of this problem, through which an error names its iteration.
    monitor: Any = None

    def __init__(
        self,
        X: Matrix,
        constraints: Constraints | LazyConstraints,
        regularizer: Regularizer,
        loss: Loss,
        C: float = 1.0,
        margin: float = 1.0,
        psd: PSDMode = "constrain",
        *,
        convert: Callable[[Matrix], Matrix] = lambda M: M,
        offset: float = 0.0,
    ) -> None:
        check_settings(regularizer, loss, C, margin, psd)
        if reason := loss.refusal(constraints):
            raise ValueError(f"{loss!r} does not go with these constraints: {reason}.")
        self.X = np.ascontiguousarray(X, np.float64)
        self.n_features: int = self.X.shape[1]
        require_memory(
            8 * _MATRICES_HELD * self.n_features**2,
            f"Learning a {self.n_features:,} × {self.n_features:,} matrix with {regularizer!r}",
            "Use fewer dimensions, for example with PCA.",
        )
        self.loss, self.C, self.margin, self.psd, self.offset = loss, C, margin, psd, offset
        self.lazy = constraints if isinstance(constraints, LazyConstraints) else None
        if isinstance(constraints, Constraints):
            self._list(constraints)
        listed = self.lazy or self.constraints
        self.regularizer = regularizer.bind(Binding(self.X, listed, convert))

    def restricted(self, constraints: Constraints) -> "Problem":
        """Return the same problem over other constraints, with the regularizer as it is."""
        problem = copy.copy(self)
        for name in ("reference", "least_size"):
            vars(problem).pop(name, None)
        problem.lazy = None
        problem._list(constraints)
        return problem

    @property
    def constrained(self) -> bool:
        """Whether M must be PSD, by request or for the regularizer's sake."""
        return self.psd == "constrain" or self.regularizer.needs_positive_definite()

    @cached_property
    def quadratic(self) -> Quadratic | None:
        """The regularizer as Frobenius and linear terms, if it is made of them."""
        offered = self.regularizer.offers("quadratic")
        return self.regularizer.quadratic(self.n_features) if offered else None

    @cached_property
    def reference(self) -> float:
        """The size of the starting objective: at M = 0, or the total cost if that is unusable."""
        size = self.total_loss(np.zeros(len(self.costs)))
        return size if 0 < size < np.inf else float(self.costs.sum()) or self.C

    @cached_property
    def least_size(self) -> float:
        """The least of the sizes that the loss and the regularizer have at an ordinary M.

        Either can dwarf the optimum, through a steep loss, a large C or the units of X.
        """
        spread = 2 * float(self.X[:: -(-len(self.X) // _SAMPLE_ROWS)].var(axis=0).sum())
        ordinary = np.eye(self.n_features) * ((self.margin or 1.0) / (spread or 1.0))
        penalty = max(abs(self.penalty(ordinary)), abs(self.penalty(2 * ordinary)))
        return min(self.reference, float(self.costs.sum()) or self.C, penalty or np.inf)

    def objective(
        self, M: Matrix, bias: Vector | None = None, scores: Vector | None = None
    ) -> float:
        """Return the objective at M. Pass ``scores`` if they are known already."""
        scores = self.operator.scores(M, bias) if scores is None else scores
        return self.penalty(M) + self.total_loss(scores) + self.offset

    def penalty(self, M: Matrix) -> float:
        """Return ``r(M)``."""
        return float(checked(self.regularizer, "value", self.regularizer.value(M), ()))

    def total_loss(self, scores: Vector) -> float:
        """Return ``C Σ w_k loss(s_k, t_k)``."""
        with np.errstate(over="ignore"):
            losses = checked(
                self.loss, "value", self.loss.value(scores, self.targets), scores.shape
            )
            return float(self.costs @ losses)

    def multipliers(self, scores: Vector) -> Vector:
        """Return ``α_k = -C w_k loss'(s_k)``, the force with which each constraint acts on M."""
        with np.errstate(over="ignore"):
            slopes = self.loss.derivative(scores, self.targets)
        return -self.costs * checked(self.loss, "derivative", slopes, scores.shape)

    def _list(self, constraints: Constraints) -> None:
        constraints.check_rows(len(self.X))
        require_memory(
            BYTES_PER_CONSTRAINT * len(constraints),
            f"Solving over {len(constraints):,} constraints",
            "Mine fewer neighbours, or use fewer rows.",
        )
        if not constraints.weights.all():
            constraints = constraints[constraints.weights > 0]
        self.constraints = constraints
        self.operator = ConstraintOperator(self.X, constraints)
        self.targets = constraints.targets(self.margin)
        self.costs = self.C * constraints.weights
        self.n_inert = 0
        if self.operator.n_biases == 0:
            inert = self.operator.squared_norms == 0
            # A constant loss stays in the objective, unless it is infinite and would hide the rest.
            if inert.any():
                losses = self.loss.value(np.zeros(len(inert)), self.targets)
                hopeless = inert & np.isinf(checked(self.loss, "value", losses, inert.shape))
                if hopeless.any():
                    self._list(constraints[~hopeless])
            self.n_inert = int(inert.sum())


def check_settings(regularizer: Regularizer, loss: Loss, C: float, margin: float, psd: str) -> None:
    """Refuse a bad value, or a regularizer that no solver could use."""
    check_number("C", C)
    check_number("margin", margin, zero=True)
    check_choice("psd", psd, ("constrain", "project"))
    loss.validate()
    regularizer.validate()
    for term in regularizer.terms():
        if not any(map(term.offers, ("gradient", "prox", "expression"))):
            raise ValueError(f"{term!r} cannot be optimised: give it a gradient or a prox method.")
