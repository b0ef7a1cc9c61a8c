"""Constraint sets, which say which rows should be close and which far; and their miner."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.part import Part
from kcml_framework.model.space import DiagonalSpace, Point
from kcml_framework.support.arrays import numbered
from kcml_framework.support.memory import require_memory
from kcml_framework.support.objects import copied
from kcml_framework.support.types import Indices, Mask, Matrix, Vector
from kcml_framework.support.validation import (
    check_amounts,
    check_pair_labels,
    check_range,
    check_row_numbers,
)

# A little above the native solvers' measured peak.
BYTES_PER_CONSTRAINT = 240


class Constraints(ABC):
    """A listed set of constraints, each scoring a signed sum of squared distances plus a bias.

    Every array attribute has one entry for each constraint, so that a set can be indexed like an
    array: ``constraints[:10]``, ``constraints[mask]``.
    """

    indices: Indices
    weights: Vector

    def __init__(self, indices: ArrayLike, width: int, weights: ArrayLike | None) -> None:
        self.indices = check_row_numbers(indices, width)
        self.weights = (
            np.ones(len(self)) if weights is None else check_amounts("weights", weights, len(self))
        )

    @abstractmethod
    def terms(self) -> tuple[Indices, Matrix]:
        """Return each score's pairs of rows, shape (N, T, 2), and their coefficients, (N, T)."""

    @abstractmethod
    def similar_pairs(self) -> Indices:
        """Return the ordered pairs that should be close, with repeats."""

    @abstractmethod
    def agreement(self, distances: Matrix) -> float:
        """Rate from 0 to 1 how well the distances of :meth:`terms` agree with the constraints."""

    def targets(self, margin: float) -> Vector:
        """Return the value that each score should reach."""
        return np.full(len(self), float(margin))

    def shifts(self) -> Matrix | None:
        """Return what the loss should add to each score, in the shape of the targets, or None."""
        return None

    def bias_terms(self) -> tuple[Vector, Indices] | None:
        """Return the sign of the bias in each score and which bias it is, or None for no bias."""
        return None

    @property
    def fixed(self) -> Self:
        """The constraints that do not depend on M: all, since they are listed."""
        return self

    def total_weight(self, X: Matrix) -> float:
        """Return the summed weight of the constraints."""
        return float(self.weights.sum())

    def labelled_pairs(self) -> tuple[Indices, Mask, Vector]:
        """Return every pair in the constraints, whether it should be near, and its weight."""
        pairs, signs = self.terms()
        weights = np.broadcast_to(self.weights[:, None], signs.shape)
        return pairs.reshape(-1, 2), signs.ravel() < 0, weights.ravel()

    def check_rows(self, n_rows: int) -> None:
        """Refuse row numbers that an X of ``n_rows`` rows does not have."""
        check_range(self.indices, n_rows)

    def renumbered(self, numbers: Indices) -> Self:
        """Return the same constraints, with row i called ``numbers[i]``."""
        return copied(self, indices=numbers[self.indices])

    def joined(self, other: "Constraints") -> Self:
        """Return these constraints followed by others of the same kind."""
        return self._changed(lambda name, own: np.concatenate([own, getattr(other, name)]))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, selection: Indices | Mask | slice) -> Self:
        return self._changed(lambda _, own: own[selection])

    def _changed(self, change: Callable[[str, Any], Any]) -> Self:
        """Return a copy with each array changed, given its name."""
        fields = vars(self).items()
        return copied(
            self, **{name: change(name, own) for name, own in fields if isinstance(own, np.ndarray)}
        )

    def __repr__(self) -> str:
        return f"<{len(self):,} {type(self).__name__}>"


class Doublets(Constraints):
    """Pairs of rows, each marked similar or not.

    Parameters
    ----------
    indices : array of shape (N, 2)
        Row numbers, counted from 0.
    similar : array of shape (N,)
        True or +1 for a similar pair, False or -1 for a dissimilar one.
    bounds : array of shape (N,), optional
        A squared distance for each pair, which a similar pair should stay below and a dissimilar
        one above. Without bounds, one threshold is learned for all pairs.
    weights : array of shape (N,), optional
        A weight of 2 counts a pair twice.
    """

    def __init__(
        self,
        indices: ArrayLike,
        similar: ArrayLike,
        bounds: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        super().__init__(indices, 2, weights)
        self.similar = check_pair_labels(similar, len(self))
        self.bounds = None if bounds is None else check_amounts("bounds", bounds, len(self))

    @property
    def signs(self) -> Vector:
        """The paper's h: -1 for a similar pair and +1 for a dissimilar one."""
        return np.where(self.similar, -1.0, 1.0)

    def terms(self) -> tuple[Indices, Matrix]:
        return self.indices[:, None, :], self.signs[:, None]

    def similar_pairs(self) -> Indices:
        return self.indices[self.similar]

    def agreement(self, distances: Matrix) -> float:
        if self.similar.all() or not self.similar.any():
            return 0.5
        # The area under the ROC curve. scikit-learn's checks would take a third of a quick fit.
        places = numbered(distances[:, 0])
        near, far = (
            np.bincount(places, self.weights * kind) for kind in (self.similar, ~self.similar)
        )
        return float(far @ (near.cumsum() - near / 2) / (near.sum() * far.sum()))

    def targets(self, margin: float) -> Vector:
        return super().targets(margin) if self.bounds is None else self.signs * self.bounds

    def bias_terms(self) -> tuple[Vector, Indices] | None:
        return (self.signs, np.zeros(len(self), np.int64)) if self.bounds is None else None


class _Ordering(Constraints):
    """Constraints that each ask one pair of rows to be farther apart than another."""

    #: The columns of ``indices`` that hold the far pair, and the near pair.
    _ENDS: ClassVar[list[list[int]]]

    def terms(self) -> tuple[Indices, Matrix]:
        pairs = np.take(self.indices, self._ENDS, axis=1)
        return pairs, np.broadcast_to([1.0, -1.0], (len(self), 2))

    def similar_pairs(self) -> Indices:
        return self.indices[:, :2]

    def agreement(self, distances: Matrix) -> float:
        outcomes = np.sign(distances[:, 0] - distances[:, 1])
        return float(np.average(outcomes, weights=self.weights) + 1) / 2


class Triplets(_Ordering):
    """Rows (anchor, near, far): the anchor should be closer to the second than to the third.

    Parameters
    ----------
    indices : array of shape (N, 3)
        Row numbers, counted from 0.
    weights : array of shape (N,), optional
        A weight of 2 counts a triplet twice.
    """

    _ENDS: ClassVar[list[list[int]]] = [[0, 2], [0, 1]]

    def __init__(self, indices: ArrayLike, weights: ArrayLike | None = None) -> None:
        super().__init__(indices, 3, weights)


class CountedTriplets(Triplets):
    """Triplets of which each stands for ``counts`` equal ones, among rows that are copies."""

    def __init__(self, indices: ArrayLike, counts: Vector, weights: Vector | None = None) -> None:
        super().__init__(indices, counts if weights is None else counts * weights)
        self.counts = counts

    @classmethod
    def of(cls, triplets: Triplets) -> "CountedTriplets":
        """Return each of these triplets at its full count, without the weight of a sample."""
        return cls(triplets.indices, getattr(triplets, "counts", np.ones(len(triplets))))

    def __repr__(self) -> str:
        return f"<{len(self):,} Triplets>"


class Quadruplets(_Ordering):
    """Rows (a, b, c, e): a should be closer to b than c is to e.

    Parameters
    ----------
    indices : array of shape (N, 4)
        Row numbers, counted from 0.
    weights : array of shape (N,), optional
        A weight of 2 counts a quadruplet twice.
    """

    _ENDS: ClassVar[list[list[int]]] = [[2, 3], [0, 1]]

    def __init__(self, indices: ArrayLike, weights: ArrayLike | None = None) -> None:
        super().__init__(indices, 4, weights)


class Unlisted(ABC):
    """Constraints that are too many to list, of which those that matter can be found for any M."""

    @property
    @abstractmethod
    def fixed(self) -> Doublets:
        """Pairs that do not depend on M. They set the scale, and a regularizer may act on them."""

    @abstractmethod
    def find_at(self, X: Matrix, point: Point, margin: float, size: int, seed: int) -> Constraints:
        """List the constraints that matter at this M, or a weighted sample of about ``size``."""

    def total_weight(self, X: Matrix) -> float:
        """Return the summed weight of all the constraints. Override it to count without listing."""
        point = Point(DiagonalSpace(X.shape[1]), np.ones(X.shape[1]))
        return sum(float(each.weights.sum()) for each in self.pieces(X, point, np.inf, len(X)))

    def pieces(self, X: Matrix, point: Point, margin: float, size: int) -> Iterator[Constraints]:
        """Yield the constraints that matter at this M, in one or more pieces."""
        yield self.find_at(X, point, margin, size, 0)

    def merged(self, X: Matrix) -> "Unlisted":
        """Return the same constraints, but listing equal ones once, as :class:`CountedTriplets`."""
        return self

    def similar_pairs(self) -> Indices:
        """Return the ordered pairs that should be close."""
        return self.fixed.similar_pairs()


class Census(NamedTuple):
    """The triplets at one M: all the violated ones in sum, and some near the margin one by one."""

    #: The summed weight of the violated triplets, and their ``Σ w A`` as the space holds it.
    weight: float
    H: Matrix
    listed: CountedTriplets
    #: Which of the listed triplets are in those sums.
    violated: Mask


class LazyConstraints(Unlisted):
    """Triplets that are too many to list, of which the violated ones can be found for any M."""

    @abstractmethod
    def find(self, X: Matrix, M: Matrix, margin: float, size: int, seed: int) -> Triplets:
        """List every triplet whose score under M is below ``margin``, and some that nearly are.

        If there are many more than ``size``, return instead a random sample of about that size,
        with weights above 1 that make it stand for them all. An infinite ``margin`` asks for every
        triplet.
        """

    def find_at(self, X: Matrix, point: Point, margin: float, size: int, seed: int) -> Triplets:
        """Like :meth:`find`, in any space. Override it so that no dense M need be formed."""
        return self.find(X, point.matrix(), margin, size, seed)

    def pieces(self, X: Matrix, point: Point, margin: float, size: int) -> Iterator[Triplets]:
        """Yield all that :meth:`find` would list. Override it to hold only ``size`` at a time."""
        while not is_complete(found := self.find_at(X, point, margin, size, 0)):
            size = 2 * max(size, int(found.weights.sum()))
            require_memory(
                BYTES_PER_CONSTRAINT * size // 2,
                f"Listing the {size // 2:,} or so triplets that are still violated",
                "Raise `max_iter`, or use fewer rows.",
            )
        yield found

    def census(self, X: Matrix, point: Point, margin: float, size: int, seed: int | None) -> Census:
        """Sum the violated triplets without holding them. This lets a fit have millions of them.

        With no ``seed``, list the ``size`` triplets that the least change of M would move across
        the margin. With one, list a weighted sample of all triplets that favours those.
        """
        raise NotImplementedError


def is_complete(found: Constraints) -> bool:
    """Say whether these are all the triplets that have a loss, and not a sample."""
    return isinstance(found, Triplets) and bool(
        (found.weights == getattr(found, "counts", 1)).all()
    )


class Miner(Part, ABC):
    """Turns class labels into constraints."""

    #: What ``y`` holds: ``"classes"``; ``"target"``, a number of unit variance for each row; or
    #: ``"matches"``, a :class:`Matches` of the queries and documents that the rows are.
    takes: ClassVar[str] = "classes"
    #: If set, a number for each row, and rows are compared only with those of the same number.
    row_groups: Indices | None = None
    _backend: Backend | None = None

    @property
    def backend(self) -> Backend:
        """Where to search for neighbours."""
        return backend_for(self._backend)

    def on(self, backend: Backend) -> Self:
        """Return a copy that searches on this backend."""
        return copied(self, _backend=backend)

    def without(self, rows: Indices) -> Self:
        """Return the miner for the data less these rows."""
        groups = self.row_groups
        return self if groups is None else copied(self, row_groups=np.delete(groups, rows))

    @abstractmethod
    def mine(self, X: Matrix, y: Indices, random: np.random.RandomState) -> Constraints | Unlisted:
        """Return constraints on the rows of X. Classes are numbered from 0 in ``y``."""

    def neighbors_wanted(self) -> tuple[int, int]:
        """Return how many rows of its own class, and of others, each row needs.

        The learner warns of the classes that are too small for this.
        """
        return 1, 1
