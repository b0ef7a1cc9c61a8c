"""The lists of a search: each query with its matches, and with negatives mined from the corpus."""

import importlib.util
from typing import Annotated, Any

import numpy as np

from kcml_framework.extend import (
    Backend,
    Doublets,
    Indices,
    LazyLists,
    Lists,
    Matrix,
    Miner,
    parameters,
    require_memory,
)
from kcml_framework.model.lists import BYTES_PER_CANDIDATE
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.arrays import first_unmarked
from kcml_framework.support.checks import AutoFlag, at_least, import_extra
from kcml_framework.support.progress import log
from kcml_plugins.miners._candidates import near_and_sampled
from kcml_plugins.miners.approximate import approximately_by_cosine

# With more (query, document) pairs than this, an exact search takes minutes.
_MANY_PAIRS = 1e10
# A document that nobody judged may be relevant after all, and one that was judged is surely not. So
# a judged negative counts as this many. A query's own document counts as next to none.
_JUDGED_COUNT = 4.0
_OWN_COUNT = 1e-30


@parameters
class MatchLists(Miner):
    """Give each query a list of documents, made again as the metric moves.

    Half of ``n_candidates`` are its matches and the documents of greatest cosine with it; the other
    half are drawn at random, to stand for the rest of the corpus. A query with very many matches
    gets its most relevant ones. Judged negatives are always listed, on top of those, and each
    counts as four other documents. ``approximate`` searches with Faiss; ``"auto"`` does so above
    10¹⁰ pairs of a query and a document, if Faiss is installed and no ``device`` is given.
    """

    takes = "matches"

    n_candidates: Annotated[int, at_least(4)] = 32
    approximate: AutoFlag = "auto"

    def validate(self) -> None:
        super().validate()
        if self.approximate not in ("auto", False):
            import_extra("faiss", "approximate", "approximate=True")

    def mine(self, X: Matrix, y: Any, random: np.random.RandomState) -> "MatchCandidates":
        width = min(self.n_candidates, y.n_documents)
        approximate = bool(self.approximate)
        longest = min(width + y.judged[y.judged.grades == 0].most, y.n_documents)
        require_memory(
            BYTES_PER_CANDIDATE * y.size * longest,
            f"Listing {longest:,} documents for each of {y.size:,} queries",
            "Lower n_candidates, or use fewer queries or judged negatives.",
        )
        if self.approximate == "auto":
            many = self.backend.device is None and y.size * y.n_documents > _MANY_PAIRS
            approximate = many and importlib.util.find_spec("faiss") is not None
        log(f"The negatives are mined {'approximately' if approximate else 'exactly'}")
        return MatchCandidates(y, width, approximate, self.backend, random.randint(2**31))


class MatchCandidates(LazyLists):
    """The lists of the queries that have a match."""

    def __init__(
        self, matches: Matches, width: int, approximate: bool, backend: Backend, seed: int
    ) -> None:
        self._matches = matches
        self._width = width
        self._seed = seed
        self._search = approximately_by_cosine if approximate else backend.nearest_by_cosine
        self._negatives = matches.judged[matches.judged.grades == 0]
        self.n_candidates = matches.size * matches.n_documents
        self.too_long = width + self._negatives.most < matches.n_documents

    @property
    def fixed(self) -> Doublets:
        assert isinstance(self._matches.constraints, Doublets)
        return self._matches.constraints

    def whole(self) -> Lists:
        documents = np.arange(self._matches.n_documents)
        return self._lists(np.tile(documents, (self._matches.size, 1)), None)

    def near(self, mapped: Matrix, seed: int) -> Lists:
        matches = self._matches
        n_near = self._width - self._width // 2
        random = np.random.RandomState([self._seed, seed])
        queries = mapped[matches.asked]
        documents = mapped[matches.n_queries :]
        lots = random.rand(len(matches.matches)) ** matches.relevant.weights
        matched = matches.relevant.best(
            matches.asked, min(n_near // 2, matches.relevant.most), lots
        )[0]
        negatives = self._negatives.best(matches.asked, self._negatives.most)[0]
        n_near += negatives.shape[1]
        found = self._search(queries, documents, n_near)
        # An approximate search may find too few, which the first documents then make up for.
        spare = np.tile(np.arange(n_near if found.min() < 0 else 0), (len(found), 1))
        near = _first_distinct(np.hstack([matched, negatives, found, spare]), n_near)
        sizes = np.full(matches.size, matches.n_documents)
        return self._lists(*near_and_sampled(near, sizes, self._width // 2, random))

    def _lists(self, documents: Indices, counts: Matrix | None) -> Lists:
        matches = self._matches
        relevant = matches.relevant
        asked = matches.asked
        judged = matches.judged
        amounts = relevant.grades * relevant.weights
        relevance = relevant.looked_up(amounts, asked, documents, 0.0)
        relevance *= 1 if counts is None else counts
        if judged.grades.min() <= 0:
            negative = judged.grades == 0
            typical = judged.weights[negative].mean() if negative.any() else 1.0
            factors = np.where(negative, 1 + (_JUDGED_COUNT - 1) * judged.weights / typical, 1.0)
            factors[judged.grades < 0] = _OWN_COUNT
            counts = judged.looked_up(factors, asked, documents, 1.0) * (
                1 if counts is None else counts
            )
        # A query weighs as its matches do on average, and the queries as 1 on average.
        totals, grades = (
            np.bincount(relevant.pairs[:, 0], x)[asked] for x in (amounts, relevant.grades)
        )
        weights = totals / grades
        indices = np.column_stack([asked, matches.n_queries + documents])
        return Lists(indices, relevance, counts, weights / weights.mean())


def _first_distinct(numbers: Indices, count: int) -> Indices:
    """Return the first ``count`` of each row's numbers that are neither -1 nor a repeat."""
    order = np.argsort(numbers, axis=1, kind="stable")
    useless = np.empty(numbers.shape, bool)
    repeats = np.diff(np.take_along_axis(numbers, order, axis=1), axis=1, prepend=-1) == 0
    np.put_along_axis(useless, order, repeats, axis=1)
    return first_unmarked(numbers, useless, count)
