"""What is known of pairs of a query and a document: a grade and a weight for each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kcml_framework.support.messages import counted, warn
from kcml_framework.support.types import Indices, Mask, Matrix, Vector
from kcml_framework.support.validation import check_amounts, check_row_numbers, check_weights

#: The grade of a document that is the query itself, and has no place in its ranking.
ITSELF = -1.0
# More documents than can be held, so that a pair has one number.
_STRIDE = 2**32


@dataclass(frozen=True, eq=False)
class Judgements:
    """Distinct pairs, in order. A grade above 0 is a match, and one of 0 a judged negative."""

    pairs: Indices
    grades: Vector
    weights: Vector

    @classmethod
    def of(cls, pairs: Indices, grades: Vector, weights: Vector | None = None) -> Self:
        """Merge repeated pairs. Each keeps its highest grade, and the summed weight of that."""
        pairs, weights = pairs.astype(np.int64), np.ones(len(pairs)) if weights is None else weights
        order = np.flatnonzero(weights)[np.argsort(-grades[weights > 0], kind="stable")]
        _, first, places = np.unique(pairs[order] @ [_STRIDE, 1], True, True)
        agreeing = np.sign(grades[order]) == np.sign(grades[order[first]])[places]
        totals = np.bincount(places, weights[order] * agreeing).astype(np.float64)
        return cls(pairs[order[first]], grades[order[first]], totals)

    @classmethod
    def checked(
        cls,
        matches: ArrayLike | None,
        relevance: ArrayLike | None,
        weights: ArrayLike | None,
        sizes: tuple[int, int],
    ) -> Self:
        """Check a user's matches. Without any, each query matches the document of its number."""
        n_queries, n_documents = sizes
        if matches is None and n_queries != n_documents:
            raise ValueError(
                f"There are {n_queries:,} queries and {n_documents:,} documents, so row i cannot "
                "match row i. Give matches: rows of a query's number and a document's."
            )
        if sparse.issparse(matches):
            raise ValueError("matches is a sparse matrix. Give its row and col as two columns.")
        given = np.tile(np.arange(n_queries), (2, 1)).T if matches is None else matches
        pairs = check_row_numbers(given, 2)
        for column, name, count in ((0, "query", n_queries), (1, "document", n_documents)):
            beyond = pairs[:, column] >= count
            if beyond.any():
                raise ValueError(
                    f"Match {beyond.argmax()} names {name} {pairs[beyond.argmax(), column]}, which "
                    f"is out of range: there are {count:,}, numbered from 0."
                )
        grades: Vector = np.ones(len(pairs))
        if relevance is not None:
            grades = check_amounts("relevance values", relevance, len(pairs))
        _, first, places = np.unique(pairs @ [n_documents, 1], True, True)
        differs = grades != grades[first][places]
        if differs.any():
            twice = counted(len(np.unique(places[differs])), "pair")
            warn(f"Took the highest relevance of the {twice} graded more than once.")
        found = cls.of(pairs, grades, check_weights(weights, len(pairs)))
        if not found.grades.any():
            raise ValueError("No match has a relevance above zero. Give at least one.")
        return found

    def __getitem__(self, chosen: Mask) -> Self:
        return type(self)(self.pairs[chosen], self.grades[chosen], self.weights[chosen])

    def renumbered(self, queries: Indices, documents: Indices) -> Self:
        """Give each query and document the number at its place here. -1 leaves it out."""
        pairs = np.column_stack([queries[self.pairs[:, 0]], documents[self.pairs[:, 1]]])
        inside = (pairs >= 0).all(axis=1)
        return self.of(pairs[inside], self.grades[inside], self.weights[inside])

    def with_selves(self, pairs: Indices) -> Self:
        """Add that each of these documents is its query, unless it is judged already."""
        grades = np.append(self.grades, np.full(len(pairs), ITSELF))
        return self.of(
            np.vstack([self.pairs, pairs]), grades, np.append(self.weights, np.ones(len(pairs)))
        )

    def looked_up(
        self, values: Vector, queries: Indices, documents: Indices, default: float
    ) -> Matrix:
        """Of ``values`` for the pairs, return that of each query with each document in its row."""
        keys = queries[:, None] * _STRIDE + documents
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, values[places], default)

    def best(
        self, asked: Indices, count: int, lots: Vector | None = None
    ) -> tuple[Indices, Matrix]:
        """Return each of these queries' ``count`` documents of highest grade, and their grades.

        -1 makes up for too few. Ties go to the least of the ``lots``, of which each pair has one.
        """
        own = np.flatnonzero(np.isin(self.pairs[:, 0], asked))
        owners = np.searchsorted(asked, self.pairs[own, 0])
        order = own[np.lexsort([*([] if lots is None else [lots[own]]), -self.grades[own], owners])]
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
        documents = np.full((len(asked), count), -1)
        grades = np.zeros((len(asked), count))
        places = (owners[ranks < count], ranks[ranks < count])
        chosen = order[ranks < count]
        documents[places] = self.pairs[chosen, 1]
        grades[places] = self.grades[chosen]
        return documents, grades

    @property
    def most(self) -> int:
        """The most pairs that one query has."""
        return int(np.bincount(self.pairs[:, 0]).max(initial=0))

    @cached_property
    def _keys(self) -> Indices:
        return self.pairs[:, 0] * _STRIDE + self.pairs[:, 1]
