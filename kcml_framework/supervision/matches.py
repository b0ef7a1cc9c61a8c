"""Queries, and the documents that match them."""

from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kcml_framework.model.backends import Backend, backend_for
from kcml_framework.model.constraint_checks import check_amounts, check_row_numbers
from kcml_framework.model.constraints import Constraints, Doublets
from kcml_framework.supervision.base import Rating, shuffled
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.given import Given
from kcml_framework.support.arrays import first_copies
from kcml_framework.support.types import Indices, Matrix, Vector

#: The scorings look at this many documents for each query.
DEPTH = 10
# A rating is of at most this many queries, among their matches and this many other documents.
_RATED_QUERIES = 1000
_RATED_DOCUMENTS = 4000


class Matches(Given):
    """Which documents are relevant to which queries, and how much.

    The rows are the queries followed by the documents; ``pairs`` numbers each kind from 0. Whatever
    is not listed is taken to be irrelevant, and a query with no match counts for nothing.
    """

    measure = f"nDCG@{DEPTH}"
    scorings = ("ndcg", "mrr", "recall")
    tuner = "MetricLearnerCV().fit_search"
    # A search starts from the plain cosine, and its learners bring their own scaling.
    scalable = tries_cosine = False

    def __init__(self, pairs: Indices, relevance: Vector, n_queries: int, n_documents: int) -> None:
        order = np.lexsort(pairs.T[::-1])
        self.matches, self.relevance = pairs[order], relevance[order]
        self.n_queries, self.n_documents = n_queries, n_documents
        #: The queries that have a match.
        self.asked = np.unique(pairs[:, 0])
        self._keys = self.matches @ [n_documents, 1]
        linked = Doublets(self.matches + np.array([0, n_queries]), np.ones(len(pairs), bool))
        super().__init__(linked, n_queries + n_documents)

    @classmethod
    def checked(
        cls,
        matches: ArrayLike | None,
        relevance: ArrayLike | None,
        n_queries: int,
        n_documents: int,
    ) -> "Matches":
        """Check a user's matches. Without any, each query matches the document of its number."""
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
            if (beyond := pairs[:, column] >= count).any():
                raise ValueError(
                    f"Match {beyond.argmax()} names {name} {pairs[beyond.argmax(), column]}, which "
                    f"is out of range: there are {count:,}, numbered from 0."
                )
        grades: Vector = np.ones(len(pairs))
        if relevance is not None:
            grades = check_amounts("relevance values", relevance, len(pairs))
        _, first, places = np.unique(pairs @ [n_documents, 1], True, True)
        if (differs := grades != grades[first][places]).any():
            query, document = pairs[differs.argmax()]
            raise ValueError(
                f"Query {query} and document {document} are matched twice, with different "
                "relevance. Keep one."
            )
        kept = first[grades[first] > 0]
        if not len(kept):
            raise ValueError("No match has a relevance above zero. Give at least one.")
        return cls(pairs[kept], grades[kept], n_queries, n_documents)

    def merged(self, X: Matrix) -> tuple[Indices, "Matches"]:
        """Merge equal queries, and equal documents. A merged match keeps its highest relevance.

        Return the documents that are left, and their matches. A query keeps its place, since the
        user's folds may name it, but its matches go to the first that equals it.
        """
        queries, documents = map(first_copies, self.parted(X))
        kept, numbers = np.unique(documents, return_inverse=True)
        order = np.argsort(-self.relevance, kind="stable")
        pairs = np.column_stack([queries[self.matches[order, 0]], numbers[self.matches[order, 1]]])
        best = np.unique(pairs @ [len(kept), 1], return_index=True)[1]
        return kept, Matches(pairs[best], self.relevance[order[best]], self.n_queries, len(kept))

    @property
    def kind(self) -> str:
        return "matches"

    @property
    def size(self) -> int:
        return len(self.asked)

    def grades(self, queries: Indices, documents: Indices) -> Matrix:
        """Return the relevance to each query of each document in its row."""
        keys = queries[:, None] * self.n_documents + documents
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        return np.where(self._keys[places] == keys, self.relevance[places], 0.0)

    def best(self, count: int, lots: Vector | None = None) -> tuple[Indices, Matrix]:
        """Return each asked query's ``count`` most relevant documents or -1, and their grades.

        ``lots``, a random number for each match, break ties.
        """
        owners = np.searchsorted(self.asked, self.matches[:, 0])
        order = np.lexsort([*([] if lots is None else [lots]), -self.relevance, owners])
        ranks = np.arange(len(order)) - np.searchsorted(owners, owners)
        documents, grades = np.full((self.size, count), -1), np.zeros((self.size, count))
        places, chosen = (owners[ranks < count], ranks[ranks < count]), order[ranks < count]
        documents[places], grades[places] = self.matches[chosen, 1], self.relevance[chosen]
        return documents, grades

    def merits(
        self,
        queries: Matrix,
        documents: Matrix,
        asked: Indices,
        k: int,
        backend: Backend | None = None,
    ) -> dict[str, Vector]:
        """Search by cosine, and return each scoring at depth k for each of these queries."""
        gains = self.grades(
            asked, backend_for(backend).nearest_by_cosine(queries[asked], documents, k)
        )
        places, ranks = np.searchsorted(self.asked, asked), np.arange(1, gains.shape[1] + 1)
        discounts, hits = 1 / np.log2(ranks + 1), gains > 0
        return {
            "ndcg": gains @ discounts / (self.best(len(ranks))[1][places] @ discounts),
            "mrr": (hits / ranks).max(axis=1),
            "recall": hits.sum(axis=1) / np.bincount(self.matches[:, 0])[asked],
        }

    def rated_rows(self) -> Indices:
        """Return the fixed sample of queries and documents on which ratings are made."""
        others = self.n_queries + shuffled(self.n_documents)[:_RATED_DOCUMENTS]
        return np.union1d(
            self._with_matches(self.asked[shuffled(self.size)[:_RATED_QUERIES]]), others
        )

    def rated_part(self, X: Matrix) -> tuple[Matrix, "Matches"]:
        return X[rows := self.rated_rows()], self.among(rows)

    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        X, judged = self.rated_part(X)
        merits = judged.merits(*judged.parted(X), judged.asked, DEPTH, backend)
        return Rating.of(merits[self.scorings[0]])

    def parted(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Return the queries, and the documents."""
        return X[: self.n_queries], X[self.n_queries :]

    def mapped(self, metric: Any, X: Matrix) -> Matrix:
        queries, documents = self.parted(X)
        return np.vstack([metric.transform_queries(queries), metric.transform_documents(documents)])

    def folds(
        self, cv: Any, X: ArrayLike, groups: Any, random: Any, scoring: str = ""
    ) -> list[Fold]:
        """Hold out queries, each with the documents that no training query matches.

        By default, queries that share a document stay together. ``groups`` has one for each query.
        """
        rows = self.asked if cv is None or isinstance(cv, Integral) else np.arange(self.n_queries)
        if groups is not None and len(groups) != self.n_queries:
            raise ValueError(
                f"groups must have one entry for each of the {self.n_queries:,} queries."
            )
        if groups is None and rows is self.asked:
            if self.size < (cv or 2):
                raise ValueError(
                    f"{self.size} queries with a match are too few for {cv or 2} folds."
                )
            groups = self._groups()
        groups, folds = None if groups is None else np.asarray(groups)[rows], []
        for train, test in make_folds(cv, rows, 0 * rows, groups, random):
            held = np.setdiff1d(self._with_matches(rows[test]), self._with_matches(rows[train]))
            documents = np.setdiff1d(np.arange(self.n_queries, self.n_rows), held)
            folds.append(Fold(np.union1d(rows[train], documents), held))
        return folds

    def part(self, count: int, random: np.random.RandomState) -> Indices:
        return self._with_matches(random.permutation(self.asked)[::count])

    def split(self) -> None:
        """Return None: :meth:`rate` searches all documents, so it shows overfitting by itself."""

    def among(self, rows: Indices) -> "Matches":
        numbers, n_queries = np.full(self.n_rows, -1), int(np.sum(rows < self.n_queries))
        numbers[np.sort(rows)] = np.arange(len(rows))
        pairs = numbers[self.constraints.indices]
        inside = (pairs >= 0).all(axis=1)
        pairs = pairs[inside] - [0, n_queries]
        return Matches(pairs, self.relevance[inside], n_queries, len(rows) - n_queries)

    def tested(self, fold: Fold) -> Constraints:
        return self._headed_in(fold)

    def searched(self, X: Matrix, fold: Fold) -> dict[str, Vector]:
        """Return the scores of the fold's test queries, which search all documents."""
        return self.merits(*self.parted(X), np.unique(self.tested(fold).indices[:, 0]), DEPTH)

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        return self.scores(X, fold, ks, self.scorings[0])

    def scores(self, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str) -> list[Rating]:
        return [Rating.of(self.searched(X, fold)[scoring])] * len(ks)

    def arguments(self, X: Matrix, takes: Collection[str]) -> tuple[Matrix, Any]:
        return X, self

    def fit(self, learner: Any, X: Matrix) -> Any:
        return learner.fit_search(*self.parted(X), self.matches, self.relevance)

    def prepare(self, learner: Any, X: Matrix) -> Any:
        return learner.prepare(X, self)

    def _with_matches(self, queries: Indices) -> Indices:
        """Return the rows of these queries, and of the documents that match them."""
        pairs = self.constraints.indices
        return np.union1d(queries, pairs[np.isin(pairs[:, 0], queries), 1])
