"""Lists: each an anchor with its candidates, for a loss that sees all of their scores at once."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.model.constraints import Constraints, Triplets, Unlisted
from kcml_framework.model.space import Point
from kcml_framework.support.array_api import from_tensor
from kcml_framework.support.memory import require_memory
from kcml_framework.support.types import Indices, Matrix

#: What a fit holds for each candidate of each list.
BYTES_PER_CANDIDATE = 150


class Lists(Constraints):
    """Anchors, each with candidates that should be near it in proportion to their relevance.

    A candidate's score is minus its squared distance from the anchor.

    Parameters
    ----------
    indices : array of shape (N, 1 + K)
        Row numbers: each anchor, and then its K candidates.
    relevance : array of shape (N, K)
        Not negative, and above zero somewhere in each list. Each list's are scaled to sum to 1.
    counts : array of shape (N, K), optional
        How many rows each candidate stands for; the logarithm is added to its score. To fill a
        short list, repeat a candidate of no relevance and share its count among the copies.
    weights : array of shape (N,), optional
        A weight of 2 counts a list twice.
    """

    #: What the loss's targets are. A loss takes only lists that hold what it understands.
    holds: ClassVar[str] = "relevance"

    def __init__(
        self,
        indices: ArrayLike,
        relevance: ArrayLike,
        counts: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> None:
        try:
            width = max(np.shape(from_tensor(indices))[-1], 2)
        except (ValueError, IndexError):
            raise ValueError("Lists must be row numbers in an array of shape (N, 1 + K).") from None
        super().__init__(indices, width, weights)
        self.values = self._as_targets(self._table("relevance", relevance))
        self.counts = None if counts is None else self._table("counts", counts)
        if self.counts is not None and not (self.counts > 0).all():
            raise ValueError("The counts must be above zero. Leave out a candidate that has none.")

    @classmethod
    def of_triplets(cls, triplets: Triplets) -> "Lists":
        """Make one list of each anchor and near row, with all their far rows beside the near one.

        A triplet's weight becomes its far row's count.
        """
        heads, owners, sizes = np.unique(
            triplets.indices[:, :2], axis=0, return_inverse=True, return_counts=True
        )
        require_memory(
            BYTES_PER_CANDIDATE * len(heads) * int(sizes.max()),
            f"Making {len(heads):,} lists of up to {sizes.max():,} far rows",
            "Give each anchor fewer far rows.",
        )
        slots = np.arange(sizes.max())
        sizes = sizes[:, None]
        order = np.argsort(owners.ravel(), kind="stable")
        chosen = order[np.cumsum(sizes, axis=0) - sizes + slots % sizes]
        copies = (len(slots) - 1 - slots % sizes) // sizes + 1
        counts = np.column_stack([np.ones(len(heads)), triplets.weights[chosen] / copies])
        relevance = np.broadcast_to(np.arange(counts.shape[1]) == 0, counts.shape)
        return cls(np.hstack([heads, triplets.indices[chosen, 2]]), relevance, counts)

    def pairs(self) -> Indices:
        """Return the two rows of each score, in shape (N, K, 2)."""
        return np.stack(np.broadcast_arrays(self.indices[:, :1], self.indices[:, 1:]), axis=2)

    def terms(self) -> tuple[Indices, Matrix]:
        return self.pairs(), np.where(self.values > 0, -1.0, 1.0)

    def similar_pairs(self) -> Indices:
        return self.pairs()[self.values > 0]

    def agreement(self, distances: Matrix) -> float:
        nearest = distances == distances.min(axis=1, keepdims=True)
        merits = (self._merits() * nearest).sum(axis=1) / nearest.sum(axis=1)
        return float(np.average(merits, weights=self.weights))

    def targets(self, margin: float) -> Matrix:
        return self.values

    def shifts(self) -> Matrix | None:
        return None if self.counts is None else np.log(self.counts)

    def signed_counts(self) -> Matrix:
        """Return how many rows each candidate stands for, negated if they are not relevant."""
        return np.where(self.values > 0, 1.0, -1.0) * (1 if self.counts is None else self.counts)

    def _merits(self) -> Matrix:
        """Rate from 0 to 1 how good each candidate is to have as the nearest."""
        return self.values / self.values.max(axis=1, keepdims=True)

    def _as_targets(self, values: Matrix) -> Matrix:
        totals = values.sum(axis=1, keepdims=True)
        wrong = (values.min(axis=1) < 0) | (totals[:, 0] <= 0)
        if wrong.any():
            raise ValueError(
                f"List {np.argmax(wrong)} has a negative relevance, or none above zero. "
                "Mend it or drop it."
            )
        return values / totals

    def _table(self, name: str, values: ArrayLike) -> Matrix:
        table = np.asarray(from_tensor(values), np.float64)
        shape = self.indices[:, 1:].shape
        if table.shape != shape or not np.isfinite(table).all():
            raise ValueError(
                f"The {name} must be a finite number for each candidate, in shape {shape}; got "
                f"shape {table.shape}."
            )
        return table


class TargetLists(Lists):
    """Lists that hold, in place of a relevance, each candidate's target less its anchor's."""

    holds = "differences"

    def similar_pairs(self) -> Indices:
        best = np.abs(self.values).argmin(axis=1)
        return np.column_stack([self.indices[:, 0], self.indices[np.arange(len(self)), best + 1]])

    def _merits(self) -> Matrix:
        squares = self.values**2
        return 1 - squares / (squares.max() or 1.0)

    def _as_targets(self, values: Matrix) -> Matrix:
        return values


class PairLists(Lists):
    """Lists of any pairs of rows, with no anchor. A loss makes them of the constraints it is given.

    ``pairs`` has shape (N, K, 2). ``values``, of shape (N, K), is above zero for a pair that should
    be near and below zero for one that should be far; its size is the pair's weight in its list.
    """

    holds = "pairs"

    def __init__(self, pairs: Indices, values: Matrix, weights: ArrayLike | None = None) -> None:
        Constraints.__init__(self, pairs.reshape(len(pairs), -1), 2 * pairs.shape[1], weights)
        self.values = np.array(values, np.float64)
        self.counts = None

    def pairs(self) -> Indices:
        return self.indices.reshape(len(self), -1, 2)


class LazyLists(Unlisted):
    """Lists with too many candidates to hold, of which the near ones can be found for any M."""

    #: The kind of list that :meth:`near` gives.
    kind: type[Lists] = Lists
    #: How many candidates :meth:`whole` lists, and whether it is much quicker to sample them.
    n_candidates: int
    too_long: bool

    @abstractmethod
    def near(self, mapped: Matrix, seed: int) -> Lists:
        """List each anchor's nearest candidates among these rows, and a sample of the others."""

    def find_at(self, X: Matrix, point: Point, margin: float, size: int, seed: int) -> Lists:
        return self.near(point.map(X), seed)

    @abstractmethod
    def whole(self) -> Lists:
        """List every candidate of every anchor."""
