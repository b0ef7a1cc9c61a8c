"""A learned metric, which needs neither the learner nor the plugins that made it."""

import zlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kcml_framework.compute.tensors import mapped_tensor, to_device
from kcml_framework.metric.decision import STATISTICS, Decision, DecisionRule, pair_statistics
from kcml_framework.metric.export import dense_module, write_folder, write_onnx
from kcml_framework.metric.file import read_fields, write_fields
from kcml_framework.migrations import Upgraded
from kcml_framework.model.space import dense
from kcml_framework.support.array_api import from_tensor, stays
from kcml_framework.support.arrays import (
    by_blocks,
    evenly_spaced,
    fix_signs,
    on_sphere,
    row_blocks,
    unit_rows,
)
from kcml_framework.support.checks import check_choice, check_count
from kcml_framework.support.linalg import eigh, is_symmetric, psd_factor
from kcml_framework.support.memory import require_memory
from kcml_framework.support.threads import parallel_map
from kcml_framework.support.types import Indices, Matrix, PathLike, Vector
from kcml_framework.support.validation import (
    check_rows,
    check_tuples,
    embedding_table,
    finite_blocks,
)
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.frames import as_frame
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions

# A direction this much shorter than the longest has an eigenvalue that is only rounding.
_RANK_TOLERANCE = 1e-6
# A folder's name may hold a dot, but these are meant as files, in forms that are not written.
_OTHER_FILES = (
    ".bin",
    ".csv",
    ".json",
    ".npy",
    ".npz",
    ".pkl",
    ".pt",
    ".pth",
    ".safetensors",
    ".zip",
)
_MOST_ROWS = 256
# A score is flattered if at least about this share of its rows were learned from.
_SEEN_SHARE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Metric(Upgraded):
    """The distance ``sqrt((x - x') @ M @ (x - x'))``, held as a factor L of ``M = L.T @ L``.

    For wide data, or a diagonal M, a second term spares L from being d × d. With S the diagonal of
    ``scaling`` and V the orthonormal rows of ``span``, ``M = L.T @ L + outside * S (I - V.T V) S``.
    For wide data ``outside`` is a number; for a diagonal M it has an entry for each feature, and L
    and V no rows.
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
    #: How a table's columns were turned into features, if the metric was fitted on one.
    encoding: dict[str, Any] | None = None
    #: How the metric was made: the method, its parameters, and what the solver proved.
    provenance: dict[str, Any] = field(default_factory=dict)
    #: For the rule ``"raw"``: rows N such that M was ``M - N.T @ N`` before it was projected.
    negative: Matrix | None = None
    #: Whether ``normalize`` applies to the distances of pairs too. In a version 1 file it does not.
    normalizes_pairs: bool = True
    #: ``"query"`` if the map is for queries alone, and documents are to stay as they are.
    side: str = "both"
    #: For the metric of a predictor: its vote's setting and calibration.
    vote: dict[str, Any] | None = None

    @classmethod
    def from_matrix(cls, M: ArrayLike, n_components: int | None = None) -> "Metric":
        """Return the metric of a symmetric matrix, with its negative eigenvalues set to zero.

        Parameters
        ----------
        M : array-like of shape (n_features, n_features)
            The Mahalanobis matrix.
        n_components : int, default=None
            How many leading directions to keep. None keeps all.

        Returns
        -------
        Metric
            The metric.
        """
        check_count("n_components", n_components, optional=True)
        matrix = check_rows(M).astype(np.float64)
        if not is_symmetric(matrix):
            raise ValueError(f"M must be square and symmetric; this {matrix.shape} one is not.")
        components = fix_signs(ordered(psd_factor(matrix))[:n_components])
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
    def column_names(self) -> list[str]:
        """The names of the table's columns that give features, or else of the features."""
        return [column.name for column in self.table_encoding().features]

    def table_encoding(self) -> Encoding:
        """Return how a table becomes this metric's features.

        Returns
        -------
        Encoding
            That of the table it was fitted on, or else one of plain numbers.
        """
        if self.encoding is None:
            return Encoding.numeric(self.feature_names or self.n_features)
        return Encoding.from_dict(self.encoding)

    @property
    def rank(self) -> int:
        """The number of directions that count."""
        sizes = np.linalg.svd(self._scaled_factor(), compute_uv=False)
        inside = int((sizes > _RANK_TOLERANCE * sizes.max(initial=0.0)).sum())
        if self.span is None:
            return inside
        return inside + max(int(np.count_nonzero(self.outside * self.scaling)) - len(self.span), 0)

    def transform(self, X: ArrayLike, normalize: bool | None = None) -> Matrix:
        """Map rows to where Euclidean distance is the learned distance.

        Parameters
        ----------
        X : array-like, tensor or DataFrame of shape (n_samples, n_features)
            The rows. A metric that was fitted on a table also takes such a table raw, and encodes
            it as the fit did.
        normalize : bool, default=None
            Whether to centre the output and scale it to unit length, for a cosine index. None takes
            the setting of the fit.

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)
            The mapped rows. float32 stays float32, and a tensor on a GPU gives a tensor.
        """
        return map_rows(self, X, "rows", normalize)

    def transform_queries(self, queries: ArrayLike) -> Matrix:
        """Map queries for a search, a block at a time.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_features)
            The queries' embeddings. They may be float16 or memory-mapped.

        Returns
        -------
        ndarray of shape (n_queries, n_outputs)
            The mapped queries.
        """
        return map_rows(self, queries, "queries")

    def transform_documents(self, documents: ArrayLike) -> Matrix:
        """Map documents for an index, or return them as they are if only queries are mapped.

        Parameters
        ----------
        documents : array-like of shape (n_documents, n_features)
            The documents' embeddings. They may be float16 or memory-mapped.

        Returns
        -------
        ndarray of shape (n_documents, n_outputs)
            The rows to index.
        """
        return map_rows(self, documents, "documents")

    def to_affine(self) -> tuple[Matrix, Vector]:
        """Return W and b such that :meth:`transform` is ``X @ W.T + b``, before any unit length.

        Where documents stay as they are, this is the map of the queries.

        Returns
        -------
        W : ndarray of shape (n_outputs, n_features)
            The weights.
        b : ndarray of shape (n_outputs,)
            The bias, which is zero unless the metric normalises.
        """
        W = self.linear_map().copy()
        return W, -W @ self.centre if self.normalize else np.zeros(len(W))

    def to_onnx(self, path: PathLike) -> None:
        """Write :meth:`transform` as a float32 ONNX model, from ``embeddings`` to ``mapped``.

        Parameters
        ----------
        path : str or path
            The file to write. It needs the ``onnx`` extra.
        """
        write_onnx(path, self.linear_map(), self.centre if self.normalize else None, self.side)

    def to_dense(self, encoder: Any = None) -> Any:
        """Return :meth:`to_affine` as a ``Dense`` module of sentence-transformers.

        If the metric normalises, follow it with that library's ``Normalize``.

        Parameters
        ----------
        encoder : SentenceTransformer, default=None
            The encoder that it is to follow, whose type of float and ``truncate_dim`` it takes on.
            With None it takes them on when it is first called.

        Returns
        -------
        Dense
            The module, with no activation.
        """
        return dense_module(*self.to_affine(), encoder)

    def export(self, path: PathLike) -> None:
        """Write the map in a form that another program runs, as ``kcml export`` does.

        Parameters
        ----------
        path : str or path
            A file that ends in ``.onnx``, for :meth:`to_onnx`; or a new folder, for
            :meth:`to_dense`. For an adapter that was learned from texts, the folder holds the whole
            encoder, which ``SentenceTransformer(path)`` loads.
        """
        suffix = Path(path).suffix.lower()
        if suffix == ".onnx":
            self.to_onnx(path)
        elif suffix in _OTHER_FILES:
            raise ValueError(f"Cannot write {path}: end its name with .onnx, or name a new folder.")
        else:
            write_folder(Path(path), *self.to_affine(), self.side, self.provenance.get("encoders"))

    def pair_distance(self, pairs: ArrayLike) -> Vector:
        """Return the distance between the points of each pair, as :meth:`transform` maps them.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair. If only queries are mapped, the query comes first.

        Returns
        -------
        ndarray of shape (n_pairs,)
            The distances, not squared.
        """
        return self.pair_statistic(pairs, "distance")

    def distance(self, first: ArrayLike, second: ArrayLike, squared: bool = False) -> float:
        """Return the distance between two points.

        Parameters
        ----------
        first : array-like of shape (n_features,)
            A point.
        second : array-like of shape (n_features,)
            Another point.
        squared : bool, default=False
            Whether to return its square.

        Returns
        -------
        float
            The distance.
        """
        points = [np.ravel(dense(from_tensor(point))) for point in (first, second)]
        distance = float(self.pair_distance([points])[0])
        return distance**2 if squared else distance

    def distance_shares(self, A: ArrayLike, B: ArrayLike) -> Matrix:
        """Split the squared distance of each pair of rows among the original columns.

        For the difference z of two rows, a column's part is ``z * (M @ z)``, summed over its
        features. The parts sum to the squared distance. One is negative where it offsets another.

        Parameters
        ----------
        A : array-like or DataFrame of shape (n_pairs, n_features)
            The first row of each pair, as :meth:`transform` takes it.
        B : array-like or DataFrame of shape (n_pairs, n_features)
            The second row of each pair. Either may be a single row, which is paired with all.

        Returns
        -------
        ndarray of shape (n_pairs, n_columns)
            The parts, in the order of ``column_names``.
        """
        if self.normalize or self.side != "both":
            raise ValueError(
                "The distance of a metric that normalises, or maps only queries, is no sum over "
                "columns. Fit one without."
            )
        first, second = (self._table(check_rows(self._features(X)), "rows") for X in (A, B))
        if len(first) != len(second) and 1 not in (len(first), len(second)):
            raise ValueError(f"A has {len(first)} rows and B has {len(second)}. Give pairs.")
        differences = np.subtract(first, second, dtype=np.float64)
        pulled = differences @ self.components.T @ self.components
        if self.span is not None:
            roots = self.scaling * np.sqrt(self.outside)
            pulled += roots * ((scaled := differences * roots) - scaled @ self.span.T @ self.span)
        owners = self.table_encoding().owners
        shares = np.zeros((len(differences), owners.max() + 1))
        np.add.at(shares.T, owners, (differences * pulled).T)
        return shares

    def pair_statistic(self, pairs: ArrayLike, rule: DecisionRule | None = None) -> Vector:
        """Return what the decision rule compares with its threshold, for each pair.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair.
        rule : {"distance", "change", "raw"}, default=None
            See :class:`Decision`. None takes the metric's own rule, or else the distance.

        Returns
        -------
        ndarray of shape (n_pairs,)
            Lower means more similar.
        """
        points = check_tuples(pairs, 2, self.n_features)
        rule = rule or (self.decision.rule if self.decision else "distance")
        check_choice("rule", rule, STATISTICS)
        parts = parallel_map(
            lambda block: pair_statistics(rule, partial(self._lengths, points[block])),
            row_blocks(points),
        )
        return np.concatenate(list(parts))

    def predict_pairs(self, pairs: ArrayLike) -> Indices:
        """Decide whether each pair is similar, by the threshold that was set in the fit.

        Parameters
        ----------
        pairs : array-like of shape (n_pairs, 2, n_features)
            The two points of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            +1 for a similar pair, and -1 otherwise.
        """
        if self.decision is None:
            raise ValueError(
                "This metric has no threshold, because it was not learned from pairs of both "
                "kinds. Use pair_distance, or fit a PairClassifier."
            )
        return np.where(self.pair_statistic(pairs) <= self.decision.threshold, 1, -1)

    def get_mahalanobis_matrix(self) -> Matrix:
        """Form the d × d matrix M in the user's units.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            The Mahalanobis matrix.
        """
        require_memory(
            24 * self.n_features**2,
            f"A {self.n_features:,} × {self.n_features:,} Mahalanobis matrix",
            "Use transform or pair_distance, which never form it.",
        )
        if self.span is None:
            return self.components.T @ self.components
        return self.scaled_matrix() * np.outer(self.scaling, self.scaling)

    def linear_map(self) -> Matrix:
        """Return the whole L: :meth:`transform` gives ``X @ L.T``, unless it normalises.

        Returns
        -------
        ndarray of shape (n_outputs, n_features)
            L, in the user's units.
        """
        if self.span is None:
            return self.components
        require_memory(
            32 * self.n_features**2,
            f"A {self.n_features:,} × {self.n_features:,} linear map",
            "Use transform, which never forms it.",
        )
        return self._map(np.eye(self.n_features)).T

    def scaled_matrix(self, features: Indices | slice = slice(None)) -> Matrix:
        """Return these features' block of M in the scaled space, where units do not count.

        Parameters
        ----------
        features : array of int, or slice, default=slice(None)
            The features to choose; all, by default.

        Returns
        -------
        ndarray of shape (n_chosen, n_chosen)
            The block.
        """
        factor = self._scaled_factor()[:, features]
        M = factor.T @ factor
        if self.span is not None:
            roots = (np.sqrt(self.outside) * (self.scaling != 0))[features]
            inside = self.span[:, features] * roots
            M += np.diag(roots**2) - inside.T @ inside
        return M

    def scaled_diagonal(self) -> Vector:
        """Return the diagonal of :meth:`scaled_matrix`: the weight of each scaled feature.

        Returns
        -------
        ndarray of shape (n_features,)
            The weights.
        """
        weights = (self._scaled_factor() ** 2).sum(axis=0)
        if self.span is not None:
            weights += self.outside * (1 - (self.span**2).sum(axis=0)) * (self.scaling != 0)
        return weights

    def save(self, path: PathLike) -> None:
        """Write the metric to a versioned ``.npz`` file that holds no pickle.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced only once the new one is whole.
        """
        write_fields(path, vars(self))

    @classmethod
    def load(cls, path: PathLike) -> "Metric":
        """Read a file written by :meth:`save`. The plugins that made it are not needed.

        Parameters
        ----------
        path : str or path
            The file.

        Returns
        -------
        Metric
            The metric. A damaged or foreign file raises :class:`ModelFileError`.
        """
        return cls(**read_fields(path))

    def __repr__(self) -> str:
        return f"<Metric from {self.n_features} features to {self.n_outputs}>"

    def _map(self, X: Matrix) -> Matrix:
        mapped = X @ self.components.T
        if self.span is None:
            return mapped
        scaled = X * (self.scaling * np.sqrt(self.outside))
        return scaled + (mapped - scaled @ self.span.T) @ self.span

    def _lengths(self, points: Matrix, part: str) -> Vector:
        """Return each pair's ``"learned"``, ``"original"`` or ``"negative"`` length."""
        first, second = points.swapaxes(0, 1)
        if part == "original":
            vectors = (first - second) * self.scaling
        elif part == "negative":
            rows = self.components[:0] if self.negative is None else self.negative
            vectors = (first - second) @ rows.T
        elif not (self.normalize and self.normalizes_pairs):
            vectors = self._map(first - second)
        elif self.side == "both":
            vectors = self._unit_map(first) - self._unit_map(second)
        else:
            documents = on_sphere(self.transform_documents(second))
            vectors = np.pad(self._unit_map(first), ((0, 0), (0, 1))) - documents
        return np.linalg.norm(vectors, axis=1)

    def _unit_map(self, X: Matrix) -> Matrix:
        return unit_rows(self._map(X - self.centre))

    def _scaled_factor(self) -> Matrix:
        return self.components / np.where(self.scaling != 0, self.scaling, 1.0)

    def _table(self, X: ArrayLike, name: str, width: int | None = None) -> Matrix:
        rows = embedding_table(X, name)
        if rows.shape[1] != (width := width or self.n_features):
            raise ValueError(
                f"X has {rows.shape[1]} features, but the metric was learned on {width}."
            )
        return rows

    def _features(self, X: ArrayLike) -> Any:
        """Return X, or the features of a raw table; and refuse one with other columns."""
        X = X if isinstance(X, np.ndarray) else as_frame(X)
        columns = getattr(X, "columns", None)
        if columns is None:
            # An array of a table's own numbers lacks the features that are derived from them.
            if not self.encoding or np.shape(X)[1:] in ((), (self.n_features,)):
                return X
            own = self.table_encoding()
            raw = np.shape(X)[1] in (len(own.features), len(own.columns))
            return read_for_model(np.asarray(X), own, ReadOptions()).X if raw else X
        named = all(isinstance(name, str) for name in columns)
        ready = (
            tuple(columns) == self.feature_names
            if named
            else list(columns) == list(range(self.n_features))
        )
        encoding = self.table_encoding() if self.encoding else None
        if encoding and not (ready and _is_encoded(X, encoding, named)):
            (dataset := read_for_model(X, encoding, ReadOptions())).tell(filled=False)
            return dataset.X
        if named and self.feature_names is not None and not ready:
            raise ValueError(
                f"The columns of X are {list(columns)}, but the metric was learned on "
                f"{list(self.feature_names)}. Pass X[list(metric.feature_names)]."
            )
        return X


def map_rows(
    metric: Metric, X: Any, role: str, normalize: bool | None = None, device: Any = None
) -> Matrix:
    """Map ``"rows"``, ``"queries"`` or ``"documents"``. A tensor on a GPU or ``device`` stays."""
    normalize = metric.normalize if normalize is None else normalize
    unmapped = role == "documents" and metric.side == "query"
    if stays(X, device):
        fits = X.ndim == 2 and X.shape[1] == metric.n_features and X.to_dense().isfinite().all()
        if fits and metric.span is None and not unmapped:
            return mapped_tensor(X, metric.components, metric.centre if normalize else None)
        # The host knows the rarer maps, and the words for a refusal.
        return to_device(map_rows(metric, from_tensor(X), role, normalize), X.device)
    X = metric._features(X)
    if unmapped:
        return metric._table(X, role, metric.n_outputs)
    rows = metric._table(check_rows(X) if role == "rows" else X, role)
    mapped = np.empty((len(rows), metric.n_outputs), np.result_type(rows.dtype, np.float32))
    for block, part in finite_blocks(rows, role, mapped.dtype):
        mapped[block] = by_blocks(metric._unit_map if normalize else metric._map, part)
    return mapped


def _is_encoded(frame: Any, encoding: Encoding, named: bool) -> bool:
    """Say whether a table that has the features' columns needs nothing more done to it."""
    if any(column.categories for column in encoding.features) and named:
        return True
    values = np.asarray(frame)
    return values.dtype.kind in "biuf" and not (encoding.missing or np.isnan(values).any())


def ordered(factor: Matrix) -> Matrix:
    """Return a factor of the same M with orthogonal rows, longest first."""
    rows = factor[factor.any(axis=1)]
    # Rotating the rows leaves the small columns of a badly scaled factor as accurate as they were.
    rows = eigh(rows @ rows.T)[1].T[::-1][: rows.shape[1]] @ rows
    return np.pad(rows, ((0, min(factor.shape) - len(rows)), (0, 0)))


def row_checksums(X: Matrix) -> str:
    """Return what a metric's provenance keeps of its training rows, as ``rows_seen``."""
    return "".join(_checksums(evenly_spaced(X, _MOST_ROWS)))


def has_seen(provenance: dict[str, Any], X: Matrix) -> bool:
    """Say whether a metric was learned from some of these rows."""
    kept = provenance.get("rows_seen")
    if not kept:
        return provenance.get("n_rows") == len(X)
    sample = {kept[start : start + 8] for start in range(0, len(kept), 8)}
    found = sum(map(sample.__contains__, _checksums(X)))
    return bool(found * provenance["n_rows"] >= _SEEN_SHARE * len(X) * len(sample))


def _checksums(X: Matrix) -> list[str]:
    with np.errstate(over="ignore"):
        return [f"{zlib.crc32(row.astype(np.float32).data):08x}" for row in X]
