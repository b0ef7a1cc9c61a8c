"""A linear adapter for frozen embeddings, learned from queries and their documents."""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.extend import (
    Aim,
    Candidate,
    Loss,
    Matrix,
    Method,
    Point,
    Recipe,
    Solution,
    Space,
    Task,
    Vector,
    check_choice,
    parameters,
)
from kcml_framework.metric.metric import Metric
from kcml_framework.supervision.matches import Matches
from kcml_framework.support.checks import one_of
from kcml_plugins.methods._alignment import (
    are_unaligned,
    matched_rows,
    nested,
    procrustes,
)
from kcml_plugins.miners import MatchLists
from kcml_plugins.spaces.cosine import CosineSpace
from kcml_plugins.spaces.cosine_factory import FIXED_IN_COSINE, Cosine

# Documents that stay as they are cannot be spread apart, so their cosines need a finer unit.
# The first is the default, and the others are tried in tuning.
_TEMPERATURES = {"both": (0.06, 0.035, 0.1), "query": (0.035, 0.02, 0.06)}


@parameters
class SearchAdapter(Method):
    """Map embeddings so that each query's relevant documents come first in a cosine search.

    It minimises ``‖L - L₀‖² / 2 + C Σ softmax loss`` over the queries, where a document's score is
    ``cos(L (q - c), L (x - c)) / temperature`` and c is the mean row. L₀ is the identity, or the
    leading principal directions at a lower rank. The negatives are mined from the documents, again
    as L moves. The problem is not convex, so nothing is proven.

    With ``side="both"`` the output is turned so that any leading columns of it, scaled to unit
    length again, are a good smaller embedding.

    Parameters
    ----------
    n_components : int, optional
        Train a map to this many dimensions.
    side : {"both", "query"}
        ``"query"`` scores by ``cos(L q, x)``, so that an index of the documents stays as it is. The
        queries may then come from another encoder, of any width.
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
    init : {"auto", "identity", "procrustes"}
        L₀ on the query side. ``"procrustes"`` is for another encoder's queries: it centres them,
        and turns them onto their matches. ``"auto"`` takes it if the widths differ, or if it more
        than doubles the mean reciprocal rank of held-out matches.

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
    init: Annotated[str, one_of("auto", "identity", "procrustes")] = "auto"

    # An embedding's columns share a unit, and matches have no classes to vote on.
    fixed_parameters: ClassVar[dict[str, Any]] = FIXED_IN_COSINE | {"scale": None, "clean": False}

    def fit(
        self,
        queries: ArrayLike,
        documents: ArrayLike,
        matches: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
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
            A grade for each match. 0 marks a judged negative. None grades all as 1.
        sample_weight : array-like of shape (n_matches,), default=None
            A weight for each match or judged negative, such as its clicks. Only their ratios count,
            and the weights of repeated lines add up.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self.fit_search(queries, documents, matches, relevance, sample_weight)

    def recipe(self) -> Recipe:
        check_choice("side", self.side, _TEMPERATURES)
        temperature = _TEMPERATURES[self.side][0] if self.temperature is None else self.temperature
        space = Cosine(temperature) if self.side == "both" else _QueryCosine(temperature, self.init)
        miner = MatchLists(self.n_candidates, self.approximate)
        return Recipe("frobenius", "softmax", miner, space=space)

    def make_metric(self, task: Task, point: Point, solution: Solution) -> Metric:
        metric = super().make_metric(task, point, solution)
        matches = cast(Matches, task.supervision)
        if self.side == "both":
            L = nested(
                metric, *matched_rows(task.X, matches), cast(CosineSpace, point.space).temperature
            )
            return replace(metric, components=L)
        own = slice(matches.widths[0])
        return replace(
            metric,
            components=metric.components[:, own],
            scaling=metric.scaling[own],
            centre=metric.centre[own],
        )

    def takes(self) -> tuple[str, ...]:
        return ("matches",)

    def _takes_any_widths(self) -> bool:
        return self.side == "query"

    def validate(self) -> None:
        super().validate()
        if self.init == "procrustes" and self.side == "both":
            raise ValueError('`init="procrustes"` turns the queries alone. Use `side="query"`.')

    def C_values(self) -> list[float]:
        return [self.C, 10 * self.C]

    def candidates(self, aim: Aim) -> list[Candidate]:
        return [
            Candidate({"temperature": each}, self.C_values()) for each in _TEMPERATURES[self.side]
        ]


@parameters
class _QueryCosine(Cosine):
    """The cosine of a mapped query with a document that stays as it is."""

    temperature: float = _TEMPERATURES["query"][0]
    init: str = "auto"

    def make(self, X: Matrix, supervision: Any, loss: Loss, n_components: int | None) -> Space:
        size = X.shape[1]
        other_width, rank = supervision.widths
        rank = rank or size
        centre: Vector = np.zeros(size)
        first = None
        if n_components not in (None, rank):
            raise ValueError(
                f'`side="query"` leaves the documents in {rank} dimensions, so the queries must '
                'stay there too. Leave `n_components` out, or use `side="both"`.'
            )
        if self.init == "identity" and other_width:
            raise ValueError('`init="identity"` needs queries as wide as the documents.')
        if self.init != "identity":
            queries, documents = matched_rows(X, supervision)
            if self.init == "procrustes" or other_width or are_unaligned(queries, documents):
                first, centre = procrustes(queries, documents[:, :rank])
        return CosineSpace(
            size, rank, centre, self.temperature, supervision.n_queries, first=first, side="query"
        )
