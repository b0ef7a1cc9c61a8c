"""A learned metric, free of whatever learned it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.learning.decision import Decision, Rule
from kcml_framework.learning.metric_file import read_fields, write_fields
from kcml_framework.learning.validation import check_rows, check_tuples
from kcml_framework.support.arrays import Indices, Matrix, Vector, blocks, psd_factor
from kcml_framework.support.files import PathLike
from kcml_framework.support.memory import require_memory

_BLOCK_ENTRIES = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class Metric:
    """The distance ``sqrt((x - x') @ M @ (x - x'))``, held as a factor L of ``M = L.T @ L``.

    For wide data M may also be a multiple of the identity outside L's span. With S the diagonal of
    ``scaling`` and V the orthonormal rows of ``span``, ``M = L.T @ L + outside * S (I - V.T V) S``.
    """

    #: L, in the user's units, with its rows ordered by their eigenvalue in the scaled space.
    components: Matrix
    #: The factor that each feature was multiplied by before learning.
    scaling: Vector
    #: The mean of the training rows, which ``normalize`` subtracts.
    centre: Vector
    outside: float = 0.0
    span: Matrix | None = None
    feature_names: tuple[str, ...] | None = None
    #: Whether :meth:`transform` normalises unless told otherwise.
    normalize: bool = False
    decision: Decision | None = None
    #: How the command line turned a table's columns into features.
    encoding: dict[str, Any] | None = None
    #: How the metric was made: the method, its parameters, and what the solver proved.
    provenance: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_matrix(cls, M: ArrayLike, n_components: int | None = None) -> "Metric":
        """Return the metric of a symmetric matrix, with its negative eigenvalues set to zero."""
        matrix = check_rows(M).astype(np.float64)
        if (
            matrix.shape != matrix.T.shape
            or abs(matrix - matrix.T).max() > 1e-8 * abs(matrix).max()
        ):
            raise ValueError(f"M must be square and symmetric; this {matrix.shape} one is not.")
        components = fix_signs(ordered_factor(matrix)[0][:n_components])
        return cls(components, np.ones(len(matrix)), np.zeros(len(matrix)))

    @property
    def n_features(self) -> int:
        """The number of input columns."""
        return int(self.components.shape[1])

    @property
    def n_outputs(self) -> int:
        """The number of columns that :meth:`transform` gives."""
        return self.n_features if self.outside else len(self.components)

    def transform(self, X: ArrayLike, normalize: bool | None = None) -> Matrix:
        """Map rows to where Euclidean distance is the learned distance. float32 stays float32.

        With ``normalize`` the output is centred and scaled to unit length, for a cosine index.
        """
        self._check_names(getattr(X, "columns", None))
        rows = check_rows(X)
        if rows.shape[1] != self.n_features:
            raise ValueError(
                f"X has {rows.shape[1]} features, but the metric was learned on {self.n_features}."
            )
        normalize = self.normalize if normalize is None else normalize
        mapped = np.empty((len(rows), self.n_outputs), rows.dtype)
        for block in blocks(len(rows), _BLOCK_ENTRIES // self.n_features):
            if normalize:
                centred = self._map(rows[block] - self.centre)
                lengths = np.linalg.norm(centred, axis=1, keepdims=True)
                mapped[block] = centred / np.where(lengths > 0, lengths, 1.0)
            else:
                mapped[block] = self._map(rows[block])
        return mapped

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance, not squared, of each pair in an array of shape (N, 2, d)."""
        return self.pair_statistic(pairs, "distance")

    def distance(self, first: ArrayLike, second: ArrayLike, squared: bool = False) -> float:
        """Return the distance between two points."""
        distance = float(self.pair_distance(np.array([[np.ravel(first), np.ravel(second)]]))[0])
        return distance**2 if squared else distance

    def pair_statistic(self, pairs: ArrayLike, rule: Rule | None = None) -> Vector:
        """Return what the decision rule compares with its threshold, for each pair."""
        points = check_tuples(pairs, 2, self.n_features)
        differences = points[:, 0] - points[:, 1]
        learned: Vector = np.linalg.norm(self._map(differences), axis=1)
        if (rule or (self.decision and self.decision.rule)) == "change":
            return relative_change(learned, np.linalg.norm(differences * self.scaling, axis=1))
        return learned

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
        M: Matrix = self.components.T @ self.components
        if self.span is not None:
            inside = self.span * self.scaling
            M += self.outside * (np.diag(self.scaling**2) - inside.T @ inside)
        return M

    def save(self, path: PathLike) -> None:
        """Write the metric to a versioned ``.npz`` file that holds no pickle."""
        write_fields(path, vars(self))

    @classmethod
    def load(cls, path: PathLike) -> "Metric":
        """Read a file written by :meth:`save`. The plugins that made it are not needed."""
        return cls(**read_fields(path))

    def __repr__(self) -> str:
        return f"<Metric from {self.n_features} features to {self.n_outputs}>"

    def _map(self, X: Matrix) -> Matrix:
        mapped: Matrix = X @ self.components.T
        if self.span is None:
            return mapped
        scaled = X * (self.scaling * np.sqrt(self.outside))
        whole: Matrix = scaled + (mapped - scaled @ self.span.T) @ self.span
        return whole

    def _check_names(self, columns: Any) -> None:
        if self.feature_names is None or columns is None:
            return
        if all(isinstance(name, str) for name in columns) and tuple(columns) != self.feature_names:
            raise ValueError(
                f"The columns of X are {list(columns)}, but the metric was learned on "
                f"{list(self.feature_names)}. Pass X[list(metric.feature_names)]."
            )


def relative_change(learned: Vector, original: Vector) -> Vector:
    """Return ``learned / original``. A pair of equal rows counts as fully shrunk."""
    return np.asarray(learned / np.where(original > 0, original, 1.0))


def ordered_factor(M: Matrix) -> tuple[Matrix, Matrix]:
    """Factor the positive part of M: orthogonal rows, longest first, and their directions."""
    factor = psd_factor(M)
    # Rotating the rows leaves the small columns of a badly scaled factor as accurate as they were.
    rotation, _, directions = np.linalg.svd(factor)
    return rotation.T @ factor, directions


def fix_signs(rows: Matrix) -> Matrix:
    """Flip each row so that its entry of largest size is positive."""
    largest = rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)]
    return np.asarray(rows * np.where(largest < 0, -1.0, 1.0)[:, None])
