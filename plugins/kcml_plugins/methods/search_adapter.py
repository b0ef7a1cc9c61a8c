"""A linear adapter for frozen embeddings, learned from queries and their documents."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Aim,
    Binding,
    Candidate,
    CosineSpace,
    Matches,
    Matrix,
    Method,
    Recipe,
    Regularizer,
    Space,
    Task,
    Vector,
    check_choice,
    check_number,
    parameters,
    principal_directions,
    value_error,
)
from kcml_plugins.losses import Softmax
from kcml_plugins.miners import MatchLists

# The centre and the spread about it are found from about this many evenly spaced rows.
_CENTRE_ROWS = 50_000
# Documents that stay as they are cannot be spread apart, so their cosines need a finer unit.
_USUAL_TEMPERATURES = {"both": 0.06, "query": 0.035}
_TEMPERATURES = (0.035, 0.06, 0.1)


@parameters
class SearchAdapter(Method):
    """Map embeddings so that each query's relevant documents come first in a cosine search.

    It minimises ``‖L - L₀‖² / 2 + C Σ softmax loss`` over the queries, where a document's score is
    ``cos(L (q - c), L (x - c)) / temperature`` and c is the mean row. L₀ is the identity, or the
    leading principal directions at a lower rank. The negatives are mined from the documents, again
    as L moves. The problem is not convex, so nothing is proven.

    Parameters
    ----------
    n_components : int, optional
        Train a map to this many dimensions.
    side : {"both", "query"}
        ``"query"`` scores by ``cos(L q, x)``, so that an index of the documents stays as it is.
    C : float
        The weight of the summed loss. Smaller stays nearer the given embedding.
    temperature : float, optional
        The difference of cosines at which one document is e times as likely as another. By
        default 0.06, or 0.035 for the query side.
    n_candidates : int
        The documents in each query's list: half its matches and best rivals, and half at random.
    approximate : {"auto", True, False}
        Mine the rivals with Faiss. ``"auto"`` does so for a very large search, if it is installed.
    tol : float
        Stop when ten steps add less than this fraction to the gain so far, as a fresh list shows.

    References
    ----------
    Oord, Li and Vinyals, "Representation Learning with Contrastive Predictive Coding", 2018.

    Examples
    --------
    >>> import numpy as np
    >>> documents = np.random.RandomState(0).randn(200, 8)
    >>> queries = documents + np.roll(documents, 1, axis=1)
    >>> SearchAdapter(side="query").fit(queries, documents).transform_queries(queries).shape
    (200, 8)
    """

    n_components: int | None = None
    side: str = "both"
    _: KW_ONLY
    C: float = 0.1
    temperature: float | None = None
    n_candidates: int = 32
    approximate: bool | str = "auto"
    tol: float = 0.15

    # A cosine has no unit, matches have no classes to vote on, and each fit starts from L₀.
    fixed_parameters: ClassVar[dict[str, Any]] = {
        **{"scale": None, "clean": False, "normalize": True},
        **{"solver": "auto", "structure": "full", "warm_start": False},
    }

    def fit(
        self,
        queries: ArrayLike,
        documents: ArrayLike,
        matches: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
    ) -> Self:
        """Learn from queries and the documents that match them.

        A query may have several matches, and a document that has none serves as a negative.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The queries' embeddings. They may be float16 or memory-mapped.
        documents : array-like of shape (n_documents, n_features)
            The documents' embeddings. They may be float16 or memory-mapped.
        matches : array-like of shape (n_matches, 2), default=None
            Each row holds a query's number and a document's, from 0. None matches query i with
            document i.
        relevance : array-like of shape (n_matches,), default=None
            A grade for each match, where 0 is none. None grades all as 1.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self.fit_search(queries, documents, matches, relevance)

    def recipe(self) -> Recipe:
        miner = MatchLists(self.n_candidates, self.approximate)
        return Recipe(NearStart(), Softmax(), miner, space=CosineSpace)

    def space_of(self, task: Task) -> Space:
        X, matches, both = task.X, cast(Matches, task.supervision), self.side == "both"
        rank, size = self.n_components or X.shape[1], X.shape[1]
        if rank < size and not both:
            raise value_error(
                '{side:"query"} leaves the documents in {} dimensions, so the queries must '
                'stay there too. Leave {n_components} out, or use {side:"both"}.',
                size,
            )
        centre, n_mapped = (_centre(X), len(X)) if both else (np.zeros(size), matches.n_queries)
        temperature = self.temperature or _USUAL_TEMPERATURES[self.side]
        first = _principal_map(X, rank) if rank < size else None
        return CosineSpace(size, rank, centre, temperature, n_mapped, first=first, side=self.side)

    def takes(self) -> tuple[str, ...]:
        return ("matches",)

    def prepare(self, X: Matrix, y: Any, **unused: object) -> Task:
        # Release 0.2.0 took any keyword here, and ignored it.
        return super().prepare(X, y)

    def validate(self) -> None:
        super().validate()
        check_choice("side", self.side, ("both", "query"))
        if self.temperature is not None:
            check_number("temperature", self.temperature)

    def C_values(self) -> list[float]:
        return [self.C, 10 * self.C]

    def candidates(self, aim: Aim) -> list[Candidate]:
        return [Candidate({"temperature": each}, self.C_values()) for each in _TEMPERATURES]


def _centre(X: Matrix) -> Vector:
    """Return the mean row, shrunk by the share of it that is noise: few rows tell little."""
    rows = X[:: -(-len(X) // _CENTRE_ROWS)]
    mean = rows.mean(axis=0, dtype=np.float64)
    noise = float(rows.var(axis=0, dtype=np.float64).sum()) / len(rows)
    return np.asarray(mean * max(1 - noise / (mean @ mean), 0.0) if mean.any() else mean)


def _principal_map(X: Matrix, rank: int) -> Matrix:
    leading = principal_directions(X, rank)
    # Where there are fewer rows than that, any other directions complete them.
    spare = np.random.default_rng(0).normal(size=(rank - len(leading), X.shape[1]))
    return np.linalg.qr(np.vstack([leading, spare]).T)[0].T


class NearStart(Regularizer):
    """``‖L - L₀‖² / 2``, where L₀ is the space's start. It is a function of L, not of M."""

    start_: Matrix

    def value(self, M: Matrix) -> float:
        return float(np.sum((M - self.start_) ** 2) / 2)

    def gradient(self, M: Matrix) -> Matrix:
        return M - self.start_

    def restricted(self, space: Space, data: Binding) -> Regularizer:
        bound = NearStart()
        bound.start_ = cast(Matrix, space.start())
        return bound
