"""Queries, and the documents that match them."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.backends import Backend
from kcml_framework.compute.choice import backend_for
from kcml_framework.model.constraints import Doublets
from kcml_framework.supervision.base import Rating, shuffled
from kcml_framework.supervision.folds import Fold, make_folds
from kcml_framework.supervision.given import Retrieved
from kcml_framework.supervision.judgements import ITSELF, Judgements
from kcml_framework.support.arrays import first_copies, first_unmarked, places_among
from kcml_framework.support.types import Indices, Matrix, Vector

Widths: TypeAlias = tuple[int | None, int | None]

#: The scorings look at this many documents for each query.
DEPTH = 10
# A rating is of at most this many queries, among their matches and this many other documents.
_RATED_QUERIES = 1000
_RATED_DOCUMENTS = 4000


class Matches(Retrieved):
    """Which documents are relevant to which queries, and how much.

    The rows are the queries followed by the documents; ``pairs`` numbers each kind from 0. Whatever
    is not listed is taken to be irrelevant, and a query with no match counts for nothing.
    """

    kind = "matches"
    measure = f"nDCG@{DEPTH}"
    scorings = ("ndcg", "mrr", "recall")
    tuner = "MetricLearnerCV().fit_search"
    # A search starts from the plain cosine, and its learners bring their own scaling.
    scalable = tries_cosine = False

    def __init__(
        self, judged: Judgements, n_queries: int, n_documents: int, widths: Widths = (None, None)
    ) -> None:
        #: Every pair that is judged, and those of them that match.
        self.judged = judged
        self.relevant = judged[judged.grades > 0]
        self.matches = self.relevant.pairs
        self.relevance = self.relevant.grades
        self.n_queries = n_queries
        self.n_documents = n_documents
        #: Where two encoders differ in width, each one's own. Zeros fill up the narrower rows.
        self.widths = widths
        #: The queries that have a match.
        self.asked = np.unique(self.matches[:, 0])
        linked = Doublets(self.matches + np.array([0, n_queries]), np.ones(len(self.matches), bool))
        super().__init__(linked, n_queries + n_documents)

    def merged(self, X: Matrix) -> tuple[Indices, "Matches"]:
        """Merge equal queries, and equal documents. Return the documents left, and the matches.

        A query keeps its place, since the user's folds may name it, but its matches go to the first
        that equals it.
        """
        queries, documents = map(first_copies, self.sides(X))
        kept, numbers = np.unique(documents, return_inverse=True)
        judged = self.judged.renumbered(queries, numbers)
        return kept, Matches(judged, self.n_queries, len(kept), self.widths)

    @property
    def size(self) -> int:
        return len(self.asked)

    def merits(
        self,
        queries: Matrix,
        documents: Matrix,
        asked: Indices,
        k: int,
        backend: Backend | None = None,
    ) -> dict[str, Vector]:
        """Search by cosine, and return each scoring at depth k for each of these queries."""
        selves = self.judged[self.judged.grades == ITSELF].most
        found = backend_for(backend).nearest_by_cosine(queries[asked], documents, k + selves)
        own = self.judged.looked_up(self.judged.grades, asked, found, 0.0) == ITSELF
        found = first_unmarked(found, own, k)
        # A weight multiplies the gain, so that a stray click counts for little here too.
        weighted = replace(self.relevant, grades=self.relevance * self.relevant.weights)
        gains = weighted.looked_up(weighted.grades, asked, found, 0.0)
        ranks = np.arange(1, gains.shape[1] + 1)
        discounts = 1 / np.log2(ranks + 1)
        hits = gains > 0
        return {
            "ndcg": gains
            @ discounts
            / (
                weighted.best(self.asked, len(ranks))[1][np.searchsorted(self.asked, asked)]
                @ discounts
            ),
            "mrr": (hits / ranks).max(axis=1),
            "recall": hits.sum(axis=1) / np.bincount(self.matches[:, 0])[asked],
        }

    def rated_part(self, X: Matrix) -> tuple[Matrix, "Matches"]:
        matched = self._with_matches(self.asked[shuffled(self.size)[:_RATED_QUERIES]])
        rows = np.union1d(matched, self.n_queries + shuffled(self.n_documents)[:_RATED_DOCUMENTS])
        return X[rows], self.among(rows)

    def rate(self, X: Matrix, backend: Backend | None = None) -> Rating:
        X, judged = self.rated_part(X)
        merits = judged.merits(*judged.sides(X), judged.asked, DEPTH, backend)
        return Rating.of(merits[self.scorings[0]])

    def sides(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Return the queries, and the documents."""
        return X[: self.n_queries], X[self.n_queries :]

    def embeddings(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """Return the queries and the documents, each at its own width."""
        queries, documents = self.sides(X)
        if self.widths[0] is None:
            return queries, documents
        return queries[:, : self.widths[0]], documents[:, : self.widths[1]]

    def mapped(self, metric: Any, X: Matrix) -> Matrix:
        queries, documents = self.embeddings(X)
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
            groups = self.joined_groups()
        groups = None if groups is None else np.asarray(groups)[rows]
        folds = []
        for train, test in make_folds(cv, rows, 0 * rows, groups, random):
            held = np.setdiff1d(self._with_matches(rows[test]), self._with_matches(rows[train]))
            documents = np.setdiff1d(np.arange(self.n_queries, self.n_rows), held)
            folds.append(Fold(np.union1d(rows[train], documents), held))
        return folds

    def part(self, count: int, random: np.random.RandomState) -> Indices:
        return self._with_matches(random.permutation(self.asked)[::count])

    def among(self, rows: Indices) -> "Matches":
        numbers = places_among(np.sort(rows), self.n_rows)
        n_queries = int(np.sum(rows < self.n_queries))
        documents = np.maximum(numbers[self.n_queries :] - n_queries, -1)
        judged = self.judged.renumbered(numbers, documents)
        return Matches(judged, n_queries, len(rows) - n_queries, self.widths)

    def n_tested(self, fold: Fold) -> float:
        return int(np.isin(self.asked, fold.test).sum())

    def held_out(self, X: Matrix, fold: Fold, ks: Sequence[int]) -> list[Rating]:
        return self.scores(X, fold, ks, self.scorings[0])

    def scores(self, X: Matrix, fold: Fold, ks: Sequence[int], scoring: str) -> list[Rating]:
        # The fold's test queries search all the documents.
        asked = np.unique(self.tested(fold).indices[:, 0])
        return [Rating.of(self.merits(*self.sides(X), asked, DEPTH)[scoring])] * len(ks)

    def fit(self, learner: Any, X: Matrix) -> Any:
        plain = self.judged.grades.min() > 0 and not np.ptp(self.judged.weights)
        given = (self.matches, self.relevance) if plain else (self.judged,)
        return learner.fit_search(*self.embeddings(X), *given)

    def prepare(self, learner: Any, X: Matrix) -> Any:
        return learner._prepare(X, self)

    def _with_matches(self, queries: Indices) -> Indices:
        """Return the rows of these queries, and of the documents that match them."""
        pairs = self.constraints.indices
        return np.union1d(queries, pairs[np.isin(pairs[:, 0], queries), 1])
