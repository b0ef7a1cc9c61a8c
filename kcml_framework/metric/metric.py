"""A learned metric, free of whatever learned it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.device_rows import mapped_on_device
from kcml_framework.metric.decision import Decision, DecisionRule, pair_statistics
from kcml_framework.metric.export import dense_module, write_dense, write_onnx
from kcml_framework.metric.file import read_fields, write_fields
from kcml_framework.model.space import dense
from kcml_framework.support.arrays import (
    by_blocks,
    empty_beside,
    fix_signs,
    from_tensor,
    is_symmetric,
    psd_factor,
    unit_rows,
)
from kcml_framework.support.linalg import svd
from kcml_framework.support.memory import require_memory
from kcml_framework.support.messages import note_of, warn
from kcml_framework.support.types import Indices, Matrix, PathLike, Vector
from kcml_framework.support.validation import (
    check_rows,
    check_tuples,
    embedding_table,
    finite_blocks,
)
from kcml_framework.tables import Encoding, ReadOptions, read_for_model

# A direction this much shorter than the longest has an eigenvalue that is only rounding.
_RANK_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """The distance ``sqrt((x - x') @ M @ (x - x'))``, held as a factor L of ``M = L.T @ L``.

    M may have a second part, which no d × d array holds. With S the diagonal of ``scaling`` and V
    the orthonormal rows of ``span``, ``M = L.T @ L + outside * S (I - V.T V) S``. For wide data
    ``outside`` is a number; for a diagonal M it has an entry for each feature, and L and V no rows.
    """

    #: L, in the user's units, with its rows ordered by their eigenvalue in the scaled space.
    components: Matrix
    #: The factor that each feature was multiplied by before learning.
    scaling: Vector
    #: The mean of the training rows, which ``normalize`` subtracts.
    centre: Vector
    outside: float | Vector = 0.0
    span: Matrix | None = None
    feature_names: tuple[str, ...] | None = None
    #: Whether :meth:`transform` normalises unless told otherwise.
    normalize: bool = False
    decision: Decision | None = None
    #: How the command line turned a table's columns into features.
    encoding: dict[str, Any] | None = None
    #: How the metric was made: the method, its parameters, and what the solver proved.
    provenance: dict[str, Any] = field(default_factory=dict)
    #: For the rule ``"raw"``: rows N such that M was ``M - N.T @ N`` before it was projected.
    negative: Matrix | None = None
    #: Whether ``normalize`` applies to the distances of pairs too. In a version 1 file it does not.
    normalizes_pairs: bool = True
    #: ``"query"`` if the map is for queries alone, and documents are to stay as they are.
    side: str = "both"

    @classmethod
    def from_matrix(cls, M: ArrayLike, n_components: int | None = None) -> "Metric":
        """Return the metric of a symmetric matrix, with its negative eigenvalues set to zero."""
        matrix = check_rows(M).astype(np.float64)
        if not is_symmetric(matrix):
            raise ValueError(f"M must be square and symmetric; this {matrix.shape} one is not.")
        components = fix_signs(ordered(psd_factor(matrix))[0][:n_components])
        return cls(components, np.ones(len(matrix)), np.zeros(len(matrix)))

    @property
    def n_features(self) -> int:
        """The number of input columns."""
        return int(self.components.shape[1])

    @property
    def n_outputs(self) -> int:
        """The number of columns that :meth:`transform` gives."""
        return len(self.components) if self.span is None else self.n_features

    @property
    def rank(self) -> int:
        """The number of directions that count."""
        sizes = np.linalg.svd(self._scaled_factor(), compute_uv=False)
        inside = int((sizes > _RANK_TOLERANCE * sizes.max(initial=0.0)).sum())
        if self.span is None:
            return inside
        return inside + max(int(np.count_nonzero(self.outside * self.scaling)) - len(self.span), 0)

    def transform(self, X: ArrayLike, normalize: bool | None = None) -> Matrix:
        """Map rows to where Euclidean distance is the learned distance. float32 stays float32.

        With ``normalize`` the output is centred and scaled to unit length, for a cosine index. A
        model from ``kcml fit`` also takes the raw table as a DataFrame, and encodes it as it did.
        A tensor on a GPU is mapped there, and gives a tensor.
        """
        normalize = self.normalize if normalize is None else normalize
        return self._placed(lambda X: self._in_blocks(check_rows(X), "rows", normalize), X)

    def transform_queries(self, queries: ArrayLike) -> Matrix:
        """Like :meth:`transform`, a block at a time, so that the rows may be float16 or on disk."""
        return self._placed(lambda X: self._in_blocks(X, "queries", self.normalize), queries)

    def transform_documents(self, documents: ArrayLike) -> Matrix:
        """Like :meth:`transform_queries`, unless the documents are to stay as they are."""
        if self.side == "query":
            return self._placed(lambda X: self._table(X, "documents"), documents)
        return self._placed(lambda X: self._in_blocks(X, "documents", self.normalize), documents)

    def to_affine(self) -> tuple[Matrix, Vector]:
        """Return W and b such that :meth:`transform` is ``X @ W.T + b``, before any unit length.

        Where documents stay as they are, this is the map of the queries.
        """
        W = self.linear_map().copy()
        return W, -W @ self.centre if self.normalize else np.zeros(len(W))

    def to_onnx(self, path: PathLike) -> None:
        """Write :meth:`transform` as a float32 ONNX model, from ``embeddings`` to ``mapped``."""
        write_onnx(path, self.linear_map(), self.centre if self.normalize else None)

    def to_dense(self) -> Any:
        """Return :meth:`to_affine` as a ``Dense`` module of sentence-transformers.

        If the metric normalises, follow it with that library's ``Normalize``.
        """
        return dense_module(*self.to_affine())

    def export(self, path: PathLike) -> None:
        """X"""
        if (suffix := Path(path).suffix.lower()) == ".onnx":
            self.to_onnx(path)
        elif suffix:
            raise ValueError(f"Cannot write {path}: end its name with .onnx, or name a new folder.")
        else:
            write_dense(Path(path), *self.to_affine())

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance, not squared, of each pair in an array of shape (N, 2, d).

        It is the Euclidean distance between the points as :meth:`transform` maps them. Where
        documents stay as they are, a pair is a query and then a document.
        """
        return self.pair_statistic(pairs, "distance")

    def distance(self, first: ArrayLike, second: ArrayLike, squared: bool = False) -> float:
        """Return the distance between two points."""
        points = [np.ravel(dense(from_tensor(point))) for point in (first, second)]
        distance = float(self.pair_distance([points])[0])
        return distance**2 if squared else distance

    def pair_statistic(self, pairs: ArrayLike, rule: DecisionRule | None = None) -> Vector:
        """Return what the decision rule compares with its threshold, for each pair."""
        points = check_tuples(pairs, 2, self.n_features)
        differences = points[:, 0] - points[:, 1]
        if self.normalize and self.normalizes_pairs:
            second = (self._unit_map if self.side == "both" else unit_rows)(points[:, 1])
            mapped: Matrix = self._unit_map(points[:, 0]) - second
        else:
            mapped = self._map(differences)

        def lengths(part: str) -> Vector:
            if part == "negative":
                rows = self.components[:0] if self.negative is None else self.negative
                return np.asarray(np.linalg.norm(differences @ rows.T, axis=1))
            vectors = mapped if part == "learned" else differences * self.scaling
            return np.asarray(np.linalg.norm(vectors, axis=1))

        return pair_statistics(
            rule or (self.decision.rule if self.decision else "distance"), lengths
        )

    def predict_pairs(self, pairs: ArrayLike) -> Indices:
        """Return +1 for each pair that the saved decision rule calls similar, and -1 otherwise."""
        if self.decision is None:
            raise ValueError(
                "This metric has no threshold, because it was not learned from pairs of both "
                "kinds. Use pair_distance, or fit a PairClassifier."
            )
        return np.where(self.pair_statistic(pairs) <= self.decision.threshold, 1, -1)

    def get_mahalanobis_matrix(self) -> Matrix:
        """Form the d × d matrix M in the user's units."""
        require_memory(
            24 * self.n_features**2,
            f"A {self.n_features:,} × {self.n_features:,} Mahalanobis matrix",
            "Use transform or pair_distance, which never form it.",
        )
        if self.span is None:
            return self.components.T @ self.components
        return self.scaled_matrix() * np.outer(self.scaling, self.scaling)

    def linear_map(self) -> Matrix:
        """Return the whole L: :meth:`transform` gives ``X @ L.T``, unless it normalises."""
        if self.span is None:
            return self.components
        require_memory(
            32 * self.n_features**2,
            f"A {self.n_features:,} × {self.n_features:,} linear map",
            "Use transform, which never forms it.",
        )
        return self._map(np.eye(self.n_features)).T

    def scaled_matrix(self, features: Indices | slice = slice(None)) -> Matrix:
        """Return these features' block of M in the scaled space, where units do not count."""
        factor = self._scaled_factor()[:, features]
        M: Matrix = factor.T @ factor
        if self.span is not None:
            roots = (np.sqrt(self.outside) * (self.scaling != 0))[features]
            inside = self.span[:, features] * roots
            M += np.diag(roots**2) - inside.T @ inside
        return M

    def scaled_diagonal(self) -> Vector:
        """Return the diagonal of :meth:`scaled_matrix`: the weight of each scaled feature."""
        weights: Vector = (self._scaled_factor() ** 2).sum(axis=0)
        if self.span is not None:
            weights += self.outside * (1 - (self.span**2).sum(axis=0)) * (self.scaling != 0)
        return weights

    def save(self, path: PathLike) -> None:
        """Write the metric to a versioned ``.npz`` file that holds no pickle."""
        write_fields(path, vars(self))

    @classmethod
    def load(cls, path: PathLike) -> "Metric":
        """Read a file written by :meth:`save`. The plugins that made it are not needed."""
        return cls(**read_fields(path))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1.0 measured pairs, and set their threshold, without normalising.
        added = {"negative": None, "side": "both", "normalizes_pairs": not state["normalize"]}
        vars(self).update(added | state)

    def __repr__(self) -> str:
        return f"<Metric from {self.n_features} features to {self.n_outputs}>"

    def _map(self, X: Matrix) -> Matrix:
        mapped: Matrix = X @ self.components.T
        if self.span is None:
            return mapped
        scaled = X * (self.scaling * np.sqrt(self.outside))
        whole: Matrix = scaled + (mapped - scaled @ self.span.T) @ self.span
        return whole

    def _unit_map(self, X: Matrix) -> Matrix:
        return unit_rows(self._map(X - self.centre))

    def _scaled_factor(self) -> Matrix:
        return np.asarray(self.components / np.where(self.scaling != 0, self.scaling, 1.0))

    def _placed(self, transform: Callable[[Any], Matrix], X: ArrayLike) -> Matrix:
        mapped: Matrix = mapped_on_device(transform, self._features(X))
        return mapped

    def _in_blocks(self, X: ArrayLike, name: str, normalize: bool) -> Matrix:
        rows = self._table(X, name)
        dtype = np.result_type(rows.dtype, np.float32)
        mapped = empty_beside(rows, (len(rows), self.n_outputs), dtype)
        for block, part in finite_blocks(rows, name, mapped.dtype):
            mapped[block] = by_blocks(self._unit_map if normalize else self._map, part)
        return mapped

    def _table(self, X: ArrayLike, name: str) -> Matrix:
        rows: Matrix = embedding_table(X, name)
        if rows.shape[1] != self.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but the metric was learned on {self.n_features}."
            )
        return rows

    def _features(self, X: Any) -> Any:
        """Return X, or the features of a raw table; and refuse one with other columns."""
        if (columns := getattr(X, "columns", None)) is None:
            return X
        named = all(isinstance(name, str) for name in columns)
        ready = tuple(columns) == self.feature_names if named else len(columns) == self.n_features
        encoding = Encoding.from_dict(self.encoding) if self.encoding else None
        if encoding and not (ready and _is_encoded(X, encoding, named)):
            dataset = read_for_model(X, encoding, ReadOptions())
            for note in (note for note in dataset.notes if note_of(note).kind == "unseen"):
                warn(note)
            return dataset.X
        if named and self.feature_names is not None and not ready:
            raise ValueError(
                f"The columns of X are {list(columns)}, but the metric was learned on "
                f"{list(self.feature_names)}. Pass X[list(metric.feature_names)]."
            )
        return X


def _is_encoded(frame: Any, encoding: Encoding, named: bool) -> bool:
    """Say whether a table that has the features' columns needs nothing more done to it."""
    if any(column.categories for column in encoding.features) and named:
        return True
    values = np.asarray(frame)
    return values.dtype.kind in "biuf" and not (encoding.missing or np.isnan(values).any())


def ordered(factor: Matrix) -> tuple[Matrix, Matrix]:
    """Return a factor of the same M with orthogonal rows, longest first, and their directions."""
    # Rotating the rows leaves the small columns of a badly scaled factor as accurate as they were.
    rotation, _, directions = svd(factor)
    return rotation.T @ factor, directions
