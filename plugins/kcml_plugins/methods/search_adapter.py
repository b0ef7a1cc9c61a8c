"""A linear adapter for frozen embeddings, learned from queries and their documents."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from kcml_framework.extend import (
    Aim,
    Binding,
    Candidate,
    CosineSpace,
    Learner,
    Matches,
    Matrix,
    Metric,
    Point,
    Problem,
    Rating,
    Regularizer,
    Scaling,
    Solution,
    Space,
    Supervision,
    Task,
    Vector,
    backend_for,
    check_choice,
    check_number,
    parameters,
    principal_directions,
    rate_metric,
    require_memory,
    solve,
    supervision_of,
)
from kcml_plugins.losses import Softmax
from kcml_plugins.miners import MatchLists

# The centre and the spread about it are found from about this many evenly spaced rows.
_CENTRE_ROWS = 50_000
# Documents that stay as they are cannot be spread apart, so their cosines need a finer unit.
_USUAL_TEMPERATURES = {"both": 0.06, "query": 0.035}
_TEMPERATURES = (0.035, 0.06, 0.1)


@parameters
class SearchAdapter(Learner):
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

    # A cosine has no unit, and matches have no classes to vote on.
    scale: ClassVar[None] = None  # type: ignore[misc]
    clean: ClassVar[bool] = False  # type: ignore[misc]
    normalize: ClassVar[bool] = True  # type: ignore[misc]

    def fit(
        self,
        queries: ArrayLike,
        documents: ArrayLike,
        matches: ArrayLike | None = None,
        relevance: ArrayLike | None = None,
    ) -> Self:
        """Learn from embeddings, which may be float16 or memory-mapped.

        ``matches`` has rows of a query's number and a document's; without it, row i matches row i.
        ``relevance`` grades each match, from 0 for none. A query may have several matches, and a
        document that has none serves as a negative.
        """
        return self.fit_search(queries, documents, matches, relevance)

    def make_miner(self) -> MatchLists:
        return MatchLists(self.n_candidates, self.approximate)

    def takes(self) -> tuple[str, ...]:
        return ("matches",)

    def validate(self) -> None:
        super().validate()
        check_choice("side", self.side, ("both", "query"))
        check_number("C", self.C)
        if self.temperature is not None:
            check_number("temperature", self.temperature)

    def C_values(self) -> list[float]:
        return [self.C, 10 * self.C]

    def candidates(self, aim: Aim) -> list[Candidate]:
        return [Candidate({"temperature": each}, self.C_values()) for each in _TEMPERATURES]

    def prepare(self, X: Matrix, y: Any, **unused: Any) -> Task:
        known, size = supervision_of(X, y, self.takes()), X.shape[1]
        assert isinstance(known, Matches)
        if (rank := self.n_components or size) > size:
            raise ValueError(f"n_components={rank} is more than n_features={size}. Lower it.")
        if rank < size and self.side == "query":
            raise ValueError(
                f'side="query" leaves the documents in {size} dimensions, so the queries must stay '
                'there too. Leave n_components out, or use side="both".'
            )
        require_memory(
            5 * len(X) * rank,
            f"Mapping {len(X):,} queries and documents",
            "Give the matched documents and a sample of the others, or lower n_components.",
        )
        backend, rated = backend_for(self.device), known.rated_rows()
        lists = self.make_miner().on(backend).mine(X, known, check_random_state(self.random_state))
        centre = _centre(X) if self.side == "both" else np.zeros(size)
        plain, given = Scaling(centre, np.ones(size), None), (X[rated], known.among(rated))
        return Task(X, lists, None, plain, centre, backend=backend, supervision=known, given=given)

    def optimise(self, task: Task, start: Solution | None) -> Solution:
        first, known = self._first_map(task), task.known()
        assert isinstance(known, Matches)
        n_mapped = known.n_rows if self.side == "both" else known.n_queries
        temperature = self.temperature or _USUAL_TEMPERATURES[self.side]
        space = CosineSpace(first.shape[1], len(first), task.mean, temperature, n_mapped)
        parts = (task.X, task.constraints, _NearFactor(first), Softmax(), self.C)
        problem = Problem(*parts, space=space, backend=task.backend)
        solution = solve(problem, "auto", Point(space, first), self.tol, self.max_iter)
        # The space holds the mapped corpus, and the multipliers are as many as the candidates.
        return solution.but(M=Point.of_factor(solution.point.values), dual=None)

    def make_metric(self, task: Task, point: Point, solution: Solution) -> Metric:
        return Metric(point.values, task.scaling.factors, task.mean, normalize=True, side=self.side)

    def ratings(self, task: Task, X: Matrix, known: Supervision) -> tuple[Rating, Rating]:
        start = X
        if self.metric_.n_outputs < X.shape[1]:
            start = known.mapped(replace(self.metric_, components=self._first_map(task)), X)
        return known.rate(start), rate_metric(task, X, known, self.metric_)

    def _first_map(self, task: Task) -> Matrix:
        size = task.X.shape[1]
        if (rank := self.n_components or size) == size:
            return np.eye(size)
        leading = principal_directions(task.X, rank)
        # Where there are fewer rows than that, any other directions complete them.
        spare = np.random.default_rng(0).normal(size=(rank - len(leading), size))
        return np.linalg.qr(np.vstack([leading, spare]).T)[0].T


def _centre(X: Matrix) -> Vector:
    """Return the mean row, shrunk by the share of it that is noise: few rows tell little."""
    rows = X[:: -(-len(X) // _CENTRE_ROWS)]
    mean = rows.mean(axis=0, dtype=np.float64)
    noise = float(rows.var(axis=0, dtype=np.float64).sum()) / len(rows)
    return np.asarray(mean * max(1 - noise / (mean @ mean), 0.0) if mean.any() else mean)


class _NearFactor(Regularizer):
    """``‖L - first‖² / 2``. It is a function of the factor, and of no M."""

    def __init__(self, first: Matrix) -> None:
        self.first = first

    def value(self, M: Matrix) -> float:
        return float(np.sum((M - self.first) ** 2) / 2)

    def gradient(self, M: Matrix) -> Matrix:
        return M - self.first

    def restricted(self, space: Space, data: Binding) -> Regularizer:
        return self

    def __repr__(self, *limits: Any, **named_limits: Any) -> str:
        return "the pull towards the first map"
